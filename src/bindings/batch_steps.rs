//! Mixing and the channels-last layout: for the queue, and for batches that Python code made.

use numpy::prelude::*;
use numpy::{PyArrayDescr, PyReadonlyArray1, PyReadwriteArray1, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::engine::PyEngine;
use super::gil::detached;
use super::ndarray::{Uniform, to_array};
use crate::collate::{self, Choice, Method, Mixing, PictureBatch, SampleView};
use crate::engine::{BatchSteps, MixingStep, PlannedColumn};
use crate::runtime::{Scalar, array_bytes};

#[pyclass(frozen, name = "Mixing", module = "stoker._core")]
pub struct PyMixing(Mixing);

#[pymethods]
impl PyMixing {
    /// Each choice is whether it cuts, its alpha and its weight. `types` names the dtypes of the
    /// pictures, the labels and the mixed labels.
    #[new]
    fn new(
        choices: Vec<(bool, f64, f64)>,
        classes: Option<usize>,
        types: [String; 3],
    ) -> PyResult<Self> {
        let choice = |(cuts, alpha, weight)| Choice {
            method: if cuts { Method::CutMix } else { Method::MixUp },
            alpha,
            weight,
        };
        let mixing = Mixing {
            choices: choices.into_iter().map(choice).collect(),
            classes,
            picture_type: Scalar::parse(&types[0])?,
            label_type: Scalar::parse(&types[1])?,
            weight_type: Scalar::parse(&types[2])?,
        };
        // Drawing would never end with any other alpha.
        let is_valid = |choice: &Choice| (1e-30..=1e30).contains(&choice.alpha);
        if mixing.choices.is_empty() || !mixing.choices.iter().all(is_valid) {
            return Err(PyValueError::new_err("mixing needs an alpha above zero"));
        }
        Ok(Self(mixing))
    }

    /// Mixes the pictures in place, and returns the mixed labels, which are of `dtype`.
    /// Pictures and labels come as their bytes and shape, and the former also with their layout.
    fn apply<'py>(
        &self,
        pictures: (PyReadwriteArray1<'py, u8>, [usize; 4], bool),
        labels: (PyReadonlyArray1<'py, u8>, Vec<usize>),
        dtype: &Bound<'py, PyArrayDescr>,
        key: [u64; 3],
        engine: &PyEngine,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (mut bytes, shape, channels_last) = pictures;
        let mut pictures = PictureBatch {
            shape,
            bytes: bytes.as_slice_mut()?,
            channels_last,
        };
        let labels = SampleView {
            shape: &labels.1,
            bytes: labels.0.as_slice()?,
        };
        if array_bytes(&shape, self.0.picture_type.size()) != Some(pictures.bytes.len())
            || array_bytes(labels.shape, self.0.label_type.size()) != Some(labels.bytes.len())
        {
            return Err(PyValueError::new_err("the bytes do not fit their shape"));
        }
        let resources = &engine.0.resources;
        let mix = || self.0.apply(key, &mut pictures, labels, resources);
        to_array(detached(dtype.py(), mix)?, dtype)
    }
}

/// The fields that may be channels-last, and the mixing with its pictures and labels, all by name.
#[derive(FromPyObject)]
pub struct StepsRule<'py>(Vec<String>, Option<(Bound<'py, PyMixing>, String, String)>);

impl StepsRule<'_> {
    pub fn for_columns(self, columns: &[PlannedColumn]) -> PyResult<BatchSteps> {
        let number = |name: &String| {
            let mut fields = columns.iter().flat_map(|column| &column.fields);
            (fields.position(|field| field.name == *name))
                .ok_or_else(|| PyValueError::new_err(format!("the queue lacks {name}")))
        };
        let mixing = match &self.1 {
            Some((mixing, pictures, labels)) => Some(MixingStep {
                mixing: mixing.get().0.clone(),
                pictures: number(pictures)?,
                labels: number(labels)?,
            }),
            None => None,
        };
        Ok(BatchSteps {
            channels_last: self.0.iter().map(number).collect::<PyResult<_>>()?,
            mixing,
        })
    }
}

/// A stack of pictures or a padded pair, with the strides that its channels-last bytes call for.
pub fn with_channels_last_strides<'py>(output: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = output.py();
    if let Ok(pair) = output.cast::<PyTuple>() {
        let values = with_channels_last_strides(&pair.get_item(0)?)?;
        return Ok(PyTuple::new(py, [values, pair.get_item(1)?])?.into_any());
    }
    let shape = output.cast::<PyUntypedArray>()?.shape();
    let [height, width, channels] = collate::in_memory_order(&shape[1..]);
    output
        .call_method1(intern!(py, "reshape"), (shape[0], height, width, channels))?
        .call_method1(intern!(py, "transpose"), (0, 3, 1, 2))
}

/// Stacks contiguous pictures of one shape and dtype into a channels-last batch.
#[pyfunction]
fn stack_channels_last<'py>(
    arrays: Vec<Bound<'py, PyAny>>,
    engine: &PyEngine,
) -> PyResult<Bound<'py, PyAny>> {
    let unfit = || PyValueError::new_err("the arrays must be contiguous pictures, all alike");
    let arrays = Uniform::of(&arrays).ok_or_else(unfit)?;
    let (views, size) = (arrays.views(), arrays.dtype.itemsize());
    let shape = views[0].shape;
    if !collate::is_picture_shape(shape) || views.iter().any(|view| view.shape != shape) {
        return Err(unfit());
    }
    let stack = || collate::stack_channels_last(&views, size, &engine.0.resources);
    let block = detached(arrays.dtype.py(), stack)?;
    with_channels_last_strides(&to_array(block, &arrays.dtype)?)
}

#[pyfunction]
fn is_picture_shape(shape: Vec<usize>) -> bool {
    collate::is_picture_shape(&shape)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMixing>()?;
    module.add_function(wrap_pyfunction!(stack_channels_last, module)?)?;
    module.add_function(wrap_pyfunction!(is_picture_shape, module)?)
}
