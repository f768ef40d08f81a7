//! The mapping of an arena in memory, in huge pages where the kernel has them.
//!
//! Fresh shared memory costs about four times as much in small pages, and most systems give it huge
//! ones only when they are asked for one by one.

#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{MmapOptions, MmapRaw};

const HUGE_PAGE: usize = 2 << 20;
/// How much is left in small pages after a refusal, since the kernel's search for one is slow.
const BYTES_AFTER_REFUSAL: usize = 32 * HUGE_PAGE;

pub struct Memory {
    map: MmapRaw,
    /// Where in `map` the file starts.
    start: usize,
    len: usize,
    small_until: AtomicUsize,
}

impl Memory {
    /// Pages are allocated as they are written.
    pub fn map(file: &File, len: u64) -> Option<Self> {
        file.set_len(len).ok()?;
        let len = usize::try_from(len).ok()?;
        let map = MmapOptions::new().len(len + HUGE_PAGE).map_raw(file).ok()?;
        Some(Self {
            start: align(&map, file, len)?,
            map,
            len,
            small_until: AtomicUsize::new(0),
        })
    }

    /// The address of `len` bytes at `offset`, if they are inside the file.
    pub fn locate(&self, offset: u64, len: usize) -> Option<*mut u8> {
        let offset = usize::try_from(offset).ok()?;
        (offset.checked_add(len)? <= self.len)
            .then(|| self.map.as_mut_ptr().wrapping_add(self.start + offset))
    }

    /// Called once for each range that is written. It prepares the pages one ahead, which no other
    /// writer has reached yet.
    pub fn prepare_after(&self, range: Range<usize>) {
        let first = range.start.next_multiple_of(HUGE_PAGE) + HUGE_PAGE;
        for offset in (first..range.end + HUGE_PAGE).step_by(HUGE_PAGE) {
            if offset >= self.small_until.load(Relaxed)
                && let Some(page) = self.locate(offset as u64, HUGE_PAGE)
                && !make_huge(page)
            {
                self.small_until
                    .store(offset + BYTES_AFTER_REFUSAL, Relaxed);
            }
        }
    }
}

/// Maps the file again inside `map`, on the boundary of a huge page, and tells where.
#[cfg(target_os = "linux")]
fn align(map: &MmapRaw, file: &File, len: usize) -> Option<usize> {
    let start = map.as_ptr().align_offset(HUGE_PAGE);
    // SAFETY: this replaces a part of a mapping that nobody uses yet, and is unmapped with it.
    let address = unsafe {
        libc::mmap(
            map.as_mut_ptr().add(start).cast(),
            len,
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED | libc::MAP_FIXED,
            std::os::fd::AsRawFd::as_raw_fd(file),
            0,
        )
    };
    (address != libc::MAP_FAILED).then_some(start)
}

#[cfg(target_os = "linux")]
fn make_huge(page: *mut u8) -> bool {
    /// From Linux 6.1 on. The `libc` crate has it only for glibc.
    const MADV_COLLAPSE: libc::c_int = 25;
    // SAFETY: neither advice changes a byte. The second needs one small page to be there.
    unsafe {
        libc::madvise(page.cast(), 1, libc::MADV_POPULATE_WRITE) == 0
            && libc::madvise(page.cast(), HUGE_PAGE, MADV_COLLAPSE) == 0
    }
}

#[cfg(not(target_os = "linux"))]
#[allow(clippy::unnecessary_wraps)]
fn align(_: &MmapRaw, _: &File, _: usize) -> Option<usize> {
    Some(0)
}

#[cfg(not(target_os = "linux"))]
fn make_huge(_: *mut u8) -> bool {
    false
}
