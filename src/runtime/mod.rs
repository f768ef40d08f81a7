//! What all other parts run on: threads, buffers, copies and timing.

mod buffer;
mod copy;
mod pages;
mod pool;
mod process;
mod stats;
mod threads;

pub use buffer::{Allocator, Block, Buffer, SharedBuffer};
pub use copy::{SHARE_BYTES, bypasses_cache, copy_sample, prefetch};
pub use pages::{page_size, populate};
pub use pool::BufferPool;
pub use stats::{Stage, StageTimes, Stats, Totals};
pub use threads::{Threads, usable_cores};

/// What it takes to fill a batch.
pub struct Resources {
    pub threads: Threads,
    pub allocator: Box<dyn Allocator>,
}

/// Locks, also after a panic: that was reported as an error, and no guarded value is left half-made.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
