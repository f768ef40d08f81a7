//! One remote object that is read by position, such as an archive or an array.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::download::Download;
use super::failure::Failure;
use super::pieces::parts;
use super::request::Part;
use super::{Limits, Location, Meta, Prefetch};
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, lock};
use crate::source::Object;

/// Reads that can start anywhere fetch whole blocks, so that the cache serves any later read.
/// Below this size, a request costs the same whatever it brings.
const BLOCK: u64 = 16 << 10;

pub struct RemoteObject {
    pub location: Arc<Location>,
    pub meta: Meta,
}

impl RemoteObject {
    /// Asks for the size and version of all the objects at once.
    pub fn open_all(locations: Vec<Arc<Location>>, interrupt: Interrupt<'_>) -> Result<Vec<Self>> {
        let limits = Limits::default();
        let ask = |location: &Arc<Location>| Download::start(location.clone(), Part::Meta, &limits);
        let downloads = locations.iter().map(ask).collect::<Result<Vec<_>>>()?;
        let open = |(location, download): (Arc<Location>, Download)| {
            let failed = |failure: Failure| Error::from(failure).in_file(location.name());
            let mut meta = download.wait(interrupt)?.map_err(failed)?.meta;
            meta.version = meta.version.for_one_opening();
            Ok(Self { location, meta })
        };
        locations.into_iter().zip(downloads).map(open).collect()
    }

    /// As `read_ahead`, for a range that may overlap others or differ from epoch to epoch.
    pub fn read_blocks_ahead(&self, range: Range<u64>) {
        Prefetch::hint(|prefetch| {
            lock(&prefetch.pieces).was_asked = true;
            let first = range.start - range.start % BLOCK;
            for start in (first..range.end).step_by(BLOCK as usize) {
                let end = self.meta.size.min(start + BLOCK);
                let unread = end.min(range.end) - start.max(range.start);
                if unread > 0 {
                    prefetch.want_range(&self.location, self.meta.version, start..end, unread);
                }
            }
        });
    }

    /// As `read_at`, with the `Interrupt` of this thread's batch.
    pub fn read_for_batch(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        Prefetch::read(|_, interrupt| self.read_at(offset, bytes, interrupt))
    }
}

impl Object for RemoteObject {
    fn name(&self) -> PathBuf {
        self.location.name().into()
    }

    fn location(&self) -> Vec<u8> {
        // It may be written to disk, so a hash stands for the query and the endpoint.
        format!("{} {:x}", self.location.name(), self.location.id).into_bytes()
    }

    fn size(&self) -> u64 {
        self.meta.size
    }

    fn version(&self) -> u64 {
        self.meta.version.0.get()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8], interrupt: Interrupt<'_>) -> Result<()> {
        Prefetch::read(|prefetch, _| {
            prefetch.read_range(&self.location, self.meta.version, offset, bytes, interrupt)
        })
    }

    fn read_ahead(&self, ranges: &[Range<u64>]) {
        Prefetch::hint(|prefetch| {
            lock(&prefetch.pieces).was_asked = true;
            let inside = |range: &Range<u64>| range.start..range.end.min(self.meta.size);
            for part in ranges.iter().map(inside).flat_map(parts) {
                let len = part.end - part.start;
                prefetch.want_range(&self.location, self.meta.version, part, len);
            }
        });
    }

    fn is_remote(&self) -> bool {
        true
    }
}
