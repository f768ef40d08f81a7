//! Affine maps with the arithmetic of torch's `grid_sample`, in single precision.

// See `vectorised`.
#![allow(clippy::inline_always)]

use super::{Warp, is_shift, middle};
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::transform::operations::{Affine, TensorArithmetic};
use crate::image::transform::parameters::Filter;
use crate::image::transform::picture::Picture;
use crate::image::transform::simd::{rounded, vectorised};
use crate::image::transform::tone::of_channel;
use crate::image::{Mode, Size, View};

/// Outputs that are worked out together, which vectorises.
const RUN: usize = 16;
/// The width of the black frame in which every position outside the picture ends up.
const FRAME: usize = 2;
/// Up to this side, the errors in the grid of a shift by whole pixels are too small to show.
const MAX_EXACT_SIDE: usize = 1024;

/// What torchvision's `affine` makes of an L or RGB picture as a uint8 tensor.
pub fn affine_on_tensor(view: View, affine: &Affine, how: TensorArithmetic) -> Result<Picture> {
    let (size, half) = (view.size, middle(view.size));
    let center = (affine.center).map_or([0.0; 2], |[x, y]| [x - half[0], y - half[1]]);
    let warp = Warp::affine(
        size,
        &Affine {
            center: Some(center),
            ..affine.clone()
        },
    );
    if is_shift(warp.matrix)
        && size.width.max(size.height) <= MAX_EXACT_SIDE
        && affine.fill.iter().all(|value| value.fract() == 0.0)
    {
        return warp.apply(view, Filter::Nearest, &affine.fill);
    }
    let grid = Grid {
        rows: [0, 1].map(|axis| warp.matrix[axis].map(|entry| entry as f32 / half[axis] as f32)),
        size,
        is_nearest: affine.filter.is_nearest(),
        fill: std::array::from_fn(|channel| of_channel(&affine.fill, channel) as f32),
        how,
    };
    let mut out = Picture::new(size, view.mode)?;
    vectorised(
        #[inline(always)]
        || match view.mode {
            Mode::L => grid.sample::<1>(view, &mut out),
            _ => grid.sample::<3>(view, &mut out),
        },
    )?;
    Ok(out)
}

struct Grid {
    /// From a point of the output, counted from the middle, to x and y between -1 and 1.
    rows: [[f32; 3]; 2],
    size: Size,
    is_nearest: bool,
    fill: [f32; 3],
    how: TensorArithmetic,
}

impl Grid {
    /// For a run of outputs, the column or row before each position in the framed picture, and
    /// how far the position lies beyond it.
    #[inline(always)]
    fn positions(&self, axis: usize, first: usize, y: usize) -> ([u32; RUN], [f32; RUN]) {
        let Size { width, height } = self.size;
        let ([a, b, c], len) = (self.rows[axis], [width, height][axis] as f32);
        let from_middle = |at: usize, len: usize| at as f32 - (len - 1) as f32 * 0.5;
        let (first, y) = (from_middle(first, width), from_middle(y, height));
        // torch multiplies tiny matrices itself, without fusing.
        let is_fused = self.how.fuses_grid && 6 * self.size.area() >= 400;
        let (mut places, mut fractions) = ([0; RUN], [0.0; RUN]);
        for index in 0..RUN {
            let across = (first + index as f32) * a;
            let unit = if is_fused {
                y.mul_add(b, across)
            } else {
                across + y * b
            } + c;
            let at = (unit + 1.0).mul_add(len * 0.5, -0.5);
            let at = if self.is_nearest {
                at.round_ties_even()
            } else {
                at
            };
            let floor = at.floor();
            fractions[index] = at - floor;
            let framed = floor + FRAME as f32;
            let framed = if framed > 0.0 { framed } else { 0.0 };
            let last = len + FRAME as f32;
            places[index] = rounded(if framed < last { framed } else { last });
        }
        (places, fractions)
    }

    #[inline(always)]
    fn sample<const N: usize>(&self, view: View, out: &mut Picture) -> Result<()> {
        let (pixels, stride) = framed::<N>(view)?;
        let pixels = &*pixels;
        for (y, row) in out.rows_mut().enumerate() {
            let runs = row.as_chunks_mut::<N>().0.chunks_mut(RUN);
            for (run, first) in runs.zip((0..).step_by(RUN)) {
                let (columns, across) = self.positions(0, first, y);
                let (rows, down) = self.positions(1, first, y);
                let (mut corners, mut weights) = ([[0; RUN]; 4], [[0.0; RUN]; 4]);
                for index in 0..RUN {
                    let at = rows[index] as usize * stride + columns[index] as usize;
                    let square = &pixels[at..at + stride + 2];
                    for (corner, offset) in [0, 1, stride, stride + 1].into_iter().enumerate() {
                        corners[corner][index] = square[offset];
                    }
                }
                for index in 0..RUN {
                    let (east, south) = (across[index], down[index]);
                    let (west, north) = (1.0 - east, 1.0 - south);
                    weights[0][index] = north * west;
                    weights[1][index] = north * east;
                    weights[2][index] = south * west;
                    weights[3][index] = south * east;
                }
                let covered = interpolated(&corners, &weights, 3);
                let mut words = [0; RUN];
                for channel in 0..N {
                    let values = interpolated(&corners, &weights, channel);
                    for index in 0..RUN {
                        let value = self.filled(values[index], covered[index], self.fill[channel]);
                        words[index] |=
                            rounded(if value > 0.0 { value } else { 0.0 }) << (8 * channel);
                    }
                }
                for (out, word) in run.iter_mut().zip(words) {
                    out.copy_from_slice(&word.to_le_bytes()[..N]);
                }
            }
        }
        Ok(())
    }

    /// `value` with the fill showing where the picture covers less than all of the pixel.
    #[inline(always)]
    fn filled(&self, value: f32, covered: f32, fill: f32) -> f32 {
        if !self.how.has_fill {
            value
        } else if self.how.v2 {
            (value - fill) * covered + fill
        } else {
            value * covered + (1.0 - covered) * fill
        }
    }
}

/// One byte of the four pixels around each position, weighted.
#[inline(always)]
fn interpolated(corners: &[[u32; RUN]; 4], weights: &[[f32; RUN]; 4], byte: usize) -> [f32; RUN] {
    let mut sums = [0.0; RUN];
    for (words, weights) in corners.iter().zip(weights) {
        for index in 0..RUN {
            let value = f32::from((words[index] >> (8 * byte)) as u8);
            sums[index] = value.mul_add(weights[index], sums[index]);
        }
    }
    sums
}

/// The pixels as words whose top byte is one, in a frame of zeros, and the words in a row.
#[inline(always)]
fn framed<const N: usize>(view: View) -> Result<(Scratch<u32>, usize)> {
    let stride = view.size.width + 2 * FRAME;
    let mut words = Scratch::new(stride * (view.size.height + 2 * FRAME))?;
    words.fill(0);
    for (row, y) in words
        .chunks_exact_mut(stride)
        .skip(FRAME)
        .zip(0..view.size.height)
    {
        for (word, pixel) in row[FRAME..].iter_mut().zip(view.row(y).as_chunks::<N>().0) {
            *word = u32::from_le_bytes([pixel[0], pixel[1 % N], pixel[2 % N], 1]);
        }
    }
    Ok((words, stride))
}
