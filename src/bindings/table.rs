//! Arrays and mapped files as the core sees them.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::file_name::FileName;
use super::ndarray::address;
use super::remote::PyRemoteObject;
use crate::error::Error;
use crate::runtime::{Conversion, Normalization, Scalar};
use crate::source::{Mapping, Shard, Storage, Table};

#[pyclass(frozen, name = "Mapping", module = "stoker._core")]
struct PyMapping(Arc<Mapping>);

#[pymethods]
impl PyMapping {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        Ok(Self(Arc::new(Mapping::open(path)?)))
    }

    #[staticmethod]
    fn alias(address: usize, size: usize, path: PathBuf) -> Option<Self> {
        Mapping::alias(address, size, path).map(Arc::new).map(Self)
    }

    #[getter]
    fn path(&self) -> FileName {
        FileName(self.0.path().into())
    }

    /// Inode, size and time of modification when the file was opened.
    #[getter]
    fn stamp(&self) -> Option<(u64, u64, u64)> {
        self.0
            .stamp()
            .map(|stamp| (stamp.inode, stamp.size, stamp.modified_ns))
    }
}

#[derive(FromPyObject)]
enum Part<'py> {
    /// With offset, shape and strides.
    Mapped(
        Bound<'py, PyMapping>,
        Bound<'py, PyAny>,
        Bound<'py, PyAny>,
        Bound<'py, PyAny>,
    ),
    Remote(
        Bound<'py, PyRemoteObject>,
        Bound<'py, PyAny>,
        Bound<'py, PyAny>,
        Bound<'py, PyAny>,
    ),
    /// With whether reading ahead from a file may help.
    Borrowed(Bound<'py, PyUntypedArray>, bool),
    /// Booleans that are packed into another part's bytes, with their first bit and their shape.
    Bits(Bound<'py, PyTuple>, usize, Vec<usize>),
}

/// Fails if a number overflows.
fn extract_layout(
    offset: &Bound<'_, PyAny>,
    shape: &Bound<'_, PyAny>,
    strides: &Bound<'_, PyAny>,
) -> PyResult<(usize, Vec<usize>, Vec<isize>)> {
    let shape: Vec<usize> = shape.extract()?;
    // An axis of one item never uses its stride, which a slice's step may have made huge.
    let strides = (strides.try_iter()?.zip(&shape))
        .map(|(stride, &length)| {
            if length == 1 {
                Ok(0)
            } else {
                stride?.extract()
            }
        })
        .collect::<PyResult<_>>()?;
    Ok((offset.extract()?, shape, strides))
}

impl Part<'_> {
    fn into_shard(self, item_size: usize) -> PyResult<Shard> {
        match self {
            Self::Mapped(mapping, offset, shape, strides) => {
                let mapping = mapping.get().0.clone();
                let Ok((offset, shape, strides)) = extract_layout(&offset, &shape, &strides) else {
                    let cause = format!("the shape {shape} is too large for an array");
                    return Err(Error::Value(cause).in_file(mapping.path()).into());
                };
                Ok(Shard::mapped(mapping, offset, &shape, &strides, item_size)?)
            }
            Self::Bits(packed, first_bit, shape) => {
                let packed = packed.extract::<Part<'_>>()?.into_shard(1)?;
                Ok(packed.into_bits(first_bit, &shape)?)
            }
            Self::Remote(object, offset, shape, strides) => {
                let (offset, shape, strides) = extract_layout(&offset, &shape, &strides)?;
                let object = object.get().0.clone();
                Ok(Shard::in_object(
                    object, offset, &shape, &strides, item_size,
                )?)
            }
            Self::Borrowed(array, in_file) => {
                if array.ndim() == 0 || array.dtype().itemsize() != item_size {
                    return Err(PyValueError::new_err("the array does not fit the table"));
                }
                let storage = Storage::Borrowed(Box::new(array.clone().unbind()), in_file);
                #[allow(unsafe_code)]
                // SAFETY: NumPy vouches for the layout, and the storage holds the array.
                Ok(unsafe {
                    Shard::from_raw(
                        storage,
                        address(&array),
                        array.shape(),
                        array.strides(),
                        item_size,
                    )
                })
            }
        }
    }
}

#[derive(FromPyObject)]
pub enum ConversionStep {
    /// The name of a dtype. The first is the stored one.
    Cast(String),
    /// The mean and the std as items of the last dtype, and their shape.
    Normalize(Vec<u8>, Vec<u8>, Vec<usize>),
}

pub fn conversion(stored_size: usize, steps: Vec<ConversionStep>) -> PyResult<Conversion> {
    let mut conversion = Conversion::none(stored_size);
    for step in steps {
        match (step, conversion.types.last()) {
            (ConversionStep::Cast(name), _) => conversion.types.push(Scalar::parse(&name)?),
            (ConversionStep::Normalize(mean, std, shape), Some(&scalar)) => {
                let normalization = Normalization::new(scalar, mean, std, shape)?;
                (conversion.normalizations).push((conversion.types.len() - 1, normalization));
            }
            _ => return Err(PyValueError::new_err("a conversion starts with a dtype")),
        }
    }
    Ok(conversion)
}

#[pyclass(frozen, name = "Table", module = "stoker._core")]
pub struct PyTable(pub Arc<Table>);

#[pymethods]
impl PyTable {
    #[new]
    fn new(
        parts: Vec<Part<'_>>,
        row_shape: &Bound<'_, PyAny>,
        item_size: usize,
        swaps: Vec<(usize, usize)>,
        types: Vec<ConversionStep>,
    ) -> PyResult<Self> {
        let shards = parts
            .into_iter()
            .map(|part| part.into_shard(item_size))
            .collect::<PyResult<_>>()?;
        let conversion = Conversion {
            swaps: swaps.into_iter().map(|(start, end)| start..end).collect(),
            ..conversion(item_size, types)?
        };
        Ok(Self(Arc::new(Table::new(
            shards,
            row_shape.extract()?,
            conversion,
        )?)))
    }

    /// Whether the memory is known to be a mapped file, whoever has mapped it.
    #[getter]
    fn is_mapped(&self) -> bool {
        self.0.file().is_some()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMapping>()?;
    module.add_class::<PyTable>()
}
