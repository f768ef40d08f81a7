//! Builds the engine's columns.

use std::sync::Arc;

use numpy::PyArrayDescr;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::decode::Decoder;
use super::doorway::detached;
use super::file_name::FileName;
use super::ndarray::{integers, to_array};
use super::paths::PyPathList;
use super::table::PyTable;
use super::transforms::PyPipeline;
use crate::array::{Cut, Scalar, Slices};
use crate::engine::{Column, Route};
use crate::image::{Converted, Images, Mode, Origin, Size};
use crate::sample::Stream;

#[pyclass(frozen, name = "Column", module = "stoker._core")]
pub struct PyColumn(pub Column);

#[derive(FromPyObject)]
enum Pictures<'py> {
    Files(Bound<'py, PyPathList>),
    Rows(Bound<'py, PyColumn>),
}

impl Pictures<'_> {
    fn origin(&self) -> PyResult<Origin> {
        let column = match self {
            Self::Files(paths) => return Ok(Origin::Files(paths.get().0.clone())),
            Self::Rows(column) => &column.get().0,
        };
        let unfit = || PyValueError::new_err("the column holds neither pictures nor encoded files");
        let Column::Gathered(Route::Leaf { column, .. }) = column else {
            return Err(unfit());
        };
        let (height, width, mode) = match (
            column.step_shape(),
            column.is_sequence(),
            column.item_size(),
        ) {
            ([], true, 1) => return Ok(Origin::Encoded(column.clone())),
            (&([height, width] | [height, width, 1]), false, 1) => (height, width, Mode::L),
            (&[height, width, 3], false, 1) => (height, width, Mode::Rgb),
            (&[height, width, 4], false, 1) => (height, width, Mode::Rgba),
            _ => return Err(unfit()),
        };
        Ok(Origin::Pixels(column.clone(), Size { width, height }, mode))
    }
}

fn slices(table: &PyTable, cut: Cut) -> PyResult<PyColumn> {
    Ok(PyColumn(Column::gathered(Arc::new(Slices::new(
        table.0.clone(),
        cut,
    )?))))
}

#[pymethods]
impl PyColumn {
    #[staticmethod]
    fn rows(table: &PyTable) -> PyResult<Self> {
        slices(table, Cut::Rows)
    }

    #[staticmethod]
    fn windows(table: &PyTable, length: usize, stride: usize) -> PyResult<Self> {
        slices(table, Cut::Windows { length, stride })
    }

    #[staticmethod]
    fn ragged(values: &PyTable, offsets: &PyTable) -> PyResult<Self> {
        slices(values, Cut::Ragged(offsets.0.clone()))
    }

    /// The column and the number of a sample's axes.
    /// `types` is the pipeline's dtype and those that it is converted to, or empty.
    #[staticmethod]
    fn images(
        pictures: Pictures<'_>,
        decoder: &Decoder,
        pipeline: &PyPipeline,
        types: Vec<String>,
    ) -> PyResult<(Self, usize)> {
        let has_channels = !pipeline.0.is_picture() || pipeline.0.output_mode().channels() > 1;
        let ndim = 2 + usize::from(has_channels);
        let images = Images::new(
            pictures.origin()?,
            decoder.options,
            decoder.fallback.clone(),
            pipeline.0.clone(),
        );
        if types.is_empty() {
            return Ok((Self(Column::decoded(Arc::new(images))), ndim));
        }
        let types = types
            .iter()
            .map(|name| Scalar::parse(name))
            .collect::<Result<_, _>>()?;
        Ok((
            Self(Column::decoded(Arc::new(Converted::new(images, types)))),
            ndim,
        ))
    }

    #[staticmethod]
    fn concat(columns: Vec<Bound<'_, Self>>) -> PyResult<Self> {
        Ok(Self(Column::concat(
            columns
                .iter()
                .map(|column| column.get().0.clone())
                .collect(),
        )?))
    }

    /// The same subset of each column. They share one copy of the indices.
    #[staticmethod]
    fn subsets(columns: Vec<Bound<'_, Self>>, indices: &Bound<'_, PyAny>) -> PyResult<Vec<Self>> {
        let indices = Arc::new(integers(indices)?);
        Ok(columns
            .iter()
            .map(|column| Self(column.get().0.subset(indices.clone())))
            .collect())
    }

    fn sample<'py>(
        &self,
        row: i64,
        dtype: &Bound<'py, PyArrayDescr>,
        seed: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let block = detached(dtype.py(), || {
            self.0.sample(row, &mut Stream::keyed(&[seed]))
        })?;
        to_array(block, dtype)
    }

    fn file(&self, row: i64) -> Option<FileName> {
        self.0.file(row).map(FileName)
    }

    #[getter]
    fn is_uniform(&self) -> bool {
        self.0.is_uniform()
    }

    #[getter]
    fn can_cache(&self) -> bool {
        !self.0.recipes().is_empty()
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyColumn>()
}
