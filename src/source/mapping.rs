//! A mapped file that holds no descriptor and notices when it is changed.

// Mapping a file is unsafe because it may change; `check_unchanged` and `catch_bus_error` deal with that.
#![allow(unsafe_code)]

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use memmap2::{MmapOptions, MmapRaw};

use super::files::open_without_waiting;
use crate::error::{Error, Result};

/// What tells one version of a file from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified_ns: u64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        let modified = metadata
            .modified()
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            inode,
            size: metadata.len(),
            modified_ns: modified.map_or(0, |since| since.as_nanos() as u64),
        }
    }
}

enum Pages {
    Own(MmapRaw),
    #[cfg(target_os = "linux")]
    Alias {
        start: usize,
        len: usize,
    },
}

pub struct Mapping {
    pages: Pages,
    path: PathBuf,
    /// None for a user's own map, which they may write to.
    stamp: Option<Stamp>,
    streams: AtomicBool,
}

impl Mapping {
    pub fn open(path: PathBuf) -> Result<Self> {
        let open = || {
            let file = open_without_waiting(&path)?;
            let stamp = Stamp::of(&file.metadata()?);
            let map = MmapOptions::new().map_raw_read_only(&file)?;
            Ok((map, stamp))
        };
        let (map, stamp) = open().map_err(|error: Error| error.in_file(&path))?;
        Ok(Self {
            pages: Pages::Own(map),
            path,
            stamp: Some(stamp),
            streams: AtomicBool::new(false),
        })
    }

    /// A second view of somebody's shared mapping, so that advice on read-ahead leaves theirs
    /// alone. None where the system cannot make one.
    #[cfg(target_os = "linux")]
    pub fn alias(start: usize, len: usize, path: PathBuf) -> Option<Self> {
        // SAFETY: with an old size of zero nothing is unmapped, and the kernel checks the address.
        let copy = unsafe { libc::mremap(start as *mut _, 0, len, libc::MREMAP_MAYMOVE) };
        let pages = (copy != libc::MAP_FAILED).then(|| Pages::Alias {
            start: copy as usize,
            len,
        })?;
        Some(Self {
            pages,
            path,
            stamp: None,
            streams: AtomicBool::new(false),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn alias(_start: usize, _len: usize, _path: PathBuf) -> Option<Self> {
        None
    }

    /// The address and the length.
    pub fn extent(&self) -> (*const u8, usize) {
        match &self.pages {
            Pages::Own(map) => (map.as_ptr(), map.len()),
            #[cfg(target_os = "linux")]
            Pages::Alias { start, len } => (*start as *const u8, *len),
        }
    }

    /// Whether a fault is to read megabytes ahead, in huge pages. For a long pass in order that is
    /// as fast as `read`, and three times as fast as ordinary faults.
    pub fn stream(&self, on: bool) {
        if self.streams.load(Relaxed) == on {
            return;
        }
        self.streams.store(on, Relaxed);
        #[cfg(target_os = "linux")]
        {
            let (start, len) = self.extent();
            let advice = if on {
                libc::MADV_HUGEPAGE
            } else {
                libc::MADV_NOHUGEPAGE
            };
            // SAFETY: the range is this mapping, and the advice changes none of its bytes.
            unsafe { libc::madvise(start.cast_mut().cast(), len, advice) };
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    /// Called after reading, to make sure that what was read belongs to the file as it was opened.
    /// A file that was deleted or renamed over is unharmed: the mapping keeps it alive.
    pub fn check_unchanged(&self) -> Result<()> {
        let rewritten = |opened: Stamp| {
            let now = std::fs::metadata(&self.path).map(|metadata| Stamp::of(&metadata));
            now.is_ok_and(|now| now.inode == opened.inode && now != opened)
        };
        if self.stamp.is_some_and(rewritten) {
            return Err(Error::Rewritten.in_file(&self.path));
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
impl Drop for Pages {
    fn drop(&mut self) {
        if let Self::Alias { start, len } = *self {
            // SAFETY: `alias` mapped exactly this range, and nothing refers to it any more.
            unsafe { libc::munmap(start as *mut _, len) };
        }
    }
}
