//! The kind of column that is made sample by sample.

use std::path::PathBuf;

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::image::transform::Sink;
use crate::runtime::{Block, Interrupt, StageTimes};
use crate::sample::Stream;

/// What a thread lends to the column for one sample.
pub struct Workspace<'a> {
    pub times: &'a mut StageTimes,
    pub cache: Option<&'a dyn Cache>,
    pub interrupt: Interrupt<'a>,
}

impl Workspace<'_> {
    /// The same, for one of a sample's several files.
    pub fn reborrow(&mut self) -> Workspace<'_> {
        Workspace {
            times: self.times,
            ..*self
        }
    }
}

/// A column whose samples are costly, can fail one by one, and show their size only when made.
///
/// It may fill several fields, such as a picture and its mask, from one read and one set of draws.
pub trait Decode: Send + Sync {
    fn count(&self) -> usize;

    fn field_count(&self) -> usize {
        1
    }

    fn item_size(&self, field: usize) -> usize;

    /// The shape of a field, if it is the same for all samples.
    fn fixed_shape(&self, field: usize) -> Option<Vec<usize>>;

    /// Makes one sample, asking each field's sink for its slot exactly once. An error for which
    /// `is_bad_data` holds lets `on_error` drop the sample from all fields.
    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sinks: &mut dyn FieldSinks,
        workspace: Workspace<'_>,
    ) -> Result<()>;

    /// A hint that these rows will be decoded soon.
    fn read_ahead(&self, _rows: &[usize]) {}

    /// A hash of the steps whose results it caches. `None` if it has no use for a cache.
    fn recipe(&self) -> Option<u64> {
        None
    }

    /// The `recipe` of each of a sample's files.
    fn recipes(&self) -> Vec<u64> {
        self.recipe().into_iter().collect()
    }

    /// The sample's file as users know it, for errors.
    fn file(&self, _row: usize) -> Option<PathBuf> {
        None
    }

    /// The path by which other code can open that file.
    fn resolved_file(&self, _row: usize) -> Option<PathBuf> {
        None
    }
}

/// Where the fields of one sample go.
pub trait FieldSinks {
    fn field(&mut self, field: usize) -> &mut dyn Sink;
}

impl<T: Sink> FieldSinks for Vec<T> {
    fn field(&mut self, field: usize) -> &mut dyn Sink {
        &mut self[field]
    }
}

/// Gives one field of a sample a block of its own, on the heap.
pub struct HeapSink {
    item_size: usize,
    block: Option<Block>,
}

impl HeapSink {
    pub fn new(item_size: usize) -> Self {
        let block = None;
        Self { item_size, block }
    }

    /// One for each field of the column.
    pub fn for_fields(column: &dyn Decode) -> Vec<Self> {
        let sink = |field| Self::new(column.item_size(field));
        (0..column.field_count()).map(sink).collect()
    }

    pub fn into_block(self) -> Result<Block> {
        (self.block).ok_or_else(|| Error::Runtime("the column left a field unfilled".into()))
    }
}

impl Sink for HeapSink {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        let block = Block::on_heap(shape.to_vec(), self.item_size)?;
        Ok(&mut self.block.insert(block).buffer)
    }
}
