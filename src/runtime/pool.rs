//! Reuses batch buffers, since fresh pages cost several times as much as filling them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::arena::{Arena, HUGE_PAGE};
use super::process::Process;
use super::{Allocator, Buffer, lock};
use crate::error::{Error, Result};

/// Smaller buffers come from the heap, so that a kept label costs its own size.
const MIN_POOLED: usize = 32 << 10;
/// On small pages, buffers of this size compete for the sets of the processor's cache and for its TLB.
const MIN_ON_HUGE_PAGES: usize = 128 << 10;
/// The first buffers that are smaller than a huge page are cut from this much memory.
const ARENA_BYTES: usize = 8 * HUGE_PAGE;
const MAX_IDLE_BUFFERS: usize = 32;
/// Idle memory is limited to this many batches of the largest idle buffer.
const MAX_IDLE_BATCHES: usize = 8;

pub struct BufferPool {
    idle: Arc<Mutex<VecDeque<Arena>>>,
    arena: Mutex<Option<Arena>>,
    per_batch: AtomicUsize,
    process: Process,
}

/// Returns its memory to the pool when the batch's last view dies.
struct PooledMemory {
    memory: Option<Arena>,
    idle: Weak<Mutex<VecDeque<Arena>>>,
    per_batch: usize,
    process: Process,
}

impl Default for BufferPool {
    fn default() -> Self {
        Self {
            idle: Arc::default(),
            arena: Mutex::default(),
            per_batch: AtomicUsize::new(1),
            process: Process::current(),
        }
    }
}

impl BufferPool {
    fn reuse(&self, bytes: usize) -> Option<Arena> {
        let mut idle = lock(&self.idle);
        // The latest first: it may still be in the processor's cache.
        let fitting = idle
            .iter()
            .rposition(|memory| (bytes..=bytes.saturating_mul(3)).contains(&memory.len()));
        if let Some(fitting) = fitting {
            return idle.remove(fitting);
        }
        // Padded batches vary in size. A new buffer takes the place of one that is a little too
        // small, or those would pile up.
        let outgrown = (idle.iter()).position(|memory| (bytes / 2..bytes).contains(&memory.len()));
        let outgrown = outgrown.and_then(|at| idle.remove(at));
        // Unmapping is slow, so the lock goes first.
        drop((idle, outgrown));
        None
    }

    fn fresh(&self, bytes: usize) -> Option<Arena> {
        // Slack lets batches of varying size share buffers.
        let step = if bytes >= HUGE_PAGE {
            HUGE_PAGE
        } else {
            bytes.next_power_of_two() / 4
        };
        let room = bytes.checked_next_multiple_of(step)?;
        if cfg!(target_os = "linux") && (MIN_ON_HUGE_PAGES..HUGE_PAGE).contains(&bytes) {
            let mut arena = lock(&self.arena);
            if arena.is_none() {
                *arena = Arena::shared(ARENA_BYTES);
            }
            if let piece @ Some(_) = arena.as_mut().and_then(|arena| arena.split_off(room)) {
                return piece;
            }
        }
        Arena::new(room, bytes)
    }
}

impl Allocator for BufferPool {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        if bytes < MIN_POOLED {
            return Buffer::on_heap(bytes);
        }
        let memory = self
            .reuse(bytes)
            .or_else(|| self.fresh(bytes))
            .ok_or(Error::Memory(bytes))?;
        let start = memory.start();
        let owner = PooledMemory {
            memory: Some(memory),
            idle: Arc::downgrade(&self.idle),
            per_batch: self.per_batch.load(Relaxed),
            process: self.process,
        };
        #[allow(unsafe_code)]
        // SAFETY: the owner holds the mapping, which is at least `bytes` long and does not move.
        Ok(unsafe { Buffer::from_raw(start, bytes, Box::new(owner)) })
    }

    fn expect_per_batch(&self, buffers: usize) {
        self.per_batch.store(buffers.max(1), Relaxed);
    }
}

impl Drop for PooledMemory {
    fn drop(&mut self) {
        // In a forked child the lock may belong to a thread that no longer exists.
        if self.process.was_forked() {
            return;
        }
        let (Some(idle), Some(memory)) = (self.idle.upgrade(), self.memory.take()) else {
            return;
        };
        let mut surplus = Vec::new();
        let mut idle = lock(&idle);
        idle.push_back(memory);
        while is_overfull(&idle, self.per_batch) {
            surplus.extend(idle.pop_front());
        }
    }
}

fn is_overfull(idle: &VecDeque<Arena>, per_batch: usize) -> bool {
    let sizes = || idle.iter().map(Arena::len);
    let allowance = (MAX_IDLE_BATCHES * per_batch * sizes().max().unwrap_or(0)).max(16 * HUGE_PAGE);
    idle.len() > MAX_IDLE_BUFFERS * per_batch || sizes().sum::<usize>() > allowance
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_reused_only_after_it_died() {
        let pool = BufferPool::default();
        let mut first = pool.allocate(MIN_POOLED).unwrap();
        first.fill(1);
        assert_eq!(pool.allocate(MIN_POOLED).unwrap()[0], 0);
        drop(first);
        assert_eq!(pool.allocate(MIN_POOLED).unwrap()[0], 1);
    }

    #[test]
    fn buffers_on_huge_pages_keep_to_their_own_bytes() {
        let (pool, bytes) = (BufferPool::default(), 3 * MIN_ON_HUGE_PAGES + 1);
        let filled = |number| {
            let mut buffer = pool.allocate(bytes).unwrap();
            buffer.fill(number);
            (number, buffer)
        };
        // More than the arena has room for.
        let mut kept: Vec<_> = (1..=50).map(filled).collect();
        drop(pool);
        kept.retain(|(number, _)| number % 7 == 0);
        for (number, buffer) in kept {
            assert_eq!(*buffer, vec![number; bytes]);
        }
    }

    #[test]
    fn outgrown_buffers_are_given_back() {
        let pool = BufferPool::default();
        for pages in 4..10 {
            drop(pool.allocate(pages * HUGE_PAGE).unwrap());
        }
        assert_eq!(lock(&pool.idle).len(), 1);
    }

    #[test]
    fn idle_memory_is_bounded() {
        for per_batch in [1, 5] {
            let pool = BufferPool::default();
            pool.expect_per_batch(per_batch);
            let kept: Vec<_> = (0..50)
                .map(|_| pool.allocate(4 * HUGE_PAGE).unwrap())
                .collect();
            drop(kept);
            assert_eq!(lock(&pool.idle).len(), MAX_IDLE_BATCHES * per_batch);
        }
    }
}
