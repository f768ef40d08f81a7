//! The objects that a batch needs whole, such as single pictures.

use std::collections::HashMap;
use std::sync::Arc;

use super::download::Download;
use super::failure::Failure;
use super::prefetch::cache_key;
use super::request::Part;
use super::{Limits, Location, Prefetch, Version};
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, lock};

#[derive(Default)]
pub(super) struct Wholes {
    by_id: HashMap<u128, Whole>,
    unsent: Vec<(Arc<Location>, Part)>,
    pub was_asked: bool,
}

#[derive(Default)]
struct Whole {
    /// How many reads are still to come. At zero it is freed.
    reads: usize,
    /// The request, and whether it brings the bytes or only their version.
    download: Option<(Arc<Download>, bool)>,
}

/// The key of the object's bytes. Without a version, of a note that some version has been kept.
fn entry(location: &Location, version: Option<Version>) -> u128 {
    cache_key(
        location,
        [version.map_or(0, |version| version.0.get()), 0, 0],
    )
}

impl Wholes {
    pub fn start(&mut self, limits: &Limits) -> Result<()> {
        for (location, part) in std::mem::take(&mut self.unsent) {
            if let Some(whole) = self.by_id.get_mut(&location.id) {
                let has_bytes = matches!(part, Part::Whole);
                let download = Download::start(location, part, limits)?;
                whole.download = Some((Arc::new(download), has_bytes));
            }
        }
        Ok(())
    }

    fn take(&mut self, id: u128) -> Option<(Arc<Download>, bool)> {
        let whole = self.by_id.get_mut(&id)?;
        whole.reads -= 1;
        match whole.reads {
            0 => self.by_id.remove(&id)?.download,
            _ => whole.download.clone(),
        }
    }
}

impl Prefetch {
    pub(super) fn want_whole(&self, location: Location, known: Option<Version>) {
        let mut wholes = lock(&self.wholes);
        let whole = wholes.by_id.entry(location.id).or_default();
        whole.reads += 1;
        if whole.reads > 1 {
            return;
        }
        let is_kept = (self.cache.as_ref()).is_some_and(|it| it.contains(entry(&location, known)));
        let part = match (is_kept, known) {
            (false, _) => Part::Whole,
            // An earlier run has kept it, and the server must say whether that still holds.
            (true, None) => Part::Meta,
            (true, Some(_)) => return,
        };
        wholes.unsent.push((Arc::new(location), part));
    }

    /// The version that a request under way brings, once it has.
    pub(super) fn awaited_version(
        &self,
        location: &Location,
        interrupt: Interrupt<'_>,
    ) -> Result<Option<Version>> {
        let whole = (lock(&self.wholes).by_id.get(&location.id)).and_then(|it| it.download.clone());
        let Some((download, _)) = whole else {
            return Ok(None);
        };
        // The read reports a failure.
        Ok(download.wait(interrupt)?.ok().map(|it| it.meta.version))
    }

    /// Replaces the contents of `bytes` with the object, and gives their version.
    pub(super) fn read_whole(
        &self,
        location: Location,
        known: Option<Version>,
        bytes: &mut Vec<u8>,
        interrupt: Interrupt<'_>,
    ) -> Result<Version> {
        let location = Arc::new(location);
        let failed = |failure: Failure| match known {
            Some(_) => Error::from(failure.since_opened()),
            None => failure.into(),
        };
        let requested = {
            let mut wholes = lock(&self.wholes);
            wholes.start(&self.limits)?;
            wholes.take(location.id)
        };
        let download = if let Some((download, true)) = requested {
            download
        } else {
            let version = match requested {
                // Some servers answer no request for the version alone.
                Some((download, _)) => download.wait(interrupt)?.ok().map(|it| it.meta.version),
                None => known,
            };
            if let Some(version) = version
                && let Some(cache) = self.cache_for(version)
                && cache.get(entry(&location, Some(version)), bytes)
            {
                return Ok(version);
            }
            Arc::new(Download::start(
                location.clone(),
                Part::Whole,
                &self.limits,
            )?)
        };
        let downloaded = download.wait(interrupt)?.map_err(failed)?;
        let (version, len) = (downloaded.meta.version, downloaded.bytes.len());
        bytes.clear();
        (bytes.try_reserve_exact(len)).map_err(|_| Error::Memory(len))?;
        bytes.extend_from_slice(&downloaded.bytes);
        if let Some(cache) = self.cache_for(version) {
            let key = entry(&location, Some(version));
            cache.put(key, bytes);
            if cache.contains(key) {
                cache.put(entry(&location, None), &[0]);
            }
        }
        Ok(version)
    }
}
