//! Best-fit decreasing: from the longest piece down, each goes into the fullest row that has room.
//!
//! A pickle holds no plan, and saved loader states count rows, so the result must never change.

use std::collections::BTreeMap;

use super::offsets::Offsets;
use super::{Packing, Pieces};
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, prefetch, try_collect, try_with_capacity};
use crate::source::{Span, Table};

const PIECES_BETWEEN_INTERRUPTS: usize = 1 << 20;

pub struct BestFit {
    format: PieceFormat,
    /// Row by row.
    pieces: Vec<u64>,
    /// Where each row starts in `pieces`, and where the last one ends.
    bounds: Vec<u32>,
    end: usize,
}

/// A piece in one word: the room that it leaves in an empty row, and below that its start.
/// Such words sort by falling length, and then in the order of the documents.
#[derive(Clone, Copy)]
struct PieceFormat {
    length: usize,
    start_bits: u32,
}

impl PieceFormat {
    fn encode(self, start: usize, len: usize) -> u64 {
        (((self.length - len) as u64) << self.start_bits) | start as u64
    }

    fn decode(self, piece: u64) -> Span {
        Span {
            start: (piece & ((1 << self.start_bits) - 1)) as usize,
            len: self.length - (piece >> self.start_bits) as usize,
        }
    }
}

impl BestFit {
    /// `length` is positive.
    pub fn new(offsets: &Table, length: usize, interrupt: Interrupt<'_>) -> Result<Self> {
        let format = PieceFormat {
            length,
            start_bits: (length as u64).leading_zeros(),
        };
        let (mut sorted, end) = cut(offsets, format)?;
        interrupt()?;
        sorted.sort_unstable();
        let (row_of, mut rows) = assign(&sorted, format, interrupt)?;

        // Rows follow the documents of their first pieces, or an epoch in order would go by length.
        let mut order =
            try_collect((rows.iter().enumerate()).map(|(row, each)| (each.start, row)))?;
        order.sort_unstable();
        let (mut bounds, mut total) = (try_with_capacity(rows.len() + 1)?, 0);
        for (_, row) in order {
            bounds.push(total);
            // From here on, this is where the row's next piece goes.
            total += std::mem::replace(&mut rows[row].pieces, total);
        }
        bounds.push(total);
        interrupt()?;
        let mut pieces = try_collect(std::iter::repeat_n(0, sorted.len()))?;
        for (piece, row) in sorted.into_iter().zip(row_of) {
            let next = &mut rows[row as usize].pieces;
            pieces[*next as usize] = piece;
            *next += 1;
        }
        Ok(Self {
            format,
            pieces,
            bounds,
            end,
        })
    }
}

/// The documents as pieces of at most a row, and where the last one ends.
fn cut(offsets: &Table, format: PieceFormat) -> Result<(Vec<u64>, usize)> {
    let (mut pieces, mut end, length) = (Vec::new(), 0, format.length);
    let read = |offsets: &mut Offsets<'_>| {
        let (documents, tokens) = (offsets.documents(), offsets.span(0, offsets.documents())?);
        end = tokens.start + tokens.len;
        let most = documents + tokens.len / length;
        if u32::try_from(most).is_err() || end >> format.start_bits > 0 {
            return Err(Error::Value(format!(
                "best_fit cannot plan {documents} documents of {end} tokens in rows of {length}. \
                 Pack them in parts, or use strategy='concat'"
            )));
        }
        pieces = try_with_capacity(most)?;
        for document in 0..documents {
            let Span { start, len } = offsets.span(document, document + 1)?;
            if start + len > end {
                return Err(offsets.disorder(document));
            }
            let piece = |done| format.encode(start + done, length.min(len - done));
            pieces.extend((0..len).step_by(length).map(piece));
        }
        Ok(())
    };
    #[allow(unsafe_code)]
    // SAFETY: `read` only borrows its vector.
    unsafe { Offsets::with(offsets, read) }?;
    Ok((pieces, end))
}

struct Row {
    /// Where its first piece starts.
    start: usize,
    pieces: u32,
    /// Links the rows that have the same room. The last of them links to itself.
    next: u32,
}

/// Each piece's row, and the rows.
fn assign(
    sorted: &[u64],
    format: PieceFormat,
    interrupt: Interrupt<'_>,
) -> Result<(Vec<u32>, Vec<Row>)> {
    let mut row_of = try_with_capacity(sorted.len())?;
    // The pages that no row comes to use are never touched.
    let mut rows: Vec<Row> = try_with_capacity(sorted.len())?;
    let mut first_with_room = BTreeMap::<usize, u32>::new();
    for (number, &piece) in sorted.iter().enumerate() {
        if number % PIECES_BETWEEN_INTERRUPTS == 0 {
            interrupt()?;
        }
        let Span { start, len } = format.decode(piece);
        let (row, room) = if let Some((&room, first)) = first_with_room.range_mut(len..).next() {
            let row = std::mem::replace(first, rows[*first as usize].next);
            if row == *first {
                first_with_room.remove(&room);
            }
            (row, room)
        } else {
            let (pieces, next) = (0, 0);
            rows.push(Row {
                start,
                pieces,
                next,
            });
            (rows.len() as u32 - 1, format.length)
        };
        row_of.push(row);
        rows[row as usize].pieces += 1;
        if room > len {
            rows[row as usize].next = first_with_room.insert(room - len, row).unwrap_or(row);
        }
    }
    Ok((row_of, rows))
}

impl Packing for BestFit {
    fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    fn length(&self) -> usize {
        self.format.length
    }

    fn end(&self) -> usize {
        self.end
    }

    fn pieces(&self, rows: &[usize]) -> Result<Pieces> {
        let of_row =
            |row: usize| &self.pieces[self.bounds[row] as usize..self.bounds[row + 1] as usize];
        for &row in rows {
            prefetch(of_row(row).as_ptr());
        }
        let mut pieces = Pieces::default();
        for &row in rows {
            (pieces.spans).extend(of_row(row).iter().map(|&piece| self.format.decode(piece)));
            pieces.end_row();
        }
        Ok(pieces)
    }
}
