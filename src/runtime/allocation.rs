//! Sizes and allocations that fail with an error. A failed `Vec` allocation ends the process.

use crate::error::{Error, Result};

/// The bytes of an array, or `None` if NumPy would find its shape too large. Like NumPy, this also
/// refuses an empty array whose other axes overflow.
pub fn array_bytes(shape: &[usize], item_size: usize) -> Option<usize> {
    let mut lengths = shape.iter().map(|&length| length.max(1));
    let bytes = lengths.try_fold(item_size.max(1), usize::checked_mul)?;
    let is_empty = item_size == 0 || shape.contains(&0);
    isize::try_from(bytes).ok()?;
    Some(if is_empty { 0 } else { bytes })
}

/// An empty vector with room for `count` items.
pub fn try_with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    (items.try_reserve_exact(count))
        .map_err(|_| Error::Memory(count.saturating_mul(size_of::<T>())))?;
    Ok(items)
}

pub fn try_collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = try_with_capacity(items.len())?;
    collected.extend(items);
    Ok(collected)
}

#[inline]
pub fn try_resize(bytes: &mut Vec<u8>, len: usize) -> Result<()> {
    (bytes.try_reserve_exact(len.saturating_sub(bytes.len()))).map_err(|_| Error::Memory(len))?;
    bytes.resize(len, 0);
    Ok(())
}

/// Fails unless `bytes` could be allocated now. For libraries that hide why they failed, or abort.
pub fn require_memory(bytes: usize) -> Result<()> {
    // The compiler removes an allocation that is never used.
    std::hint::black_box(try_with_capacity::<u8>(bytes)?);
    Ok(())
}
