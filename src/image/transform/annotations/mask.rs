//! Moves a mask of class numbers, of any integer type, without ever mixing two of them.
//!
//! Crops, pads, flips and nearest resizes each treat columns and rows apart. So any run of them comes
//! down to two lists, which say where each column and row of the result is taken from, and to one
//! pass over the result.

use super::{Annotations, MaskMotion, Motion, Projection};
use crate::error::Result;
use crate::image::Size;
use crate::image::scratch::Scratch;
use crate::image::transform::parameters::Border;
use crate::image::transform::simd::vectorised;
use crate::image::transform::{Sink, pad};
use crate::runtime::{CastBuffers, Conversion, Scalar, try_collect};

/// In a list of columns or rows, one that shows the fill.
const OUTSIDE: u32 = u32::MAX;

macro_rules! for_item_size {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            _ => $function::<8>($($argument),*),
        }
    };
}

/// The class numbers of one sample, row after row.
#[derive(Clone, Copy)]
pub struct Mask<'a> {
    pub data: &'a [u8],
    pub size: Size,
    /// The type of `data`, and then each that it is converted to.
    pub types: &'a [Scalar],
    pub fill: i64,
}

impl Mask<'_> {
    /// Writes the mask as the operations that `annotations` have followed leave it.
    pub fn write(self, annotations: &Annotations, sink: &mut dyn Sink) -> Result<()> {
        self.follow(&annotations.motions, sink)
    }

    fn follow(self, motions: &[MaskMotion], sink: &mut dyn Sink) -> Result<()> {
        let mut picked = Picked::whole(self.size)?;
        let mut fill = None;
        for (at, next) in motions.iter().enumerate() {
            let own_fill = next.fill.unwrap_or(self.fill);
            let pads = matches!(next.motion, Motion::Pad(_, Border::Constant));
            if let Motion::Warp(projection) = &next.motion {
                let before = self.settled(&picked, fill)?;
                let mut after = Scratch::new(next.to.area() * self.item_size())?;
                let (sizes, fill) = ([picked.size(), next.to], self.item(own_fill)?);
                for_item_size!(
                    fill.len(),
                    warp(&before, projection, sizes, &fill, &mut after)
                );
                return self.with(&after, next.to).follow(&motions[at + 1..], sink);
            }
            if pads && *fill.get_or_insert(own_fill) != own_fill {
                let before = self.settled(&picked, fill)?;
                return (self.with(&before, picked.size())).follow(&motions[at..], sink);
            }
            picked.follow(next)?;
        }
        let Size { width, height } = picked.size();
        self.render(&picked, fill, sink.slot(&[height, width])?)
    }

    /// The same mask, further on its way and already in its last type.
    fn with<'b>(&'b self, data: &'b [u8], size: Size) -> Mask<'b> {
        Mask {
            data,
            size,
            types: &self.types[self.types.len() - 1..],
            fill: self.fill,
        }
    }

    fn last_type(&self) -> Scalar {
        self.types[self.types.len() - 1]
    }

    fn item_size(&self) -> usize {
        self.last_type().size()
    }

    /// The bytes of a number in the last type.
    fn item(&self, number: i64) -> Result<Vec<u8>> {
        let mut item = vec![0; self.item_size()];
        let load = |stored: &mut [u8]| stored.copy_from_slice(&number.to_ne_bytes());
        let conversion = Conversion::through(&[Scalar::I64, self.last_type()]);
        conversion.apply(&mut item, &[], &mut CastBuffers::default(), load)?;
        Ok(item)
    }

    fn settled(&self, picked: &Picked, fill: Option<i64>) -> Result<Scratch> {
        let mut out = Scratch::new(picked.size().area() * self.item_size())?;
        self.render(picked, fill, &mut out).map(|()| out)
    }

    fn render(&self, picked: &Picked, fill: Option<i64>, out: &mut [u8]) -> Result<()> {
        let load = |stored: &mut [u8]| {
            for_item_size!(self.types[0].size(), gather(self, picked, stored));
        };
        Conversion::through(self.types).apply(out, &[], &mut CastBuffers::default(), load)?;
        if let Some(fill) = fill {
            let fill = self.item(fill)?;
            for_item_size!(fill.len(), paint_outside(picked, &fill, out));
        }
        Ok(())
    }
}

/// Where each column and each row of a result is taken from.
struct Picked {
    columns: Vec<u32>,
    rows: Vec<u32>,
}

impl Picked {
    fn whole(size: Size) -> Result<Self> {
        Ok(Self {
            columns: try_collect(0..size.width as u32)?,
            rows: try_collect(0..size.height as u32)?,
        })
    }

    fn size(&self) -> Size {
        Size {
            width: self.columns.len(),
            height: self.rows.len(),
        }
    }

    fn follow(&mut self, MaskMotion { motion, to, .. }: &MaskMotion) -> Result<()> {
        let axes = [(&mut self.columns, to.width), (&mut self.rows, to.height)];
        for (axis, (picks, len)) in axes.into_iter().enumerate() {
            let (old, scale) = (picks.len(), picks.len() as f32 / len as f32);
            let source = |at: usize| match *motion {
                Motion::Crop(part) => Some(at + [part.x, part.y][axis]),
                Motion::Resize { centered } => {
                    let place = (at as f32 + if centered { 0.5 } else { 0.0 }) * scale;
                    Some((place as usize).min(old - 1))
                }
                Motion::Pad(margins, Border::Constant) => {
                    at.checked_sub(margins[axis]).filter(|&at| at < old)
                }
                Motion::Pad(margins, border) => Some(pad::inside(
                    at as isize - margins[axis] as isize,
                    old,
                    border,
                )),
                Motion::Flip { axis: flipped } if flipped == axis => Some(old - 1 - at),
                Motion::Flip { .. } | Motion::Warp(_) => Some(at),
            };
            *picks = try_collect((0..len).map(|at| source(at).map_or(OUTSIDE, |at| picks[at])))?;
        }
        Ok(())
    }
}

/// Leaves any value where the fill belongs.
fn gather<const N: usize>(mask: &Mask, picked: &Picked, out: &mut [u8]) {
    let (items, out) = (mask.data.as_chunks::<N>().0, out.as_chunks_mut::<N>().0);
    let (width, last) = (picked.columns.len(), mask.size.width - 1);
    let first = picked.columns[0] as usize;
    let is_run =
        (picked.columns.iter().zip(first..)).all(|(&x, at)| x as usize == at && at <= last);
    for (y, &source) in picked.rows.iter().enumerate() {
        if y > 0 && picked.rows[y - 1] == source {
            out.copy_within((y - 1) * width..y * width, y * width);
            continue;
        }
        let source = (source as usize).min(mask.size.height - 1);
        let row = &items[source * mask.size.width..][..=last];
        let out = &mut out[y * width..][..width];
        if is_run {
            out.copy_from_slice(&row[first..][..width]);
        } else {
            for (out, &x) in out.iter_mut().zip(&picked.columns) {
                *out = row[(x as usize).min(last)];
            }
        }
    }
}

fn paint_outside<const N: usize>(picked: &Picked, fill: &[u8], out: &mut [u8]) {
    let fill = fill.as_chunks::<N>().0[0];
    let (mut borders, mut start) = (Vec::new(), 0);
    for run in (picked.columns).chunk_by(|&a, &b| (a == OUTSIDE) == (b == OUTSIDE)) {
        borders.extend((run[0] == OUTSIDE).then_some(start..start + run.len()));
        start += run.len();
    }
    let rows = out.as_chunks_mut().0.chunks_mut(picked.columns.len());
    for (row, &source) in rows.zip(&picked.rows) {
        if source == OUTSIDE {
            row.fill(fill);
        } else {
            for border in &borders {
                row[border.clone()].fill(fill);
            }
        }
    }
}

// See `vectorised`.
#[allow(clippy::inline_always)]
fn warp<const N: usize>(
    data: &[u8],
    projection: &Projection,
    [from, to]: [Size; 2],
    fill: &[u8],
    out: &mut [u8],
) {
    let (items, fill) = (data.as_chunks::<N>().0, fill.as_chunks::<N>().0[0]);
    let nearest = projection.nearest(from, to);
    vectorised(
        #[inline(always)]
        || {
            for (y, row) in out.as_chunks_mut().0.chunks_mut(to.width).enumerate() {
                for (x, out) in row.iter_mut().enumerate() {
                    *out = nearest(x, y).map_or(fill, |at| items[at]);
                }
            }
        },
    );
}
