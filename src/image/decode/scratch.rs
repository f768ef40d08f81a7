//! Buffers that a thread reuses from picture to picture, since fresh pages are slow.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut, Range};

use crate::error::{Error, Result};

/// What one thread keeps between pictures, so that a huge one leaves nothing behind.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// libjpeg-turbo writes rows that start on a multiple of 32 past the cache, which slows both it and
/// whoever reads them next. Starting this far into a buffer, hardly any row does.
const MISALIGNMENT: usize = 4;

thread_local! {
    static KEPT: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Bytes of no particular value.
#[derive(Default)]
pub struct Scratch {
    buffer: Vec<u8>,
    range: Range<usize>,
}

impl Scratch {
    pub fn new(length: usize) -> Result<Self> {
        let end = length.saturating_add(MISALIGNMENT);
        let mut buffer = KEPT.with_borrow_mut(Vec::pop).unwrap_or_default();
        if buffer.len() < end {
            buffer = Vec::new();
            buffer
                .try_reserve_exact(end)
                .map_err(|_| Error::Memory(length))?;
            buffer.resize(end, 0);
        }
        Ok(Self {
            buffer,
            range: MISALIGNMENT..end,
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let buffer = std::mem::take(&mut self.buffer);
        // The thread may be ending, and its store gone.
        let _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            let total = buffer.len() + kept.iter().map(Vec::len).sum::<usize>();
            if !buffer.is_empty() && total <= MAX_KEPT_BYTES {
                kept.push(buffer);
            }
        });
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.range.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_buffers_come_back_and_huge_ones_do_not() {
        Scratch::new(100).unwrap().fill(7);
        assert_eq!(*Scratch::new(3).unwrap(), [7; 3]);
        drop(Scratch::new(MAX_KEPT_BYTES + 1).unwrap());
        assert!(KEPT.with_borrow(Vec::is_empty));
    }
}
