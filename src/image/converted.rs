//! `astype` for a column that is made sample by sample.

use std::path::PathBuf;

use super::transform::Sink;
use super::{Apart, Bench, Decode};
use crate::array::{Conversion, Scalar};
use crate::error::Result;
use crate::sample::Stream;

pub struct Converted<T> {
    column: T,
    conversion: Conversion,
}

impl<T: Decode> Converted<T> {
    /// `types` starts with the column's own.
    pub fn new(column: T, types: Vec<Scalar>) -> Self {
        let conversion = Conversion {
            stored_size: column.item_size(),
            swaps: Vec::new(),
            types,
        };
        Self { column, conversion }
    }
}

impl<T: Decode> Decode for Converted<T> {
    fn count(&self) -> usize {
        self.column.count()
    }

    fn item_size(&self) -> usize {
        self.conversion.item_size()
    }

    fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.column.fixed_shape()
    }

    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sink: &mut dyn Sink,
        bench: Bench<'_>,
    ) -> Result<()> {
        let mut plain = Apart::new(self.column.item_size());
        self.column.decode(row, random, &mut plain, bench)?;
        if let Some(block) = plain.block {
            self.conversion.apply(sink.slot(&block.shape)?, |stored| {
                stored.copy_from_slice(&block.buffer);
            });
        }
        Ok(())
    }

    fn recipe(&self) -> Option<u64> {
        self.column.recipe()
    }

    fn file(&self, row: usize) -> Option<PathBuf> {
        self.column.file(row)
    }

    fn resolved(&self, row: usize) -> Option<PathBuf> {
        self.column.resolved(row)
    }
}
