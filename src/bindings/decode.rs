//! Decoding options, and the fallback to Pillow.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::{PyOSError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;

use super::column::{PictureSource, PyColumn};
use super::file_name::FileName;
use super::gil::{call_back, check_signals, detached};
use crate::column::{Column, WithPaths};
use crate::error::{Error, Result, printable};
use crate::image::decode::{self, Encoded, Fallback, FallbackPixels, Options};
use crate::image::{Mode, Raster, Rect, Size, Source};
use crate::runtime::try_collect;
use crate::source::{READ_LIMIT, ReadOptions, read_file};

struct Pillow {
    /// `(bytes or path, mode, exif_orientation) -> PIL.Image.Image`
    decode: Py<PyAny>,
    clipped: Py<PyAny>,
    has_clipped: AtomicBool,
}

fn loads_truncated(py: Python<'_>) -> PyResult<bool> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let module = MODULE.get_or_try_init(py, || py.import("PIL.ImageFile").map(Bound::unbind))?;
    module
        .bind(py)
        .getattr(intern!(py, "LOAD_TRUNCATED_IMAGES"))?
        .is_truthy()
}

/// An `OSError` without a number is Pillow's refusal of the file. One with a number is the system's,
/// and keeps it, so that a shortage is not taken for a bad file.
fn fallback_error(py: Python<'_>, error: PyErr) -> Error {
    if !error.is_instance_of::<PyOSError>(py) {
        return error.into();
    }
    let error = error.value(py);
    match error.getattr("errno").and_then(|number| number.extract()) {
        Ok(number) => std::io::Error::from_raw_os_error(number).into(),
        Err(_) => Error::Data(printable(error.to_string())),
    }
}

impl Fallback for Pillow {
    fn decode(&self, file: Encoded<'_>, options: Options) -> Result<FallbackPixels> {
        let mode = options.mode;
        let decoded = call_back(|py| {
            let source = match file.whole_file {
                Some(path) => FileName(path.into()).into_pyobject(py)?,
                // `PyBytes::new` would panic if memory is short.
                None => PyBytes::new_with(py, file.bytes.len(), |out| {
                    out.copy_from_slice(file.bytes);
                    Ok(())
                })?
                .into_any(),
            };
            let loaded_truncated = loads_truncated(py)?;
            let image =
                match self
                    .decode
                    .bind(py)
                    .call1((source, mode.name(), options.exif_orientation))
                {
                    Ok(image) => image,
                    Err(error) => return Ok(Err(fallback_error(py, error))),
                };
            let (width, height) = image.getattr("size")?.extract()?;
            let data = image.call_method0("tobytes")?;
            let data = try_collect(data.extract::<&[u8]>()?.iter().copied())?;
            Ok(Ok((
                data,
                Size { width, height },
                loaded_truncated || loads_truncated(py)?,
            )))
        })?;
        let (mut data, size, load_truncated) = decoded?;
        if data.is_empty() || data.len() != size.area() * mode.pixel_bytes() {
            return Err(Error::Data(format!(
                "Pillow gave no pixels of mode '{}'",
                mode.name()
            )));
        }
        if mode == Mode::I16 {
            for value in data.as_chunks_mut().0 {
                *value = u16::from_le_bytes(*value).to_ne_bytes();
            }
        }
        Ok(FallbackPixels {
            raster: Raster { data, size, mode },
            load_truncated,
        })
    }

    fn clipped(&self) {
        if !self.has_clipped.swap(true, Relaxed) {
            // This fails only at exit, when a warning is of no use.
            let _ = call_back(|py| {
                if let Err(error) = self.clipped.call0(py) {
                    error.write_unraisable(py, None);
                }
                Ok(())
            });
        }
    }
}

#[pyclass(frozen, module = "stoker._core")]
pub struct Decoder {
    pub options: Options,
    pub fallback: Arc<dyn Fallback>,
}

#[pymethods]
impl Decoder {
    #[new]
    #[pyo3(signature = (mode, exif_orientation, max_pixels, fallback, clipped, class_numbers=false, draft=false))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        mode: &str,
        exif_orientation: bool,
        max_pixels: Option<usize>,
        fallback: Py<PyAny>,
        clipped: Py<PyAny>,
        class_numbers: bool,
        draft: bool,
    ) -> PyResult<Self> {
        Ok(Self {
            options: Options {
                mode: Mode::parse(mode)?,
                exif_orientation,
                draft,
                max_pixels: max_pixels.unwrap_or(usize::MAX),
                load_truncated: loads_truncated(py)?,
                class_numbers,
            },
            fallback: Arc::new(Pillow {
                decode: fallback,
                clipped,
                has_clipped: AtomicBool::new(false),
            }),
        })
    }

    /// The pixels of a file, or of its `region`: x, y, width and height. Errors do not name the file.
    #[pyo3(signature = (file, region=None))]
    fn decode<'py>(
        &self,
        file: &Bound<'py, PyAny>,
        region: Option<(usize, usize, usize, usize)>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = file.py();
        let pixels = |file: Encoded<'_>| {
            let mut picture = decode::open(file, self.options, &*self.fallback)?;
            let size = picture.size();
            let region = region.map_or(Ok(size.whole()), |region| inside(region, size))?;
            picture.read_upright(region)
        };
        let Raster { data, size, mode } = if let Ok(bytes) = file.extract::<&[u8]>() {
            detached(py, || pixels(Encoded::whole(bytes)))?
        } else {
            let path: PathBuf = file.extract()?;
            detached(py, || {
                let options = ReadOptions {
                    extra_limit: &|start| decode::max_pixel_data(start, self.options),
                    interrupt: &check_signals,
                };
                let mut bytes = Vec::new();
                let whole_file = read_file(path, &mut bytes, options)?.whole_file;
                pixels(Encoded {
                    bytes: &bytes,
                    whole_file: whole_file.as_deref(),
                })
            })?
        };
        let mut shape = vec![size.height, size.width];
        shape.extend((mode.channels() > 1).then_some(mode.channels()));
        Ok(if mode == Mode::I16 {
            let values = data.as_chunks().0.iter().copied().map(u16::from_ne_bytes);
            PyArray1::from_vec(py, try_collect(values)?)
                .reshape(shape)?
                .into_any()
        } else {
            PyArray1::from_vec(py, data).reshape(shape)?.into_any()
        })
    }
}

fn inside((x, y, width, height): (usize, usize, usize, usize), size: Size) -> Result<Rect> {
    let fits = |start, length, side: usize| (1..=side.saturating_sub(start)).contains(&length);
    if fits(x, width, size.width) && fits(y, height, size.height) {
        return Ok(Rect {
            x,
            y,
            width,
            height,
        });
    }
    Err(Error::Value(format!(
        "the region must be a part of the {} x {} picture",
        size.width, size.height
    )))
}

/// A column of 8-bit pictures, with each one's path and shape after its pixels.
#[pyfunction]
#[pyo3(signature = (pictures, files=None))]
fn with_paths(pictures: &PyColumn, files: Option<PictureSource<'_>>) -> PyResult<PyColumn> {
    if let Column::Decoded(map) = &pictures.0
        && let Some(column) = map.as_leaf().filter(|column| column.item_size(0) == 1)
    {
        return Ok(PyColumn(Column::decoded(Arc::new(WithPaths(
            column.clone(),
            files.map(|files| files.open()).transpose()?.map(|it| it.0),
        )))));
    }
    Err(PyTypeError::new_err("the column holds no 8-bit pictures"))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("READ_LIMIT", READ_LIMIT)?;
    module.add_class::<Decoder>()?;
    module.add_function(wrap_pyfunction!(with_paths, module)?)
}
