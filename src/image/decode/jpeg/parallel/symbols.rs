//! All of a scan's Huffman tables as one array, in which one look-up settles any symbol.

use super::super::header::Header;
use super::super::huffman::{Code, codes};
use super::super::scan::MAX_MCU_BLOCKS;
use crate::image::scratch::Scratch;

/// Codes of up to `16 - COARSE_SHIFT` bits are found by those bits, and longer ones by all 16.
pub const COARSE_SHIFT: u32 = 6;
/// The most 16-bit patterns that long codes may take. Real tables need under a thousand.
const MAX_FINE_PATTERNS: usize = 4096;

/// A block is full when its `count` has reached this.
pub const FULL: u8 = 64;
/// Counts from here on tell of an end-of-block code. Those between `FULL` and this tell of damage.
pub const ENDED: u8 = 129;

/// One decoded symbol: its bits in the first byte, its block's count of coefficients after it in the
/// second, and the value of the last of those in the upper half. The count is 1 for a DC term.
pub type Token = u32;

/// A place between two symbols. Two readers that agree on it agree on all that follows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    pub bit: u32,
    /// The coefficients of the present block that have been read.
    pub count: u8,
    /// That block's number in its MCU.
    pub block: u8,
}

/// An entry holds the bits of the code and its value in its first byte, the step in the count in
/// the second, and the mask of the value in the upper half.
pub struct Symbols {
    pub entries: Scratch<u32>,
    /// What is taken from a long code's 16 bits to give its place in a table.
    pub fine_offset: u32,
    /// For each block of an MCU: where its tables start, and the block that follows it.
    pub dc: [u32; 16],
    pub ac: [u32; 16],
    pub following: [u32; 16],
}

const fn entry(bits: u32, step: u8, size: u32) -> u32 {
    bits | (step as u32) << 8 | ((1 << size) - 1) << 16
}

impl Symbols {
    /// `None` if the tables are missing, broken or of an unusual shape.
    pub fn new(header: &Header<'_>) -> Option<Self> {
        // Each table once, as its class and number with its codes.
        let mut tables: Vec<([usize; 2], Vec<Code>)> = Vec::new();
        let mut blocks = Vec::new();
        for (component, numbers) in header.components.iter().zip(header.table_numbers()?) {
            let mut places = [0; 2];
            for (class, number) in numbers.into_iter().enumerate() {
                let name = [class, number];
                let known = tables.iter().position(|table| table.0 == name);
                places[class] = known.unwrap_or(tables.len());
                if known.is_none() {
                    tables.push((name, codes((*header.huffman[class].get(number)?)?)?));
                }
            }
            blocks.extend(std::iter::repeat_n(places, component.blocks.area()));
        }

        // Codes are numbered in order of length, so the long ones have the highest patterns.
        let long_codes = (tables.iter().flat_map(|table| &table.1))
            .filter(|code| code.length > 16 - COARSE_SHIFT)
            .map(|code| code.patterns(16).start);
        let first_fine = long_codes.min().unwrap_or(1 << 16);
        if (1 << 16) - first_fine > MAX_FINE_PATTERNS || blocks.len() > MAX_MCU_BLOCKS {
            return None;
        }
        let fine_offset = first_fine - (first_fine >> COARSE_SHIFT);
        let length = (1 << 16) - fine_offset;
        let mut symbols = Self {
            entries: Scratch::new(tables.len() * length).ok()?,
            fine_offset: fine_offset as u32,
            dc: [0; 16],
            ac: [0; 16],
            following: [0; 16],
        };
        for (block, [dc, ac]) in blocks.iter().enumerate() {
            symbols.dc[block] = (dc * length) as u32;
            symbols.ac[block] = (ac * length) as u32;
            symbols.following[block] = ((block + 1) % blocks.len()) as u32;
        }
        for (place, ([class, _], codes)) in tables.iter().enumerate() {
            symbols.define(place * length..(place + 1) * length, *class == 0, codes);
        }
        Some(symbols)
    }

    fn define(&mut self, table: std::ops::Range<usize>, is_dc: bool, codes: &[Code]) {
        let mut start = table.start;
        for &code in codes {
            let step = if is_dc {
                1
            } else {
                code.step().unwrap_or(ENDED)
            };
            let end = table.start + self.place(code.patterns(16).end as u32);
            self.entries[start..end].fill(entry(code.length + code.size(), step, code.size()));
            start = end;
        }
        // A reader that is out of step must get past a pattern that is no code.
        self.entries[start..table.end].fill(entry(16, FULL + 1, 0));
    }

    #[inline]
    fn place(&self, pattern: u32) -> usize {
        (pattern >> COARSE_SHIFT).max(pattern.saturating_sub(self.fine_offset)) as usize
    }

    /// Where the table for the symbol at `position` starts.
    #[inline]
    pub fn table_at(&self, position: Position) -> u32 {
        let tables = if position.count == 0 {
            &self.dc
        } else {
            &self.ac
        };
        tables[usize::from(position.block) % 16]
    }

    /// Reads one symbol. `bytes` has eight bytes from the one with that position's bit.
    #[inline]
    pub fn read(&self, bytes: &[u8], position: &mut Position) -> Token {
        let word = &bytes[position.bit as usize / 8..][..8];
        let window =
            (u64::from_be_bytes(word.try_into().unwrap()) << (position.bit % 8) >> 32) as u32;
        let entry = self.entries[self.table_at(*position) as usize + self.place(window >> 16)];
        let (bits, mask) = (entry & 0xFF, entry >> 16);
        let raw = window.rotate_left(bits) & mask;
        // A leading zero marks a negative number.
        let value = std::hint::select_unpredictable(2 * raw > mask, raw, raw.wrapping_sub(mask));
        let count = position.count + (entry >> 8) as u8;
        position.bit += bits;
        position.count = count;
        if count >= FULL {
            position.count = 0;
            position.block = self.following[usize::from(position.block) % 16] as u8;
        }
        value << 16 | u32::from(count) << 8 | bits
    }
}
