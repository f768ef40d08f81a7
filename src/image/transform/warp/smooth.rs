//! Warping with bilinear or bicubic interpolation, in double precision as in Pillow.

// The vector code is fast only if it is inlined into the function that enables AVX2.
#![allow(clippy::inline_always)]

use std::ops::{Add, Mul, Sub};

use super::Matrix;
use crate::image::View;
use crate::image::transform::parameters::Filter;
use crate::image::transform::picture::Picture;

/// A pixel's channels, side by side.
pub trait Lanes: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn all(value: f64) -> Self;
    fn from_bytes(bytes: [u8; 4]) -> Self;
    /// Clamped and truncated.
    fn to_bytes(self) -> [u8; 4];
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
pub fn interpolate<const N: usize>(view: View, matrix: Matrix, filter: Filter, out: &mut Picture) {
    #[cfg(target_arch = "x86_64")]
    if super::avx2::interpolate::<N>(view, matrix, filter, out) {
        return;
    }
    in_lanes::<Portable, N>(view, matrix, filter, out);
}

#[inline(always)]
pub fn in_lanes<L: Lanes, const N: usize>(
    view: View,
    matrix: Matrix,
    filter: Filter,
    out: &mut Picture,
) {
    if filter == Filter::Bilinear {
        sample::<L, N, 2>(view, matrix, out);
    } else {
        sample::<L, N, 4>(view, matrix, out);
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
fn sample<L: Lanes, const N: usize, const TAPS: usize>(
    view: View,
    matrix: Matrix,
    out: &mut Picture,
) {
    let (width, height) = (view.size.width as i32, view.size.height as i32);
    let (data, stride) = (view.data, view.stride);
    let before = TAPS as i32 / 2 - 1;
    for (row, y) in out.rows_mut().zip(0i32..) {
        let y = f64::from(y) + 0.5;
        let slide = [matrix[0][1] * y, matrix[1][1] * y];
        let mut column = -0.5;
        for out in row.as_chunks_mut::<N>().0 {
            column += 1.0;
            let x = matrix[0][0] * column + slide[0] + matrix[0][2];
            let y = matrix[1][0] * column + slide[1] + matrix[1][2];
            if !(x >= 0.0 && x < f64::from(width) && y >= 0.0 && y < f64::from(height)) {
                continue;
            }
            let (x, y) = (x - 0.5, y - 0.5);
            let (left, top) = (x.floor(), y.floor());
            let (across, down) = (L::all(x - left), L::all(y - top));
            let (left, top) = (whole(left) - before, whole(top) - before);
            let mut rows = [L::all(0.0); TAPS];
            let mut points = rows;
            // Away from the edges nothing needs clamping, and four bytes can be read for any pixel.
            if left >= 0
                && left + TAPS as i32 + (3 / N as i32) <= width
                && top >= 0
                && top + TAPS as i32 <= height
            {
                let first = top as usize * stride + left as usize * N;
                for (tap, result) in rows.iter_mut().enumerate() {
                    let bytes = &data[first + tap * stride..][..(TAPS - 1) * N + 4];
                    for (tap, point) in points.iter_mut().enumerate() {
                        let at = tap * N;
                        *point =
                            L::from_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
                    }
                    *result = curve(&points, across);
                }
            } else {
                for (result, y) in rows.iter_mut().zip(top..) {
                    let pixels = view.row(y.clamp(0, height - 1) as usize).as_chunks::<N>().0;
                    for (point, x) in points.iter_mut().zip(left..) {
                        let pixel = pixels[x.max(0).min(width - 1) as usize];
                        *point =
                            L::from_bytes([pixel[0], pixel[1 % N], pixel[2 % N], pixel[3 % N]]);
                    }
                    *result = curve(&points, across);
                }
            }
            for (out, byte) in out.iter_mut().zip(curve(&rows, down).to_bytes()) {
                *out = byte;
            }
        }
    }
}

/// A whole number as an integer. The sum has it in its low bits, which beats a saturating cast.
#[inline(always)]
fn whole(value: f64) -> i32 {
    (value + 6_755_399_441_055_744.0).to_bits() as i32
}
