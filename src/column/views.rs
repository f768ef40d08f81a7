//! Several views of each picture, each in a field of its own, from one read and one decode.

use std::path::PathBuf;

use super::{Decode, FieldSinks, HeapSink, Pictures, Workspace};
use crate::error::Result;
use crate::image::transform::{Pipeline, SharedPixels, Sink};
use crate::image::{Mode, Size, Source, View};
use crate::sample::Stream;

pub struct Views {
    /// The pictures after the steps that all views share. A cache holds their results.
    pub shared: Pictures,
    pub views: Vec<Pipeline>,
}

impl Decode for Views {
    fn count(&self) -> usize {
        self.shared.count()
    }

    fn field_count(&self) -> usize {
        self.views.len()
    }

    fn item_size(&self, field: usize) -> usize {
        self.views[field].item_size()
    }

    fn fixed_shape(&self, field: usize) -> Option<Vec<usize>> {
        self.views[field].fixed_shape_after(self.shared.pipeline())
    }

    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sinks: &mut dyn FieldSinks,
        workspace: Workspace<'_>,
    ) -> Result<()> {
        let mut each = vec![EachView {
            views: &self.views,
            sinks,
            shared: HeapSink::for_fields(&self.shared).swap_remove(0),
            is_written: false,
        }];
        self.shared.decode(row, random, &mut each, workspace)?;
        let mode = self.shared.pipeline().output_mode();
        each.swap_remove(0).finish(mode, random)
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.shared.read_ahead(rows);
    }

    fn recipe(&self) -> Option<u64> {
        self.shared.recipe()
    }

    fn file(&self, row: usize) -> Option<PathBuf> {
        self.shared.file(row)
    }

    fn resolved_file(&self, row: usize) -> Option<PathBuf> {
        self.shared.resolved_file(row)
    }
}

/// Receives the shared picture, and runs the views on it.
struct EachView<'a> {
    views: &'a [Pipeline],
    sinks: &'a mut dyn FieldSinks,
    /// The result of the shared steps, if there are any left to run.
    shared: HeapSink,
    is_written: bool,
}

impl EachView<'_> {
    fn finish(self, mode: Mode, random: &mut Stream) -> Result<()> {
        if self.is_written {
            return Ok(());
        }
        let block = self.shared.into_block()?;
        let (height, width) = (block.shape[0], block.shape[1]);
        let mut picture = View::packed(&block.buffer, Size { width, height }, mode);
        write(self.views, &mut picture, random, self.sinks)
    }
}

impl Sink for EachView<'_> {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        self.shared.slot(shape)
    }

    fn take_source(&mut self, picture: &mut dyn Source, random: &mut Stream) -> Option<Result<()>> {
        self.is_written = true;
        Some(write(self.views, picture, random, self.sinks))
    }
}

fn write(
    views: &[Pipeline],
    picture: &mut dyn Source,
    random: &mut Stream,
    sinks: &mut dyn FieldSinks,
) -> Result<()> {
    let mut pixels = SharedPixels::read(picture, views, random)?;
    (views.iter().enumerate())
        .try_for_each(|(number, view)| pixels.run(number, view, sinks.field(number)))
}
