//! Chunked arrays, whose chunks a Python library decodes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::column::PyColumn;
use super::gil::{call_back, check_signals};
use super::paths::PyPathList;
use super::table::{ConversionStep, PyTable, conversion};
use crate::column::{Bounded, Column};
use crate::error::Result;
use crate::runtime::Conversion;
use crate::source::Table;
use crate::source::chunks::{Axis, Chunk, ChunkCache, ChunkView, Chunks, Cuts, Decoder, NpyFiles};

/// The bytes of a NumPy vector.
struct Exported {
    _array: Py<PyAny>,
    address: usize,
    len: usize,
}

impl AsRef<[u8]> for Exported {
    fn as_ref(&self) -> &[u8] {
        #[allow(unsafe_code)]
        // SAFETY: the array is alive, and the decoder has given it up, so nobody changes it.
        unsafe {
            std::slice::from_raw_parts(self.address as *const u8, self.len)
        }
    }
}

/// A function from a chunk's number to a list of vectors of `uint8`.
struct PythonDecoder(Py<PyAny>);

impl Decoder for PythonDecoder {
    fn decode(&self, number: usize) -> Result<Chunk> {
        call_back(|py| {
            let mut chunk = Chunk::new();
            for array in self.0.bind(py).call1((number,))?.try_iter()? {
                let array = array?;
                let bytes: PyReadonlyArray1<'_, u8> = array.extract()?;
                let bytes = bytes.as_slice()?;
                chunk.push(Box::new(Exported {
                    _array: array.clone().unbind(),
                    address: bytes.as_ptr().expose_provenance(),
                    len: bytes.len(),
                }));
            }
            Ok(chunk)
        })
    }

    fn check_interrupt(&self) -> Result<()> {
        if rayon::current_thread_index().is_some() {
            return Ok(());
        }
        // Should the caller hold the GIL, the thread that it waits for gets a turn.
        Python::try_attach(|py| py.detach(|| std::thread::sleep(Duration::from_millis(1))));
        check_signals()
    }
}

#[pyclass(frozen, name = "ChunkCache", module = "stoker._core")]
struct PyChunkCache(Arc<ChunkCache>);

#[pymethods]
impl PyChunkCache {
    #[new]
    fn new(limit: usize) -> Self {
        Self(Arc::new(ChunkCache::new(limit)))
    }

    #[getter]
    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

#[pyclass(frozen, name = "Chunks", module = "stoker._core")]
struct PyChunks(Arc<Chunks>);

#[pymethods]
impl PyChunks {
    #[new]
    fn new(decode: Py<PyAny>, cache: &PyChunkCache, path: Option<PathBuf>) -> Self {
        let (decoder, cache) = (Box::new(PythonDecoder(decode)), cache.0.clone());
        Self(Arc::new(Chunks::new(decoder, Some(cache), path)))
    }

    /// `decode` gets the files that do not start with `header`.
    #[staticmethod]
    fn npy_files(
        decode: Py<PyAny>,
        paths: &PyPathList,
        header: Option<Vec<u8>>,
        row_bytes: usize,
    ) -> Self {
        let files = NpyFiles {
            paths: paths.0.clone(),
            header,
            row_bytes,
            fallback: Box::new(PythonDecoder(decode)),
        };
        Self(Arc::new(Chunks::new(Box::new(files), None, None)))
    }

    #[getter]
    fn rows_copied(&self) -> usize {
        self.0.rows_copied()
    }
}

#[derive(FromPyObject)]
enum CutsRule {
    Every(usize),
    At(Vec<usize>),
}

/// The fields of an `Axis`, in order.
type AxisRule = (usize, CutsRule, usize, isize, usize, Option<usize>);

fn axis((length, cuts, first, step, count, shown_as): AxisRule) -> Axis {
    let cuts = match cuts {
        CutsRule::Every(size) => Cuts::Every(size),
        CutsRule::At(cuts) => Cuts::At(cuts),
    };
    Axis {
        length,
        cuts,
        first,
        step,
        count,
        shown_as,
    }
}

/// As `Table`, for shards that are views of chunks.
#[pyfunction]
fn chunked_table(
    parts: Vec<(Bound<'_, PyChunks>, usize, Vec<AxisRule>)>,
    row_shape: Vec<usize>,
    item_size: usize,
    swaps: Vec<(usize, usize)>,
    types: Vec<ConversionStep>,
) -> PyResult<PyTable> {
    let views = parts.into_iter().map(|(chunks, buffer, axes)| {
        let axes = axes.into_iter().map(axis).collect();
        ChunkView::new(chunks.get().0.clone(), buffer, axes)
    });
    let conversion = Conversion {
        swaps: swaps.into_iter().map(|(start, end)| start..end).collect(),
        ..conversion(item_size, types)?
    };
    let table = Table::of_chunks(views.collect::<Result<_>>()?, row_shape, conversion)?;
    Ok(PyTable(Arc::new(table)))
}

/// The column of lists that each have a start and an end among the values.
#[pyfunction]
fn bounded_lists(values: &PyTable, bounds: &PyTable) -> PyResult<PyColumn> {
    let lists = Bounded::new(values.0.clone(), bounds.0.clone())?;
    Ok(PyColumn(Column::gathered(Arc::new(lists))))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyChunkCache>()?;
    module.add_class::<PyChunks>()?;
    module.add_function(wrap_pyfunction!(chunked_table, module)?)?;
    module.add_function(wrap_pyfunction!(bounded_lists, module)?)
}
