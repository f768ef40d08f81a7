//! Builds the expressions that traced datasets become.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::column::PyColumn;
use crate::column::{Column, Computed, Expression, IndexMap, Operation};
use crate::runtime::{Arithmetic, Cycle, Operator, Scalar};

#[pyclass(frozen, name = "Expression", module = "stoker._core")]
struct PyExpression(Arc<Expression>);

fn build(operation: Operation, scalar: Scalar, items: usize) -> PyResult<PyExpression> {
    Ok(PyExpression(Arc::new(Expression::new(
        operation, scalar, items,
    )?)))
}

impl PyExpression {
    /// An expression with this one's type and size.
    fn alike(&self, operation: Operation) -> PyResult<Self> {
        build(operation, self.0.scalar(), self.0.items())
    }
}

#[pymethods]
impl PyExpression {
    #[staticmethod]
    fn index(scale: i64, offset: i64) -> PyResult<Self> {
        build(Operation::Index { scale, offset }, Scalar::I64, 1)
    }

    /// Each of `values` fills `run` of a sample's `items`, and then they start again.
    #[staticmethod]
    fn constant(values: &[u8], dtype: &str, run: usize, items: usize) -> PyResult<Self> {
        let scalar = Scalar::parse(dtype)?;
        let cycle = Cycle::new(values, scalar, run)?;
        build(Operation::Constant(cycle), scalar, items)
    }

    #[staticmethod]
    fn join(inputs: Vec<Bound<'_, Self>>, dtype: &str) -> PyResult<Self> {
        let inputs: Vec<_> = inputs.iter().map(|each| each.get().0.clone()).collect();
        let items = inputs.iter().map(|input| input.items()).sum();
        build(Operation::Join(inputs), Scalar::parse(dtype)?, items)
    }

    /// The samples of `column` at the rows that this expression gives.
    fn read(&self, column: &PyColumn, dtype: &str, items: usize, wraps: bool) -> PyResult<Self> {
        let leaf = match &column.0 {
            Column::Gathered(map) => map.as_leaf(),
            Column::Decoded(_) => None,
        };
        let unfit = || PyValueError::new_err("an expression reads only rows and windows");
        let read = Operation::Read {
            column: leaf.ok_or_else(unfit)?.clone(),
            rows: self.0.clone(),
            wraps,
        };
        build(read, Scalar::parse(dtype)?, items)
    }

    fn cast(&self, dtype: &str) -> PyResult<Self> {
        let cast = Operation::Cast(self.0.clone());
        build(cast, Scalar::parse(dtype)?, self.0.items())
    }

    fn within(&self, low: f64, high: f64) -> PyResult<Self> {
        self.alike(Operation::Within(self.0.clone(), low, high))
    }

    fn binary(
        &self,
        operator: &str,
        other: &Self,
        is_reflected: bool,
        is_checked: bool,
    ) -> PyResult<Self> {
        let arithmetic = Arithmetic {
            operator: Operator::parse(operator)?,
            scalar: self.0.scalar(),
            is_reflected,
            is_checked,
        };
        let (first, second) = (self.0.clone(), other.0.clone());
        self.alike(Operation::Binary(arithmetic, first, second))
    }

    fn take(&self, positions: PyReadonlyArray1<'_, u32>) -> PyResult<Self> {
        let positions = positions.as_array().to_vec();
        let items = positions.len();
        let take = Operation::Take(self.0.clone(), positions);
        build(take, self.0.scalar(), items)
    }

    fn after(&self, check: &Self) -> PyResult<Self> {
        self.alike(Operation::After(check.0.clone(), self.0.clone()))
    }

    /// A negative index is out of the column's range.
    fn column(&self, shape: Vec<usize>, count: usize) -> PyResult<PyColumn> {
        let column = Arc::new(Computed::new(self.0.clone(), shape, count)?);
        Ok(PyColumn(Column::Gathered(IndexMap::leaf_from_zero(
            column, count,
        ))))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyExpression>()
}
