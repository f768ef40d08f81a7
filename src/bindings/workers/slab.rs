//! Memory that a worker and its loader both map, and that holds one array at a time.
//!
//! Python's `mmap` would keep a descriptor for each, and a Python finaliser would swallow a Ctrl-C.

// Arrays are made over mapped memory.
#![allow(unsafe_code)]

use std::any::Any;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use numpy::{PyUntypedArray, dtype};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::ndarray::{address, to_array};
use crate::runtime::{Block, Buffer};

static MAPPED: AtomicUsize = AtomicUsize::new(0);
/// Changes at each fork.
static FORKS: AtomicUsize = AtomicUsize::new(0);

struct Memory {
    map: MmapRaw,
    number: u64,
    lent: AtomicBool,
}

impl Drop for Memory {
    fn drop(&mut self) {
        MAPPED.fetch_sub(1, SeqCst);
    }
}

#[derive(Default)]
struct Returned {
    reusable: Vec<Arc<Memory>>,
    retired: Vec<u64>,
    bytes: usize,
    budget: usize,
}

fn lock(returned: &Mutex<Returned>) -> MutexGuard<'_, Returned> {
    returned.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lives as long as any view of a slab's array.
struct SlabOwner {
    memory: Arc<Memory>,
    returns: Weak<Mutex<Returned>>,
    forks: usize,
}

impl Drop for SlabOwner {
    fn drop(&mut self) {
        let memory = &self.memory;
        memory.lent.store(false, SeqCst);
        let Some(returns) = self.returns.upgrade() else {
            return;
        };
        let mut returned = lock(&returns);
        // After a fork the array lives on in another process, so its bytes must stay as they are.
        let is_private = self.forks == FORKS.load(SeqCst);
        if is_private && returned.bytes < returned.budget {
            returned.bytes += memory.map.len();
            returned.reusable.push(memory.clone());
            return;
        }
        returned.retired.push(memory.number);
        drop(returned);
        if is_private {
            // SAFETY: no view is left. An idle worker's mapping would otherwise hold the pages.
            let _ = unsafe { memory.map.unchecked_advise(UncheckedAdvice::Remove) };
        }
    }
}

/// Where slabs go when their last view has died.
#[pyclass(frozen, module = "stoker._core")]
struct Returns(Arc<Mutex<Returned>>);

#[pymethods]
impl Returns {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    /// Slabs that come back while this many bytes wait to be taken are retired.
    fn allow(&self, bytes: usize) {
        let mut returned = lock(&self.0);
        returned.budget = returned.budget.max(bytes);
    }

    /// The slabs that may be written again, and the numbers of those that never may.
    fn take(&self) -> (Vec<Slab>, Vec<u64>) {
        let mut returned = lock(&self.0);
        returned.bytes = 0;
        let reusable = returned.reusable.drain(..).map(Slab).collect();
        (reusable, std::mem::take(&mut returned.retired))
    }
}

#[pyclass(frozen, module = "stoker._core")]
struct Slab(Arc<Memory>);

#[pymethods]
impl Slab {
    /// Maps a whole file. The caller may close the descriptor at once.
    #[new]
    fn new(descriptor: RawFd, number: u64) -> PyResult<Self> {
        if descriptor < 0 {
            return Err(PyValueError::new_err("a descriptor is not negative"));
        }
        let map = MmapOptions::new().map_raw(descriptor)?;
        MAPPED.fetch_add(1, SeqCst);
        Ok(Self(Arc::new(Memory {
            map,
            number,
            lent: AtomicBool::new(false),
        })))
    }

    /// How many slabs this process maps.
    #[staticmethod]
    fn count() -> usize {
        MAPPED.load(SeqCst)
    }

    #[getter]
    fn number(&self) -> u64 {
        self.0.number
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.map.len()
    }

    #[getter]
    fn is_lent(&self) -> bool {
        self.0.lent.load(SeqCst)
    }

    #[getter]
    fn address(&self) -> usize {
        self.0.map.as_ptr().addr()
    }

    /// Maps the first pages in one call, which is much quicker than a fault for each.
    fn populate(&self, py: Python<'_>, bytes: usize) {
        let map = &self.0.map;
        // Kernels before 5.14 refuse, and fault the pages in later.
        let _ = py.detach(|| map.advise_range(Advice::PopulateRead, 0, bytes.min(map.len())));
    }

    /// The first bytes, as an array.
    #[pyo3(signature = (bytes, returns=None))]
    fn lend<'py>(
        &self,
        py: Python<'py>,
        bytes: usize,
        returns: Option<&Returns>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if bytes > self.size() || self.0.lent.swap(true, SeqCst) {
            return Err(PyValueError::new_err("the slab is too small or in use"));
        }
        let owner = SlabOwner {
            memory: self.0.clone(),
            returns: returns.map_or_else(Weak::new, |returns| Arc::downgrade(&returns.0)),
            forks: FORKS.load(SeqCst),
        };
        self.view(py, bytes, Box::new(owner))
    }

    /// The first bytes, whether or not they are lent, to copy them from.
    fn peek<'py>(&self, py: Python<'py>, bytes: usize) -> PyResult<Bound<'py, PyAny>> {
        self.view(py, bytes.min(self.size()), Box::new(self.0.clone()))
    }
}

impl Slab {
    fn view<'py>(
        &self,
        py: Python<'py>,
        bytes: usize,
        owner: Box<dyn Any + Send + Sync>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: the owner keeps the mapping, and the buffer goes to NumPy without being read.
        let buffer = unsafe { Buffer::from_raw(self.0.map.as_mut_ptr(), bytes, owner) };
        let shape = vec![bytes];
        to_array(Block { buffer, shape }, &dtype::<u8>(py))
    }
}

/// The descriptor of a new file in memory. conda's Python has no `os.memfd_create`, and old C
/// libraries have no wrapper either.
#[pyfunction]
fn nameless_file() -> PyResult<RawFd> {
    let label = c"stoker-batch".as_ptr();
    // SAFETY: the label is a C string.
    match unsafe { libc::syscall(libc::SYS_memfd_create, label, libc::MFD_CLOEXEC) } {
        -1 => Err(std::io::Error::last_os_error().into()),
        descriptor => Ok(descriptor as RawFd),
    }
}

#[pyfunction]
fn address_of(array: &Bound<'_, PyUntypedArray>) -> usize {
    address(array).addr()
}

extern "C" fn count_fork() {
    FORKS.fetch_add(1, SeqCst);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // SAFETY: the handler only touches an atomic, and an extension is never unloaded.
    unsafe { libc::pthread_atfork(Some(count_fork), Some(count_fork), Some(count_fork)) };
    module.add_class::<Returns>()?;
    module.add_class::<Slab>()?;
    module.add_function(wrap_pyfunction!(nameless_file, module)?)?;
    module.add_function(wrap_pyfunction!(address_of, module)?)
}
