//! Core errors as Python exceptions, and back.

use std::io::ErrorKind;
use std::path::PathBuf;

use pyo3::exceptions::{
    PyConnectionError, PyIndexError, PyMemoryError, PyOSError, PyRuntimeError, PyTypeError,
    PyValueError,
};
use pyo3::prelude::*;

use super::file_name::FileName;
use crate::error::Error;

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Foreign(Box::new(error))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        convert(error, None, None, message)
    }
}

fn convert(error: Error, path: Option<PathBuf>, index: Option<i64>, message: String) -> PyErr {
    match error {
        Error::InFile { path, cause } => convert(*cause, Some(path), index, message),
        Error::InSample { index, cause } => convert(*cause, path, Some(index), message),
        Error::Io(error) => match (error.raw_os_error(), path) {
            // Given a number, OSError turns itself into FileNotFoundError and the like.
            (Some(number), path) if cfg!(unix) => {
                let text = error.to_string();
                let reason = text.split(" (os error").next().unwrap_or(&text);
                let sample = index
                    .map(|index| format!("sample {index}: "))
                    .unwrap_or_default();
                match path {
                    Some(path) => PyOSError::new_err((number, sample + reason, FileName(path))),
                    None => PyOSError::new_err((number, sample + reason)),
                }
            }
            _ => std::io::Error::new(error.kind(), message).into(),
        },
        Error::Data(_) | Error::Rewritten => PyOSError::new_err(message),
        Error::Store(kind, _) => {
            let error = match kind {
                ErrorKind::NotConnected => PyConnectionError::new_err(message),
                _ => std::io::Error::new(kind, message).into(),
            };
            // Python's `on_error` would take any other `OSError` for a bad sample.
            let _ = Python::attach(|py| error.value(py).setattr("_is_outage", true));
            error
        }
        Error::Value(_) => PyValueError::new_err(message),
        Error::Type(_) => PyTypeError::new_err(message),
        Error::Index(_) => PyIndexError::new_err(message),
        Error::Runtime(_) => PyRuntimeError::new_err(message),
        Error::Memory(_) => PyMemoryError::new_err(message),
        Error::Foreign(error) => match error.downcast::<PyErr>() {
            Ok(error) if path.is_some() || index.is_some() => Python::attach(|py| {
                let _ = error.value(py).call_method1("add_note", (message,));
                *error
            }),
            Ok(error) => *error,
            Err(_) => PyRuntimeError::new_err(message),
        },
    }
}
