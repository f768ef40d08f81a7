//! The one error type of the core.

use std::ffi::OsStr;
use std::fmt::Write;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each variant stands for one builtin Python exception.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `OSError`, or the subclass that goes with the error number.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// `OSError`: a file's contents are not what they should be.
    #[error("{0}")]
    Data(String),
    /// `OSError`: a mapped file has changed. No single sample is to blame.
    #[error("the file was truncated or rewritten after it was opened; open it again")]
    Rewritten,
    /// `OSError`, or the subclass for the kind: a remote store fails. No single sample is to blame.
    #[error("{1}")]
    Store(io::ErrorKind, String),
    /// `ValueError`
    #[error("{0}")]
    Value(String),
    /// `TypeError`
    #[error("{0}")]
    Type(String),
    /// `IndexError`
    #[error("{0}")]
    Index(String),
    /// `RuntimeError`
    #[error("{0}")]
    Runtime(String),
    /// `MemoryError`
    #[error("cannot allocate {0} bytes")]
    Memory(usize),
    /// An exception of Python code that the core called, on its way back unchanged.
    #[error(transparent)]
    Foreign(Box<dyn std::error::Error + Send + Sync>),
    /// Any of the others, with the file that it concerns.
    #[error("{}: {cause}", printable(path))]
    InFile { path: PathBuf, cause: Box<Error> },
    /// Any of the others, with the dataset index of the sample that it concerns.
    #[error("sample {index}: {cause}")]
    InSample { index: i64, cause: Box<Error> },
}

impl Error {
    #[must_use]
    pub fn in_sample(self, index: i64) -> Self {
        Self::InSample {
            index,
            cause: Box::new(self),
        }
    }

    /// With the sample's file if it has one, unless the error names a file already.
    #[must_use]
    pub fn in_any_file(self, path: Option<PathBuf>) -> Self {
        match path {
            Some(path) if !matches!(self, Self::InFile { .. }) => self.in_file(path),
            _ => self,
        }
    }

    /// Whether the data is at fault and not the program, so that `on_error` may pass over it.
    pub fn is_bad_data(&self) -> bool {
        match self {
            Self::InFile { cause, .. } | Self::InSample { cause, .. } => cause.is_bad_data(),
            Self::Io(error) => !is_shortage(error),
            other => matches!(other, Self::Data(_)),
        }
    }

    #[must_use]
    pub fn in_file(self, path: impl Into<PathBuf>) -> Self {
        Self::InFile {
            path: path.into(),
            cause: Box::new(self),
        }
    }
}

/// Turns a panic into an error, since one that reached Python or rayon would end the process.
pub fn contain_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = (panic.downcast_ref::<String>().map(String::as_str))
            .or_else(|| panic.downcast_ref::<&str>().copied())
            .unwrap_or("unknown cause");
        Err(Error::Runtime(format!(
            "a bug in stoker's core, please report it: {cause}"
        )))
    })
}

/// Whether the machine ran out of something, so that the same call may succeed later.
pub fn is_shortage(error: &io::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull, WouldBlock};
    #[cfg(unix)]
    if let Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS) = error.raw_os_error() {
        return true;
    }
    matches!(
        error.kind(),
        OutOfMemory | QuotaExceeded | StorageFull | WouldBlock
    )
}

/// `text` on one line, with control characters and bytes that are not UTF-8 escaped as Python
/// escapes them. Every file name in a message goes through this.
pub fn printable(text: impl AsRef<OsStr>) -> String {
    let mut shown = String::new();
    for chunk in text.as_ref().as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            let _ = match u32::from(character) {
                _ if is_printable(character) => shown.write_char(character),
                0x09 | 0x0a | 0x0d => write!(shown, "{}", character.escape_default()),
                code @ ..=0xff => write!(shown, "\\x{code:02x}"),
                code @ ..=0xffff => write!(shown, "\\u{code:04x}"),
                code => write!(shown, "\\U{code:08x}"),
            };
        }
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

/// Python's `str.isprintable`. Rust applies the same rule to all but a string's first character.
fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~') || format!(" {character}").escape_debug().count() == 2
}
