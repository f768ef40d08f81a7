//! The kind of column that is copied in bulk.

use std::path::PathBuf;

use super::Slices;
use crate::error::Result;
use crate::runtime::Block;
use crate::source::Span;

/// Where spans are to be copied.
pub enum Slots<'a, 'b> {
    /// One after the other, all of one size, which is not zero.
    Packed {
        bytes: &'a mut [u8],
        past_cache: bool,
    },
    Separate(&'a mut [&'b mut [u8]]),
}

impl<'a> Slots<'a, '_> {
    /// The slot of each of `count` spans.
    pub fn into_each(self, count: usize) -> Vec<&'a mut [u8]> {
        match self {
            Self::Packed { bytes, .. } => bytes.chunks_exact_mut(bytes.len() / count).collect(),
            Self::Separate(slots) => slots.iter_mut().map(|slot| &mut **slot).collect(),
        }
    }
}

/// A column whose samples have a known size and are copied in bulk. A sample is one or more steps,
/// such as the tokens of a sequence, and a `Span` says which. By default, sample `i` is step `i`.
pub trait Gather: Send + Sync {
    fn count(&self) -> usize;
    fn item_size(&self) -> usize;
    /// The shape of one step.
    fn step_shape(&self) -> &[usize];
    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()>;

    /// Whether a sample is a sequence of steps, or a single step without that axis.
    fn is_sequence(&self) -> bool {
        false
    }

    /// The number of steps, if all samples have the same.
    fn fixed_steps(&self) -> Option<usize> {
        Some(1)
    }

    /// Appends each row's span, up to the first that has none.
    fn locate(&self, rows: &[usize], spans: &mut Vec<Span>) -> Result<()> {
        spans.extend(rows.iter().map(|&start| Span { start, len: 1 }));
        Ok(())
    }

    /// A hint that the rows will be read one by one, so that the disk can start on all of them.
    fn read_ahead(&self, _rows: &[usize]) {}

    /// A hint to the processor that the span is about to be read.
    fn prefetch(&self, _span: Span) {}

    /// Whether `read` only copies from memory or mapped files, so that a call costs little and
    /// never waits for the GIL or a decoder.
    fn is_plain_copy(&self) -> bool {
        false
    }

    /// The file that an error about the column should name.
    fn file(&self) -> Option<PathBuf> {
        None
    }

    /// The column as runs of a table's rows, if it is that.
    fn as_slices(&self) -> Option<&Slices> {
        None
    }

    fn step_bytes(&self) -> usize {
        self.step_shape().iter().product::<usize>() * self.item_size()
    }

    fn span_of(&self, row: usize) -> Result<Span> {
        let mut spans = Vec::new();
        self.locate(&[row], &mut spans)?;
        Ok(spans[0])
    }

    fn block_for(&self, span: Span) -> Result<Block> {
        Block::on_heap(self.shape(span.len), self.item_size())
    }

    /// One sample, in a block of its own.
    fn read_row(&self, row: usize) -> Result<Block> {
        let span = self.span_of(row)?;
        let mut block = self.block_for(span)?;
        self.read(&[span], Slots::Separate(&mut [&mut block.buffer]))?;
        Ok(block)
    }

    fn shape(&self, steps: usize) -> Vec<usize> {
        let leading = self.is_sequence().then_some(steps);
        leading
            .into_iter()
            .chain(self.step_shape().iter().copied())
            .collect()
    }
}
