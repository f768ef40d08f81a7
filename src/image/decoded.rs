//! The kind of column that is made sample by sample.

use std::path::PathBuf;

use super::Cache;
use super::transform::Sink;
use crate::error::Result;
use crate::runtime::{Block, Buffer, StageTimes};
use crate::sample::Stream;

/// What a thread has at hand while it decodes.
pub struct Bench<'a> {
    pub times: &'a mut StageTimes,
    pub cache: Option<&'a Cache>,
}

/// A column whose samples are costly, can fail one by one, and show their size only when made.
pub trait Decode: Send + Sync {
    fn count(&self) -> usize;
    fn item_size(&self) -> usize;
    fn fixed_shape(&self) -> Option<Vec<usize>>;
    /// Names the steps whose results it caches. None if it has no use for a cache.
    fn recipe(&self) -> Option<u64>;
    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sink: &mut dyn Sink,
        bench: Bench<'_>,
    ) -> Result<()>;
    fn file(&self, row: usize) -> Option<PathBuf>;
    fn resolved(&self, row: usize) -> Option<PathBuf>;
}

/// Gives a sample a block of its own, on the heap.
pub struct Apart {
    item_size: usize,
    pub block: Option<Block>,
}

impl Apart {
    pub fn new(item_size: usize) -> Self {
        Self {
            item_size,
            block: None,
        }
    }

    pub fn bytes_of(&self, shape: &[usize]) -> usize {
        shape.iter().fold(self.item_size, |bytes, &length| {
            bytes.saturating_mul(length)
        })
    }
}

impl Sink for Apart {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        let block = Block {
            buffer: Buffer::on_heap(self.bytes_of(shape))?,
            shape: shape.to_vec(),
        };
        Ok(&mut self.block.insert(block).buffer)
    }
}
