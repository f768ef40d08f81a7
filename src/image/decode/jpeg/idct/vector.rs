//! The instructions that the inverse DCT is written in, for two widths of register.

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;

use bytemuck::{Pod, cast};

use super::super::block::Block;

/// A row from each of several blocks. Only `dequantized_rows` makes a vector from nothing, so
/// holding one proves that the processor has its instructions.
pub trait Vector: Copy {
    const BLOCKS: usize;
    type Bytes: Pod;

    /// # Safety
    /// The processor has the vector's instructions.
    unsafe fn dequantized_rows(blocks: &[Block], quantizers: &Block) -> [Self; 8];
    fn bytes(self) -> Self::Bytes;
    fn splat16(self, value: i16) -> Self;
    /// Whether any 16-bit lane's magnitude has one of these bits.
    fn magnitudes_have(self, bits: i16) -> bool;
    fn add16(self, other: Self) -> Self;
    fn sub16(self, other: Self) -> Self;
    fn add32(self, other: Self) -> Self;
    fn sub32(self, other: Self) -> Self;
    /// Shifts right, keeping the sign.
    fn shift32(self, count: i32) -> Self;
    /// The weighted sums of pairs of 16-bit lanes.
    fn weigh(self, factors: [i16; 2]) -> Self;
    fn add_weighed(self, pairs: Self, factors: [i16; 2]) -> Self;
    fn pack32(self, other: Self) -> Self;
    /// Narrows to signed bytes, and adds 128.
    fn pack_samples(self, other: Self) -> Self;
    // These interleave one half of each block's lanes with the other vector's.
    fn low_words(self, other: Self) -> Self;
    fn high_words(self, other: Self) -> Self;
    fn low_bytes(self, other: Self) -> Self;
    fn high_bytes(self, other: Self) -> Self;
    /// From two rows of samples for each block to all first rows and then all second ones.
    fn sort_rows(self) -> Self;
}

/// Methods that are one instruction on two vectors.
macro_rules! binary {
    ($($name:ident: $instruction:ident,)*) => {$(
        #[inline(always)]
        fn $name(self, other: Self) -> Self {
            // SAFETY: see `Vector`.
            Self(unsafe { $instruction(self.0, other.0) })
        }
    )*};
}

/// Methods whose bodies use the vector's instructions.
macro_rules! methods {
    ($(fn $name:ident($($arguments:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($arguments)*) -> $result {
            // SAFETY: see `Vector`.
            unsafe { $body }
        }
    )*};
}

#[derive(Clone, Copy)]
pub struct Avx2(__m256i);

impl Vector for Avx2 {
    const BLOCKS: usize = 2;
    type Bytes = __m256i;

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn dequantized_rows(blocks: &[Block], quantizers: &Block) -> [Self; 8] {
        let [left, right, quantizers]: [[__m128i; 8]; 3] =
            cast([blocks[0], blocks[1], *quantizers]);
        let mut rows = [Self(_mm256_setzero_si256()); 8];
        for y in 0..8 {
            let coefficients = _mm256_set_m128i(right[y], left[y]);
            rows[y].0 =
                _mm256_mullo_epi16(coefficients, _mm256_broadcastsi128_si256(quantizers[y]));
        }
        rows
    }

    #[inline(always)]
    fn bytes(self) -> __m256i {
        self.0
    }

    binary! {
        add16: _mm256_add_epi16,
        sub16: _mm256_sub_epi16,
        add32: _mm256_add_epi32,
        sub32: _mm256_sub_epi32,
        pack32: _mm256_packs_epi32,
        low_words: _mm256_unpacklo_epi16,
        high_words: _mm256_unpackhi_epi16,
        low_bytes: _mm256_unpacklo_epi8,
        high_bytes: _mm256_unpackhi_epi8,
    }

    methods! {
        fn splat16(self, value: i16) -> Self {
            Self(_mm256_set1_epi16(value))
        }
        fn magnitudes_have(self, bits: i16) -> bool {
            _mm256_testz_si256(_mm256_abs_epi16(self.0), _mm256_set1_epi16(bits)) == 0
        }
        fn shift32(self, count: i32) -> Self {
            Self(_mm256_sra_epi32(self.0, _mm_cvtsi32_si128(count)))
        }
        fn weigh(self, factors: [i16; 2]) -> Self {
            Self(_mm256_madd_epi16(self.0, _mm256_set1_epi32(cast(factors))))
        }
        fn add_weighed(self, pairs: Self, factors: [i16; 2]) -> Self {
            Self(_mm256_add_epi32(self.0, pairs.weigh(factors).0))
        }
        fn pack_samples(self, other: Self) -> Self {
            Self(_mm256_xor_si256(_mm256_packs_epi16(self.0, other.0), _mm256_set1_epi8(i8::MIN)))
        }
        fn sort_rows(self) -> Self {
            Self(_mm256_permute4x64_epi64::<0b11_01_10_00>(self.0))
        }
    }
}

#[derive(Clone, Copy)]
pub struct Avx512(__m512i);

impl Vector for Avx512 {
    const BLOCKS: usize = 4;
    type Bytes = __m512i;

    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn dequantized_rows(blocks: &[Block], quantizers: &Block) -> [Self; 8] {
        let blocks: [[__m512i; 2]; 4] = cast([blocks[0], blocks[1], blocks[2], blocks[3]]);
        let quantizers: [__m512i; 2] = cast(*quantizers);
        let mut rows = [Self(_mm512_setzero_si512()); 8];
        for (half, rows) in rows.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            for (row, block) in rows.iter_mut().zip(&blocks) {
                row.0 = _mm512_mullo_epi16(block[half], quantizers[half]);
            }
            // From four rows of each block to one row of all blocks.
            for _ in 0..2 {
                let before = *rows;
                for at in 0..2 {
                    let (first, second) = (before[2 * at].0, before[2 * at + 1].0);
                    rows[at].0 = _mm512_shuffle_i64x2::<0b10_00_10_00>(first, second);
                    rows[at + 2].0 = _mm512_shuffle_i64x2::<0b11_01_11_01>(first, second);
                }
            }
        }
        rows
    }

    #[inline(always)]
    fn bytes(self) -> __m512i {
        self.0
    }

    binary! {
        add16: _mm512_add_epi16,
        sub16: _mm512_sub_epi16,
        add32: _mm512_add_epi32,
        sub32: _mm512_sub_epi32,
        pack32: _mm512_packs_epi32,
        low_words: _mm512_unpacklo_epi16,
        high_words: _mm512_unpackhi_epi16,
        low_bytes: _mm512_unpacklo_epi8,
        high_bytes: _mm512_unpackhi_epi8,
    }

    methods! {
        fn splat16(self, value: i16) -> Self {
            Self(_mm512_set1_epi16(value))
        }
        fn magnitudes_have(self, bits: i16) -> bool {
            _mm512_test_epi16_mask(_mm512_abs_epi16(self.0), _mm512_set1_epi16(bits)) != 0
        }
        fn shift32(self, count: i32) -> Self {
            Self(_mm512_sra_epi32(self.0, _mm_cvtsi32_si128(count)))
        }
        fn weigh(self, factors: [i16; 2]) -> Self {
            Self(_mm512_madd_epi16(self.0, _mm512_set1_epi32(cast(factors))))
        }
        fn add_weighed(self, pairs: Self, factors: [i16; 2]) -> Self {
            Self(_mm512_dpwssd_epi32(self.0, pairs.0, _mm512_set1_epi32(cast(factors))))
        }
        fn pack_samples(self, other: Self) -> Self {
            Self(_mm512_xor_si512(_mm512_packs_epi16(self.0, other.0), _mm512_set1_epi8(i8::MIN)))
        }
        fn sort_rows(self) -> Self {
            Self(_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), self.0))
        }
    }
}
