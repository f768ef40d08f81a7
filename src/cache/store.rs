//! Entries of bytes that any number of processes share, under one budget.
//!
//! A writer claims a slot, reserves room, writes the entry and only then points the slot at it. So
//! a kill costs that room and nothing else. An entry on disk is checked after it has been copied
//! out, so damage, eviction and any race come to the same: a miss.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_64;

use super::Key;
use super::arena::{Arena, Bytes};
use super::blocks::{ALIGNMENT, Blocks, Held, MAX_ARENA, TIERS, Terms};
use super::table::{Candidates, Claim, Mapped, Slot, Table, table_bytes};

/// After this long without a use, entries may be evicted even though their loader is running.
const IDLE_MS: u64 = 6 * 3_600_000;
/// How long nothing is written after the disk has refused a write.
const PAUSE_MS: u64 = 30_000;
/// The table always has room for one part in this many of the budget.
const MIN_TABLE_SHARE: u64 = 128;
/// And it never takes more than one part in this many.
const MAX_TABLE_SHARE: u64 = 4;
const LABEL_BYTES: u64 = size_of::<Label>() as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    Index,
    Pixels,
    Remote,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// Files without a name, in memory.
    Memory,
    /// Files that others may open, and that outlive the loader.
    Disk,
}

/// Numbers that say how to read an entry's bytes.
pub type Facts = [u32; 5];

pub struct Entry {
    pub tier: Tier,
    pub facts: Facts,
    pub bytes: Bytes,
}

#[derive(Default)]
pub struct Usage {
    pub held: Held,
    /// The bytes of entries that have been replaced, whose room is not free.
    pub wasted: u64,
}

/// What precedes an entry's bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct Label {
    name: [u64; 2],
    version: u64,
    /// Of the bytes. Zero for those that are read where they lie.
    checksum: u64,
    len: u32,
    tier: u32,
    facts: Facts,
    /// Of the fields above.
    own_checksum: u32,
}

// SAFETY: it is integers without padding.
unsafe impl Zeroable for Label {}
// SAFETY: as above.
unsafe impl Pod for Label {}

impl Label {
    fn sum(&self) -> u32 {
        xxh3_64(&bytemuck::bytes_of(self)[..size_of::<Self>() - size_of::<u32>()]) as u32
    }
}

fn halves(name: u128) -> [u64; 2] {
    [name as u64, (name >> 64) as u64]
}

/// The room that an entry of `len` bytes takes.
pub fn footprint(len: u64) -> u64 {
    LABEL_BYTES + len.min(MAX_ARENA).next_multiple_of(ALIGNMENT)
}

fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    (elapsed.unwrap_or_default().as_millis() as u64).max(2)
}

/// An entry whose label is sound.
#[derive(Clone, Copy)]
struct Found {
    slot: Slot,
    offset: u64,
    label: Label,
    tier: Tier,
}

pub struct Store {
    table: Table,
    arena: Arena,
    medium: Medium,
    budget: u64,
    paused_until: AtomicU64,
}

impl Store {
    /// `table` must have been opened for appending. The first to open the files `is_alone`, and
    /// the others wait until this has returned.
    pub fn open(
        table: File,
        arena: File,
        medium: Medium,
        budget: u64,
        is_alone: bool,
    ) -> io::Result<Self> {
        let budget = budget.min(MAX_ARENA);
        let store = Self {
            table: Table::map(table, budget.min(1 << 36) / MAX_TABLE_SHARE)?,
            arena: match medium {
                Medium::Memory => Arena::in_memory(arena, budget),
                Medium::Disk => Arena::on_disk(arena),
            },
            medium,
            budget,
            paused_until: AtomicU64::new(0),
        };
        if is_alone {
            store.restart()?;
        }
        Ok(store)
    }

    /// Fits what earlier runs have left to this budget, and makes it idle.
    fn restart(&self) -> io::Result<()> {
        let now = now();
        let is_kept = self.table.restart(now, self.budget / MAX_TABLE_SHARE)?;
        if self.medium == Medium::Disk {
            let limit = self.table.with(|table| self.terms(table).limit);
            let limit = limit.filter(|_| is_kept).unwrap_or(0);
            let mut end = self.arena.file().metadata()?.len();
            if end > limit {
                end = Blocks::round_down(limit);
                self.arena.file().set_len(end)?;
            }
            self.table
                .with(|table| table.header.blocks.restart(now, end));
        }
        Ok(())
    }

    pub fn get(&self, key: Key) -> Option<Entry> {
        let found = self.find_current(key)?;
        let (tier, facts) = (found.tier, found.label.facts);
        let bytes = self.read(&found)?;
        Some(Entry { tier, facts, bytes })
    }

    /// The entry's bytes are not checked, so `get` may still miss.
    pub fn contains(&self, key: Key) -> bool {
        self.find_current(key).is_some()
    }

    /// Stores an entry unless there is no room, or the key has one that is as good.
    pub fn put(&self, key: Key, tier: Tier, facts: Facts, bytes: &[u8]) -> Option<()> {
        let mut label = Label {
            name: halves(key.name),
            version: key.version,
            checksum: 0,
            len: bytes.len().try_into().ok()?,
            tier: tier as u32,
            facts,
            own_checksum: 0,
        };
        let (seen, old) = self.find(key.name)?;
        if let Some(old) = old.filter(|old| old.label.version == key.version) {
            // An index has its full length from the start, so it is filled in where it lies.
            let is_extended = old.tier == Tier::Index && tier == Tier::Index;
            if is_extended && old.label.len == label.len && self.read(&old).is_some() {
                return self.write(old.offset, &mut label, bytes);
            }
            if old.tier != Tier::Index && self.read(&old).is_some() {
                return None;
            }
        }
        let len = footprint(label.len.into());
        let is_being_written = seen.iter().flatten().any(|slot| slot.offset().is_none());
        if is_being_written || !self.can_store(len) {
            return None;
        }
        let slot = self.claim(key.name, seen, old)?;
        let allocate = |table: Mapped<'_>| table.header.blocks.allocate(len, self.terms(table));
        let offset = self.table.with(allocate).flatten();
        let offset = offset.filter(|&offset| {
            self.arena.prepare(offset, len);
            self.write(offset, &mut label, bytes).is_some()
        });
        self.table.with(|table| match offset {
            Some(offset) if table.publish(slot, offset) => {
                table.header.blocks.count(offset, tier as usize, len, 1);
            }
            _ => _ = table.clear(slot),
        })
    }

    /// Whether there is a place for an entry of this footprint.
    pub fn can_store(&self, len: u64) -> bool {
        let has_place = |table: Mapped<'_>| {
            let (blocks, terms) = (&table.header.blocks, self.terms(table));
            terms.now >= self.paused_until.load(Relaxed)
                && blocks.find_room(blocks.cursor(), len, terms).is_some()
        };
        self.table.with(has_place) == Some(true)
    }

    /// The bytes that new entries could take, and what the entries in use hold.
    pub fn room(&self) -> (u64, Held) {
        let survey = |table: Mapped<'_>| {
            let (blocks, terms) = (&table.header.blocks, self.terms(table));
            let in_use = blocks.held_since(terms.idle_before.unwrap_or(0));
            (blocks.room(terms), in_use)
        };
        self.table.with(survey).unwrap_or_default()
    }

    pub fn usage(&self) -> Usage {
        let read = |Mapped { header, .. }: Mapped<'_>| {
            (header.blocks.held_since(1), header.wasted.load(Relaxed))
        };
        let (held, wasted) = self.table.with(read).unwrap_or_default();
        Usage { held, wasted }
    }

    fn terms(&self, table: Mapped<'_>) -> Terms {
        let table_share = table_bytes(table.levels()) - table_bytes(1);
        let (now, session) = (now(), table.header.session.load(Relaxed));
        Terms {
            limit: (self.budget).saturating_sub(table_share.max(self.budget / MIN_TABLE_SHARE)),
            now,
            idle_before: (self.medium == Medium::Disk)
                .then(|| session.clamp(now.saturating_sub(IDLE_MS).max(1), now)),
        }
    }

    /// The slots that may be this name's, and its entry of any version.
    fn find(&self, name: u128) -> Option<(Candidates, Option<Found>)> {
        let seen = self.table.with(|table| table.candidates(name, now()))?;
        for slot in seen.into_iter().flatten() {
            let Some(offset) = slot.offset() else {
                continue;
            };
            match self.read_label(slot, offset) {
                Some(found) if found.label.name == halves(name) => {
                    return Some((seen, Some(found)));
                }
                Some(_) => {}
                // Slots of damaged entries would add up, and hide each new entry of the name.
                None => {
                    self.table.with(|table| table.clear(slot))?;
                    return self.find(name);
                }
            }
        }
        Some((seen, None))
    }

    /// `None` if the label is damaged.
    fn read_label(&self, slot: Slot, offset: u64) -> Option<Found> {
        let mut label = Label::zeroed();
        self.arena
            .read(offset, bytemuck::bytes_of_mut(&mut label))?;
        let tiers: [_; TIERS] = [Tier::Index, Tier::Pixels, Tier::Remote];
        let tier = *tiers.get(label.tier as usize)?;
        (label.own_checksum == label.sum()).then_some(Found {
            slot,
            offset,
            label,
            tier,
        })
    }

    /// Finds the entry of this version, and notes its use. One of another version is dropped.
    fn find_current(&self, key: Key) -> Option<Found> {
        let found = self.find(key.name)?.1?;
        let range = (
            found.offset,
            found.offset + footprint(found.label.len.into()),
        );
        let is_current = found.label.version == key.version;
        self.table.with(|table| {
            if is_current {
                table
                    .header
                    .blocks
                    .note_use(range.0..range.1, self.terms(table));
            } else if table.clear(found.slot) {
                count_out(table, &found);
            }
        });
        is_current.then_some(found)
    }

    /// Whether entries of this tier are read where they lie. An index is rewritten as it grows.
    fn is_borrowed(&self, tier: u32) -> bool {
        self.arena.is_mapped() && tier != Tier::Index as u32
    }

    fn read(&self, Found { offset, label, .. }: &Found) -> Option<Bytes> {
        let (offset, len) = (offset + LABEL_BYTES, label.len as usize);
        if self.is_borrowed(label.tier) {
            // SAFETY: the entry was written before its slot, and room in memory is used only once.
            return unsafe { self.arena.borrow(offset, len) };
        }
        let bytes = self.arena.copy(offset, len)?;
        (xxh3_64(bytes.as_ref()) == label.checksum).then_some(bytes)
    }

    fn write(&self, offset: u64, label: &mut Label, bytes: &[u8]) -> Option<()> {
        if !self.is_borrowed(label.tier) {
            label.checksum = xxh3_64(bytes);
        }
        label.own_checksum = label.sum();
        // SAFETY: the room has just been reserved, or holds an index, which is never borrowed.
        let written = unsafe {
            (self.arena.write(offset + LABEL_BYTES, bytes))
                .and_then(|()| self.arena.write(offset, bytemuck::bytes_of(label)))
        };
        if written.is_none() {
            self.pause();
        }
        written
    }

    /// Keeps pictures from being decoded whole for a store that cannot take them.
    fn pause(&self) {
        self.paused_until.store(now() + PAUSE_MS, Relaxed);
    }

    fn claim(&self, name: u128, seen: Candidates, old: Option<Found>) -> Option<Slot> {
        loop {
            let claim = self.table.with(|table| {
                let claim = table.claim(name, seen, old.map(|old| old.slot), now());
                if let (Claim::Won(_), Some(old)) = (claim, &old) {
                    count_out(table, old);
                }
                claim
            });
            match claim? {
                Claim::Won(slot) => return Some(slot),
                Claim::Lost => return None,
                Claim::Full(levels) => self.add_level(levels + 1)?,
            }
        }
    }

    fn add_level(&self, levels: u32) -> Option<()> {
        let arena_bytes = match self.medium {
            Medium::Memory => self.table.with(|table| table.header.blocks.cursor())?,
            Medium::Disk => self.arena.file().metadata().ok()?.len(),
        };
        let allowed = (self.budget.saturating_sub(arena_bytes))
            .clamp(self.budget / MIN_TABLE_SHARE, self.budget / MAX_TABLE_SHARE);
        if table_bytes(levels) - table_bytes(1) > allowed {
            return None;
        }
        self.table.grow(levels).map_err(|_| self.pause()).ok()
    }
}

fn count_out(table: Mapped<'_>, entry: &Found) {
    let len = footprint(entry.label.len.into());
    table
        .header
        .blocks
        .count(entry.offset, entry.tier as usize, len, -1);
    table.header.wasted.fetch_add(len, Relaxed);
}
