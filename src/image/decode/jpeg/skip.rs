//! A table for passing over AC coefficients: as many at a look-up as twelve bits hold.

use super::huffman::{Code, MAX_ENTRY_BITS};

const BITS: u32 = 12;
const STEP_SHIFT: u32 = 6;
/// Added to the step of a skip that ends with the end-of-block code.
pub const ENDS_BLOCK: usize = 512;

/// The bits of some coefficients, and above those how far they step. Two skips add up as numbers.
#[derive(Clone, Copy)]
pub struct Skip(u16);

impl Skip {
    const NOTHING: Self = Self(0);
    /// Steps too far for any block, so that the caller turns to its other table.
    const UNKNOWN: Self = Self::new(0, ENDS_BLOCK - 1);

    const fn new(bits: u32, step: usize) -> Self {
        Self((step << STEP_SHIFT) as u16 + bits as u16)
    }

    #[inline]
    pub fn bits(self) -> u8 {
        self.0 as u8 % (1 << STEP_SHIFT)
    }

    #[inline]
    pub fn step(self) -> usize {
        usize::from(self.0 >> STEP_SHIFT)
    }
}

/// The table for `n` bits starts at `2^n`. The shorter ones serve to build the longest.
pub struct SkipTable([Skip; 2 << BITS]);

impl SkipTable {
    pub const EMPTY: Self = Self([Skip::UNKNOWN; 2 << BITS]);

    #[inline]
    pub fn look_up(&self, window: u64) -> Skip {
        self.0[(1 << BITS) + (window >> (64 - BITS)) as usize]
    }

    /// `codes` are in order of length.
    pub fn define(&mut self, codes: &[Code]) {
        for width in 1..=BITS {
            let (shorter, table) = self.0[..2 << width].split_at_mut(1 << width);
            table.fill(if width == BITS {
                Skip::UNKNOWN
            } else {
                Skip::NOTHING
            });
            for code in codes.iter().take_while(|code| code.length <= width) {
                if BITS + code.size() > MAX_ENTRY_BITS {
                    continue;
                }
                let (bits, step) = (code.length + code.size(), code.step());
                let first = Skip::new(bits, step.map_or(ENDS_BLOCK, usize::from));
                let skips = &mut table[code.patterns(width)];
                if step.is_none() || bits >= width {
                    skips.fill(first);
                    continue;
                }
                let followers = &shorter[1 << (width - bits)..2 << (width - bits)];
                for skips in skips.chunks_exact_mut(followers.len()) {
                    for (skip, rest) in skips.iter_mut().zip(followers) {
                        *skip = Skip(first.0 + rest.0);
                    }
                }
            }
        }
    }
}
