//! Pictures that carry their file's path, so that Python can look up their metadata.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Decode, FieldSinks, Workspace};
use crate::error::Result;
use crate::image::transform::Sink;
use crate::sample::Stream;
use crate::source::{ByteSource, ReadOptions};

/// Each sample is a vector of bytes: an 8-bit picture's pixels, its path, and then its height,
/// width and channels as `u32`. Where no path leads to the picture, the second field has its source,
/// and the whole file stands in.
pub struct WithPaths(pub Arc<dyn Decode>, pub Option<Arc<dyn ByteSource>>);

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
        let mut appendix = Vec::new();
        if let Some(files) = &self.1 {
            let options = ReadOptions {
                extra_limit: &|_| 0,
                interrupt: workspace.interrupt,
            };
            files.read(row, &mut appendix, options)?;
        } else if let Some(path) = self.resolved_file(row) {
            appendix = path.into_os_string().into_encoded_bytes();
        }
        let sink = sinks.field(0);
        (self.0).decode(
            row,
            random,
            &mut vec![Appending { sink, appendix }],
            workspace,
        )
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.0.read_ahead(rows);
        // With a hint for each of the two reads, a remote file is downloaded once.
        if let Some(files) = &self.1 {
            files.read_ahead(rows);
        }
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
    appendix: Vec<u8>,
}

impl Sink for Appending<'_> {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        let sides = [0, 1, 2].map(|axis| shape.get(axis).map_or(1, |&side| side as u32));
        let appendix = &mut self.appendix;
        appendix.extend(bytemuck::bytes_of(&sides));
        let length: usize = shape.iter().product();
        let record = self.sink.slot(&[length + appendix.len()])?;
        let (pixels, rest) = record.split_at_mut(length);
        rest.copy_from_slice(appendix);
        Ok(pixels)
    }
}
