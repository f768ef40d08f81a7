//! The columns of packed rows. In these a span's start is the number of a row.

use std::path::PathBuf;
use std::sync::Arc;

use super::Packing;
use crate::column::{Gather, Slices, Slicing, Slots};
use crate::error::{Error, Result};
use crate::runtime::simd::vectorised;
use crate::source::{Span, Table};

/// The methods by which a column's samples are the rows of its `packing`.
macro_rules! rows_of_packing {
    () => {
        fn count(&self) -> usize {
            self.packing.count()
        }

        fn is_sequence(&self) -> bool {
            true
        }

        fn fixed_steps(&self) -> Option<usize> {
            Some(self.packing.length())
        }

        fn locate(&self, rows: &[usize], spans: &mut Vec<Span>) -> Result<()> {
            let len = self.packing.length();
            spans.extend(rows.iter().map(|&start| Span { start, len }));
            Ok(())
        }
    };
}

fn rows_of(spans: &[Span]) -> Vec<usize> {
    spans.iter().map(|span| span.start).collect()
}

/// Splits off the start of a slot. A slot is shorter than its row if padding truncates it.
#[allow(clippy::mut_mut)]
fn take_front<'a, T>(slot: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    let count = count.min(slot.len());
    slot.split_off_mut(..count).unwrap_or_default()
}

pub struct PackedTokens {
    packing: Arc<dyn Packing>,
    values: Slices,
    /// One item.
    padding: Vec<u8>,
}

impl PackedTokens {
    pub fn new(packing: Arc<dyn Packing>, values: Arc<Table>, padding: Vec<u8>) -> Result<Self> {
        if packing.end() > values.rows() || padding.len() != values.item_size() {
            return Err(Error::Value(
                "the offsets or the padding do not fit the tokens".into(),
            ));
        }
        Ok(Self {
            packing,
            values: Slices::new(values, Slicing::Rows)?,
            padding,
        })
    }
}

impl Gather for PackedTokens {
    rows_of_packing!();

    fn item_size(&self) -> usize {
        self.values.item_size()
    }

    fn step_shape(&self) -> &[usize] {
        self.values.step_shape()
    }

    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        let step_bytes = self.step_bytes();
        if step_bytes == 0 {
            return Ok(());
        }
        let runs = self.packing.runs(&rows_of(spans))?;
        let mut sources = Vec::with_capacity(runs.spans.len());
        let mut targets = Vec::with_capacity(runs.spans.len());
        for (row, mut slot) in runs.by_row().zip(slots.into_each(spans.len())) {
            for &Span { start, len } in row {
                let target = take_front(&mut slot, len * step_bytes);
                let len = target.len() / step_bytes;
                sources.push(Span { start, len });
                targets.push(target);
            }
            for item in slot.chunks_exact_mut(self.padding.len()) {
                item.copy_from_slice(&self.padding);
            }
        }
        self.values.read(&sources, Slots::Separate(&mut targets))
    }

    fn read_ahead(&self, rows: &[usize]) {
        // The read itself reports a row that cannot be located.
        let locate = || self.packing.runs(rows).unwrap_or_default().spans;
        self.values.read_spans_ahead(locate);
    }

    fn is_plain_copy(&self) -> bool {
        self.values.is_plain_copy()
    }

    fn file(&self) -> Option<PathBuf> {
        self.values.file()
    }
}

#[derive(Clone, Copy)]
pub enum Numbering {
    /// The tokens of each piece, from 0.
    Positions,
    /// The pieces of each row, from 1.
    Segments,
}

/// An `i64` for each token, and 0 on padding.
pub struct PackedNumbers {
    pub packing: Arc<dyn Packing>,
    pub numbering: Numbering,
}

impl Gather for PackedNumbers {
    rows_of_packing!();

    fn item_size(&self) -> usize {
        size_of::<i64>()
    }

    fn step_shape(&self) -> &[usize] {
        &[]
    }

    fn is_plain_copy(&self) -> bool {
        true
    }

    #[allow(clippy::inline_always)]
    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        let pieces = self.packing.pieces(&rows_of(spans))?;
        vectorised(
            #[inline(always)]
            || {
                for (row, slot) in pieces.by_row().zip(slots.into_each(spans.len())) {
                    let mut slot = slot.as_chunks_mut().0;
                    for (segment, piece) in (1i64..).zip(row) {
                        let items = take_front(&mut slot, piece.len).iter_mut();
                        match self.numbering {
                            Numbering::Positions => {
                                for (position, item) in items.enumerate() {
                                    *item = (position as i64).to_ne_bytes();
                                }
                            }
                            Numbering::Segments => {
                                for item in items {
                                    *item = segment.to_ne_bytes();
                                }
                            }
                        }
                    }
                    slot.as_flattened_mut().fill(0);
                }
            },
        );
        Ok(())
    }
}
