//! Arrays that are stored in chunks, each of which has to be decoded before its rows can be copied.

mod cache;
mod npy_files;
mod table;
mod view;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

pub use cache::ChunkCache;
pub use npy_files::NpyFiles;
pub use table::ChunkedTable;
pub use view::{Axis, ChunkView, Cuts};

use crate::error::Result;

/// The C-ordered items of a chunk. A chunk of lists has two buffers: their bounds and the values.
pub type Chunk = Vec<Box<dyn AsRef<[u8]> + Send + Sync>>;

pub trait Decoder: Send + Sync {
    /// Chunks are numbered in C order. Those at the far edges are cut to the array's shape.
    fn decode(&self, number: usize) -> Result<Chunk>;

    /// Fails if this thread should stop waiting for a chunk.
    fn check_interrupt(&self) -> Result<()>;
}

/// The chunks of one stored array, which all its views share.
pub struct Chunks {
    id: u64,
    decoder: Box<dyn Decoder>,
    cache: Option<Arc<ChunkCache>>,
    path: Option<PathBuf>,
    rows_copied: AtomicUsize,
}

impl Chunks {
    pub fn new(
        decoder: Box<dyn Decoder>,
        cache: Option<Arc<ChunkCache>>,
        path: Option<PathBuf>,
    ) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: COUNT.fetch_add(1, Relaxed),
            decoder,
            cache,
            path,
            rows_copied: AtomicUsize::new(0),
        }
    }

    /// How many rows have been copied out of chunks, which shows whether decoding them pays.
    pub fn rows_copied(&self) -> usize {
        self.rows_copied.load(Relaxed)
    }

    /// The decoded chunk. Unless `waits`, none if another thread is decoding it.
    fn get(&self, number: usize, waits: bool) -> Result<Option<Arc<Chunk>>> {
        match &self.cache {
            Some(cache) => cache.get((self.id, number), &*self.decoder, waits),
            None => Ok(Some(Arc::new(self.decoder.decode(number)?))),
        }
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        if let Some(cache) = &self.cache {
            cache.remove_array(self.id);
        }
    }
}
