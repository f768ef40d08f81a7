//! The cache over a `Store`. Its budget goes to what saves most time in later epochs.
//!
//! Remote bytes come first. A seek index saves about fifty times more for each byte than a photo's
//! pixels, so room for every picture's index is set aside next, and pixels get the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::blocks::TIERS;
use super::store::{Entry, Store, Tier, Usage, footprint};
use super::{Cache, Cached, CachedPixels, Key, Origin};
use crate::image::decode::SeekIndex;
use crate::image::{Mode, Size, View};
use crate::runtime::try_resize;
use crate::source::ByteCache;

/// An index is at most this part of its file.
const FILE_BYTES_PER_INDEX_BYTE: u64 = 32;
/// Pixels save about four times what an index does, so up to this size they are preferred.
const INDEXES_WORTH_OF_PIXELS: u64 = 4;
/// Decoding a whole JPEG and finding fresh memory for it costs about three times as much as a crop.
/// So only this many of a hundred look-ups lead to that, which fills the cache in three epochs.
const WHOLE_JPEG_PERCENT: u64 = 35;
/// Lets the third epoch finish the work even if its misses come early.
const WHOLE_JPEG_BURST: u64 = 16;
/// So many bytes of pixels take too little time to be worth spreading out.
const UNPACED_BYTES: u64 = 64 << 20;
/// An entry gives its mode as a place in this list.
const MODES: [(Mode, bool); 5] = [
    (Mode::L, false),
    (Mode::Rgb, false),
    (Mode::Rgba, false),
    (Mode::I16, false),
    (Mode::L, true),
];

/// One process's use of a store.
pub struct SharedCache {
    store: Store,
    /// A hash of the decoders' builds. Pictures that other builds have stored are never found.
    build: u128,
    pictures: AtomicU64,
    hits: [AtomicU64; TIERS],
    lookups: [AtomicU64; TIERS],
    /// A hundred for each JPEG that may now be decoded whole.
    credit: AtomicU64,
    /// The files that were read, their bytes, and the bytes that their indexes would take.
    files_seen: AtomicU64,
    file_bytes_seen: AtomicU64,
    index_bytes_seen: AtomicU64,
}

impl SharedCache {
    pub fn new(store: Store, build: u128) -> Self {
        Self {
            store,
            build,
            pictures: AtomicU64::new(0),
            hits: Default::default(),
            lookups: Default::default(),
            credit: AtomicU64::new(100 * WHOLE_JPEG_BURST),
            files_seen: AtomicU64::new(0),
            file_bytes_seen: AtomicU64::new(0),
            index_bytes_seen: AtomicU64::new(0),
        }
    }

    pub fn usage(&self) -> Usage {
        self.store.usage()
    }

    /// The hits and look-ups of each tier since the last call.
    pub fn take_counts(&self) -> [(u64, u64); TIERS] {
        std::array::from_fn(|at| {
            (
                self.hits[at].swap(0, Relaxed),
                self.lookups[at].swap(0, Relaxed),
            )
        })
    }

    fn of_this_build(&self, key: Key) -> Key {
        let name = key.name ^ self.build;
        Key { name, ..key }
    }

    fn get_counted(&self, key: Key, tiers: &[Tier]) -> Option<Entry> {
        for &tier in tiers {
            self.lookups[tier as usize].fetch_add(1, Relaxed);
        }
        let entry = self
            .store
            .get(key)
            .filter(|entry| tiers.contains(&entry.tier))?;
        self.hits[entry.tier as usize].fetch_add(1, Relaxed);
        Some(entry)
    }
}

impl Cache for SharedCache {
    fn expect(&self, pictures: usize) {
        self.pictures.fetch_max(pictures as u64, Relaxed);
    }

    fn look_up(&self, key: Key) -> Option<Cached> {
        self.credit.fetch_add(WHOLE_JPEG_PERCENT, Relaxed);
        let tiers = &[Tier::Index, Tier::Pixels];
        let Entry { tier, facts, bytes } = self.get_counted(self.of_this_build(key), tiers)?;
        if tier == Tier::Index {
            return Some(Cached::Index(Arc::new(SeekIndex::from_parts(
                facts,
                bytes.as_ref(),
            )?)));
        }
        let [kind, width, height, first_width, first_height] = facts.map(|fact| fact as usize);
        let (&(mode, indexed), size) = (MODES.get(kind)?, Size { width, height });
        let origin = Origin {
            size: Size {
                width: first_width,
                height: first_height,
            },
            indexed,
        };
        (size.area().checked_mul(mode.pixel_bytes()) == Some(bytes.as_ref().len())).then_some(
            Cached::Pixels(CachedPixels {
                bytes,
                size,
                mode,
                origin,
            }),
        )
    }

    fn put_index(&self, key: Key, index: &SeekIndex) {
        if let Some((facts, bytes)) = index.parts() {
            self.store
                .put(self.of_this_build(key), Tier::Index, facts, bytes);
        }
    }

    fn put_pixels(&self, key: Key, pixels: View<'_>, origin: Origin) {
        let View { size, mode, .. } = pixels;
        let kind = MODES
            .iter()
            .position(|&kind| kind == (mode, origin.indexed));
        let kind = kind.unwrap_or(MODES.len());
        let facts = [
            kind,
            size.width,
            size.height,
            origin.size.width,
            origin.size.height,
        ];
        let (key, facts) = (self.of_this_build(key), facts.map(|fact| fact as u32));
        let put = |bytes: &[u8]| self.store.put(key, Tier::Pixels, facts, bytes);
        if pixels.stride == size.width * mode.pixel_bytes() {
            put(&pixels.data[..pixels.stride * size.height]);
        } else if let Ok(packed) = pixels.try_to_raster() {
            put(&packed.data);
        }
    }

    /// Leaves room for the other pictures' indexes, and for their files if those are remote.
    fn wants_pixels(&self, pixel_bytes: usize, file_bytes: usize, is_jpeg: bool) -> bool {
        let files = self.files_seen.fetch_add(1, Relaxed) + 1;
        let mean =
            |total: &AtomicU64, bytes: u64| (total.fetch_add(bytes, Relaxed) + bytes) / files;
        let mean_index = mean(
            &self.index_bytes_seen,
            u64::from(is_jpeg) * index_estimate(file_bytes),
        );
        let mean_file = mean(&self.file_bytes_seen, footprint(file_bytes as u64));
        let needed = footprint(pixel_bytes as u64);
        if u32::try_from(pixel_bytes).is_err() || !self.store.can_store(needed) {
            return false;
        }
        let (room, [(_, indexes), (_, rasters), (remote_bytes, _)]) = self.store.room();
        let pictures = self.pictures.load(Relaxed);
        let others = pictures
            .saturating_sub(indexes)
            .saturating_sub(rasters)
            .saturating_sub(1);
        let beats_index = pixel_bytes as u64 <= INDEXES_WORTH_OF_PIXELS * mean_index;
        let for_indexes = if beats_index {
            0
        } else {
            others.saturating_mul(mean_index)
        };
        let for_files = match remote_bytes {
            0 => 0,
            held => pictures.saturating_mul(mean_file).saturating_sub(held),
        };
        needed.saturating_add(for_indexes).saturating_add(for_files) <= room
    }

    fn admits_whole_jpeg(&self) -> bool {
        let (_, [_, (pixel_bytes, _), _]) = self.store.room();
        let spend = |credit: u64| credit.checked_sub(100);
        self.credit.fetch_update(Relaxed, Relaxed, spend).is_ok() || pixel_bytes < UNPACED_BYTES
    }

    fn wants_index(&self, file_bytes: usize) -> bool {
        self.store.can_store(index_estimate(file_bytes))
    }
}

/// The object's version is part of the name.
fn remote_key(name: u128) -> Key {
    Key { name, version: 0 }
}

impl ByteCache for SharedCache {
    fn contains(&self, key: u128) -> bool {
        self.store.contains(remote_key(key))
    }

    fn get(&self, key: u128, bytes: &mut Vec<u8>) -> bool {
        let Some(entry) = self.get_counted(remote_key(key), &[Tier::Remote]) else {
            return false;
        };
        let held = entry.bytes.as_ref();
        try_resize(bytes, held.len())
            .map(|()| bytes.copy_from_slice(held))
            .is_ok()
    }

    fn put(&self, key: u128, bytes: &[u8]) {
        self.store.put(remote_key(key), Tier::Remote, [0; 5], bytes);
    }
}

fn index_estimate(file_bytes: usize) -> u64 {
    footprint(file_bytes as u64 / FILE_BYTES_PER_INDEX_BYTE)
}
