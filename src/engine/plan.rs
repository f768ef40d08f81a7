//! What is asked of the engine, and what it gives back.

use std::path::PathBuf;

use super::BatchSteps;
use crate::collate::{Output, Padding};
use crate::column::Column;
use crate::error::Error;
use crate::runtime::array_bytes;

/// How the samples become a field of the batch.
pub enum Layout {
    Stack,
    Pad(Padding),
    /// One array for each sample, for Python code that wants samples.
    Each,
}

pub struct Field {
    pub layout: Layout,
    /// How errors speak of the field.
    pub name: String,
}

/// A column, and a `Field` for each one that it fills.
pub struct PlannedColumn {
    pub column: Column,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnError {
    Raise,
    Skip,
    Replace,
}

/// One epoch's columns and settings.
pub struct Plan {
    pub columns: Vec<PlannedColumn>,
    pub steps: BatchSteps,
    pub on_error: OnError,
    pub seed: u64,
    pub epoch: u64,
}

impl Plan {
    pub fn decodes(&self) -> bool {
        (self.columns.iter()).any(|planned| matches!(planned.column, Column::Decoded(_)))
    }

    pub fn field_count(&self) -> usize {
        self.columns
            .iter()
            .map(|planned| planned.fields.len())
            .sum()
    }

    /// Each column, after the number of its first field among all of the batch.
    pub fn numbered_columns(&self) -> impl Iterator<Item = (usize, &PlannedColumn)> {
        self.columns.iter().scan(0, |next, planned| {
            let first = std::mem::replace(next, *next + planned.fields.len());
            Some((first, planned))
        })
    }

    /// The size of a typical sample, if it can be told without decoding one.
    pub fn sample_bytes(&self) -> Option<usize> {
        let field_bytes = |column: &Column, field| match column {
            Column::Gathered(map) => {
                let column = map.first();
                let span = (column.count() > 0).then(|| column.span_of(0))?.ok()?;
                Some(span.len * column.step_bytes())
            }
            Column::Decoded(map) => array_bytes(
                &map.first().fixed_shape(field)?,
                map.first().item_size(field),
            ),
        };
        let mut total: usize = 0;
        for PlannedColumn { column, fields } in &self.columns {
            for field in 0..fields.len() {
                total = total.saturating_add(field_bytes(column, field)?);
            }
        }
        Some(total)
    }
}

pub struct Request {
    pub indices: Vec<i64>,
    /// How many samples of the epoch come before this batch.
    pub position: u64,
}

/// A bad sample that was skipped or replaced.
pub struct Failure {
    pub index: i64,
    pub file: Option<PathBuf>,
    pub error: Error,
}

pub struct Batch {
    /// One for each field, or none if every sample was skipped.
    pub outputs: Vec<Output>,
    /// The outputs of shape N x C x H x W whose bytes lie as N x H x W x C.
    pub channels_last: Vec<usize>,
    pub indices: Vec<i64>,
    pub failures: Vec<Failure>,
}

impl Batch {
    pub fn bytes(&self) -> usize {
        let bytes = |output: &Output| match output {
            Output::Stacked(block) | Output::Padded(block, _) => block.buffer.len(),
            Output::Each(blocks) => blocks.iter().map(|block| block.buffer.len()).sum(),
        };
        self.outputs.iter().map(bytes).sum()
    }
}
