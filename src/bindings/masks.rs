//! The fields that collators derive from a padded one.

use numpy::prelude::*;
use numpy::{PyReadonlyArray1, PyReadonlyArray2, dtype};
use pyo3::prelude::*;

use super::engine::PyEngine;
use super::ndarray::to_array;
use crate::collate;

#[pyfunction]
fn length_mask<'py>(
    lengths: PyReadonlyArray1<'py, i64>,
    width: usize,
    left: bool,
    engine: &PyEngine,
) -> PyResult<Bound<'py, PyAny>> {
    let allocator = &*engine.0.resources.allocator;
    let block = collate::length_mask(lengths.as_slice()?, width, left, allocator)?;
    to_array(block, &dtype::<i64>(lengths.py()))
}

#[pyfunction]
fn replaced<'py>(
    items: PyReadonlyArray2<'py, i64>,
    old: i64,
    new: i64,
    engine: &PyEngine,
) -> PyResult<Bound<'py, PyAny>> {
    let (shape, allocator) = (items.shape(), &*engine.0.resources.allocator);
    let block = collate::replaced(
        items.as_slice()?,
        [shape[0], shape[1]],
        (old, new),
        allocator,
    )?;
    to_array(block, &items.dtype())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(length_mask, module)?)?;
    module.add_function(wrap_pyfunction!(replaced, module)?)
}
