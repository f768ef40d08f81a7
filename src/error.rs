//! The one error type of the core.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each variant stands for one builtin Python exception.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `OSError`, or the subclass that goes with the error number.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// `OSError`: a file's contents are not what they should be.
    #[error("{0}")]
    Data(String),
    /// `OSError`, and no fault of any one sample.
    #[error("the file was truncated or rewritten after it was opened; open it again")]
    Rewritten,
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
    #[error("{}: {cause}", path.display())]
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

    #[must_use]
    pub fn in_any_file(self, path: Option<PathBuf>) -> Self {
        match path {
            Some(path) => self.in_file(path),
            None => self,
        }
    }

    /// Whether the data is at fault and not the program, so that `on_error` may pass over it.
    pub fn is_bad_data(&self) -> bool {
        match self {
            Self::InFile { cause, .. } | Self::InSample { cause, .. } => cause.is_bad_data(),
            other => matches!(other, Self::Io(_) | Self::Data(_)),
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
