//! The column whose samples are lists with a start and an end each, so that gaps may lie between.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Gather, Slices, Slicing, Slots};
use crate::error::{Error, Result};
use crate::source::{Span, Table};

pub struct Bounded {
    values: Slices,
    /// A pair of `u64` for each list.
    bounds: Slices,
}

impl Bounded {
    pub fn new(values: Arc<Table>, bounds: Arc<Table>) -> Result<Self> {
        if bounds.item_size() != 8 || bounds.row_shape() != [2] {
            return Err(Error::Value("bounds must be pairs of int64".into()));
        }
        Ok(Self {
            values: Slices::new(values, Slicing::Rows)?,
            bounds: Slices::new(bounds, Slicing::Rows)?,
        })
    }
}

impl Gather for Bounded {
    fn count(&self) -> usize {
        self.bounds.count()
    }

    fn item_size(&self) -> usize {
        self.values.item_size()
    }

    fn step_shape(&self) -> &[usize] {
        self.values.step_shape()
    }

    fn is_sequence(&self) -> bool {
        true
    }

    fn fixed_steps(&self) -> Option<usize> {
        None
    }

    fn locate(&self, rows: &[usize], spans: &mut Vec<Span>) -> Result<()> {
        let pairs: Vec<_> = rows.iter().map(|&start| Span { start, len: 1 }).collect();
        let mut bounds = vec![[0u64; 2]; rows.len()];
        let mut slots: Vec<_> = bounds.iter_mut().map(bytemuck::bytes_of_mut).collect();
        if let Err(error) = self.bounds.read(&pairs, Slots::Separate(&mut slots)) {
            // The caller blames the first row that has no span.
            if rows.len() > 1 {
                rows.chunks(1).try_for_each(|row| self.locate(row, spans))?;
            }
            return Err(error);
        }
        for [start, end] in bounds {
            if start > end || end as usize > self.values.count() {
                return Err(Error::Value(format!(
                    "the column is damaged: {start} and {end} do not mark a part of its values"
                )));
            }
            spans.push(Span {
                start: start as usize,
                len: (end - start) as usize,
            });
        }
        Ok(())
    }

    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        self.values.read(spans, slots)
    }

    fn file(&self) -> Option<PathBuf> {
        self.values.file()
    }
}
