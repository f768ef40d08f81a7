//! What all other parts run on: threads, buffers, copies, dtype conversions and timing.

mod allocation;
mod arena;
mod arithmetic;
mod buffer;
mod bus_error;
mod cast;
mod copy;
mod helpers;
mod pages;
mod pool;
mod process;
pub mod simd;
mod stats;
mod threads;

pub use allocation::{array_bytes, require_memory, try_collect, try_resize, try_with_capacity};
pub use arithmetic::{Arithmetic, Cycle, Normalization, Operand, Operator};
pub use buffer::{Allocator, Block, Buffer, SharedBuffer};
pub use bus_error::{catch_bus_error, installing_once};
pub use cast::{CastBuffers, Conversion, Scalar, nearest_bfloat, nearest_half};
pub use copy::{
    CACHE_LINE, SHARE_BYTES, bypasses_cache, copy_runs, copy_sample, deinterleave, prefetch,
    prefetch_far,
};
pub use helpers::{SPIN, spin_until};
pub use pages::{page_size, populate, prefer_huge_pages};
pub use pool::BufferPool;
pub use process::Process;
pub use stats::{Stage, StageTimes, Stats, Totals};
pub use threads::{Threads, usable_cores};

/// Called now and then during a long wait. An error, such as Ctrl-C, ends the wait.
pub type Interrupt<'a> = &'a dyn Fn() -> crate::error::Result<()>;

/// The threads and the memory with which batches are filled.
pub struct Resources {
    pub threads: Threads,
    pub allocator: Box<dyn Allocator>,
}

/// Locks, ignoring poison: a panic is reported as an error, and leaves no locked value half-changed.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
