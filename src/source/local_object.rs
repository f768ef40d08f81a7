//! A local file as an `Object`. It is opened for each read, so any number of them hold no descriptor.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::{open_without_waiting, retry, version};
use super::readahead::DiskWatch;
use super::{Object, Stamp};
use crate::error::{Error, Result};
use crate::runtime::Interrupt;

/// Ranges with no more than this between them are asked for as one.
const MAX_GAP: u64 = 16 << 10;

pub struct LocalObject {
    name: PathBuf,
    path: PathBuf,
    stamp: Stamp,
    version: u64,
    held: Option<File>,
    disk: Arc<DiskWatch>,
}

impl LocalObject {
    /// A relative `name` starts from `base`. Files that are read together share `disk`.
    pub fn open(name: PathBuf, base: &Path, disk: Arc<DiskWatch>) -> Result<Self> {
        let path = base.join(&name);
        let metadata = (path.metadata()).map_err(|error| Error::from(error).in_file(&name))?;
        if !metadata.is_file() {
            let cause = "it is no regular file, so it cannot be read by position";
            return Err(Error::Value(cause.into()).in_file(name));
        }
        Ok(Self {
            name,
            path,
            stamp: Stamp::of(&metadata),
            version: version(&metadata),
            held: None,
            disk,
        })
    }

    fn open_file(&self, interrupt: Interrupt<'_>) -> Result<File> {
        retry(interrupt, || open_without_waiting(&self.path)).map_err(|error| match error {
            Error::Io(error) if error.kind() == ErrorKind::NotFound => Error::Rewritten,
            other => other,
        })
    }

    fn check_unchanged(&self, file: &File) -> Result<()> {
        let is_same = Stamp::of(&file.metadata()?) == self.stamp;
        is_same.then_some(()).ok_or(Error::Rewritten)
    }
}

impl Object for LocalObject {
    fn name(&self) -> PathBuf {
        self.name.clone()
    }

    fn location(&self) -> Vec<u8> {
        self.path.as_os_str().as_encoded_bytes().to_vec()
    }

    fn size(&self) -> u64 {
        self.stamp.size
    }

    fn version(&self) -> u64 {
        self.version
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8], interrupt: Interrupt<'_>) -> Result<()> {
        if let Some(file) = &self.held {
            return Ok(read_exact_at(file, bytes, offset)?);
        }
        let file = self.open_file(interrupt)?;
        let result = self.disk.around(|| read_exact_at(&file, bytes, offset));
        // Afterwards, so that a write during the read is noticed too.
        self.check_unchanged(&file)?;
        Ok(result?)
    }

    fn read_ahead(&self, ranges: &[Range<u64>]) {
        self.disk.request(|| {
            if let Ok(file) = open_without_waiting(&self.path) {
                for run in runs(ranges) {
                    will_need(&file, &run);
                }
            }
        });
    }

    /// The file is checked now, and not at each read.
    fn held_open(&self) -> Result<Option<Arc<dyn Object>>> {
        let file = self.open_file(&|| Ok(()))?;
        self.check_unchanged(&file)?;
        Ok(Some(Arc::new(Self {
            name: self.name.clone(),
            path: self.path.clone(),
            held: Some(file),
            disk: self.disk.clone(),
            ..*self
        })))
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, bytes)
}

/// The ranges in the file's order, with neighbours joined, so that a disk reads long runs.
fn runs(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut runs = ranges.to_vec();
    runs.sort_unstable_by_key(|run| run.start);
    runs.dedup_by(|later, earlier| {
        let is_near = later.start <= earlier.end + MAX_GAP;
        if is_near {
            earlier.end = earlier.end.max(later.end);
        }
        is_near
    });
    runs
}

fn will_need(file: &File, range: &Range<u64>) {
    #[cfg(target_os = "linux")]
    for start in range.clone().step_by(super::readahead::MAX_REQUEST) {
        let len = (range.end - start).min(super::readahead::MAX_REQUEST as u64);
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        #[allow(unsafe_code)]
        // SAFETY: this advice touches no memory of ours.
        unsafe {
            libc::posix_fadvise(descriptor, start as _, len as _, libc::POSIX_FADV_WILLNEED);
        }
    }
    let _ = (file, range);
}

#[test]
fn neighbours_become_one_run() {
    let far = 100 + 2 * MAX_GAP;
    let ranges = [far..far + 5, 60..100, 0..50, 10..20];
    assert_eq!(runs(&ranges), [0..100, far..far + 5]);
}
