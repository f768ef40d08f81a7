//! Reads the offsets of documents where they lie, which may be a file that changes.

use crate::error::{Error, Result};
use crate::runtime::{CastBuffers, prefetch};
use crate::source::{Span, Table};

pub struct Offsets<'a> {
    table: &'a Table,
    plain: Option<&'a [[u8; 8]]>,
    buffers: CastBuffers,
}

impl<'a> Offsets<'a> {
    /// Calls `read`, and fails if the offsets' file was changed.
    ///
    /// # Safety
    /// `read` may be abandoned at any offset, so it must own nothing that has a destructor.
    #[allow(unsafe_code)]
    pub unsafe fn with(table: &'a Table, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if table.item_size() != 8 || !table.row_shape().is_empty() || table.rows() == 0 {
            return Err(Error::Value("offsets must be a vector of int64".into()));
        }
        let mut offsets = Self {
            table,
            plain: table.plain().map(|bytes| bytes.as_chunks().0),
            buffers: CastBuffers::default(),
        };
        let all = std::iter::once(Span {
            start: 0,
            len: table.rows(),
        });
        // SAFETY: the caller's promise.
        unsafe { table.guard(all.clone(), || read(&mut offsets)) }?;
        table.check_unchanged(all)
    }

    pub fn documents(&self) -> usize {
        self.table.rows() - 1
    }

    pub fn prefetch(&self, document: usize) {
        if let Some(plain) = self.plain {
            prefetch(plain.as_ptr().wrapping_add(document));
        }
    }

    /// Where a document starts. A negative offset comes out larger than any array.
    #[inline]
    pub fn at(&mut self, document: usize) -> Result<usize> {
        match self.plain {
            Some(plain) => Ok(i64::from_ne_bytes(plain[document]) as usize),
            None => self.converted(document),
        }
    }

    fn converted(&mut self, start: usize) -> Result<usize> {
        let mut bytes = [0; 8];
        (self.table).copy(Span { start, len: 1 }, &mut bytes, &mut self.buffers)?;
        Ok(i64::from_ne_bytes(bytes) as usize)
    }

    /// The tokens of the documents from `first` up to `end`.
    #[inline]
    pub fn span(&mut self, first: usize, end: usize) -> Result<Span> {
        if end > self.documents() {
            return Err(self.disorder(first));
        }
        let (start, stop) = (self.at(first)?, self.at(end)?);
        if start > stop || isize::try_from(stop).is_err() {
            return Err(self.disorder(first));
        }
        Ok(Span {
            start,
            len: stop - start,
        })
    }

    #[cold]
    pub fn disorder(&self, document: usize) -> Error {
        let cause = format!("the offsets were changed, and do not mark out document {document}");
        Error::Value(cause).in_any_file(self.table.file())
    }
}
