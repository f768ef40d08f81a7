//! Finds out what pipelines would read of a picture.

use crate::error::{Error, Result};
use crate::image::{Mode, Orientation, Rect, Size, Source, View};

/// Notes what pipelines ask for, and stops each with an error before it has any pixels to work on.
pub struct Probe {
    size: Size,
    mode: Mode,
    orientation: Orientation,
    /// What it answers to `reduce`.
    reduction: usize,
    /// The offer of the pipeline that is running.
    offer: Option<usize>,
    /// The largest reduction that suits all pipelines so far.
    pub max_reduction: usize,
    /// The least rectangle around all that was read.
    pub region: Option<Rect>,
}

impl Probe {
    pub fn like(source: &dyn Source, reduction: usize) -> Self {
        Self {
            size: source.size(),
            mode: source.mode(),
            orientation: source.orientation(),
            reduction,
            offer: None,
            max_reduction: usize::MAX,
            region: None,
        }
    }
}

impl Source for Probe {
    fn size(&self) -> Size {
        self.size
    }

    fn mode(&self) -> Mode {
        self.mode
    }

    fn orientation(&self) -> Orientation {
        self.orientation
    }

    fn reduce(&mut self, most: usize) -> usize {
        self.offer = Some(most);
        self.reduction
    }

    fn read(&mut self, part: Rect) -> Result<View<'_>> {
        self.max_reduction = self.max_reduction.min(self.offer.take().unwrap_or(1));
        let other = self.region.unwrap_or(part);
        let (x, y) = (part.x.min(other.x), part.y.min(other.y));
        self.region = Some(Rect {
            x,
            y,
            width: (part.x + part.width).max(other.x + other.width) - x,
            height: (part.y + part.height).max(other.y + other.height) - y,
        });
        Err(Error::Runtime(String::new()))
    }
}
