//! The inner loop: from coded bits to one block's coefficients, exactly as libjpeg reads them.

// All of this must be compiled into its caller, whose CPU features are picked at run time.
#![allow(clippy::inline_always)]

use std::hint::select_unpredictable;

use super::huffman::{AcTable, DcTable, Entry};
use super::skip::{ENDS_BLOCK, Skip};

pub type Block = [i16; 64];

const LAST: usize = 63;

/// From zigzag order to rows. Damaged data can step past the end, which libjpeg takes for the end.
pub const NATURAL_ORDER: [u8; 320] = {
    let mut order = [LAST as u8; 320];
    let (mut k, mut x, mut y) = (0, 0, 0);
    while k < LAST {
        order[k] = 8 * y + x;
        (x, y) = match ((x + y) % 2 == 0, x, y) {
            (true, 7, _) | (false, 0, 0..7) => (x, y + 1),
            (true, _, 0) | (false, _, 7) => (x + 1, y),
            (true, ..) => (x + 1, y - 1),
            (false, ..) => (x - 1, y + 1),
        };
        k += 1;
    }
    order
};

/// How far the reading of one block can reach: 64 codes of 16 bits with values of 15, the bits
/// that are read ahead, and one load.
pub const REACH: usize = 256 + 8;

/// A place in a stream, between two blocks.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    rest: &'a [u8],
    /// The upcoming bits, from the top down.
    window: u64,
    available: u32,
}

impl<'a> Bits<'a> {
    /// The bits of `bytes`, from the one that has `remaining` to go.
    pub fn with_remaining(bytes: &'a [u8], remaining: u32) -> Option<Self> {
        let start = bytes.len().checked_sub(remaining.div_ceil(8) as usize)?;
        let mut bits = Self {
            rest: &bytes[start..],
            window: 0,
            available: 0,
        };
        let mut reader = bits.reader()?;
        reader.refill();
        reader.consume(remaining.wrapping_neg() as u8 % 8);
        bits.catch_up(&reader)?;
        Some(bits)
    }

    #[inline(always)]
    pub fn remaining(&self) -> u32 {
        8 * self.rest.len() as u32 + self.available
    }

    /// Reads a block into `out`, which is zeroed, or only passes over it if not `KEEP`.
    /// `None` at a code that the tables lack, or within `REACH` of the end.
    #[inline(always)]
    pub fn block<const KEEP: bool>(
        &mut self,
        dc: &DcTable,
        ac: &AcTable,
        predictor: &mut i16,
        out: &mut Block,
    ) -> Option<()> {
        let mut reader = self.reader()?;
        reader.block::<KEEP>(dc, ac, predictor, out)?;
        self.catch_up(&reader)
    }

    #[inline(always)]
    fn reader(&self) -> Option<Reader<'a>> {
        Some(Reader {
            bytes: self.rest.first_chunk()?,
            offset: 0,
            window: self.window,
            available: self.available,
        })
    }

    #[inline(always)]
    fn catch_up(&mut self, reader: &Reader<'_>) -> Option<()> {
        self.rest = self.rest.get(reader.offset as usize..)?;
        (self.window, self.available) = (reader.window, reader.available);
        Some(())
    }
}

/// Reads within one block's reach, and so needs no branch to fetch bits.
struct Reader<'a> {
    bytes: &'a [u8; REACH],
    offset: u32,
    window: u64,
    available: u32,
}

impl Reader<'_> {
    /// Makes 56 bits available: enough for two entries and the look-up after them.
    #[inline(always)]
    fn refill(&mut self) {
        let word = &self.bytes[usize::from(self.offset as u8)..][..8];
        self.window |= u64::from_be_bytes(word.try_into().unwrap()).wrapping_shr(self.available);
        self.offset += (self.available ^ 0b11_1111) / 8;
        self.available |= 0b11_1000;
    }

    #[inline(always)]
    fn consume(&mut self, count: u8) {
        self.window = self.window.wrapping_shl(count.into());
        self.available -= u32::from(count);
    }

    #[inline(always)]
    fn block<const KEEP: bool>(
        &mut self,
        dc: &DcTable,
        ac: &AcTable,
        predictor: &mut i16,
        out: &mut Block,
    ) -> Option<()> {
        // Each look-up comes before the refill, so that neither waits for the other.
        let mut entry = dc.look_up(self.window);
        self.refill();
        if entry.bits() == 0 {
            entry = dc.search(self.window)?;
        }
        *predictor = predictor.wrapping_add(entry.last_value(self.window));
        self.consume(entry.bits());
        if KEEP {
            out[0] = *predictor;
        }

        let mut k = 0;
        if !KEEP && self.skip(ac, &mut k) {
            return Some(());
        }
        entry = ac.pairs.look_up(self.window);
        loop {
            if !self.advance::<KEEP, true>(ac, &mut entry, &mut k, out)
                || !self.advance::<KEEP, false>(ac, &mut entry, &mut k, out)
            {
                if entry.bits() != 0 {
                    break;
                }
                self.refill();
                entry = ac.pairs.search(self.window)?;
                if !self.advance::<KEEP, true>(ac, &mut entry, &mut k, out) {
                    break;
                }
            }
        }
        self.finish::<KEEP>(entry, k, out);
        Some(())
    }

    /// Passes over coefficients. Tells whether it met the end-of-block code, or stopped short.
    #[inline(always)]
    fn skip(&mut self, ac: &AcTable, k: &mut usize) -> bool {
        let mut pass = |reader: &mut Self, skip: &mut Skip| {
            let is_inside = *k + skip.step() < LAST;
            if is_inside {
                *k += skip.step();
                reader.consume(skip.bits());
                *skip = ac.skips.look_up(reader.window);
            }
            is_inside
        };
        let mut skip = ac.skips.look_up(self.window);
        while pass(self, &mut skip) {
            self.refill();
            if !pass(self, &mut skip) {
                break;
            }
        }
        let has_ended = (ENDS_BLOCK..ENDS_BLOCK + LAST - *k).contains(&skip.step());
        if has_ended {
            self.consume(skip.bits());
        }
        has_ended
    }

    /// Applies `entry` after coefficient `k` and looks up the next, unless it ends the block.
    #[inline(always)]
    fn advance<const KEEP: bool, const REFILL: bool>(
        &mut self,
        ac: &AcTable,
        entry: &mut Entry,
        k: &mut usize,
        out: &mut Block,
    ) -> bool {
        let (applied, window) = (*entry, self.window);
        let last = *k + applied.step();
        if last >= LAST {
            return false;
        }
        self.consume(applied.bits());
        *entry = ac.pairs.look_up(self.window);
        if REFILL {
            self.refill();
        }
        // All loads come first. Many cloud machines hold a load until earlier stores have addresses.
        if KEEP {
            let places = (place(*k + applied.first_step()), place(last));
            out[places.0] = applied.first_value();
            out[places.1] = applied.last_value(window);
        }
        *k = last;
        true
    }

    /// A full block has no end code, so what looked like a second coefficient may be the next block.
    #[inline(always)]
    fn finish<const KEEP: bool>(&mut self, entry: Entry, k: usize, out: &mut Block) {
        let first = k + entry.first_step();
        let bits = select_unpredictable(first >= LAST, entry.first_bits(), entry.bits());
        if KEEP {
            let (first_value, last_value) = (entry.first_value(), entry.last_value(self.window));
            out[place(first)] = first_value;
            out[LAST] = select_unpredictable(bits == entry.bits(), last_value, first_value);
        }
        self.consume(bits);
    }
}

/// The mask changes nothing, but spares a bounds check.
#[inline(always)]
fn place(k: usize) -> usize {
    usize::from(NATURAL_ORDER[k]) & LAST
}
