//! The index of a zip file, and the unpacking of its members. `rawzip` reads the central directory.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io;

use flate2::{Decompress, FlushDecompress};
use rawzip::{CompressionMethod, CreatorSystem, ZipFileHeaderRecord, ZipLocator};

use super::index::{Index, IndexBuilder, Kind, Place};
use super::reader::Reader;
use super::{cut_short, damaged, quoted};
use crate::error::{Error, Result};
use crate::runtime::try_resize;

const LOCAL_MAGIC: &[u8] = b"PK\x03\x04";
/// `zip -s` starts with this, also if everything fits into one part.
const SPLIT_MAGIC: &[u8] = b"PK\x07\x08";
const END_MAGIC: &[u8] = b"PK\x05\x06";
/// A local header without its name and its extra field, each of which has up to 65,535 bytes.
const LOCAL_HEADER: u64 = 30;
const MAX_LOCAL_HEADER: u64 = LOCAL_HEADER + 2 * 0xffff;
/// The record at the end, without a comment and with the longest.
const END_RECORD: u64 = 22;
const MAX_END_RECORD: u64 = END_RECORD + 0xffff;
/// Deflate cannot pack any tighter.
const MAX_RATIO: usize = 1032;

pub fn is_start(bytes: &[u8]) -> bool {
    ([LOCAL_MAGIC, SPLIT_MAGIC, END_MAGIC].iter()).any(|magic| bytes.starts_with(magic))
}

/// Whether this is the `.zip` that follows `.z01` and so on. Its end record counts earlier parts.
pub fn is_last_part(reader: &Reader<'_>) -> bool {
    let mut record = [0; END_RECORD as usize];
    let start = reader.size().saturating_sub(END_RECORD);
    rawzip::ReaderAt::read_exact_at(reader, &mut record, start).is_ok()
        && record.starts_with(END_MAGIC)
        && record[4..6] != [0, 0]
}

impl rawzip::ReaderAt for Reader<'_> {
    fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<usize> {
        Reader::read_at(self, offset, out)
    }
}

pub fn read_index(reader: &Reader<'_>) -> Result<Index> {
    let no_directory = || cut_short("before its list of members, or that list is damaged");
    let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let archive = (ZipLocator::new().max_search_space(MAX_END_RECORD))
        .locate_in_reader(reader, &mut buffer, reader.size())
        .map_err(|_| no_directory())?;
    let (mut builder, mut entries) = (IndexBuilder::default(), archive.entries(&mut buffer));
    let mut in_file_order = Vec::new();
    while let Some(record) = entries.next_entry().map_err(|_| no_directory())? {
        let place = place_of(&record);
        in_file_order.push((place.offset, builder.index.count() as u32));
        builder.push(&name_of(&record), place)?;
    }
    in_file_order.sort_unstable();
    // Some writers let a count of 16 bits wrap around, or stop at its highest value.
    let (count, stated) = (in_file_order.len() as u64, archive.entries_hint());
    let is_complete = count >= stated && (count as u16 == stated as u16 || stated == 0xffff);
    // What is left of a zip may end with a member that is a zip too, such as an `.npz`.
    let first = in_file_order
        .first()
        .map_or(archive.directory_offset(), |first| first.0);
    if !is_complete || first > SPLIT_MAGIC.len() as u64 {
        return Err(no_directory());
    }

    // The length of a local header is written only in that header. Reading all the way to the next
    // member spares a second read.
    let (mut index, mut next) = (builder.finish(), archive.directory_offset());
    for &(offset, entry) in in_file_order.iter().rev() {
        let mut place = index.place(entry as usize);
        let (room, packed) = (next.saturating_sub(offset), u64::from(place.extent));
        if room < LOCAL_HEADER + packed {
            let name = quoted(&index.name(entry as usize));
            return Err(damaged(&format!(
                "(the member {name} overlaps what follows it)"
            )));
        }
        place.extent = u32::try_from(room.min(MAX_LOCAL_HEADER + packed)).unwrap_or(u32::MAX);
        index.set_place(entry as usize, place);
        next = offset;
    }
    Ok(index)
}

fn name_of<'a>(record: &ZipFileHeaderRecord<'a>) -> Cow<'a, [u8]> {
    let name = record.file_path().as_bytes();
    // Some tools on Windows write its own separator.
    let is_from_windows = record.version_made_by().creator_system() == CreatorSystem::FAT;
    if is_from_windows && name.contains(&b'\\') && !name.contains(&b'/') {
        return (name
            .iter()
            .map(|&byte| if byte == b'\\' { b'/' } else { byte }))
        .collect();
    }
    name.into()
}

fn place_of(record: &ZipFileHeaderRecord<'_>) -> Place {
    let is_symlink = record.mode().is_symlink();
    let kind = match record.compression_method() {
        _ if name_of(record).ends_with(b"/") => Kind::Folder,
        _ if is_symlink => Kind::Link,
        _ if record.flags().is_encrypted() => Kind::Encrypted,
        CompressionMethod::STORE => Kind::ZipStored,
        CompressionMethod::DEFLATE => Kind::ZipDeflated,
        _ => Kind::OtherCompression,
    };
    Place {
        extent: u32::try_from(record.compressed_size_hint()).unwrap_or(u32::MAX),
        crc: record.crc32(),
        is_symlink,
        ..Place::new(
            kind,
            record.local_header_offset(),
            record.uncompressed_size_hint(),
        )
    }
}

/// Replaces the contents of `bytes` with a member, given its `extent`.
pub fn unpack(place: Place, extent: &[u8], bytes: &mut Vec<u8>) -> Result<()> {
    let size = place.size as usize;
    let bad = |cause: &str| Error::Data(format!("the member is damaged: {cause}"));
    let data = skip_local_header(extent).ok_or_else(|| bad("its header is not valid"))?;
    let wrong_size = || bad("it does not unpack to the size that the zip states");
    if place.kind == Kind::ZipStored {
        let data = data.get(..size).ok_or_else(wrong_size)?;
        try_resize(bytes, size)?;
        bytes.copy_from_slice(data);
    } else {
        if size / MAX_RATIO > data.len() {
            return Err(wrong_size());
        }
        try_resize(bytes, size)?;
        inflate(data, bytes).ok_or_else(wrong_size)?;
    }
    if crc32fast::hash(bytes) != place.crc {
        return Err(bad("its CRC does not match"));
    }
    Ok(())
}

fn skip_local_header(extent: &[u8]) -> Option<&[u8]> {
    let (header, rest) = extent.split_at_checked(LOCAL_HEADER as usize)?;
    let length = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
    header.starts_with(LOCAL_MAGIC).then_some(())?;
    rest.get(length(26) + length(28)..)
}

/// Fills `out`, and never makes more than that, whatever the stream holds.
fn inflate(data: &[u8], out: &mut [u8]) -> Option<()> {
    thread_local!(static STATE: RefCell<Decompress> = RefCell::new(Decompress::new(false)));
    STATE.with_borrow_mut(|state| {
        state.reset(false);
        let is_sound =
            out.is_empty() || state.decompress(data, out, FlushDecompress::Finish).is_ok();
        (is_sound && state.total_out() == out.len() as u64).then_some(())
    })
}
