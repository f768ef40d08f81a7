//! Documents end to end, cut wherever a row ends. Nothing is planned, and nothing is held.

use std::sync::Arc;

use super::offsets::Offsets;
use super::{Packing, Pieces};
use crate::error::Result;
use crate::source::{Span, Table};

pub struct Concat {
    offsets: Arc<Table>,
    tokens: Span,
    length: usize,
}

impl Concat {
    /// `length` is positive.
    pub fn new(offsets: Arc<Table>, length: usize) -> Result<Self> {
        let mut tokens = Span { start: 0, len: 0 };
        let read = |offsets: &mut Offsets<'_>| {
            tokens = offsets.span(0, offsets.documents())?;
            Ok(())
        };
        #[allow(unsafe_code)]
        // SAFETY: `read` owns nothing.
        unsafe { Offsets::with(&offsets, read) }?;
        Ok(Self {
            offsets,
            tokens,
            length,
        })
    }

    fn span_of(&self, row: usize) -> Span {
        Span {
            start: self.tokens.start + row * self.length,
            len: self.length.min(self.tokens.len - row * self.length),
        }
    }

    /// Sets `found`, which starts as zeros, to the document of each row's first token.
    /// The binary searches go in step, so that their cache misses overlap.
    fn search(&self, offsets: &mut Offsets<'_>, rows: &[usize], found: &mut [usize]) -> Result<()> {
        let mut left = offsets.documents();
        while left > 1 {
            let half = left / 2;
            left -= half;
            for (document, &row) in found.iter_mut().zip(rows) {
                let is_later = offsets.at(*document + half)? <= self.span_of(row).start;
                *document += half * usize::from(is_later);
                offsets.prefetch(*document + left / 2);
            }
        }
        Ok(())
    }
}

impl Packing for Concat {
    fn count(&self) -> usize {
        self.tokens.len.div_ceil(self.length)
    }

    fn length(&self) -> usize {
        self.length
    }

    fn end(&self) -> usize {
        self.tokens.start + self.tokens.len
    }

    fn pieces(&self, rows: &[usize]) -> Result<Pieces> {
        let (mut pieces, mut firsts) = (Pieces::default(), vec![0; rows.len()]);
        let read = |offsets: &mut Offsets<'_>| {
            self.search(offsets, rows, &mut firsts)?;
            for (&row, &first) in rows.iter().zip(&firsts) {
                let Span { mut start, len } = self.span_of(row);
                let (end, mut document) = (start + len, first);
                while start < end {
                    let whole = offsets.span(document, document + 1)?;
                    let stop = end.min(whole.start + whole.len);
                    if stop > start {
                        let len = stop - start;
                        pieces.spans.push(Span { start, len });
                        start = stop;
                    }
                    document += 1;
                }
                pieces.end_row();
            }
            Ok(())
        };
        #[allow(unsafe_code)]
        // SAFETY: `read` only borrows its vectors.
        unsafe { Offsets::with(&self.offsets, read) }?;
        Ok(pieces)
    }

    fn runs(&self, rows: &[usize]) -> Result<Pieces> {
        Ok(Pieces {
            spans: rows.iter().map(|&row| self.span_of(row)).collect(),
            ends: (1..=rows.len()).collect(),
        })
    }
}
