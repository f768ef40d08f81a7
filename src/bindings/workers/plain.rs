//! A quick encoding for small batches of builtin types, arrays and tensors.
//!
//! For these, pickle's callbacks and its look-ups of classes by name cost more than making the
//! batch. Both ends are the same build on the same machine.

use std::collections::HashSet;

use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use crate::bindings::ndarray::{Uniform, to_array};
use crate::runtime::{Block, Buffer};

const MAX_DEPTH: usize = 32;

const NONE: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const TEXT: u8 = 4;
const LIST: u8 = 5;
const TUPLE: u8 = 6;
const DICT: u8 = 7;
const ARRAY: u8 = 8;
const TENSOR: u8 = 9;

type Object<'py> = Bound<'py, PyAny>;

/// Each value starts with a tag and a word. Its methods give None for what only pickle can do.
struct Writer<'py> {
    bytes: Vec<u8>,
    limit: usize,
    tensor_type: Object<'py>,
    /// Pickle keeps an object that occurs twice as one object.
    seen: HashSet<usize>,
}

impl<'py> Writer<'py> {
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        (self.bytes.len() + bytes.len() < self.limit).then(|| self.bytes.extend_from_slice(bytes))
    }

    fn head(&mut self, tag: u8, word: u64) -> Option<()> {
        self.put(&[tag])?;
        self.put(&word.to_ne_bytes())
    }

    fn value(&mut self, value: &Object<'py>, depth: usize) -> Option<()> {
        if value.is_none() {
            self.head(NONE, 0)
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.head(BOOL, flag.is_true().into())
        } else if value.is_exact_instance_of::<PyInt>() {
            self.head(INT, value.extract::<i64>().ok()? as u64)
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.head(FLOAT, number.value().to_bits())
        } else if let Ok(text) = value.cast_exact::<PyString>() {
            let text = text.to_str().ok()?;
            self.head(TEXT, text.len() as u64)?;
            self.put(text.as_bytes())
        } else if depth == MAX_DEPTH {
            None
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.sequence(TUPLE, tuple, depth)
        } else if !self.seen.insert(value.as_ptr().addr()) {
            None
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            self.sequence(LIST, &list.to_tuple(), depth)
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            let dict = dict.copy().ok()?;
            self.head(DICT, dict.len() as u64)?;
            dict.iter().try_for_each(|(key, item)| {
                self.value(&key, depth + 1)?;
                self.value(&item, depth + 1)
            })
        } else if value.is_exact_instance_of::<PyUntypedArray>() {
            self.array(ARRAY, value)
        } else if value.get_type().is(&self.tensor_type) {
            self.tensor(value).ok()?
        } else {
            None
        }
    }

    fn sequence(&mut self, tag: u8, items: &Bound<'py, PyTuple>, depth: usize) -> Option<()> {
        self.head(tag, items.len() as u64)?;
        items
            .iter()
            .try_for_each(|item| self.value(&item, depth + 1))
    }

    /// `numpy()` refuses every tensor that is more than its numbers.
    fn tensor(&mut self, tensor: &Object<'py>) -> PyResult<Option<()>> {
        let py = tensor.py();
        if tensor.getattr(intern!(py, "__dict__"))?.is_truthy()? {
            return Ok(None);
        }
        Ok(self.array(TENSOR, &tensor.call_method0(intern!(py, "numpy"))?))
    }

    fn array(&mut self, tag: u8, array: &Object<'py>) -> Option<()> {
        let array = Uniform::of(std::slice::from_ref(array))?;
        let (dtype, view) = (&array.dtype, &array.views()[0]);
        let metadata = dtype.getattr(intern!(dtype.py(), "metadata")).ok()?;
        if !(b"biufc".contains(&dtype.kind()) && metadata.is_none()) {
            return None;
        }
        self.head(tag, view.shape.len() as u64)?;
        for &extent in view.shape {
            self.put(&(extent as u64).to_ne_bytes())?;
        }
        self.head(dtype.char(), view.bytes.len() as u64)?;
        self.put(view.bytes)
    }
}

struct Reader<'a, 'py> {
    bytes: &'a [u8],
    to_tensor: Object<'py>,
}

impl<'a, 'py> Reader<'a, 'py> {
    fn take(&mut self, len: u64) -> PyResult<&'a [u8]> {
        let taken = self.bytes.split_off(..len as usize);
        taken.ok_or_else(|| PyValueError::new_err("the encoded batch ends early"))
    }

    fn word(&mut self) -> PyResult<u64> {
        Ok(bytemuck::pod_read_unaligned(self.take(8)?))
    }

    fn head(&mut self) -> PyResult<(u8, u64)> {
        Ok((self.take(1)?[0], self.word()?))
    }

    fn values(&mut self, count: u64) -> PyResult<Vec<Object<'py>>> {
        (0..count).map(|_| self.value()).collect()
    }

    fn value(&mut self) -> PyResult<Object<'py>> {
        let py = self.to_tensor.py();
        match self.head()? {
            (NONE, _) => py.None().into_bound_py_any(py),
            (BOOL, word) => (word != 0).into_bound_py_any(py),
            (INT, word) => (word as i64).into_bound_py_any(py),
            (FLOAT, word) => f64::from_bits(word).into_bound_py_any(py),
            (TEXT, len) => Ok(PyString::from_bytes(py, self.take(len)?)?.into_any()),
            (LIST, len) => Ok(PyList::new(py, self.values(len)?)?.into_any()),
            (TUPLE, len) => Ok(PyTuple::new(py, self.values(len)?)?.into_any()),
            (DICT, len) => {
                let dict = PyDict::new(py);
                for _ in 0..len {
                    dict.set_item(self.value()?, self.value()?)?;
                }
                Ok(dict.into_any())
            }
            (ARRAY, axes) => self.array(axes),
            (TENSOR, axes) => {
                let array = self.array(axes)?;
                self.to_tensor.call1((array,))
            }
            _ => Err(PyValueError::new_err("this is no encoded batch")),
        }
    }

    fn array(&mut self, axes: u64) -> PyResult<Object<'py>> {
        let shape = (0..axes).map(|_| Ok(self.word()? as usize));
        let shape = shape.collect::<PyResult<_>>()?;
        let (code, len) = self.head()?;
        let dtype = PyArrayDescr::new(self.to_tensor.py(), char::from(code))?;
        let bytes = self.take(len)?;
        let mut buffer = Buffer::on_heap(bytes.len())?;
        buffer.copy_from_slice(bytes);
        to_array(Block { buffer, shape }, &dtype)
    }
}

/// None unless the value is plain and takes fewer than `limit` bytes.
#[pyfunction]
fn pack_plain<'py>(
    value: &Object<'py>,
    limit: usize,
    tensor_type: Object<'py>,
) -> Option<Bound<'py, PyBytes>> {
    let mut writer = Writer {
        bytes: Vec::with_capacity(limit.min(1 << 15)),
        limit,
        tensor_type,
        seen: HashSet::new(),
    };
    writer.value(value, 0)?;
    Some(PyBytes::new(value.py(), &writer.bytes))
}

#[pyfunction]
fn unpack_plain<'py>(bytes: &[u8], to_tensor: Object<'py>) -> PyResult<Object<'py>> {
    Reader { bytes, to_tensor }.value()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pack_plain, module)?)?;
    module.add_function(wrap_pyfunction!(unpack_plain, module)?)
}
