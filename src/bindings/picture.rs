//! The pixels behind a deferred picture.

// Results are written straight into Python's objects, which are not zeroed first.
#![allow(unsafe_code)]

use std::slice::{from_raw_parts, from_raw_parts_mut};

use numpy::npyffi::PY_ARRAY_API;
use numpy::prelude::*;
use numpy::{PyArrayDyn, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use super::cache::PyCache;
use super::gil::detached;
use super::ndarray::address;
use super::transforms::parse;
use crate::cache::open_held;
use crate::error::{Error, Result, contain_panic};
use crate::image::decode::{HeldPicture, SharedBytes};
use crate::image::transform::{Pipeline, Sink, histogram};
use crate::image::{Mode, Size};
use crate::sample::Stream;

const PALETTE_MODE: &str = "P";

#[pyclass(frozen, module = "stoker._core")]
struct PictureSource(HeldPicture);

/// The memory of a contiguous array.
struct ArrayBytes {
    _array: Py<PyUntypedArray>,
    start: *const u8,
    len: usize,
}

// SAFETY: the bytes are only read, and the caller of `of_pixels` promises not to change them.
unsafe impl Send for ArrayBytes {}
// SAFETY: as above.
unsafe impl Sync for ArrayBytes {}

impl AsRef<[u8]> for ArrayBytes {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: NumPy neither frees nor moves the memory of an array that is referred to.
        unsafe { from_raw_parts(self.start, self.len) }
    }
}

fn share(pixels: Bound<'_, PyAny>) -> PyResult<SharedBytes> {
    if let Ok(bytes) = pixels.cast::<PyBytes>() {
        return Ok(Box::new(PyBackedBytes::from(bytes.clone())));
    }
    match pixels
        .cast::<PyArrayDyn<u8>>()
        .map(PyArrayMethods::as_untyped)
    {
        Ok(array) if array.is_c_contiguous() => Ok(Box::new(ArrayBytes {
            start: address(array),
            len: array.len(),
            _array: array.clone().unbind(),
        })),
        _ => Err(PyTypeError::new_err(
            "pixels must be bytes or a C-contiguous array of uint8",
        )),
    }
}

/// A pipeline for one source, and the layout of its result.
struct Run {
    pipeline: Pipeline,
    shape: Vec<usize>,
    bytes: usize,
}

/// Memory that was set aside for a result of this shape.
struct Reserved<'a>(&'a [usize], &'a mut [u8]);

impl Sink for Reserved<'_> {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        assert_eq!(shape, self.0);
        Ok(self.1)
    }
}

impl PictureSource {
    fn prepare(&self, operations: &Bound<'_, PyAny>, pillow: &Bound<'_, PyAny>) -> Result<Run> {
        let (steps, pillow) = (parse(operations), parse(pillow)?);
        let (pipeline, refusal) = Pipeline::leading(self.0.mode(), [steps]);
        if let Some((_, cause)) = refusal {
            return Err(Error::Value(cause.to_string()));
        }
        let shape = pipeline.shape_for(self.0.size())?;
        Ok(Run {
            bytes: shape.iter().product::<usize>() * pipeline.item_size(),
            pipeline: pipeline.following(pillow),
            shape,
        })
    }

    /// # Safety
    /// `out` has room for the result, is aligned for its dtype, and is known to nobody else.
    unsafe fn write(&self, py: Python<'_>, run: &Run, out: *mut u8) -> PyResult<()> {
        // SAFETY: as the caller promises.
        let mut sink = Reserved(&run.shape, unsafe { from_raw_parts_mut(out, run.bytes) });
        detached(py, || {
            let mut unused = Stream::keyed(&[]);
            (run.pipeline).run(&mut self.0.reader(), &mut unused, &mut sink)
        })
    }
}

#[pymethods]
impl PictureSource {
    /// None unless Pillow is certain to load the file, and the core to give the same pixels.
    #[staticmethod]
    #[pyo3(signature = (data, cache=None))]
    fn open(data: Bound<'_, PyBytes>, cache: Option<&PyCache>) -> PyResult<Option<Self>> {
        let (py, file) = (data.py(), Box::new(PyBackedBytes::from(data)));
        let picture = detached(py, || match cache {
            Some(cache) => open_held(file, &cache.share()),
            None => HeldPicture::open(file),
        })?;
        Ok(picture.map(Self))
    }

    /// Shares the packed `pixels`, which must never change.
    #[staticmethod]
    fn of_pixels(
        pixels: Bound<'_, PyAny>,
        width: usize,
        height: usize,
        mode: &str,
    ) -> PyResult<Self> {
        let stored = match mode {
            "L" | PALETTE_MODE => Mode::L,
            "RGB" => Mode::Rgb,
            "RGBA" => Mode::Rgba,
            _ => {
                return Err(PyValueError::new_err(format!(
                    "mode must be 'L', 'P', 'RGB' or 'RGBA', not {mode:?}"
                )));
            }
        };
        let (size, indexed) = (Size { width, height }, mode == PALETTE_MODE);
        Ok(Self(HeldPicture::of_pixels(
            share(pixels)?,
            size,
            stored,
            indexed,
        )?))
    }

    #[getter]
    fn mode(&self) -> &'static str {
        if self.0.is_indexed() {
            PALETTE_MODE
        } else {
            self.0.mode().name()
        }
    }

    #[getter]
    fn size(&self) -> (usize, usize) {
        (self.0.size().width, self.0.size().height)
    }

    /// Whether a run has needed pixels outside the region that the first run needed.
    #[getter]
    fn is_read_apart(&self) -> bool {
        self.0.is_read_apart()
    }

    /// How often a region of a JPEG has been decoded.
    #[getter]
    fn decodes(&self) -> usize {
        self.0.decodes()
    }

    fn decode_whole(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.reader().whole().map(|_| ()))
    }

    /// For each channel, how often each of the 256 values occurs.
    fn histogram(&self, py: Python<'_>) -> PyResult<Vec<u32>> {
        detached(py, || Ok(histogram(self.0.reader().whole()?)))
    }

    /// The result of the operations: in `out` if it fits, which nobody else may be using, and
    /// otherwise in an array of its own.
    #[pyo3(signature = (operations, pillow, out=None))]
    fn run<'py>(
        &self,
        operations: Bound<'py, PyAny>,
        pillow: Bound<'py, PyAny>,
        out: Option<Bound<'py, PyUntypedArray>>,
    ) -> PyResult<Bound<'py, PyUntypedArray>> {
        let py = operations.py();
        let run = contain_panic(|| self.prepare(&operations, &pillow))?;
        let dtype = super::ndarray::numpy_dtype(py, run.pipeline.dtype())?;
        let fits = |out: &Bound<'py, PyUntypedArray>| {
            let is_packed = out.is_c_contiguous() && out.is_aligned();
            is_packed && out.shape() == run.shape && out.dtype().is_equiv_to(&dtype)
        };
        if let Some(out) = out.filter(fits) {
            // SAFETY: it has the result's layout, and the caller's promise.
            unsafe { self.write(py, &run, address(&out))? };
            return Ok(out);
        }
        // SAFETY: NumPy copies the shape, takes over the reference to the dtype, and returns a new
        // array that is contiguous and aligned.
        unsafe {
            let (rank, shape) = (run.shape.len() as _, run.shape.as_ptr().cast_mut().cast());
            let array = PY_ARRAY_API.PyArray_Empty(py, rank, shape, dtype.into_dtype_ptr(), 0);
            let array = Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked();
            self.write(py, &run, address(&array))?;
            Ok(array)
        }
    }

    /// The packed pixels of the picture that the operations give.
    fn run_to_bytes<'py>(
        &self,
        operations: Bound<'py, PyAny>,
        pillow: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = operations.py();
        let run = contain_panic(|| self.prepare(&operations, &pillow))?;
        if run.pipeline.item_size() != 1 {
            return Err(PyValueError::new_err(
                "the operations do not give 8-bit pixels; use run()",
            ));
        }
        // SAFETY: without contents, Python makes a new object for its maker to fill. Only an empty
        // one would be shared, and no result is empty.
        unsafe {
            let bytes = ffi::PyBytes_FromStringAndSize(std::ptr::null(), run.bytes as _);
            let bytes = Bound::from_owned_ptr_or_err(py, bytes)?;
            self.write(py, &run, ffi::PyBytes_AsString(bytes.as_ptr()).cast())?;
            Ok(bytes)
        }
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PictureSource>()
}
