//! A gathered column as a byte source, such as the encoded files of a pack.

use std::sync::Arc;

use super::{Gather, Slots};
use crate::error::Result;
use crate::runtime::try_resize;
use crate::source::{ByteSource, Contents, ReadOptions};

/// An array can be edited without a trace, so its samples have no `Identity`.
pub struct RowBytes(pub Arc<dyn Gather>);

impl ByteSource for RowBytes {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn read(&self, row: usize, bytes: &mut Vec<u8>, _: ReadOptions<'_>) -> Result<Contents> {
        let span = self.0.span_of(row)?;
        try_resize(bytes, span.len * self.0.step_bytes())?;
        self.0.read(&[span], Slots::Separate(&mut [bytes]))?;
        Ok(Contents::default())
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.0.read_ahead(rows);
    }
}
