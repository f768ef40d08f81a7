//! Survives reading a mapped file that has been truncated.
//!
//! Such a read raises SIGBUS. For a guarded range the handler maps zeros over it and marks it as
//! damaged; the read then ends, and its caller finds the mark and reports an error.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::error::{Error, Result};

/// Above Linux's default limit on a process's mappings.
const MAX_GUARDS: usize = 1 << 17;

/// Atomics alone, since a signal handler reads them.
struct Entry {
    start: AtomicUsize,
    len: AtomicUsize,
    damaged: AtomicBool,
}

static ENTRIES: [Entry; MAX_GUARDS] = [const {
    Entry {
        start: AtomicUsize::new(0),
        len: AtomicUsize::new(0),
        damaged: AtomicBool::new(false),
    }
}; MAX_GUARDS];
/// No entry before this one is free, races aside.
static FIRST_FREE: AtomicUsize = AtomicUsize::new(0);

static ENTRIES_USED: AtomicUsize = AtomicUsize::new(0);

pub struct Guard(usize);

impl Guard {
    /// `start` is aligned to a page. The guard must be dropped before the range is unmapped.
    pub fn new(start: *const u8, len: usize) -> Result<Self> {
        let from = FIRST_FREE.load(SeqCst);
        let claim = |&number: &usize| {
            ENTRIES[number]
                .start
                .compare_exchange(0, start.addr(), SeqCst, SeqCst)
                .is_ok()
        };
        let number = ((from..MAX_GUARDS).chain(0..from).find(claim))
            .ok_or_else(|| Error::Data(format!("cannot map more than {MAX_GUARDS} files")))?;
        FIRST_FREE.store(number, SeqCst);
        ENTRIES[number].damaged.store(false, SeqCst);
        ENTRIES[number].len.store(len, SeqCst);
        ENTRIES_USED.fetch_add(1, SeqCst);
        Ok(Self(number))
    }

    pub fn is_damaged(&self) -> bool {
        ENTRIES[self.0].damaged.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        ENTRIES[self.0].len.store(0, SeqCst);
        ENTRIES[self.0].start.store(0, SeqCst);
        ENTRIES_USED.fetch_sub(1, SeqCst);
        FIRST_FREE.fetch_min(self.0, SeqCst);
    }
}

#[cfg(unix)]
pub use handler::arm_guard;

/// Elsewhere a mapped file cannot be truncated.
#[cfg(not(unix))]
pub fn arm_guard() {}

#[cfg(unix)]
#[allow(unsafe_code)]
mod handler {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;
    use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

    use super::{ENTRIES, ENTRIES_USED};

    static DISPLACED: AtomicPtr<libc::sigaction> = AtomicPtr::new(null_mut());

    /// Puts the handler first in line. Called before every batch, because faulthandler and torch's
    /// workers install theirs whenever they like.
    pub fn arm_guard() {
        if ENTRIES_USED.load(SeqCst) == 0 {
            return;
        }
        let ours = on_bus_error as *const () as usize;
        // SAFETY: all zeros is a valid `sigaction`, and the pointers are to live locals.
        unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(libc::SIGBUS, null_mut(), &raw mut current) != 0
                || current.sa_sigaction == ours
            {
                return;
            }
            // Leaked, since a handler that is running may still read the previous one.
            DISPLACED.store(Box::into_raw(Box::new(current)), SeqCst);
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = ours;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGBUS, &raw const action, null_mut());
        }
    }

    extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
        // SAFETY: the kernel passes a valid `info`. The range that is replaced is a guarded mapping
        // of ours, and every call made here is safe in a signal handler.
        unsafe {
            let is_fault = (*info).si_code > 0;
            let address = (*info).si_addr().addr();
            for entry in ENTRIES.iter().take_while(|_| is_fault) {
                let (start, len) = (entry.start.load(SeqCst), entry.len.load(SeqCst));
                if start != 0 && address.wrapping_sub(start) < len {
                    entry.damaged.store(true, SeqCst);
                    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
                    if libc::mmap(start as *mut c_void, len, libc::PROT_READ, flags, -1, 0)
                        != libc::MAP_FAILED
                    {
                        return;
                    }
                }
            }
            // Not ours. The displaced handler gets it once: it may hand it straight back.
            let displaced = DISPLACED.swap(null_mut(), SeqCst);
            if displaced.is_null() {
                libc::signal(signal, libc::SIG_DFL);
            } else {
                // faulthandler's just returns once it is disabled, and the fault would repeat for ever.
                (*displaced).sa_flags |= libc::SA_RESETHAND;
                libc::sigaction(signal, displaced, null_mut());
            }
            // A fault repeats by itself on return.
            if !is_fault {
                libc::raise(signal);
            }
        }
    }
}
