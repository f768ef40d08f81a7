//! Ends a worker whose loader has died, whatever the worker's interpreter is doing.
//!
//! `PR_SET_PDEATHSIG` would not do: it fires when the thread that started the worker ends.

// System calls that the standard library does not wrap.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::parent_id;
use std::time::Duration;

use pyo3::prelude::*;

const LOOK_INTERVAL_MS: i32 = 250;
/// Lets a worker that is not stuck notice by itself, and clean up.
const GRACE: Duration = Duration::from_millis(500);

fn hangs_up(sentinel: RawFd) -> bool {
    let mut watched = libc::pollfd {
        fd: sentinel,
        events: 0,
        revents: 0,
    };
    // SAFETY: the pointer is to one entry.
    unsafe { libc::poll(&raw mut watched, 1, LOOK_INTERVAL_MS) };
    if watched.revents & libc::POLLNVAL != 0 {
        std::thread::sleep(Duration::from_millis(LOOK_INTERVAL_MS as u64));
    }
    watched.revents & libc::POLLHUP != 0
}

fn is_gone(process: libc::pid_t) -> bool {
    // SAFETY: signal 0 only asks whether the process exists.
    let failed = unsafe { libc::kill(process, 0) } != 0;
    failed && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

/// `sentinel` is a pipe whose other end `loader` holds.
///
/// No one sign is enough: the loader's other children may hold the pipe open, a fork server
/// stands between the loader and its workers, and a process exists until it is reaped.
#[pyfunction]
fn exit_with(loader: libc::pid_t, sentinel: RawFd) -> PyResult<()> {
    let parent = parent_id();
    let watch = move || {
        while !(hangs_up(sentinel) || parent_id() != parent || is_gone(loader)) {}
        std::thread::sleep(GRACE);
        // SAFETY: it runs no handlers, so the state of the other threads does not matter.
        unsafe { libc::_exit(1) }
    };
    std::thread::Builder::new()
        .name("stoker-watchdog".into())
        .spawn(watch)?;
    Ok(())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(exit_with, module)?)
}
