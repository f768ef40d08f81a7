//! Lists of stored objects, on their way from Python to the readers of the core.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use super::file_name::FileName;
use super::gil::{check_signals, detached};
use super::remote::PyRemoteObject;
use crate::source::{LocalObject, Object, current_base};

#[pyclass(frozen, name = "Objects", module = "stoker._core")]
pub struct PyObjects(pub Vec<Arc<dyn Object>>);

#[pymethods]
impl PyObjects {
    /// Relative paths start from `base`. By default that is the directory that is current now.
    #[staticmethod]
    #[pyo3(signature = (paths, base=None))]
    fn files(py: Python<'_>, paths: Vec<PathBuf>, base: Option<PathBuf>) -> PyResult<Self> {
        let (base, disk) = (base.unwrap_or_else(current_base), Arc::default());
        let open = |(number, path)| {
            if number % 1024 == 1023 {
                check_signals()?;
            }
            Ok(Arc::new(LocalObject::open(path, &base, Arc::clone(&disk))?) as Arc<dyn Object>)
        };
        detached(py, || paths.into_iter().enumerate().map(open).collect()).map(Self)
    }

    #[staticmethod]
    fn remote(objects: Vec<Bound<'_, PyRemoteObject>>) -> Self {
        let shared = |object: &Bound<'_, PyRemoteObject>| object.get().0.clone() as Arc<dyn Object>;
        Self(objects.iter().map(shared).collect())
    }

    #[getter]
    fn names(&self) -> Vec<FileName> {
        (self.0.iter().map(|object| FileName(object.name()))).collect()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyObjects>()
}
