//! The true tokens of a stretch of the scan, and the blocks that they make.

// Vector loads and stores take raw pointers.
#![allow(unsafe_code)]

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;

use bytemuck::cast;

use super::super::block::{Block, NATURAL_ORDER};
use super::super::header::MAX_COMPONENTS;
use super::super::scan::Place;
use super::lanes::Tile;
use super::symbols::{ENDED, FULL, Token};
use crate::image::scratch::Scratch;

/// Few enough to stay in the first-level cache.
const CAPACITY: usize = 4096;
/// Each plane has room for a whole vector after its last token.
const PLANE: usize = CAPACITY + 64;

/// For each byte of two vectors that `unpack` joins into a block, the count of its coefficient.
const WANTED: [u8; 64] = {
    let (mut wanted, mut k) = ([0; 64], 0);
    while k < 64 {
        let (y, x) = (NATURAL_ORDER[k] as usize / 8, NATURAL_ORDER[k] as usize % 8);
        wanted[y % 4 * 16 + y / 4 * 8 + x] = k as u8 + 1;
        k += 1;
    }
    wanted
};

/// Sorts the bytes of sixteen tokens into the planes.
const BY_PLANE: [u8; 64] = {
    let (mut order, mut at) = ([0; 64], 0);
    while at < 64 {
        order[at as usize] = at % 16 * 4 + (at / 16 + 1) % 4;
        at += 1;
    }
    order
};

pub struct Tokens {
    /// The counts, the low and the high bytes of the values, and the symbols' bits.
    planes: Scratch<[u8; PLANE]>,
    len: usize,
    /// The first token of each block, and lastly the end of the last whole block.
    starts: Scratch<u16>,
    /// The whole blocks that have not been taken.
    blocks: std::ops::Range<usize>,
}

impl Tokens {
    pub fn new() -> Option<Self> {
        let mut starts = Scratch::new(PLANE).ok()?;
        starts[0] = 0;
        Some(Self {
            planes: Scratch::new(4).ok()?,
            len: 0,
            starts,
            blocks: 0..0,
        })
    }

    pub fn whole_blocks(&self) -> usize {
        self.blocks.len()
    }

    pub fn room(&self) -> usize {
        CAPACITY - self.len
    }

    /// How many bits the tokens that have not been taken were coded in.
    #[inline]
    pub fn bits_left(&self) -> u32 {
        let first = usize::from(self.starts[self.blocks.start]);
        self.planes[3][first..self.len]
            .iter()
            .copied()
            .map(u32::from)
            .sum()
    }

    /// Makes room by dropping the blocks that have been taken.
    pub fn drop_taken(&mut self) {
        let first = usize::from(self.starts[self.blocks.start]);
        for plane in &mut *self.planes {
            plane.copy_within(first..self.len, 0);
        }
        self.len -= first;
    }

    #[inline]
    pub fn push(&mut self, token: Token) {
        for (plane, byte) in self
            .planes
            .iter_mut()
            .zip(token.rotate_right(8).to_le_bytes())
        {
            plane[self.len] = byte;
        }
        self.len += 1;
    }

    /// Adds the tokens of `tiles`, for which there must be room.
    #[target_feature(enable = "avx512f,avx512vbmi,popcnt")]
    pub fn extend(&mut self, tiles: &[Tile]) {
        assert!(tiles.as_flattened().len() <= self.room());
        let (planes, mut len) = (self.planes.as_flattened_mut().as_mut_ptr(), self.len);
        for &tile in tiles {
            let tile = cast(tile);
            let present = _mm512_test_epi32_mask(tile, tile);
            let tokens = _mm512_mask_compress_epi32(tile, present, tile);
            let sorted = _mm512_permutexvar_epi8(cast(BY_PLANE), tokens);
            let parts: [__m128i; 4] = cast(sorted);
            for (plane, &part) in parts.iter().enumerate() {
                // SAFETY: each plane has room for sixteen tokens from each tile, as asserted.
                unsafe { _mm_storeu_si128(planes.add(plane * PLANE + len).cast(), part) };
            }
            len += present.count_ones() as usize;
        }
        self.len = len;
    }

    /// Finds the blocks, of which the last is whole if `ends_block`. Stops at damage, and then
    /// returns false.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,popcnt,bmi2")]
    pub fn find_blocks(&mut self, ends_block: bool) -> bool {
        let numbers: __m512i = cast::<[u8; 64], _>(std::array::from_fn(|at| at as u8));
        let (counts, starts) = (&self.planes[0], &mut *self.starts);
        let (mut found, mut is_sound) = (0, true);
        for (vector, &counts) in counts.as_chunks::<64>().0[..self.len.div_ceil(64)]
            .iter()
            .enumerate()
        {
            let (counts, first) = (cast(counts), 64 * vector);
            let mut inside = _bzhi_u64(u64::MAX, (self.len - first).min(64) as u32);
            let excess = _mm512_sub_epi8(counts, _mm512_set1_epi8(FULL as i8 + 1));
            let limit = _mm512_set1_epi8((ENDED - FULL - 1) as i8);
            let damaged = _mm512_mask_cmplt_epu8_mask(inside, excess, limit);
            if damaged != 0 {
                (inside, is_sound) = (_bzhi_u64(inside, damaged.trailing_zeros()), false);
            }
            // A block has two tokens or more, so half a vector holds all the starts.
            let is_dc = _mm512_mask_cmpeq_epi8_mask(inside, counts, _mm512_set1_epi8(1));
            let offsets = _mm512_castsi512_si256(_mm512_maskz_compress_epi8(is_dc, numbers));
            let places = _mm512_add_epi16(
                _mm512_cvtepu8_epi16(offsets),
                _mm512_set1_epi16(first as i16),
            );
            starts[found..][..32].copy_from_slice(&cast::<_, [u16; 32]>(places));
            found += is_dc.count_ones() as usize;
            if !is_sound {
                break;
            }
        }
        if found == 0 || ends_block && is_sound {
            starts[found] = self.len as u16;
            found += 1;
        }
        self.blocks = 0..found - 1;
        is_sound
    }

    /// Passes over some MCUs, and adds up their DC terms.
    pub fn skip_mcus(
        &mut self,
        count: usize,
        mcu: &[Place],
        predictors: &mut [i16; MAX_COMPONENTS],
    ) {
        let starts = &self.starts[self.blocks.start..][..count * mcu.len()];
        self.blocks.start += starts.len();
        let planes = &self.planes[..3];
        for (block, place) in mcu.iter().enumerate() {
            let predictor = &mut predictors[place.component % MAX_COMPONENTS];
            for &start in starts.iter().skip(block).step_by(mcu.len()) {
                let at = usize::from(start) % CAPACITY;
                *predictor =
                    predictor.wrapping_add(i16::from_le_bytes([planes[1][at], planes[2][at]]));
            }
        }
    }

    /// Takes the blocks of an MCU, each into its `slot` of `out`. Each coefficient finds its token
    /// by a binary search among the counts.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi2")]
    pub fn take_blocks(
        &mut self,
        mcu: &[Place],
        predictors: &mut [i16; MAX_COMPONENTS],
        out: &mut [Block],
        slot: impl Fn(Place) -> usize,
        is_dc_only: impl Fn(Place) -> bool,
    ) -> Option<()> {
        let count = mcu.len();
        let starts = &self.starts[self.blocks.start..][..=count];
        self.blocks.start += count;
        let (planes, wanted) = (&self.planes[..3], cast(WANTED));
        for (at, &place) in mcu.iter().enumerate() {
            let start = usize::from(starts[at]) % CAPACITY;
            let predictor = &mut predictors[place.component % MAX_COMPONENTS];
            *predictor =
                predictor.wrapping_add(i16::from_le_bytes([planes[1][start], planes[2][start]]));
            let block = out.get_mut(slot(place))?;
            if is_dc_only(place) {
                block[0] = *predictor;
                continue;
            }
            let load = |plane: usize| cast(*planes[plane][start..].first_chunk::<64>().unwrap());
            let inside = _bzhi_u64(u64::MAX, u32::from(starts[at + 1] - starts[at]));
            let counts = _mm512_mask_mov_epi8(_mm512_set1_epi8(-1), inside, load(0));
            let mut token = _mm512_setzero_si512();
            for step in [32, 16, 8, 4, 2, 1] {
                let next = _mm512_or_si512(token, _mm512_set1_epi8(step));
                let reached = _mm512_cmple_epu8_mask(_mm512_permutexvar_epi8(next, counts), wanted);
                token = _mm512_mask_mov_epi8(token, reached, next);
            }
            let coded = _mm512_cmpeq_epi8_mask(_mm512_permutexvar_epi8(token, counts), wanted);
            let low = _mm512_maskz_permutexvar_epi8(coded, token, load(1));
            let high = _mm512_maskz_permutexvar_epi8(coded, token, load(2));
            *block = cast([
                _mm512_unpacklo_epi8(low, high),
                _mm512_unpackhi_epi8(low, high),
            ]);
            block[0] = *predictor;
        }
        Some(())
    }
}
