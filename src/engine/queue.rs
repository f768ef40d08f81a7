//! Batches in the order in which they were asked for, with bounded look-ahead.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::job::Job;
use super::runner::Context;
use super::small_copies::SmallCopies;
use super::{Batch, Request, Runner};
use crate::error::{Error, Result};
use crate::runtime::{SHARE_BYTES, SPIN, spin_until};
use crate::source::PassWatch;

/// Look-ahead stops here, though one batch is always allowed.
const MAX_BYTES_AHEAD: usize = 1 << 30;
/// The look-ahead until the first batch has shown how large samples are.
const INITIAL_DEPTH: usize = 2;
/// A copy up to this size ends too soon for anybody to miss Ctrl-C, so the caller may do it.
const MAX_CALLER_BYTES: usize = 32 << 20;
/// A larger copy is worth waking threads for, and they share it.
const MAX_SMALL_COPY_BYTES: usize = 1 << 20;
/// The same for plain copies, when the look-ahead has a batch for every thread.
const MAX_UNSHARED_BYTES: usize = 4 << 20;
/// A stripe for a thread that is awake: large enough to outweigh its checks of the files.
const MIN_STRIPE_BYTES: usize = 24 << 10;
/// Finding a sample and waiting for its memory take about as long as copying this much.
const SEEK_BYTES: usize = 128;
/// More threads than this would spend a short copy on taking turns at the same locks.
const MAX_SHORT_STRIPES: usize = 4;

pub struct Queue {
    context: Arc<Context>,
    waiting: VecDeque<Job>,
    launched: VecDeque<Receiver<Result<Batch>>>,
    small_copies: Option<Arc<SmallCopies>>,
    /// How many batches may be made before they are asked for.
    depth: usize,
    sample_bytes: Option<usize>,
    /// When the caller last finished a copy of its own.
    last_copy: Option<Instant>,
    pass: PassWatch,
}

impl Queue {
    pub fn new(Runner(context): Runner, depth: usize) -> Self {
        let sample_bytes = context.plan.sample_bytes();
        Self {
            context,
            waiting: VecDeque::new(),
            launched: VecDeque::new(),
            small_copies: None,
            depth,
            sample_bytes,
            last_copy: None,
            pass: PassWatch::default(),
        }
    }

    pub fn pending(&self) -> usize {
        self.waiting.len() + self.launched.len()
    }

    pub fn submit(&mut self, request: Request) {
        self.waiting
            .push_back(Job::new(self.context.clone(), request));
        self.top_up();
    }

    /// The oldest batch, if it is ready.
    pub fn poll(&mut self) -> Result<Option<Batch>> {
        if self.context.engine.resources.threads.is_inherited() {
            return Err(Error::Runtime(
                "an iterator cannot be used after a fork: call iter(loader) again".into(),
            ));
        }
        match self.launched.front().map(Receiver::try_recv) {
            Some(Ok(result)) => self.deliver(result),
            _ => Ok(None),
        }
    }

    /// The oldest batch, if it is ready within `patience`.
    pub fn wait(&mut self, patience: Duration) -> Result<Option<Batch>> {
        if self.launched.is_empty() {
            let mut job = self
                .waiting
                .pop_front()
                .ok_or_else(|| Error::Runtime("no batch was asked for".into()))?;
            if self.is_copy_within(MAX_CALLER_BYTES, &job.request) {
                job.stripes = self.stripes_of_caller(&job.request);
                let result = job.run(&|| Ok(()));
                self.last_copy = Some(Instant::now());
                return result.map(Some);
            }
            let pool = self.context.engine.resources.threads.pool()?;
            self.launch(job, &pool);
        }
        let oldest = &self.launched[0];
        if let Some(small_copies) = &self.small_copies {
            let mut result = oldest.try_recv().ok();
            while result.is_none() && small_copies.run_one() {
                result = oldest.try_recv().ok();
            }
            if let Some(result) = result.or_else(|| spin_until(|| oldest.try_recv().ok())) {
                return self.deliver(result);
            }
        }
        match oldest.recv_timeout(patience) {
            Ok(result) => self.deliver(result),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                self.deliver(Err(Error::Runtime("a batch was lost".into())))
            }
        }
    }

    fn deliver(&mut self, result: Result<Batch>) -> Result<Option<Batch>> {
        self.launched.pop_front();
        if let Some(bytes) = result
            .as_ref()
            .ok()
            .and_then(|batch| batch.bytes().checked_div(batch.indices.len()))
        {
            self.sample_bytes = Some(bytes);
        }
        self.top_up();
        result.map(Some)
    }

    fn bytes_of(&self, request: &Request) -> Option<usize> {
        Some(self.sample_bytes?.saturating_mul(request.indices.len()))
    }

    fn is_copy_within(&self, limit: usize, request: &Request) -> bool {
        let only_copies = !self.context.plan.decodes() && self.context.network.is_none();
        only_copies && self.bytes_of(request).is_some_and(|bytes| bytes <= limit)
    }

    /// How many stripes a copy of the caller's has, unless its size is to decide.
    fn stripes_of_caller(&mut self, request: &Request) -> Option<usize> {
        let bytes = self.bytes_of(request)?;
        let seeks = request.indices.len() * self.context.plan.columns.len();
        let stripes = (bytes + seeks * SEEK_BYTES) / MIN_STRIPE_BYTES;
        let most = (self.context.engine.resources.threads.count()).min(MAX_SHORT_STRIPES);
        if stripes.min(most) < 2 {
            return None;
        }
        // The disk sets the pace, and a second thread would get ahead of the kernel's read-ahead.
        if self.pass.is_cold_pass(&request.indices, bytes) {
            return Some(1);
        }
        // A loop that comes back this soon keeps the helpers awake, so they share short copies too.
        let is_hurried = self.last_copy.is_some_and(|end| end.elapsed() < SPIN);
        (is_hurried && bytes / SHARE_BYTES < most).then(|| stripes.min(most))
    }

    fn top_up(&mut self) {
        while let Some(job) = self.waiting.pop_front() {
            let affordable = self
                .bytes_of(&job.request)
                .map_or(INITIAL_DEPTH, |bytes| MAX_BYTES_AHEAD / bytes.max(1));
            let has_room = self.launched.len() < self.depth.min(affordable.max(1));
            // If threads cannot be started, `wait` tries again and reports it in the batch's turn.
            let threads = &self.context.engine.resources.threads;
            let Some(Ok(pool)) = has_room.then(|| threads.pool()) else {
                self.waiting.push_front(job);
                break;
            };
            self.launch(job, &pool);
        }
    }

    fn launch(&mut self, mut job: Job, pool: &ThreadPool) {
        let threads = &self.context.engine.resources.threads;
        let (done, result) = sync_channel(1);
        let is_unshared = self.context.is_striped
            && self.depth >= threads.count()
            && self.is_copy_within(MAX_UNSHARED_BYTES, &job.request);
        if is_unshared || self.is_copy_within(MAX_SMALL_COPY_BYTES, &job.request) {
            job.stripes = Some(1);
            self.small_copies
                .get_or_insert_default()
                .add(job, done, pool, threads.beside_caller());
        } else {
            // This thread keeps no reference, or it might be the last and the job never finish.
            let parallelism = job.parallelism();
            for job in std::iter::repeat_n(Arc::new(job), parallelism) {
                let done = done.clone();
                pool.spawn_fifo(move || job.contribute(&done));
            }
        }
        self.launched.push_back(result);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.context.cancelled.store(true, Relaxed);
        // Closing a channel takes a lock that a thread of the parent may have held at the fork.
        if self.context.engine.resources.threads.is_inherited() {
            std::mem::forget((std::mem::take(&mut self.launched), self.small_copies.take()));
        }
    }
}
