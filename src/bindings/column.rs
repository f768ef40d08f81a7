//! Builds the engine's columns.

use std::sync::Arc;

use numpy::PyArrayDescr;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::archive::PyMembers;
use super::decode::Decoder;
use super::file_name::FileName;
use super::gil::{check_signals, detached};
use super::ndarray::{integers, to_array};
use super::paths::PyPathList;
use super::remote::PyUrlList;
use super::table::{ConversionStep, PyTable, conversion};
use super::transforms::PyPipeline;
use crate::column::{
    Column, Converted, Decode as _, Lists, Patches, PictureStorage, Pictures, RowBytes, Slices,
    Slicing, Views,
};
use crate::image::decode::stored_mode;
use crate::image::transform::Pipeline;
use crate::image::{Mode, Size};
use crate::sample::Stream;
use crate::source::{ByteSource, ReadOptions};

#[pyclass(frozen, name = "Column", module = "stoker._core")]
pub struct PyColumn(pub Column);

#[derive(FromPyObject)]
pub enum PictureSource<'py> {
    Files(Bound<'py, PyPathList>),
    Urls(Bound<'py, PyUrlList>),
    Rows(Bound<'py, PyColumn>),
    Members(Bound<'py, PyMembers>),
}

impl PictureSource<'_> {
    pub fn pictures(&self, decoder: &Decoder, pipeline: Pipeline) -> PyResult<Pictures> {
        let (source, storage) = self.open()?;
        let fallback = decoder.fallback.clone();
        Ok(Pictures::new(
            source,
            storage,
            decoder.options,
            fallback,
            pipeline,
        ))
    }

    pub fn open(&self) -> PyResult<(Arc<dyn ByteSource>, PictureStorage)> {
        let column = match self {
            Self::Files(paths) => return Ok((paths.get().0.clone(), PictureStorage::Encoded)),
            Self::Urls(urls) => return Ok((urls.get().0.clone(), PictureStorage::Encoded)),
            Self::Rows(column) => &column.get().0,
            Self::Members(all) => return Ok((all.get().0.clone(), PictureStorage::Encoded)),
        };
        let unfit = || PyValueError::new_err("the column holds neither pictures nor encoded files");
        let Column::Gathered(map) = column else {
            return Err(unfit());
        };
        let column = map.as_leaf().ok_or_else(unfit)?;
        let rows = Arc::new(RowBytes(column.clone()));
        let (height, width, mode) = match (
            column.step_shape(),
            column.is_sequence(),
            column.item_size(),
        ) {
            ([], true, 1) => return Ok((rows, PictureStorage::Encoded)),
            (&([height, width] | [height, width, 1]), false, 1) => (height, width, Mode::L),
            (&[height, width, 3], false, 1) => (height, width, Mode::Rgb),
            (&[height, width, 4], false, 1) => (height, width, Mode::Rgba),
            _ => return Err(unfit()),
        };
        Ok((rows, PictureStorage::Pixels(Size { width, height }, mode)))
    }
}

fn slices(table: &PyTable, slicing: Slicing) -> PyResult<PyColumn> {
    Ok(PyColumn(Column::gathered(Arc::new(Slices::new(
        table.0.clone(),
        slicing,
    )?))))
}

#[pymethods]
impl PyColumn {
    #[staticmethod]
    fn rows(table: &PyTable) -> PyResult<Self> {
        slices(table, Slicing::Rows)
    }

    #[staticmethod]
    fn windows(table: &PyTable, length: usize, stride: usize) -> PyResult<Self> {
        slices(table, Slicing::Windows { length, stride })
    }

    #[staticmethod]
    fn patches(table: &PyTable, size: Vec<usize>, stride: Vec<usize>) -> PyResult<Self> {
        let patches = Patches::new(table.0.clone(), &size, &stride)?;
        Ok(Self(Column::gathered(Arc::new(patches))))
    }

    #[staticmethod]
    fn ragged(values: &PyTable, offsets: &PyTable) -> PyResult<Self> {
        slices(values, Slicing::Ragged(offsets.0.clone()))
    }

    /// Shard `n` of `offsets` has those of chunk `n`, which `shifts[n]` turns into rows of `values`.
    #[staticmethod]
    fn lists(values: &PyTable, offsets: &PyTable, shifts: Vec<i64>) -> PyResult<Self> {
        let lists = Lists::new(values.0.clone(), offsets.0.clone(), shifts)?;
        Ok(Self(Column::gathered(Arc::new(lists))))
    }

    /// The column and the number of a sample's axes.
    /// `types` is the pipeline's dtype and those that it is converted to, or empty.
    #[staticmethod]
    fn images(
        pictures: PictureSource<'_>,
        decoder: &Decoder,
        pipeline: &PyPipeline,
        types: Vec<ConversionStep>,
    ) -> PyResult<(Self, usize)> {
        let ndim = pipeline.0.ndim();
        let images = pictures.pictures(decoder, pipeline.0.clone())?;
        if types.is_empty() {
            return Ok((Self(Column::decoded(Arc::new(images))), ndim));
        }
        let types = conversion(images.item_size(0), types)?;
        Ok((
            Self(Column::decoded(Arc::new(Converted::new(images, types)))),
            ndim,
        ))
    }

    /// A column with a field for each of `views`, which go on from the picture that `shared` makes.
    #[staticmethod]
    fn views(
        pictures: PictureSource<'_>,
        decoder: &Decoder,
        shared: &PyPipeline,
        views: Vec<PyRef<'_, PyPipeline>>,
    ) -> PyResult<Self> {
        let shared = pictures.pictures(decoder, shared.0.clone())?;
        let views = views.iter().map(|view| view.0.clone()).collect();
        Ok(Self(Column::decoded(Arc::new(Views { shared, views }))))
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
        let mut blocks = detached(dtype.py(), || {
            self.0
                .sample(row, &mut Stream::keyed(&[seed]), &check_signals)
        })?;
        to_array(blocks.swap_remove(0), dtype)
    }

    /// As `sample`, for all of the column's fields.
    fn sample_fields<'py>(
        &self,
        py: Python<'py>,
        row: i64,
        dtypes: Vec<Bound<'py, PyArrayDescr>>,
        seed: u64,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let blocks = detached(py, || {
            self.0
                .sample(row, &mut Stream::keyed(&[seed]), &check_signals)
        })?;
        (blocks.into_iter().zip(&dtypes))
            .map(|(block, dtype)| to_array(block, dtype))
            .collect()
    }

    fn file(&self, row: i64) -> Option<FileName> {
        self.0.file(row).map(FileName)
    }

    fn is_uniform(&self, field: usize) -> bool {
        field < self.0.field_count() && self.0.is_uniform(field)
    }

    /// Hashes of the steps whose results a cache would hold.
    #[getter]
    fn recipes(&self) -> Vec<u64> {
        self.0.recipes()
    }

    #[getter]
    fn is_remote(&self) -> bool {
        self.0.is_remote()
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }
}

/// The mode that all encoded files have. None if they differ, if one's is unknown, or if they have
/// over `max_bytes`.
#[pyfunction]
fn common_mode(
    py: Python<'_>,
    files: PictureSource<'_>,
    max_bytes: usize,
) -> PyResult<Option<&'static str>> {
    let (source, _) = files.open()?;
    let find = || {
        let options = ReadOptions {
            extra_limit: &|_| 0,
            interrupt: &check_signals,
        };
        let (mut common, mut file, mut total) = (None, Vec::new(), 0);
        for row in 0..source.count() {
            if row % 1024 == 0 {
                check_signals()?;
            }
            source.read(row, &mut file, options)?;
            total += file.len();
            match stored_mode(&file) {
                Some(mode) if *common.get_or_insert(mode) == mode && total <= max_bytes => {}
                _ => return Ok(None),
            }
        }
        Ok(common.map(Mode::name))
    };
    detached(py, find)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(common_mode, module)?)?;
    module.add_class::<PyColumn>()
}
