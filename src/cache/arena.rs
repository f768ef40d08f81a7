//! The file that holds the entries.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::memory::Memory;
use crate::image::scratch::Scratch;
use crate::runtime::{catch_bus_error, populate};

pub struct Arena {
    file: File,
    /// Only for memory that has no name, which nothing can damage, cut short or fill up. Any other
    /// file is read and written by system calls, which report those as errors.
    map: Option<Arc<Memory>>,
}

/// The contents of an entry.
pub struct Bytes(Owner);

enum Owner {
    /// With the offset and the length.
    Mapped(Arc<Memory>, u64, usize),
    Copied(Scratch),
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        match &self.0 {
            Owner::Mapped(map, offset, len) => {
                let start = map.locate(*offset, *len).expect("`borrow` has checked it");
                // SAFETY: the caller of `borrow` promises that the bytes stay as they are.
                unsafe { std::slice::from_raw_parts(start, *len) }
            }
            Owner::Copied(bytes) => bytes,
        }
    }
}

impl Arena {
    pub fn on_disk(file: File) -> Self {
        Self { file, map: None }
    }

    /// Under a limit on address space nothing is mapped.
    pub fn in_memory(file: File, len: u64) -> Self {
        let map = Memory::map(&file, len).map(Arc::new);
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
        map.locate(offset, len)?;
        Some(Bytes(Owner::Mapped(map.clone(), offset, len)))
    }

    pub fn copy(&self, offset: u64, len: usize) -> Option<Bytes> {
        let mut bytes = Scratch::new(len).ok()?;
        self.read(offset, &mut bytes)?;
        Some(Bytes(Owner::Copied(bytes)))
    }

    /// Announces room that has just been reserved.
    pub fn prepare(&self, offset: u64, len: u64) {
        if let Some(map) = &self.map {
            map.prepare_after(offset as usize..(offset + len) as usize);
        }
    }

    /// Bytes that are being written meanwhile come out mixed.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Option<()> {
        let Some(map) = &self.map else {
            return read_at(&self.file, bytes, offset).ok();
        };
        let start = map.locate(offset, bytes.len())?;
        // SAFETY: the range is inside the mapping.
        unsafe { start.copy_to(bytes.as_mut_ptr(), bytes.len()) };
        Some(())
    }

    /// # Safety
    /// Nobody borrows this part of the arena.
    pub unsafe fn write(&self, offset: u64, bytes: &[u8]) -> Option<()> {
        let Some(map) = &self.map else {
            return write_at(&self.file, bytes, offset).ok();
        };
        let start = map.locate(offset, bytes.len())?;
        // SAFETY: the range is inside the mapping. SIGBUS is how the kernel refuses a page of it.
        unsafe {
            let room = std::slice::from_raw_parts_mut(start, bytes.len());
            populate(room);
            catch_bus_error(|| room.copy_from_slice(bytes))
        }
    }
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
