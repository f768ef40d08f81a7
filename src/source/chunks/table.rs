//! Copies the rows of a batch chunk by chunk, so that it needs each chunk once, and one at a time.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use super::view::{Cell, ChunkView};
use crate::error::{Error, Result};
use crate::runtime::{CastBuffers, Conversion, prefetch, try_resize};
use crate::source::Span;

/// Views that hold a table's rows in turn.
pub struct ChunkedTable {
    views: Vec<ChunkView>,
    /// Each view's first row, and then the last one's end.
    starts: Vec<usize>,
    /// Each view's cells for whole rows.
    cells: Vec<Vec<Cell>>,
    row_shape: Vec<usize>,
    conversion: Conversion,
}

/// What one chunk holds of one sample.
struct Piece<'a> {
    /// The number of the view, and that of the chunk in it.
    chunk: (usize, usize),
    cell: &'a Cell,
    from: usize,
    rows: usize,
    slot: usize,
    to: usize,
}

impl ChunkedTable {
    pub fn new(
        views: Vec<ChunkView>,
        row_shape: Vec<usize>,
        conversion: Conversion,
    ) -> Result<Self> {
        let items: usize = row_shape.iter().product();
        if views.is_empty() || views.iter().any(|view| view.items_in_row() != items) {
            return Err(Error::Value(
                "an array needs shards whose rows have one size".into(),
            ));
        }
        let mut starts = vec![0];
        for view in &views {
            starts.push(starts[starts.len() - 1] + view.rows.count);
        }
        let cells = views
            .iter()
            .map(|view| view.cells(conversion.stored_size, None));
        Ok(Self {
            cells: cells.collect(),
            views,
            starts,
            row_shape,
            conversion,
        })
    }

    pub fn rows(&self) -> usize {
        self.starts[self.views.len()]
    }

    pub fn file_of(&self, row: usize) -> Option<PathBuf> {
        self.views[self.view_of(row)].chunks.path.clone()
    }

    pub fn stored_bytes(&self, shape: &[usize]) -> usize {
        shape.iter().product::<usize>() * self.conversion.stored_size
    }

    #[inline]
    fn view_of(&self, row: usize) -> usize {
        self.starts[1..self.views.len()].partition_point(|&start| start <= row)
    }

    /// The part of a span that each view holds: the view's number, and the table's rows.
    #[inline]
    fn parts(&self, span: Span) -> impl Iterator<Item = (usize, Span)> {
        let end = span.start + span.len;
        assert!(end <= self.rows());
        (self.view_of(span.start)..self.views.len()).map_while(move |view| {
            let start = self.starts[view].max(span.start);
            let len = self.starts[view + 1].min(end).checked_sub(start)?;
            Some((view, Span { start, len }))
        })
    }

    /// Fills each slot with the converted rows of its span.
    pub fn read_rows(&self, spans: &[Span], slots: &mut [&mut [u8]]) -> Result<()> {
        let row_bytes = self.stored_bytes(&self.row_shape);
        let mut pieces = Vec::with_capacity(spans.len());
        for (slot, &span) in spans.iter().enumerate() {
            for (view, rows) in self.parts(span) {
                let to = (slot, (rows.start - span.start) * row_bytes);
                self.add_pieces(view, rows, &self.cells[view], to, row_bytes, &mut pieces);
            }
        }
        self.convert(pieces, spans, slots, row_bytes, &self.row_shape)
    }

    /// Fills each slot with the converted box of `shape` at its corner. Both have all axes.
    pub fn read_boxes(
        &self,
        corners: &[Vec<usize>],
        shape: &[usize],
        slots: &mut [&mut [u8]],
    ) -> Result<()> {
        let (len, item_size) = (shape[0], self.conversion.stored_size);
        let row_bytes = self.stored_bytes(&shape[1..]);
        let starts = corners.iter().map(|corner| corner[0]);
        let spans: Vec<_> = starts.map(|start| Span { start, len }).collect();
        let (mut parts, mut pieces) = (Vec::new(), Vec::new());
        for (slot, (corner, &span)) in corners.iter().zip(&spans).enumerate() {
            for (view, rows) in self.parts(span) {
                let cells = self.views[view].cells(item_size, Some((corner, shape)));
                let to = (slot, (rows.start - span.start) * row_bytes);
                parts.push((view, rows, cells, to));
            }
        }
        for (view, rows, cells, to) in &parts {
            self.add_pieces(*view, *rows, cells, *to, row_bytes, &mut pieces);
        }
        self.convert(pieces, &spans, slots, row_bytes, shape)
    }

    #[inline]
    fn add_pieces<'a>(
        &self,
        number: usize,
        rows: Span,
        cells: &'a [Cell],
        (slot, to): (usize, usize),
        row_bytes: usize,
        pieces: &mut Vec<Piece<'a>>,
    ) {
        let (view, start) = (&self.views[number], rows.start - self.starts[number]);
        for segment in view.rows.segments(start, rows.len) {
            pieces.extend(cells.iter().map(|cell| Piece {
                chunk: (number, segment.chunk * view.chunks_across + cell.across),
                cell,
                from: segment.from * cell.stored_row + cell.from,
                rows: segment.count,
                slot,
                to: to + segment.to * row_bytes + cell.to,
            }));
        }
    }

    /// Normalization is broadcast against `shape`: that of a row, or of a whole box.
    fn convert(
        &self,
        pieces: Vec<Piece<'_>>,
        spans: &[Span],
        slots: &mut [&mut [u8]],
        row_bytes: usize,
        shape: &[usize],
    ) -> Result<()> {
        let conversion = &self.conversion;
        if conversion.is_identity() {
            return self.copy(pieces, slots, row_bytes);
        }
        let (mut staged, buffers) = (Vec::new(), &mut CastBuffers::default());
        let sizes = spans.iter().map(|span| span.len * row_bytes);
        try_resize(&mut staged, sizes.clone().sum())?;
        let mut rest = &mut staged[..];
        let mut stored: Vec<_> = (sizes.filter_map(|size| rest.split_off_mut(..size))).collect();
        self.copy(pieces, &mut stored, row_bytes)?;
        for ((span, stored), out) in spans.iter().zip(stored).zip(slots) {
            let load = |items: &mut [u8]| items.copy_from_slice(stored);
            (conversion.apply(out, shape, buffers, load))
                .map_err(|error| span.locate_error(error, || self.file_of(span.start)))?;
        }
        Ok(())
    }

    fn copy(
        &self,
        mut pieces: Vec<Piece<'_>>,
        slots: &mut [&mut [u8]],
        row_bytes: usize,
    ) -> Result<()> {
        pieces.sort_unstable_by_key(|piece| piece.chunk);
        // Threads that need the same chunks share the decoding: each skips what another is busy with.
        let mut skipped = Vec::new();
        for group in pieces.chunk_by(|a, b| a.chunk == b.chunk) {
            if !self.copy_from_chunk(group, slots, row_bytes, false)? {
                skipped.push(group);
            }
        }
        for group in skipped {
            self.copy_from_chunk(group, slots, row_bytes, true)?;
        }
        Ok(())
    }

    /// Returns whether the chunk was to be had.
    fn copy_from_chunk(
        &self,
        pieces: &[Piece<'_>],
        slots: &mut [&mut [u8]],
        row_bytes: usize,
        waits: bool,
    ) -> Result<bool> {
        let (view, number) = (&self.views[pieces[0].chunk.0], pieces[0].chunk.1);
        let Some(chunk) = view.chunks.get(number, waits)? else {
            return Ok(false);
        };
        let items = (*chunk[view.buffer]).as_ref();
        for piece in pieces {
            prefetch(items.as_ptr().wrapping_add(piece.from));
        }
        for piece in pieces {
            let stride = piece.cell.stored_row as isize * view.rows.step;
            let out = &mut slots[piece.slot][piece.to..];
            (piece.cell)
                .copy(items, piece.from, (piece.rows, stride, row_bytes), out)
                .ok_or_else(|| Error::Rewritten.in_any_file(view.chunks.path.clone()))?;
        }
        if view.buffer == 0 {
            let rows = pieces.iter().map(|piece| piece.rows).sum();
            view.chunks.rows_copied.fetch_add(rows, Relaxed);
        }
        Ok(true)
    }
}
