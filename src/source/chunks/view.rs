//! A slice of a chunked array, and where its items lie in the chunks.

use std::ops::Range;
use std::sync::Arc;

use super::Chunks;
use crate::error::{Error, Result};

/// Where an axis is cut into chunks.
pub enum Cuts {
    Every(usize),
    /// Each chunk's start, and then the last one's end.
    At(Vec<usize>),
}

/// An axis of the stored array, of which a view has `count` positions, `step` apart.
pub struct Axis {
    pub length: usize,
    pub cuts: Cuts,
    pub first: usize,
    pub step: isize,
    pub count: usize,
    /// Its place among the view's axes, unless an integer index has removed it.
    pub shown_as: Option<usize>,
}

/// The positions along an axis that one chunk holds.
pub(super) struct Segment {
    pub chunk: usize,
    pub chunk_length: usize,
    /// The first position in the chunk.
    pub from: usize,
    /// The same among those that were asked for.
    pub to: usize,
    pub count: usize,
}

impl Axis {
    fn is_valid(&self) -> bool {
        let last = self.first as i128 + (self.count as i128 - 1) * self.step as i128;
        let is_inside = self.first < self.length && (0..self.length as i128).contains(&last);
        let is_covered = match &self.cuts {
            Cuts::Every(size) => *size > 0,
            Cuts::At(cuts) => {
                cuts.is_sorted() && (cuts.first(), cuts.last()) == (Some(&0), Some(&self.length))
            }
        };
        is_covered && self.step != 0 && (self.count == 0 || is_inside)
    }

    fn chunk_count(&self) -> usize {
        match &self.cuts {
            Cuts::Every(size) => self.length.div_ceil(*size),
            Cuts::At(cuts) => cuts.len() - 1,
        }
    }

    /// The number and the extent of the chunk that holds a position.
    #[inline]
    fn chunk_at(&self, position: usize) -> (usize, Range<usize>) {
        match &self.cuts {
            Cuts::Every(size) => {
                let number = position / size;
                (number, number * size..self.length.min((number + 1) * size))
            }
            Cuts::At(cuts) => {
                let number = cuts.partition_point(|&cut| cut <= position) - 1;
                (number, cuts[number]..cuts[number + 1])
            }
        }
    }

    /// Splits `count` of the view's positions, from `start` on, among the chunks.
    #[inline]
    pub(super) fn segments(&self, start: usize, count: usize) -> impl Iterator<Item = Segment> {
        assert!(start + count <= self.count);
        let mut to = 0;
        std::iter::from_fn(move || {
            (to < count).then(|| {
                let position = (self.first).wrapping_add_signed((start + to) as isize * self.step);
                let (chunk, extent) = self.chunk_at(position);
                let from = position - extent.start;
                let further = match self.step {
                    1 => extent.len() - 1 - from,
                    2.. => (extent.len() - 1 - from) / self.step.unsigned_abs(),
                    _ => from / self.step.unsigned_abs(),
                };
                let segment = Segment {
                    chunk,
                    chunk_length: extent.len(),
                    from,
                    to,
                    count: (further + 1).min(count - to),
                };
                to += segment.count;
                segment
            })
        })
    }
}

pub struct ChunkView {
    pub(super) chunks: Arc<Chunks>,
    /// Which of a chunk's buffers has the items.
    pub(super) buffer: usize,
    pub(super) rows: Axis,
    further_axes: Vec<Axis>,
    /// How many chunks lie side by side, with the same rows.
    pub(super) chunks_across: usize,
}

/// What one of the chunks that lie side by side holds of each row. All distances are in bytes.
#[derive(Clone)]
pub(super) struct Cell {
    /// The chunk's place among those.
    pub across: usize,
    pub stored_row: usize,
    pub from: usize,
    pub to: usize,
    /// How many bytes lie together on both sides.
    run: usize,
    /// The other axes, innermost first: a count, and its stride in the chunk and in the output.
    axes: Vec<(usize, isize, usize)>,
}

impl ChunkView {
    pub fn new(chunks: Arc<Chunks>, buffer: usize, mut axes: Vec<Axis>) -> Result<Self> {
        if axes.is_empty() || !axes.iter().all(Axis::is_valid) {
            return Err(Error::Value("the view does not fit its chunks".into()));
        }
        Ok(Self {
            chunks,
            buffer,
            rows: axes.remove(0),
            chunks_across: axes.iter().map(Axis::chunk_count).product(),
            further_axes: axes,
        })
    }

    pub(super) fn items_in_row(&self) -> usize {
        self.further_axes.iter().map(|axis| axis.count).product()
    }

    /// The cells of whole rows, or of the box that has a corner and a shape in the view's axes.
    pub(super) fn cells(&self, item_size: usize, part: Option<(&[usize], &[usize])>) -> Vec<Cell> {
        let mut cells = vec![Cell {
            across: 0,
            stored_row: item_size,
            from: 0,
            to: 0,
            run: item_size,
            axes: Vec::new(),
        }];
        let (mut out_stride, mut chunks_inside) = (item_size, 1);
        for axis in self.further_axes.iter().rev() {
            let (start, count) = match (part, axis.shown_as) {
                (Some((corner, shape)), Some(shown)) => (corner[shown], shape[shown]),
                _ => (0, axis.count),
            };
            let widen = |inner: &Cell, segment: &Segment| {
                let mut cell = inner.clone();
                let stride = inner.stored_row as isize * axis.step;
                cell.across += segment.chunk * chunks_inside;
                cell.stored_row *= segment.chunk_length;
                cell.from += segment.from * inner.stored_row;
                cell.to += segment.to * out_stride;
                if cell.is_packed(stride, out_stride) {
                    cell.run *= segment.count;
                } else if segment.count > 1 {
                    cell.axes.push((segment.count, stride, out_stride));
                }
                cell
            };
            let mut next = Vec::new();
            for segment in axis.segments(start, count) {
                next.extend(cells.iter().map(|inner| widen(inner, &segment)));
            }
            cells = next;
            out_stride *= count;
            chunks_inside *= axis.chunk_count();
        }
        cells
    }
}

impl Cell {
    /// Whether an axis with these strides only makes the run longer.
    #[inline]
    fn is_packed(&self, stride: isize, out_stride: usize) -> bool {
        self.axes.is_empty() && stride == self.run as isize && out_stride == self.run
    }

    /// Copies this cell of several rows, which `rows` describes as it would any other axis.
    /// Returns none if the chunk is too short.
    #[inline]
    pub(super) fn copy(
        &self,
        chunk: &[u8],
        from: usize,
        rows: (usize, isize, usize),
        out: &mut [u8],
    ) -> Option<()> {
        let (count, stride, out_stride) = rows;
        if self.is_packed(stride, out_stride) {
            return copy_runs(chunk, from, count * self.run, &[], out);
        }
        (0..count).try_for_each(|row| {
            let from = from.wrapping_add_signed(row as isize * stride);
            let out = &mut out[row * out_stride..];
            copy_runs(chunk, from, self.run, &self.axes, out)
        })
    }
}

fn copy_runs(
    chunk: &[u8],
    from: usize,
    run: usize,
    axes: &[(usize, isize, usize)],
    out: &mut [u8],
) -> Option<()> {
    let Some((&(count, stride, out_stride), inner)) = axes.split_last() else {
        out[..run].copy_from_slice(chunk.get(from..)?.get(..run)?);
        return Some(());
    };
    (0..count).try_for_each(|step| {
        let from = from.wrapping_add_signed(step as isize * stride);
        copy_runs(chunk, from, run, inner, &mut out[step * out_stride..])
    })
}
