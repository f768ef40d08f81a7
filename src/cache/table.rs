//! The file through which processes find entries: a header, and a hash table of slots.
//!
//! All of it is atomic words, so there is no lock that a killed or stopped process could hold. Any
//! contents are safe, since a slot only says where an entry may be. The table grows by levels, each
//! twice the size of the last, and a name may be in one bucket of each.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use memmap2::{MmapOptions, MmapRaw};

use super::blocks::{ALIGNMENT, Blocks, GENERATION_BITS};
use crate::runtime::catch_bus_error;

const MAGIC: u64 = u64::from_le_bytes(*b"stokerC1");
const HEADER_BYTES: u64 = 24 << 10;
const FIRST_LEVEL_BYTES: u64 = 8 << 10;
const BUCKET_SLOTS: usize = 8;
const MAX_LEVELS: u32 = 24;
/// A writer that has taken this long is presumed dead.
const CLAIM_MS: u64 = 10_000;

#[repr(C)]
pub struct Header {
    magic: AtomicU64,
    /// When a loader last opened the store and found no other.
    pub session: AtomicU64,
    /// The bytes of the entries that were replaced since then.
    pub wasted: AtomicU64,
    levels: AtomicU64,
    pub blocks: Blocks,
}

const _: () = assert!(size_of::<Header>() as u64 <= HEADER_BYTES);

/// From the top: a tag of the name, whether it is a claim, and then either the block's generation
/// and the entry's offset, or the time of the claim. Zero is empty.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Word(u64);

impl Word {
    const OFFSET_BITS: u32 = 36;
    const CLAIM: u64 = 1 << (Self::OFFSET_BITS + GENERATION_BITS);
    const TAG: u64 = !(2 * Self::CLAIM - 1);

    fn tag_of(name: u128) -> u64 {
        ((name >> 64) as u64 & Self::TAG).max(2 * Self::CLAIM)
    }

    fn has_tag_of(self, name: u128) -> bool {
        self.0 & Self::TAG == Self::tag_of(name)
    }

    fn claim_time(self) -> Option<u64> {
        (self.0 & Self::CLAIM != 0).then_some(self.0 % Self::CLAIM)
    }

    fn generation(self) -> u64 {
        (self.0 % Self::CLAIM) >> Self::OFFSET_BITS
    }

    fn offset(self) -> u64 {
        self.0 % (1 << Self::OFFSET_BITS) * ALIGNMENT
    }
}

/// A slot, and what it held when it was read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Slot {
    at: usize,
    word: Word,
}

impl Slot {
    /// Where its entry starts. `None` while that is being written.
    pub fn offset(self) -> Option<u64> {
        (self.word.claim_time().is_none()).then(|| self.word.offset())
    }
}

/// The slots that may be a name's. Two names rarely share a tag and a bucket, and four never do.
pub type Candidates = [Option<Slot>; 3];

#[derive(Clone, Copy)]
pub enum Claim {
    Won(Slot),
    /// Somebody else is storing this name, or just has.
    Lost,
    /// All its buckets in this many levels are full.
    Full(u32),
}

pub struct Table {
    /// Opened for appending.
    file: File,
    /// Longer than the file, which grows into it.
    map: MmapRaw,
}

/// The length of a table with this many levels.
pub const fn table_bytes(levels: u32) -> u64 {
    HEADER_BYTES + FIRST_LEVEL_BYTES * ((1 << levels) - 1)
}

fn levels_in(bytes: u64) -> u32 {
    (bytes.saturating_sub(HEADER_BYTES) / FIRST_LEVEL_BYTES + 1)
        .ilog2()
        .min(MAX_LEVELS)
}

impl Table {
    pub fn map(file: File, max_bytes: u64) -> io::Result<Self> {
        let len = max_bytes.max(file.metadata()?.len()) + table_bytes(1);
        let len = usize::try_from(len).map_err(io::Error::other)?;
        let map = MmapOptions::new().len(len).map_raw(&file)?;
        Ok(Self { file, map })
    }

    /// Empties the table unless it is of this format and within `max_bytes`. Nobody else may be
    /// using it. Returns whether it was kept.
    pub fn restart(&self, now: u64, max_bytes: u64) -> io::Result<bool> {
        let levels = levels_in(self.file.metadata()?.len());
        let is_kept = levels > 0
            && table_bytes(levels) - table_bytes(1) <= max_bytes
            && self.with(|table| table.header.magic.load(SeqCst)) == Some(MAGIC);
        if !is_kept {
            self.file.set_len(0)?;
            self.grow(1)?;
        }
        self.with(|Mapped { header, .. }| {
            header.magic.store(MAGIC, SeqCst);
            header.session.store(now, SeqCst);
            header.wasted.store(0, SeqCst);
            header
                .levels
                .store(if is_kept { levels.into() } else { 1 }, SeqCst);
        });
        Ok(is_kept)
    }

    /// Zeros are appended, which cannot undo what another process has written meanwhile. Unlike a
    /// hole, they also take their room on the disk now.
    pub fn grow(&self, levels: u32) -> io::Result<()> {
        static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
        if levels > levels_in(self.map.len() as u64) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        loop {
            match table_bytes(levels).saturating_sub(self.file.metadata()?.len()) {
                0 => break,
                missing => (&self.file).write_all(&ZEROS[..ZEROS.len().min(missing as usize)])?,
            }
        }
        self.with(|table| table.header.levels.fetch_max(levels.into(), SeqCst));
        Ok(())
    }

    /// `None` if the file was cut short, or its disk has failed. Being `Copy`, neither `work` nor
    /// its result has a destructor to skip.
    pub fn with<T: Copy>(&self, work: impl FnOnce(Mapped<'_>) -> T + Copy) -> Option<T> {
        let (start, len) = (self.map.as_mut_ptr(), self.map.len());
        // SAFETY: the mapping is aligned and long enough, and all bits are valid for atomic words.
        // The work in this module takes no lock and allocates nothing.
        unsafe {
            let words = (len - HEADER_BYTES as usize) / size_of::<AtomicU64>();
            #[allow(clippy::cast_ptr_alignment)]
            let table = Mapped {
                header: &*start.cast(),
                slots: std::slice::from_raw_parts(start.add(HEADER_BYTES as usize).cast(), words),
                max_levels: levels_in(len as u64),
            };
            catch_bus_error(move || work(table))
        }
    }
}

/// The table's contents.
#[derive(Clone, Copy)]
pub struct Mapped<'a> {
    pub header: &'a Header,
    slots: &'a [AtomicU64],
    max_levels: u32,
}

impl Mapped<'_> {
    pub fn levels(self) -> u32 {
        (self.header.levels.load(SeqCst)).clamp(1, self.max_levels.into()) as u32
    }

    pub fn candidates(self, name: u128, now: u64) -> Candidates {
        let mut found = (self.slots_for(name))
            .filter(|slot| slot.word.has_tag_of(name) && self.is_taken(slot.word, now));
        std::array::from_fn(|_| found.next())
    }

    /// Takes `replaced`, or else a free slot, provided that the candidates are still those `seen`.
    /// Writers of one name aim at the same slot, so only one of them stores it.
    pub fn claim(self, name: u128, seen: Candidates, replaced: Option<Slot>, now: u64) -> Claim {
        let claim = Word(Word::tag_of(name) | Word::CLAIM | (now % Word::CLAIM));
        loop {
            let levels = self.levels();
            let is_free = |slot: &Slot| !self.is_taken(slot.word, now);
            let slot = replaced.or_else(|| self.slots_for(name).find(is_free));
            if self.candidates(name, now) != seen {
                return Claim::Lost;
            }
            let Some(slot) = slot else {
                return Claim::Full(levels);
            };
            if self.replace(slot, claim) {
                return Claim::Won(Slot {
                    word: claim,
                    ..slot
                });
            } else if replaced.is_some() {
                return Claim::Lost;
            }
        }
    }

    /// Points a claimed slot at an entry. False if the claim has been taken away.
    pub fn publish(self, slot: Slot, offset: u64) -> bool {
        let generation = self.header.blocks.generation(offset) << Word::OFFSET_BITS;
        self.replace(
            slot,
            Word(slot.word.0 & Word::TAG | generation | (offset / ALIGNMENT)),
        )
    }

    /// False if the slot has changed since it was read.
    pub fn clear(self, slot: Slot) -> bool {
        self.replace(slot, Word(0))
    }

    fn replace(self, slot: Slot, word: Word) -> bool {
        (self.slots[slot.at].compare_exchange(slot.word.0, word.0, SeqCst, SeqCst)).is_ok()
    }

    fn is_taken(self, word: Word, now: u64) -> bool {
        match word.claim_time() {
            Some(time) => time >= self.header.session.load(SeqCst) && time.abs_diff(now) < CLAIM_MS,
            None => {
                word.0 != 0 && word.generation() == self.header.blocks.generation(word.offset())
            }
        }
    }

    fn slots_for(self, name: u128) -> impl Iterator<Item = Slot> {
        let first_slots = FIRST_LEVEL_BYTES as usize / size_of::<AtomicU64>();
        (0..self.levels()).flat_map(move |level| {
            let slots = first_slots << level;
            let bucket = (name as u64).rotate_right(7 * level) as usize & (slots - BUCKET_SLOTS);
            let start = slots - first_slots + bucket;
            (start..start + BUCKET_SLOTS).map(move |at| Slot {
                at,
                word: Word(self.slots[at].load(SeqCst)),
            })
        })
    }
}
