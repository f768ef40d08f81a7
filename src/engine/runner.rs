//! One epoch's plan, with the state that its jobs share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::job::Job;
use super::{Batch, Engine, OnError, Plan, Request, stripes};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, Stats, Totals};
use crate::source::remote::Limits;

/// What the jobs of one epoch share.
pub(super) struct Context {
    pub plan: Plan,
    pub engine: Arc<Engine>,
    pub stats: Stats,
    pub cancelled: AtomicBool,
    /// Set if any column is remote.
    pub network: Option<Limits>,
    /// Whether batches are made by `stripes`.
    pub is_striped: bool,
}

impl Context {
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            return Err(Error::Runtime("the epoch was stopped".into()));
        }
        Ok(())
    }

    /// Whether `on_error` lets the batch go on after this error.
    pub fn tolerates(&self, error: &Error) -> bool {
        self.plan.on_error != OnError::Raise && error.is_bad_data()
    }
}

/// Makes the batches of one plan, on any number of threads at once.
#[derive(Clone)]
pub struct Runner(pub(super) Arc<Context>);

impl Runner {
    pub fn new(plan: Plan, engine: Arc<Engine>) -> Self {
        let widest = plan
            .columns
            .iter()
            .map(|planned| planned.fields.len())
            .max();
        (engine.resources.allocator).expect_per_batch(widest.unwrap_or(1));
        if let Some(cache) = &engine.cache {
            let columns = plan
                .columns
                .iter()
                .map(|planned| &planned.column)
                .filter(|column| !column.recipes().is_empty());
            cache.expect(columns.map(Column::count).fold(0, usize::saturating_add));
        }
        let is_remote = (plan.columns.iter()).any(|planned| planned.column.is_remote());
        Self(Arc::new(Context {
            network: is_remote.then(Limits::default),
            is_striped: !is_remote && stripes::suit(&plan),
            plan,
            engine,
            stats: Stats::default(),
            cancelled: AtomicBool::new(false),
        }))
    }

    /// Makes one batch in the calling thread.
    pub fn run(&self, request: Request, interrupt: Interrupt<'_>) -> Result<Batch> {
        Job::new(self.0.clone(), request).run(interrupt)
    }

    /// Called when a wait for a batch is given up, so that stuck threads cannot delay later epochs.
    pub fn replace_threads(&self) {
        self.0.engine.resources.threads.replace_pool();
    }

    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    pub fn take_stats(&self) -> Totals {
        // In a forked child the lock may belong to a thread that no longer exists.
        if self.0.engine.resources.threads.is_inherited() {
            Totals::default()
        } else {
            self.0.stats.take()
        }
    }
}
