//! Fields that follow from a padded one: the attention mask, and a language model's labels.

use crate::error::Result;
use crate::runtime::{Allocator, Block};

/// A row of `width` int64 for each length: 1 where a padded sequence has its items, and else 0.
pub fn length_mask(
    lengths: &[i64],
    width: usize,
    left: bool,
    allocator: &dyn Allocator,
) -> Result<Block> {
    let mut block = Block::for_batch(allocator, lengths.len(), &[width], size_of::<i64>())?;
    let rows = (block.buffer.as_chunks_mut().0).chunks_exact_mut(width.max(1));
    for (row, &length) in rows.zip(lengths) {
        let length = (length as usize).min(width);
        let (first, rest) = row.split_at_mut(if left { width - length } else { length });
        first.fill(i64::from(!left).to_ne_bytes());
        rest.fill(i64::from(left).to_ne_bytes());
    }
    Ok(block)
}

/// A copy of `rows` rows of `width` items, with `new` in the place of each `old`.
pub fn replaced(
    items: &[i64],
    [rows, width]: [usize; 2],
    (old, new): (i64, i64),
    allocator: &dyn Allocator,
) -> Result<Block> {
    #[inline(always)]
    #[allow(clippy::inline_always)]
    fn portable(items: &[i64], old: i64, new: i64, out: &mut [u8]) {
        for (out, &item) in out.as_chunks_mut().0.iter_mut().zip(items) {
            *out = (if item == old { new } else { item }).to_ne_bytes();
        }
    }

    let mut block = Block::for_batch(allocator, rows, &[width], size_of::<i64>())?;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn vectorised(items: &[i64], old: i64, new: i64, out: &mut [u8]) {
            portable(items, old, new, out);
        }
        #[allow(unsafe_code)]
        // SAFETY: the processor has AVX2.
        unsafe {
            vectorised(items, old, new, &mut block.buffer);
        }
        return Ok(block);
    }
    portable(items, old, new, &mut block.buffer);
    Ok(block)
}
