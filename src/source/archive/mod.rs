//! Tar and zip files, read by position. Nothing is extracted, so a member's name is only ever text.

mod folders;
mod index;
mod members;
mod reader;
mod samples;
mod tar;
mod zip;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::folders::{Folder, list_folders};
pub use self::index::Index;
pub use self::members::{MemberId, Members};
use self::reader::Reader;
pub use self::samples::Samples;
use super::Object;
use crate::error::{Error, Result};
use crate::runtime::Interrupt;

/// How each compressed stream starts, and the command that unpacks it.
const COMPRESSIONS: [(&[u8], &str, &str); 5] = [
    (b"\x1f\x8b", "gzip", "gunzip"),
    (b"BZh", "bzip2", "bunzip2"),
    (b"\xfd7zXZ\0", "xz", "unxz"),
    (b"\x28\xb5\x2f\xfd", "zstd", "unzstd"),
    (b"\x04\x22\x4d\x18", "lz4", "unlz4"),
];

/// One archive file with its index.
pub struct Archive {
    pub object: Arc<dyn Object>,
    pub index: Index,
}

impl Archive {
    /// Reads the index of a tar or a zip. The contents tell which it is, and not the name.
    pub fn open(object: Arc<dyn Object>, interrupt: Interrupt<'_>) -> Result<Self> {
        let read = || {
            let held = object.held_open()?;
            let reader = Reader::new(held.as_deref().unwrap_or(&*object), interrupt);
            let index = read_index(&reader);
            reader.into_failure().map_or(index, Err)
        };
        let index = read().map_err(|error| error.in_file(object.name()))?;
        Ok(Self { object, index })
    }

    /// A member as users know it: its name below that of the archive.
    fn path_of(&self, entry: usize) -> PathBuf {
        let mut path = self.object.name().into_os_string();
        path.push("/");
        path.push(os_text(&index::normalized(&self.index.name(entry))));
        path.into()
    }
}

fn read_index(reader: &Reader<'_>) -> Result<Index> {
    let mut block = [0; tar::BLOCK as usize];
    let len = reader.read_at(0, &mut block)?;
    let start = &block[..len];
    let compression = (COMPRESSIONS.iter()).find(|(magic, ..)| start.starts_with(magic));
    // A tar starts with a member's name, which may look like any magic number.
    if tar::is_start(start) {
        tar::read_index(reader)
    } else if zip::is_start(start) {
        zip::read_index(reader)
    } else if let Some((_, format, command)) = compression {
        Err(Error::Value(format!(
            "it is compressed as a whole with {format}, which allows no random access. \
             Decompress it to a plain tar with `{command}`, or repack it as a zip"
        )))
    } else if zip::is_last_part(reader) {
        Err(Error::Value(
            "it is the last part of a split zip. Join the parts with `zip -s 0 FILE --out WHOLE.zip`"
                .into(),
        ))
    } else if len < block.len() && (len == 0 || start.contains(&0)) {
        Err(cut_short("before its first member"))
    } else {
        Err(Error::Value("it is neither a tar nor a zip file".into()))
    }
}

fn cut_short(place: &str) -> Error {
    Error::Data(format!(
        "the archive is cut short {place}. Download or write it again, or leave it out"
    ))
}

fn damaged(cause: &str) -> Error {
    Error::Data(format!(
        "the archive is damaged {cause}. Download or write it again, or leave it out"
    ))
}

/// A member's name as a file of that name would have it.
fn os_text(name: &[u8]) -> std::ffi::OsString {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(name).into_owned().into();
}

fn quoted(name: &[u8]) -> String {
    let shown = &name[..name.len().min(300)];
    format!("'{}'", crate::error::printable(os_text(shown)))
}
