//! The same steps as the portable code, on eight pixels at a time.

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;

use bytemuck::cast;

use super::super::color::{BLOCK, Plane};

const OCTETS: usize = BLOCK / 8;

/// Turns the hue by `steps` of 256.
#[target_feature(enable = "avx2,fma")]
pub fn shift(planes: [&mut Plane; 3], steps: f32) {
    let [red, green, blue] = planes.map(|plane| plane.as_chunks_mut::<8>().0);
    let load =
        |bytes: [u8; 8]| _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(bytes))));
    let store = |levels: __m256| -> [u8; 8] {
        let levels = _mm256_cvtps_epi32(levels);
        let words = _mm_packus_epi32(
            _mm256_castsi256_si128(levels),
            _mm256_extracti128_si256::<1>(levels),
        );
        cast(_mm_cvtsi128_si64(_mm_packus_epi16(words, words)))
    };
    // Two short loops overlap their iterations better than one long one.
    let mut hsv = [[all(0.0); 3]; OCTETS];
    for at in 0..OCTETS {
        hsv[at] = to_hsv(load(red[at]), load(green[at]), load(blue[at]));
    }
    for (at, &[hue, saturation, value]) in hsv.iter().enumerate() {
        let hue = _mm256_add_ps(hue, all(steps));
        let hue = _mm256_sub_ps(hue, _mm256_and_ps(less(all(255.0), hue), all(256.0)));
        let color = to_rgb(hue, saturation, value);
        (red[at], green[at], blue[at]) = (store(color[0]), store(color[1]), store(color[2]));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn all(value: f32) -> __m256 {
    _mm256_set1_ps(value)
}

#[inline]
#[target_feature(enable = "avx2")]
fn less(left: __m256, right: __m256) -> __m256 {
    _mm256_cmp_ps::<_CMP_LT_OQ>(left, right)
}

/// The lower or the upper four, in double precision.
#[inline]
#[target_feature(enable = "avx2")]
fn doubles(values: __m256, upper: bool) -> __m256d {
    _mm256_cvtps_pd(if upper {
        _mm256_extractf128_ps::<1>(values)
    } else {
        _mm256_castps256_ps128(values)
    })
}

#[inline]
#[target_feature(enable = "avx2")]
fn singles(lower: __m256d, upper: __m256d) -> __m256 {
    _mm256_set_m128(_mm256_cvtpd_ps(upper), _mm256_cvtpd_ps(lower))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn to_hsv(red: __m256, green: __m256, blue: __m256) -> [__m256; 3] {
    let value = _mm256_max_ps(_mm256_max_ps(red, green), blue);
    let chroma = _mm256_sub_ps(value, _mm256_min_ps(_mm256_min_ps(red, green), blue));
    let (not_red, not_green) = (less(red, value), less(green, value));
    let by_peak = |at_red, at_green, at_blue| {
        _mm256_blendv_ps(
            at_red,
            _mm256_blendv_ps(at_green, at_blue, not_green),
            not_red,
        )
    };
    let range = _mm256_max_ps(chroma, all(1.0));
    let ahead = _mm256_div_ps(_mm256_sub_ps(value, by_peak(blue, red, green)), range);
    let behind = _mm256_div_ps(_mm256_sub_ps(value, by_peak(green, blue, red)), range);
    // One of the two is 1, so adding the larger first is exact, and the sum is rounded once.
    let (base, behind) = (
        by_peak(all(0.0), all(2.0), all(4.0)),
        _mm256_sub_ps(all(0.0), behind),
    );
    let whole_ahead = less(all(0.999), ahead);
    let sixths = _mm256_add_ps(
        _mm256_add_ps(base, _mm256_blendv_ps(behind, ahead, whole_ahead)),
        _mm256_blendv_ps(ahead, behind, whole_ahead),
    );
    let wrap = _mm256_and_ps(less(sixths, all(0.0)), all(1.0));
    let turn = |upper| {
        _mm256_fmadd_pd(
            doubles(sixths, upper),
            _mm256_set1_pd(1.0 / 6.0),
            doubles(wrap, upper),
        )
    };
    // A product that was rounded up to a whole number leaves a negative remainder.
    let level = |share| {
        let whole = _mm256_floor_ps(_mm256_mul_ps(share, all(255.0)));
        let too_high = less(_mm256_fmsub_ps(share, all(255.0), whole), all(0.0));
        _mm256_sub_ps(whole, _mm256_and_ps(too_high, all(1.0)))
    };
    let saturation = _mm256_div_ps(chroma, _mm256_max_ps(value, all(1.0)));
    [
        level(singles(turn(false), turn(true))),
        level(saturation),
        value,
    ]
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn to_rgb(hue: __m256, saturation: __m256, value: __m256) -> [__m256; 3] {
    let sector = _mm256_floor_ps(_mm256_fmadd_ps(hue, all(6.0 / 255.0), all(0.5 / 255.0)));
    let progress = _mm256_div_ps(
        _mm256_fnmadd_ps(sector, all(255.0), _mm256_mul_ps(hue, all(6.0))),
        all(255.0),
    );
    let strength = _mm256_div_ps(saturation, all(255.0));
    let low = _mm256_fnmadd_ps(value, strength, value);
    // A blend looks at the top bit only.
    let sector = _mm256_cvtps_epi32(sector);
    let in_sectors = |set: u8| {
        _mm256_castsi256_ps(_mm256_sllv_epi32(
            _mm256_set1_epi32(i32::from(set) << 24),
            sector,
        ))
    };
    let falls = in_sectors(0b0101_0100);
    // Falling and rising are both `value * (1 - share * (1 - left))`.
    let share = _mm256_blendv_ps(strength, _mm256_mul_ps(strength, progress), falls);
    let left = _mm256_blendv_ps(progress, all(0.0), falls);
    let middle = |upper| {
        let (share, value) = (doubles(share, upper), doubles(value, upper));
        let dimming = _mm256_fnmadd_pd(share, doubles(left, upper), share);
        _mm256_floor_pd(_mm256_fnmadd_pd(
            value,
            dimming,
            _mm256_add_pd(value, _mm256_set1_pd(0.5)),
        ))
    };
    let middle = singles(middle(false), middle(true));
    let channel = |at_value: u8, at_middle: u8| {
        _mm256_blendv_ps(
            _mm256_blendv_ps(low, middle, in_sectors(at_middle)),
            value,
            in_sectors(at_value),
        )
    };
    [
        channel(0b1000_0110, 0b0100_1000),
        channel(0b0110_0000, 0b1001_0010),
        channel(0b0001_1000, 0b0010_0100),
    ]
}
