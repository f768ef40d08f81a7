//! Columns of what the members of archives hold, other than pictures.

use std::cell::RefCell;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::IgnoredAny;

use super::npy::NpyType;
use super::{Decode, FieldSinks, Workspace};
use crate::error::{Error, Result};
use crate::image::transform::Sink;
use crate::runtime::Stage;
use crate::sample::Stream;
use crate::source::ByteSource;
use crate::source::archive::Members;

/// A read buffer above this size is not kept for the next member.
const MAX_KEPT_SCRATCH: usize = 8 << 20;

pub enum MemberFormat {
    /// The member's key in UTF-8. Nothing is read.
    Key,
    Bytes,
    /// UTF-8.
    Text,
    /// UTF-8 that Python's `json` will accept.
    Json,
    /// An `i64`, written in decimal.
    Integer,
    Npy(NpyType),
}

pub struct MemberValues {
    pub members: Arc<Members>,
    pub format: MemberFormat,
}

impl MemberFormat {
    pub fn write(&self, bytes: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let integer;
        let (shape, value): (&[usize], _) = match self {
            Self::Npy(wanted) => return wanted.write(bytes, sink),
            Self::Integer => {
                integer = parse_integer(bytes)?.to_ne_bytes();
                (&[], &integer[..])
            }
            Self::Key | Self::Bytes => (&[bytes.len()], bytes),
            Self::Text => (&[bytes.len()], text(bytes)?.as_bytes()),
            Self::Json => {
                let json = text(bytes)?.trim_start_matches('\u{feff}');
                check_json(json)?;
                (&[json.len()], json.as_bytes())
            }
        };
        sink.slot(shape)?.copy_from_slice(value);
        Ok(())
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| Error::Data(format!("the text is not UTF-8 ({error})")))
}

fn parse_integer(bytes: &[u8]) -> Result<i64> {
    let digits = str::from_utf8(bytes.trim_ascii()).ok();
    digits
        .and_then(|digits| digits.parse().ok())
        .ok_or_else(|| {
            let start = bytes[..bytes.len().min(40)].escape_ascii();
            Error::Data(format!(
                "it should hold an integer of 64 bits, but starts with '{start}'"
            ))
        })
}

fn check_json(json: &str) -> Result<()> {
    let check = |json: &str| serde_json::from_str::<IgnoredAny>(json).map(drop);
    // Python also reads and writes these two. Numbers of their length keep an error's column right.
    check(json)
        .or_else(|_| check(&json.replace("NaN", "1  ").replace("Infinity", "1       ")))
        .map_err(|error| Error::Data(format!("the JSON is not valid ({error})")))
}

/// Bytes that are not UTF-8 become `\xNN`, which keeps different keys apart.
fn escaped(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

impl Decode for MemberValues {
    fn count(&self) -> usize {
        self.members.count()
    }

    fn item_size(&self, _field: usize) -> usize {
        match &self.format {
            MemberFormat::Integer => size_of::<i64>(),
            MemberFormat::Npy(wanted) => wanted.item_size,
            _ => 1,
        }
    }

    fn fixed_shape(&self, _field: usize) -> Option<Vec<usize>> {
        matches!(self.format, MemberFormat::Integer).then(Vec::new)
    }

    fn decode(
        &self,
        row: usize,
        _: &mut Stream,
        sinks: &mut dyn FieldSinks,
        workspace: Workspace<'_>,
    ) -> Result<()> {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        if matches!(self.format, MemberFormat::Key) {
            return (self.format).write(escaped(&self.members.key(row)).as_bytes(), sinks.field(0));
        }
        let mut bytes = SCRATCH.take();
        let result = (self
            .members
            .read_whole(row, &mut bytes, workspace.interrupt))
        .and_then(|()| self.format.write(&bytes, sinks.field(0)));
        workspace.times.lap(Stage::Read);
        if bytes.capacity() <= MAX_KEPT_SCRATCH {
            SCRATCH.set(bytes);
        }
        result
    }

    fn read_ahead(&self, rows: &[usize]) {
        if !matches!(self.format, MemberFormat::Key) {
            self.members.read_ahead(rows);
        }
    }

    fn file(&self, row: usize) -> Option<PathBuf> {
        self.members.path(row)
    }
}
