//! Pictures that carry their file's path, so that Python can look up their metadata.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Decode, FieldSinks, Workspace};
use crate::error::Result;
use crate::image::transform::Sink;
use crate::sample::Stream;

/// Each sample is a vector of bytes: an 8-bit picture's pixels, its path, and then its height,
/// width and channels as `u32`. Where no path leads to the picture, its row stands in, as text.
pub struct WithPaths(pub Arc<dyn Decode>);

impl Decode for WithPaths {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn item_size(&self, _field: usize) -> usize {
        1
    }

    fn fixed_shape(&self, _field: usize) -> Option<Vec<usize>> {
        None
    }

    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sinks: &mut dyn FieldSinks,
        workspace: Workspace<'_>,
    ) -> Result<()> {
        let path = self
            .resolved_file(row)
            .unwrap_or_else(|| row.to_string().into());
        let sink = sinks.field(0);
        self.0
            .decode(row, random, &mut vec![Appending { sink, path }], workspace)
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.0.read_ahead(rows);
    }

    fn recipe(&self) -> Option<u64> {
        self.0.recipe()
    }

    fn file(&self, row: usize) -> Option<PathBuf> {
        self.0.file(row)
    }

    fn resolved_file(&self, row: usize) -> Option<PathBuf> {
        self.0.resolved_file(row)
    }
}

struct Appending<'a> {
    sink: &'a mut dyn Sink,
    path: PathBuf,
}

impl Sink for Appending<'_> {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        let sides = [0, 1, 2].map(|axis| shape.get(axis).map_or(1, |&side| side as u32));
        let path = self.path.as_os_str().as_encoded_bytes();
        let appendix = [path, bytemuck::bytes_of(&sides)].concat();
        let length: usize = shape.iter().product();
        let record = self.sink.slot(&[length + appendix.len()])?;
        let (pixels, rest) = record.split_at_mut(length);
        rest.copy_from_slice(&appendix);
        Ok(pixels)
    }
}
