//! Drawing without pixels, for images that NumPy or Pillow will transform.

use super::annotations::{self, Annotations};
use super::operations::Operation;
use super::picture::check_size;
use super::steps::{Step, Target};
use super::value::Value;
use crate::error::Result;
use crate::image::Size;
use crate::sample::Stream;

struct Recording {
    size: Size,
    channels: usize,
    operations: Vec<Value>,
}

impl Target for Recording {
    fn size(&self) -> Size {
        self.size
    }

    fn channels(&self) -> usize {
        self.channels
    }

    fn apply(&mut self, operation: &dyn Operation) -> Result<()> {
        self.size = operation.size(self.size)?;
        self.channels = operation.channels(self.channels);
        self.operations.push(operation.to_value());
        Ok(())
    }
}

/// The operations that `step` draws for an image of this size and number of channels.
pub fn record(
    step: &dyn Step,
    size: Size,
    channels: usize,
    random: &mut Stream,
) -> Result<Vec<Value>> {
    record_annotated(step, size, channels, None, random)
}

/// As `record`, with the image's annotations following the operations.
pub fn record_annotated(
    step: &dyn Step,
    size: Size,
    channels: usize,
    annotations: Option<&mut Annotations>,
    random: &mut Stream,
) -> Result<Vec<Value>> {
    let mut recording = Recording {
        size: check_size(size)?,
        channels,
        operations: Vec::new(),
    };
    annotations::draw(step, &mut recording, annotations, random)?;
    Ok(recording.operations)
}
