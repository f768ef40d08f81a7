//! The index of a tar file. The `tar` crate reads the headers, with their PAX and GNU extensions.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

use tar::{Entry, EntryType};

use super::index::{Index, IndexBuilder, Kind, Place, normalized};
use super::reader::Reader;
use super::{cut_short, damaged, quoted};
use crate::error::Result;

pub const BLOCK: u64 = 512;
/// The most that may lie between two members. The crate would read any amount into memory.
const MAX_HEADER_BYTES: u64 = 16 << 20;
/// Writers fill up their last record with zeros. One above this size is taken to be a power of two.
const MAX_ODD_RECORD: u64 = 128 << 10;
/// As many links in a row as Linux follows.
const MAX_LINK_DEPTH: usize = 40;

/// Whether this is a tar's first block: a header with its checksum, or the end of an empty tar.
pub fn is_start(block: &[u8]) -> bool {
    block.len() == BLOCK as usize && {
        let mut header = tar::Header::from_byte_slice(block).clone();
        let stated = header.cksum().ok();
        header.set_cksum();
        block[257..].starts_with(b"ustar")
            || block.iter().all(|&byte| byte == 0)
            || stated == header.cksum().ok()
    }
}

struct Cursor<'a> {
    reader: &'a Reader<'a>,
    position: &'a Cell<u64>,
    /// Where the blocks of the last member end.
    last_end: &'a Cell<u64>,
}

impl Read for Cursor<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let position = self.position.get();
        if position.saturating_sub(self.last_end.get()) > MAX_HEADER_BYTES {
            return Err(io::Error::other("over 16 MiB of headers or zeros follow"));
        }
        let len = self.reader.read_at(position, out)?;
        self.position.set(position + len as u64);
        Ok(len)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.get().checked_add_signed(step),
            SeekFrom::End(step) => self.reader.size().checked_add_signed(step),
        };
        self.position
            .set(position.ok_or(io::ErrorKind::InvalidInput)?);
        Ok(self.position.get())
    }
}

struct Link {
    entry: usize,
    target: Vec<u8>,
}

pub fn read_index(reader: &Reader<'_>) -> Result<Index> {
    let (position, last_end) = (&Cell::new(0), &Cell::new(0));
    let mut archive = tar::Archive::new(Cursor {
        reader,
        position,
        last_end,
    });
    // Otherwise, of several tars that were joined end to end, all but the first would vanish.
    archive.set_ignore_zeros(true);
    let (mut builder, mut links) = (IndexBuilder::default(), Vec::new());
    let after_last = |index: &Index| match index.count().checked_sub(1) {
        Some(entry) => format!("after the member {}", quoted(&index.name(entry))),
        None => "before its first member".into(),
    };
    for entry in archive.entries_with_seek()? {
        let mut entry = entry.map_err(|error| {
            let place = after_last(&builder.index);
            if position.get() >= reader.size() {
                return cut_short(&place);
            }
            damaged(&format!(
                "{place} ({})",
                quoted(error.to_string().as_bytes())
            ))
        })?;
        // A sparse member's own size counts its holes, and further headers precede its data.
        let is_sparse = entry.header().entry_type().is_gnu_sparse();
        let stored = if is_sparse {
            entry.header().entry_size()?
        } else {
            entry.size()
        };
        let end = position.get().saturating_add(stored);
        if end > reader.size() {
            return Err(cut_short(&format!(
                "inside the member {}",
                quoted(&entry.path_bytes())
            )));
        }
        last_end.set(end.next_multiple_of(BLOCK));
        add(&mut entry, &mut builder, &mut links)?;
    }
    // Only the block of zeros at the end tells a whole tar from one that was cut between members.
    if reader.size() < last_end.get() + BLOCK {
        return Err(cut_short(&after_last(&builder.index)));
    }
    // Parallel downloaders make the file at its full size first, so what is missing reads as zeros.
    let record = MAX_ODD_RECORD.max(1 << reader.size().trailing_zeros());
    if reader.size() - last_end.get() >= record + 2 * BLOCK {
        let place = after_last(&builder.index);
        return Err(cut_short(&format!("{place}, and the rest is zeros")));
    }
    let mut index = builder.finish();
    follow_links(&mut index, &links);
    Ok(index)
}

fn add(
    entry: &mut Entry<'_, Cursor<'_>>,
    builder: &mut IndexBuilder,
    links: &mut Vec<Link>,
) -> Result<()> {
    let mut name = entry.path_bytes().into_owned();
    let mut place = Place::new(Kind::Plain, entry.raw_file_position(), entry.size());
    match entry.header().entry_type() {
        EntryType::Directory => {
            name.extend((!name.ends_with(b"/")).then_some(b'/'));
            place.kind = Kind::Folder;
        }
        // The oldest format marks a folder by its name alone.
        EntryType::Regular if name.ends_with(b"/") => place.kind = Kind::Folder,
        EntryType::Regular | EntryType::Continuous => {
            for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
                if record.key_bytes().starts_with(b"GNU.sparse.") {
                    place.kind = Kind::Sparse;
                }
                if record.key_bytes() == b"GNU.sparse.name" {
                    name = record.value_bytes().to_vec();
                }
            }
            let mut bytes = [0; size_of::<u64>()];
            if let (Kind::Plain, Some(all)) = (place.kind, bytes.get_mut(..place.size as usize)) {
                entry.read_exact(all)?;
                (place.kind, place.offset) = (Kind::Inline, u64::from_le_bytes(bytes));
            }
        }
        EntryType::GNUSparse => place.kind = Kind::Sparse,
        kind @ (EntryType::Link | EntryType::Symlink) => {
            (place.kind, place.is_symlink) = (Kind::Link, kind.is_symlink());
            let target = entry.link_name_bytes().unwrap_or_default();
            // A hard link names a member. A symbolic one starts from its own folder.
            let start = if place.is_symlink {
                [&name[..], b"/../"].concat()
            } else {
                Vec::new()
            };
            if !(place.is_symlink && target.starts_with(b"/")) {
                links.push(Link {
                    entry: builder.index.count(),
                    target: normalized(&[&start[..], &target].concat()),
                });
            }
        }
        _ => return Ok(()),
    }
    builder.push(&name, place)
}

/// Gives each link the bytes of the member that it leads to.
fn follow_links(index: &mut Index, links: &[Link]) {
    if links.is_empty() {
        return;
    }
    let mut named: HashMap<&[u8], Vec<usize>> =
        (links.iter().map(|link| (&link.target[..], Vec::new()))).collect();
    for entry in 0..index.count() {
        if let Some(entries) = named.get_mut(&normalized(&index.name(entry))[..]) {
            entries.push(entry);
        }
    }
    let mut pending: Vec<_> = links.iter().collect();
    for _ in 0..MAX_LINK_DEPTH {
        pending.retain(|link| {
            let (is_symlink, entries) =
                (index.place(link.entry).is_symlink, &named[&link.target[..]]);
            // A name can come again. A hard link means the member that had it last before the link.
            let known = entries.partition_point(|&entry| is_symlink || entry < link.entry);
            let target = entries[..known].last().map(|&entry| index.place(entry));
            let file = target.filter(|place| !matches!(place.kind, Kind::Link | Kind::Folder));
            if let Some(place) = file {
                index.set_place(
                    link.entry,
                    Place {
                        is_symlink,
                        ..place
                    },
                );
            }
            file.is_none()
        });
    }
}
