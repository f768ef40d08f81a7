//! Samples of one shape, along a new first axis.

use super::{Piece, Problem, fill_slots};
use crate::error::{Error, Result};
use crate::runtime::{Block, Resources, bypasses_cache, copy_sample};

/// `pieces` is not empty.
pub fn stack(
    pieces: &[Piece<'_>],
    item_size: usize,
    resources: &Resources,
    explain: impl Fn(Problem) -> Error,
) -> Result<Block> {
    let shape = pieces[0].shape;
    if let Some(slot) = pieces.iter().position(|piece| piece.shape != shape) {
        let shapes = (shape.to_vec(), pieces[slot].shape.to_vec());
        return Err(explain(Problem::Unequal {
            slot,
            shapes,
            padded: false,
        }));
    }
    let mut block = Block::for_batch(&*resources.allocator, pieces.len(), shape, item_size)?;
    let past_cache = bypasses_cache(block.buffer.len(), pieces[0].bytes.len());
    fill_slots(&mut block, pieces, resources, |piece, slot| {
        copy_sample(piece.bytes, slot, past_cache);
    })?;
    Ok(block)
}
