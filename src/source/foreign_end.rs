//! Notices that a file which somebody else mapped has been cut short.

// The byte that tells is read through a raw pointer.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::Shard;
use super::backing::Backing;
use crate::error::{Error, Result};
use crate::runtime::{catch_bus_error, page_size};

/// The last byte that a table has in a foreign mapping. It tells whether the file was cut short.
pub(super) struct ForeignEnd {
    address: *const u8,
    page_start: usize,
    pub(super) backing: Backing,
    /// The table's rows before this one lie on other pages.
    pub(super) first_row: usize,
}

// SAFETY: the byte is only read, and its table keeps it alive.
unsafe impl Send for ForeignEnd {}
// SAFETY: as above.
unsafe impl Sync for ForeignEnd {}

impl ForeignEnd {
    /// Gives an end to the shards that lie in foreign files, and returns the different ones.
    ///
    /// The shards of one mapping share it, since an Arrow file has thousands.
    pub(super) fn assign(shards: &mut [Shard], row_ends: &[usize]) -> Vec<Arc<Self>> {
        let mut lasts: Vec<_> = (shards.iter().enumerate())
            .filter_map(|(number, shard)| Some((shard.last_foreign_byte()?, number)))
            .collect();
        lasts.sort_unstable();
        let (mut ends, mut rest) = (Vec::new(), &lasts[..]);
        while let Some(&(last, highest)) = rest.last() {
            let (backing, region) = Backing::of(last);
            let inside;
            (rest, inside) = rest.split_at(rest.partition_point(|each| each.0 < region.start));
            if matches!(backing, Backing::Anonymous) {
                continue;
            }
            let page_start = last - last % page_size();
            let on_page = inside.iter().filter(|each| each.0 >= page_start);
            let first_rows = on_page.map(|&(_, number)| row_ends[number] - shards[number].rows);
            let end = Arc::new(Self {
                address: shards[highest].origin.with_addr(last),
                page_start,
                backing,
                first_row: first_rows.min().unwrap_or(0),
            });
            for &(_, number) in inside {
                shards[number].foreign_end = Some(end.clone());
            }
            ends.push(end);
        }
        ends
    }

    /// Whether `count` rows of a shard of this mapping reach into its last page.
    pub(super) fn is_near(&self, shard: &Shard, row: usize, count: usize) -> bool {
        count > 0
            && (shard.foreign_end.as_deref()).is_some_and(|end| std::ptr::eq(end, self))
            && shard.extent(row, count).end > self.page_start
    }

    /// Fails if the file was cut short.
    ///
    /// Reading beyond the file's last page faults, but the rest of that page just reads as zeros.
    /// So the file's size is looked up only if the table ends in a zero, on a page that was read.
    pub(super) fn check_not_cut(&self, was_page_read: impl FnOnce() -> bool) -> Result<()> {
        // SAFETY: the address lies inside a shard, and the closure owns nothing.
        let last_byte = unsafe { catch_bus_error(|| self.address.read_volatile()) };
        let is_cut = match (last_byte, &self.backing) {
            (None, _) => true,
            (Some(0), Backing::File(position)) => was_page_read() && position.is_cut_off(),
            _ => false,
        };
        if is_cut {
            return Err(Error::Rewritten);
        }
        Ok(())
    }
}
