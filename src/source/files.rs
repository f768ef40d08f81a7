//! Files as a byte source. No read is unbounded, and a wait for a pipe or a lease can be interrupted.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::{ByteSource, Contents, Identity, PathList, READ_LIMIT, ReadOptions, Stamp};
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, try_resize};

/// How long a blocked read waits between calls of its `Interrupt`.
const WAIT_INTERVAL: Duration = Duration::from_millis(100);
/// The first buffer for a file that does not tell its size.
const MIN_BUFFER: usize = 4096;

impl ByteSource for PathList {
    fn count(&self) -> usize {
        self.count()
    }

    fn read(&self, row: usize, bytes: &mut Vec<u8>, options: ReadOptions<'_>) -> Result<Contents> {
        read_file(self.resolved(row), bytes, options)
    }

    fn identity(&self, row: usize) -> Result<Option<Identity>> {
        let path = self.resolved(row);
        Ok(Some(Identity {
            version: version(&path.metadata()?),
            name: path.into_os_string().into_encoded_bytes(),
        }))
    }

    fn path(&self, row: usize) -> Option<PathBuf> {
        Some(self.path(row))
    }

    fn resolved_path(&self, row: usize) -> Option<PathBuf> {
        Some(self.resolved(row))
    }
}

/// Replaces the contents of `bytes` with the file, or with its start if it is above the limit.
pub fn read_file(path: PathBuf, bytes: &mut Vec<u8>, options: ReadOptions<'_>) -> Result<Contents> {
    let file = retry(options.interrupt, || open_without_waiting(&path))?;
    let metadata = file.metadata()?;
    let size = usize::try_from(metadata.len()).unwrap_or(usize::MAX);
    let mut reader = Reader {
        file,
        size: metadata.is_file().then_some(size),
        filled: 0,
        interrupt: options.interrupt,
    };
    let mut is_whole = reader.fill(bytes, READ_LIMIT)?;
    if !is_whole {
        let limit = READ_LIMIT.saturating_add((options.extra_limit)(bytes));
        is_whole = size <= limit && reader.fill(bytes, limit)?;
        if !is_whole && !metadata.is_file() {
            return Err(Error::Data(format!(
                "it is no regular file, and gives more than the limit of {limit} bytes"
            )));
        }
    }
    Ok(Contents {
        version: version(&metadata),
        whole_file: (!is_whole).then_some(path),
    })
}

struct Reader<'a> {
    file: File,
    /// `None` for a pipe or a device.
    size: Option<usize>,
    filled: usize,
    interrupt: Interrupt<'a>,
}

impl Reader<'_> {
    /// Reads on until the file ends, which gives true, or until `limit` is passed.
    fn fill(&mut self, bytes: &mut Vec<u8>, limit: usize) -> Result<bool> {
        let mut room = self.filled;
        while self.filled <= limit {
            if self.filled == room {
                // One byte to spare, so that the read which finds the end needs no larger buffer.
                room = (self.size.filter(|&size| size >= room))
                    .unwrap_or((2 * room).max(MIN_BUFFER))
                    .min(limit)
                    + 1;
                try_resize(bytes, room)?;
            }
            let count = retry(self.interrupt, || {
                if self.size.is_none() {
                    wait_until_readable(&self.file)?;
                }
                self.file.read(&mut bytes[self.filled..])
            })?;
            if count == 0 {
                break;
            }
            self.filled += count;
        }
        bytes.truncate(self.filled);
        Ok(self.filled <= limit)
    }
}

/// Repeats a call that would have blocked or was interrupted, for as long as `interrupt` allows.
pub(super) fn retry<T>(
    interrupt: Interrupt<'_>,
    mut call: impl FnMut() -> io::Result<T>,
) -> Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                std::thread::sleep(WAIT_INTERVAL / 10);
            }
            result => return Ok(result?),
        }
        interrupt()?;
    }
}

/// A plain `open` waits for a pipe's writer, and for the holder of a lease.
pub(super) fn open_without_waiting(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    options.read(true).open(path)
}

/// Fails with `Interrupted` after `WAIT_INTERVAL`.
fn wait_until_readable(file: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        let mut watched = libc::pollfd {
            fd: std::os::fd::AsRawFd::as_raw_fd(file),
            events: libc::POLLIN,
            revents: 0,
        };
        #[allow(unsafe_code)]
        // SAFETY: the pointer is to one entry.
        match unsafe { libc::poll(&raw mut watched, 1, WAIT_INTERVAL.as_millis() as _) } {
            -1 => return Err(io::Error::last_os_error()),
            0 => return Err(ErrorKind::Interrupted.into()),
            _ => {}
        }
    }
    let _ = file;
    Ok(())
}

/// A number that differs between files, and changes when a file does.
pub(super) fn version(metadata: &Metadata) -> u64 {
    // Unlike the time of modification, ctime cannot be set back by `cp -p` or rsync.
    #[cfg(unix)]
    let (device, changed) = {
        use std::os::unix::fs::MetadataExt;
        let changed = (metadata.ctime() as u64) << 30 ^ metadata.ctime_nsec() as u64;
        (metadata.dev(), changed)
    };
    #[cfg(not(unix))]
    let (device, changed) = (0, 0);
    let stamp = Stamp::of(metadata);
    let facts = [device, stamp.inode, stamp.size, stamp.modified_ns, changed];
    xxh3_64(bytemuck::bytes_of(&facts))
}
