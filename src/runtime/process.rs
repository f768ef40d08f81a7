//! Tells a forked child from its parent, without a system call.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        {
            static HOOK: std::sync::Once = std::sync::Once::new();
            extern "C" fn count_fork() {
                FORKS.fetch_add(1, Relaxed);
            }
            #[allow(unsafe_code)]
            // SAFETY: the hook only touches an atomic, and the library is never unloaded.
            HOOK.call_once(|| unsafe {
                libc::pthread_atfork(None, None, Some(count_fork));
            });
        }
        Self(FORKS.load(Relaxed))
    }

    /// Whether the running process is a fork of that one.
    pub fn was_forked(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}
