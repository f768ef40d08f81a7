//! What is asked of the engine, and what it gives back.

use std::path::PathBuf;

use super::Column;
use crate::collate::{Output, Padding};
use crate::error::Error;

/// How the samples of one column become a field of the batch.
pub enum Layout {
    Stack,
    Pad(Padding),
    /// One array for each sample, for Python code that wants samples.
    Each,
}

pub struct Field {
    pub column: Column,
    pub layout: Layout,
    /// How errors speak of the field.
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnError {
    Raise,
    Skip,
    Replace,
}

/// One epoch's columns and settings.
pub struct Plan {
    pub fields: Vec<Field>,
    pub on_error: OnError,
    pub seed: u64,
    pub epoch: u64,
}

impl Plan {
    pub fn decodes(&self) -> bool {
        self.fields
            .iter()
            .any(|field| matches!(field.column, Column::Decoded(_)))
    }

    /// The size of a typical sample, if it can be told without decoding one.
    pub fn sample_bytes(&self) -> Option<usize> {
        let bytes = |field: &Field| match &field.column {
            Column::Gathered(route) => {
                let column = route.first();
                let steps = (column.count() > 0)
                    .then(|| column.span_of(0).ok())
                    .flatten()?
                    .len;
                Some(steps * column.step_bytes())
            }
            Column::Decoded(route) => {
                let column = route.first();
                Some(column.fixed_shape()?.iter().product::<usize>() * column.item_size())
            }
        };
        self.fields.iter().map(bytes).sum()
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
