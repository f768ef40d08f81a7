//! The column whose samples lie in a Python list. It reads them for each batch, with the GIL.
//!
//! Converting the whole list would make each `iter()` slow, and would miss the loop's edits.

use std::sync::Arc;

use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyType};

use super::column::PyColumn;
use super::gil::call_back;
use super::ndarray::address;
use crate::column::{Column, Gather, Slots};
use crate::error::Result;
use crate::runtime::array_bytes;
use crate::source::Span;

/// A container on the way from an item to a field: its type, its length, the field's position
/// and, in a dict, its key.
#[derive(FromPyObject)]
struct Step(Py<PyType>, usize, usize, Py<PyAny>);

impl Step {
    fn follow<'py>(&self, container: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let Self(kind, length, position, key) = self;
        require(has_type(container, kind) && container.len()? == *length)?;
        let Ok(dict) = container.cast::<PyDict>() else {
            return container.get_item(position);
        };
        // By position, since the traced code may depend on the order of the keys.
        let (found, field) = dict.iter().nth(*position).ok_or_else(unlike_the_first)?;
        require(found.is(key) || found.eq(key)?)?;
        Ok(field)
    }
}

/// What a field is made of, below any nested lists.
enum Leaf {
    Integer,
    Float,
    Bool,
    /// The sample is the row's number, from which Python finds the object again.
    Object,
    Array(Py<PyArrayDescr>),
    Tensor(Py<PyArrayDescr>),
}

struct ListRows {
    list: Py<PyAny>,
    count: usize,
    path: Vec<Step>,
    shape: Vec<usize>,
    item_size: usize,
    leaf: Leaf,
    leaf_type: Py<PyType>,
}

fn unlike_the_first() -> PyErr {
    PyTypeError::new_err("an item of the list differs from the first in type or shape")
}

fn require(condition: bool) -> PyResult<()> {
    condition.then_some(()).ok_or_else(unlike_the_first)
}

fn has_type(value: &Bound<'_, PyAny>, kind: &Py<PyType>) -> bool {
    value.get_type_ptr().cast() == kind.as_ptr()
}

impl ListRows {
    fn fill<'a>(
        &self,
        py: Python<'_>,
        spans: &[Span],
        slots: impl Iterator<Item = &'a mut [u8]>,
    ) -> PyResult<()> {
        let sequence = self.list.bind(py);
        require(sequence.len()? == self.count)?;
        let list = sequence.cast_exact::<PyList>().ok();
        let item = |span: &Span| match list {
            Some(list) => list.get_item(span.start),
            None => sequence.get_item(span.start),
        };
        // In two passes, so that the processor can wait for many items' memory at once.
        let items: Vec<_> = spans.iter().map(item).collect::<PyResult<_>>()?;
        for ((mut value, span), slot) in items.into_iter().zip(spans).zip(slots) {
            for step in &self.path {
                value = step.follow(&value)?;
            }
            self.write(&value, &self.shape, span.start, slot)?;
        }
        Ok(())
    }

    fn write(
        &self,
        value: &Bound<'_, PyAny>,
        shape: &[usize],
        row: usize,
        out: &mut [u8],
    ) -> PyResult<()> {
        let is_array = matches!(self.leaf, Leaf::Array(_) | Leaf::Tensor(_));
        let Some((&length, inner)) = shape.split_first().filter(|_| !is_array) else {
            return self.write_leaf(value, row, out);
        };
        let list = value.cast_exact::<PyList>()?;
        require(list.len() == length)?;
        for (at, out) in out.chunks_exact_mut(out.len() / length).enumerate() {
            match inner {
                [] => self.write_leaf(&list.get_item(at)?, row, out)?,
                _ => self.write(&list.get_item(at)?, inner, row, out)?,
            }
        }
        Ok(())
    }

    #[inline]
    fn write_leaf(&self, value: &Bound<'_, PyAny>, row: usize, out: &mut [u8]) -> PyResult<()> {
        require(has_type(value, &self.leaf_type))?;
        match &self.leaf {
            Leaf::Integer => out.copy_from_slice(&value.extract::<i64>()?.to_ne_bytes()),
            Leaf::Float => out.copy_from_slice(&value.extract::<f64>()?.to_ne_bytes()),
            Leaf::Bool => out[0] = value.is_truthy()?.into(),
            Leaf::Object => out.copy_from_slice(&(row as i64).to_ne_bytes()),
            Leaf::Array(dtype) => self.write_array(value, dtype, out)?,
            Leaf::Tensor(dtype) => {
                let array = value.call_method0(pyo3::intern!(value.py(), "numpy"))?;
                self.write_array(&array, dtype, out)?;
            }
        }
        Ok(())
    }

    fn write_array(
        &self,
        value: &Bound<'_, PyAny>,
        dtype: &Py<PyArrayDescr>,
        out: &mut [u8],
    ) -> PyResult<()> {
        let mut array = value.cast::<PyUntypedArray>()?.clone();
        require(array.shape() == self.shape && array.dtype().is_equiv_to(dtype.bind(value.py())))?;
        if !array.is_c_contiguous() {
            array = array.call_method0("copy")?.cast_into()?;
        }
        #[allow(unsafe_code)]
        // SAFETY: the array is contiguous, and has the shape and the item size of a sample.
        out.copy_from_slice(unsafe { std::slice::from_raw_parts(address(&array), out.len()) });
        Ok(())
    }
}

impl Gather for ListRows {
    fn count(&self) -> usize {
        self.count
    }

    fn item_size(&self) -> usize {
        self.item_size
    }

    fn step_shape(&self) -> &[usize] {
        &self.shape
    }

    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        call_back(|py| match slots {
            Slots::Packed { bytes, .. } => {
                self.fill(py, spans, bytes.chunks_exact_mut(self.step_bytes()))
            }
            Slots::Separate(slots) => {
                self.fill(py, spans, slots.iter_mut().map(|slot| &mut **slot))
            }
        })
    }
}

/// The field of each item that `path` leads to. It is `leaf_type`, or nested lists of that.
///
/// `leaf` says how that is read: as "int", "float" or "bool", as an "array" or a "tensor" of
/// `dtype`, or as an "object", for which the column gives the row's number.
#[pyfunction]
fn list_rows(
    list: Bound<'_, PyAny>,
    path: Vec<Step>,
    shape: Vec<usize>,
    leaf: &str,
    leaf_type: Py<PyType>,
    dtype: Bound<'_, PyArrayDescr>,
) -> PyResult<PyColumn> {
    let (size, has_objects) = (dtype.itemsize(), dtype.has_object());
    let (leaf, item_size) = match leaf {
        "int" => (Leaf::Integer, 8),
        "float" => (Leaf::Float, 8),
        "bool" => (Leaf::Bool, 1),
        "object" => (Leaf::Object, 8),
        "array" if !has_objects => (Leaf::Array(dtype.unbind()), size),
        "tensor" if !has_objects => (Leaf::Tensor(dtype.unbind()), size),
        _ => return Err(PyValueError::new_err(format!("unknown leaf {leaf:?}"))),
    };
    if array_bytes(&shape, item_size).is_none_or(|bytes| bytes == 0) {
        return Err(PyValueError::new_err("a list's samples must not be empty"));
    }
    Ok(PyColumn(Column::gathered(Arc::new(ListRows {
        count: list.len()?,
        list: list.unbind(),
        path,
        shape,
        item_size,
        leaf,
        leaf_type,
    }))))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(list_rows, module)?)
}
