//! A process's handle on a cache, whose files Python has opened.

use std::fs::File;
use std::sync::Arc;

use pyo3::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::gil::detached;
use crate::cache::{Cache, Medium, SharedCache, Store};

#[pyclass(frozen, name = "Cache", module = "stoker._core")]
pub struct PyCache(pub Arc<SharedCache>);

impl PyCache {
    pub fn share(&self) -> Arc<dyn Cache> {
        self.0.clone()
    }
}

#[cfg(unix)]
fn duplicate(descriptor: u32) -> std::io::Result<File> {
    #[allow(unsafe_code)]
    // SAFETY: the caller keeps the descriptor open during the call.
    let borrowed = unsafe { std::os::fd::BorrowedFd::borrow_raw(descriptor as i32) };
    Ok(borrowed.try_clone_to_owned()?.into())
}

#[cfg(not(unix))]
fn duplicate(_: u32) -> std::io::Result<File> {
    Err(std::io::ErrorKind::Unsupported.into())
}

#[pymethods]
impl PyCache {
    /// `table` and `arena` are descriptors, and `build` names all that decides a picture's pixels.
    #[new]
    fn new(
        py: Python<'_>,
        table: u32,
        arena: u32,
        in_memory: bool,
        budget: u64,
        build: &str,
        is_alone: bool,
    ) -> PyResult<Self> {
        let (table, arena) = (duplicate(table)?, duplicate(arena)?);
        let medium = if in_memory {
            Medium::Memory
        } else {
            Medium::Disk
        };
        let store = detached(py, || {
            Ok(Store::open(table, arena, medium, budget, is_alone)?)
        })?;
        Ok(Self(Arc::new(SharedCache::new(
            store,
            xxh3_128(build.as_bytes()),
        ))))
    }

    /// Announces that an epoch has at least this many pictures.
    fn expect(&self, pictures: usize) {
        self.0.expect(pictures);
    }

    /// The bytes and entries of each tier, whichever process stored them.
    #[getter]
    fn held(&self) -> [(u64, u64); 3] {
        self.0.usage().held
    }

    /// The bytes of entries that have been replaced, whose room is not free.
    #[getter]
    fn wasted(&self) -> u64 {
        self.0.usage().wasted
    }

    /// The hits and look-ups of each tier through this handle, since the last call.
    fn take_counts(&self) -> [(u64, u64); 3] {
        self.0.take_counts()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyCache>()
}
