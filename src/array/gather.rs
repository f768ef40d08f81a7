//! The kind of column that is copied in bulk.

use std::path::PathBuf;

use crate::error::Result;
use crate::runtime::{Block, Buffer};

/// A run of steps in a column's storage: one row, a window, or a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

/// Where spans are to be copied.
pub enum Slots<'a, 'b> {
    /// One after the other, all of one size, which is not zero.
    Packed {
        bytes: &'a mut [u8],
        past_cache: bool,
    },
    Apart(&'a mut [&'b mut [u8]]),
}

/// A column whose samples have a known size and are copied in bulk.
pub trait Gather: Send + Sync {
    fn count(&self) -> usize;
    fn item_size(&self) -> usize;
    /// The shape of one step.
    fn step_shape(&self) -> &[usize];
    /// Whether a sample is a sequence of steps, or a single step without that axis.
    fn is_sequence(&self) -> bool;
    /// The number of steps, if all samples have the same.
    fn fixed_steps(&self) -> Option<usize>;
    /// Appends each row's span, up to the first that has none.
    fn locate(&self, rows: &[usize], spans: &mut Vec<Span>) -> Result<()>;
    /// A hint that the span is about to be read.
    fn announce(&self, span: Span);
    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()>;
    /// The file that an error about the column should name.
    fn file(&self) -> Option<PathBuf>;

    fn step_bytes(&self) -> usize {
        self.step_shape().iter().product::<usize>() * self.item_size()
    }

    fn span_of(&self, row: usize) -> Result<Span> {
        let mut spans = Vec::new();
        self.locate(&[row], &mut spans)?;
        Ok(spans[0])
    }

    fn room_for(&self, span: Span) -> Result<Block> {
        Ok(Block {
            buffer: Buffer::on_heap(span.len * self.step_bytes())?,
            shape: self.shape(span.len),
        })
    }

    fn shape(&self, steps: usize) -> Vec<usize> {
        let leading = self.is_sequence().then_some(steps);
        leading
            .into_iter()
            .chain(self.step_shape().iter().copied())
            .collect()
    }
}
