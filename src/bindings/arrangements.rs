//! Mixtures, packings and grids of windows, which outlive a plan and make its columns.

use std::num::NonZeroUsize;
use std::sync::Arc;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::column::PyColumn;
use super::gil::{check_signals, detached};
use super::ndarray::integers;
use super::table::PyTable;
use crate::column::{
    BestFit, Column, Concat, Gather, Numbering, PackedNumbers, PackedTokens, Packing, Progression,
    WindowGrid, Windows,
};
use crate::sample::Mixture;

fn gathered(column: impl Gather + 'static) -> PyColumn {
    PyColumn(Column::gathered(Arc::new(column)))
}

#[pyclass(frozen, name = "Mixture", module = "stoker._core")]
struct PyMixture(Arc<Mixture>);

#[pymethods]
impl PyMixture {
    #[new]
    fn new(sizes: Vec<usize>, weights: Vec<u64>, count: usize, seed: u64) -> PyResult<Self> {
        Ok(Self(Arc::new(Mixture::new(sizes, &weights, count, seed)?)))
    }

    /// The source of a sample, and its row there. A negative index counts from the end.
    fn locate(&self, index: i128) -> PyResult<(usize, usize)> {
        let count = self.0.count() as i128;
        if !(-count..count).contains(&index) {
            let cause = format!("index {index} is out of range for {count} samples");
            return Err(PyIndexError::new_err(cause));
        }
        Ok(self.0.locate(index.rem_euclid(count) as usize))
    }

    fn column(&self, sources: Vec<Bound<'_, PyColumn>>) -> PyResult<PyColumn> {
        let sources = sources.iter().map(|source| source.get().0.clone());
        Ok(PyColumn(Column::mix(sources.collect(), &self.0)?))
    }
}

#[pyclass(frozen, name = "Packing", module = "stoker._core")]
struct PyPacking(Arc<dyn Packing>);

#[pymethods]
impl PyPacking {
    #[staticmethod]
    fn concat(offsets: &PyTable, length: NonZeroUsize) -> PyResult<Self> {
        Ok(Self(Arc::new(Concat::new(
            offsets.0.clone(),
            length.get(),
        )?)))
    }

    #[staticmethod]
    fn best_fit(py: Python<'_>, offsets: &PyTable, length: NonZeroUsize) -> PyResult<Self> {
        let plan = || BestFit::new(&offsets.0, length.get(), &check_signals);
        Ok(Self(Arc::new(detached(py, plan)?)))
    }

    /// The tokens, their positions and their segments. `padding` is one item of `values`.
    fn columns(&self, values: &PyTable, padding: Vec<u8>) -> PyResult<[PyColumn; 3]> {
        let tokens = PackedTokens::new(self.0.clone(), values.0.clone(), padding)?;
        let [positions, segments] = [Numbering::Positions, Numbering::Segments].map(|numbering| {
            let packing = self.0.clone();
            gathered(PackedNumbers { packing, numbering })
        });
        Ok([gathered(tokens), positions, segments])
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }
}

#[pyclass(frozen, name = "WindowGrid", module = "stoker._core")]
struct PyWindowGrid(Arc<WindowGrid>);

#[pymethods]
impl PyWindowGrid {
    #[new]
    fn new(offsets: &Bound<'_, PyAny>, length: usize, stride: usize) -> PyResult<Self> {
        let grid = WindowGrid::new(&integers(offsets)?, length, stride)?;
        Ok(Self(Arc::new(grid)))
    }

    /// The `steps` of the `chosen` windows. Each of the two is a first number, a step and a count.
    fn column(
        &self,
        values: &PyTable,
        chosen: (usize, isize, usize),
        steps: (usize, isize, usize),
        is_sequence: bool,
    ) -> PyResult<PyColumn> {
        let [chosen, steps] =
            [chosen, steps].map(|(first, step, count)| Progression { first, step, count });
        let (table, grid) = (values.0.clone(), self.0.clone());
        Ok(gathered(Windows::new(
            table,
            grid,
            chosen,
            steps,
            is_sequence,
        )?))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMixture>()?;
    module.add_class::<PyPacking>()?;
    module.add_class::<PyWindowGrid>()
}
