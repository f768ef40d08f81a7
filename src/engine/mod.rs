//! Turns indices into batches: columns, jobs and ordered look-ahead.

mod column;
mod decoding;
mod gathering;
mod job;
mod offers;
mod plan;
mod queue;
mod route;

pub use column::Column;
pub use job::Runner;
pub use plan::{Batch, Failure, Field, Layout, OnError, Plan, Request};
pub use queue::Queue;
pub use route::Route;

use crate::image::Cache;
use crate::runtime::{BufferPool, Resources};

/// What a loader keeps from one epoch to the next.
pub struct Engine {
    pub resources: Resources,
    pub cache: Option<Cache>,
}

impl Drop for Engine {
    fn drop(&mut self) {
        // At the fork, a thread of the parent may have been in the middle of changing these.
        if self.resources.threads.is_inherited() {
            std::mem::forget(self.cache.take());
            std::mem::forget(std::mem::replace(
                &mut self.resources.allocator,
                Box::new(BufferPool::default()),
            ));
        }
    }
}
