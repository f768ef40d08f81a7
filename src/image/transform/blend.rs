//! Pillow's blend, on which brightness, contrast, saturation and sharpness rest.

// See `vectorised`.
#![allow(clippy::inline_always)]

use super::color::Plane;
use super::form::require;
use super::simd::truncated_byte;
use crate::error::Result;

/// Pillow's result is undefined for a factor that is not finite in single precision.
pub fn check_factor(factor: f64) -> Result<()> {
    require(
        (factor as f32).is_finite(),
        "the factor must be a finite number",
    )
}

/// `value`, moved away from `base` by `factor`.
#[inline(always)]
pub fn blend(base: u8, value: u8, factor: f32) -> u8 {
    truncated_byte(f32::from(base) + factor * (f32::from(value) - f32::from(base)))
}

/// `blend` for a block. Saturating packs clamp for free, which the compiler does not find.
#[inline(always)]
pub fn blend_block(bases: &Plane, values: &mut Plane, factor: f32) {
    #[cfg(target_arch = "x86_64")]
    if factor.abs() < 1e6 && super::simd::has_avx2() {
        #[allow(unsafe_code)]
        // SAFETY: the processor has AVX2.
        return unsafe { blend_with_avx2(bases, values, factor) };
    }
    for (value, &base) in values.iter_mut().zip(bases) {
        *value = blend(base, *value, factor);
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
fn blend_with_avx2(bases: &Plane, values: &mut Plane, factor: f32) {
    #[allow(clippy::wildcard_imports)]
    use std::arch::x86_64::*;

    let quarter = |index: i32| {
        let first = 4 * index - 0x7f7f_8000;
        let pick = _mm256_add_epi32(
            _mm256_set1_epi32(first),
            _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3),
        );
        let floats =
            |plane: &Plane| _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytemuck::cast(*plane), pick));
        let change = _mm256_mul_ps(
            _mm256_set1_ps(factor),
            _mm256_sub_ps(floats(values), floats(bases)),
        );
        _mm256_cvttps_epi32(_mm256_add_ps(floats(bases), change))
    };
    let (first, second) = (
        _mm256_packs_epi32(quarter(0), quarter(1)),
        _mm256_packs_epi32(quarter(2), quarter(3)),
    );
    *values = bytemuck::cast(_mm256_packus_epi16(first, second));
}
