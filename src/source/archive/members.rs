//! Chosen members of archives, as a byte source.

use std::cell::RefCell;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::index::{Kind, Place};
use super::{Archive, zip};
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, try_resize};
use crate::source::{ByteSource, Contents, Identity, ReadOptions};

/// The limit on a member's unpacked size. A member is read whole.
const MAX_MEMBER_BYTES: u32 = 1 << 30;
/// A buffer for packed bytes above this size is not kept for the next member.
const MAX_KEPT_SCRATCH: usize = 8 << 20;

/// The number of an archive in the high half, and that of its member in the low half.
pub type MemberId = i64;

pub(super) fn member_id(archive: usize, entry: usize) -> MemberId {
    (archive as i64) << 32 | entry as i64
}

fn split(id: MemberId) -> (usize, usize) {
    ((id as u64 >> 32) as usize, id as u32 as usize)
}

pub struct Members {
    archives: Arc<[Archive]>,
    ids: Vec<MemberId>,
}

impl Members {
    pub fn new(archives: Arc<[Archive]>, ids: Vec<MemberId>) -> Result<Self> {
        let exists = |&id: &MemberId| {
            let (archive, entry) = split(id);
            archives
                .get(archive)
                .is_some_and(|archive| entry < archive.index.count())
        };
        if !ids.iter().all(exists) {
            return Err(Error::Index("the archives have no such member".into()));
        }
        Ok(Self { archives, ids })
    }

    pub fn ids(&self) -> &[MemberId] {
        &self.ids
    }

    fn locate(&self, row: usize) -> (&Archive, usize) {
        let (archive, entry) = split(self.ids[row]);
        (&self.archives[archive], entry)
    }

    pub fn key(&self, row: usize) -> Vec<u8> {
        let (archive, entry) = self.locate(row);
        archive.index.key(entry)
    }

    /// Replaces the contents of `bytes` with a member.
    pub fn read_whole(
        &self,
        row: usize,
        bytes: &mut Vec<u8>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        thread_local!(static PACKED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let (archive, entry) = self.locate(row);
        let place = archive.index.place(entry);
        let Some(range) = range_of(place)? else {
            bytes.clear();
            bytes.extend(&place.offset.to_le_bytes()[..place.size as usize]);
            return Ok(());
        };
        let fill = |buffer: &mut Vec<u8>| {
            try_resize(buffer, place.extent as usize)?;
            archive.object.read_at(range.start, buffer, interrupt)
        };
        if place.kind == Kind::Plain {
            return fill(bytes);
        }
        let mut packed = PACKED.take();
        let result = fill(&mut packed).and_then(|()| zip::unpack(place, &packed, bytes));
        if packed.capacity() <= MAX_KEPT_SCRATCH {
            PACKED.set(packed);
        }
        result
    }
}

/// What has to be read for a member, or `None` if the index holds it.
fn range_of(place: Place) -> Result<Option<Range<u64>>> {
    // Packing can add a little to a member's size.
    let is_too_large = place.size > MAX_MEMBER_BYTES || place.extent > 2 * MAX_MEMBER_BYTES;
    let cause = match place.kind {
        Kind::Inline => return Ok(None),
        Kind::Encrypted => "is encrypted. Repack the zip without a password",
        Kind::OtherCompression => "is compressed by a method other than deflate. Repack the zip",
        Kind::Sparse => "is stored as a sparse file. Repack the tar without --sparse",
        Kind::Folder | Kind::Link => "is no file",
        _ if is_too_large => "is above the limit of 1 GiB for its unpacked size. Split it",
        _ => return Ok(Some(place.offset..place.offset + u64::from(place.extent))),
    };
    Err(Error::Data(format!("the member {cause}")))
}

impl ByteSource for Members {
    fn count(&self) -> usize {
        self.ids.len()
    }

    fn read(&self, row: usize, bytes: &mut Vec<u8>, options: ReadOptions<'_>) -> Result<Contents> {
        self.read_whole(row, bytes, options.interrupt)?;
        Ok(Contents {
            version: self.locate(row).0.object.version(),
            whole_file: None,
        })
    }

    fn read_ahead(&self, rows: &[usize]) {
        let mut ids: Vec<_> = rows.iter().map(|&row| split(self.ids[row])).collect();
        ids.sort_by_key(|&(archive, _)| archive);
        for group in ids.chunk_by(|a, b| a.0 == b.0) {
            let Archive { object, index } = &self.archives[group[0].0];
            let range = |&(_, entry): &(usize, usize)| range_of(index.place(entry)).ok()?;
            let ranges: Vec<_> = group.iter().filter_map(range).collect();
            // Even with no range, since that is how a column is found to be remote.
            object.read_ahead(&ranges);
        }
    }

    fn identity(&self, row: usize) -> Result<Option<Identity>> {
        let (Archive { object, .. }, entry) = self.locate(row);
        // No path holds a zero, so this is the name of no file.
        let name = [&object.location()[..], &[0], &(entry as u64).to_le_bytes()].concat();
        let version = object.version();
        Ok(Some(Identity { name, version }))
    }

    fn path(&self, row: usize) -> Option<PathBuf> {
        let (archive, entry) = self.locate(row);
        Some(archive.path_of(entry))
    }
}
