//! Stacking and padding of arrays that Python code made.

use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::engine::PyEngine;
use super::gil::detached;
use super::ndarray::{Uniform, output_to_python};
use crate::collate::{self, Mismatch, Output, Padding, SampleView};
use crate::error::{Result, contain_panic};
use crate::runtime::Resources;

/// A smaller copy takes less time than getting the GIL back may.
const MIN_DETACHED_BYTES: usize = 256 << 10;

#[derive(FromPyObject)]
pub struct PaddingRule {
    axes: Vec<usize>,
    value: Vec<u8>,
    left: bool,
    multiple_of: usize,
    max_length: Option<usize>,
    truncate: bool,
}

impl From<PaddingRule> for Padding {
    fn from(rule: PaddingRule) -> Self {
        let PaddingRule {
            axes,
            value,
            left,
            multiple_of,
            max_length,
            truncate,
        } = rule;
        Self {
            axes,
            value,
            left,
            multiple_of,
            max_length,
            truncate,
        }
    }
}

/// Stacks the arrays, or pads them if there is a `padding`. Errors speak of them as `field`.
pub fn join<'py>(
    arrays: &Uniform<'py>,
    padding: Option<&Padding>,
    field: &str,
    resources: &Resources,
) -> PyResult<Bound<'py, PyAny>> {
    let (views, item_size) = (arrays.views(), arrays.dtype.itemsize());
    let explain =
        |mismatch: Mismatch| mismatch.explain(field, |slot| format!("item {slot} of the batch"));
    let work = || -> Result<Output> {
        match padding {
            Some(padding) => collate::pad(&views, padding, false, resources, explain),
            None => collate::stack(&views, item_size, resources, explain).map(Output::Stacked),
        }
    };
    let bytes: usize = views
        .iter()
        .map(|view: &SampleView<'_>| view.bytes.len())
        .sum();
    let output = if bytes < MIN_DETACHED_BYTES {
        contain_panic(work)?
    } else {
        detached(arrays.dtype.py(), work)?
    };
    output_to_python(output, &arrays.dtype)
}

/// An array without a rule; with one, the values and their lengths.
#[pyfunction]
fn join_arrays<'py>(
    arrays: Vec<Bound<'py, PyAny>>,
    rule: Option<PaddingRule>,
    field: &str,
    engine: &PyEngine,
) -> PyResult<Bound<'py, PyAny>> {
    let arrays = Uniform::of(&arrays).ok_or_else(|| {
        PyValueError::new_err("the arrays must be contiguous, with one native dtype")
    })?;
    join(
        &arrays,
        rule.map(Padding::from).as_ref(),
        field,
        &engine.0.resources,
    )
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(join_arrays, module)?)
}
