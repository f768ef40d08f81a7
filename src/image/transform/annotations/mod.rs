//! Masks, boxes and key points, which follow the geometry of a picture's operations with the
//! results of torchvision's v2.
//!
//! Boxes and points move as each operation is drawn, since later steps may look at them. For masks
//! the motions are only listed, and are applied once the picture is done.

mod coordinates;
mod mask;
mod projection;

pub use coordinates::{Coordinates, Meaning, Precision};
pub use mask::Mask;
pub use projection::Projection;

use super::operations::Operation;
use super::parameters::{Border, Margins};
use super::steps::{Step, Target};
use crate::error::{Error, Result};
use crate::image::{Rect, Size};
use crate::sample::Stream;

/// How an operation moves the pixels of a picture.
#[derive(Clone, Copy)]
pub enum Motion {
    Crop(Rect),
    /// With `centered`, a mask takes the pixel under each new one's middle, and not its corner.
    Resize {
        centered: bool,
    },
    Pad(Margins, Border),
    /// Along x, which is axis 0, or along y.
    Flip {
        axis: usize,
    },
    Warp(Projection),
}

settings! {
    /// Where a step treats masks in its own way.
    MaskOptions {
        /// In place of each mask's own fill.
        fill: Option<i64>,
        /// Whether resizing is never `centered`.
        from_corner: bool,
    }
}

/// A motion as masks are to follow it.
#[derive(Clone, Copy)]
struct MaskMotion {
    motion: Motion,
    to: Size,
    fill: Option<i64>,
}

/// The annotations of one sample.
#[derive(Clone)]
pub struct Annotations {
    /// Boxes, key points, and the row numbers of labels that steps may drop.
    pub lists: Vec<Coordinates>,
    pub mask_options: Option<MaskOptions>,
    original_size: Option<Size>,
    motions: Vec<MaskMotion>,
}

impl Annotations {
    pub fn new(lists: Vec<Coordinates>) -> Self {
        Self {
            lists,
            mask_options: None,
            original_size: None,
            motions: Vec::new(),
        }
    }

    /// The size of the picture before any step, once steps have been drawn.
    pub fn original_size(&self) -> Option<Size> {
        self.original_size
    }

    pub fn list(&mut self, number: usize) -> Result<&mut Coordinates> {
        (self.lists.iter_mut().find(|list| list.number == number))
            .ok_or_else(|| Error::Value(format!("the sample has no annotation {number}")))
    }

    fn follow(&mut self, mut motion: Motion, from: Size, to: Size) -> Result<()> {
        for list in &mut self.lists {
            list.follow(&motion, from, to)?;
        }
        let options = self.mask_options.as_ref();
        if let Motion::Resize { centered } = &mut motion {
            *centered &= !options.is_some_and(|options| options.from_corner);
        }
        let fill = options.and_then(|options| options.fill);
        self.motions.push(MaskMotion { motion, to, fill });
        Ok(())
    }
}

/// Draws `step` for `picture`, and has its annotations follow each operation, if it has any.
pub fn draw(
    step: &dyn Step,
    picture: &mut dyn Target,
    annotations: Option<&mut Annotations>,
    random: &mut Stream,
) -> Result<()> {
    let Some(annotations) = annotations else {
        return step.draw(picture, random);
    };
    annotations.original_size.get_or_insert(picture.size());
    let mut both = AnnotatedPicture {
        picture,
        annotations,
    };
    step.draw(&mut both, random)
}

struct AnnotatedPicture<'a> {
    picture: &'a mut dyn Target,
    annotations: &'a mut Annotations,
}

impl Target for AnnotatedPicture<'_> {
    fn size(&self) -> Size {
        self.picture.size()
    }

    fn channels(&self) -> usize {
        self.picture.channels()
    }

    fn apply(&mut self, operation: &dyn Operation) -> Result<()> {
        let from = self.size();
        self.picture.apply(operation)?;
        match operation.motion(from)? {
            Some(motion) => self.annotations.follow(motion, from, self.picture.size()),
            None => Ok(()),
        }
    }

    fn annotations(&mut self) -> Option<&mut Annotations> {
        Some(self.annotations)
    }
}
