//! Operations: changes to one image whose parameters are all fixed.
//!
//! Steps draw them, and Python may also list them itself. Each has the name and the leading
//! arguments of the function of torchvision that does the same, unless it names a call of Pillow's.
//! To add one, declare it with `operation!`, implement `Operation`, and name it in `parse`.

mod color;
mod conversion;
mod filters;
mod geometry;
mod mix;
mod warps;

use std::fmt::Debug;

pub use color::*;
pub use conversion::*;
pub use filters::*;
pub use geometry::*;
pub use mix::*;
pub use warps::*;

use super::annotations::Motion;
use super::canvas::Canvas;
use super::form::Form;
use super::tone::Tone;
use super::value::{ToValue, Value};
use crate::error::{Error, Result};
use crate::image::Size;

pub trait Operation: ToValue + Debug + Send + Sync {
    /// The form of the result, or why the core cannot run the operation on `input`.
    fn form(&self, input: Form) -> Result<Form>;

    /// The size of the result, or why the operation does not fit an image of this size.
    fn size(&self, input: Size) -> Result<Size> {
        Ok(input)
    }

    /// The number of channels of the result.
    fn channels(&self, input: usize) -> usize {
        input
    }

    /// The change of values that the operation leaves to the final pass.
    fn tone(&self) -> Option<Tone> {
        None
    }

    /// How it moves the pixels of an image of this size, for masks, boxes and key points to follow.
    fn motion(&self, _input: Size) -> Result<Option<Motion>> {
        Ok(None)
    }

    /// Runs only after `form` and `size` have agreed.
    fn apply(&self, canvas: &mut Canvas) -> Result<()>;
}

pub fn parse(name: &str, arguments: &[Value]) -> Result<Box<dyn Operation>> {
    macro_rules! one_of {
        ($($kind:ident,)+) => {
            match name {
                $($kind::NAME => Ok(Box::new($kind::from_arguments(arguments)?)),)+
                _ => Err(Error::Value(format!("the core has no operation {name:?}"))),
            }
        };
    }
    one_of! {
        Affine,
        AutoContrast,
        Blur,
        BoxBlur,
        Brightness,
        Cast,
        Contrast,
        Convert,
        Crop,
        Equalize,
        Erase,
        Filter3x3,
        Grayscale,
        HorizontalFlip,
        Hue,
        Invert,
        Normalize,
        Pad,
        PermuteChannels,
        Perspective,
        PillowGaussianBlur,
        Point,
        Posterize,
        Resize,
        ResizeBox,
        Rotate,
        Saturation,
        Sharpness,
        Solarize,
        ToTensor,
        ToTensorInterleaved,
        TransformAffine,
        Transpose,
        VerticalFlip,
    }
}
