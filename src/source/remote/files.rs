//! A list of URLs as a byte source, with one object for each sample.

use std::path::PathBuf;
use std::sync::Arc;

use super::location::public_name;
use super::versions::Versions;
use super::{Location, Prefetch, Settings, Version};
use crate::error::Result;
use crate::runtime::lock;
use crate::source::{ByteSource, Contents, Identity, PathList, ReadOptions};

pub struct RemoteFiles {
    urls: PathList,
    settings: Arc<Settings>,
    versions: Versions,
}

impl RemoteFiles {
    /// `versions` are those that a listing has given, if any. The others are learnt on first use.
    pub fn new(
        urls: PathList,
        versions: impl IntoIterator<Item = Option<Version>>,
        settings: Arc<Settings>,
    ) -> Result<Self> {
        let table = Versions::new(urls.count())?;
        for (row, version) in (0..urls.count()).zip(versions) {
            version.map_or(Ok(()), |version| table.record(row, version))?;
        }
        Ok(Self {
            urls,
            settings,
            versions: table,
        })
    }

    pub fn take(&self, rows: &[usize]) -> Result<Self> {
        let mut urls = PathList::default();
        for &row in rows {
            urls.push(self.urls.name(row));
        }
        Self::new(
            urls,
            rows.iter().map(|&row| self.version(row)),
            self.settings.clone(),
        )
    }

    /// The whole URL, which may hold a password or a signature.
    pub fn url(&self, row: usize) -> String {
        self.urls.name(row).to_string_lossy().into_owned()
    }

    pub fn version(&self, row: usize) -> Option<Version> {
        self.versions.get(row)
    }

    fn location(&self, row: usize) -> Location {
        Location::new(self.url(row), self.settings.clone())
    }
}

impl ByteSource for RemoteFiles {
    fn count(&self) -> usize {
        self.urls.count()
    }

    fn read(&self, row: usize, bytes: &mut Vec<u8>, options: ReadOptions<'_>) -> Result<Contents> {
        let version = Prefetch::read(|prefetch, _| {
            prefetch.read_whole(
                self.location(row),
                self.version(row),
                bytes,
                options.interrupt,
            )
        })?;
        self.versions.record(row, version)?;
        Ok(Contents {
            version: version.0.get(),
            ..Contents::default()
        })
    }

    fn read_ahead(&self, rows: &[usize]) {
        Prefetch::hint(|prefetch| {
            lock(&prefetch.wholes).was_asked = true;
            for &row in rows {
                prefetch.want_whole(self.location(row), self.version(row));
            }
        });
    }

    fn identity(&self, row: usize) -> Result<Option<Identity>> {
        let location = self.location(row);
        if self.version(row).is_none()
            && let Some(version) = Prefetch::read(|prefetch, interrupt| {
                prefetch.awaited_version(&location, interrupt)
            })?
        {
            self.versions.record(row, version)?;
        }
        let version = self.version(row).filter(|version| version.is_reliable());
        Ok(version.map(|version| Identity {
            name: location.id.to_le_bytes().into(),
            version: version.0.get(),
        }))
    }

    fn path(&self, row: usize) -> Option<PathBuf> {
        Some(public_name(&self.url(row)).into())
    }
}
