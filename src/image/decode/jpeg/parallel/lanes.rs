//! Many readers of one stream, one in each lane of AVX-512's vectors.

// Gathers take raw pointers.
#![allow(unsafe_code)]

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;
use std::array::from_fn;

use bytemuck::cast;

use super::symbols::{COARSE_SHIFT, Position, Symbols, Token};
use crate::image::scratch::Scratch;

const WIDTH: usize = 16;
/// Vectors that take turns, since each waits for its gathers most of the time.
const VECTORS: usize = 2;
pub const LANES: usize = VECTORS * WIDTH;
/// Steps from one load of 64 bits to the next.
const STEPS_PER_LOAD: usize = 4;
/// A lane is likely to be in step this many bits after its start, so its forerunner reads on so far.
const OVERLAP_BITS: u32 = 1024;
/// The last few lanes are finished faster by the scalar reader.
const STRAGGLERS: u32 = 3;

/// A lane's tokens from `WIDTH` steps. It is zero for a step in which the lane had no bits.
pub type Tile = [Token; WIDTH];

/// Where all lanes stood before a tile.
#[derive(Clone, Copy)]
struct Checkpoint {
    bits: [u32; LANES],
    counts: [u8; LANES],
    blocks: [u8; LANES],
}

/// What the lanes read in one round.
#[derive(Default)]
pub struct Round {
    /// `capacity` tiles for each lane.
    tiles: Scratch<Tile>,
    capacity: usize,
    /// One more than there are tiles.
    checkpoints: Vec<Checkpoint>,
}

/// The readers in one vector.
#[derive(Clone, Copy)]
struct Readers {
    /// As of the last load.
    bit: __m512i,
    /// The bits used since the start of that load in the first byte, and the count in the second.
    /// Adding an entry moves both, and leaves rubbish in the upper half.
    progress: __m512i,
    block: __m512i,
    table: __m512i,
    /// The 64 bits that were loaded.
    words: [__m512i; 2],
    /// The lanes that are not about to pass the end of the data.
    live: __mmask16,
}

impl Readers {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn new(positions: [Position; WIDTH], symbols: &Symbols) -> Self {
        Self {
            bit: cast(positions.map(|at| at.bit)),
            progress: cast(positions.map(|at| u32::from(at.count) << 8)),
            block: cast(positions.map(|at| u32::from(at.block))),
            table: cast(positions.map(|at| symbols.table_at(at))),
            words: [_mm512_setzero_si512(); 2],
            live: 0,
        }
    }

    /// # Safety
    /// `bytes` has eight bytes from the one with bit `last`.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    unsafe fn load(&mut self, bytes: &[u8], last: __m512i) {
        self.live = _mm512_cmple_epu32_mask(self.bit, last);
        let offsets = _mm512_srli_epi32::<3>(_mm512_min_epu32(self.bit, last));
        let halves = [
            _mm512_castsi512_si256(offsets),
            _mm512_extracti64x4_epi64::<1>(offsets),
        ];
        // SAFETY: no offset is beyond that of `last`.
        let [first, second] = unsafe {
            [
                _mm512_i32gather_epi64::<1>(halves[0], bytes.as_ptr().cast()),
                _mm512_i32gather_epi64::<1>(halves[1], bytes.as_ptr().cast()),
            ]
        };
        self.words = [
            _mm512_permutex2var_epi8(first, cast(const { big_endian_words(0) }), second),
            _mm512_permutex2var_epi8(first, cast(const { big_endian_words(4) }), second),
        ];
        let (count, in_byte) = (_mm512_set1_epi32(0xFF00), _mm512_set1_epi32(7));
        self.progress = _mm512_or_si512(
            _mm512_and_si512(self.progress, count),
            _mm512_and_si512(self.bit, in_byte),
        );
    }

    /// Brings `bit` up to date.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn catch_up(&mut self) {
        self.bit = _mm512_add_epi32(
            _mm512_andnot_si512(_mm512_set1_epi32(7), self.bit),
            _mm512_and_si512(self.progress, _mm512_set1_epi32(0xFF)),
        );
    }

    /// `Symbols::read` in each lane that has 32 bits left of its load.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi2")]
    fn step(&mut self, symbols: &Symbols) -> __m512i {
        let active = _mm512_mask_testn_epi32_mask(self.live, self.progress, _mm512_set1_epi32(32));
        let window = _mm512_shldv_epi32(self.words[0], self.words[1], self.progress);
        let fine_offset = _mm512_set1_epi32(symbols.fine_offset as i32);
        let place = _mm512_max_epi32(
            _mm512_add_epi32(
                _mm512_srli_epi32::<{ 16 + COARSE_SHIFT }>(window),
                self.table,
            ),
            _mm512_add_epi32(
                _mm512_srli_epi32::<16>(window),
                _mm512_sub_epi32(self.table, fine_offset),
            ),
        );
        // SAFETY: `table` is the start of a table, which has a place for every pattern.
        let entry = unsafe {
            let entries = symbols.entries.as_ptr().cast();
            _mm512_mask_i32gather_epi32::<4>(_mm512_setzero_si512(), active, place, entries)
        };
        let progress = _mm512_add_epi32(self.progress, entry);

        let ended = opaque(_mm512_test_epi32_mask(progress, _mm512_set1_epi32(0xC000)));
        self.progress = _mm512_mask_and_epi32(progress, ended, progress, _mm512_set1_epi32(0xFF));
        let next_dc = _mm512_permutexvar_epi32(cast(symbols.following), cast(symbols.dc));
        self.table =
            _mm512_mask_permutexvar_epi32(self.table, active, self.block, cast(symbols.ac));
        self.table = _mm512_mask_permutexvar_epi32(self.table, ended, self.block, next_dc);
        self.block =
            _mm512_mask_permutexvar_epi32(self.block, ended, self.block, cast(symbols.following));

        // The value is worked out in the upper halves, where the entry has its mask. The lower ones
        // keep the entry's bits.
        let rotated = _mm512_rolv_epi32(_mm512_rol_epi32::<16>(window), entry);
        let raw = _mm512_and_si512(_mm512_or_si512(rotated, _mm512_set1_epi32(0xFFFF)), entry);
        let negative = _mm512_mask_cmple_epu16_mask(0xAAAA_AAAA, _mm512_add_epi16(raw, raw), entry);
        let value = _mm512_mask_sub_epi16(raw, negative, raw, entry);
        _mm512_maskz_ternarylogic_epi32::<SELECT>(
            active,
            _mm512_set1_epi32(0xFF00),
            progress,
            value,
        )
    }
}

/// Hides a mask's origin. The compiler would invert the test, at the cost of a move for each use.
#[inline]
#[target_feature(enable = "avx512f")]
fn opaque(mut mask: __mmask16) -> __mmask16 {
    // SAFETY: this does nothing.
    unsafe {
        std::arch::asm!("/* {} */", inout(kreg) mask, options(pure, nomem, nostack, preserves_flags));
    }
    mask
}

/// The truth table that takes the second operand's bit where the first has a one, else the third's.
const SELECT: i32 = 0xCA;

/// Picks the four bytes from `first` on of sixteen 64-bit numbers, and reverses them.
const fn big_endian_words(first: u8) -> [u8; 64] {
    let (mut order, mut at) = ([0; 64], 0);
    while at < 64 {
        order[at as usize] = at / 4 * 8 + first + 3 - at % 4;
        at += 1;
    }
    order
}

impl Round {
    /// Reads about `segment` bits in each lane, and no bit from `end` on. The first lane begins at
    /// `start`. The others begin a segment further on each, and guess that an MCU starts there.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vbmi2")]
    #[inline(never)]
    pub fn read(
        &mut self,
        symbols: &Symbols,
        bytes: &[u8],
        start: Position,
        segment: u32,
        end: u32,
    ) -> Option<()> {
        let last = end.checked_sub(64)?;
        assert!(end as usize / 8 < bytes.len() && i32::try_from(8 * bytes.len()).is_ok());
        let last = _mm512_set1_epi32(last as i32);
        let bit_of = |lane: usize| start.bit + lane as u32 * segment;
        let mut positions: [Position; LANES] = from_fn(|lane| Position {
            bit: bit_of(lane),
            ..Position::default()
        });
        positions[0] = start;
        let mut readers: [Readers; VECTORS] =
            from_fn(|vector| Readers::new(positions.as_chunks().0[vector], symbols));
        let goals: [__m512i; VECTORS] =
            cast::<[u32; LANES], _>(from_fn(|lane| bit_of(lane + 1) + OVERLAP_BITS));

        // Symbols take three bits or more, except in flat parts. An odd number keeps the lanes in
        // different sets of the cache.
        self.capacity = ((segment + OVERLAP_BITS) as usize / 3 / WIDTH) | 1;
        self.tiles = Scratch::default();
        self.tiles = Scratch::new(LANES * self.capacity).ok()?;
        self.checkpoints.clear();
        self.checkpoints.reserve(self.capacity + 1);
        self.checkpoints.push(checkpoint(&readers));
        let mut steps = [[_mm512_setzero_si512(); WIDTH]; VECTORS];
        for tile in 0..self.capacity {
            for first in (0..WIDTH).step_by(STEPS_PER_LOAD) {
                for readers in &mut readers {
                    // SAFETY: the length was asserted.
                    unsafe { readers.load(bytes, last) };
                }
                for step in first..first + STEPS_PER_LOAD {
                    for (readers, steps) in readers.iter_mut().zip(&mut steps) {
                        steps[step] = readers.step(symbols);
                    }
                }
                for readers in &mut readers {
                    readers.catch_up();
                }
            }
            let tiles = &mut self.tiles[tile..];
            let mut behind = 0;
            for vector in 0..VECTORS {
                for (lane, tokens) in transpose(steps[vector]).into_iter().enumerate() {
                    let tile = &mut tiles[(vector * WIDTH + lane) * self.capacity];
                    *tile = cast(tokens);
                    _mm_prefetch::<_MM_HINT_T0>(tile.as_ptr().wrapping_add(WIDTH).cast());
                }
                let Readers { live, bit, .. } = readers[vector];
                behind += _mm512_mask_cmplt_epu32_mask(live, bit, goals[vector]).count_ones();
            }
            self.checkpoints.push(checkpoint(&readers));
            if behind <= STRAGGLERS {
                break;
            }
        }
        Some(())
    }

    /// How many tiles each lane has.
    pub fn len(&self) -> usize {
        self.checkpoints.len() - 1
    }

    /// Where `lane` stood before `tile`.
    pub fn position(&self, lane: usize, tile: usize) -> Position {
        let checkpoint = &self.checkpoints[tile];
        Position {
            bit: checkpoint.bits[lane],
            count: checkpoint.counts[lane],
            block: checkpoint.blocks[lane],
        }
    }

    /// The last tile that `lane` began at or before `bit`.
    pub fn tile_at(&self, lane: usize, bit: u32) -> Option<usize> {
        (self
            .checkpoints
            .partition_point(|checkpoint| checkpoint.bits[lane] <= bit))
        .checked_sub(1)
    }

    pub fn tiles(&self, lane: usize) -> &[Tile] {
        &self.tiles[lane * self.capacity..][..self.len()]
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn checkpoint(readers: &[Readers; VECTORS]) -> Checkpoint {
    let mut bytes = [[_mm_setzero_si128(); VECTORS]; 2];
    for (at, readers) in readers.iter().enumerate() {
        bytes[0][at] = _mm512_cvtepi32_epi8(_mm512_srli_epi32::<8>(readers.progress));
        bytes[1][at] = _mm512_cvtepi32_epi8(readers.block);
    }
    Checkpoint {
        bits: cast(readers.map(|readers| readers.bit)),
        counts: cast(bytes[0]),
        blocks: cast(bytes[1]),
    }
}

/// Four rounds of interleaving each row with the one eight further on.
#[inline]
#[target_feature(enable = "avx512f")]
fn transpose(mut rows: [__m512i; WIDTH]) -> [__m512i; WIDTH] {
    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    for _ in 0..4 {
        let before = rows;
        for at in 0..WIDTH / 2 {
            rows[2 * at] = _mm512_permutex2var_epi32(before[at], low, before[at + 8]);
            rows[2 * at + 1] = _mm512_permutex2var_epi32(before[at], high, before[at + 8]);
        }
    }
    rows
}
