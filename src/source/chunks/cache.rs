//! Keeps the most recently used chunks within a limit, and lets one thread decode each.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::{Chunk, Decoder};
use crate::error::{Result, contain_panic};
use crate::runtime::{Process, lock};

/// An array's id, and the number of one of its chunks.
type Key = (u64, usize);

const INTERRUPT_INTERVAL: Duration = Duration::from_millis(20);
/// What an entry takes beside its items, so that tiny chunks keep to the limit too.
const ENTRY_BYTES: usize = 384;

pub struct ChunkCache {
    limit: usize,
    first: Option<Box<State>>,
}

/// One process's part. A forked child cannot use its parent's, which another thread may have locked.
struct State {
    process: Process,
    entries: Mutex<Entries>,
    decoded: Condvar,
    child: OnceLock<Box<State>>,
}

#[derive(Default)]
struct Entries {
    by_key: HashMap<Key, Entry>,
    /// A hit leaves its entry's time here outdated. Eviction corrects that.
    by_age: BinaryHeap<Reverse<(u64, Key)>>,
    decoding: HashSet<Key>,
    clock: u64,
    bytes: usize,
}

struct Entry {
    chunk: Arc<Chunk>,
    bytes: usize,
    last_used: u64,
}

impl State {
    fn new() -> Box<Self> {
        Box::new(Self {
            process: Process::current(),
            entries: Mutex::default(),
            decoded: Condvar::new(),
            child: OnceLock::new(),
        })
    }
}

impl ChunkCache {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            first: Some(State::new()),
        }
    }

    pub fn bytes(&self) -> usize {
        lock(&self.state().entries).bytes
    }

    fn state(&self) -> &State {
        let mut state = self.first.as_deref().expect("only a drop takes it");
        while state.process.was_forked() {
            state = state.child.get_or_init(State::new);
        }
        state
    }

    pub(super) fn get(
        &self,
        key: Key,
        decoder: &dyn Decoder,
        waits: bool,
    ) -> Result<Option<Arc<Chunk>>> {
        let state = self.state();
        loop {
            let mut entries = lock(&state.entries);
            if let Some(chunk) = entries.touch(key) {
                return Ok(Some(chunk));
            }
            if entries.decoding.insert(key) {
                break;
            }
            if !waits {
                return Ok(None);
            }
            let waited = state.decoded.wait_timeout(entries, INTERRUPT_INTERVAL);
            drop(waited.unwrap_or_else(PoisonError::into_inner));
            decoder.check_interrupt()?;
        }
        let result = contain_panic(|| decoder.decode(key.1)).map(Arc::new);
        let mut entries = lock(&state.entries);
        entries.decoding.remove(&key);
        let evicted = (result.as_ref()).map(|chunk| entries.insert(key, chunk, self.limit));
        // Freeing a chunk may run Python code, which must not find the lock taken.
        drop(entries);
        state.decoded.notify_all();
        drop(evicted);
        result.map(Some)
    }

    pub(super) fn remove_array(&self, id: u64) {
        let mut entries = lock(&self.state().entries);
        let removed: Vec<_> = entries.by_key.extract_if(|key, _| key.0 == id).collect();
        entries.by_age.retain(|Reverse((_, key))| key.0 != id);
        entries.bytes -= removed.iter().map(|(_, entry)| entry.bytes).sum::<usize>();
        drop(entries);
    }
}

impl Drop for ChunkCache {
    fn drop(&mut self) {
        // The fork may have caught another thread in the middle of an update.
        std::mem::forget(self.first.take_if(|state| state.process.was_forked()));
    }
}

impl Entries {
    fn touch(&mut self, key: Key) -> Option<Arc<Chunk>> {
        let entry = self.by_key.get_mut(&key)?;
        self.clock += 1;
        entry.last_used = self.clock;
        Some(entry.chunk.clone())
    }

    /// Returns what was evicted. The new chunk stays even if it exceeds the limit by itself.
    fn insert(&mut self, key: Key, chunk: &Arc<Chunk>, limit: usize) -> Vec<Entry> {
        let sizes = chunk.iter().map(|buffer| (**buffer).as_ref().len());
        let (bytes, mut evicted) = (ENTRY_BYTES + sizes.sum::<usize>(), Vec::new());
        self.bytes += bytes;
        while self.bytes > limit
            && let Some(Reverse((time, oldest))) = self.by_age.pop()
        {
            let Entry {
                last_used, bytes, ..
            } = self.by_key[&oldest];
            if last_used == time {
                self.bytes -= bytes;
                evicted.extend(self.by_key.remove(&oldest));
            } else {
                self.by_age.push(Reverse((last_used, oldest)));
            }
        }
        self.clock += 1;
        self.by_age.push(Reverse((self.clock, key)));
        let entry = Entry {
            chunk: chunk.clone(),
            bytes,
            last_used: self.clock,
        };
        self.by_key.insert(key, entry);
        evicted
    }
}
