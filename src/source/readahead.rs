//! Asks the kernel for exactly the pages that a batch needs, for as long as they come from disk.
//!
//! Left alone, the kernel answers each fault with one blocking read of many pages around it. Asking
//! costs a system call for each sample, so it stops once reading no longer reaches the disk.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{Region, Span, Table};
use crate::runtime::page_size;

/// Reads in a row that must find everything cached before the asking stops.
const WARM_AFTER: u32 = 8;
/// A read that took less than this waited for no disk, so the kernel need not be asked.
const QUICKEST_DISK: Duration = Duration::from_micros(50);
/// Linux cuts one request off at the device's read-ahead size, which is seldom smaller than this.
pub(super) const MAX_REQUEST: usize = 128 << 10;
/// Reads in order for this long are taken for a pass over the whole file.
const MIN_PASS_BYTES: usize = 16 << 20;
/// Threads take the parts of a pass a little out of order.
const PARTS_OUT_OF_ORDER: usize = 64;

/// Notices whether reads still reach a disk.
#[derive(Default)]
pub struct DiskWatch {
    /// How many reads in a row, and how many calls of `request`, have reached no disk.
    cached_reads: AtomicU32,
    cached_requests: AtomicU32,
}

impl DiskWatch {
    fn is_cold(&self) -> bool {
        self.cached_reads.load(Relaxed) < WARM_AFTER
    }

    /// Runs `ask`, which asks the kernel for pages, unless that has stopped helping.
    pub fn request(&self, ask: impl FnOnce()) {
        if self.cached_requests.load(Relaxed) >= WARM_AFTER {
            return;
        }
        let before = system::disk_reads();
        ask();
        if system::disk_reads() == before {
            self.cached_requests.fetch_add(1, Relaxed);
        } else {
            self.cached_requests.store(0, Relaxed);
        }
    }

    /// Runs `read`, and notes whether it waited for a disk.
    pub fn around<T>(&self, read: impl FnOnce() -> T) -> T {
        thread_local!(static DISK_READS: Cell<u64> = const { Cell::new(0) });
        let started = Instant::now();
        let result = read();
        let reached_disk = || {
            let count = system::disk_reads();
            DISK_READS.replace(count) != count
        };
        if started.elapsed() > QUICKEST_DISK && reached_disk() {
            self.cached_reads.store(0, Relaxed);
            self.cached_requests.store(0, Relaxed);
        } else if self.is_cold() {
            self.cached_reads.fetch_add(1, Relaxed);
        }
        result
    }
}

/// Notices whether one thread's batches are a pass in order over a file that comes from disk.
#[derive(Default)]
pub struct PassWatch {
    disk_reads: Option<u64>,
    /// How much more must be read without the disk before the pass counts as cached.
    bytes_left: usize,
}

impl PassWatch {
    /// To be asked before each batch, which has `bytes`.
    pub fn is_cold_pass(&mut self, indices: &[i64], bytes: usize) -> bool {
        if !(indices.windows(2)).all(|pair| pair[0].wrapping_add(1) == pair[1]) {
            return false;
        }
        let count = system::disk_reads();
        self.bytes_left = match self.disk_reads.replace(count) {
            Some(earlier) if earlier != count => MIN_PASS_BYTES,
            _ => self.bytes_left.saturating_sub(bytes),
        };
        self.bytes_left > 0
    }
}

#[derive(Default)]
pub struct ReadAhead {
    disk: DiskWatch,
    /// Where the last read in order began, and how many rows the pass has had.
    last_row: AtomicUsize,
    pass_rows: AtomicUsize,
}

impl ReadAhead {
    /// Starts loading spans that will be read one by one. `locate` is called only if that may help.
    pub fn request_early(&self, table: &Table, locate: impl FnOnce() -> Vec<Span>) {
        self.disk.request(|| request(extents_of(table, &locate())));
    }

    /// Runs `copy`, which reads the spans.
    pub fn around<T>(&self, table: &Table, spans: &[Span], copy: impl FnOnce() -> T) -> T {
        self.disk.around(|| {
            let is_cold = self.disk.is_cold();
            if is_cold && is_sequential(spans) {
                self.follow_pass(table, spans);
            } else if is_cold {
                request(extents_of(table, spans));
            }
            copy()
        })
    }

    /// Runs `copy`, which reads the regions.
    pub fn around_regions<T>(&self, regions: &[Region<'_>], copy: impl FnOnce() -> T) -> T {
        self.disk.around(|| {
            if self.disk.is_cold() {
                let mut extents = Vec::new();
                for region in regions {
                    region.add_extents(&mut extents);
                }
                request(extents);
            }
            copy()
        })
    }

    fn follow_pass(&self, table: &Table, spans: &[Span]) {
        let (start, last) = (spans[0].start, spans[spans.len() - 1]);
        let len = last.start + last.len - start;
        let goes_on = self.last_row.swap(start, Relaxed).abs_diff(start)
            <= len.saturating_mul(PARTS_OUT_OF_ORDER);
        let before = if goes_on {
            self.pass_rows.load(Relaxed)
        } else {
            0
        };
        self.pass_rows.store(before.saturating_add(len), Relaxed);
        table.for_each_part(Span { start, len }, |shard, _, _| {
            if let Some(mapping) = shard.mapping() {
                mapping.stream(before.saturating_mul(shard.row_bytes()) >= MIN_PASS_BYTES);
            }
        });
    }
}

fn extents_of(table: &Table, spans: &[Span]) -> Vec<Range<usize>> {
    let mut extents = Vec::with_capacity(spans.len());
    for &span in spans {
        table.for_each_part(span, |shard, row, count| {
            if let Some(mapping) = shard.mapping() {
                mapping.stream(false);
            }
            extents.extend(
                shard
                    .dense_extent(row, count)
                    .filter(|_| shard.is_in_file()),
            );
        });
    }
    extents
}

/// The kernel's own read-ahead serves such a pass best.
fn is_sequential(spans: &[Span]) -> bool {
    let follows =
        |pair: &[Span]| (pair[0].start..=pair[0].start + pair[0].len).contains(&pair[1].start);
    spans.len() > 1 && spans.windows(2).all(follows)
}

fn request(mut extents: Vec<Range<usize>>) {
    let page = page_size();
    for extent in &mut extents {
        *extent = extent.start - extent.start % page..extent.end.next_multiple_of(page);
    }
    extents.sort_unstable_by_key(|extent| extent.start);
    extents.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    for extent in extents {
        for start in extent.clone().step_by(MAX_REQUEST) {
            system::will_need(start, MAX_REQUEST.min(extent.end - start));
        }
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod system {
    pub fn will_need(start: usize, len: usize) {
        // SAFETY: this advice changes no memory, and the kernel checks the range.
        unsafe { libc::madvise(start as *mut _, len, libc::MADV_WILLNEED) };
    }

    pub fn disk_reads() -> u64 {
        #[cfg(target_os = "linux")]
        let who = libc::RUSAGE_THREAD;
        #[cfg(not(target_os = "linux"))]
        let who = libc::RUSAGE_SELF;
        // SAFETY: all zeros is a valid `rusage`, which the call fills in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(who, &raw mut usage);
            usage
        };
        (usage.ru_inblock + usage.ru_majflt) as u64
    }
}

#[cfg(not(unix))]
mod system {
    pub fn will_need(_start: usize, _len: usize) {}

    pub fn disk_reads() -> u64 {
        0
    }
}
