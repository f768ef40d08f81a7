//! The column whose samples are Arrow's lists or strings, which lie in chunks with offsets of their own.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Gather, Slices, Slicing, Slots};
use crate::error::{Error, Result};
use crate::runtime::prefetch;
use crate::source::{Span, Table};

pub struct Lists {
    /// The values of all chunks, one after the other.
    values: Slices,
    /// Shard `n` has the offsets of chunk `n`: one more than it has lists.
    offsets: Arc<Table>,
    /// How many lists there are up to each chunk's end.
    ends: Vec<usize>,
    /// What turns each chunk's offsets into rows of `values`.
    shifts: Vec<i64>,
}

impl Lists {
    pub fn new(values: Arc<Table>, offsets: Arc<Table>, shifts: Vec<i64>) -> Result<Self> {
        let shards = offsets.shards();
        let is_offsets = |shard: &crate::source::Shard| {
            shard.rows() > 0 && matches!(shard.row_bytes(), 4 | 8) && shard.contiguous().is_some()
        };
        if shards.len() != shifts.len() || !shards.iter().all(is_offsets) {
            return Err(Error::Value(
                "each chunk needs a shift, and a vector of int32 or int64 offsets".into(),
            ));
        }
        let ends = shards.iter().scan(0, |end, shard| {
            *end += shard.rows() - 1;
            Some(*end)
        });
        Ok(Self {
            ends: ends.collect(),
            values: Slices::new(values, Slicing::Rows)?,
            offsets,
            shifts,
        })
    }

    /// The span of the list that is at `position` in a chunk.
    fn span_in(&self, chunk: usize, position: usize) -> Result<Span> {
        let shard = &self.offsets.shards()[chunk];
        let bytes = shard.contiguous().unwrap_or_default();
        let bounds: [i64; 2] = if shard.row_bytes() == 4 {
            bytemuck::pod_read_unaligned::<[i32; 2]>(&bytes[4 * position..][..8]).map(i64::from)
        } else {
            bytemuck::pod_read_unaligned(&bytes[8 * position..][..16])
        };
        let [start, end] = bounds.map(|offset| offset.saturating_add(self.shifts[chunk]));
        if start < 0 || start > end || end as usize > self.values.count() {
            let [start, end] = bounds;
            return Err(Error::Value(format!(
                "the column is damaged: offsets {start} and {end} do not mark a part of its values"
            )));
        }
        Ok(Span {
            start: start as usize,
            len: (end - start) as usize,
        })
    }
}

impl Gather for Lists {
    fn count(&self) -> usize {
        self.ends[self.ends.len() - 1]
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
        let place = |&row: &usize| {
            let chunk = self.ends.partition_point(|&end| end <= row);
            let shard = &self.offsets.shards()[chunk];
            let position = row + (shard.rows() - 1) - self.ends[chunk];
            prefetch(shard.address(position));
            (row, chunk, position)
        };
        let places: Vec<_> = rows.iter().map(place).collect();
        let pairs = places.iter().map(|&(row, chunk, _)| Span {
            start: row + chunk,
            len: 2,
        });
        let locate = || {
            for &(_, chunk, position) in &places {
                spans.push(self.span_in(chunk, position)?);
            }
            Ok(())
        };
        #[allow(unsafe_code)]
        // SAFETY: the loop only borrows its vectors.
        unsafe {
            self.offsets.guard(pairs, locate)
        }
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.values.read_ahead_of(self, rows);
    }

    fn prefetch(&self, span: Span) {
        self.values.prefetch(span);
    }

    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        self.values.read(spans, slots)
    }

    fn file(&self) -> Option<PathBuf> {
        self.values.file()
    }
}
