//! Huffman decoding with AVX-512, at many places of one scan at once.
//!
//! A lone reader waits for each look-up before it can begin the next. Here the stream is cut into
//! segments, with a reader for each in a lane of a vector. All but the first start at a wrong place,
//! but a reader that is out of step soon falls into step by chance, and stays there. A lane's tokens
//! are used only from where it stood exactly where the true reader stands. Whatever lies between is
//! read one symbol at a time, so no guess can change the result.
//!
//! In flat or periodic pictures, and where blocks are so full that they have no end code, lanes may
//! never fall into step. This reader then gives up, and the serial one goes on from there.

mod lanes;
mod symbols;
mod tokens;

use super::block::Block;
use super::header::{Header, MAX_COMPONENTS};
use super::index::{Checkpoint, SeekIndex, Seeker};
use super::scan::{Place, places};
use super::unstuff::{PADDING, Stream};
use lanes::{LANES, Round, Tile};
use symbols::{Position, Symbols};
use tokens::Tokens;

/// Below this many bits, the lanes would spend most of their time falling into step.
const MIN_BITS: u64 = 8 * 6000;
const MIN_SEGMENT_BITS: u64 = 1024;
/// Keeps a round's tokens in the second-level cache.
const MAX_SEGMENT_BITS: u64 = 8 * 4096;
/// Symbols that the true reader reads by itself before it looks for a lane again.
const SCALAR_RUN: usize = 48;
/// The symbols that may be read alone: one for so many bits of the first round's segment, and
/// so many more for each tile that a lane has given. Beyond that, the serial reader is faster.
const SEGMENT_BITS_PER_LONE_SYMBOL: u32 = 2;
const LONE_SYMBOLS_PER_TILE: usize = 2;

pub struct ParallelReader<'a> {
    bytes: &'a [u8],
    /// The bit at which the data ends.
    end: u32,
    symbols: Symbols,
    places: Vec<Place>,
    /// How many MCUs the scan has, and how many of them will be read.
    mcus: usize,
    needed: usize,
    seeker: Option<&'a mut Seeker>,
    /// The MCU at which the index wants its next checkpoint.
    frontier: usize,

    mcu: usize,
    predictors: [i16; MAX_COMPONENTS],
    tokens: Tokens,
    /// Where `tokens` end.
    position: Position,
    /// False once the data has ended or shown damage, or this reader has given up.
    has_more: bool,
    /// How many more symbols may be read alone before it gives up.
    patience: usize,
    /// Whether it has, so that `tokens` end with an MCU.
    gave_up: bool,
    round: Round,
    /// The round's first lane that may still be of use.
    lane: usize,
}

impl<'a> ParallelReader<'a> {
    /// `None` for a scan that is short, has restarts or is otherwise better left to one reader.
    pub fn new(
        header: &Header<'_>,
        stream: &Stream<'a>,
        mcus: usize,
        needed: usize,
    ) -> Option<Self> {
        let end = 8 * (stream.bytes.len() - PADDING) as u64;
        if header.restart_interval != 0
            || stream.bounds.len() != 2
            || end >= 1 << 30
            || end * (needed as u64) < MIN_BITS * mcus as u64
        {
            return None;
        }
        let mut reader = Self {
            bytes: stream.bytes,
            end: end as u32,
            symbols: Symbols::new(header)?,
            places: places(header)?,
            mcus,
            needed,
            seeker: None,
            frontier: usize::MAX,
            mcu: 0,
            predictors: [0; MAX_COMPONENTS],
            tokens: Tokens::new()?,
            position: Position::default(),
            has_more: true,
            patience: 0,
            gave_up: false,
            round: Round::default(),
            lane: LANES,
        };
        reader.patience = (reader.segment_bits() / SEGMENT_BITS_PER_LONE_SYMBOL) as usize;
        Some(reader)
    }

    /// Has the reader extend this index, though it never jumps by it.
    pub fn record_in(&mut self, seeker: Option<&'a mut Seeker>) {
        let index = seeker.as_ref().and_then(|seeker| seeker.index());
        self.frontier = index.map_or(usize::MAX, SeekIndex::frontier);
        self.seeker = seeker;
    }

    /// After a failure: the MCU from which the serial reader can go on, unless the data is at fault.
    pub fn handover(&mut self) -> Option<(usize, Checkpoint, Option<&'a mut Seeker>)> {
        (self.gave_up && self.tokens.whole_blocks() == 0)
            .then(|| (self.mcu, self.checkpoint(), self.seeker.take()))
    }

    #[inline]
    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            remaining: 8 * self.bytes.len() as u32 - self.position.bit + self.tokens.bits_left(),
            predictors: self.predictors,
        }
    }

    /// Counts some MCUs as read.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    fn advance(&mut self, mcus: usize) -> Option<()> {
        self.mcu += mcus;
        if self.mcu == self.frontier && self.mcu < self.mcus {
            let checkpoint = self.checkpoint();
            let seeker = self.seeker.as_mut()?;
            seeker.record(checkpoint);
            self.frontier = seeker.index()?.frontier();
        }
        Some(())
    }

    /// Decodes the next MCU into the blocks that `slot` picks.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi2,popcnt")]
    pub fn decode_mcu(
        &mut self,
        blocks: &mut [Block],
        slot: impl Fn(Place) -> usize,
        is_dc_only: impl Fn(Place) -> bool,
    ) -> Option<()> {
        while self.tokens.whole_blocks() < self.places.len() {
            self.read_more()?;
        }
        (self.tokens).take_blocks(&self.places, &mut self.predictors, blocks, slot, is_dc_only)?;
        self.advance(1)
    }

    /// Passes over the MCUs before `target`.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi2,popcnt")]
    pub fn seek(&mut self, target: usize) -> Option<()> {
        while self.mcu < target {
            let mcus = (target.min(self.frontier) - self.mcu)
                .min(self.tokens.whole_blocks() / self.places.len());
            if mcus == 0 {
                self.read_more()?;
            }
            (self.tokens).skip_mcus(mcus, &self.places, &mut self.predictors);
            self.advance(mcus)?;
        }
        Some(())
    }

    /// Replaces the blocks that have been taken with further ones.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi2,popcnt")]
    fn read_more(&mut self) -> Option<()> {
        self.has_more.then_some(())?;
        self.tokens.drop_taken();
        if self.lane == LANES && self.position.bit + MIN_SEGMENT_BITS as u32 <= self.end {
            let segment = self.segment_bits();
            (self.round).read(&self.symbols, self.bytes, self.position, segment, self.end)?;
            self.lane = 0;
        }
        while !self.follow_a_lane() && self.has_more && self.tokens.room() > 1024 {
            if self.patience < SCALAR_RUN {
                self.finish_mcu();
                self.gave_up = std::mem::take(&mut self.has_more);
                break;
            }
            self.patience -= SCALAR_RUN;
            self.read_alone(SCALAR_RUN);
            if self.lane == LANES {
                break;
            }
        }
        if !self.tokens.find_blocks(self.position.count == 0) {
            (self.has_more, self.gave_up) = (false, false);
        }
        Some(())
    }

    /// A length at which the next rounds are likely to end with the last MCU that is needed.
    fn segment_bits(&self) -> u32 {
        let (needed, left) = (self.needed.saturating_sub(self.mcu), self.mcus - self.mcu);
        let bits = u64::from(self.end - self.position.bit) * needed as u64 / left.max(1) as u64;
        let rounds = bits.div_ceil(LANES as u64 * MAX_SEGMENT_BITS).max(1);
        (bits / rounds / LANES as u64).max(MIN_SEGMENT_BITS) as u32
    }

    /// Takes the tokens of a lane that has come through `position`, if there is one.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi2,popcnt")]
    fn follow_a_lane(&mut self) -> bool {
        let Self {
            round, position, ..
        } = self;
        for lane in self.lane..LANES {
            let Some(tile) = round.tile_at(lane, position.bit) else {
                break;
            };
            if tile == round.len() {
                self.lane += usize::from(lane == self.lane);
                continue;
            }
            let mut replayed = round.position(lane, tile);
            let mut first: Tile = round.tiles(lane)[tile];
            for token in first.iter_mut().filter(|token| **token != 0) {
                if replayed.bit >= position.bit {
                    break;
                }
                self.symbols.read(self.bytes, &mut replayed);
                *token = 0;
            }
            if replayed == *position {
                let end = round.len().min(tile + self.tokens.room() / first.len());
                self.tokens.extend(&[first]);
                self.tokens.extend(&round.tiles(lane)[tile + 1..end]);
                (*position, self.lane) = (round.position(lane, end), lane);
                self.patience += LONE_SYMBOLS_PER_TILE * (end - tile);
                return true;
            }
        }
        false
    }

    fn finish_mcu(&mut self) {
        while self.has_more && (self.position.count, self.position.block) != (0, 0) {
            self.read_alone(1);
        }
    }

    fn read_alone(&mut self, symbols: usize) {
        let mut position = self.position;
        for _ in 0..symbols {
            let token = self.symbols.read(self.bytes, &mut position);
            if position.bit > self.end {
                self.has_more = false;
                return;
            }
            self.tokens.push(token);
            self.position = position;
        }
    }
}
