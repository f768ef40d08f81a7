//! Python's objects as the core's plain values, and back.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyString};

use crate::error::{Error, Result};
use crate::image::transform::{FromValue, Value};

/// These stop at a list that holds itself, and at a huge `range`.
const MAX_DEPTH: usize = 256;
const MAX_ITEMS: usize = 1 << 20;

pub fn parse<T: FromValue>(object: &Bound<'_, PyAny>) -> Result<T> {
    from_python(object, 0)
        .map_err(|cause| Error::Value(cause.value(object.py()).to_string()))?
        .parse()
}

fn from_python(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    let too_large = || PyValueError::new_err("the settings are too long or too deeply nested");
    let inner = |item: &Bound<'_, PyAny>| match depth {
        MAX_DEPTH => Err(too_large()),
        _ => from_python(item, depth + 1),
    };
    Ok(if object.is_none() {
        Value::None
    } else if object.is_instance_of::<PyBool>() {
        Value::Bool(object.extract()?)
    } else if object.is_instance_of::<PyFloat>() {
        Value::Float(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        number(object)?
    } else if object.is_instance_of::<PyString>() {
        Value::Text(object.extract()?)
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().into())
    } else if let Ok(fields) = object.cast::<PyDict>() {
        let fields = (fields.iter()).map(|(name, item)| Ok((name.extract()?, inner(&item)?)));
        Value::Record(fields.collect::<PyResult<_>>()?)
    } else if let Ok(len) = object.len() {
        if len > MAX_ITEMS {
            return Err(too_large());
        }
        let items = object.try_iter()?.take(len).map(|item| inner(&item?));
        Value::List(items.collect::<PyResult<_>>()?)
    } else {
        number(object)?
    })
}

/// Takes the scalars of NumPy and torch too.
fn number(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    (object.extract::<i64>().map(i128::from))
        .or_else(|_| object.extract())
        .map(Value::Int)
        .or_else(|_| object.extract().map(Value::Float))
}

pub fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(truth) => truth.into_bound_py_any(py),
        Value::Int(number) => match i64::try_from(*number) {
            Ok(small) => small.into_bound_py_any(py),
            Err(_) => number.into_bound_py_any(py),
        },
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::List(items) => (items.iter().map(|item| to_python(py, item)))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        Value::Record(fields) => {
            let dict = PyDict::new(py);
            for (name, item) in fields {
                dict.set_item(name, to_python(py, item)?)?;
            }
            Ok(dict.into_any())
        }
    }
}
