//! Paths on their way to Python.

use std::path::PathBuf;

use pyo3::prelude::*;

/// Becomes the text that `os.fsdecode` gives. PyO3 takes for UTF-8 whatever can be, and Python cannot
/// open such a name if its file system encoding is another.
#[derive(Clone)]
pub struct FileName(pub PathBuf);

impl<'py> IntoPyObject<'py> for FileName {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let name = self.0.as_os_str();
        if cfg!(unix) && !name.is_ascii() {
            let os = py.import(pyo3::intern!(py, "os"))?;
            return os.call_method1(pyo3::intern!(py, "fsdecode"), (name.as_encoded_bytes(),));
        }
        Ok(name.into_pyobject(py)?.into_any())
    }
}
