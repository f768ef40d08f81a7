//! Huffman tables that settle up to two coefficients in one look-up.

use std::ops::Range;

use super::header::Definition;
use super::skip::SkipTable;

/// The most bits that one look-up consumes.
pub const MAX_ENTRY_BITS: u32 = 22;
/// A step past the end of any block.
const END_OF_BLOCK: u8 = 64;

pub type DcTable = Table<256>;

pub struct AcTable {
    /// A wider table settles more pairs, but no longer fits the first-level cache with its fellows.
    pub pairs: Table<1024>,
    pub skips: SkipTable,
}

#[derive(Clone, Copy)]
pub struct Code {
    value: usize,
    pub length: u32,
    symbol: u8,
}

impl Code {
    /// The bits of the coefficient that follows.
    pub fn size(self) -> u32 {
        u32::from(self.symbol & 15)
    }

    /// The distance to that coefficient, in zigzag order. `None` at the end of a block.
    pub fn step(self) -> Option<u8> {
        let zeros = self.symbol >> 4;
        (self.size() != 0 || zeros == 15).then_some(zeros + 1)
    }

    /// The patterns of `width` bits that start with this code.
    pub fn patterns(self, width: u32) -> Range<usize> {
        self.value << (width - self.length)..(self.value + 1) << (width - self.length)
    }
}

/// The codes of a table in order of length. `None` if they do not fit their lengths.
pub fn codes(definition: Definition<'_>) -> Option<Vec<Code>> {
    let (counts, mut symbols) = definition.split_at(16);
    let mut codes = Vec::with_capacity(symbols.len());
    let mut first = 0;
    for (length, &count) in (1..=16).zip(counts) {
        let end = first + usize::from(count);
        if end > 1 << length {
            return None;
        }
        let these = symbols.split_off(..usize::from(count))?;
        codes.extend((first..).zip(these).map(|(value, &symbol)| Code {
            value,
            length,
            symbol,
        }));
        first = 2 * end;
    }
    Some(codes)
}

/// What some leading bits mean: perhaps a first coefficient whose value is among them, and a last
/// one whose code is. A lone coefficient counts as the last, after a first that writes a zero.
/// Packed by hand, so that a look-up is one load.
#[derive(Clone, Copy)]
pub struct Entry(u64);

impl Entry {
    /// For a code that is too long for the table.
    const LONG: Self = Self((END_OF_BLOCK as u64) << 8);

    fn lone(code: Code) -> Self {
        let bits = (code.length + code.size()) as u8;
        let step = code.step().unwrap_or(END_OF_BLOCK);
        let [mask_low, mask_high] = ((1_u16 << code.size()) - 1).to_le_bytes();
        Self(u64::from_le_bytes([
            bits, step, 1, bits, 0, 0, mask_low, mask_high,
        ]))
    }

    /// The lone coefficient `last`, after this lone one, whose value is `value`.
    fn followed_by(self, value: i16, last: Self) -> Self {
        let (bits, step) = (self.bits(), self.step() as u8);
        let [low, high] = value.to_le_bytes();
        let first = u64::from_le_bytes([bits, step, step, bits, low, high, 0, 0]);
        Self(first + (last.0 & 0xFFFF_0000_0000_FFFF))
    }

    /// Codes and values together. Zero for `LONG`.
    #[inline]
    pub fn bits(self) -> u8 {
        self.0 as u8
    }

    /// The distance to the last coefficient, in zigzag order.
    #[inline]
    pub fn step(self) -> usize {
        usize::from((self.0 >> 8) as u8)
    }

    #[inline]
    pub fn first_step(self) -> usize {
        usize::from((self.0 >> 16) as u8)
    }

    /// What to consume if the first coefficient fills the block.
    #[inline]
    pub fn first_bits(self) -> u8 {
        (self.0 >> 24) as u8
    }

    #[inline]
    pub fn first_value(self) -> i16 {
        (self.0 >> 32) as i16
    }

    /// The last coefficient's value, within the `bits`.
    #[inline]
    fn mask(self) -> u32 {
        (self.0 >> 48) as u32
    }

    /// The last coefficient, given the upcoming bits from the top down.
    #[inline]
    pub fn last_value(self, window: u64) -> i16 {
        let raw = window.rotate_left(self.bits().into()) as u32 & self.mask();
        let negative = raw.wrapping_sub(self.mask());
        // A leading zero marks a negative number.
        std::hint::select_unpredictable(raw.wrapping_add(negative) as i32 > 0, raw, negative) as i16
    }
}

pub struct Table<const ENTRIES: usize> {
    entries: [Entry; ENTRIES],
    /// For each length, the first 16-bit pattern that no code up to that length starts.
    limits: [u32; 16],
    /// For each length, what turns a code into its symbol's place in `definition`.
    offsets: [usize; 16],
    definition: Vec<u8>,
}

impl<const ENTRIES: usize> Table<ENTRIES> {
    const BITS: u32 = ENTRIES.ilog2();

    const EMPTY: Self = Self {
        entries: [Entry::LONG; ENTRIES],
        limits: [0; 16],
        offsets: [0; 16],
        definition: Vec::new(),
    };

    #[inline]
    pub fn look_up(&self, window: u64) -> Entry {
        self.entries[(window >> (64 - Self::BITS)) as usize]
    }

    /// Decodes a code of any length. `None` if there is no such code.
    #[cold]
    pub fn search(&self, window: u64) -> Option<Entry> {
        let pattern = (window >> 48) as u32;
        let shorter = self
            .limits
            .iter()
            .map(|&limit| u32::from(pattern >= limit))
            .sum::<u32>();
        let offset = self.offsets.get(shorter as usize)?;
        let value = (pattern >> (15 - shorter)) as usize;
        let symbol = *self.definition.get(offset.wrapping_add(value))?;
        Some(Entry::lone(Code {
            value,
            length: shorter + 1,
            symbol,
        }))
    }

    /// Fills the table with lone coefficients. `None` if the codes do not fit their lengths.
    fn assign_codes(&mut self, definition: Definition<'_>) -> Option<Vec<Code>> {
        let codes = codes(definition)?;
        self.definition.clear();
        self.entries.fill(Entry::LONG);
        let (mut code, mut place) = (0, 16);
        for (length, &count) in (1..=16).zip(definition) {
            let count = usize::from(count);
            self.offsets[length as usize - 1] = usize::wrapping_sub(place, code);
            self.limits[length as usize - 1] = ((code + count) << (16 - length)) as u32;
            (code, place) = (2 * (code + count), place + count);
        }
        for &code in &codes {
            if code.length <= Self::BITS && code.length + code.size() <= MAX_ENTRY_BITS {
                self.entries[code.patterns(Self::BITS)].fill(Entry::lone(code));
            }
        }
        self.definition.extend(definition);
        Some(codes)
    }

    fn pair_up(&mut self) {
        let lone = self.entries;
        let mut pattern = 0;
        while let Some(&first) = lone.get(pattern) {
            let used = u32::from(first.bits());
            if first.step() == usize::from(END_OF_BLOCK) || used >= Self::BITS {
                pattern += 1;
                continue;
            }
            let first_value = first.last_value((pattern as u64) << (64 - Self::BITS));
            let span = lone.len() >> used;
            let followers = lone.iter().step_by(1 << used);
            for (entry, last) in self.entries[pattern..][..span].iter_mut().zip(followers) {
                let bits = used + u32::from(last.bits());
                let code_end = bits - last.mask().trailing_ones();
                if last.bits() == 0 || code_end > Self::BITS || bits > MAX_ENTRY_BITS {
                    // Codes come in order of length, and a pair that is left out is only slower.
                    break;
                }
                *entry = first.followed_by(first_value, *last);
            }
            pattern += span;
        }
    }
}

impl DcTable {
    pub fn empty() -> Box<Self> {
        Box::new(Self::EMPTY)
    }

    pub fn define(&mut self, definition: Definition<'_>) -> Option<()> {
        if self.definition != definition {
            self.assign_codes(definition)?;
        }
        Some(())
    }
}

impl AcTable {
    pub fn empty() -> Box<Self> {
        Box::new(Self {
            pairs: Table::EMPTY,
            skips: SkipTable::EMPTY,
        })
    }

    pub fn define(&mut self, definition: Definition<'_>) -> Option<()> {
        if self.pairs.definition != definition {
            self.skips.define(&self.pairs.assign_codes(definition)?);
            self.pairs.pair_up();
        }
        Some(())
    }
}
