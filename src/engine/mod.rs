//! Turns indices into batches: jobs on threads, and ordered look-ahead.

mod batch_steps;
mod decoding;
mod gathering;
mod job;
mod plan;
mod queue;
mod runner;
mod small_copies;
mod stripes;
#[cfg(test)]
mod tests;

pub use batch_steps::{BatchSteps, MixingStep};
pub use plan::{Batch, Failure, Field, Layout, OnError, Plan, PlannedColumn, Request};
pub use queue::Queue;
pub use runner::Runner;

use std::sync::Arc;

use crate::cache::Cache;
use crate::runtime::{BufferPool, Resources};

/// What a loader keeps from one epoch to the next.
pub struct Engine {
    pub resources: Resources,
    pub cache: Option<Arc<dyn Cache>>,
}

impl Drop for Engine {
    fn drop(&mut self) {
        // At the fork, a thread of the parent may have been in the middle of changing this.
        if self.resources.threads.is_inherited() {
            std::mem::forget(std::mem::replace(
                &mut self.resources.allocator,
                Box::new(BufferPool::default()),
            ));
        }
    }
}
