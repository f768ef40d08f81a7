//! Steps: transforms as the user configured them, which draw operations for each image with
//! torchvision's distributions.
//!
//! To add one, write a module that declares it with `settings!`, under the name of its Python
//! class, and implements `Step`. Then name it in `parse`.

mod annotation_steps;
mod aug_mix;
mod auto_augment;
mod center_crop;
mod color_jitter;
mod containers;
mod draws;
mod gaussian_blur;
mod grayscale;
mod pad;
mod placed_crop;
mod policies;
mod random_adjustments;
mod random_affine;
mod random_crop;
mod random_erasing;
mod random_flip;
mod random_iou_crop;
mod random_perspective;
mod random_photometric_distort;
mod random_resized_crop;
mod random_rotation;
mod random_scale;
mod random_solarize;
mod random_zoom_out;
mod resize;

use std::fmt::Debug;
use std::sync::Arc;

use super::annotations::Annotations;
use super::form::Form;
use super::operations::{self, Operation};
use super::tone::Tone;
use super::value::{FromValue, Value};
use crate::error::{Error, Result};
use crate::image::Size;
use crate::sample::Stream;

/// What a step needs from the rest of the core.
mod prelude {
    pub(super) use super::super::form::{Form, require};
    pub(super) use super::super::operations as ops;
    pub(super) use super::super::parameters::{Border, Color, Filter};
    pub(super) use super::draws::{Range, within};
    pub(super) use super::{Step, Target};
    pub(super) use crate::error::Result;
    pub(super) use crate::image::{Mode, Size};
    pub(super) use crate::sample::Stream;
}

fn parse(name: &str, settings: &Value) -> Result<Arc<dyn Step>> {
    macro_rules! one_of {
        ($($module:ident::$kind:ident,)+) => {
            match name {
                $(stringify!($kind) => Ok(Arc::new(settings.parse::<$module::$kind>()?)),)+
                _ => Err(Error::Value(format!("the core has no step {name:?}"))),
            }
        };
    }
    one_of! {
        annotation_steps::EditCoordinates,
        annotation_steps::Sanitize,
        annotation_steps::WithMaskOptions,
        aug_mix::AugMix,
        auto_augment::AutoAugment,
        center_crop::CenterCrop,
        color_jitter::ColorJitter,
        containers::RandomApply,
        containers::RandomChoice,
        containers::RandomOrder,
        gaussian_blur::GaussianBlur,
        grayscale::Grayscale,
        grayscale::RandomGrayscale,
        pad::Pad,
        placed_crop::PlacedCrop,
        policies::RandAugment,
        policies::TrivialAugmentWide,
        random_adjustments::RandomAdjustSharpness,
        random_adjustments::RandomAutocontrast,
        random_adjustments::RandomEqualize,
        random_adjustments::RandomInvert,
        random_adjustments::RandomPosterize,
        random_affine::RandomAffine,
        random_crop::RandomCrop,
        random_erasing::RandomErasing,
        random_flip::RandomHorizontalFlip,
        random_flip::RandomVerticalFlip,
        random_iou_crop::RandomIoUCrop,
        random_perspective::RandomPerspective,
        random_photometric_distort::RandomPhotometricDistort,
        random_resized_crop::RandomResizedCrop,
        random_rotation::RandomRotation,
        random_scale::RandomShortestSize,
        random_scale::ScaleJitter,
        random_solarize::RandomSolarize,
        random_zoom_out::RandomZoomOut,
        resize::Resize,
    }
}

pub trait Step: Debug + Send + Sync {
    /// Refuses settings that no input could satisfy, which editing a transform's fields can cause.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The form of the result, or why the core cannot run the step on `input`. It must cover every
    /// operation that the step may draw, since those are not asked.
    fn form(&self, input: Form) -> Result<Form>;

    /// The size of the result, if it is the same for every input of this size. `None` is any size.
    fn size(&self, input: Option<Size>) -> Option<Size> {
        input
    }

    /// False promises that `draw` leaves its stream alone, so that the result may be cached.
    fn is_random(&self) -> bool {
        true
    }

    /// The change of values that the step leaves to the final pass.
    fn tone(&self) -> Option<Tone> {
        None
    }

    /// Draws the operations for one image, and applies them to it.
    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()>;
}

pub type Steps = Vec<Arc<dyn Step>>;

/// What drawn operations are applied to. Its size and channels follow them.
pub trait Target {
    fn size(&self) -> Size;
    fn channels(&self) -> usize;
    fn apply(&mut self, operation: &dyn Operation) -> Result<()>;

    /// The masks, boxes and key points that follow the operations, if the picture has any.
    fn annotations(&mut self) -> Option<&mut Annotations> {
        None
    }
}

/// A step is its name and a record of its settings. Any operation is a step too.
impl FromValue for Arc<dyn Step> {
    fn from_value(value: &Value) -> Result<Self> {
        let items = if let Value::List(items) = value {
            &items[..]
        } else {
            &[]
        };
        let step: Self = match items {
            [Value::Text(name), settings @ Value::Record(_)] => parse(name, settings)?,
            [Value::Text(name), arguments @ ..] => Arc::new(operations::parse(name, arguments)?),
            _ => return Err(value.mismatch("a name, followed by settings or arguments")),
        };
        step.check().map(|()| step)
    }
}

impl Step for Box<dyn Operation> {
    fn form(&self, input: Form) -> Result<Form> {
        (**self).form(input)
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        (**self).size(input?).ok()
    }

    fn is_random(&self) -> bool {
        false
    }

    fn tone(&self) -> Option<Tone> {
        (**self).tone()
    }

    fn draw(&self, image: &mut dyn Target, _: &mut Stream) -> Result<()> {
        image.apply(&**self)
    }
}

/// Steps that run one after the other.
impl Step for Steps {
    fn form(&self, input: Form) -> Result<Form> {
        self.iter().try_fold(input, |form, step| step.form(form))
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        // An impossible size is reported by `draw`, and must not reach an allocation.
        let possible = |size: &Size| super::check_size(*size).is_ok();
        (self.iter()).fold(input, |size, step| step.size(size).filter(possible))
    }

    fn is_random(&self) -> bool {
        self.iter().any(|step| step.is_random())
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        self.iter().try_for_each(|step| step.draw(image, random))
    }
}
