//! Where a column's pictures are stored.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::{Mode, PathList, Size};
use crate::array::{Gather, Slots, Stamp};
use crate::error::{Error, Result};

pub enum Origin {
    Files(Arc<PathList>),
    /// Each sample is the bytes of a file.
    Encoded(Arc<dyn Gather>),
    /// Each sample is the pixels of a picture.
    Pixels(Arc<dyn Gather>, Size, Mode),
}

impl Origin {
    pub fn count(&self) -> usize {
        match self {
            Self::Files(paths) => paths.count(),
            Self::Encoded(column) | Self::Pixels(column, ..) => column.count(),
        }
    }

    pub fn file(&self, row: usize) -> Option<PathBuf> {
        match self {
            Self::Files(paths) => Some(paths.path(row)),
            _ => None,
        }
    }

    pub fn resolved(&self, row: usize) -> Option<PathBuf> {
        match self {
            Self::Files(paths) => Some(paths.resolved(row)),
            _ => None,
        }
    }

    pub fn read(&self, row: usize, bytes: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Files(paths) => {
                bytes.clear();
                File::open(paths.resolved(row))?.read_to_end(bytes)?;
                Ok(())
            }
            Self::Encoded(column) | Self::Pixels(column, ..) => {
                let span = column.span_of(row)?;
                let len = span.len * column.step_bytes();
                bytes
                    .try_reserve(len.saturating_sub(bytes.len()))
                    .map_err(|_| Error::Memory(len))?;
                bytes.resize(len, 0);
                column.read(&[span], Slots::Apart(&mut [bytes]))
            }
        }
    }
}

/// A number that changes when the file does.
pub fn file_version(path: &Path) -> Result<u64> {
    let metadata = path.metadata()?;
    // Unlike the time of modification, this one cannot be set back by `cp -p` or rsync.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ctime() as u64) << 30 ^ metadata.ctime_nsec() as u64
    };
    #[cfg(not(unix))]
    let changed = 0;
    let Stamp {
        inode,
        size,
        modified_ns,
    } = Stamp::of(&metadata);
    Ok(xxh3_64(bytemuck::bytes_of(&[
        inode,
        size,
        modified_ns,
        changed,
    ])))
}
