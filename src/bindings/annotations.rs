//! Builds the column of a record, and moves the annotations of a record that Python holds.

use std::sync::Arc;

use numpy::{PyArrayDescr, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::column::{PictureSource, PyColumn};
use super::decode::Decoder;
use super::ndarray::to_array;
use super::transforms::{PyPipeline, parse, to_python};
use crate::column::{Annotated, Column, Gather, HeapSink, MaskSource, Member, Pictures};
use crate::error::{Result, contain_panic};
use crate::image::Size;
use crate::image::transform::annotations::{Annotations, Coordinates, Mask};
use crate::image::transform::{Pipeline, Steps, record_annotated};
use crate::runtime::Scalar;
use crate::sample::Stream;

/// A list's number, meaning and precision, and whether it is clamped.
#[derive(FromPyObject)]
struct ListRule<'py>(usize, Bound<'py, PyAny>, Bound<'py, PyAny>, bool);

impl ListRule<'_> {
    fn list(&self, row_len: usize, values: Vec<f64>) -> Result<Coordinates> {
        Ok(Coordinates {
            number: self.0,
            meaning: parse(&self.1)?,
            precision: parse(&self.2)?,
            clamps: self.3,
            row_len,
            values,
        })
    }
}

/// The names are those of the stored dtype and of each that it is converted to.
#[derive(FromPyObject)]
enum MemberRule<'py> {
    Pictures(
        PictureSource<'py>,
        PyRef<'py, Decoder>,
        PyRef<'py, PyPipeline>,
    ),
    MaskFiles(PictureSource<'py>, PyRef<'py, Decoder>, Vec<String>, i64),
    MaskArrays(
        PyRef<'py, PyColumn>,
        Option<PyRef<'py, PyColumn>>,
        Vec<String>,
        i64,
    ),
    Lists(PyRef<'py, PyColumn>, Vec<String>, ListRule<'py>),
}

fn scalars(names: &[String]) -> PyResult<Vec<Scalar>> {
    if names.is_empty() {
        return Err(PyValueError::new_err("the stored dtype is missing"));
    }
    let scalars = names.iter().map(|name| Scalar::parse(name));
    Ok(scalars.collect::<Result<_>>()?)
}

fn gathered(column: &PyColumn) -> PyResult<Arc<dyn Gather>> {
    let leaf = match &column.0 {
        Column::Gathered(map) => map.as_leaf().cloned(),
        Column::Decoded(_) => None,
    };
    leaf.ok_or_else(|| PyValueError::new_err("annotations are rows or sequences of an array"))
}

fn member(rule: MemberRule<'_>) -> PyResult<Member> {
    Ok(match rule {
        MemberRule::Pictures(source, decoder, pipeline) => {
            Member::Pictures(Box::new(source.pictures(&decoder, pipeline.0.clone())?))
        }
        MemberRule::MaskFiles(source, decoder, types, fill) => {
            let no_steps = Pipeline::leading(decoder.options.mode, []).0;
            let files: Pictures = source.pictures(&decoder, no_steps)?;
            Member::Masks {
                source: MaskSource::Files(Box::new(files)),
                types: scalars(&types)?,
                fill,
            }
        }
        MemberRule::MaskArrays(column, widths, types, fill) => Member::Masks {
            source: MaskSource::Arrays(
                gathered(&column)?,
                widths.as_deref().map(gathered).transpose()?,
            ),
            types: scalars(&types)?,
            fill,
        },
        MemberRule::Lists(column, types, rule) => Member::Lists {
            source: gathered(&column)?,
            types: scalars(&types)?,
            empty: rule.list(0, Vec::new())?,
        },
    })
}

/// The column that fills a field for each of `members`, from one draw of `recipe`.
#[pyfunction]
fn annotated_column(members: Vec<MemberRule<'_>>, recipe: &PyPipeline) -> PyResult<PyColumn> {
    Ok(PyColumn(Column::decoded(Arc::new(Annotated {
        members: members.into_iter().map(member).collect::<PyResult<_>>()?,
        recipe: recipe.0.clone(),
    }))))
}

/// The operations, the values of each list, and the masks.
type Moved<'py> = (
    Vec<Bound<'py, PyAny>>,
    Vec<Vec<f64>>,
    Vec<Bound<'py, PyAny>>,
);

/// Draws `steps` for a picture of this (channels, height, width), and moves its annotations. A list
/// comes with the length of its rows, and a mask as its bytes, dtype and fill.
#[pyfunction]
fn move_annotations<'py>(
    steps: Bound<'py, PyAny>,
    shape: (usize, usize, usize),
    seed: u64,
    lists: Vec<(Vec<f64>, usize, ListRule<'py>)>,
    masks: Vec<(PyReadonlyArray1<'py, u8>, Bound<'py, PyArrayDescr>, i64)>,
) -> PyResult<Moved<'py>> {
    let (py, (channels, height, width)) = (steps.py(), shape);
    let (steps, size) = (parse::<Steps>(&steps)?, Size { width, height });
    let lists = (lists.into_iter()).map(|(values, row_len, rule)| rule.list(row_len, values));
    let mut annotations = Annotations::new(lists.collect::<Result<_>>()?);
    let random = &mut Stream::keyed(&[seed]);
    let drawn =
        contain_panic(|| record_annotated(&steps, size, channels, Some(&mut annotations), random))?;
    let masks = masks.iter().map(|(bytes, dtype, fill)| {
        let types = &[Scalar::parse(dtype.getattr("name")?.extract()?)?];
        let mask = Mask {
            data: bytes.as_slice()?,
            size,
            types,
            fill: *fill,
        };
        let mut sink = HeapSink::new(types[0].size());
        contain_panic(|| mask.write(&annotations, &mut sink))?;
        to_array(sink.into_block()?, dtype)
    });
    let masks = masks.collect::<PyResult<_>>()?;
    let operations =
        (drawn.iter()).map(|each| py.get_type::<PyTuple>().call1((to_python(py, each)?,)));
    let lists = annotations.lists.into_iter().map(|list| list.values);
    Ok((operations.collect::<PyResult<_>>()?, lists.collect(), masks))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(annotated_column, module)?)?;
    module.add_function(wrap_pyfunction!(move_annotations, module)?)
}
