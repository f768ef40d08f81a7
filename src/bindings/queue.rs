//! One epoch of a native plan: indices in, arrays out.

use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use numpy::PyArrayDescr;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::batch_steps::{StepsRule, with_channels_last_strides};
use super::column::PyColumn;
use super::engine::PyEngine;
use super::file_name::FileName;
use super::gil::{check_signals, detached, interruptible};
use super::ndarray::{integers, output_to_python};
use super::pad::PaddingRule;
use crate::engine::{Batch, Field, Layout, OnError, Plan, PlannedColumn, Queue, Request, Runner};
use crate::error::{Error, Result};

#[derive(FromPyObject)]
enum LayoutRule {
    Stacked(bool),
    Padded(PaddingRule),
}

#[derive(FromPyObject)]
struct FieldRule<'py>(Bound<'py, PyColumn>, Py<PyArrayDescr>, LayoutRule, String);

/// The engine's columns and, for each of its outputs, the place of the rule that asked for it.
///
/// A column that fills several fields is named by one rule for each, in the order of its fields.
/// Other rules may stand between them.
fn planned(rules: Vec<FieldRule<'_>>) -> PyResult<(Vec<PlannedColumn>, Vec<usize>)> {
    let mut groups: Vec<(Bound<'_, PyColumn>, Vec<Field>, Vec<usize>)> = Vec::new();
    let lacks = |column: &Bound<'_, PyColumn>, named| named < column.get().0.field_count();
    for (place, FieldRule(column, _, layout, name)) in rules.into_iter().enumerate() {
        let layout = match layout {
            LayoutRule::Stacked(true) => Layout::Stack,
            LayoutRule::Stacked(false) => Layout::Each,
            LayoutRule::Padded(rule) => Layout::Pad(rule.into()),
        };
        let open = (groups.iter_mut())
            .find(|(other, fields, _)| other.is(&column) && lacks(other, fields.len()));
        match open {
            Some((_, fields, places)) => {
                fields.push(Field { layout, name });
                places.push(place);
            }
            None => groups.push((column, vec![Field { layout, name }], vec![place])),
        }
    }
    let (mut columns, mut order) = (Vec::new(), Vec::new());
    for (column, fields, places) in groups {
        if lacks(&column, fields.len()) {
            return Err(PyValueError::new_err("a column's fields go together"));
        }
        let column = column.get().0.clone();
        columns.push(PlannedColumn { column, fields });
        order.extend(places);
    }
    Ok((columns, order))
}

/// The outputs; the number of samples; the index, file and error of each bad one; and the indices of
/// the others, if they were asked for.
type Delivery<'py> = (
    Vec<Bound<'py, PyAny>>,
    usize,
    Vec<(i64, Option<FileName>, PyErr)>,
    Vec<i64>,
);

#[pyclass(frozen, name = "Queue", module = "stoker._core")]
struct PyQueue {
    queue: Mutex<Queue>,
    runner: Runner,
    dtypes: Vec<Py<PyArrayDescr>>,
    /// For each of the engine's outputs, the place of its rule.
    places: Vec<usize>,
    with_indices: bool,
}

impl PyQueue {
    /// Never waits for the lock: its holder may be waiting for the GIL.
    fn locked(&self) -> Result<MutexGuard<'_, Queue>> {
        self.queue
            .try_lock()
            .map_err(|_| Error::Runtime("two threads are using one iterator".into()))
    }

    fn deliver<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Delivery<'py>> {
        let count = batch.indices.len();
        let mut outputs = vec![py.None().into_bound(py); batch.outputs.len()];
        for (output, &place) in batch.outputs.into_iter().zip(&self.places) {
            outputs[place] = output_to_python(output, self.dtypes[place].bind(py))?;
        }
        for field in batch.channels_last {
            let output = &mut outputs[self.places[field]];
            *output = with_channels_last_strides(output)?;
        }
        let failures = (batch.failures.into_iter()).map(|failure| {
            (
                failure.index,
                failure.file.map(FileName),
                failure.error.into(),
            )
        });
        Ok((
            outputs,
            count,
            failures.collect(),
            if self.with_indices {
                batch.indices
            } else {
                Vec::new()
            },
        ))
    }
}

#[pymethods]
impl PyQueue {
    #[new]
    #[allow(clippy::too_many_arguments)]
    #[pyo3(signature = (fields, engine, on_error="raise", key=(0, 0), depth=0, with_indices=false, steps=None))]
    fn new(
        py: Python<'_>,
        fields: Vec<FieldRule<'_>>,
        engine: &PyEngine,
        on_error: &str,
        key: (u64, u64),
        depth: usize,
        with_indices: bool,
        steps: Option<StepsRule<'_>>,
    ) -> PyResult<Self> {
        let on_error = match on_error {
            "raise" => OnError::Raise,
            "skip" => OnError::Skip,
            "replace" => OnError::Replace,
            other => return Err(PyValueError::new_err(format!("unknown on_error {other:?}"))),
        };
        let dtypes = (fields.iter().map(|rule| rule.1.clone_ref(rule.0.py()))).collect();
        let (columns, places) = planned(fields)?;
        let steps = steps.map(|steps| steps.for_columns(&columns)).transpose()?;
        let runner = Runner::new(
            Plan {
                columns,
                steps: steps.unwrap_or_default(),
                on_error,
                seed: key.0,
                epoch: key.1,
            },
            engine.0.clone(),
        );
        // It looks at a first sample, whose chunk another thread may need the GIL to decode.
        let queue = detached(py, || Ok(Queue::new(runner.clone(), depth)))?;
        Ok(Self {
            queue: Mutex::new(queue),
            runner,
            dtypes,
            places,
            with_indices,
        })
    }

    /// False, and nothing is queued, if the indices are not integers.
    fn submit(&self, indices: &Bound<'_, PyAny>, position: u64) -> PyResult<bool> {
        let Ok(indices) = integers(indices) else {
            return Ok(false);
        };
        self.locked()?.submit(Request { indices, position });
        Ok(true)
    }

    /// The oldest batch, or None once `timeout` seconds have passed, if that is not zero.
    fn take<'py>(&self, py: Python<'py>, timeout: f64) -> PyResult<Option<Delivery<'py>>> {
        // Keeping the GIL for a batch that is ready spares the loop a wait to get it back.
        let mut batch = self.locked()?.poll()?;
        if batch.is_none() {
            let (start, mut has_ended) = (Instant::now(), false);
            let waited = interruptible(py, |patience| {
                let result = self.locked().and_then(|mut queue| queue.wait(patience));
                has_ended = !matches!(result, Ok(None));
                let expired = timeout > 0.0 && start.elapsed().as_secs_f64() > timeout;
                (has_ended || expired).then_some(result).transpose()
            });
            // A timeout or Ctrl-C.
            if !has_ended {
                self.runner.replace_threads();
            }
            batch = waited?;
        }
        batch.map(|batch| self.deliver(py, batch)).transpose()
    }

    /// Stops the work on all batches, for good.
    fn cancel(&self) {
        self.runner.cancel();
    }

    /// How many batches were submitted and not yet taken.
    fn __len__(&self) -> PyResult<usize> {
        Ok(self.locked()?.pending())
    }

    /// Makes a batch in the calling thread. None if the indices are not integers.
    fn run<'py>(
        &self,
        indices: &Bound<'py, PyAny>,
        position: u64,
    ) -> PyResult<Option<Delivery<'py>>> {
        let py = indices.py();
        let Ok(indices) = integers(indices) else {
            return Ok(None);
        };
        let batch = detached(py, || {
            self.runner
                .run(Request { indices, position }, &check_signals)
        })?;
        self.deliver(py, batch).map(Some)
    }

    /// Since the last call: the seconds spent reading, decoding, transforming and collating, and
    /// the seconds and index of the slowest samples.
    fn take_stats(&self) -> ([f64; 4], Vec<(f64, i64)>) {
        let totals = self.runner.take_stats();
        let slowest = totals
            .slowest
            .into_iter()
            .map(|(time, index)| (time.as_secs_f64(), index));
        (
            totals.spent.map(|time| time.as_secs_f64()),
            slowest.collect(),
        )
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyQueue>()
}
