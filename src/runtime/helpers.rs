//! Lets a pool's threads join in the work of a thread outside it.
//!
//! rayon's scope would wait for each helper to wake up, also when no work is left for it. Here the
//! caller waits only for those that have joined, and they stay awake a little for its next call.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

/// About what it costs to fall asleep and be woken.
pub const SPIN: Duration = Duration::from_micros(40);
/// How long a helper waits for the next call: beyond a loop's pauses, as for a block of indices.
const LINGER: Duration = Duration::from_micros(200);
/// Reading the clock takes as long as several polls.
const POLLS_BETWEEN_CLOCKS: usize = 16;

type Work<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
pub(super) struct Helpers {
    /// A helper holds a read lock for as long as it works.
    work: RwLock<Option<Work<'static>>>,
    /// How often `work` was set, to be watched without its lock.
    calls: AtomicUsize,
    awake: AtomicUsize,
}

/// Ends the helpers' access to the work, also on a panic.
struct Withdrawal<'a>(&'a Helpers);

impl Helpers {
    /// Runs `own` here, while up to `wanted` threads run `work`. That must not panic.
    pub fn beside(
        self: &Arc<Self>,
        pool: &ThreadPool,
        wanted: usize,
        work: Work<'_>,
        own: impl FnOnce(),
    ) {
        // If they are helping another thread, this one does without.
        let Some(mut slot) = self.work.try_write().ok().filter(|slot| slot.is_none()) else {
            return own();
        };
        #[allow(unsafe_code)]
        // SAFETY: the withdrawal waits for all who use the reference, and removes it, before this
        // function is left.
        let work = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
        *slot = Some(work);
        drop(slot);
        let _withdrawal = Withdrawal(self);
        let earlier = self.calls.fetch_add(1, Relaxed);
        for _ in self.awake.load(Relaxed)..wanted {
            self.awake.fetch_add(1, Relaxed);
            let helpers = self.clone();
            pool.spawn_fifo(move || helpers.help(earlier));
        }
        own();
    }

    fn help(&self, mut seen: usize) {
        while let Some(calls) = spin_for(LINGER, || {
            Some(self.calls.load(Relaxed)).filter(|&n| n != seen)
        }) {
            seen = calls;
            if let Ok(Some(work)) = self.work.try_read().as_deref() {
                work();
            }
        }
        self.awake.fetch_sub(1, Relaxed);
    }
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let work = &self.0.work;
        let mut slot = spin_until(|| work.try_write().ok())
            .unwrap_or_else(|| work.write().unwrap_or_else(PoisonError::into_inner));
        *slot = None;
    }
}

/// Polls for up to `SPIN`.
pub fn spin_until<T>(poll: impl FnMut() -> Option<T>) -> Option<T> {
    spin_for(SPIN, poll)
}

fn spin_for<T>(patience: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let mut deadline = None;
    loop {
        for _ in 0..POLLS_BETWEEN_CLOCKS {
            if let found @ Some(_) = poll() {
                return found;
            }
            std::hint::spin_loop();
        }
        let now = Instant::now();
        if now > *deadline.get_or_insert(now + patience) {
            return None;
        }
    }
}
