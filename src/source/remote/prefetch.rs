//! The remote reads of one batch.
//!
//! Hints and reads reach a source through columns that know nothing of networks. They find the
//! batch's `Prefetch` through the thread that runs them. Dropping it cancels what is left.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_128;

use super::pieces::Pieces;
use super::wholes::Wholes;
use super::{Limits, Location, Version, is_in_use};
use crate::error::Result;
use crate::runtime::{Interrupt, lock};
use crate::source::ByteCache;

pub(super) fn cache_key(location: &Location, numbers: [u64; 3]) -> u128 {
    let id = [location.id as u64, (location.id >> 64) as u64];
    xxh3_128(bytemuck::cast_slice(&[&id[..], &numbers].concat()))
}

#[derive(Default)]
pub struct Prefetch {
    pub(super) limits: Limits,
    pub(super) cache: Option<Arc<dyn ByteCache>>,
    pub(super) pieces: Mutex<Pieces>,
    pub(super) wholes: Mutex<Wholes>,
}

#[derive(Clone, Copy)]
struct Entered<'a> {
    prefetch: &'a Prefetch,
    interrupt: Interrupt<'a>,
}

thread_local!(static ENTERED: Cell<Option<Entered<'static>>> = const { Cell::new(None) });

impl Prefetch {
    pub fn new(limits: Limits, cache: Option<Arc<dyn ByteCache>>) -> Self {
        Self {
            limits,
            cache,
            ..Self::default()
        }
    }

    /// Whether any of the hints that `give_hints` gives concerns a remote source.
    pub fn is_needed(give_hints: impl FnOnce()) -> bool {
        is_in_use() && {
            let trial = Self::default();
            trial.enter(&|| Ok(()), give_hints);
            lock(&trial.pieces).was_asked || lock(&trial.wholes).was_asked
        }
    }

    /// Starts the requests for all the hints that `give_hints` gives.
    pub fn request(&self, give_hints: impl FnOnce()) {
        self.enter(&|| Ok(()), give_hints);
        // If threads cannot be started, the reads try again and report it.
        let _ = lock(&self.pieces).start(&self.limits);
        let _ = lock(&self.wholes).start(&self.limits);
    }

    /// Runs `work`, whose hints and reads on this thread belong to this batch. `interrupt` serves
    /// the reads that are given none.
    pub fn enter<T>(&self, interrupt: Interrupt<'_>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Entered<'static>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                ENTERED.set(self.0);
            }
        }
        let entered = Entered {
            prefetch: self,
            interrupt,
        };
        #[allow(unsafe_code)]
        // SAFETY: the entry is removed before this call ends, and is lent only to calls within it.
        let entered = unsafe { std::mem::transmute::<Entered<'_>, Entered<'static>>(entered) };
        let _restore = Restore(ENTERED.replace(Some(entered)));
        work()
    }

    /// Whether this thread works for a batch with remote reads, which others could not take over.
    pub fn is_entered() -> bool {
        ENTERED.get().is_some()
    }

    /// Hands a hint to this thread's batch. Outside a batch, nobody would hold on to the answer.
    pub(super) fn hint(hint: impl FnOnce(&Self)) {
        if let Some(entered) = ENTERED.get() {
            hint(entered.prefetch);
        }
    }

    /// Runs a read for this thread's batch, or by itself.
    pub(super) fn read<T>(read: impl FnOnce(&Self, Interrupt<'_>) -> Result<T>) -> Result<T> {
        match ENTERED.get() {
            Some(entered) => read(entered.prefetch, entered.interrupt),
            None => read(&Self::default(), &|| Ok(())),
        }
    }

    pub(super) fn cache_for(&self, version: Version) -> Option<&dyn ByteCache> {
        self.cache.as_deref().filter(|_| version.is_reliable())
    }
}
