//! Hands out the arena's room, and takes it back a block at a time.
//!
//! One cursor moves through the arena. It may enter a block that is idle, which drops the block's
//! entries. Blocks in use are never evicted: under a shuffle all entries are equally useful.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Entries start on multiples of this.
pub const ALIGNMENT: u64 = 64;
pub const TIERS: usize = 3;
pub const GENERATION_BITS: u32 = 7;
/// Where the last block ends.
pub const MAX_ARENA: u64 = start_of(BLOCKS);

const BLOCKS: usize = 368;
const FIRST_BLOCK_BYTES: u64 = 64 << 10;
const BLOCKS_PER_DOUBLING: usize = 16;
/// How often a use is noted. Each note dirties a page that other cores are reading.
const NOTE_INTERVAL_MS: u64 = 60_000;
const GENERATION_MASK: u64 = (1 << GENERATION_BITS) - 1;

/// Blocks grow with their offset, so that loaders with different budgets agree on them.
const fn start_of(block: usize) -> u64 {
    let doublings = (block / BLOCKS_PER_DOUBLING).saturating_sub(1);
    ((block - doublings * BLOCKS_PER_DOUBLING) as u64 * FIRST_BLOCK_BYTES) << doublings
}

fn block_at(offset: u64) -> usize {
    let units = (offset.min(MAX_ARENA - 1) / FIRST_BLOCK_BYTES) as usize;
    let doublings = (units / BLOCKS_PER_DOUBLING).max(1).ilog2() as usize;
    doublings * BLOCKS_PER_DOUBLING + (units >> doublings)
}

/// The blocks that start in a range of bytes.
fn starting_in(range: &Range<u64>) -> Range<usize> {
    let before = |offset: u64| offset.checked_sub(1).map_or(0, |last| block_at(last) + 1);
    before(range.start)..before(range.end)
}

/// The bytes and the number of entries in each tier.
pub type Held = [(u64, u64); TIERS];

#[repr(C, align(64))]
struct Block {
    /// The time of its last use or zero, above a count of its evictions.
    state: AtomicU64,
    /// Of the entries that start in it. A kill can leave these a little off.
    bytes: [AtomicU64; TIERS],
    entries: [AtomicU64; TIERS],
}

impl Block {
    fn last_use(&self) -> u64 {
        self.state.load(SeqCst) >> GENERATION_BITS
    }

    fn set_last_use(&self, time: u64) {
        let set = |state| Some(time << GENERATION_BITS | state & GENERATION_MASK);
        let _ = self.state.fetch_update(SeqCst, SeqCst, set);
    }

    fn evict(&self) {
        let next = |state: u64| Some(state.wrapping_add(1) & GENERATION_MASK);
        let _ = self.state.fetch_update(SeqCst, SeqCst, next);
        for count in self.bytes.iter().chain(&self.entries) {
            count.store(0, SeqCst);
        }
    }
}

/// What one loader may take, at one moment. Times are milliseconds since 1970.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The end of its part of the arena.
    pub limit: u64,
    pub now: u64,
    /// A block is idle if its last use was before this. With `None`, room is never used twice.
    pub idle_before: Option<u64>,
}

#[repr(C)]
pub struct Blocks {
    cursor: AtomicU64,
    blocks: [Block; BLOCKS],
}

impl Blocks {
    pub fn cursor(&self) -> u64 {
        self.cursor.load(SeqCst)
    }

    /// Changes when the block at `offset` is evicted.
    pub fn generation(&self, offset: u64) -> u64 {
        self.blocks[block_at(offset)].state.load(SeqCst) & GENERATION_MASK
    }

    /// Where `len` bytes would go: into unused room if there is any, else on from the cursor
    /// through idle blocks, else into the blocks that have been idle longest.
    pub fn find_room(&self, cursor: u64, len: u64, terms: Terms) -> Option<u64> {
        let fits = |&start: &u64| {
            let range = start..start.saturating_add(len);
            range.end <= terms.limit && starting_in(&range).all(|at| self.is_idle(at, terms))
        };
        let last_use = |start: u64| {
            let entered = &self.blocks[starting_in(&(start..start + len))];
            entered.iter().map(Block::last_use).max().unwrap_or(0)
        };
        if terms.idle_before.is_none() {
            return (cursor.saturating_add(len) <= terms.limit).then_some(cursor);
        }
        let onwards = Some(cursor).filter(fits);
        if onwards.is_some_and(|start| last_use(start) == 0) {
            return onwards;
        }
        let starts = starting_in(&(0..terms.limit)).map(start_of);
        let oldest = starts.filter(fits).min_by_key(|&start| last_use(start));
        // A jump wastes the rest of the cursor's block, which only unused room makes up for.
        oldest
            .filter(|&start| last_use(start) == 0)
            .or(onwards)
            .or(oldest)
    }

    /// Reserves `len` bytes, a multiple of `ALIGNMENT`.
    pub fn allocate(&self, len: u64, terms: Terms) -> Option<u64> {
        let mut start = 0;
        let advance = |cursor: u64| {
            start = self.find_room(cursor - cursor % ALIGNMENT, len, terms)?;
            Some(start + len)
        };
        self.cursor.fetch_update(SeqCst, SeqCst, advance).ok()?;
        for block in &self.blocks[starting_in(&(start..start + len))] {
            if (1..terms.idle_before.unwrap_or(0)).contains(&block.last_use()) {
                block.evict();
            }
        }
        self.note_use(start..start + len, terms);
        Some(start)
    }

    pub fn note_use(&self, range: Range<u64>, terms: Terms) {
        let recent = terms.now.saturating_sub(NOTE_INTERVAL_MS);
        let recent = recent.max(terms.idle_before.unwrap_or(1));
        for block in &self.blocks[block_at(range.start)..starting_in(&range).end] {
            if block.last_use() < recent {
                block.set_last_use(terms.now.max(recent));
            }
        }
    }

    /// Counts an entry in, or out.
    pub fn count(&self, offset: u64, tier: usize, bytes: u64, change: i64) {
        let block = &self.blocks[block_at(offset)];
        for (count, step) in [(&block.bytes[tier], bytes), (&block.entries[tier], 1)] {
            let add = |count: u64| Some(count.saturating_add_signed(change * step as i64));
            let _ = count.fetch_update(SeqCst, SeqCst, add);
        }
    }

    /// What the blocks hold that have been used since `time`.
    pub fn held_since(&self, time: u64) -> Held {
        let mut held = Held::default();
        for block in self.blocks.iter().filter(|block| block.last_use() >= time) {
            for (tier, (bytes, entries)) in held.iter_mut().enumerate() {
                *bytes = bytes.saturating_add(block.bytes[tier].load(SeqCst));
                *entries = entries.saturating_add(block.entries[tier].load(SeqCst));
            }
        }
        held
    }

    /// The bytes that are unused or idle.
    pub fn room(&self, terms: Terms) -> u64 {
        let cursor = self.cursor();
        let room_in = |at: usize| {
            let range = start_of(at)..start_of(at + 1).min(terms.limit);
            match self.is_idle(at, terms) {
                true => range.end - range.start,
                false if range.contains(&cursor) && cursor > range.start => range.end - cursor,
                false => 0,
            }
        };
        starting_in(&(0..terms.limit)).map(room_in).sum()
    }

    /// Makes all blocks idle from `now` on, and drops those that reach beyond `end` or make no
    /// sense. Nobody else may be using the store.
    pub fn restart(&self, now: u64, end: u64) {
        let end = end.next_multiple_of(ALIGNMENT);
        for (at, block) in self.blocks.iter().enumerate() {
            let is_sane = |count: &AtomicU64| count.load(SeqCst) <= end;
            let mut counts = block.bytes.iter().chain(&block.entries);
            if (block.last_use() != 0 && start_of(at) >= end) || !counts.all(is_sane) {
                block.evict();
            } else if block.last_use() >= now {
                block.set_last_use(now - 1);
            }
        }
        self.cursor.fetch_min(end, SeqCst);
    }

    /// Where the block at `offset` starts.
    pub fn round_down(offset: u64) -> u64 {
        start_of(block_at(offset))
    }

    fn is_idle(&self, block: usize, terms: Terms) -> bool {
        self.blocks[block].last_use() < terms.idle_before.unwrap_or(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_cover_the_arena() {
        assert_eq!((start_of(0), MAX_ARENA), (0, 1 << 42));
        for block in 0..BLOCKS {
            assert_eq!(block_at(start_of(block)), block);
            assert_eq!(block_at(start_of(block + 1) - 1), block);
        }
    }
}
