//! Warping with bilinear or bicubic interpolation, in double precision as in Pillow.

// The vector code is fast only if it is inlined into the function that enables AVX2.
#![allow(clippy::inline_always)]

use std::ops::{Add, Mul, Sub};

use super::{Warp, project};
use crate::image::View;
use crate::image::transform::parameters::Filter;
use crate::image::transform::picture::Picture;

/// Outputs whose positions are worked out together, which vectorises.
const RUN: usize = 32;
/// Stands for the row or the column of a position outside the picture.
const OUTSIDE: i32 = -100;

/// A pixel's channels, side by side.
pub trait Lanes: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn all(value: f64) -> Self;
    fn from_bytes(bytes: [u8; 4]) -> Self;
    /// Clamped and truncated.
    fn to_bytes(self) -> [u8; 4];

    /// The bicubic value between the 4×4 pixels at the start of `data`, if a quicker way is sure
    /// to give the same bytes.
    fn quick_bicubic<const N: usize>(
        _data: &[u8],
        _stride: usize,
        _at: [f64; 2],
    ) -> Option<[u8; 4]> {
        None
    }
}

#[derive(Clone, Copy)]
struct Portable([f64; 4]);

macro_rules! by_lane {
    ($($operator:ident $method:ident),+) => {$(
        impl $operator for Portable {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(std::array::from_fn(|lane| self.0[lane].$method(other.0[lane])))
            }
        }
    )+};
}
by_lane!(Add add, Sub sub, Mul mul);

impl Lanes for Portable {
    fn all(value: f64) -> Self {
        Self([value; 4])
    }

    fn from_bytes(bytes: [u8; 4]) -> Self {
        Self(bytes.map(f64::from))
    }

    fn to_bytes(self) -> [u8; 4] {
        self.0.map(|value| value as u8)
    }
}

/// Writes the pixels of `out` that come from inside `view`.
pub fn interpolate<const N: usize>(view: View, warp: Warp, filter: Filter, out: &mut Picture) {
    #[cfg(target_arch = "x86_64")]
    if super::avx2::interpolate::<N>(view, warp, filter, out) {
        return;
    }
    in_lanes::<Portable, N>(view, warp, filter, out);
}

#[inline(always)]
pub fn in_lanes<L: Lanes, const N: usize>(
    view: View,
    warp: Warp,
    filter: Filter,
    out: &mut Picture,
) {
    if filter == Filter::Bilinear {
        sample::<L, N, 2>(view, warp, out);
    } else {
        sample::<L, N, 4>(view, warp, out);
    }
}

/// The line through two points or the cubic through four, `t` of the way between the middle two.
#[inline(always)]
fn curve<L: Lanes>(points: &[L], t: L) -> L {
    match *points {
        [before, from, to, after] => {
            let square = L::all(2.0) * (before - from) + to - after;
            from + t * ((to - before) + t * (square + t * (from - before - to + after)))
        }
        _ => points[0] + (points[1] - points[0]) * t,
    }
}

#[inline(always)]
fn sample<L: Lanes, const N: usize, const TAPS: usize>(view: View, warp: Warp, out: &mut Picture) {
    let (width, height) = (view.size.width as i32, view.size.height as i32);
    let (data, stride) = (view.data, view.stride);
    let before = TAPS as i32 / 2 - 1;
    // Away from the edges nothing needs clamping, and four bytes can be read for any pixel.
    let last = [width - TAPS as i32 - 3 / N as i32, height - TAPS as i32];
    let (mut corners, mut fractions) = ([[0; RUN]; 2], [[0.0; RUN]; 2]);
    for (row, y) in out.rows_mut().zip(0i32..) {
        let y = f64::from(y) + 0.5;
        for (run, first) in row
            .as_chunks_mut::<N>()
            .0
            .chunks_mut(RUN)
            .zip((0..).step_by(RUN))
        {
            for (axis, len) in [width, height].into_iter().enumerate() {
                let x = |index: usize| f64::from(first + index as i32) + 0.5;
                let positions = &mut fractions[axis];
                for (index, at) in positions.iter_mut().enumerate() {
                    *at = project(warp.matrix[axis], x(index), y);
                }
                if let Some(depth) = warp.depth {
                    for (index, at) in positions.iter_mut().enumerate() {
                        *at /= project(depth, x(index), y);
                    }
                }
                for index in 0..RUN {
                    let at = fractions[axis][index];
                    let floor = (at - 0.5).floor();
                    let inside = at >= 0.0 && at < f64::from(len);
                    corners[axis][index] =
                        whole(if inside { floor } else { OUTSIDE.into() }) - before;
                    fractions[axis][index] = at - 0.5 - floor;
                }
            }
            for (index, out) in run.iter_mut().enumerate() {
                let (left, top) = (corners[0][index], corners[1][index]);
                let at = [fractions[0][index], fractions[1][index]];
                let bytes = if left.min(top) >= 0 && left <= last[0] && top <= last[1] {
                    let first = top as usize * stride + left as usize * N;
                    interior::<L, N, TAPS>(&data[first..], stride, at)
                } else if left.min(top) > OUTSIDE {
                    at_edge::<L, N, TAPS>(view, [left, top], at)
                } else {
                    continue;
                };
                out.copy_from_slice(&bytes[..N]);
            }
        }
    }
}

/// The value between the `TAPS`×`TAPS` pixels from (`left`, `top`) on, with the edges repeated.
#[inline(always)]
fn at_edge<L: Lanes, const N: usize, const TAPS: usize>(
    view: View,
    [left, top]: [i32; 2],
    [across, down]: [f64; 2],
) -> [u8; 4] {
    let clamped = |at: i32, len: usize| (at.max(0) as usize).min(len - 1);
    let mut rows = [L::all(0.0); TAPS];
    let mut points = rows;
    for (result, y) in rows.iter_mut().zip(top..) {
        let pixels = view.row(clamped(y, view.size.height)).as_chunks::<N>().0;
        for (point, x) in points.iter_mut().zip(left..) {
            let pixel = pixels[clamped(x, view.size.width)];
            *point = L::from_bytes([pixel[0], pixel[1 % N], pixel[2 % N], pixel[3 % N]]);
        }
        *result = curve(&points, L::all(across));
    }
    curve(&rows, L::all(down)).to_bytes()
}

/// The value between the `TAPS`×`TAPS` pixels at the start of `data`.
#[inline(always)]
fn interior<L: Lanes, const N: usize, const TAPS: usize>(
    data: &[u8],
    stride: usize,
    [across, down]: [f64; 2],
) -> [u8; 4] {
    // A shear or a shift stays on the pixels' centres along one axis, where a curve is its point.
    let before = TAPS / 2 - 1;
    if down == 0.0 {
        return along::<L, TAPS>(&data[before * stride..], N, across).to_bytes();
    }
    if across == 0.0 {
        return along::<L, TAPS>(&data[before * N..], stride, down).to_bytes();
    }
    if TAPS == 4
        && let Some(bytes) = L::quick_bicubic::<N>(data, stride, [across, down])
    {
        return bytes;
    }
    let mut rows = [L::all(0.0); TAPS];
    for (tap, result) in rows.iter_mut().enumerate() {
        *result = along::<L, TAPS>(&data[tap * stride..], N, across);
    }
    curve(&rows, L::all(down)).to_bytes()
}

/// The curve through `TAPS` pixels that are `step` bytes apart.
#[inline(always)]
fn along<L: Lanes, const TAPS: usize>(data: &[u8], step: usize, t: f64) -> L {
    let data = &data[..(TAPS - 1) * step + 4];
    let mut points = [L::all(0.0); TAPS];
    for (tap, point) in points.iter_mut().enumerate() {
        *point = L::from_bytes(bytemuck::pod_read_unaligned(&data[tap * step..][..4]));
    }
    curve(&points, L::all(t))
}

/// A whole number as an integer. The sum has it in its low bits, which beats a saturating cast.
#[inline(always)]
fn whole(value: f64) -> i32 {
    (value + 6_755_399_441_055_744.0).to_bits() as i32
}
