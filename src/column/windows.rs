//! The column whose samples are windows within one or more series, or slices of such windows.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Gather, Slices, Slicing, Slots};
use crate::error::{Error, Result};
use crate::runtime::try_with_capacity;
use crate::source::{Span, Table};

/// As Python's `range`: `count` numbers from `first` on, `step` apart.
#[derive(Clone, Copy)]
pub struct Progression {
    pub first: usize,
    pub step: isize,
    pub count: usize,
}

impl Progression {
    fn at(self, position: usize) -> usize {
        (self.first).wrapping_add_signed(position as isize * self.step)
    }

    fn is_below(self, end: usize) -> bool {
        let last = self.first as i128 + (self.count as i128 - 1) * self.step as i128;
        self.count == 0 || (self.first < end && (0..end as i128).contains(&last))
    }
}

/// The row at which each window starts.
pub struct WindowGrid {
    length: usize,
    stride: usize,
    /// For each series that has a window, the number of its first one and that one's row.
    series: Vec<(usize, usize)>,
    count: usize,
    rows: usize,
}

impl WindowGrid {
    /// Series `n` runs from offset `n` to offset `n + 1`.
    pub fn new(offsets: &[i64], length: usize, stride: usize) -> Result<Self> {
        if length == 0 || stride == 0 {
            return Err(Error::Value("length and stride must be positive".into()));
        }
        if !offsets.is_sorted() || offsets.first() != Some(&0) {
            return Err(Error::Value("offsets must rise from 0".into()));
        }
        let (mut series, mut count) = (try_with_capacity(offsets.len())?, 0);
        for pair in offsets.windows(2) {
            if let Some(spare) = ((pair[1] - pair[0]) as usize).checked_sub(length) {
                series.push((count, pair[0] as usize));
                count += spare / stride + 1;
            }
        }
        Ok(Self {
            length,
            stride,
            series,
            count,
            rows: offsets[offsets.len() - 1] as usize,
        })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    fn start(&self, window: usize) -> usize {
        let after = self.series.partition_point(|&(first, _)| first <= window);
        let (first, row) = self.series[after - 1];
        row + (window - first) * self.stride
    }
}

pub struct Windows {
    values: Slices,
    grid: Arc<WindowGrid>,
    /// Which of the grid's windows are samples.
    chosen: Progression,
    /// Which of a window's rows a sample has.
    steps: Progression,
    /// False if a sample is one row, without the window's axis.
    is_sequence: bool,
}

impl Windows {
    pub fn new(
        table: Arc<Table>,
        grid: Arc<WindowGrid>,
        chosen: Progression,
        steps: Progression,
        is_sequence: bool,
    ) -> Result<Self> {
        let fits = grid.rows <= table.rows()
            && chosen.is_below(grid.count)
            && steps.is_below(grid.length)
            && (is_sequence || steps.count == 1);
        if !fits {
            return Err(Error::Value("the windows do not fit their array".into()));
        }
        Ok(Self {
            values: Slices::new(table, Slicing::Rows)?,
            grid,
            chosen,
            steps,
            is_sequence,
        })
    }

    fn single_rows(&self, spans: &[Span]) -> Vec<Span> {
        let mut rows = Vec::new();
        for span in spans {
            let steps = Progression {
                first: span.start,
                ..self.steps
            };
            rows.extend((0..span.len).map(|step| Span {
                start: steps.at(step),
                len: 1,
            }));
        }
        rows
    }

    /// Reads samples whose rows are not neighbours, row by row.
    fn read_stepping(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        let rows = self.single_rows(spans);
        match slots {
            _ if rows.is_empty() || self.step_bytes() == 0 => Ok(()),
            Slots::Packed { .. } => self.values.read(&rows, slots),
            Slots::Separate(slots) => {
                let each = (slots.iter_mut()).flat_map(|slot| slot.chunks_mut(self.step_bytes()));
                (self.values).read(&rows, Slots::Separate(&mut each.collect::<Vec<_>>()))
            }
        }
    }
}

impl Gather for Windows {
    fn count(&self) -> usize {
        self.chosen.count
    }

    fn item_size(&self) -> usize {
        self.values.item_size()
    }

    fn step_shape(&self) -> &[usize] {
        self.values.step_shape()
    }

    fn is_sequence(&self) -> bool {
        self.is_sequence
    }

    fn fixed_steps(&self) -> Option<usize> {
        Some(self.steps.count)
    }

    fn locate(&self, rows: &[usize], spans: &mut Vec<Span>) -> Result<()> {
        spans.extend(rows.iter().map(|&row| Span {
            start: self.grid.start(self.chosen.at(row)) + self.steps.first,
            len: self.steps.count,
        }));
        Ok(())
    }

    fn read_ahead(&self, rows: &[usize]) {
        let mut spans = Vec::new();
        let _ = self.locate(rows, &mut spans);
        let spans = match self.steps.step {
            1 => spans,
            _ => self.single_rows(&spans),
        };
        self.values.read_spans_ahead(|| spans);
    }

    fn prefetch(&self, span: Span) {
        self.values.prefetch(span);
    }

    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        match self.steps.step {
            1 => self.values.read(spans, slots),
            _ => self.read_stepping(spans, slots),
        }
    }

    fn is_plain_copy(&self) -> bool {
        self.values.is_plain_copy()
    }

    fn file(&self) -> Option<PathBuf> {
        self.values.file()
    }
}
