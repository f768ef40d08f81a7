//! Swapping the axes.

use super::picture::Picture;
use crate::error::Result;
use crate::image::{Rect, Size, View};

/// Columns that are moved together, so that a cache line is used up while it is loaded.
const STRIP: usize = 32;

pub fn transposed(rect: Rect) -> Rect {
    Rect {
        x: rect.y,
        y: rect.x,
        width: rect.height,
        height: rect.width,
    }
}

pub fn transpose(view: View) -> Result<Picture> {
    let mut picture = Picture::new(transposed(view.size.whole()).size(), view.mode)?;
    for_pixel_bytes!(view.mode, transpose_into(view, &mut picture));
    Ok(picture)
}

fn transpose_into<const N: usize>(view: View, out: &mut Picture) {
    let Size { width, height } = view.size;
    #[cfg(target_arch = "x86_64")]
    if width >= 8 && height >= 8 && super::simd::has_avx2() {
        #[allow(unsafe_code)]
        // SAFETY: the processor has AVX2.
        return unsafe { in_tiles::<N>(view, out) };
    }
    let pixels = out.data.as_chunks_mut::<N>().0;
    for left in (0..width).step_by(STRIP) {
        for y in 0..height {
            for (x, pixel) in (left..left + STRIP).zip(&view.row(y).as_chunks().0[left..]) {
                pixels[x * height + y] = *pixel;
            }
        }
    }
}

/// Moves tiles of 8×8 pixels, each widened to 32 bits. The last tiles overlap their neighbours.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn in_tiles<const N: usize>(view: View, out: &mut Picture) {
    #[allow(clippy::wildcard_imports)]
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};

    // Eight pixels are loaded as their first and their last 16 bytes. Gray ones are all in both.
    let tail = (8 * N).saturating_sub(16);
    let widen: __m256i = cast::<[u8; 32], _>(std::array::from_fn(|at| {
        (at / 4 * N + at % 4 % N - at / 16 * tail) as u8
    }));
    let narrow: __m256i = cast::<[u8; 32], _>(std::array::from_fn(|at| {
        (at % 16 / N * 4 + at % 16 % N) as u8
    }));
    let (Size { width, height }, stride) = (view.size, out.stride);
    let out = &mut *out.data;
    for strip in (0..width).step_by(STRIP) {
        for y in (0..height).step_by(8) {
            for x in (strip..width.min(strip + STRIP)).step_by(8) {
                let (x, y) = (x.min(width - 8), y.min(height - 8));
                let mut tile = [_mm256_setzero_si256(); 8];
                for (row, y) in tile.iter_mut().zip(y..) {
                    let bytes = &view.data[y * view.stride + x * N..][..8 * N];
                    let pixels = if N == 1 {
                        _mm256_set1_epi64x(pod_read_unaligned(bytes))
                    } else {
                        _mm256_setr_m128i(
                            pod_read_unaligned(&bytes[..16]),
                            pod_read_unaligned(&bytes[tail..]),
                        )
                    };
                    *row = _mm256_shuffle_epi8(pixels, widen);
                }
                // Two rounds of interleaving transpose each quarter of the tile.
                for _ in 0..2 {
                    let rows = tile;
                    for (at, row) in [0, 1, 4, 5].into_iter().enumerate() {
                        tile[2 * at] = _mm256_unpacklo_epi32(rows[row], rows[row + 2]);
                        tile[2 * at + 1] = _mm256_unpackhi_epi32(rows[row], rows[row + 2]);
                    }
                }
                for (at, row) in tile.into_iter().enumerate() {
                    let halves: [[u8; 16]; 2] = cast(_mm256_shuffle_epi8(row, narrow));
                    for (half, x) in halves.iter().zip([x + at % 4, x + at % 4 + 4]) {
                        out[x * stride + (y + at / 4 * 4) * N..][..4 * N]
                            .copy_from_slice(&half[..4 * N]);
                    }
                }
            }
        }
    }
}
