//! Stacking and padding of samples that already lie in memory.

mod pad;
mod problem;
mod stack;

pub use pad::{Padding, pad};
pub use problem::Problem;
pub use stack::stack;

use crate::error::Result;
use crate::runtime::{Block, Resources, SHARE_BYTES};

/// One field of a batch.
pub enum Output {
    Stacked(Block),
    /// With each sample's length along each padded axis.
    Padded(Block, Vec<i64>),
    Each(Vec<Block>),
}

/// One sample, C-contiguous.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

impl<'a> Piece<'a> {
    pub fn of(block: &'a Block) -> Self {
        Self {
            shape: &block.shape,
            bytes: &block.buffer,
        }
    }
}

/// Calls `place` with each piece and its slot of `block`, on several threads if that pays.
fn fill_slots(
    block: &mut Block,
    pieces: &[Piece<'_>],
    resources: &Resources,
    place: impl Fn(&Piece<'_>, &mut [u8]) + Sync,
) -> Result<()> {
    let slot_bytes = (block.buffer.len() / pieces.len()).max(1);
    let per_share = SHARE_BYTES.div_ceil(slot_bytes);
    let shares = pieces
        .chunks(per_share)
        .zip(block.buffer.chunks_mut(per_share * slot_bytes));
    resources.threads.share(shares, |(pieces, slots)| {
        for (piece, slot) in pieces.iter().zip(slots.chunks_exact_mut(slot_bytes)) {
            place(piece, slot);
        }
        Ok(())
    })
}
