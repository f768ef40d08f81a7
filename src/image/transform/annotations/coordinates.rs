//! Boxes and key points. Every value is rounded where v2 rounds it, so that the bits are the same.

use super::{Motion, Projection};
use crate::error::{Error, Result};
use crate::image::Size;
use crate::image::transform::parameters::Border;

named_enum! {
    /// What the numbers of a list stand for.
    Meaning {
        Corners = "XYXY",
        CornerAndSize = "XYWH",
        CenterAndSize = "CXCYWH",
        Points = "points",
        /// The row numbers of labels, which do not move.
        Labels = "labels",
    }
}

named_enum! {
    Precision {
        Single = "float32",
        Double = "float64",
        /// Worked out in single precision, and then truncated.
        Integer = "integer",
    }
}

impl Precision {
    /// The result of one floating-point operation.
    pub fn float(self, value: f64) -> f64 {
        match self {
            Self::Double => value,
            Self::Single | Self::Integer => f64::from(value as f32),
        }
    }

    /// The value as the list can hold it.
    pub fn stored(self, value: f64) -> f64 {
        match self {
            Self::Integer => value.trunc(),
            Self::Single | Self::Double => self.float(value),
        }
    }

    fn floating(self) -> Self {
        match self {
            Self::Integer => Self::Single,
            other => other,
        }
    }

    /// One box in another format.
    fn convert(self, numbers: [f64; 4], from: Meaning, to: Meaning) -> [f64; 4] {
        use Meaning::{CenterAndSize, CornerAndSize, Corners};
        let (float, stored) = (|value| self.float(value), |value| self.stored(value));
        let half = |value: f64| match self {
            Self::Integer => (value / 2.0).floor(),
            _ => value / 2.0,
        };
        let along = |first: f64, second: f64| match (from, to) {
            (CornerAndSize, Corners) => [first, stored(first + second)],
            (CornerAndSize, CenterAndSize) => [stored(first + half(second)), second],
            (Corners, CornerAndSize) => [first, stored(second - first)],
            (Corners, CenterAndSize) => {
                let length = stored(second - first);
                [half(stored(2.0 * first + length)), length]
            }
            (CenterAndSize, Corners | CornerAndSize) => {
                let start = float(first - second / 2.0);
                let (start, end) = (stored(start), stored(float(start + second)));
                match (to, self) {
                    (Corners, _) => [start, end],
                    (_, Self::Integer) => [start, end - start],
                    _ => [start, second],
                }
            }
            _ => [first, second],
        };
        let ([a, c], [b, d]) = (along(numbers[0], numbers[2]), along(numbers[1], numbers[3]));
        [a, b, c, d]
    }
}

/// One sample's boxes, points or labels.
#[derive(Clone)]
pub struct Coordinates {
    /// What steps call it: its place in the record.
    pub number: usize,
    pub meaning: Meaning,
    pub precision: Precision,
    /// Whether boxes are kept inside the picture as they move.
    pub clamps: bool,
    /// How many values a row has. Steps drop whole rows.
    pub row_len: usize,
    pub values: Vec<f64>,
}

fn sides(size: Size) -> [f64; 2] {
    [size.width as f64, size.height as f64]
}

impl Coordinates {
    pub fn rows(&self) -> usize {
        self.values.len() / self.row_len.max(1)
    }

    pub fn is_boxes(&self) -> bool {
        !matches!(self.meaning, Meaning::Points | Meaning::Labels)
    }

    pub fn boxes_mut(&mut self) -> &mut [[f64; 4]] {
        self.values.as_chunks_mut().0
    }

    /// Each box's left, top, right and bottom.
    pub fn corners(&self) -> impl Iterator<Item = [f64; 4]> {
        (self.values.as_chunks().0.iter())
            .map(|&numbers| (self.precision).convert(numbers, self.meaning, Meaning::Corners))
    }

    pub fn convert(&mut self, to: Meaning) {
        let (precision, from) = (self.precision, std::mem::replace(&mut self.meaning, to));
        for numbers in self.boxes_mut() {
            *numbers = precision.convert(*numbers, from, to);
        }
    }

    pub fn cast(&mut self, precision: Precision) {
        self.precision = precision;
        self.map(|_, value| value);
    }

    /// Keeps the rows for which `kept` holds. It has one entry for each.
    pub fn retain(&mut self, kept: &[bool]) {
        let mut each = (kept.iter()).flat_map(|&keep| std::iter::repeat_n(keep, self.row_len));
        self.values.retain(|_| each.next() == Some(true));
    }

    pub fn clamp(&mut self, size: Size) {
        if self.is_boxes() {
            self.map_corners(|corners| inside(corners, size));
        } else {
            self.map(|at, value| value.clamp(0.0, sides(size)[at % 2] - 1.0));
        }
    }

    pub(super) fn follow(&mut self, motion: &Motion, from: Size, to: Size) -> Result<()> {
        if self.meaning == Meaning::Labels {
            return Ok(());
        }
        match *motion {
            Motion::Crop(part) => self.shift([-(part.x as f64), -(part.y as f64)], to),
            Motion::Pad([left, top, ..], Border::Constant) => {
                self.shift([left as f64, top as f64], to);
            }
            Motion::Pad(_, border) => {
                return Err(Error::Value(format!(
                    "padding_mode {:?} copies objects without their boxes or key points: use \
                     \"constant\"",
                    border.name()
                )));
            }
            Motion::Resize { .. } => {
                let (precision, [from, to]) = (self.precision, [from, to].map(sides));
                let ratios = [0, 1].map(|axis| f64::from((to[axis] / from[axis]) as f32));
                self.map(|at, value| precision.float(value * ratios[at % 2]));
            }
            Motion::Flip { axis } => self.flip(axis, from),
            Motion::Warp(projection) => self.warp(&projection, from, to),
        }
        Ok(())
    }

    /// Changes each value, given its place in the list.
    fn map(&mut self, change: impl Fn(usize, f64) -> f64) {
        for (at, value) in self.values.iter_mut().enumerate() {
            *value = self.precision.stored(change(at, *value));
        }
    }

    fn map_corners(&mut self, change: impl Fn([f64; 4]) -> [f64; 4]) {
        let (precision, format) = (self.precision, self.meaning);
        for numbers in self.boxes_mut() {
            let floats = precision.floating();
            let corners = change(floats.convert(*numbers, format, Meaning::Corners));
            let changed = floats.convert(corners, Meaning::Corners, format);
            *numbers = changed.map(|value| precision.stored(value));
        }
    }

    fn shift(&mut self, by: [f64; 2], size: Size) {
        let has_sizes = self.is_boxes() && self.meaning != Meaning::Corners;
        self.map(|at, value| match at % 4 {
            2.. if has_sizes => value,
            _ => value + by[at % 2],
        });
        if self.is_boxes() && self.clamps {
            self.clamp(size);
        }
    }

    fn flip(&mut self, axis: usize, size: Size) {
        let (length, precision, meaning) = (sides(size)[axis], self.precision, self.meaning);
        if meaning == Meaning::Points {
            // A point is a pixel's number, where a box's edge lies between pixels.
            let mirrored = |at, value| [value, length - 1.0 - value][usize::from(at % 2 == axis)];
            return self.map(mirrored);
        }
        for numbers in self.boxes_mut() {
            let (first, second) = (numbers[axis], numbers[axis + 2]);
            let flipped = match meaning {
                Meaning::Corners => [length - second, length - first],
                Meaning::CornerAndSize => [length - precision.stored(first + second), second],
                _ => [length - first, second],
            };
            [numbers[axis], numbers[axis + 2]] = flipped.map(|value| precision.stored(value));
        }
    }

    fn warp(&mut self, projection: &Projection, from: Size, to: Size) {
        let (precision, clamps) = (self.precision, self.clamps);
        let project = projection.forward(|value| precision.float(value));
        let around = |[left, top, right, bottom]: [f64; 4]| {
            let points = [[left, top], [right, top], [right, bottom], [left, bottom]].map(&project);
            let ends = |axis: usize, pick: fn(f64, f64) -> f64| {
                (points.iter()).fold(points[0][axis], |end, point| pick(end, point[axis]))
            };
            let (min, max) = (f64::min, f64::max);
            [ends(0, min), ends(1, min), ends(0, max), ends(1, max)]
        };
        // v2 moves the expanded picture's bounds to the origin, not its middle to the new middle.
        let origin = if projection.expands {
            around([0.0, 0.0, from.width as f64, from.height as f64])
        } else {
            [0.0; 4]
        };
        let moved = |axis: usize, value: f64| precision.float(value - origin[axis % 2]);
        if !self.is_boxes() {
            for point in self.values.as_chunks_mut().0 {
                let projected = project(*point);
                *point = [0, 1].map(|axis| precision.stored(moved(axis, projected[axis])));
            }
            return;
        }
        self.map_corners(|corners| {
            let bounds = around(corners);
            let bounds = std::array::from_fn(|at| moved(at, bounds[at]));
            if clamps { inside(bounds, to) } else { bounds }
        });
    }
}

fn inside(corners: [f64; 4], size: Size) -> [f64; 4] {
    std::array::from_fn(|at| corners[at].clamp(0.0, sides(size)[at % 2]))
}
