//! A box within a table, which is read without touching the memory around it.

// The memory belongs to NumPy or to a mapped file, so it is reached through raw pointers.
#![allow(unsafe_code)]

use std::ops::Range;

use super::strided::copy_items;
use super::{Shard, Span, Table};
use crate::error::{Error, Result};
use crate::runtime::{CACHE_LINE, CastBuffers, copy_runs, page_size, prefetch_far};

/// How many runs ahead their memory is asked for. They lie too far apart for the processor to guess.
const PREFETCH_DISTANCE: usize = 16;
/// Within a longer run the processor's own prefetcher takes over.
const MAX_PREFETCHED_BYTES: usize = 1024;

pub struct Region<'a> {
    table: &'a Table,
    rows: Span,
    shape: &'a [usize],
    parts: Vec<Part<'a>>,
}

/// What one shard holds of a region.
struct Part<'a> {
    shard: &'a Shard,
    rows: Range<usize>,
    /// Where each run of neighbouring bytes starts, counted from the start of its row.
    runs: Vec<isize>,
    run_bytes: usize,
}

impl<'a> Region<'a> {
    /// The box of `shape`, which is not empty, at `corner`. Both have all axes of the table.
    pub fn new(table: &'a Table, corner: &[usize], shape: &'a [usize]) -> Result<Self> {
        let whole = table.row_shape();
        let is_inside = |axis: usize| corner[axis + 1] + shape[axis + 1] <= whole[axis];
        assert!(corner[0] + shape[0] <= table.rows() && (0..whole.len()).all(is_inside));
        let rows = Span {
            start: corner[0],
            len: shape[0],
        };
        let mut parts = Vec::new();
        table.for_each_part(rows, |shard, row, count| {
            if count > 0 {
                parts.push(Part::new(table, shard, row..row + count, corner, shape));
            }
        });
        let parts = parts.into_iter().collect::<Option<_>>();
        Ok(Self {
            table,
            rows,
            shape,
            parts: parts.ok_or_else(|| Error::Value("bits cannot be cut into patches".into()))?,
        })
    }

    /// The table's rows that the region crosses.
    pub fn rows(&self) -> Span {
        self.rows
    }

    /// Fills `out` with the converted items.
    pub fn read(&self, out: &mut [u8], past_cache: bool) -> Result<()> {
        // A conversion reads the items again.
        let past_cache = past_cache && self.table.conversion().is_identity();
        let buffers = &mut CastBuffers::default();
        let load = |mut stored: &mut [u8]| {
            for part in &self.parts {
                let bytes = part.rows.len() * part.runs.len() * part.run_bytes;
                let own;
                (own, stored) = stored.split_at_mut(bytes);
                part.copy(own, past_cache);
            }
        };
        let copy = || {
            (self.table.conversion())
                .apply(out, self.shape, buffers, load)
                .map_err(|error| self.table.locate_error(error, self.rows))
        };
        // SAFETY: `copy` only borrows its parts and buffers.
        unsafe { self.table.guard([self.rows].into_iter(), copy) }
    }

    /// Appends ranges of addresses whose pages are those that the region has in files.
    pub(super) fn add_extents(&self, extents: &mut Vec<Range<usize>>) {
        for part in self.parts.iter().filter(|part| part.shard.is_in_file()) {
            if let Some(mapping) = part.shard.mapping() {
                mapping.stream(false);
            }
            let row_start = |row| part.shard.address(row).addr();
            let (first, last) = (row_start(part.rows.start), row_start(part.rows.end - 1));
            // Rows this close skip no page, as in Fortran order, where each item is a run.
            if first.abs_diff(last) <= (part.rows.len() - 1) * page_size() {
                extents.extend(part.runs.iter().map(|&run| {
                    let [low, high] = [first.min(last), first.max(last)];
                    low.wrapping_add_signed(run)..high.wrapping_add_signed(run) + part.run_bytes
                }));
            } else {
                let starts = part.addresses().map(<*const u8>::addr);
                extents.extend(starts.map(|start| start..start + part.run_bytes));
            }
        }
    }
}

impl<'a> Part<'a> {
    /// None if the shard's items have no addresses of their own.
    fn new(
        table: &Table,
        shard: &'a Shard,
        rows: Range<usize>,
        corner: &[usize],
        shape: &[usize],
    ) -> Option<Self> {
        let item_size = table.conversion().stored_size;
        let (mut runs, mut run_bytes, mut step_bytes) = (vec![0], item_size, item_size);
        let mut corner_byte = 0;
        for (axis, &whole) in table.row_shape().iter().enumerate().rev() {
            let length = shape[axis + 1];
            if length > 1 {
                let stride = shard.offset_in_row(step_bytes)?;
                if runs.len() == 1 && stride == run_bytes as isize {
                    run_bytes *= length;
                } else {
                    let step = |step| runs.iter().map(move |run| run + step * stride);
                    runs = (0..length as isize).flat_map(step).collect();
                }
            }
            corner_byte += corner[axis + 1] * step_bytes;
            step_bytes *= whole;
        }
        let first = shard.offset_in_row(corner_byte)?;
        for run in &mut runs {
            *run += first;
        }
        Some(Self {
            shard,
            rows,
            runs,
            run_bytes,
        })
    }

    /// Where each run starts, in the order of the output.
    fn addresses(&self) -> impl Iterator<Item = *const u8> {
        self.rows.clone().flat_map(|row| {
            let start = self.shard.address(row);
            self.runs.iter().map(move |&run| start.wrapping_offset(run))
        })
    }

    fn copy(&self, out: &mut [u8], past_cache: bool) {
        // SAFETY: `Region::new` has checked that all runs lie inside the shard.
        unsafe {
            match self.run_bytes {
                1 => copy_items::<1>(self.addresses(), out),
                2 => copy_items::<2>(self.addresses(), out),
                4 => copy_items::<4>(self.addresses(), out),
                8 => copy_items::<8>(self.addresses(), out),
                bytes => {
                    let prefetched = bytes.min(MAX_PREFETCHED_BYTES);
                    let mut upcoming = self.addresses().skip(PREFETCH_DISTANCE);
                    let runs = self.addresses().map(|from| {
                        if let Some(next) = upcoming.next() {
                            for offset in (0..prefetched).step_by(CACHE_LINE) {
                                prefetch_far(next.wrapping_add(offset));
                            }
                        }
                        std::slice::from_raw_parts(from, bytes)
                    });
                    copy_runs(runs, bytes, out, past_cache);
                }
            }
        }
    }
}
