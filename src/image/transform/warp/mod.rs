//! Rotations, other affine maps and perspective, with Pillow's arithmetic.

// Pillow picks its method by exact comparisons.
#![allow(clippy::float_cmp)]

#[cfg(target_arch = "x86_64")]
mod avx2;
mod grid;
mod nearest;
mod smooth;

use super::alpha::with_premultiplied;
use super::annotations::{Motion, Projection};
use super::operations::Affine;
use super::parameters::Filter;
use super::picture::{Picture, check_size, pixel_of};
use crate::error::Result;
use crate::image::{Mode, Size, View};
pub use grid::affine_on_tensor;
use nearest::{pick, pick_in_perspective};
use smooth::interpolate;

/// From a point of the output to the x and the y of the input.
type Matrix = [[f64; 3]; 2];

#[derive(Clone, Copy)]
pub struct Warp {
    matrix: Matrix,
    /// In perspective, the row by whose result those of the matrix are divided.
    depth: Option<[f64; 3]>,
    pub size: Size,
    /// Whole pixels are moved, and nothing is interpolated.
    quarter_turn: bool,
}

fn middle(size: Size) -> [f64; 2] {
    [size.width as f64 * 0.5, size.height as f64 * 0.5]
}

fn project(row: [f64; 3], x: f64, y: f64) -> f64 {
    row[0] * x + row[1] * y + row[2]
}

fn corners(size: Size, row: [f64; 3]) -> [f64; 4] {
    let (width, height) = (size.width as f64, size.height as f64);
    [(0.0, 0.0), (width, 0.0), (width, height), (0.0, height)].map(|(x, y)| project(row, x, y))
}

/// The matrix that applies `linear` about `center`, after moving by `-shift`.
fn about(linear: [[f64; 2]; 2], center: [f64; 2], shift: [f64; 2]) -> Matrix {
    std::array::from_fn(|axis| {
        let [a, b] = linear[axis];
        [
            a,
            b,
            a * (-center[0] - shift[0]) + b * (-center[1] - shift[1]) + center[axis],
        ]
    })
}

impl Warp {
    /// To a picture of `size`, by the six numbers of Pillow's `AFFINE`.
    pub fn new(size: Size, coefficients: [f64; 6]) -> Self {
        Self {
            matrix: bytemuck::cast(coefficients),
            depth: None,
            size,
            quarter_turn: false,
        }
    }

    /// To a picture of `size`, by the eight numbers of Pillow's `PERSPECTIVE`.
    pub fn perspective(size: Size, [affine @ .., across, down]: [f64; 8]) -> Self {
        Self {
            depth: Some([across, down, 1.0]),
            ..Self::new(size, affine)
        }
    }

    pub fn affine(size: Size, affine: &Affine) -> Self {
        let (turn, [shear_x, shear_y]) =
            (affine.angle.to_radians(), affine.shear.map(f64::to_radians));
        let (sin, cos) = ((turn - shear_y).sin(), (turn - shear_y).cos());
        let slant = |part: f64| {
            if affine.v2 {
                -(part / shear_y.cos() * shear_x.tan())
            } else {
                -part * shear_x.tan() / shear_y.cos()
            }
        };
        let inverse = [
            [slant(sin) + turn.cos(), -(slant(cos) - turn.sin())],
            [-sin / shear_y.cos(), cos / shear_y.cos()],
        ];
        let linear = inverse.map(|row| row.map(|entry| entry / affine.scale));
        let (center, shift) = (affine.center.unwrap_or(middle(size)), affine.translate);
        let mut matrix = about(linear, center, shift);
        if affine.v2 {
            for ([a, b, offset], own) in matrix.iter_mut().zip(center) {
                *offset = own - *a * (center[0] + shift[0]) - *b * (center[1] + shift[1]);
            }
        }
        Self {
            matrix,
            depth: None,
            size,
            quarter_turn: false,
        }
    }

    pub fn rotation(
        from: Size,
        angle: f64,
        expand: bool,
        center: Option<[f64; 2]>,
    ) -> Result<Self> {
        let angle = angle.rem_euclid(360.0);
        let sideways = angle % 180.0 == 90.0 && (expand || from.width == from.height);
        let quarter_turn = center.is_none() && (sideways || angle % 180.0 == 0.0);
        let turn = -angle.to_radians();
        let [sin, cos] = [turn.sin(), turn.cos()].map(to_15_places);
        let mut matrix = about(
            [[cos, sin], [-sin, cos]],
            center.unwrap_or(middle(from)),
            [0.0; 2],
        );
        let mut size = from;
        if expand {
            let [width, height] = matrix.map(|row| {
                let ends = corners(from, row);
                let most = ends.into_iter().fold(f64::MIN, f64::max);
                (most.ceil() - ends.into_iter().fold(f64::MAX, f64::min).floor()) as usize
            });
            let exact = Size {
                width: from.height,
                height: from.width,
            };
            size = check_size(if quarter_turn && sideways {
                exact
            } else {
                Size { width, height }
            })?;
            let [x, y] = [0, 1].map(|axis| middle(from)[axis] - middle(size)[axis]);
            matrix = matrix.map(|row| [row[0], row[1], project(row, x, y)]);
        }
        Ok(Self {
            matrix,
            depth: None,
            size,
            quarter_turn,
        })
    }

    /// The map, for annotations to follow.
    pub fn motion(self, expands: bool) -> Motion {
        let depth = self.depth.unwrap_or([0.0, 0.0, 1.0]);
        let to_input = [self.matrix[0], self.matrix[1], depth];
        Motion::Warp(Projection { to_input, expands })
    }

    pub fn apply(self, view: View, filter: Filter, fill: &[f64]) -> Result<Picture> {
        let interpolates = !filter.is_nearest() && !self.quarter_turn;
        let draw = |view: View| {
            let mut out = Picture::new(self.size, view.mode)?;
            out.fill(pixel_of(fill, view.mode));
            if interpolates && (self.depth.is_some() || !is_shift(self.matrix)) {
                for_pixel_bytes!(view.mode, interpolate(view, self, filter, &mut out));
            } else if let Some(depth) = self.depth {
                for_pixel_bytes!(
                    view.mode,
                    pick_in_perspective(view, self.matrix, depth, &mut out)
                );
            } else {
                for_pixel_bytes!(view.mode, pick(view, self.matrix, &mut out));
            }
            Ok(out)
        };
        if interpolates && view.mode == Mode::Rgba {
            with_premultiplied(view, draw)
        } else {
            draw(view)
        }
    }
}

/// Python's `round(value, 15)`, for values up to 1.
fn to_15_places(value: f64) -> f64 {
    let scaled = value * 1e15;
    let whole = scaled.round();
    let excess = (scaled - whole) + value.mul_add(1e15, -scaled);
    (whole + excess.round()) / 1e15
}

/// Whether the map only moves by whole pixels.
fn is_shift(matrix: Matrix) -> bool {
    matrix.map(|[a, b, offset]| [a, b, offset.fract()]) == [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
}
