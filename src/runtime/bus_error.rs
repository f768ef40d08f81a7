//! Turns SIGBUS during a copy into an error.
//!
//! Reading a part of a mapped file that was cut off raises SIGBUS. The handler jumps out of the
//! copy, which needs no knowledge of who mapped the file and leaves their mapping as it is.

#![allow(unsafe_code)]

#[cfg(unix)]
pub use unix::{catch_bus_error, installing_once};

/// Elsewhere a mapped file cannot be truncated.
#[cfg(not(unix))]
pub unsafe fn catch_bus_error<T>(copy: impl FnOnce() -> T) -> Option<T> {
    Some(copy())
}

#[cfg(not(unix))]
pub fn installing_once<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[cfg(unix)]
mod unix {
    use std::cell::Cell;
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;
    use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
    use std::thread::LocalKey;

    unsafe extern "C-unwind" {
        fn stoker_run_abandonable(
            work: unsafe extern "C-unwind" fn(*mut c_void),
            context: *mut c_void,
            target: *mut *mut c_void,
        ) -> c_int;
    }

    unsafe extern "C" {
        fn stoker_abandon(target: *mut c_void) -> !;
    }

    /// The handler that ours replaced.
    static PREVIOUS: AtomicPtr<libc::sigaction> = AtomicPtr::new(null_mut());

    thread_local! {
        /// Where the handler jumps to. Null outside `catch_bus_error`.
        static TARGET: Cell<*mut c_void> = const { Cell::new(null_mut()) };
        /// Inside `installing_once`: whether the handler has been installed yet.
        static INSTALLED: Cell<Option<bool>> = const { Cell::new(None) };
    }

    /// Gives a thread-local its old value back, also on a panic.
    struct Restore<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);

    impl<T: Copy> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    /// The result of `copy`, or `None` if it touched memory whose file is gone.
    ///
    /// # Safety
    /// `copy` may be abandoned at any access to mapped memory. At those it holds no lock and owns
    /// nothing that has a destructor.
    pub unsafe fn catch_bus_error<T, F: FnOnce() -> T>(copy: F) -> Option<T> {
        unsafe extern "C-unwind" fn call<T, F: FnOnce() -> T>(context: *mut c_void) {
            // SAFETY: this is the pair below, which nothing else uses during the call.
            let (copy, result) = unsafe { &mut *context.cast::<(Option<F>, Option<T>)>() };
            *result = copy.take().map(|copy| copy());
        }

        const { assert!(!std::mem::needs_drop::<F>()) };
        if INSTALLED.get() != Some(true) {
            install_handler();
            INSTALLED.set(INSTALLED.get().map(|_| true));
        }
        let mut context: (Option<F>, Option<T>) = (Some(copy), None);
        let _restore = Restore(&TARGET, TARGET.get());
        let target = TARGET.with(Cell::as_ptr);
        // SAFETY: both pointers outlive the call, and the caller allows the jump.
        unsafe { stoker_run_abandonable(call::<T, F>, (&raw mut context).cast(), target) };
        context.1
    }

    /// Lets the calls of `catch_bus_error` in `work`, which is brief, share one system call.
    pub fn installing_once<T>(work: impl FnOnce() -> T) -> T {
        let outer = INSTALLED.get();
        let _restore = outer.is_none().then(|| Restore(&INSTALLED, None));
        INSTALLED.set(outer.or(Some(false)));
        work()
    }

    /// Runs before every copy, since faulthandler and torch may install their handlers at any time.
    fn install_handler() {
        let ours = on_bus_error as *const () as usize;
        // SAFETY: all zeros is a valid `sigaction`, and the pointers are to live locals.
        unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(libc::SIGBUS, null_mut(), &raw mut current) != 0
                || current.sa_sigaction == ours
            {
                return;
            }
            // Leaked, since a handler that is running may still read the one before.
            PREVIOUS.store(Box::into_raw(Box::new(current)), SeqCst);
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = ours;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGBUS, &raw const action, null_mut());
        }
    }

    extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
        // SAFETY: the kernel passes a valid `info`, a target that is set belongs to a call of
        // `catch_bus_error` on this thread, and the other calls are safe in a signal handler.
        unsafe {
            let is_fault = (*info).si_code > 0;
            // A handler that was installed during the copy passes the fault on with `raise`.
            if !TARGET.get().is_null() && (is_fault || (*info).si_pid() == libc::getpid()) {
                let mut blocked: libc::sigset_t = std::mem::zeroed();
                libc::sigemptyset(&raw mut blocked);
                libc::sigaddset(&raw mut blocked, signal);
                libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const blocked, null_mut());
                stoker_abandon(TARGET.get());
            }
            // Not ours. The previous handler gets it only once, since it may pass it back.
            let previous = PREVIOUS.swap(null_mut(), SeqCst);
            if previous.is_null() {
                libc::signal(signal, libc::SIG_DFL);
            } else {
                // A disabled faulthandler just returns, and the fault would repeat for ever.
                (*previous).sa_flags |= libc::SA_RESETHAND;
                libc::sigaction(signal, previous, null_mut());
            }
            // A fault repeats by itself on return.
            if !is_fault {
                libc::raise(signal);
            }
        }
    }
}
