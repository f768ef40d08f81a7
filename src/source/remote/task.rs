//! Work on the network's threads, for which other threads can wait.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::task::AbortHandle;

use super::clients::Clients;
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, Process, lock};

/// How long a wait goes without a call of its `Interrupt`.
const WAIT_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it cancels the work.
pub(super) struct Task<T> {
    outcome: Arc<Outcome<T>>,
    handle: Option<AbortHandle>,
    process: Process,
}

struct Outcome<T> {
    /// `None` inside after a panic.
    value: OnceLock<Option<T>>,
    waiters: Mutex<()>,
    is_set: Condvar,
}

impl<T: Send + Sync + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = T> + Send + 'static) -> Result<Self> {
        let outcome = Arc::new(Outcome {
            value: OnceLock::new(),
            waiters: Mutex::new(()),
            is_set: Condvar::new(),
        });
        let shared = outcome.clone();
        let handle = Clients::of_this_process().runtime()?.spawn(async move {
            let _ = (shared.value).set(AssertUnwindSafe(work).catch_unwind().await.ok());
            drop(lock(&shared.waiters));
            shared.is_set.notify_all();
        });
        Ok(Self {
            outcome,
            handle: Some(handle.abort_handle()),
            process: Process::current(),
        })
    }

    pub fn is_done(&self) -> bool {
        self.outcome.value.get().is_some()
    }

    pub fn wait(&self, interrupt: Interrupt<'_>) -> Result<&T> {
        let outcome = &*self.outcome;
        loop {
            if let Some(value) = outcome.value.get() {
                let bug = "a bug in stoker's core, please report it: a request panicked";
                return value.as_ref().ok_or_else(|| Error::Runtime(bug.into()));
            }
            let waiters = lock(&outcome.waiters);
            let is_pending = |(): &mut ()| !self.is_done();
            drop((outcome.is_set).wait_timeout_while(waiters, WAIT_INTERVAL, is_pending));
            if is_time_to_ask() {
                interrupt()?;
            }
        }
    }
}

/// Counts across waits, since many short ones in a row must not hide Ctrl-C either.
fn is_time_to_ask() -> bool {
    thread_local!(static ASKED: std::cell::Cell<Option<Instant>> = const { std::cell::Cell::new(None) });
    let is_time = ASKED
        .get()
        .is_none_or(|asked| asked.elapsed() >= WAIT_INTERVAL);
    if is_time {
        ASKED.set(Some(Instant::now()));
    }
    is_time
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        let handle = self.handle.take();
        // Cancelling, or freeing the result, takes locks that the parent's threads may have held.
        if self.process.was_forked() {
            std::mem::forget((handle, self.outcome.clone()));
        } else if let Some(handle) = handle.filter(|_| self.outcome.value.get().is_none()) {
            handle.abort();
        }
    }
}
