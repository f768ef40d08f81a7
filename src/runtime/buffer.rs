//! The memory of one field of one batch.

// Buffers are filled by several threads and then handed to NumPy, which needs raw pointers.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::array_bytes;
use crate::error::{Error, Result};

pub trait Allocator: Send + Sync {
    /// Aligned for every dtype. The contents are whatever was there before.
    fn allocate(&self, bytes: usize) -> Result<Buffer>;

    /// A hint that a batch has up to this many large buffers, such as the views of a picture.
    fn expect_per_batch(&self, _buffers: usize) {}
}

pub struct Buffer {
    start: *mut u8,
    len: usize,
    owner: Box<dyn Any + Send + Sync>,
}

// SAFETY: the buffer has sole use of its bytes, like a `Box<[u8]>`.
unsafe impl Send for Buffer {}
// SAFETY: as above; a shared reference only reads.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// # Safety
    /// The `len` bytes at `start` stay valid, and nobody else uses them, while `owner` lives.
    pub unsafe fn from_raw(start: *mut u8, len: usize, owner: Box<dyn Any + Send + Sync>) -> Self {
        Self { start, len, owner }
    }

    pub fn on_heap(bytes: usize) -> Result<Self> {
        let mut words = bytemuck::allocation::try_zeroed_vec::<u128>(bytes.div_ceil(16))
            .map_err(|()| Error::Memory(bytes))?;
        Ok(Self {
            start: words.as_mut_ptr().cast(),
            len: bytes,
            owner: Box::new(words),
        })
    }

    /// The address, and what keeps it valid.
    pub fn into_raw(self) -> (*mut u8, Box<dyn Any + Send + Sync>) {
        (self.start, self.owner)
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the contract of `from_raw`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl std::ops::DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the contract of `from_raw`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

/// A C-contiguous array.
pub struct Block {
    pub buffer: Buffer,
    pub shape: Vec<usize>,
}

impl Block {
    pub fn on_heap(shape: Vec<usize>, item_size: usize) -> Result<Self> {
        let bytes = array_bytes(&shape, item_size).ok_or(Error::Memory(usize::MAX))?;
        Ok(Self {
            buffer: Buffer::on_heap(bytes)?,
            shape,
        })
    }

    /// Room for `count` samples of one shape.
    pub fn for_batch(
        allocator: &dyn Allocator,
        count: usize,
        sample: &[usize],
        item_size: usize,
    ) -> Result<Self> {
        let shape = [&[count], sample].concat();
        let bytes = array_bytes(&shape, item_size).ok_or(Error::Memory(usize::MAX))?;
        Ok(Self {
            buffer: allocator.allocate(bytes)?,
            shape,
        })
    }
}

/// A buffer cut into equal slots, each of which one thread may claim, once.
pub struct SharedBuffer {
    buffer: Buffer,
    slot_bytes: usize,
    claimed: Vec<AtomicBool>,
}

impl SharedBuffer {
    pub fn new(allocator: &dyn Allocator, count: usize, slot_bytes: usize) -> Result<Self> {
        Ok(Self {
            buffer: allocator.allocate(count.saturating_mul(slot_bytes))?,
            slot_bytes,
            claimed: (0..count).map(|_| AtomicBool::new(false)).collect(),
        })
    }

    #[allow(clippy::mut_from_ref)]
    pub fn claim(&self, slot: usize) -> Option<&mut [u8]> {
        (!self.claimed.get(slot)?.swap(true, Relaxed)).then(|| {
            // SAFETY: the slot is inside the buffer, and the flag hands it out only once.
            unsafe {
                std::slice::from_raw_parts_mut(
                    self.buffer.start.add(slot * self.slot_bytes),
                    self.slot_bytes,
                )
            }
        })
    }

    pub fn into_buffer(self) -> Buffer {
        self.buffer
    }
}
