//! Keeps the results of decoding for later epochs.

mod memory;

use std::sync::Arc;

pub use memory::MemoryCache;

use crate::image::decode::SeekIndex;
use crate::image::{Raster, Size};

#[derive(Clone, Copy)]
pub struct Key {
    /// A hash of the picture's name and the recipe.
    pub picture: u128,
    /// A hash of the decoding options and the deterministic steps.
    pub recipe: u64,
    /// Changes when the file does. An entry of another version is never returned.
    pub version: u64,
}

#[derive(Clone)]
pub enum Cached {
    Index(Arc<SeekIndex>),
    /// With the size of the picture that they were made from.
    Pixels(Arc<Raster>, Size),
}

/// Bytes, entries and hits of the index tier and of the pixel tier, and the number of look-ups.
pub type Usage = ([(usize, usize, usize); 2], usize);

/// A store with a budget. It may decline any entry, and it is used by many threads at once.
pub trait Cache: Send + Sync {
    /// Announces how many pictures the epoch has, and which recipes. Others' entries may be freed.
    fn begin_epoch(&self, pictures: usize, recipes: Vec<u64>);
    fn get(&self, key: Key) -> Option<Cached>;
    /// Keeps `value` in place of what the picture had, if the budget allows.
    fn put(&self, key: Key, value: Cached);
    /// Whether a picture's pixels are worth making for the cache. Asked once for each miss.
    fn wants_pixels(&self, pixel_bytes: usize, file_bytes: usize, is_jpeg: bool) -> bool;
    /// Whether a JPEG's seek index is worth recording.
    fn wants_index(&self, file_bytes: usize) -> bool;
    /// Hits and look-ups are counted since the last call.
    fn usage(&self) -> Usage;
}
