//! Archives: their indexes, their samples and folders, and the columns of their members.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use numpy::PyArray1;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::column::PyColumn;
use super::file_name::FileName;
use super::gil::{check_signals, detached, interruptible};
use super::ndarray::integers;
use super::objects::PyObjects;
use super::table::{ConversionStep, conversion};
use crate::column::{Column, Converted, Decode as _, MemberFormat, MemberValues, NpyType};
use crate::error::{Error, Result, contain_panic};
use crate::runtime::{Threads, lock, usable_cores};
use crate::source::archive::{Archive, Index, Members, Samples, list_folders};
use crate::source::scan::Rules;
use crate::source::{ByteSource, Object};

/// Indexing waits for a disk or a network more than it computes.
const MIN_LOCAL_THREADS: usize = 4;
const MAX_THREADS: usize = 16;

#[pyclass(frozen, name = "Archives", module = "stoker._core")]
struct PyArchives {
    archives: Arc<[Archive]>,
    /// The numbers of those for which no saved index would do.
    #[pyo3(get)]
    newly_indexed: Vec<usize>,
}

/// An object, with its index if that is known already.
type Unopened = (Arc<dyn Object>, Option<Index>);

/// Of several errors, that of the earliest archive wins, so that all ranks report the same.
fn open_all(all: Vec<Unopened>, cancelled: &AtomicBool) -> Result<Vec<Archive>> {
    let first_failure = std::sync::atomic::AtomicUsize::new(usize::MAX);
    let open = |(number, (object, index)): (usize, Unopened)| {
        let interrupt = || {
            let goes_on = !cancelled.load(Relaxed) && number < first_failure.load(Relaxed);
            goes_on
                .then_some(())
                .ok_or_else(|| Error::Runtime("indexing was cancelled".into()))
        };
        let archive = match index {
            Some(index) => Ok(Archive { object, index }),
            None => interrupt().and_then(|()| Archive::open(object, &interrupt)),
        };
        if archive.is_err() {
            first_failure.fetch_min(number, Relaxed);
        }
        archive
    };
    let opened: Vec<_> = all
        .into_par_iter()
        .with_max_len(1)
        .enumerate()
        .map(open)
        .collect();
    opened.into_iter().collect()
}

#[pymethods]
impl PyArchives {
    /// `saved` yields, for each object, what `save_index` gave or else None.
    #[new]
    fn new(objects: &PyObjects, saved: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, mut saved, mut all) = (saved.py(), saved.try_iter()?, Vec::new());
        for object in &objects.0 {
            let bytes = saved.next().transpose()?;
            let bytes = bytes
                .as_ref()
                .and_then(|bytes| bytes.cast::<PyBytes>().ok());
            let index = bytes.and_then(|bytes| Index::restore(bytes.as_bytes(), &**object));
            all.push((object.clone(), index));
        }
        let newly_indexed: Vec<_> = (0..all.len()).filter(|&at| all[at].1.is_none()).collect();
        let is_remote = objects.0.iter().any(|object| object.is_remote());
        let wanted = if is_remote {
            MAX_THREADS
        } else {
            usable_cores().max(MIN_LOCAL_THREADS)
        };
        let threads = Threads::new(wanted.min(MAX_THREADS).min(newly_indexed.len()));
        let (cancelled, (done, result)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        let flag = cancelled.clone();
        (threads.pool()?).spawn(move || drop(done.send(contain_panic(|| open_all(all, &flag)))));
        let result = Mutex::new(result);
        let archives = interruptible(py, |patience| {
            lock(&result).recv_timeout(patience).ok().transpose()
        });
        cancelled.store(true, Relaxed);
        Ok(Self {
            archives: archives?.into(),
            newly_indexed,
        })
    }

    /// For each object, a file name under which its index can be kept.
    #[staticmethod]
    fn index_names(objects: &PyObjects) -> Vec<String> {
        let name =
            |object: &Arc<dyn Object>| format!("archive-{:032x}", xxh3_128(&object.location()));
        objects.0.iter().map(name).collect()
    }

    fn save_index<'py>(&self, py: Python<'py>, number: usize) -> PyResult<Bound<'py, PyBytes>> {
        let Archive { object, index } = (self.archives.get(number))
            .ok_or_else(|| PyIndexError::new_err("archive index out of range"))?;
        Ok(PyBytes::new(py, &index.save(&**object)))
    }

    fn checksums(&self) -> Vec<u64> {
        self.archives
            .iter()
            .map(|archive| archive.index.checksum())
            .collect()
    }

    fn members(&self, ids: &Bound<'_, PyAny>) -> PyResult<PyMembers> {
        Ok(PyMembers(Arc::new(Members::new(
            self.archives.clone(),
            integers(ids)?,
        )?)))
    }

    fn samples(&self, py: Python<'_>) -> PyResult<PySamples> {
        let samples = detached(py, || Samples::group(self.archives.clone(), &check_signals))?;
        Ok(PySamples {
            samples,
            archives: self.archives.clone(),
        })
    }

    /// The ids of the first archive's files, and the folders that they belong to, in that order.
    fn folders<'py>(
        &self,
        py: Python<'py>,
        extensions: Option<Vec<String>>,
        noteworthy: Vec<String>,
        skip_hidden: bool,
    ) -> PyResult<(Bound<'py, PyArray1<i64>>, Vec<FolderRow>)> {
        let rules = Rules {
            extensions,
            noteworthy,
            skip_hidden,
        };
        let list = |archive: &Archive| list_folders(&archive.index, &rules);
        let folders = detached(py, || {
            Ok(self.archives.first().map(list).unwrap_or_default())
        })?;
        let ids = folders
            .iter()
            .flat_map(|folder| &folder.files)
            .copied()
            .collect();
        let texts = |names: Vec<_>| names.into_iter().map(text).collect();
        let rows = (folders.into_iter()).map(|it| {
            (
                text(it.path),
                it.files.len(),
                texts(it.left_out),
                texts(it.links),
            )
        });
        Ok((PyArray1::from_vec(py, ids), rows.collect()))
    }
}

/// A folder's path, its number of files, the names that were left out, and those of its links.
type FolderRow = (FileName, usize, Vec<FileName>, Vec<FileName>);

fn text(name: std::ffi::OsString) -> FileName {
    FileName(name.into())
}

#[pyclass(name = "Samples", module = "stoker._core")]
struct PySamples {
    samples: Samples,
    archives: Arc<[Archive]>,
}

#[pymethods]
impl PySamples {
    /// The name and the number of each field that any sample has.
    fn fields(&self) -> Vec<(String, u32)> {
        let named = |field: u32| (self.samples.fields()[field as usize].clone(), field);
        self.samples.used_fields().into_iter().map(named).collect()
    }

    fn retain(&mut self, required: Vec<Vec<u32>>) {
        self.samples.retain(&required);
    }

    /// `name` is what the user calls `fields`, for the error.
    fn members(&self, py: Python<'_>, fields: Vec<u32>, name: &str) -> PyResult<PyMembers> {
        let missing = |key: &str, count| {
            Error::Value(format!(
                "the sample {key} has no field {name}, which {count} of the {} samples lack. To \
                 leave those out, pass require=[{name}] to open_archive",
                self.samples.count()
            ))
        };
        let find = || {
            Members::new(
                self.archives.clone(),
                self.samples.column(&fields, missing)?,
            )
        };
        Ok(PyMembers(Arc::new(detached(py, find)?)))
    }

    fn __len__(&self) -> usize {
        self.samples.count()
    }
}

#[pyclass(frozen, sequence, name = "Members", module = "stoker._core")]
pub struct PyMembers(pub Arc<Members>);

#[pymethods]
impl PyMembers {
    fn ids<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_slice(py, self.0.ids())
    }

    /// `types` is the values' dtype and those that it is converted to, or empty.
    /// For the format "npy", `array` has the arrays' `dtype.str`, item size and number of axes.
    #[pyo3(signature = (format, types, array=None))]
    fn column(
        &self,
        format: &str,
        types: Vec<ConversionStep>,
        array: Option<(String, usize, usize)>,
    ) -> PyResult<PyColumn> {
        let format = match (format, array) {
            ("key", None) => MemberFormat::Key,
            ("bytes", None) => MemberFormat::Bytes,
            ("text", None) => MemberFormat::Text,
            ("json", None) => MemberFormat::Json,
            ("integer", None) => MemberFormat::Integer,
            ("npy", Some((descr, item_size @ 1.., ndim))) => MemberFormat::Npy(NpyType {
                descr,
                item_size,
                ndim,
            }),
            _ => return Err(PyValueError::new_err("the members' format is unknown")),
        };
        let members = self.0.clone();
        let values = MemberValues { members, format };
        if types.is_empty() {
            return Ok(PyColumn(Column::decoded(Arc::new(values))));
        }
        let types = conversion(values.item_size(0), types)?;
        Ok(PyColumn(Column::decoded(Arc::new(Converted::new(
            values, types,
        )))))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    /// The member's name below that of its archive.
    fn __getitem__(&self, index: usize) -> PyResult<FileName> {
        let path = (index < self.0.count())
            .then(|| self.0.path(index))
            .flatten();
        path.map(FileName)
            .ok_or_else(|| PyIndexError::new_err("member index out of range"))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyArchives>()?;
    module.add_class::<PySamples>()?;
    module.add_class::<PyMembers>()
}
