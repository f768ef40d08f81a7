//! A rayon pool that starts on first use and is abandoned in a forked child.

use std::sync::{Arc, Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::helpers::Helpers;
use super::lock;
use super::process::Process;
use crate::error::{Error, Result, contain_panic};

pub struct Threads {
    count: usize,
    pool: Mutex<Option<(Arc<ThreadPool>, Arc<Helpers>)>>,
    cores: OnceLock<usize>,
    process: Process,
}

impl Threads {
    pub fn new(count: usize) -> Self {
        Self {
            count: count.max(1),
            pool: Mutex::default(),
            cores: OnceLock::new(),
            process: Process::current(),
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// How many threads have a core while the caller keeps its own, but at least one.
    pub fn beside_caller(&self) -> usize {
        (self.cores.get_or_init(usable_cores) - 1).clamp(1, self.count)
    }

    /// Whether this process is a fork of the one that the threads live in.
    pub fn is_inherited(&self) -> bool {
        self.process.was_forked()
    }

    pub fn pool(&self) -> Result<Arc<ThreadPool>> {
        Ok(self.started()?.0)
    }

    fn started(&self) -> Result<(Arc<ThreadPool>, Arc<Helpers>)> {
        let mut pool = lock(&self.pool);
        if let Some(pool) = &*pool {
            return Ok(pool.clone());
        }
        let built = ThreadPoolBuilder::new()
            .num_threads(self.count)
            .thread_name(|number| format!("stoker-{number}"))
            .start_handler(|_| lower_wakeup_priority())
            .build()
            .map_err(|error| {
                Error::Runtime(format!("cannot start {} threads: {error}", self.count))
            })?;
        Ok(pool.insert((Arc::new(built), Arc::default())).clone())
    }

    /// Gives later work to new threads, because the present ones may be stuck in a read. Those
    /// finish the work that they already have, and then end.
    pub fn replace_pool(&self) {
        lock(&self.pool).take();
    }

    /// Does `work` on every item, here and on idle threads. The earliest item's error wins.
    pub fn share<T: Send>(
        &self,
        mut items: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        let helpers = self.count.min(items.len()).saturating_sub(1);
        if helpers == 0 {
            return items.try_for_each(work);
        }
        let mut items = items.enumerate();
        // This thread always has the first item, whose memory may then still be in its cache.
        let first = items.next();
        let (items, errors) = (Mutex::new(items), Mutex::new(Vec::new()));
        let run = |(number, item)| {
            if let Err(error) = contain_panic(|| work(item)) {
                lock(&errors).push((number, error));
            }
        };
        let rest = || std::iter::from_fn(|| lock(&items).next());
        let help = || rest().for_each(run);
        let own = || first.into_iter().chain(rest()).for_each(run);
        let (pool, outside_helpers) = self.started()?;
        if pool.current_thread_index().is_some() {
            pool.in_place_scope(|scope| {
                (0..helpers).for_each(|_| scope.spawn(|_| help()));
                own();
            });
        } else {
            outside_helpers.beside(&pool, helpers, &help, own);
        }
        let earliest = lock(&errors).drain(..).min_by_key(|(number, _)| *number);
        earliest.map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// Honours CPU affinity and the cgroup quota.
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Keeps a woken thread from taking the core of the training loop that woke it.
fn lower_wakeup_priority() {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    // SAFETY: both calls concern this thread alone, and all zeros is a valid `sched_param`.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // Ending the pool takes locks that threads of the parent may have held at the fork.
        if self.is_inherited() {
            std::mem::forget(std::mem::take(&mut self.pool));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn a_helper_joins_and_its_panic_is_an_error() {
        let (threads, both) = (Threads::new(2), Barrier::new(2));
        let result = threads.share(0..2, |item| {
            both.wait();
            assert_eq!(item, 0);
            Ok(())
        });
        assert!(matches!(result, Err(Error::Runtime(_))));
    }

    #[test]
    fn the_caller_does_not_wait_for_busy_threads() {
        let threads = Threads::new(2);
        let block = |_| {
            let (release, blocked) = mpsc::channel::<()>();
            (threads.pool().unwrap()).spawn(move || assert!(blocked.recv().is_err()));
            release
        };
        let _releases = [0, 1].map(block);
        assert!(threads.share(0..5, |_| Ok(())).is_ok());
    }

    #[test]
    fn several_callers_each_get_all_their_items_done() {
        let threads = Threads::new(3);
        let call = || {
            for round in 0..2000 {
                let mut items = [0; 4];
                let add = |item: &mut i32| {
                    *item += round;
                    Ok(())
                };
                threads.share(items.iter_mut(), add).unwrap();
                assert_eq!(items, [round; 4]);
            }
        };
        std::thread::scope(|scope| drop([(); 3].map(|()| scope.spawn(call))));
    }
}
