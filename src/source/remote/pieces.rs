//! The ranges of objects that a batch needs. Neighbours are merged into one request.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::download::Download;
use super::prefetch::cache_key;
use super::request::Part;
use super::{Limits, Location, Prefetch, Version};
use crate::error::Result;
use crate::runtime::{Interrupt, lock};

/// Skipping fewer bytes than this is not worth a request.
const MAX_GAP: u64 = 32 << 10;
/// A connection's speed is limited, so a longer run is shared among several.
pub(super) const MAX_REQUEST: u64 = 2 << 20;

/// An object in one version, and where a piece of it starts.
type Key = (u128, u64, u64);

#[derive(Default)]
pub(super) struct Pieces {
    by_start: BTreeMap<Key, Piece>,
    /// Those that need a request, in the order in which they will be read.
    unsent: Vec<(Arc<Location>, Version, Range<u64>)>,
    pub was_asked: bool,
}

/// A range that was hinted at. It is also the unit of the cache, since merging depends on the order.
#[derive(Clone)]
struct Piece {
    range: Range<u64>,
    /// How many bytes are still to be read from it. At zero it is freed.
    unread: u64,
    /// The request, with where its bytes start. None if the piece is in the cache, or unsent.
    download: Option<(Arc<Download>, u64)>,
    was_read: bool,
}

fn key(location: &Location, version: Version, start: u64) -> Key {
    (location.id, version.0.get(), start)
}

impl Pieces {
    pub fn start(&mut self, limits: &Limits) -> Result<()> {
        let unsent = std::mem::take(&mut self.unsent);
        let places: Vec<_> = (unsent.iter())
            .map(|(location, version, range)| (key(location, *version, range.start), range.end))
            .collect();
        for (range, members) in merge(&places) {
            let (location, version, _) = &unsent[members[0]];
            let part = Part::Range(range.clone(), *version);
            let download = Arc::new(Download::start(location.clone(), part, limits)?);
            for (key, end) in members.into_iter().map(|member| places[member]) {
                if let Some(piece) = self.by_start.get_mut(&key).filter(|it| it.range.end == end) {
                    piece.download = Some((download.clone(), range.start));
                }
            }
        }
        Ok(())
    }

    /// The piece that holds the start of `wanted`. What it has of `wanted` now counts as read.
    fn take(&mut self, (id, version, start): Key, end: u64) -> Option<Piece> {
        let earlier = (id, version, 0)..=(id, version, start);
        let (&key, piece) = self.by_start.range_mut(earlier).next_back()?;
        if piece.range.end <= start {
            return None;
        }
        let taken = piece.clone();
        piece.unread = (piece.unread).saturating_sub(piece.range.end.min(end) - start);
        piece.was_read = true;
        if piece.unread == 0 {
            self.by_start.remove(&key);
        }
        Some(taken)
    }
}

/// Groups places, each a key and an end, into requests. The one that is needed first comes first.
fn merge(places: &[(Key, u64)]) -> Vec<(Range<u64>, Vec<usize>)> {
    let mut order: Vec<_> = (0..places.len()).collect();
    order.sort_unstable_by_key(|&number| places[number]);
    let mut requests: Vec<(Range<u64>, Vec<usize>)> = Vec::new();
    let object = |number: usize| (places[number].0.0, places[number].0.1);
    for number in order {
        let ((_, _, start), end) = places[number];
        match requests.last_mut() {
            Some((range, members))
                if object(members[0]) == object(number)
                    && start <= range.end + MAX_GAP
                    && end - range.start <= MAX_REQUEST =>
            {
                range.end = range.end.max(end);
                members.push(number);
            }
            _ => requests.push((start..end, vec![number])),
        }
    }
    requests.sort_by_cached_key(|(_, members)| members.iter().copied().min());
    requests
}

impl Prefetch {
    /// Notes that `unread` bytes of a range will be read.
    pub(super) fn want_range(
        &self,
        location: &Arc<Location>,
        version: Version,
        range: Range<u64>,
        unread: u64,
    ) {
        self.want_in(&mut lock(&self.pieces), location, version, range, unread);
    }

    fn want_in(
        &self,
        pieces: &mut Pieces,
        location: &Arc<Location>,
        version: Version,
        range: Range<u64>,
        mut unread: u64,
    ) {
        let key = key(location, version, range.start);
        if let Some(piece) = pieces.by_start.get_mut(&key) {
            piece.unread += unread;
            if piece.range.end >= range.end {
                return;
            }
            unread = piece.unread;
        }
        let entry = cache_key(location, [version.0.get(), range.start, range.end]);
        if !(self.cache_for(version)).is_some_and(|cache| cache.contains(entry)) {
            (pieces.unsent).push((location.clone(), version, range.clone()));
        }
        let piece = Piece {
            range,
            unread,
            download: None,
            was_read: false,
        };
        pieces.by_start.insert(key, piece);
    }

    /// Fills `out` from `offset` on. What no hint has announced is requested now.
    pub(super) fn read_range(
        &self,
        location: &Arc<Location>,
        version: Version,
        mut offset: u64,
        mut out: &mut [u8],
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let end = offset + out.len() as u64;
        while offset < end {
            let mut pieces = lock(&self.pieces);
            pieces.start(&self.limits)?;
            let Some(piece) = pieces.take(key(location, version, offset), end) else {
                for part in parts(offset..end) {
                    let len = part.end - part.start;
                    self.want_in(&mut pieces, location, version, part, len);
                }
                continue;
            };
            drop(pieces);
            let (filled, rest) = out.split_at_mut((piece.range.end.min(end) - offset) as usize);
            let skipped = (offset - piece.range.start) as usize;
            self.with_bytes(location, version, piece, interrupt, |bytes| {
                filled.copy_from_slice(&bytes[skipped..][..filled.len()]);
            })?;
            (offset, out) = (offset + filled.len() as u64, rest);
        }
        Ok(())
    }

    fn with_bytes(
        &self,
        location: &Arc<Location>,
        version: Version,
        piece: Piece,
        interrupt: Interrupt<'_>,
        copy: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let (range, cache) = (piece.range, self.cache_for(version));
        let entry = cache_key(location, [version.0.get(), range.start, range.end]);
        let len = (range.end - range.start) as usize;
        let (download, start) = if let Some(download) = piece.download {
            download
        } else {
            let mut bytes = Vec::new();
            if cache.is_some_and(|cache| cache.get(entry, &mut bytes)) && bytes.len() == len {
                copy(&bytes);
                return Ok(());
            }
            let part = Part::Range(range.clone(), version);
            let download = Download::start(location.clone(), part, &self.limits)?;
            (Arc::new(download), range.start)
        };
        let bytes = &download.wait(interrupt)??.bytes[(range.start - start) as usize..][..len];
        if let Some(cache) = cache.filter(|_| !piece.was_read) {
            cache.put(entry, bytes);
        }
        copy(bytes);
        Ok(())
    }
}

/// A range in parts that are each fit for one request.
pub(super) fn parts(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    (range.step_by(MAX_REQUEST as usize)).map(move |start| start..end.min(start + MAX_REQUEST))
}

#[test]
fn neighbours_in_one_object_are_merged_up_to_a_size() {
    let far = 2 * MAX_GAP;
    let places = [
        ((1, 1, far), far + 10),
        ((1, 1, 100), 200),
        ((2, 1, 200), 300),
        ((1, 1, 0), 50),
        ((1, 1, far + 10), far + MAX_REQUEST + 1),
    ];
    let requests = [
        (far..far + 10, vec![0]),
        (0..200, vec![3, 1]),
        (200..300, vec![2]),
        (far + 10..far + MAX_REQUEST + 1, vec![4]),
    ];
    assert_eq!(merge(&places), requests);
}
