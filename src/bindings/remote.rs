//! Objects in stores, lists of them, and listings.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::gil::{check_signals, detached};
use super::ndarray::integers;
use crate::runtime::try_resize;
use crate::source::remote::{
    self, Listing, Location, Meta, Prefetch, RemoteFiles, RemoteObject, Settings, Version,
};
use crate::source::{ByteSource, Object, PathList, ReadOptions};

/// It cannot be pickled or printed, since it holds secrets.
#[pyclass(frozen, name = "StoreSettings", module = "stoker._core")]
struct PySettings(Arc<Settings>);

#[pymethods]
impl PySettings {
    #[new]
    fn new(variables: BTreeMap<String, String>) -> Self {
        Self(Arc::new(Settings::new(variables)))
    }
}

impl PySettings {
    fn locate(&self, url: String) -> Arc<Location> {
        Arc::new(Location::new(url, self.0.clone()))
    }

    fn locate_all(&self, urls: Vec<String>) -> Vec<Arc<Location>> {
        urls.into_iter().map(|url| self.locate(url)).collect()
    }
}

#[pyclass(frozen, name = "RemoteObject", module = "stoker._core")]
pub struct PyRemoteObject(pub Arc<RemoteObject>);

#[pymethods]
impl PyRemoteObject {
    /// An object that was opened before. Each read checks that it still has this version.
    #[new]
    fn new(url: String, size: u64, version: NonZeroU64, settings: &PySettings) -> Self {
        let (location, version) = (settings.locate(url), Version(version));
        let meta = Meta { size, version };
        Self(Arc::new(RemoteObject { location, meta }))
    }

    #[staticmethod]
    fn open_all(py: Python<'_>, urls: Vec<String>, settings: &PySettings) -> PyResult<Vec<Self>> {
        let locations = settings.locate_all(urls);
        let objects = detached(py, || RemoteObject::open_all(locations, &check_signals))?;
        Ok(objects.into_iter().map(Arc::new).map(Self).collect())
    }

    /// Up to `count` bytes of each object, from `offset` on. All are requested at once.
    #[staticmethod]
    fn read_all<'py>(
        py: Python<'py>,
        objects: Vec<Bound<'py, Self>>,
        offset: u64,
        count: u64,
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let objects: Vec<_> = objects.iter().map(|object| &*object.get().0).collect();
        let range = |object: &RemoteObject| offset..offset.saturating_add(count).min(object.size());
        let read = |object: &&RemoteObject| {
            let mut bytes = Vec::new();
            try_resize(
                &mut bytes,
                range(object).end.saturating_sub(offset) as usize,
            )?;
            let result = object.read_at(offset, &mut bytes, &check_signals);
            result
                .map(|()| bytes)
                .map_err(|error| error.in_file(object.name()))
        };
        let all: Vec<_> = detached(py, || {
            let prefetch = Prefetch::default();
            prefetch.request(|| objects.iter().for_each(|it| it.read_ahead(&[range(it)])));
            prefetch.enter(&check_signals, || objects.iter().map(read).collect())
        })?;
        Ok(all.iter().map(|bytes| PyBytes::new(py, bytes)).collect())
    }

    /// The whole URL, which may hold a password or a signature.
    #[getter]
    fn url(&self) -> &str {
        self.0.location.url()
    }

    /// The URL without its secrets.
    #[getter]
    fn path(&self) -> String {
        self.0.location.name()
    }

    #[getter]
    fn size(&self) -> u64 {
        self.0.size()
    }

    #[getter]
    fn version(&self) -> u64 {
        self.0.version()
    }

    /// It never changes, so a copy needs no pickle.
    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__<'py>(this: Bound<'py, Self>, _memo: &Bound<'py, PyAny>) -> Bound<'py, Self> {
        this
    }
}

#[pyclass(frozen, sequence, name = "UrlList", module = "stoker._core")]
pub struct PyUrlList(pub Arc<RemoteFiles>);

#[pymethods]
impl PyUrlList {
    /// A version of zero, or none, is learnt on first use.
    #[new]
    fn new(urls: &Bound<'_, PyAny>, versions: Vec<u64>, settings: &PySettings) -> PyResult<Self> {
        let mut list = PathList::default();
        for url in urls.try_iter()? {
            list.push(url?.extract::<&str>()?.as_ref());
        }
        let versions = (versions.into_iter()).map(|number| NonZeroU64::new(number).map(Version));
        let files = RemoteFiles::new(list, versions, settings.0.clone())?;
        Ok(Self(Arc::new(files)))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    /// The URL without its secrets.
    fn __getitem__(&self, index: usize) -> PyResult<String> {
        Ok(remote::public_name(&self.0.url(self.checked(index)?)))
    }

    /// The whole URLs, and their versions.
    fn contents(&self) -> (Vec<String>, Vec<u64>) {
        let version = |row| self.0.version(row).map_or(0, |version| version.0.get());
        (0..self.0.count())
            .map(|row| (self.0.url(row), version(row)))
            .unzip()
    }

    fn take(&self, rows: &Bound<'_, PyAny>) -> PyResult<Self> {
        let rows = integers(rows)?
            .into_iter()
            .map(|row| self.checked(row as usize));
        Ok(Self(Arc::new(
            self.0.take(&rows.collect::<PyResult<Vec<_>>>()?)?,
        )))
    }

    fn read<'py>(&self, py: Python<'py>, row: usize) -> PyResult<Bound<'py, PyBytes>> {
        let (row, mut bytes) = (self.checked(row)?, Vec::new());
        detached(py, || {
            let options = ReadOptions {
                extra_limit: &|_| 0,
                interrupt: &check_signals,
            };
            let result = self.0.read(row, &mut bytes, options);
            result.map_err(|error| error.in_any_file(self.0.path(row)))
        })?;
        Ok(PyBytes::new(py, &bytes))
    }
}

impl PyUrlList {
    fn checked(&self, row: usize) -> PyResult<usize> {
        (row < self.0.count())
            .then_some(row)
            .ok_or_else(|| PyIndexError::new_err("URL index out of range"))
    }
}

/// The name, size and version of each object, and the names of the subfolders.
type Entries = (Vec<(String, u64, u64)>, Vec<String>);

#[pyfunction]
fn list_objects(
    py: Python<'_>,
    prefixes: Vec<String>,
    recursive: bool,
    settings: &PySettings,
) -> PyResult<Vec<Entries>> {
    let prefixes = settings.locate_all(prefixes);
    let listings = detached(py, || remote::list(prefixes, recursive, &check_signals))?;
    let entries = |Listing { objects, folders }| {
        let objects = objects
            .into_iter()
            .map(|it| (it.name, it.size, it.version.0.get()));
        (objects.collect(), folders)
    };
    Ok(listings.into_iter().map(entries).collect())
}

#[pyfunction]
fn public_url(url: &str) -> String {
    remote::public_name(url)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PySettings>()?;
    module.add_class::<PyRemoteObject>()?;
    module.add_class::<PyUrlList>()?;
    module.add_function(wrap_pyfunction!(list_objects, module)?)?;
    module.add_function(wrap_pyfunction!(public_url, module)?)
}
