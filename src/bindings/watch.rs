//! Notices edits to the Python containers that a plan was made from, quickly enough for each batch.

use std::sync::Mutex;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyInt, PyList, PyString};

use super::ndarray::integers;
use crate::runtime::lock;

/// Lists and dicts, each with the objects that it held when it was added.
#[pyclass(frozen, module = "stoker._core")]
#[derive(Default)]
struct Watch(Mutex<Vec<Watched>>);

struct Watched {
    container: Py<PyAny>,
    /// Set if only this key's entry, or a function's attribute of this name, is watched.
    /// `items` then has its value, if it had one.
    key: Option<Py<PyAny>>,
    items: Vec<Py<PyAny>>,
}

/// Calls `visit` with a list's items or a dict's keys and values, as long as it returns true.
/// With a key, it visits only that key's value, if there is one.
fn all_items<'py>(
    container: &Bound<'py, PyAny>,
    key: Option<&Py<PyAny>>,
    mut visit: impl FnMut(Bound<'py, PyAny>) -> bool,
) -> bool {
    if let Some(key) = key {
        let value = match container.cast::<PyDict>() {
            Ok(dict) => dict.get_item(key).ok().flatten(),
            Err(_) if container.is_exact_instance_of::<PyFunction>() => {
                (key.bind(container.py()).cast::<PyString>().ok())
                    .and_then(|name| container.getattr(name).ok())
            }
            // A class's namespace. Asking first spares the cost of a KeyError.
            Err(_) => (container.contains(key).is_ok_and(|found| found))
                .then(|| container.get_item(key).ok())
                .flatten(),
        };
        return value.is_none_or(visit);
    }
    match container.cast::<PyDict>() {
        Ok(dict) => dict.iter().all(|(key, value)| visit(key) && visit(value)),
        Err(_) => (container.cast::<PyList>()).is_ok_and(|list| list.iter().all(visit)),
    }
}

#[pymethods]
impl Watch {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    #[pyo3(signature = (container, key=None))]
    fn add(&self, container: Bound<'_, PyAny>, key: Option<Py<PyAny>>) {
        let mut items = Vec::new();
        all_items(&container, key.as_ref(), |item| {
            items.push(item.unbind());
            true
        });
        let container = container.unbind();
        lock(&self.0).push(Watched {
            container,
            key,
            items,
        });
    }

    /// Compares by identity, so it runs no Python code.
    fn has_changed(&self, py: Python<'_>) -> bool {
        lock(&self.0).iter().any(|watched| {
            let mut items = watched.items.iter();
            let same = |item: Bound<'_, PyAny>| items.next().is_some_and(|old| item.is(old));
            !all_items(watched.container.bind(py), watched.key.as_ref(), same)
                || items.next().is_some()
        })
    }

    /// A dataset may hold its own iterator, which leads back here.
    fn __traverse__(&self, visit: pyo3::PyVisit<'_>) -> Result<(), pyo3::PyTraverseError> {
        let Ok(all) = self.0.try_lock() else {
            return Ok(());
        };
        (all.iter())
            .flat_map(|watched| {
                watched
                    .items
                    .iter()
                    .chain(&watched.key)
                    .chain([&watched.container])
            })
            .try_for_each(|object| visit.call(object))
    }
}

/// All of `items`, or those at `rows` of a list. None if any is missing or is no integer.
#[pyfunction]
#[pyo3(signature = (items, rows=None))]
fn pick_integers<'py>(
    items: &Bound<'py, PyAny>,
    rows: Option<PyReadonlyArray1<'py, i64>>,
) -> Option<Bound<'py, PyArray1<i64>>> {
    let Some(rows) = rows else {
        return Some(PyArray1::from_vec(items.py(), integers(items).ok()?));
    };
    let list = items.cast::<PyList>().ok()?;
    let length = list.len() as i64;
    let pick = |&row: &i64| {
        let place = usize::try_from(if row < 0 { row + length } else { row }).ok()?;
        list.get_item(place).ok()
    };
    // In two passes, so that the processor can wait for many items' memory at once.
    let picked: Vec<_> = rows.as_array().iter().map(pick).collect::<Option<_>>()?;
    let values = if picked.iter().all(Bound::is_exact_instance_of::<PyInt>) {
        (picked.iter().map(|item| item.extract().ok())).collect::<Option<_>>()?
    } else {
        integers(PyList::new(items.py(), picked).ok()?.as_any()).ok()?
    };
    Some(PyArray1::from_vec(items.py(), values))
}

/// Whether any function's result differs from the value beside it.
#[pyfunction]
fn any_differs(probes: &Bound<'_, PyList>) -> PyResult<bool> {
    for pair in probes {
        let (probe, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = pair.extract()?;
        let result = probe.call0()?;
        if !result.is(&value) && result.ne(&value)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Watch>()?;
    module.add_function(wrap_pyfunction!(any_differs, module)?)?;
    module.add_function(wrap_pyfunction!(pick_integers, module)?)
}
