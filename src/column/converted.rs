//! `astype` and `normalize` for a column that is made sample by sample.

use std::path::PathBuf;

use super::{Decode, FieldSinks, HeapSink, Workspace};
use crate::error::Result;
use crate::runtime::{CastBuffers, Conversion};
use crate::sample::Stream;

pub struct Converted<T> {
    column: T,
    conversion: Conversion,
}

impl<T: Decode> Converted<T> {
    /// `column` has one field, and the conversion starts from that field's type.
    pub fn new(column: T, conversion: Conversion) -> Self {
        Self { column, conversion }
    }
}

impl<T: Decode> Decode for Converted<T> {
    fn count(&self) -> usize {
        self.column.count()
    }

    fn item_size(&self, _field: usize) -> usize {
        self.conversion.item_size()
    }

    fn fixed_shape(&self, field: usize) -> Option<Vec<usize>> {
        self.column.fixed_shape(field)
    }

    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sinks: &mut dyn FieldSinks,
        workspace: Workspace<'_>,
    ) -> Result<()> {
        let mut unconverted = HeapSink::for_fields(&self.column);
        self.column
            .decode(row, random, &mut unconverted, workspace)?;
        let block = unconverted.swap_remove(0).into_block()?;
        let out = sinks.field(0).slot(&block.shape)?;
        let load = |stored: &mut [u8]| stored.copy_from_slice(&block.buffer);
        self.conversion
            .apply(out, &block.shape, &mut CastBuffers::default(), load)
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.column.read_ahead(rows);
    }

    fn recipe(&self) -> Option<u64> {
        self.column.recipe()
    }

    fn file(&self, row: usize) -> Option<PathBuf> {
        self.column.file(row)
    }

    fn resolved_file(&self, row: usize) -> Option<PathBuf> {
        self.column.resolved_file(row)
    }
}
