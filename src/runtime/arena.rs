//! Anonymous memory that can be cut into pieces, so that small buffers share huge pages.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{MmapMut, MmapRaw};

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// One kept piece keeps its whole mapping, and a process may have only so many of those.
const MAX_SHARED: usize = 16;

static SHARED: AtomicUsize = AtomicUsize::new(0);

struct Mapping {
    memory: MmapRaw,
    _permit: Option<Permit>,
}

/// Counts in `SHARED` for as long as it lives.
struct Permit;

impl Permit {
    fn take() -> Option<Self> {
        let (earlier, permit) = (SHARED.fetch_add(1, Relaxed), Self);
        (earlier < MAX_SHARED).then_some(permit)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        SHARED.fetch_sub(1, Relaxed);
    }
}

/// Whole pages of a mapping, which nobody else uses.
pub(super) struct Arena {
    mapping: Arc<Mapping>,
    range: Range<usize>,
}

impl Arena {
    /// Huge pages are asked for within the first `dense` bytes, which are sure to be used.
    pub fn new(bytes: usize, dense: usize) -> Option<Self> {
        Self::map(bytes, dense, None)
    }

    /// Huge pages that are to be cut into pieces, unless the process has too many such mappings.
    pub fn shared(bytes: usize) -> Option<Self> {
        Self::map(bytes, bytes, Some(Permit::take()?))
    }

    fn map(bytes: usize, dense: usize, permit: Option<Permit>) -> Option<Self> {
        let mapping = MmapMut::map_anon(bytes).ok()?;
        #[cfg(target_os = "linux")]
        if dense >= HUGE_PAGE {
            let _ = mapping.advise_range(memmap2::Advice::HugePage, 0, dense - dense % HUGE_PAGE);
        }
        let _ = dense;
        Some(Self {
            mapping: Arc::new(Mapping {
                memory: mapping.into(),
                _permit: permit,
            }),
            range: 0..bytes,
        })
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn start(&self) -> *mut u8 {
        (self.mapping.memory.as_mut_ptr()).wrapping_add(self.range.start)
    }

    /// Takes at least `bytes` from the front, if that many are left.
    pub fn split_off(&mut self, bytes: usize) -> Option<Self> {
        let end = self.range.start + bytes.next_multiple_of(super::page_size());
        (end <= self.range.end).then(|| Self {
            mapping: self.mapping.clone(),
            range: std::mem::replace(&mut self.range.start, end)..end,
        })
    }
}

/// A batch that the user keeps must not hold on to its neighbours' memory.
#[cfg(target_os = "linux")]
impl Drop for Arena {
    fn drop(&mut self) {
        if Arc::strong_count(&self.mapping) > 1 {
            // Without the first advice the kernel would fill the gap again, to make a huge page.
            for advice in [libc::MADV_NOHUGEPAGE, libc::MADV_DONTNEED] {
                // SAFETY: these whole pages belong to this piece alone, and are never used again.
                unsafe { libc::madvise(self.start().cast(), self.len(), advice) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_pieces_hold_only_so_many_mappings() {
        let piece = |_| Arena::shared(HUGE_PAGE)?.split_off(1);
        let kept: Vec<_> = (0..4 * MAX_SHARED).filter_map(piece).collect();
        assert!(kept.len() <= MAX_SHARED);
        drop(kept);
        assert!(piece(0).is_some());
    }
}
