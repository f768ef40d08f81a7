//! Decoding options, together with the way to Pillow.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::{PyOSError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::column::PyColumn;
use super::doorway::{call_back, detached};
use crate::engine::{Column, Route};
use crate::error::{Error, Result};
use crate::image::decode::{self, Fallback, Options};
use crate::image::{Mode, Raster, Rect, Size, Source, WithPaths};

struct Pillow {
    /// `(data, mode, exif_orientation) -> PIL.Image.Image`
    decode: Py<PyAny>,
    clipped: Py<PyAny>,
    has_clipped: AtomicBool,
}

impl Fallback for Pillow {
    fn decode(&self, bytes: &[u8], options: Options) -> Result<Raster> {
        let mode = options.mode;
        let decoded = call_back(|py| {
            let arguments = (
                PyBytes::new(py, bytes),
                mode.name(),
                options.exif_orientation,
            );
            let image = match self.decode.bind(py).call1(arguments) {
                Err(error) if error.is_instance_of::<PyOSError>(py) => {
                    return Ok(Err(Error::Data(error.value(py).to_string())));
                }
                other => other?,
            };
            let (width, height) = image.getattr("size")?.extract()?;
            let data = image.call_method0("tobytes")?;
            Ok(Ok((
                data.extract::<&[u8]>()?.to_vec(),
                Size { width, height },
            )))
        })?;
        let (mut data, size) = decoded?;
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
        Ok(Raster { data, size, mode })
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
    fn new(
        mode: &str,
        exif_orientation: bool,
        max_pixels: Option<usize>,
        fallback: Py<PyAny>,
        clipped: Py<PyAny>,
    ) -> PyResult<Self> {
        Ok(Self {
            options: Options {
                mode: Mode::parse(mode)?,
                exif_orientation,
                max_pixels: max_pixels.unwrap_or(usize::MAX),
            },
            fallback: Arc::new(Pillow {
                decode: fallback,
                clipped,
                has_clipped: AtomicBool::new(false),
            }),
        })
    }

    /// The pixels of an encoded file, or of its `region`: x, y, width and height.
    #[pyo3(signature = (data, region=None))]
    fn decode<'py>(
        &self,
        py: Python<'py>,
        data: &[u8],
        region: Option<(usize, usize, usize, usize)>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Raster { data, size, mode } = detached(py, || {
            let mut picture = decode::open(data, self.options, &*self.fallback)?;
            let size = picture.size();
            let region = region.map_or(Ok(size.whole()), |region| inside(region, size))?;
            Ok(picture.read(region)?.to_raster())
        })?;
        let mut shape = vec![size.height, size.width];
        shape.extend((mode.channels() > 1).then_some(mode.channels()));
        Ok(if mode == Mode::I16 {
            let values = data.as_chunks().0.iter().copied().map(u16::from_ne_bytes);
            PyArray1::from_iter(py, values).reshape(shape)?.into_any()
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
fn with_paths(pictures: &PyColumn) -> PyResult<PyColumn> {
    match &pictures.0 {
        Column::Decoded(Route::Leaf { column, .. }) if column.item_size() == 1 => Ok(PyColumn(
            Column::decoded(Arc::new(WithPaths(column.clone()))),
        )),
        _ => Err(PyTypeError::new_err("the column holds no 8-bit pictures")),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Decoder>()?;
    module.add_function(wrap_pyfunction!(with_paths, module)?)
}
