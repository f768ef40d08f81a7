//! The walk over a batch's samples.
//!
//! It handles what is common and regular: exact builtin types and plain arrays. Any other field,
//! and every mistake, goes to the `irregular` method of the rules, which are written in Python.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyUntypedArray};
use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{PyTypeInfo, intern};

use super::engine::PyEngine;
use super::ndarray::{Uniform, read_scalar, scalar_dtype, to_array};
use super::pad::join;
use crate::collate::is_picture_shape;
use crate::runtime::{Block, Buffer, Resources};

/// Far beyond real samples, and well within the stack: a sample may contain itself.
const MAX_DEPTH: usize = 200;

type Object<'py> = Bound<'py, PyAny>;

struct Walk<'a, 'py> {
    rules: &'a Object<'py>,
    /// Applied to each array that comes out.
    wrap: Option<Object<'py>>,
    /// Whether pictures are left to the rules, which stack them channels-last.
    channels_last: bool,
    resources: &'a Resources,
    path: Vec<Object<'py>>,
}

fn all_are<T: PyTypeInfo>(samples: &[Object<'_>]) -> bool {
    samples.iter().all(PyAnyMethods::is_exact_instance_of::<T>)
}

fn numbers<'py, T: Element + FromPyObjectOwned<'py>>(
    samples: &[Object<'py>],
) -> Option<Object<'py>> {
    let values: Vec<T> = samples
        .iter()
        .map(|sample| sample.extract().ok())
        .collect::<Option<_>>()?;
    Some(PyArray1::from_slice(samples[0].py(), &values).into_any())
}

fn numpy_scalars<'py>(samples: &[Object<'py>]) -> PyResult<Option<Object<'py>>> {
    let class = samples[0].get_type_ptr();
    let dtype = scalar_dtype(&samples[0]).filter(|dtype| b"biufc".contains(&dtype.kind()));
    let Some(dtype) = dtype.filter(|_| samples.iter().all(|sample| sample.get_type_ptr() == class))
    else {
        return Ok(None);
    };
    let mut buffer = Buffer::on_heap(samples.len() * dtype.itemsize())?;
    for (sample, out) in samples
        .iter()
        .zip(buffer.chunks_exact_mut(dtype.itemsize()))
    {
        #[allow(unsafe_code)]
        // SAFETY: all samples are of the one numeric type whose size this is.
        unsafe {
            read_scalar(sample, out);
        }
    }
    to_array(
        Block {
            buffer,
            shape: vec![samples.len()],
        },
        &dtype,
    )
    .map(Some)
}

impl<'py> Walk<'_, 'py> {
    /// Strings stay in the kind of container that torch would leave them in: `in_sequence` tells.
    fn field(&mut self, samples: &[Object<'py>], in_sequence: bool) -> PyResult<Object<'py>> {
        let py = self.rules.py();
        if self.path.len() > MAX_DEPTH {
            return Err(PyRecursionError::new_err(
                "a sample is nested too deeply to collate",
            ));
        }
        let container = || {
            if in_sequence {
                PyTuple::new(py, samples).map(Bound::into_any)
            } else {
                PyList::new(py, samples).map(Bound::into_any)
            }
        };
        if samples[0].is_exact_instance_of::<PyString>() {
            return container();
        }
        if let Some(array) = self.array(samples)? {
            return self
                .wrap
                .as_ref()
                .map_or(Ok(array.clone()), |wrap| wrap.call1((array,)));
        }
        let regular = if all_are::<PyDict>(samples) {
            self.dicts(samples)?
        } else {
            self.sequences(samples)?
        };
        match regular {
            Some(collated) => Ok(collated),
            None => self.rules.call_method1(
                intern!(py, "irregular"),
                (container()?, PyTuple::new(py, &self.path)?),
            ),
        }
    }

    fn child(
        &mut self,
        key: Object<'py>,
        samples: &[Object<'py>],
        in_sequence: bool,
    ) -> PyResult<Object<'py>> {
        self.path.push(key);
        let collated = self.field(samples, in_sequence);
        self.path.pop();
        collated
    }

    fn array(&self, samples: &[Object<'py>]) -> PyResult<Option<Object<'py>>> {
        if all_are::<PyInt>(samples) {
            return Ok(numbers::<i64>(samples));
        } else if all_are::<PyFloat>(samples) {
            return Ok(numbers::<f64>(samples));
        } else if all_are::<PyBool>(samples) {
            return Ok(numbers::<bool>(samples));
        } else if !all_are::<PyUntypedArray>(samples) {
            return numpy_scalars(samples);
        }
        let shape = |sample| {
            Bound::cast::<PyUntypedArray>(sample)
                .ok()
                .map(PyUntypedArrayMethods::shape)
        };
        if self.channels_last && shape(&samples[0]).is_some_and(is_picture_shape) {
            return Ok(None);
        }
        let arrays = Uniform::of(samples)
            .filter(|arrays| b"biufc".contains(&arrays.dtype.kind()))
            .filter(|_| {
                samples
                    .iter()
                    .all(|sample| shape(sample) == shape(&samples[0]))
            });
        arrays
            .map(|arrays| join(&arrays, None, "a field", self.resources))
            .transpose()
    }

    fn dicts(&mut self, samples: &[Object<'py>]) -> PyResult<Option<Object<'py>>> {
        let dicts: Vec<_> = samples
            .iter()
            .filter_map(|sample| sample.cast_exact::<PyDict>().ok())
            .collect();
        if dicts.iter().any(|dict| dict.len() != dicts[0].len()) {
            return Ok(None);
        }
        let collated = PyDict::new(self.rules.py());
        for key in dicts[0].keys() {
            let mut values = Vec::with_capacity(dicts.len());
            for dict in &dicts {
                let Some(value) = dict.get_item(&key)? else {
                    return Ok(None);
                };
                values.push(value);
            }
            collated.set_item(&key, self.child(key.clone(), &values, false)?)?;
        }
        Ok(Some(collated.into_any()))
    }

    fn sequences(&mut self, samples: &[Object<'py>]) -> PyResult<Option<Object<'py>>> {
        let py = self.rules.py();
        let as_tuple = |sample: &Object<'py>| match sample.cast_exact::<PyTuple>() {
            Ok(tuple) => Some(tuple.clone()),
            Err(_) => sample
                .cast_exact::<PyList>()
                .ok()
                .map(PyListMethods::to_tuple),
        };
        let rows: Option<Vec<_>> = samples.iter().map(as_tuple).collect();
        let Some(rows) = rows.filter(|rows| rows.iter().all(|row| row.len() == rows[0].len()))
        else {
            return Ok(None);
        };
        let collated = PyList::empty(py);
        for position in 0..rows[0].len() {
            let values = rows
                .iter()
                .map(|row| row.get_item(position))
                .collect::<PyResult<Vec<_>>>()?;
            collated.append(self.child(
                position.into_pyobject(py)?.into_any(),
                &values,
                true,
            )?)?;
        }
        Ok(Some(collated.into_any()))
    }
}

/// `samples` is not empty, and `path` leads to them from the top of a sample.
#[pyfunction]
fn collate<'py>(
    samples: &Object<'py>,
    path: Vec<Object<'py>>,
    rules: &Object<'py>,
    engine: &PyEngine,
) -> PyResult<Object<'py>> {
    let wrap = rules.getattr(intern!(rules.py(), "wrap"))?.extract()?;
    let items = samples.try_iter()?.collect::<PyResult<Vec<_>>>()?;
    if items.is_empty() {
        return Err(pyo3::exceptions::PyIndexError::new_err(
            "cannot collate an empty batch",
        ));
    }
    Walk {
        rules,
        wrap,
        channels_last: rules
            .getattr(intern!(rules.py(), "channels_last"))?
            .extract()?,
        resources: &engine.0.resources,
        path,
    }
    .field(&items, samples.is_instance_of::<PyTuple>())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(collate, module)?)
}
