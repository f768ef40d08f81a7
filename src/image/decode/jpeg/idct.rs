//! libjpeg's accurate integer inverse DCT, in AVX2, on two blocks at once.
//!
//! With a block in each half of a register nothing has to cross between the halves, which is where
//! libjpeg-turbo's routine for one block loses its time. Sums wrap and saturate just where they do
//! there.

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;

use bytemuck::cast;

use super::block::Block;

const FRACTION_BITS: i32 = 13;
/// The bits of precision that are kept between the passes.
const GUARD_BITS: i32 = 2;

// The factors of Loeffler, Ligtenberg and Moschytz, named by their decimals.
const F0_298: i16 = 2446;
const F0_390: i16 = 3196;
const F0_541: i16 = 4433;
const F0_765: i16 = 6270;
const F0_899: i16 = 7373;
const F1_175: i16 = 9633;
const F1_501: i16 = 12299;
const F1_847: i16 = 15137;
const F1_961: i16 = 16069;
const F2_053: i16 = 16819;
const F2_562: i16 = 20995;
const F3_072: i16 = 25172;

type Rows = [__m256i; 8];
/// Sixteen 32-bit lanes.
type Wide = [__m256i; 2];

/// Eight rows of the two blocks' samples, side by side. The blocks are left zeroed.
///
/// `None` for coefficients that no picture gives, on which libjpeg-turbo overflows in its own way.
#[inline]
#[target_feature(enable = "avx2")]
pub fn inverse_pair(blocks: &mut [Block; 2], quantizers: &Block) -> Option<[[u8; 16]; 8]> {
    let [left, right]: [[__m128i; 8]; 2] = cast(*blocks);
    let quantizers: [__m128i; 8] = cast(*quantizers);
    let mut rows = [_mm256_setzero_si256(); 8];
    for y in 0..8 {
        let coefficients = _mm256_set_m128i(right[y], left[y]);
        rows[y] = _mm256_mullo_epi16(coefficients, _mm256_broadcastsi128_si256(quantizers[y]));
    }
    *blocks = [[0; 64]; 2];
    let overflowing = _mm256_set1_epi16(i16::MIN >> GUARD_BITS);
    if _mm256_testz_si256(_mm256_abs_epi16(rows[0]), overflowing) == 0 {
        return None;
    }
    let columns = transpose(pass::<{ FRACTION_BITS - GUARD_BITS }>(rows));
    Some(to_sample_rows(pass::<{ FRACTION_BITS + GUARD_BITS + 3 }>(
        columns,
    )))
}

/// The one-dimensional transform from register to register.
#[inline]
#[target_feature(enable = "avx2")]
fn pass<const SHIFT: i32>(input: Rows) -> Rows {
    let add = |a: Wide, b: Wide| [_mm256_add_epi32(a[0], b[0]), _mm256_add_epi32(a[1], b[1])];
    let sub = |a: Wide, b: Wide| [_mm256_sub_epi32(a[0], b[0]), _mm256_sub_epi32(a[1], b[1])];
    let weigh = |a, a_factor: i16, b, b_factor: i16| {
        let factors = _mm256_set1_epi32(cast([a_factor, b_factor]));
        [
            _mm256_madd_epi16(_mm256_unpacklo_epi16(a, b), factors),
            _mm256_madd_epi16(_mm256_unpackhi_epi16(a, b), factors),
        ]
    };
    let narrow = |a: Wide| {
        _mm256_packs_epi32(
            _mm256_srai_epi32::<SHIFT>(a[0]),
            _mm256_srai_epi32::<SHIFT>(a[1]),
        )
    };
    // The rounding term rides along in the multiplication.
    let scale = |a| {
        weigh(
            a,
            1 << FRACTION_BITS,
            _mm256_set1_epi16(16),
            1 << (SHIFT - 5),
        )
    };

    let [x0, x1, x2, x3, x4, x5, x6, x7] = input;
    let (sum, difference) = (
        scale(_mm256_add_epi16(x0, x4)),
        scale(_mm256_sub_epi16(x0, x4)),
    );
    let outer = weigh(x2, F0_541 + F0_765, x6, F0_541);
    let inner = weigh(x2, F0_541, x6, F0_541 - F1_847);
    let even = [
        add(sum, outer),
        add(difference, inner),
        sub(difference, inner),
        sub(sum, outer),
    ];

    let (x37, x15) = (_mm256_add_epi16(x3, x7), _mm256_add_epi16(x1, x5));
    let shared37 = weigh(x37, F1_175 - F1_961, x15, F1_175);
    let shared15 = weigh(x37, F1_175, x15, F1_175 - F0_390);
    let odd = [
        add(shared15, weigh(x7, -F0_899, x1, F1_501 - F0_899)),
        add(shared37, weigh(x5, -F2_562, x3, F3_072 - F2_562)),
        add(shared15, weigh(x5, F2_053 - F2_562, x3, -F2_562)),
        add(shared37, weigh(x7, F0_298 - F0_899, x1, -F0_899)),
    ];

    let mut output = input;
    for at in 0..4 {
        output[at] = narrow(add(even[at], odd[at]));
        output[7 - at] = narrow(sub(even[at], odd[at]));
    }
    output
}

/// Three rounds of interleaving each register with the one four further on.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose(mut rows: Rows) -> Rows {
    for _ in 0..3 {
        let before = rows;
        for at in 0..4 {
            rows[2 * at] = _mm256_unpacklo_epi16(before[at], before[at + 4]);
            rows[2 * at + 1] = _mm256_unpackhi_epi16(before[at], before[at + 4]);
        }
    }
    rows
}

/// Narrows first, since bytes take half the shuffles to transpose.
#[inline]
#[target_feature(enable = "avx2")]
fn to_sample_rows(columns: Rows) -> [[u8; 16]; 8] {
    let mut bytes = [_mm256_setzero_si256(); 4];
    for at in 0..4 {
        let centred = _mm256_packs_epi16(columns[2 * at], columns[2 * at + 1]);
        bytes[at] = _mm256_xor_si256(centred, _mm256_set1_epi8(i8::MIN));
    }
    for _ in 0..3 {
        let before = bytes;
        for at in 0..2 {
            bytes[2 * at] = _mm256_unpacklo_epi8(before[at], before[at + 2]);
            bytes[2 * at + 1] = _mm256_unpackhi_epi8(before[at], before[at + 2]);
        }
    }
    for two_rows in &mut bytes {
        *two_rows = _mm256_permute4x64_epi64::<0b11_01_10_00>(*two_rows);
    }
    cast(bytes)
}
