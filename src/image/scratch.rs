//! Working memory that each thread keeps from one picture to the next, since fresh pages are slow.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::Pod;

use crate::error::{Error, Result};
use crate::runtime::CACHE_LINE;

/// What a thread may keep. Larger needs are served, and then given back to the system.
const KEPT_BYTES: usize = 24 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// A slice that starts on a cache line, with stale contents.
#[derive(Default)]
pub struct Scratch<T = u8> {
    words: Vec<u64>,
    bytes: Range<usize>,
    item: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let needed = bytes.div_ceil(8) + CACHE_LINE / 8;
        let mut words = SPARE.with_borrow_mut(|spare| {
            // The smallest that is large enough, or else the largest, which then grows.
            let best = (0..spare.len())
                .min_by_key(|&at| (spare[at].len() < needed, spare[at].len().abs_diff(needed)));
            best.map(|at| spare.swap_remove(at)).unwrap_or_default()
        });
        if words.len() < needed {
            words = Vec::new();
            (words.try_reserve_exact(needed)).map_err(|_| Error::Memory(bytes))?;
            words.resize(needed, 0);
        }
        let start = words.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Ok(Self {
            words,
            bytes: start..start + bytes,
            item: PhantomData,
        })
    }
}

impl Scratch {
    /// libjpeg-turbo writes rows that start on a multiple of 32 past the cache, which slows both it
    /// and whoever reads them next. In this buffer hardly any row does.
    pub fn misaligned(len: usize) -> Result<Self> {
        const OFFSET: usize = 4;
        let mut scratch = Self::new(len.saturating_add(OFFSET))?;
        scratch.bytes.start += OFFSET;
        Ok(scratch)
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        // The thread may be ending, and its store gone.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            let words = self.words.len() + spare.iter().map(Vec::len).sum::<usize>();
            if !self.words.is_empty() && words * 8 <= KEPT_BYTES {
                spare.push(std::mem::take(&mut self.words));
            }
        });
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        bytemuck::cast_slice(&bytes[self.bytes.clone()])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        bytemuck::cast_slice_mut(&mut bytes[self.bytes.clone()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_buffers_come_back_and_huge_ones_do_not() {
        Scratch::<u8>::new(100).unwrap().fill(7);
        assert_eq!(*Scratch::misaligned(3).unwrap(), [7; 3]);
        drop(Scratch::<u8>::new(KEPT_BYTES + 1).unwrap());
        assert!(SPARE.with_borrow(Vec::is_empty));
    }
}
