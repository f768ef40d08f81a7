//! libjpeg's conversion from YCbCr to RGB, in AVX-512.

// Masked loads and stores take raw pointers.
#![allow(unsafe_code)]

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;

use bytemuck::cast;

// JFIF's factors less a whole number, with 15 fractional bits. They round as libjpeg's 16 do.
const RED_FROM_CR: i16 = 13172;
const BLUE_FROM_CB: i16 = 25297;
const GREEN_FROM_CB_CR: [i16; 2] = [-11277, 9367];

/// For each of three vectors of output: the pixel of each byte, and the bytes of each channel.
const INTERLEAVING: [([u8; 64], [u64; 3]); 3] = {
    let (mut vectors, mut at) = ([([0; 64], [0; 3]); 3], 0);
    while at < 192 {
        vectors[at / 64].0[at % 64] = (at / 3) as u8;
        vectors[at / 64].1[at % 3] |= 1 << (at % 64);
        at += 1;
    }
    vectors
};

/// Converts a row, given as its Y, Cb and Cr samples.
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vnni,bmi2")]
pub fn to_rgb(planes: [&[u8]; 3], out: &mut [u8]) {
    let width = out.len() / 3;
    assert!(planes.iter().all(|plane| plane.len() == width));
    let first_bits = |count: usize| _bzhi_u64(u64::MAX, count.min(64) as u32);
    for x in (0..width).step_by(64) {
        let (zero, mut halves) = (_mm512_setzero_si512(), [[_mm512_setzero_si512(); 3]; 2]);
        for (at, plane) in planes.iter().enumerate() {
            // SAFETY: the mask ends with the row.
            let samples = unsafe {
                _mm512_maskz_loadu_epi8(first_bits(width - x), plane.as_ptr().add(x).cast())
            };
            halves[0][at] = _mm512_unpacklo_epi8(samples, zero);
            halves[1][at] = _mm512_unpackhi_epi8(samples, zero);
        }
        let (low, high) = (convert(halves[0]), convert(halves[1]));
        for (vector, (pixels, channels)) in INTERLEAVING.into_iter().enumerate() {
            let mut bytes = zero;
            for (at, channel) in channels.into_iter().enumerate() {
                let values = _mm512_packus_epi16(low[at], high[at]);
                bytes = _mm512_mask_permutexvar_epi8(bytes, channel, cast(pixels), values);
            }
            let start = (3 * x + 64 * vector).min(3 * width);
            // SAFETY: the mask ends with the row.
            unsafe {
                _mm512_mask_storeu_epi8(
                    out.as_mut_ptr().add(start).cast(),
                    first_bits(3 * width - start),
                    bytes,
                );
            }
        }
    }
}

/// In 16-bit lanes, and not yet clamped.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn convert([y, cb, cr]: [__m512i; 3]) -> [__m512i; 3] {
    let middle = _mm512_set1_epi16(128);
    let (cb, cr) = (_mm512_sub_epi16(cb, middle), _mm512_sub_epi16(cr, middle));
    let with = |chroma, factor| {
        let fraction = _mm512_mulhrs_epi16(chroma, _mm512_set1_epi16(factor));
        _mm512_add_epi16(_mm512_add_epi16(y, chroma), fraction)
    };
    let weigh = |pairs| {
        let (half, factors) = (_mm512_set1_epi32(1 << 14), cast(GREEN_FROM_CB_CR));
        _mm512_srai_epi32::<15>(_mm512_dpwssd_epi32(half, pairs, _mm512_set1_epi32(factors)))
    };
    let green = _mm512_packs_epi32(
        weigh(_mm512_unpacklo_epi16(cb, cr)),
        weigh(_mm512_unpackhi_epi16(cb, cr)),
    );
    [
        with(cr, RED_FROM_CR),
        _mm512_add_epi16(_mm512_sub_epi16(y, cr), green),
        with(cb, BLUE_FROM_CB),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chroma_gives_the_colour_of_sixteen_fractional_bits() {
        if !crate::runtime::simd::has_avx512() {
            return;
        }
        let crs: Vec<u8> = (0..=255).collect();
        for (y, cb) in [0, 128, 255]
            .into_iter()
            .flat_map(|y| (0..=255).map(move |cb| (y, cb)))
        {
            let mut out = [0; 3 * 256];
            // SAFETY: the processor has the features.
            unsafe { to_rgb([&[y; 256], &[cb; 256], &crs], &mut out) };
            for (pixel, cr) in out.as_chunks::<3>().0.iter().zip(-128..) {
                let cb = i32::from(cb) - 128;
                let expected = [91881 * cr, -22554 * cb - 46802 * cr, 116_130 * cb]
                    .map(|chroma| (i32::from(y) + ((chroma + 32768) >> 16)).clamp(0, 255) as u8);
                assert_eq!(*pixel, expected);
            }
        }
    }
}
