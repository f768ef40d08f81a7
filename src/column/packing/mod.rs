//! Documents packed into rows of one length. A `Packing` says which pieces of them each row has.

mod best_fit;
mod concat;
mod fields;
mod offsets;

pub use best_fit::BestFit;
pub use concat::Concat;
pub use fields::{Numbering, PackedNumbers, PackedTokens};

use crate::error::Result;
use crate::source::Span;

pub trait Packing: Send + Sync {
    /// The number of rows.
    fn count(&self) -> usize;
    /// How many tokens a row has room for.
    fn length(&self) -> usize;
    /// Where the last document ends among the tokens.
    fn end(&self) -> usize;

    /// The pieces of documents in the rows. None is empty, and those of a row fit into it.
    fn pieces(&self, rows: &[usize]) -> Result<Pieces>;

    /// As `pieces`, but neighbours may be joined.
    fn runs(&self, rows: &[usize]) -> Result<Pieces> {
        self.pieces(rows)
    }
}

/// A list of spans of tokens for each of some rows.
#[derive(Default)]
pub struct Pieces {
    spans: Vec<Span>,
    ends: Vec<usize>,
}

impl Pieces {
    fn end_row(&mut self) {
        self.ends.push(self.spans.len());
    }

    fn by_row(&self) -> impl Iterator<Item = &[Span]> {
        (self.ends.iter()).scan(0, |start, &end| {
            Some(&self.spans[std::mem::replace(start, end)..end])
        })
    }
}
