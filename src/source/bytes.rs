//! The interface between the places that store encoded samples and the columns that decode them.

use std::path::PathBuf;

use crate::error::Result;
use crate::runtime::Interrupt;

/// How much of a file is read without knowing what it holds.
pub const READ_LIMIT: usize = 64 << 20;

/// Numbered items of bytes, such as files. A source knows nothing of their format.
pub trait ByteSource: Send + Sync {
    fn count(&self) -> usize;

    /// Replaces the contents of `bytes` with an item. Called on many threads at once.
    fn read(&self, row: usize, bytes: &mut Vec<u8>, options: ReadOptions<'_>) -> Result<Contents>;

    /// A hint that these rows will be read soon. It must not wait for them.
    fn read_ahead(&self, _rows: &[usize]) {}

    /// What a cache can find an item by without reading it. With `None`, its bytes are hashed.
    fn identity(&self, _row: usize) -> Result<Option<Identity>> {
        Ok(None)
    }

    /// The item's path as users know it, for errors.
    fn path(&self, _row: usize) -> Option<PathBuf> {
        None
    }

    /// The path by which other code can open the item.
    fn resolved_path(&self, _row: usize) -> Option<PathBuf> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct ReadOptions<'a> {
    /// Given the start of a file that is above `READ_LIMIT`, how much more is worth reading.
    pub extra_limit: &'a dyn Fn(&[u8]) -> usize,
    pub interrupt: Interrupt<'a>,
}

/// Facts about the bytes that were read.
#[derive(Default)]
pub struct Contents {
    /// The `Identity::version` of these very bytes.
    pub version: u64,
    /// Set if only the start was read: the file that holds all of it.
    pub whole_file: Option<PathBuf>,
}

pub struct Identity {
    pub name: Vec<u8>,
    /// Changes whenever the name comes to stand for other bytes.
    pub version: u64,
}
