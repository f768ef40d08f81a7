//! Reads the rows of a shard that lies in a remote object. Its addresses are offsets into that.

use std::ops::Range;

use super::remote::RemoteObject;
use super::{Object, Shard};
use crate::error::Result;
use crate::runtime::try_resize;

/// Rows that lie farther apart than this are fetched one by one.
const MAX_GAP: usize = 16 << 10;
/// Bounds the buffer from which strided rows are picked.
const MAX_RUN_BYTES: usize = 2 << 20;

impl Shard {
    /// Cuts rows into runs that are each read at once: the first row, the count, and their bytes.
    fn runs(&self, row: usize, count: usize) -> impl Iterator<Item = (usize, usize, Range<usize>)> {
        let stride = self.row_stride.unsigned_abs();
        let step = if stride > self.row_bytes() + MAX_GAP {
            1
        } else {
            (MAX_RUN_BYTES / stride.max(1)).max(1)
        };
        let end = row + if self.row_bytes() == 0 { 0 } else { count };
        (row..end).step_by(step).map(move |first| {
            let count = step.min(end - first);
            (first, count, self.extent(first, count))
        })
    }

    /// A hint that the rows will be downloaded soon.
    pub(super) fn request(&self, object: &RemoteObject, row: usize, count: usize) {
        for (_, _, extent) in self.runs(row, count) {
            object.read_blocks_ahead(extent.start as u64..extent.end as u64);
        }
    }

    /// Fills `out` with `count` rows.
    pub(super) fn download(
        &self,
        object: &RemoteObject,
        row: usize,
        count: usize,
        mut out: &mut [u8],
    ) -> Result<()> {
        let mut buffer = Vec::new();
        for (first, count, extent) in self.runs(row, count) {
            let read = |bytes: &mut [u8]| {
                let result = object.read_for_batch(extent.start as u64, bytes);
                result.map_err(|error| error.in_file(object.name()))
            };
            let (rows, rest) = out.split_at_mut(count * self.row_bytes());
            if self.is_packed(count) {
                read(rows)?;
            } else {
                try_resize(&mut buffer, extent.len())?;
                read(&mut buffer)?;
                let start =
                    (buffer.as_ptr()).wrapping_add(self.address(first).addr() - extent.start);
                #[allow(unsafe_code)]
                // SAFETY: the buffer holds the rows' whole extent, and `start` is their first item.
                unsafe {
                    self.copy_from(start, count, rows);
                }
            }
            out = rest;
        }
        Ok(())
    }
}
