//! Stacking, padding and mixing of samples that already lie in memory.

mod channels_last;
mod masks;
mod mismatch;
mod mixing;
mod pad;
mod stack;

pub use channels_last::{
    in_memory_order, interleave, is_picture_shape, make_channels_last, stack_channels_last,
};
pub use masks::{length_mask, replaced};
pub use mismatch::Mismatch;
pub use mixing::{Choice, Method, Mixing, PictureBatch};
pub use pad::{Padding, pad};
pub use stack::stack;

use crate::error::{Error, Result};
use crate::runtime::{Block, Resources, SHARE_BYTES, catch_bus_error};

/// One field of a batch.
pub enum Output {
    Stacked(Block),
    /// With each sample's length along each padded axis.
    Padded(Block, Vec<i64>),
    Each(Vec<Block>),
}

/// One sample, C-contiguous.
#[derive(Clone, Copy)]
pub struct SampleView<'a> {
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

impl<'a> SampleView<'a> {
    pub fn of(block: &'a Block) -> Self {
        Self {
            shape: &block.shape,
            bytes: &block.buffer,
        }
    }
}

/// Calls `place` with each view and its slot of `block`, on several threads if that pays.
/// `place` must own nothing that has a destructor: see `catch_bus_error`.
fn fill_slots(
    block: &mut Block,
    views: &[SampleView<'_>],
    resources: &Resources,
    place: impl Fn(&SampleView<'_>, &mut [u8]) + Sync,
) -> Result<()> {
    let slot_bytes = (block.buffer.len() / views.len()).max(1);
    let per_share = SHARE_BYTES.div_ceil(slot_bytes);
    let shares = views
        .chunks(per_share)
        .zip(block.buffer.chunks_mut(per_share * slot_bytes));
    resources.threads.share(shares, |(views, slots)| {
        let fill = || {
            for (view, slot) in views.iter().zip(slots.chunks_exact_mut(slot_bytes)) {
                place(view, slot);
            }
        };
        // A sample that Python code made may be a view of a mapped file.
        #[allow(unsafe_code)]
        // SAFETY: `place` only copies between slices.
        unsafe { catch_bus_error(fill) }.ok_or(Error::Rewritten)
    })
}
