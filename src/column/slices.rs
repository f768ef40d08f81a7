//! The column whose samples are runs of a table's rows: single rows, windows or ragged sequences.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Gather, Slots};
use crate::error::{Error, Result};
use crate::runtime::{CACHE_LINE, CastBuffers, copy_sample, prefetch};
use crate::source::{ReadAhead, Span, Table};

/// How many samples ahead their memory is asked for, so that the cache misses overlap.
const PREFETCH_DISTANCE: usize = 12;
/// Beyond a sample's first lines the processor's own prefetcher takes over.
const PREFETCH_LINES: usize = 4;
const MAX_SHORT_ROW: usize = 1024;

pub enum Slicing {
    Rows,
    Windows {
        length: usize,
        stride: usize,
    },
    /// Sample `i` runs from offset `i` to offset `i + 1`. The offsets come out as `i64`.
    Ragged(Arc<Table>),
}

pub struct Slices {
    table: Arc<Table>,
    slicing: Slicing,
    read_ahead: ReadAhead,
}

impl Slices {
    pub fn new(table: Arc<Table>, slicing: Slicing) -> Result<Self> {
        match &slicing {
            Slicing::Windows { stride: 0, .. } => {
                Err(Error::Value("the stride must be positive".into()))
            }
            Slicing::Ragged(offsets)
                if offsets.item_size() != 8 || !offsets.row_shape().is_empty() =>
            {
                Err(Error::Value("offsets must be a vector of int64".into()))
            }
            _ => Ok(Self {
                table,
                slicing,
                read_ahead: ReadAhead::default(),
            }),
        }
    }

    /// Starts loading the rows of a column whose spans lie in this one's table.
    pub fn read_ahead_of(&self, column: &dyn Gather, rows: &[usize]) {
        self.read_spans_ahead(|| {
            let mut spans = Vec::new();
            // The read itself reports a row that cannot be located.
            let _ = column.locate(rows, &mut spans);
            spans
        });
    }

    /// Starts loading spans of the table. `locate` is called only if that may help.
    pub fn read_spans_ahead(&self, locate: impl FnOnce() -> Vec<Span>) {
        if self.table.is_remote() {
            self.table.request(&locate());
        } else if self.table.is_in_files() {
            self.read_ahead.request_early(&self.table, locate);
        }
    }

    fn locate_ragged(&self, offsets: &Table, rows: &[usize], spans: &mut Vec<Span>) -> Result<()> {
        for &row in rows {
            prefetch(offsets.address(row));
        }
        let pair = |&row: &usize| Span { start: row, len: 2 };
        let (plain, buffers) = (offsets.plain(), &mut CastBuffers::default());
        let locate = || {
            for row in rows {
                let mut bounds = [0i64; 2];
                match plain {
                    Some(bytes) => bounds = bytemuck::pod_read_unaligned(&bytes[8 * row..][..16]),
                    None => {
                        offsets.copy(pair(row), bytemuck::bytes_of_mut(&mut bounds), buffers)?;
                    }
                }
                let ([start, end], values) = (bounds, self.table.rows());
                if start < 0 || start > end || end as usize > values {
                    return Err(Error::Value(format!(
                        "offsets {start} and {end} do not mark a part of {values} values"
                    )));
                }
                spans.push(Span {
                    start: start as usize,
                    len: (end - start) as usize,
                });
            }
            Ok(())
        };
        #[allow(unsafe_code)]
        // SAFETY: the loop only borrows its vector and buffers.
        unsafe {
            offsets.guard(rows.iter().map(pair), locate)
        }
    }

    /// As `read`, but `convert` writes each sample's equal share of `out`. It gets the sample where
    /// it lies, or else in `scratch`, which has a sample's size. It must own nothing, as for `copy`.
    pub fn read_through(
        &self,
        spans: &[Span],
        out: &mut [u8],
        scratch: &mut [u8],
        convert: impl Fn(&[u8], &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let table = &*self.table;
        let slots = out.chunks_exact_mut((out.len() / spans.len().max(1)).max(1));
        self.guarded(spans, |buffers| {
            for (span, slot) in self.prefetching(spans).zip(slots) {
                if let Some(rows) = table.in_place(span) {
                    convert(rows, slot)?;
                } else {
                    table.copy(span, scratch, buffers)?;
                    convert(scratch, slot)?;
                }
            }
            Ok(())
        })
    }

    /// Runs `copy`, which reads the spans and only borrows, with read-ahead and the files' checks.
    fn guarded(
        &self,
        spans: &[Span],
        copy: impl FnOnce(&mut CastBuffers) -> Result<()>,
    ) -> Result<()> {
        let buffers = &mut CastBuffers::default();
        #[allow(unsafe_code)]
        // SAFETY: `copy` only borrows its slots and buffers.
        let copy = || unsafe { self.table.guard(spans.iter().copied(), || copy(buffers)) };
        if !self.table.is_in_files() {
            return copy();
        }
        self.read_ahead.around(&self.table, spans, copy)?;
        self.table.check_unchanged(spans.iter().copied())
    }

    /// May be abandoned at any read of the table, so it must own nothing that has a destructor.
    fn copy(&self, spans: &[Span], slots: Slots<'_, '_>, buffers: &mut CastBuffers) -> Result<()> {
        match (slots, self.table.plain()) {
            // Labels and tokens, for which a call to memcpy would cost more than the copy.
            (Slots::Packed { bytes, .. }, Some(items))
                if self.step_bytes() * spans.len() == bytes.len()
                    && matches!(self.step_bytes(), 1 | 2 | 4 | 8) =>
            {
                match self.step_bytes() {
                    1 => copy_items::<1>(items, spans, bytes),
                    2 => copy_items::<2>(items, spans, bytes),
                    4 => copy_items::<4>(items, spans, bytes),
                    _ => copy_items::<8>(items, spans, bytes),
                }
            }
            (Slots::Packed { bytes, .. }, Some(rows))
                if bytes.len() <= MAX_SHORT_ROW * spans.len() =>
            {
                copy_short_rows(rows, self.step_bytes(), spans, bytes);
            }
            (Slots::Packed { bytes, past_cache }, _) => {
                let slots = bytes.chunks_exact_mut(bytes.len() / spans.len());
                self.copy_each(spans, slots, past_cache, buffers)?;
            }
            (Slots::Separate(slots), _) => {
                self.copy_each(
                    spans,
                    slots.iter_mut().map(|slot| &mut **slot),
                    false,
                    buffers,
                )?;
            }
        }
        Ok(())
    }

    /// The spans, each given out once the start of a later one has been asked for.
    #[inline]
    fn prefetching(&self, spans: &[Span]) -> impl Iterator<Item = Span> {
        let (table, plain) = (&*self.table, self.table.plain());
        let row_bytes = table.stored_row_bytes();
        let prefetch_span = move |span: &Span| {
            let start = plain.map_or_else(
                || table.address(span.start),
                |rows| rows.as_ptr().wrapping_add(span.start * row_bytes),
            );
            let lines = (span.len * row_bytes)
                .div_ceil(CACHE_LINE)
                .min(PREFETCH_LINES);
            (0..lines).for_each(|line| prefetch(start.wrapping_add(line * CACHE_LINE)));
        };
        let mut upcoming = spans.iter();
        upcoming
            .by_ref()
            .take(PREFETCH_DISTANCE)
            .for_each(prefetch_span);
        (spans.iter().copied())
            .inspect(move |_| upcoming.next().into_iter().for_each(prefetch_span))
    }

    fn copy_each<'a>(
        &self,
        spans: &[Span],
        slots: impl Iterator<Item = &'a mut [u8]>,
        past_cache: bool,
        buffers: &mut CastBuffers,
    ) -> Result<()> {
        let (table, plain, step_bytes) = (&*self.table, self.table.plain(), self.step_bytes());
        for (span, out) in self.prefetching(spans).zip(slots) {
            match plain {
                Some(rows) => copy_sample(
                    &rows[span.start * step_bytes..][..out.len()],
                    out,
                    past_cache,
                ),
                None => table.copy(span, out, buffers)?,
            }
        }
        Ok(())
    }
}

/// Short rows wait on memory, and the fewer instructions each takes, the more of those waits overlap.
fn copy_short_rows(rows: &[u8], step_bytes: usize, spans: &[Span], out: &mut [u8]) {
    let slot_bytes = out.len() / spans.len();
    // The processor fetches a line's neighbour by itself.
    let prefetch_span = |span: &Span| {
        let start = rows.as_ptr().wrapping_add(span.start * step_bytes);
        prefetch(start);
        prefetch(start.wrapping_add((2 * CACHE_LINE).min(slot_bytes - 1)));
    };
    let mut upcoming = spans.iter();
    upcoming
        .by_ref()
        .take(PREFETCH_DISTANCE)
        .for_each(prefetch_span);
    for (span, out) in spans.iter().zip(out.chunks_exact_mut(slot_bytes)) {
        if let Some(span) = upcoming.next() {
            prefetch_span(span);
        }
        out.copy_from_slice(&rows[span.start * step_bytes..][..slot_bytes]);
    }
}

fn copy_items<const N: usize>(items: &[u8], spans: &[Span], out: &mut [u8]) {
    let items = items.as_chunks::<N>().0;
    for (span, out) in spans.iter().zip(out.as_chunks_mut::<N>().0) {
        *out = items[span.start];
    }
}

impl Gather for Slices {
    fn count(&self) -> usize {
        let rows = self.table.rows();
        match &self.slicing {
            Slicing::Rows => rows,
            Slicing::Windows { length, stride } => rows
                .checked_sub(*length)
                .map_or(0, |spare| spare / stride + 1),
            Slicing::Ragged(offsets) => offsets.rows().saturating_sub(1),
        }
    }

    fn item_size(&self) -> usize {
        self.table.item_size()
    }

    fn step_shape(&self) -> &[usize] {
        self.table.row_shape()
    }

    fn is_sequence(&self) -> bool {
        !matches!(self.slicing, Slicing::Rows)
    }

    fn fixed_steps(&self) -> Option<usize> {
        match &self.slicing {
            Slicing::Rows => Some(1),
            Slicing::Windows { length, .. } => Some(*length),
            Slicing::Ragged(_) => None,
        }
    }

    fn locate(&self, rows: &[usize], spans: &mut Vec<Span>) -> Result<()> {
        let (len, stride) = match self.slicing {
            Slicing::Rows => (1, 1),
            Slicing::Windows { length, stride } => (length, stride),
            Slicing::Ragged(ref offsets) => return self.locate_ragged(offsets, rows, spans),
        };
        spans.extend(rows.iter().map(|row| Span {
            start: row * stride,
            len,
        }));
        Ok(())
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.read_ahead_of(self, rows);
    }

    fn prefetch(&self, span: Span) {
        let start = self.table.address(span.start);
        let bytes = span.len * self.table.stored_row_bytes();
        for offset in (0..bytes.min(MAX_SHORT_ROW)).step_by(CACHE_LINE) {
            prefetch(start.wrapping_add(offset));
        }
    }

    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        match self.table.chunks() {
            Some(chunks) => chunks.read_rows(spans, &mut slots.into_each(spans.len()))?,
            None => self.guarded(spans, |buffers| self.copy(spans, slots, buffers))?,
        }
        match &self.slicing {
            Slicing::Ragged(offsets) => offsets.check_unchanged(
                [Span {
                    start: 0,
                    len: offsets.rows(),
                }]
                .into_iter(),
            ),
            _ => Ok(()),
        }
    }

    fn as_slices(&self) -> Option<&Slices> {
        Some(self)
    }

    fn is_plain_copy(&self) -> bool {
        self.table.chunks().is_none()
    }

    fn file(&self) -> Option<PathBuf> {
        self.table.file()
    }
}
