//! One request that runs ahead of its reader, within limits.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::future::{Either, select};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::failure::Failure;
use super::request::{self, Part};
use super::task::Task;
use super::{Location, Meta};
use crate::error::Result;
use crate::runtime::{Interrupt, lock};

const MAX_REQUESTS: usize = 128;
const MAX_BYTES: usize = 256 << 20;

/// How many requests one iterator has in flight, and how many bytes it holds that are not read yet.
#[derive(Clone)]
pub struct Limits {
    requests: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
            bytes: Arc::new(Semaphore::new(MAX_BYTES)),
        }
    }
}

pub(super) struct Downloaded {
    pub meta: Meta,
    pub bytes: Vec<u8>,
    _room: Option<OwnedSemaphorePermit>,
}

pub(super) struct Download {
    task: Task<Result<Downloaded, Failure>>,
    /// Closed once a reader waits. The limits then no longer apply, since what fills them may
    /// belong to later samples, which nobody reads before this one.
    patience: Arc<Semaphore>,
}

impl Download {
    pub fn start(location: Arc<Location>, part: Part, limits: &Limits) -> Result<Self> {
        let patience = Arc::new(Semaphore::new(0));
        let work = run(location, part, limits.clone(), patience.clone());
        Ok(Self {
            task: Task::spawn(work)?,
            patience,
        })
    }

    pub fn wait(&self, interrupt: Interrupt<'_>) -> Result<Result<&Downloaded, Failure>> {
        if !self.task.is_done() {
            self.patience.close();
        }
        Ok(self.task.wait(interrupt)?.as_ref().map_err(Clone::clone))
    }
}

async fn run(
    location: Arc<Location>,
    part: Part,
    limits: Limits,
    patience: Arc<Semaphore>,
) -> Result<Downloaded, Failure> {
    let room = Mutex::new(None);
    let reserve = async |len: usize| {
        if lock(&room).is_none() {
            let permit = acquire(&limits.bytes, len.min(MAX_BYTES), &patience).await;
            *lock(&room) = permit;
        }
    };
    if let Part::Range(range, _) = &part {
        reserve((range.end - range.start) as usize).await;
    }
    let _slot = acquire(&limits.requests, 1, &patience).await;
    // Boxed, so that the many downloads that wait for their turn stay small.
    let (meta, bytes) = Box::pin(request::get(&location, &part, &reserve)).await?;
    Ok(Downloaded {
        meta,
        bytes,
        _room: lock(&room).take(),
    })
}

/// Waits for `count` permits, or gives none once `patience` is closed.
async fn acquire(
    limit: &Arc<Semaphore>,
    count: usize,
    patience: &Semaphore,
) -> Option<OwnedSemaphorePermit> {
    let permits = pin!(limit.clone().acquire_many_owned(count as u32));
    match select(permits, pin!(patience.acquire())).await {
        Either::Left((permits, _)) => permits.ok(),
        Either::Right(_) => None,
    }
}
