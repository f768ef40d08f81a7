//! The file that holds the entries.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use crate::image::scratch::Scratch;
use crate::runtime::{catch_bus_error, populate};

pub struct Arena {
    file: File,
    /// Only for memory that has no name, which nothing can damage, cut short or fill up. Any other
    /// file is read and written by system calls, which report those as errors.
    map: Option<Arc<MmapRaw>>,
}

/// The contents of an entry.
pub struct Bytes(Owner);

enum Owner {
    Mapped(Arc<MmapRaw>, Range<usize>),
    Copied(Scratch),
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        match &self.0 {
            // SAFETY: `borrow` has checked the range, and its caller promises that it stays as it is.
            Owner::Mapped(map, range) => unsafe {
                std::slice::from_raw_parts(map.as_ptr().add(range.start), range.len())
            },
            Owner::Copied(bytes) => bytes,
        }
    }
}

impl Arena {
    pub fn on_disk(file: File) -> Self {
        Self { file, map: None }
    }

    /// Pages are allocated as they are written. Under a limit on address space nothing is mapped.
    pub fn in_memory(file: File, len: u64) -> Self {
        let map = file.set_len(len).ok().and_then(|()| {
            let len = usize::try_from(len).ok()?;
            MmapOptions::new().len(len).map_raw(&file).ok()
        });
        let map = map.map(Arc::new);
        Self { file, map }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn is_mapped(&self) -> bool {
        self.map.is_some()
    }

    /// The bytes where they lie, if the arena is mapped.
    ///
    /// # Safety
    /// They have been written, and never will be again.
    pub unsafe fn borrow(&self, offset: u64, len: usize) -> Option<Bytes> {
        let map = self.map.as_ref()?;
        Some(Bytes(Owner::Mapped(map.clone(), inside(map, offset, len)?)))
    }

    pub fn copy(&self, offset: u64, len: usize) -> Option<Bytes> {
        let mut bytes = Scratch::new(len).ok()?;
        self.read(offset, &mut bytes)?;
        Some(Bytes(Owner::Copied(bytes)))
    }

    /// Bytes that are being written meanwhile come out mixed.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Option<()> {
        let Some(map) = &self.map else {
            return read_at(&self.file, bytes, offset).ok();
        };
        let range = inside(map, offset, bytes.len())?;
        // SAFETY: the range is inside the mapping.
        unsafe { (map.as_ptr().add(range.start)).copy_to(bytes.as_mut_ptr(), bytes.len()) };
        Some(())
    }

    /// # Safety
    /// Nobody borrows this part of the arena.
    pub unsafe fn write(&self, offset: u64, bytes: &[u8]) -> Option<()> {
        let Some(map) = &self.map else {
            return write_at(&self.file, bytes, offset).ok();
        };
        let range = inside(map, offset, bytes.len())?;
        // SAFETY: the range is inside the mapping. SIGBUS is how the kernel refuses a page of it.
        unsafe {
            let room =
                std::slice::from_raw_parts_mut(map.as_mut_ptr().add(range.start), range.len());
            populate(room);
            catch_bus_error(|| room.copy_from_slice(bytes))
        }
    }
}

fn inside(map: &MmapRaw, offset: u64, len: usize) -> Option<Range<usize>> {
    let start = usize::try_from(offset).ok()?;
    Some(start..start.checked_add(len).filter(|&end| end <= map.len())?)
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_at(_: &File, _: &mut [u8], _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(unix))]
fn write_at(_: &File, _: &[u8], _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
