//! Native transforms.

mod values;

use numpy::{PyArray1, PyArrayDescr, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::gil::detached;
use super::ndarray::numpy_dtype;
use crate::error::{Error, Result, contain_panic};
use crate::image::transform::{Pipeline, Sink, Step, Steps, record};
use crate::image::{Mode, Size, View};
use crate::sample::Stream;
pub(super) use values::{parse, to_python};

#[pyclass(frozen, name = "Pipeline", module = "stoker._core")]
pub struct PyPipeline(pub Pipeline);

/// One sample in memory of its own.
struct Single {
    item_size: usize,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Sink for Single {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        let len = shape.iter().product::<usize>() * self.item_size;
        self.bytes
            .try_reserve_exact(len)
            .map_err(|_| Error::Memory(len))?;
        self.bytes.resize(len, 0);
        self.shape = shape.to_vec();
        Ok(&mut self.bytes)
    }
}

#[pymethods]
impl PyPipeline {
    /// The pipeline of the leading groups of steps that are native, and the index and the cause
    /// of the first that is not.
    #[staticmethod]
    fn leading(
        mode: &str,
        groups: Vec<Bound<'_, PyAny>>,
        pillow: Bound<'_, PyAny>,
    ) -> PyResult<(Self, Option<(usize, String)>)> {
        let (pipeline, refusal) = Pipeline::leading(Mode::parse(mode)?, groups.iter().map(parse));
        Ok((
            Self(pipeline.following(parse(&pillow)?)),
            refusal.map(|(at, cause)| (at, cause.to_string())),
        ))
    }

    /// Transforms the packed pixels of one picture, with the stream that `seed` is the key of.
    fn transform<'py>(
        &self,
        pixels: PyReadonlyArray1<'py, u8>,
        width: usize,
        height: usize,
        seed: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, data, mode) = (pixels.py(), pixels.as_slice()?, self.0.input_mode());
        if width
            .saturating_mul(height)
            .saturating_mul(mode.pixel_bytes())
            != data.len()
        {
            return Err(
                Error::Value("the pixels do not match the size and the mode".into()).into(),
            );
        }
        let mut source = View::packed(data, Size { width, height }, mode);
        let mut sample = Single {
            item_size: self.0.item_size(),
            shape: Vec::new(),
            bytes: Vec::new(),
        };
        detached(py, || {
            self.0
                .run(&mut source, &mut Stream::keyed(&[seed]), &mut sample)
        })?;
        PyArray1::from_vec(py, sample.bytes)
            .call_method1("view", (self.dtype(py)?,))?
            .call_method1("reshape", (sample.shape,))
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        numpy_dtype(py, self.0.dtype())
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.0.ndim()
    }

    #[getter]
    fn output_mode(&self) -> &'static str {
        self.0.output_mode().name()
    }

    #[getter]
    fn is_picture(&self) -> bool {
        self.0.is_picture()
    }

    #[getter]
    fn is_random(&self) -> bool {
        self.0.is_random()
    }

    #[getter]
    fn output_channels(&self) -> usize {
        self.0.output_mode().channels()
    }

    #[getter]
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[getter]
    fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.0.fixed_shape()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// Whether any of the steps draws random numbers.
#[pyfunction]
fn is_random(steps: Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(parse::<Steps>(&steps)?.is_random())
}

/// The operations that `steps` draw for an image of this (channels, height, width).
#[pyfunction]
fn draw_operations(
    steps: Bound<'_, PyAny>,
    shape: (usize, usize, usize),
    seed: u64,
) -> PyResult<Vec<Bound<'_, PyAny>>> {
    let (py, (channels, height, width)) = (steps.py(), shape);
    let (steps, mut random) = (parse::<Steps>(&steps)?, Stream::keyed(&[seed]));
    let drawn = contain_panic(|| record(&steps, Size { width, height }, channels, &mut random))?;
    (drawn.iter())
        .map(|operation| py.get_type::<PyTuple>().call1((to_python(py, operation)?,)))
        .collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPipeline>()?;
    module.add_function(wrap_pyfunction!(is_random, module)?)?;
    module.add_function(wrap_pyfunction!(draw_operations, module)?)
}
