//! The cache in this process's memory. Its budget goes to what saves most time in later epochs.
//!
//! A seek index saves about fifty times more for each byte than a photo's pixels, so room for every
//! picture's index is set aside first and pixels get the rest. Nothing is evicted to make room: under
//! a shuffle every entry is as likely to be needed as any other.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Cache, Cached, Key, Usage};
use crate::runtime::lock;

const SHARDS: usize = 64;
/// The hash table's share of an entry at its emptiest, and the allocator's headers.
const ENTRY_OVERHEAD: usize = 256;
/// An index is at most this part of its file.
const FILE_BYTES_PER_INDEX_BYTE: usize = 32;
/// Pixels save about four times what an index does, so up to this size they are preferred.
const INDEXES_WORTH_OF_PIXELS: usize = 4;

struct Entry {
    recipe: u64,
    version: u64,
    value: Cached,
}

#[derive(Default)]
struct Tier {
    bytes: AtomicUsize,
    entries: AtomicUsize,
    hits: AtomicUsize,
}

pub struct MemoryCache {
    budget: usize,
    used: AtomicUsize,
    shards: Vec<Mutex<HashMap<u128, Entry>>>,
    tiers: [Tier; 2],
    lookups: AtomicUsize,
    pictures: AtomicUsize,
    recipes: Mutex<Vec<u64>>,
    /// The files that were read, and the bytes that their indexes would take.
    files_seen: AtomicUsize,
    index_bytes_seen: AtomicUsize,
}

impl Cached {
    fn tier(&self) -> usize {
        usize::from(matches!(self, Self::Pixels(..)))
    }

    fn bytes(&self) -> usize {
        ENTRY_OVERHEAD
            + match self {
                Self::Index(index) => index.heap_bytes(),
                Self::Pixels(raster, _) => raster.data.capacity(),
            }
    }
}

impl MemoryCache {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            used: AtomicUsize::new(0),
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            tiers: Default::default(),
            lookups: AtomicUsize::new(0),
            pictures: AtomicUsize::new(0),
            recipes: Mutex::default(),
            files_seen: AtomicUsize::new(0),
            index_bytes_seen: AtomicUsize::new(0),
        }
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.used.load(Relaxed).saturating_add(bytes) <= self.budget
    }

    fn shard(&self, key: Key) -> &Mutex<HashMap<u128, Entry>> {
        &self.shards[key.picture as usize % SHARDS]
    }

    fn release(&self, value: &Cached) {
        let tier = &self.tiers[value.tier()];
        tier.bytes.fetch_sub(value.bytes(), Relaxed);
        tier.entries.fetch_sub(1, Relaxed);
        self.used.fetch_sub(value.bytes(), Relaxed);
    }
}

impl Cache for MemoryCache {
    fn begin_epoch(&self, pictures: usize, recipes: Vec<u64>) {
        self.pictures.store(pictures, Relaxed);
        let mut known = lock(&self.recipes);
        if known.iter().any(|recipe| !recipes.contains(recipe)) {
            for shard in &self.shards {
                for (_, stale) in
                    lock(shard).extract_if(|_, entry| !recipes.contains(&entry.recipe))
                {
                    self.release(&stale.value);
                }
            }
        }
        *known = recipes;
    }

    fn get(&self, key: Key) -> Option<Cached> {
        self.lookups.fetch_add(1, Relaxed);
        let mut shard = lock(self.shard(key));
        let entry = shard.get(&key.picture)?;
        if entry.version != key.version {
            self.release(&shard.remove(&key.picture)?.value);
            return None;
        }
        self.tiers[entry.value.tier()].hits.fetch_add(1, Relaxed);
        Some(entry.value.clone())
    }

    fn put(&self, key: Key, value: Cached) {
        let mut shard = lock(self.shard(key));
        let freed = shard
            .get(&key.picture)
            .map_or(0, |entry| entry.value.bytes());
        let bytes = value.bytes();
        let spend = |used: usize| (used + bytes - freed <= self.budget).then_some(used + bytes);
        if self.used.fetch_update(Relaxed, Relaxed, spend).is_err() {
            return;
        }
        let tier = &self.tiers[value.tier()];
        tier.bytes.fetch_add(bytes, Relaxed);
        tier.entries.fetch_add(1, Relaxed);
        if let Some(old) = shard.insert(
            key.picture,
            Entry {
                recipe: key.recipe,
                version: key.version,
                value,
            },
        ) {
            self.release(&old.value);
        }
    }

    /// Leaves room for the other pictures' indexes.
    fn wants_pixels(&self, pixel_bytes: usize, file_bytes: usize, is_jpeg: bool) -> bool {
        let index_bytes = if is_jpeg {
            index_estimate(file_bytes)
        } else {
            0
        };
        let files = self.files_seen.fetch_add(1, Relaxed) + 1;
        let mean_index =
            (self.index_bytes_seen.fetch_add(index_bytes, Relaxed) + index_bytes) / files;
        let entries: usize = self
            .tiers
            .iter()
            .map(|tier| tier.entries.load(Relaxed))
            .sum();
        let others = self.pictures.load(Relaxed).saturating_sub(entries + 1);
        let beats_index = pixel_bytes <= INDEXES_WORTH_OF_PIXELS * mean_index;
        let reserved = if beats_index {
            0
        } else {
            others.saturating_mul(mean_index)
        };
        self.has_room(
            reserved
                .saturating_add(pixel_bytes)
                .saturating_add(ENTRY_OVERHEAD),
        )
    }

    fn wants_index(&self, file_bytes: usize) -> bool {
        self.has_room(index_estimate(file_bytes))
    }

    fn usage(&self) -> Usage {
        let read = |tier: &Tier| {
            (
                tier.bytes.load(Relaxed),
                tier.entries.load(Relaxed),
                tier.hits.swap(0, Relaxed),
            )
        };
        (
            self.tiers.each_ref().map(read),
            self.lookups.swap(0, Relaxed),
        )
    }
}

fn index_estimate(file_bytes: usize) -> usize {
    ENTRY_OVERHEAD + file_bytes / FILE_BYTES_PER_INDEX_BYTE
}
