//! Keeps the results of decoding, and remote bytes, for later epochs and for other processes.
//!
//! `shared` decides what is worth keeping. `store` keeps it in two files, a `table` and an `arena`.

mod arena;
mod blocks;
mod deferred;
mod memory;
mod shared;
mod store;
mod table;
#[cfg(all(test, unix))]
mod tests;

use std::sync::Arc;

pub use arena::Bytes;
pub use deferred::open_held;
pub use shared::SharedCache;
pub use store::{Medium, Store, Usage};

use crate::image::decode::SeekIndex;
use crate::image::{Mode, Size, View};
use crate::source::ByteCache;

#[derive(Clone, Copy)]
pub struct Key {
    /// A hash of the picture's name and of all that decides its pixels.
    pub name: u128,
    /// Changes when the file does. An entry of another version is never returned.
    pub version: u64,
}

pub enum Cached {
    Index(Arc<SeekIndex>),
    Pixels(CachedPixels),
}

pub struct CachedPixels {
    /// Rows without gaps.
    pub bytes: Bytes,
    pub size: Size,
    pub mode: Mode,
    pub origin: Origin,
}

impl CachedPixels {
    pub fn view(&self) -> View<'_> {
        View::packed(self.bytes.as_ref(), self.size, self.mode)
    }
}

/// What the pixels do not tell about the picture from which they were made.
#[derive(Clone, Copy)]
pub struct Origin {
    pub size: Size,
    /// Whether the pixels are indices into a palette.
    pub indexed: bool,
}

/// A store with a budget. It may decline or lose any entry, and many threads use it at once.
pub trait Cache: ByteCache {
    /// Announces that an epoch has at least this many pictures.
    fn expect(&self, pictures: usize);
    fn look_up(&self, key: Key) -> Option<Cached>;
    /// Keeps an index in place of the picture's earlier one.
    fn put_index(&self, key: Key, index: &SeekIndex);
    /// Keeps pixels in place of the picture's index.
    fn put_pixels(&self, key: Key, pixels: View<'_>, origin: Origin);
    /// Whether a picture's pixels are worth making for the cache. Asked once for each miss.
    fn wants_pixels(&self, pixel_bytes: usize, file_bytes: usize, is_jpeg: bool) -> bool;
    /// Whether a JPEG whose pixels are wanted may be decoded whole now, or waits for a later epoch.
    fn admits_whole_jpeg(&self) -> bool;
    /// Whether a JPEG's seek index is worth recording.
    fn wants_index(&self, file_bytes: usize) -> bool;
}
