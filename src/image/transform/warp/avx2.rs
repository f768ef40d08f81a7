//! Warping with AVX2.

// Intrinsics are unsafe outside the functions that enable them, and must be inlined into those.
#![allow(unsafe_code, clippy::inline_always)]

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;
use std::ops::{Add, Mul, Sub};

use bytemuck::cast;

use super::Warp;
use super::smooth::{Lanes, in_lanes};
use crate::image::View;
use crate::image::transform::parameters::Filter;
use crate::image::transform::picture::Picture;
use crate::image::transform::simd::has_avx2;

/// Only made inside `interpolate`, once AVX2 and FMA are known to be there.
#[derive(Clone, Copy)]
struct Vector(__m256d);

macro_rules! by_intrinsic {
    ($($operator:ident $method:ident $intrinsic:ident),+) => {$(
        impl $operator for Vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: see `Vector`.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )+};
}
by_intrinsic!(Add add _mm256_add_pd, Sub sub _mm256_sub_pd, Mul mul _mm256_mul_pd);

impl Lanes for Vector {
    #[inline(always)]
    fn all(value: f64) -> Self {
        // SAFETY: see `Vector`.
        Self(unsafe { _mm256_set1_pd(value) })
    }

    #[inline(always)]
    fn from_bytes(bytes: [u8; 4]) -> Self {
        // SAFETY: see `Vector`.
        Self(unsafe {
            _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(i32::from_ne_bytes(
                bytes,
            ))))
        })
    }

    #[inline(always)]
    fn to_bytes(self) -> [u8; 4] {
        // SAFETY: see `Vector`.
        unsafe {
            let levels = _mm256_cvttpd_epi32(self.0);
            let words = _mm_packs_epi32(levels, levels);
            _mm_cvtsi128_si32(_mm_packus_epi16(words, words)).to_ne_bytes()
        }
    }

    #[inline(always)]
    fn quick_bicubic<const N: usize>(data: &[u8], stride: usize, at: [f64; 2]) -> Option<[u8; 4]> {
        // Single precision is off by about 0.001 at most, which shows only next to a whole number.
        const DOUBT: f32 = 1.0 / 256.0;
        // The weights of the four points, as polynomials from the third power down.
        const POWERS: [[f32; 4]; 4] = [
            [-1.0, 1.0, -1.0, 1.0],
            [2.0, -2.0, 1.0, -1.0],
            [-1.0, 0.0, 1.0, 0.0],
            [0.0, 1.0, 0.0, 0.0],
        ];
        // Shuffles that widen the first and the second two pixels of a row.
        let spread: [__m256i; 2] = cast::<[u32; 16], _>(
            const {
                let (mut order, mut lane) = ([0x8080_8080; 16], 0);
                while lane < 16 {
                    if lane % 4 < N {
                        order[lane] = 0x8080_8000 | (lane / 4 * N + lane % 4) as u32;
                    }
                    lane += 1;
                }
                order
            },
        );
        let data = data.get(..3 * stride + 16)?;
        // SAFETY: see `Vector`. Each of the four rows has 16 bytes in `data`.
        unsafe {
            let t = _mm256_castps128_ps256(_mm_cvtpd_ps(cast(at)));
            let t = _mm256_permutevar8x32_ps(t, cast([0, 0, 0, 0, 1, 1, 1, 1]));
            let mut weights = cast([POWERS[0]; 2]);
            for power in &POWERS[1..] {
                weights = _mm256_fmadd_ps(weights, t, cast([*power; 2]));
            }
            let mut columns = [_mm256_setzero_ps(); 2];
            for row in 0..4 {
                let bytes = data.as_ptr().add(row * stride).cast::<[u8; 16]>().read();
                let bytes = _mm256_broadcastsi128_si256(cast(bytes));
                let weight = _mm256_permutevar8x32_ps(weights, _mm256_set1_epi32(4 + row as i32));
                for (sum, spread) in columns.iter_mut().zip(spread) {
                    let values = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, spread));
                    *sum = _mm256_fmadd_ps(values, weight, *sum);
                }
            }
            let first = _mm256_permutevar8x32_ps(weights, cast([0, 0, 0, 0, 1, 1, 1, 1]));
            let second = _mm256_permutevar8x32_ps(weights, cast([2, 2, 2, 2, 3, 3, 3, 3]));
            let halves: [__m128; 2] = cast(_mm256_fmadd_ps(
                columns[0],
                first,
                _mm256_mul_ps(columns[1], second),
            ));
            let value = _mm_add_ps(halves[0], halves[1]);
            let low = _mm_cvttps_epi32(_mm_sub_ps(value, _mm_set1_ps(DOUBT)));
            let high = _mm_cvttps_epi32(_mm_add_ps(value, _mm_set1_ps(DOUBT)));
            let words = _mm_packs_epi32(low, high);
            let bytes = _mm_cvtsi128_si64(_mm_packus_epi16(words, words));
            (bytes as i32 == (bytes >> 32) as i32).then_some((bytes as i32).to_ne_bytes())
        }
    }
}

/// Does the work and returns true, if the processor can.
pub fn interpolate<const N: usize>(
    view: View,
    warp: Warp,
    filter: Filter,
    out: &mut Picture,
) -> bool {
    #[target_feature(enable = "avx2,fma")]
    fn run<const N: usize>(view: View, warp: Warp, filter: Filter, out: &mut Picture) {
        in_lanes::<Vector, N>(view, warp, filter, out);
    }

    if has_avx2() {
        // SAFETY: AVX2 is there.
        unsafe { run::<N>(view, warp, filter, out) };
    }
    has_avx2()
}

/// Picks the pixels at `start`, `start + step` and so on, in 16.16 fixed point, eight at a time.
/// Returns the rest of the row and its start.
pub fn pick_leading<'r, const N: usize>(
    view: View,
    start: [i32; 2],
    step: [i32; 2],
    row: &'r mut [u8],
) -> (&'r mut [u8], [i32; 2]) {
    if !has_avx2() || !(4..=i32::MAX as usize).contains(&view.data.len()) {
        return (row, start);
    }
    let count = row.len() / N / 8 * 8;
    let (leading, rest) = row.split_at_mut(count * N);
    // SAFETY: AVX2 is there, and the data's length was checked.
    unsafe { gather::<N>(view, start, step, leading) };
    (
        rest,
        [0, 1].map(|axis| start[axis].wrapping_add(step[axis].wrapping_mul(count as i32))),
    )
}

/// `row` holds the fill colour.
///
/// # Safety
/// The view's data has from 4 to `i32::MAX` bytes.
#[target_feature(enable = "avx2")]
unsafe fn gather<const N: usize>(view: View, start: [i32; 2], step: [i32; 2], row: &mut [u8]) {
    let all = |value: usize| _mm256_set1_epi32(value as i32);
    let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let first = |axis: usize| {
        _mm256_add_epi32(
            _mm256_set1_epi32(start[axis]),
            _mm256_mullo_epi32(lanes, _mm256_set1_epi32(step[axis])),
        )
    };
    let (mut x, mut y) = (first(0), first(1));
    let mut fill = [0; 4];
    fill[..N].copy_from_slice(row.get(..N).unwrap_or(&[0; N]));
    let fill = _mm256_set1_epi32(i32::from_ne_bytes(fill));
    let close_gaps: __m256i = cast::<[u8; 32], _>(
        const {
            let (mut order, mut at) = ([0; 32], 0);
            while at < 32 {
                order[at] = (at % 16 / N * 4 + at % 16 % N) as u8;
                at += 1;
            }
            order
        },
    );
    let within = |at, len| {
        _mm256_andnot_si256(
            _mm256_srai_epi32::<31>(at),
            _mm256_cmpgt_epi32(all(len), at),
        )
    };
    for out in row.chunks_exact_mut(8 * N) {
        let (column, line) = (_mm256_srai_epi32::<16>(x), _mm256_srai_epi32::<16>(y));
        x = _mm256_add_epi32(x, _mm256_set1_epi32(step[0].wrapping_mul(8)));
        y = _mm256_add_epi32(y, _mm256_set1_epi32(step[1].wrapping_mul(8)));
        let inside = _mm256_and_si256(
            within(column, view.size.width),
            within(line, view.size.height),
        );
        if _mm256_testz_si256(inside, inside) == 1 {
            continue;
        }
        let offsets = _mm256_add_epi32(
            _mm256_mullo_epi32(line, all(view.stride)),
            _mm256_mullo_epi32(column, all(N)),
        );
        // The very last pixels are read from a little earlier, and shifted into place.
        let safe = _mm256_min_epu32(offsets, all(view.data.len() - 4));
        // SAFETY: four bytes from each of `safe` lie in the data.
        let words = unsafe { _mm256_i32gather_epi32::<1>(view.data.as_ptr().cast(), safe) };
        let words = _mm256_srlv_epi32(
            words,
            _mm256_slli_epi32::<3>(_mm256_sub_epi32(offsets, safe)),
        );
        let pixels: [[u8; 16]; 2] = cast(_mm256_shuffle_epi8(
            _mm256_blendv_epi8(fill, words, inside),
            close_gaps,
        ));
        out[..4 * N].copy_from_slice(&pixels[0][..4 * N]);
        out[4 * N..].copy_from_slice(&pixels[1][..4 * N]);
    }
}
