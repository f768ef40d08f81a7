//! Releases the GIL for long calls, and takes it for callbacks and signal checks.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pyo3::prelude::*;

use crate::error::{Error, Result, contain_panic};

/// How long a wait may go without a look at Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

static EXITING: AtomicBool = AtomicBool::new(false);
static CALLBACKS_RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Runs `work` without the GIL. A panic becomes a `RuntimeError`.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    Ok(py.detach(|| contain_panic(work))?)
}

/// Calls `attempt` without the GIL until it has a result, and honours signals in between.
/// It is told how long it may block.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    mut attempt: impl FnMut(Duration) -> Result<Option<T>> + Send,
) -> PyResult<T> {
    loop {
        if let Some(result) = detached(py, || attempt(SIGNAL_INTERVAL))? {
            return Ok(result);
        }
        py.check_signals()?;
    }
}

/// The `Interrupt` of work that a Python thread does itself: runs the pending signal handlers.
pub fn check_signals() -> Result<()> {
    #[allow(clippy::redundant_closure_for_method_calls)]
    Ok(Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()))?)
}

/// Runs Python code from any thread of the core.
///
/// A thread that asks for the GIL while the interpreter shuts down is killed or frozen, so exit
/// waits for the callbacks under way and refuses new ones.
pub fn call_back<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    struct Running;
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = CALLBACKS_RUNNING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
        }
    }

    CALLBACKS_RUNNING.fetch_add(1, SeqCst);
    let _running = Running;
    if EXITING.load(SeqCst) && rayon::current_thread_index().is_some() {
        return Err(Error::Runtime("the interpreter is shutting down".into()));
    }
    Ok(Python::attach(call)?)
}

#[pyfunction]
fn refuse_callbacks(py: Python<'_>) -> PyResult<()> {
    EXITING.store(true, SeqCst);
    interruptible(py, |_| {
        if CALLBACKS_RUNNING.load(SeqCst) == 0 {
            return Ok(Some(()));
        }
        std::thread::sleep(Duration::from_millis(1));
        Ok(None)
    })
}

/// The threads that were counted do not exist in a forked child.
#[pyfunction]
fn forget_callbacks() {
    CALLBACKS_RUNNING.store(0, SeqCst);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    py.import("atexit")?
        .call_method1("register", (wrap_pyfunction!(refuse_callbacks, module)?,))?;
    if let Ok(register_at_fork) = py.import("os")?.getattr("register_at_fork") {
        let hooks = pyo3::types::PyDict::new(py);
        hooks.set_item(
            "after_in_child",
            wrap_pyfunction!(forget_callbacks, module)?,
        )?;
        register_at_fork.call((), Some(&hooks))?;
    }
    Ok(())
}
