//! Copies so short that waking a thread for each would cost as much as the copy.
//!
//! They wait in one list. A few threads work through it, and so does the caller instead of sleeping.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};

use rayon::ThreadPool;

use super::Batch;
use super::job::Job;
use crate::error::Result;
use crate::runtime::{lock, spin_until};

#[derive(Default)]
pub(super) struct SmallCopies {
    list: Mutex<List>,
    /// The list's length, to be watched without its lock.
    len: AtomicUsize,
}

#[derive(Default)]
struct List {
    jobs: VecDeque<(Job, SyncSender<Result<Batch>>)>,
    /// Threads that will check the list again.
    workers: usize,
}

impl SmallCopies {
    /// Up to `most` threads of the pool work on the list.
    pub fn add(
        self: &Arc<Self>,
        job: Job,
        done: SyncSender<Result<Batch>>,
        pool: &ThreadPool,
        most: usize,
    ) {
        let mut list = lock(&self.list);
        list.jobs.push_back((job, done));
        self.len.store(list.jobs.len(), Relaxed);
        if list.workers < most.min(list.jobs.len()) {
            list.workers += 1;
            let copies = self.clone();
            pool.spawn_fifo(move || copies.work_through());
        }
    }

    /// Does the oldest job. False if there is none.
    pub fn run_one(&self) -> bool {
        let taken = {
            let mut list = lock(&self.list);
            let taken = list.jobs.pop_front();
            self.len.store(list.jobs.len(), Relaxed);
            taken
        };
        taken
            .map(|(job, done)| job.finish_and_send(&done))
            .is_some()
    }

    fn work_through(&self) {
        loop {
            if spin_until(|| (self.len.load(Relaxed) > 0).then_some(())).is_some() {
                self.run_one();
                continue;
            }
            let mut list = lock(&self.list);
            if list.jobs.is_empty() {
                list.workers -= 1;
                return;
            }
        }
    }
}
