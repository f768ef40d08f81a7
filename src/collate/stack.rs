//! Samples of one shape, along a new first axis.

use super::{Mismatch, SampleView, fill_slots};
use crate::error::{Error, Result};
use crate::runtime::{Block, Resources, bypasses_cache, copy_sample};

/// `views` is not empty.
pub fn stack(
    views: &[SampleView<'_>],
    item_size: usize,
    resources: &Resources,
    explain: impl Fn(Mismatch) -> Error,
) -> Result<Block> {
    let shape = views[0].shape;
    if let Some(slot) = views.iter().position(|view| view.shape != shape) {
        let shapes = (shape.to_vec(), views[slot].shape.to_vec());
        return Err(explain(Mismatch::Unequal {
            slot,
            shapes,
            padded: false,
        }));
    }
    let mut block = Block::for_batch(&*resources.allocator, views.len(), shape, item_size)?;
    let past_cache = bypasses_cache(block.buffer.len(), views[0].bytes.len());
    fill_slots(&mut block, views, resources, |view, slot| {
        copy_sample(view.bytes, slot, past_cache);
    })?;
    Ok(block)
}
