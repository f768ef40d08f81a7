//! Copies so short that waking a thread for each would cost as much as the copy.
//!
//! They wait in one list. A few threads work through it, and so does the caller instead of sleeping.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Batch;
use super::job::Job;
use crate::error::Result;
use crate::runtime::{Threads, lock};

/// About what it costs to fall asleep and be woken.
const SPIN: Duration = Duration::from_micros(40);

#[derive(Default)]
pub(super) struct Offers {
    list: Mutex<List>,
    /// The list's length, to be watched without its lock.
    len: AtomicUsize,
}

#[derive(Default)]
struct List {
    jobs: VecDeque<(Job, SyncSender<Result<Batch>>)>,
    /// Threads that will look at the list again.
    takers: usize,
}

impl Offers {
    pub fn add(
        self: &Arc<Self>,
        job: Job,
        done: SyncSender<Result<Batch>>,
        threads: &Threads,
    ) -> Result<()> {
        let (pool, most) = (threads.pool()?, threads.beside_caller());
        let mut list = lock(&self.list);
        list.jobs.push_back((job, done));
        self.len.store(list.jobs.len(), Relaxed);
        if list.takers < most.min(list.jobs.len()) {
            list.takers += 1;
            let offers = self.clone();
            pool.spawn_fifo(move || offers.work_through());
        }
        Ok(())
    }

    /// Does the oldest job. False if there is none.
    pub fn take_one(&self) -> bool {
        let taken = {
            let mut list = lock(&self.list);
            let taken = list.jobs.pop_front();
            self.len.store(list.jobs.len(), Relaxed);
            taken
        };
        taken.map(|(job, done)| job.conclude(&done)).is_some()
    }

    fn work_through(&self) {
        loop {
            if spin_for(|| (self.len.load(Relaxed) > 0).then_some(())).is_some() {
                self.take_one();
                continue;
            }
            let mut list = lock(&self.list);
            if list.jobs.is_empty() {
                list.takers -= 1;
                return;
            }
        }
    }
}

/// Keeps looking for a moment.
pub(super) fn spin_for<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let mut deadline = None;
    loop {
        if let found @ Some(_) = look() {
            return found;
        }
        let now = Instant::now();
        if now > *deadline.get_or_insert(now + SPIN) {
            return None;
        }
        std::hint::spin_loop();
    }
}
