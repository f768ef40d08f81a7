//! Serves the many small reads of an indexer from few large reads of the object.

use std::cell::{Cell, RefCell};
use std::io;

use crate::error::{Error, Result};
use crate::runtime::{Interrupt, try_resize};
use crate::source::Object;

/// Reads grow while the headers lie close together, and shrink when a large member is skipped.
struct Sizes {
    smallest: usize,
    largest: usize,
    /// Reading this much costs about as much as one more call or request.
    worth_skipping: u64,
}

const LOCAL: Sizes = Sizes {
    smallest: 4 << 10,
    largest: 256 << 10,
    worth_skipping: 8 << 10,
};
const REMOTE: Sizes = Sizes {
    smallest: 128 << 10,
    largest: 8 << 20,
    worth_skipping: 4 << 20,
};

pub struct Reader<'a> {
    object: &'a dyn Object,
    interrupt: Interrupt<'a>,
    buffer: RefCell<Vec<u8>>,
    start: Cell<u64>,
    /// Where the last read ended.
    last_end: Cell<u64>,
    /// The object's own error. The parsers pass on only `io::Error`, and would call it damage.
    failure: RefCell<Option<Error>>,
}

impl<'a> Reader<'a> {
    pub fn new(object: &'a dyn Object, interrupt: Interrupt<'a>) -> Self {
        Self {
            object,
            interrupt,
            buffer: RefCell::default(),
            start: Cell::new(0),
            last_end: Cell::new(0),
            failure: RefCell::default(),
        }
    }

    pub fn size(&self) -> u64 {
        self.object.size()
    }

    pub fn into_failure(self) -> Option<Error> {
        self.failure.into_inner()
    }

    /// Fills as much of `out` as one read gives. That is nothing only at the end of the object.
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        if offset >= self.size() {
            return Ok(0);
        }
        let mut buffer = self.buffer.borrow_mut();
        let is_held = offset.wrapping_sub(self.start.get()) < buffer.len() as u64;
        if !is_held && let Err(error) = self.refill(&mut buffer, offset) {
            buffer.clear();
            self.failure.borrow_mut().get_or_insert(error);
            return Err(io::ErrorKind::Other.into());
        }
        let held = &buffer[(offset - self.start.get()) as usize..];
        let len = held.len().min(out.len());
        out[..len].copy_from_slice(&held[..len]);
        self.last_end.set(offset + len as u64);
        Ok(len)
    }

    fn refill(&self, buffer: &mut Vec<u8>, offset: u64) -> Result<()> {
        (self.interrupt)()?;
        let sizes = if self.object.is_remote() {
            REMOTE
        } else {
            LOCAL
        };
        let skipped = offset.wrapping_sub(self.last_end.get());
        let wanted = if skipped < sizes.worth_skipping {
            (2 * buffer.len()).clamp(sizes.smallest, sizes.largest)
        } else {
            sizes.smallest
        };
        try_resize(buffer, (self.size() - offset).min(wanted as u64) as usize)?;
        self.start.set(offset);
        self.object.read_at(offset, buffer, self.interrupt)
    }
}
