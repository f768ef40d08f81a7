//! Lists of paths, and the folder scan that makes them.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use numpy::PyArray1;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyString, PyTuple, PyType};

use super::file_name::FileName;
use super::gil::interruptible;
use crate::error::contain_panic;
use crate::runtime::{Threads, lock};
use crate::source::scan::{self, Rules};
use crate::source::{PathList, current_base};

#[pyclass(frozen, sequence, name = "PathList", module = "stoker._core")]
pub struct PyPathList(pub Arc<PathList>);

fn push(paths: &mut PathList, path: &Bound<'_, PyAny>) -> PyResult<()> {
    match path
        .cast::<PyString>()
        .ok()
        .and_then(|text| text.to_str().ok())
    {
        // Other text depends on the encoding of the file system.
        Some(text) if text.is_ascii() => paths.push(OsStr::new(text)),
        _ => {
            let text = path.py().import("os")?.call_method1("fsdecode", (path,))?;
            paths.push(&text.extract::<OsString>()?);
        }
    }
    Ok(())
}

#[pymethods]
impl PyPathList {
    /// Relative paths start from `base`. By default that is the directory that is current now.
    /// With `""` they follow `os.chdir`.
    #[new]
    #[pyo3(signature = (paths, base=None))]
    fn new(paths: &Bound<'_, PyAny>, base: Option<PathBuf>) -> PyResult<Self> {
        let mut list = PathList::default();
        list.base = base.unwrap_or_else(current_base);
        for path in paths.try_iter()? {
            push(&mut list, &path?)?;
        }
        Ok(Self(Arc::new(list)))
    }

    /// Unpickles. Where `base` does not exist, as on another machine, the current directory serves.
    #[classmethod]
    fn _restore(_: &Bound<'_, PyType>, paths: &Bound<'_, PyAny>, base: PathBuf) -> PyResult<Self> {
        let is_usable = base.as_os_str().is_empty() || base.is_dir();
        Self::new(paths, is_usable.then_some(base))
    }

    #[getter]
    fn base(&self) -> FileName {
        FileName(self.0.base.clone())
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn __getitem__(&self, index: usize) -> PyResult<FileName> {
        (index < self.0.count())
            .then(|| FileName(self.0.path(index)))
            .ok_or_else(|| PyIndexError::new_err("path index out of range"))
    }

    fn __reduce__(this: Bound<'_, Self>) -> PyResult<Bound<'_, PyTuple>> {
        let paths = &this.get().0;
        let texts = (0..paths.count()).map(|number| FileName(paths.path(number)));
        let arguments = (PyList::new(this.py(), texts)?, this.get().base());
        (this.get_type().getattr("_restore")?, arguments).into_pyobject(this.py())
    }
}

/// The paths and labels of a folder dataset's `samples`, or None unless all labels are plain ints.
/// Relative paths start from `base`. Without one they follow `os.chdir`, as under torch.
#[pyfunction]
#[pyo3(signature = (samples, base=None))]
fn split_samples<'py>(
    samples: &Bound<'py, PyAny>,
    base: Option<PathBuf>,
) -> Option<(PyPathList, Bound<'py, PyArray1<i64>>)> {
    let (mut paths, mut labels) = (PathList::default(), Vec::new());
    paths.base = base.unwrap_or_default();
    for sample in samples.try_iter().ok()? {
        let sample = sample.ok()?;
        let [path, label] = match sample.cast_exact::<PyTuple>() {
            Ok(pair) => pair
                .extract::<(Bound<'py, PyAny>, Bound<'py, PyAny>)>()
                .ok()?
                .into(),
            Err(_) => sample
                .cast_exact::<PyList>()
                .ok()?
                .extract::<[Bound<'py, PyAny>; 2]>()
                .ok()?,
        };
        push(&mut paths, &path).ok()?;
        labels.push(label.cast_exact::<PyInt>().ok()?.extract().ok()?);
    }
    Some((
        PyPathList(Arc::new(paths)),
        PyArray1::from_vec(samples.py(), labels),
    ))
}

#[pyclass(frozen, get_all, module = "stoker._core")]
struct Scan {
    paths: Py<PyPathList>,
    counts: Vec<usize>,
    left_out: usize,
    first_left_out: Option<FileName>,
    hidden: Vec<FileName>,
    unreadable: Vec<FileName>,
}

#[pyfunction]
fn scan_classes(
    py: Python<'_>,
    root: PathBuf,
    classes: Vec<PathBuf>,
    extensions: Option<Vec<String>>,
    noteworthy: Vec<String>,
    skip_hidden: bool,
    threads: usize,
) -> PyResult<Scan> {
    let rules = Rules {
        extensions,
        noteworthy,
        skip_hidden,
    };
    let threads = Threads::new(threads);
    let cancelled = Arc::new(AtomicBool::new(false));
    let (done, result) = mpsc::channel();
    let flag = cancelled.clone();
    threads.pool()?.spawn(move || {
        let _ = done.send(contain_panic(|| scan::scan(&root, &classes, &rules, &flag)));
    });
    let result = Mutex::new(result);
    let listing = interruptible(py, |patience| {
        lock(&result).recv_timeout(patience).ok().transpose()
    });
    cancelled.store(true, Relaxed);
    let scan::Listing {
        paths,
        counts,
        notices,
    } = listing?;
    let texts = |paths: Vec<PathBuf>| paths.into_iter().map(FileName).collect();
    Ok(Scan {
        paths: Py::new(py, PyPathList(Arc::new(paths)))?,
        counts,
        left_out: notices.left_out,
        first_left_out: notices.first_left_out.map(FileName),
        hidden: texts(notices.hidden),
        unreadable: texts(notices.unreadable),
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPathList>()?;
    module.add_class::<Scan>()?;
    module.add_function(wrap_pyfunction!(split_samples, module)?)?;
    module.add_function(wrap_pyfunction!(scan_classes, module)?)
}
