//! A loader's threads and the source of its buffers.

use std::sync::Arc;

use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDescr};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::cache::PyCache;
use super::gil::{call_back, detached};
use super::ndarray::to_array;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::runtime::{Allocator, Block, Buffer, BufferPool, Resources, Threads, array_bytes};

/// Buffers lent by Python: shared memory in a worker process, or pinned memory.
struct PythonAllocator {
    lend: Py<PyAny>,
    min_bytes: usize,
}

impl Allocator for PythonAllocator {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        if bytes < self.min_bytes.max(1) {
            return Buffer::on_heap(bytes);
        }
        call_back(|py| {
            let array = self
                .lend
                .bind(py)
                .call1((bytes,))?
                .cast_into::<PyArray1<u8>>()?;
            let start = array.data();
            if array.try_readwrite()?.as_slice_mut()?.len() < bytes || start.addr() % 16 != 0 {
                return Err(PyValueError::new_err(
                    "the lent buffer is too small or not aligned",
                ));
            }
            #[allow(unsafe_code)]
            // SAFETY: the array is writable and long enough, and was made for this use alone.
            Ok(unsafe { Buffer::from_raw(start, bytes, Box::new(array.into_any().unbind())) })
        })
    }
}

#[pyclass(frozen, name = "Engine", module = "stoker._core")]
pub struct PyEngine(pub Arc<Engine>, Option<Py<PyCache>>);

#[pymethods]
impl PyEngine {
    #[new]
    #[pyo3(signature = (threads, lend=None, min_lent_bytes=0, cache=None))]
    fn new(
        threads: usize,
        lend: Option<Py<PyAny>>,
        min_lent_bytes: usize,
        cache: Option<Py<PyCache>>,
    ) -> Self {
        let allocator: Box<dyn Allocator> = match lend {
            Some(lend) => Box::new(PythonAllocator {
                lend,
                min_bytes: min_lent_bytes,
            }),
            None => Box::new(BufferPool::default()),
        };
        let engine = Engine {
            resources: Resources {
                threads: Threads::new(threads),
                allocator,
            },
            cache: cache.as_ref().map(|cache| cache.get().share()),
        };
        Self(Arc::new(engine), cache)
    }

    #[getter]
    fn threads(&self) -> usize {
        self.0.resources.threads.count()
    }

    /// Room for a batch, which holds stale bytes.
    fn empty<'py>(
        &self,
        shape: Vec<usize>,
        dtype: Bound<'py, PyArrayDescr>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let bytes = array_bytes(&shape, dtype.itemsize()).ok_or(Error::Memory(usize::MAX))?;
        let buffer = detached(dtype.py(), || self.0.resources.allocator.allocate(bytes))?;
        to_array(Block { buffer, shape }, &dtype)
    }

    #[getter]
    fn cache(&self) -> Option<&Py<PyCache>> {
        self.1.as_ref()
    }

    #[getter]
    fn is_inherited(&self) -> bool {
        self.0.resources.threads.is_inherited()
    }
}

#[pyfunction]
fn usable_cores() -> usize {
    crate::runtime::usable_cores()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyEngine>()?;
    module.add_function(wrap_pyfunction!(usable_cores, module)?)
}
