//! `torch.randperm`, computed only as far as it is read.

use std::ops::Range;

use super::Twister;
use crate::error::{Error, Result};
use crate::runtime::{prefer_huge_pages, prefetch, try_with_capacity};

/// From this length on, torch shuffles inside out, with 64-bit draws.
const WIDE_SHUFFLE: usize = u32::MAX as usize / 20;
/// Swaps whose partners are fetched together, so that their cache misses overlap.
const SWAP_GROUP: usize = 64;
/// Once one item in this many is read, a quarter of the small pages have been touched.
const SPARSE_SHARE: usize = 4096;

pub struct Permutation {
    /// Each value XOR its position: untouched zero pages then stand for the identity.
    cells: Vec<u32>,
    /// The draws still to be made, if the shuffle is not complete.
    twister: Option<Box<Twister>>,
    /// The draws from the start, for as long as the cells are on small pages.
    origin: Option<Box<Twister>>,
    taken: usize,
}

impl Permutation {
    /// Leaves `twister` where torch's would be after the whole shuffle.
    pub fn new(len: usize, twister: &mut Twister) -> Result<Self> {
        check_length(len)?;
        let mut cells = identity(len)?;
        if len < WIDE_SHUFFLE {
            let own = Box::new(twister.clone());
            Self::skip(len, twister)?;
            return Ok(Self {
                cells,
                twister: Some(own.clone()),
                origin: Some(own),
                taken: 0,
            });
        }
        prefer_huge_pages(&mut cells);
        let mut partners = [0; SWAP_GROUP];
        for start in (0..len).step_by(SWAP_GROUP) {
            let group = start..len.min(start + SWAP_GROUP);
            for (i, partner) in group.clone().zip(&mut partners) {
                *partner = (twister.next_u64() % (i as u64 + 1)) as usize;
                prefetch(&raw const cells[*partner]);
            }
            for (i, &partner) in group.zip(&partners) {
                swap(&mut cells, i, partner);
            }
        }
        Ok(Self {
            cells,
            twister: None,
            origin: None,
            taken: 0,
        })
    }

    /// Moves `twister` past a permutation that nobody will read.
    pub fn skip(len: usize, twister: &mut Twister) -> Result<()> {
        check_length(len)?;
        twister.discard(if len < WIDE_SHUFFLE {
            len.saturating_sub(1)
        } else {
            2 * len
        });
        Ok(())
    }

    /// The next `count` items, or those that are left.
    pub fn take(&mut self, count: usize) -> Result<Vec<i64>> {
        let len = self.cells.len();
        let wanted = self.taken..len.min(self.taken.saturating_add(count));
        let mut items = try_with_capacity(wanted.len())?;
        if wanted.end >= len / SPARSE_SHARE {
            self.move_to_huge_pages()?;
        }
        self.taken = wanted.end;
        self.shuffle(wanted.clone());
        items.extend(wanted.map(|i| i64::from(self.cells[i] ^ i as u32)));
        Ok(items)
    }

    /// Not done at once, because on huge pages a few swaps would touch all of the memory.
    fn move_to_huge_pages(&mut self) -> Result<()> {
        if self.origin.is_none() {
            return Ok(());
        }
        // Pages that were touched stay small, so the swaps so far are made again on fresh ones.
        if self.taken > 0 {
            self.cells = identity(self.cells.len())?;
        }
        prefer_huge_pages(&mut self.cells);
        self.twister = self.origin.take();
        self.shuffle(0..self.taken);
        Ok(())
    }

    /// Settles the next items, unless the shuffle is complete.
    fn shuffle(&mut self, items: Range<usize>) {
        let Some(twister) = &mut self.twister else {
            return;
        };
        let (len, mut partners) = (self.cells.len(), [0; SWAP_GROUP]);
        for start in items.clone().step_by(SWAP_GROUP) {
            let group = start..items.end.min(start + SWAP_GROUP);
            for (i, partner) in group.clone().zip(&mut partners) {
                *partner = i + (twister.next_u32() % (len - i) as u32) as usize;
                prefetch(&raw const self.cells[*partner]);
            }
            for (i, &partner) in group.zip(&partners) {
                swap(&mut self.cells, i, partner);
            }
        }
    }
}

fn identity(len: usize) -> Result<Vec<u32>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::Memory(4 * len))
}

fn check_length(len: usize) -> Result<()> {
    if len > u32::MAX as usize {
        return Err(Error::Value(format!(
            "cannot hold a permutation of {len} items: the limit is 2**32 - 1. \
             LazyShuffleSampler has none"
        )));
    }
    Ok(())
}

fn swap(cells: &mut [u32], a: usize, b: usize) {
    let positions = (a ^ b) as u32;
    (cells[a], cells[b]) = (cells[b] ^ positions, cells[a] ^ positions);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_items_stay_on_small_pages_and_the_move_keeps_the_order() {
        let len = 20 * SPARSE_SHARE;
        let new = || Permutation::new(len, &mut Twister::new(3)).unwrap();
        let mut lazy = new();
        let mut items = lazy.take(19).unwrap();
        assert!(lazy.origin.is_some());
        items.extend(lazy.take(1).unwrap());
        assert!(lazy.origin.is_none());
        items.extend(lazy.take(len).unwrap());
        assert_eq!(items, new().take(len).unwrap());
    }

    #[test]
    fn pieces_add_up_to_the_whole() {
        for len in [0, 1, 2, 63, 64, 65, 1000] {
            let whole = Permutation::new(len, &mut Twister::new(3))
                .unwrap()
                .take(len)
                .unwrap();
            let mut lazy = Permutation::new(len, &mut Twister::new(3)).unwrap();
            let mut pieces: Vec<i64> = (0..=len / 7).flat_map(|_| lazy.take(7).unwrap()).collect();
            assert_eq!(pieces, whole);
            pieces.sort_unstable();
            assert!(pieces.into_iter().eq(0..len as i64));
        }
    }
}
