//! Filters over each pixel's neighbours.

// See `vectorised`.
#![allow(clippy::inline_always)]

use super::blend::blend;
use super::pad::inside;
use super::parameters::Border;
use super::picture::{Flips, Picture};
use super::simd::{rounded, truncated_byte, vectorised};
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Size, View};

/// Has `filter_row` make each row from nine: itself and its neighbours, shifted by a pixel each
/// way, from the top left on. The outermost pixels stay as they are.
#[inline(always)]
pub fn map_interior(view: View, filter_row: impl Fn([&[u8]; 9], &mut [u8])) -> Result<Picture> {
    let mut picture = Picture::copy(view, Flips::default())?;
    if view.size.width < 3 {
        return Ok(picture);
    }
    let step = view.mode.channels();
    let len = (view.size.width - 2) * step;
    for (y, out) in picture
        .rows_mut()
        .enumerate()
        .take(view.size.height - 1)
        .skip(1)
    {
        let around: [&[u8]; 9] =
            std::array::from_fn(|at| &view.row(y + at / 3 - 1)[at % 3 * step..]);
        vectorised(
            #[inline(always)]
            || filter_row(around, &mut out[step..][..len]),
        );
    }
    Ok(picture)
}

/// Pillow's 3×3 filter. The order of the sums shows in the result.
pub fn filter_3x3(view: View, kernel: [f32; 9], offset: f32) -> Result<Picture> {
    map_interior(
        view,
        #[inline(always)]
        |around, out| filter_row(around, kernel, offset + 0.5, out),
    )
}

#[inline(always)]
fn filter_row(around: [&[u8]; 9], kernel: [f32; 9], start: f32, out: &mut [u8]) {
    assert!(around.iter().all(|row| row.len() >= out.len()));
    for (x, out) in out.iter_mut().enumerate() {
        let mut sum = start;
        for row in [0, 3, 6] {
            let term =
                |column: usize| f32::from(around[6 - row + column][x]) * kernel[row + column];
            sum += term(0) + term(1) + term(2);
        }
        *out = truncated_byte(sum);
    }
}

/// Blends a picture with its 3×3 smoothing, and keeps its alpha.
pub fn sharpness(view: View, factor: f32) -> Result<Picture> {
    map_interior(
        view,
        #[inline(always)]
        |around, out| {
            sharpen_row(around, factor, out);
            if view.mode == Mode::Rgba {
                (3..out.len())
                    .step_by(4)
                    .for_each(|x| out[x] = around[4][x]);
            }
        },
    )
}

#[inline(always)]
fn sharpen_row(around: [&[u8]; 9], factor: f32, out: &mut [u8]) {
    assert!(around.iter().all(|row| row.len() >= out.len()));
    for (x, out) in out.iter_mut().enumerate() {
        *out = blend(smoothed(around, x), around[4][x], factor);
    }
}

/// The mean of a value's neighbours and five times itself.
#[inline(always)]
pub fn smoothed(around: [&[u8]; 9], x: usize) -> u8 {
    let mut sum = 4 * u16::from(around[4][x]) + 6;
    for row in around {
        sum += u16::from(row[x]);
    }
    (sum / 13) as u8
}

fn gaussian(len: usize, sigma: f64) -> Result<Scratch<f32>> {
    let density = |at: usize| (-0.5 * ((at as f64 - (len / 2) as f64) / sigma).powi(2)).exp();
    let total: f64 = (0..len).map(density).sum();
    // The tails that are left out add up to far less than a level, and would be slow subnormals.
    let negligible = (0..len / 2).take_while(|&at| density(at) < 1e-8).count();
    let mut weights = Scratch::<f32>::new(len - 2 * negligible)?;
    (weights.iter_mut().zip(negligible..))
        .for_each(|(weight, at)| *weight = (density(at) / total) as f32);
    Ok(weights)
}

/// A Gaussian blur with mirrored edges, one axis after the other.
pub fn blur(view: View, kernel: Size, sigma: f64) -> Result<Picture> {
    let (across, down) = (
        gaussian(kernel.width, sigma)?,
        gaussian(kernel.height, sigma)?,
    );
    let (Size { width, height }, step) = (view.size, view.mode.channels());
    let (margin, len) = (across.len() / 2, width * step);
    let mut picture = Picture::new(view.size, view.mode)?;
    let mut line = Scratch::<f32>::new(len + 2 * margin * step)?;
    let line = &mut *line;
    let reach = down.len() as isize / 2;
    let rows: Vec<_> = (-reach..height as isize + reach)
        .map(|y| view.row(inside(y, height, Border::Reflect)))
        .collect();
    vectorised(
        #[inline(always)]
        || {
            for (y, out) in picture.rows_mut().enumerate() {
                let middle = &mut line[margin * step..][..len];
                weigh(&down, |tap| rows[y + tap], middle, |sum| sum);
                for x in (0..margin).chain(margin + width..2 * margin + width) {
                    let from = (margin
                        + inside(x as isize - margin as isize, width, Border::Reflect))
                        * step;
                    line.copy_within(from..from + step, x * step);
                }
                weigh(
                    &across,
                    |tap| &line[tap * step..],
                    out,
                    |sum| rounded(sum) as u8,
                );
            }
        },
    );
    Ok(picture)
}

/// Fills `out` with `finish` of the weighted sum of one row for each weight.
#[inline(always)]
fn weigh<'a, T: Copy + Into<f32> + 'a, U>(
    weights: &[f32],
    row: impl Fn(usize) -> &'a [T],
    out: &mut [U],
    finish: impl Fn(f32) -> U,
) {
    /// This many sums stay in registers through all the weights.
    const RUN: usize = 64;

    #[inline(always)]
    fn sums<'a, const N: usize, T: Copy + Into<f32> + 'a>(
        weights: &[f32],
        row: &impl Fn(usize) -> &'a [T],
        start: usize,
    ) -> [f32; N] {
        let mut sums = [0.0; N];
        for (tap, &weight) in weights.iter().enumerate() {
            let values = &row(tap)[start..start + N];
            for at in 0..N {
                sums[at] += weight * values[at].into();
            }
        }
        sums
    }

    let Some(last) = out.len().checked_sub(RUN) else {
        for (at, out) in out.iter_mut().enumerate() {
            *out = finish(sums::<1, T>(weights, &row, at)[0]);
        }
        return;
    };
    for start in (0..out.len()).step_by(RUN) {
        // The last run overlaps the one before it.
        let start = start.min(last);
        let (sums, out) = (
            sums::<RUN, T>(weights, &row, start),
            &mut out[start..start + RUN],
        );
        for at in 0..RUN {
            out[at] = finish(sums[at]);
        }
    }
}
