//! Pillow's extended box blur, on which its Gaussian blur rests too.
//!
//! A box of a fractional radius weighs the pixels that lie wholly inside it alike, and the next one
//! on each side by less. Edges are repeated, and every pass rounds to bytes.

// See `vectorised`.
#![allow(clippy::inline_always)]

use super::picture::{Flips, Picture};
use super::simd::vectorised;
use super::transpose::transpose;
use crate::error::Result;
use crate::image::View;
use crate::image::scratch::Scratch;

/// Fractional bits of a weight.
const PRECISION: u32 = 24;

/// The radius of the box that has the variance of a Gaussian after this many passes (Gwosdek and
/// others, 2011). The precision of each step is Pillow's.
pub fn radius_for(sigma: f32, passes: usize) -> f32 {
    let variance = sigma * sigma / passes as f32;
    let length = (12.0 * f64::from(variance) + 1.0).sqrt() as f32;
    let whole = ((f64::from(length) - 1.0) / 2.0).floor() as f32;
    let next = whole + 1.0;
    let excess = (2.0 * whole + 1.0) * (whole * next - 3.0 * variance);
    whole + excess / (6.0 * (variance - next * next))
}

#[derive(Clone, Copy)]
struct Window {
    /// Whole pixels on each side of the middle one.
    reach: usize,
    /// The weight of those, and of the next on each side.
    inner: u32,
    outer: u32,
}

impl Window {
    fn new(radius: f32) -> Self {
        let (reach, unit) = (radius as u32, 1u32 << PRECISION);
        let inner = (unit as f32 / (radius * 2.0 + 1.0)) as u32;
        Self {
            reach: reach as usize,
            inner,
            outer: unit.wrapping_sub((2 * reach + 1) * inner) / 2,
        }
    }

    /// The blurred value, from the sums of the inner and of the outer values.
    #[inline(always)]
    fn weigh(self, inner: u32, outer: u32) -> u8 {
        let sum = (inner.wrapping_mul(self.inner)).wrapping_add(outer.wrapping_mul(self.outer));
        (sum.wrapping_add(1 << (PRECISION - 1)) >> PRECISION) as u8
    }

    /// Blurs across `lines`, of which the first and the last are the outer ones.
    fn blur_line<const TAPS: usize>(self, lines: [&[u8]; TAPS], out: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if super::simd::has_avx2() && out.len() >= 32 {
            #[allow(unsafe_code)]
            // SAFETY: the processor has AVX2.
            return unsafe { self.blur_line_with_avx2(lines, out) };
        }
        assert!(lines.iter().all(|line| line.len() >= out.len()));
        for (x, out) in out.iter_mut().enumerate() {
            let value = |tap: usize| u32::from(lines[tap][x]);
            *out = self.weigh((1..TAPS - 1).map(value).sum(), value(0) + value(TAPS - 1));
        }
    }

    /// The sums fit in 16 bits, and each weight is split in two so that the products do as well.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn blur_line_with_avx2<const TAPS: usize>(self, lines: [&[u8]; TAPS], out: &mut [u8]) {
        #[allow(clippy::wildcard_imports)]
        use std::arch::x86_64::*;

        let all = |value: u32| _mm256_set1_epi16(value as i16);
        let [inner_high, outer_high] = [all(self.inner >> 16), all(self.outer >> 16)];
        let lows = [all(self.inner), all(self.outer)];
        // The result is in the high byte.
        let weigh = |inner, outer, [inner_low, outer_low]: [__m256i; 2]| {
            let (first, second) = (
                _mm256_mullo_epi16(inner, inner_low),
                _mm256_mullo_epi16(outer, outer_low),
            );
            let no_carry = _mm256_cmpeq_epi16(
                _mm256_add_epi16(first, second),
                _mm256_adds_epu16(first, second),
            );
            let high = _mm256_add_epi16(
                _mm256_mullo_epi16(inner, inner_high),
                _mm256_mullo_epi16(outer, outer_high),
            );
            let spill = _mm256_add_epi16(
                _mm256_mulhi_epu16(inner, inner_low),
                _mm256_mulhi_epu16(outer, outer_low),
            );
            // A half for rounding, and a carry that a true comparison, which is -1, takes back.
            _mm256_add_epi16(
                _mm256_add_epi16(high, spill),
                _mm256_add_epi16(no_carry, all(128 + 1)),
            )
        };
        let len = out.len();
        assert!(len >= 32 && lines.iter().all(|line| line.len() >= len));
        for block in 0..len.div_ceil(32) {
            // The last block overlaps the one before it.
            let x = (32 * block).min(len - 32);
            // The inner and the outer sums, of the even bytes and of the odd ones.
            let mut sums = [[_mm256_setzero_si256(); 2]; 2];
            for (tap, line) in lines.iter().enumerate() {
                #[allow(unsafe_code, clippy::cast_ptr_alignment)]
                // SAFETY: `x + 32 <= len`.
                let bytes = unsafe { _mm256_loadu_si256(line.as_ptr().add(x).cast()) };
                let [even, odd] = &mut sums[usize::from(tap == 0 || tap == TAPS - 1)];
                *even = _mm256_add_epi16(*even, _mm256_and_si256(bytes, all(0xff)));
                *odd = _mm256_add_epi16(*odd, _mm256_srli_epi16::<8>(bytes));
            }
            let [inner, outer] = sums;
            // If it sees that these never change, the compiler multiplies in 32 bits, at half speed.
            let lows = *std::hint::black_box(&lows);
            let even = _mm256_srli_epi16::<8>(weigh(inner[0], outer[0], lows));
            let odd = _mm256_and_si256(weigh(inner[1], outer[1], lows), all(0xff00));
            out[x..x + 32].copy_from_slice(bytemuck::bytes_of(&_mm256_or_si256(even, odd)));
        }
    }
}

/// All the horizontal passes, and then all the vertical ones.
pub fn blur(view: View, [x_radius, y_radius]: [f32; 2], passes: usize) -> Result<Picture> {
    let window = Window::new(x_radius);
    let picture = match window.reach {
        _ if x_radius == 0.0 => Picture::copy(view, Flips::default()),
        0 => horizontal::<3>(view, window, passes),
        1 => horizontal::<5>(view, window, passes),
        2 => horizontal::<7>(view, window, passes),
        3 => horizontal::<9>(view, window, passes),
        // A running sum vectorises only down the columns.
        _ => transpose(vertical(transpose(view)?, window, passes)?.view()),
    }?;
    if y_radius == 0.0 {
        return Ok(picture);
    }
    vertical(picture, Window::new(y_radius), passes)
}

fn horizontal<const TAPS: usize>(view: View, window: Window, passes: usize) -> Result<Picture> {
    fn repeat_edges<const N: usize>(line: &mut [u8], margin: usize) {
        let pixels = line.as_chunks_mut::<N>().0;
        let end = pixels.len() - margin;
        let (first, last) = (pixels[margin], pixels[end - 1]);
        pixels[..margin].fill(first);
        pixels[end..].fill(last);
    }

    let (step, len) = (view.mode.channels(), view.row(0).len());
    let margin = TAPS / 2 * step;
    let mut picture = Picture::new(view.size, view.mode)?;
    let mut lines = Scratch::<u8>::new(2 * (len + 2 * margin))?;
    let (mut line, mut next) = lines.split_at_mut(len + 2 * margin);
    for (y, out) in picture.rows_mut().enumerate() {
        line[margin..][..len].copy_from_slice(view.row(y));
        for pass in 1..=passes {
            for_pixel_bytes!(view.mode, repeat_edges(line, TAPS / 2));
            let shifted: [&[u8]; TAPS] = std::array::from_fn(|tap| &line[tap * step..]);
            let out = if pass == passes {
                &mut *out
            } else {
                &mut next[margin..][..len]
            };
            window.blur_line(shifted, out);
            std::mem::swap(&mut line, &mut next);
        }
    }
    Ok(picture)
}

fn vertical(mut picture: Picture, window: Window, passes: usize) -> Result<Picture> {
    let mut next = Picture::new(picture.size, picture.mode)?;
    for _ in 0..passes {
        let view = picture.view();
        match window.reach {
            0 => narrow_pass::<3>(view, window, &mut next),
            1 => narrow_pass::<5>(view, window, &mut next),
            2 => narrow_pass::<7>(view, window, &mut next),
            3 => narrow_pass::<9>(view, window, &mut next),
            _ => wide_pass(view, window, &mut next)?,
        }
        std::mem::swap(&mut picture, &mut next);
    }
    Ok(picture)
}

fn narrow_pass<const TAPS: usize>(view: View, window: Window, out: &mut Picture) {
    let last = view.size.height - 1;
    for (y, out) in out.rows_mut().enumerate() {
        let rows: [&[u8]; TAPS] =
            std::array::from_fn(|tap| view.row((y + tap).saturating_sub(TAPS / 2).min(last)));
        window.blur_line(rows, out);
    }
}

/// A vertical pass whose cost does not grow with the radius.
fn wide_pass(view: View, window: Window, out: &mut Picture) -> Result<()> {
    let (reach, last) = (window.reach, view.size.height - 1);
    let mut sums = Scratch::<u32>::new(view.row(0).len())?;
    let sums = &mut *sums;
    sums.fill(0);
    vectorised(
        #[inline(always)]
        || {
            // The inner rows of the first output, with the edges as often as they are repeated.
            let edges = [(0, reach), (last, reach.saturating_sub(last))];
            for (y, times) in (0..=reach.min(last)).map(|y| (y, 1)).chain(edges) {
                for (sum, &value) in sums.iter_mut().zip(view.row(y)) {
                    *sum += u32::from(value) * times as u32;
                }
            }
            for (y, out) in out.rows_mut().enumerate() {
                let above = view.row(y.saturating_sub(reach + 1));
                let leaving = view.row(y.saturating_sub(reach));
                let below = view.row((y + reach + 1).min(last));
                let values = above.iter().zip(leaving).zip(below);
                for ((out, sum), ((&above, &leaving), &below)) in
                    out.iter_mut().zip(&mut *sums).zip(values)
                {
                    *out = window.weigh(*sum, u32::from(above) + u32::from(below));
                    *sum = *sum + u32::from(below) - u32::from(leaving);
                }
            }
        },
    );
    Ok(())
}
