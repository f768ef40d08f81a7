//! Generators and the orders drawn from them.

use std::sync::Mutex;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::gil::detached;
use crate::error::Result;
use crate::runtime::{lock, try_collect};
use crate::sample::{KeyedPermutation, Permutation, Twister, weighted};

/// Less work than this is not worth handing the GIL to another thread.
const MIN_DETACHED_DRAWS: usize = 1 << 16;

type Indices<'py> = Bound<'py, PyArray1<i64>>;

#[pyclass(frozen, name = "Twister", module = "stoker._core")]
struct PyTwister(Mutex<Twister>);

impl PyTwister {
    fn draw<T: Send>(
        &self,
        py: Python<'_>,
        draws: usize,
        work: impl FnOnce(&mut Twister) -> Result<T> + Send,
    ) -> PyResult<T> {
        if draws < MIN_DETACHED_DRAWS {
            return Ok(work(&mut lock(&self.0))?);
        }
        // On a copy, so that the lock is never held across another thread's fork.
        let mut twister = lock(&self.0).clone();
        let result = detached(py, || work(&mut twister));
        *lock(&self.0) = twister;
        result
    }
}

#[pymethods]
impl PyTwister {
    #[classattr]
    const STATE_BYTES: usize = Twister::STATE_BYTES;

    #[new]
    fn new(seed: u64) -> Self {
        Self(Mutex::new(Twister::new(seed)))
    }

    #[staticmethod]
    fn load(state: &[u8]) -> PyResult<Self> {
        Ok(Self(Mutex::new(Twister::load(state)?)))
    }

    fn store<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        let state = lock(&self.0).store();
        PyBytes::new(py, &state)
    }

    #[getter]
    fn seed(&self) -> u64 {
        lock(&self.0).seed()
    }

    fn draw_seed(&self) -> u64 {
        lock(&self.0).draw_seed()
    }

    fn integers<'py>(&self, py: Python<'py>, bound: i64, count: usize) -> PyResult<Indices<'py>> {
        if bound <= 0 {
            return Err(PyValueError::new_err(
                "cannot draw from a dataset of no samples",
            ));
        }
        let drawn = self.draw(py, count, |twister| {
            try_collect((0..count).map(|_| twister.below(bound as u64) as i64))
        })?;
        Ok(PyArray1::from_vec(py, drawn))
    }

    fn permutation(&self, py: Python<'_>, length: usize) -> PyResult<PyPermutation> {
        self.draw(py, length, |twister| Permutation::new(length, twister))
            .map(PyPermutation)
    }

    fn skip_permutation(&self, py: Python<'_>, length: usize) -> PyResult<()> {
        self.draw(py, length, |twister| Permutation::skip(length, twister))
    }

    fn weighted<'py>(
        &self,
        weights: PyReadonlyArray1<'py, f64>,
        count: usize,
        replacement: bool,
    ) -> PyResult<Indices<'py>> {
        let (py, weights) = (weights.py(), weights.as_slice()?);
        let drawn = self.draw(py, weights.len().saturating_add(count), |twister| {
            weighted::draw(weights, count, replacement, twister)
        })?;
        Ok(PyArray1::from_vec(py, drawn))
    }
}

#[pyclass(name = "Permutation", module = "stoker._core")]
struct PyPermutation(Permutation);

#[pymethods]
impl PyPermutation {
    fn take<'py>(&mut self, py: Python<'py>, count: usize) -> PyResult<Indices<'py>> {
        let taken = if count < MIN_DETACHED_DRAWS {
            self.0.take(count)?
        } else {
            detached(py, || self.0.take(count))?
        };
        Ok(PyArray1::from_vec(py, taken))
    }
}

/// The items at `positions` of the permutation of `length` items that `key` picks.
#[pyfunction]
fn keyed_permutation(
    length: i64,
    key: Vec<u64>,
    positions: PyReadonlyArray1<'_, i64>,
) -> PyResult<Indices<'_>> {
    let (py, positions) = (positions.py(), positions.as_slice()?);
    if positions
        .iter()
        .any(|position| !(0..length).contains(position))
    {
        return Err(PyValueError::new_err(
            "a position lies outside the permutation",
        ));
    }
    let permutation = KeyedPermutation::new(length as u64, &key);
    let items = positions
        .iter()
        .map(|&position| permutation.at(position as u64) as i64);
    Ok(PyArray1::from_vec(py, try_collect(items)?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyTwister>()?;
    module.add_class::<PyPermutation>()?;
    module.add_function(wrap_pyfunction!(keyed_permutation, module)?)
}
