//! A stack of `.npy` files, of which each is one row and one chunk.

use std::io::Read;
use std::sync::Arc;

use super::{Chunk, Decoder};
use crate::error::Result;
use crate::runtime::try_resize;
use crate::source::PathList;
use crate::source::files::open_without_waiting;

pub struct NpyFiles {
    pub paths: Arc<PathList>,
    /// The header of a file whose items need no rearranging. Most files have these very bytes.
    pub header: Option<Vec<u8>>,
    pub row_bytes: usize,
    /// Reads any other file, or says what is wrong with it.
    pub fallback: Box<dyn Decoder>,
}

/// A file's bytes, and where its items start.
struct Items(Vec<u8>, usize);

impl AsRef<[u8]> for Items {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1..]
    }
}

impl Decoder for NpyFiles {
    fn decode(&self, number: usize) -> Result<Chunk> {
        let Some(header) = &self.header else {
            return self.fallback.decode(number);
        };
        let mut bytes = Vec::new();
        try_resize(&mut bytes, header.len() + self.row_bytes)?;
        let read = open_without_waiting(&self.paths.resolved(number))
            .and_then(|mut file| file.read_exact(&mut bytes));
        if read.is_ok() && bytes.starts_with(header) {
            return Ok(vec![Box::new(Items(bytes, header.len()))]);
        }
        self.fallback.decode(number)
    }

    fn check_interrupt(&self) -> Result<()> {
        self.fallback.check_interrupt()
    }
}
