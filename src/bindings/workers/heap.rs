//! The C heap of a worker process.

use pyo3::prelude::*;

/// glibc would hand each batch's samples back to the system, and fault them in again for the next.
#[pyfunction]
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: both calls only set a limit.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
        // Setting the other stops this one from growing by itself, as it would up to here.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(keep_freed_memory, module)?)
}
