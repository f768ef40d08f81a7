//! What worker processes need from the operating system, and what Python does too slowly.

mod heap;
mod plain;
#[cfg(target_os = "linux")]
mod slab;
#[cfg(unix)]
mod watchdog;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    #[cfg(target_os = "linux")]
    slab::register(module)?;
    #[cfg(unix)]
    watchdog::register(module)?;
    heap::register(module)?;
    plain::register(module)
}
