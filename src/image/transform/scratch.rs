//! Working memory that each thread keeps from one picture to the next.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::error::{Error, Result};

/// What a thread may keep. Larger needs are served, and then given back to the system.
const KEPT_BYTES: usize = 8 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// A slice that starts out with stale contents.
pub struct Scratch<T> {
    words: Vec<u64>,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let needed = bytes.div_ceil(8);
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
        Ok(Self {
            words,
            len,
            item: PhantomData,
        })
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| {
            let words = self.words.len() + spare.iter().map(Vec::len).sum::<usize>();
            if words * 8 <= KEPT_BYTES {
                spare.push(std::mem::take(&mut self.words));
            }
        });
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        bytemuck::cast_slice(&bytes[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of::<T>()])
    }
}
