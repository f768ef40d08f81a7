//! NumPy arrays over the core's buffers, and the core's view of NumPy's.

// The numpy crate has no safe way to make or read an array whose dtype is known only at run time.
#![allow(unsafe_code)]

use std::any::Any;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use crate::collate::{Output, SampleView};
use crate::image::transform::Dtype;
use crate::runtime::{Block, array_bytes, try_collect, try_with_capacity};

/// The `base` of a batch's array: the buffer goes back to its pool when this dies.
#[pyclass(frozen, module = "stoker._core")]
struct Lease(#[allow(dead_code)] Box<dyn Any + Send + Sync>);

/// NumPy has no bfloat16, so that is a record of its bits, as `BFLOAT16_BITS` in Python.
pub fn numpy_dtype(py: Python<'_>, dtype: Dtype) -> PyResult<Bound<'_, PyArrayDescr>> {
    match dtype {
        Dtype::Bf16 => PyArrayDescr::new(py, [(dtype.name(), "int16")]),
        _ => PyArrayDescr::new(py, dtype.name()),
    }
}

/// With the dtype `object`, the block is UTF-8 and becomes a `str`.
pub fn to_array<'py>(
    block: Block,
    dtype: &Bound<'py, PyArrayDescr>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    if dtype.kind() == b'O' {
        return Ok(PyString::from_bytes(py, &block.buffer)?.into_any());
    }
    if dtype.has_object() || Some(block.buffer.len()) != array_bytes(&block.shape, dtype.itemsize())
    {
        return Err(PyValueError::new_err(format!(
            "the column does not hold {dtype}"
        )));
    }
    let (start, owner) = block.buffer.into_raw();
    let base = match owner.downcast::<Py<PyAny>>() {
        Ok(lender) => *lender,
        Err(owner) => Py::new(py, Lease(owner))?.into_any(),
    };
    // SAFETY: the buffer has the size that shape and dtype ask for, and `base` keeps it alive. NumPy
    // copies the shape, and takes over the references to the dtype and the base.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.clone().into_dtype_ptr(),
            block.shape.len() as _,
            block.shape.as_ptr().cast_mut().cast(),
            std::ptr::null_mut(),
            start.cast(),
            NPY_ARRAY_WRITEABLE,
            std::ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) != 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(array)
    }
}

/// An array, a pair of values and lengths, or a list of arrays.
pub fn output_to_python<'py>(
    output: Output,
    dtype: &Bound<'py, PyArrayDescr>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    match output {
        Output::Stacked(block) => to_array(block, dtype),
        Output::Padded(block, lengths) => {
            let pair = [
                to_array(block, dtype)?,
                PyArray1::from_slice(py, &lengths).into_any(),
            ];
            Ok(PyTuple::new(py, pair)?.into_any())
        }
        Output::Each(blocks) => {
            let arrays = blocks.into_iter().map(|block| to_array(block, dtype));
            Ok(PyList::new(py, arrays.collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
    }
}

pub fn address(array: &Bound<'_, PyUntypedArray>) -> *mut u8 {
    // SAFETY: the pointer is to a live array.
    unsafe {
        (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()))
            .data
            .cast()
    }
}

/// Arrays of one plain dtype in native byte order, each C-contiguous.
pub struct Uniform<'py> {
    pub dtype: Bound<'py, PyArrayDescr>,
    arrays: Vec<Bound<'py, PyUntypedArray>>,
    /// Copied, since another thread may reshape an array while the GIL is released.
    shapes: Vec<usize>,
}

impl<'py> Uniform<'py> {
    /// None if the objects are anything else, or if there are none.
    pub fn of(objects: &[Bound<'py, PyAny>]) -> Option<Self> {
        let dtype = objects.first()?.cast::<PyUntypedArray>().ok()?.dtype();
        if dtype.has_object() || dtype.is_native_byteorder() == Some(false) {
            return None;
        }
        let (mut arrays, mut shapes) = (Vec::with_capacity(objects.len()), Vec::new());
        for object in objects {
            let array = object.cast::<PyUntypedArray>().ok()?;
            if !(array.is_c_contiguous() && array.dtype().is_equiv_to(&dtype)) {
                return None;
            }
            shapes.push(array.ndim());
            shapes.extend_from_slice(array.shape());
            arrays.push(array.clone());
        }
        Some(Self {
            dtype,
            arrays,
            shapes,
        })
    }

    pub fn views(&self) -> Vec<SampleView<'_>> {
        let item_size = self.dtype.itemsize();
        let mut shapes = &self.shapes[..];
        let view = |array| {
            let shape;
            (shape, shapes) = shapes[1..].split_at(shapes[0]);
            let bytes = match shape.iter().product::<usize>() * item_size {
                0 => &[][..],
                // SAFETY: a contiguous array has that many bytes, and `self` keeps it alive.
                len => unsafe { std::slice::from_raw_parts(address(array), len) },
            };
            SampleView { shape, bytes }
        };
        self.arrays.iter().map(view).collect()
    }
}

/// The dtype of a NumPy scalar, and None for any other object.
pub fn scalar_dtype<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyArrayDescr>> {
    let py = object.py();
    // SAFETY: the type object is NumPy's, and the dtype is asked only of one of its instances.
    unsafe {
        let generic = npyffi::get_type_object(py, NpyTypes::PyGenericArrType_Type);
        if pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), generic) == 0 {
            return None;
        }
        let dtype = PY_ARRAY_API.PyArray_DescrFromScalar(py, object.as_ptr());
        Some(Bound::from_owned_ptr_or_opt(py, dtype.cast())?.cast_into_unchecked())
    }
}

/// # Safety
/// `scalar` is a NumPy number or bool whose size is that of `out`.
pub unsafe fn read_scalar(scalar: &Bound<'_, PyAny>, out: &mut [u8]) {
    // SAFETY: the caller's promise.
    unsafe {
        PY_ARRAY_API.PyArray_ScalarAsCtype(scalar.py(), scalar.as_ptr(), out.as_mut_ptr().cast());
    }
}

/// The integers in a vector of `int64` or in an iterable.
pub fn integers(object: &Bound<'_, PyAny>) -> PyResult<Vec<i64>> {
    if let Ok(array) = object.cast::<PyArray1<i64>>()
        // SAFETY: no Python code runs while the slice is copied.
        && let Ok(values) = unsafe { array.as_slice() }
    {
        return Ok(try_collect(values.iter().copied())?);
    }
    let integer = |item: Bound<'_, PyAny>| {
        if !item.is_exact_instance_of::<pyo3::types::PyInt>() && adds_axes(&item)? {
            return Err(pyo3::exceptions::PyTypeError::new_err("an index has axes"));
        }
        item.extract()
    };
    // Reserved first, so that a `range` too long to hold fails at once.
    let mut values = try_with_capacity(object.len().unwrap_or(0))?;
    for item in object.try_iter()? {
        values.push(integer(item?)?);
    }
    Ok(values)
}

/// Whether an index picks more than a row, though it converts to an integer: a bool, a tensor of
/// one item, or a tensor of one byte, which torch takes for a mask.
fn adds_axes(index: &Bound<'_, PyAny>) -> PyResult<bool> {
    let py = index.py();
    let Some(ndim) = index.getattr_opt(pyo3::intern!(py, "ndim"))? else {
        return Ok(index.is_instance_of::<pyo3::types::PyBool>());
    };
    if ndim.is_truthy()? || index.extract::<bool>().is_ok() {
        return Ok(true);
    }
    let element_size = index.getattr_opt(pyo3::intern!(py, "element_size"))?;
    element_size.map_or(Ok(false), |method| method.call0()?.eq(1))
}
