//! Transforms with the results of torchvision.
//!
//! A `Pipeline` is a list of `Step`s. For each picture a step draws its parameters and becomes
//! `Operation`s, which a `Canvas` applies as late as it can. Pixels stay interleaved integers
//! throughout: dtype changes and normalising are folded into the one pass that writes the output.

/// Calls a function that is generic over the bytes of a pixel.
macro_rules! for_pixel_bytes {
    ($mode:expr, $function:ident($($argument:expr),*)) => {
        match $mode.pixel_bytes() {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            3 => $function::<3>($($argument),*),
            _ => $function::<4>($($argument),*),
        }
    };
}

#[macro_use]
mod value;

mod alpha;
pub mod annotations;
mod blend;
mod box_blur;
mod canvas;
mod color;
mod convolve;
mod form;
mod histogram;
mod hue;
mod operations;
mod output;
mod pad;
mod parameters;
mod patch;
mod picture;
mod pillow;
mod pipeline;
mod pixel_map;
mod probe;
mod recording;
mod resize;
mod steps;
mod tensor_color;
#[cfg(test)]
mod tests;
mod tone;
mod transpose;
mod views;
mod warp;

use crate::runtime::simd;
pub(super) use color::luma;
pub use histogram::histogram;
pub use picture::check_size;
pub use pillow::Pillow;
pub use pipeline::{Pipeline, Sink};
pub use recording::{record, record_annotated};
pub use simd::vectorised;
pub use steps::{Step, Steps};
pub use tone::Dtype;
pub use value::{FromValue, Value};
pub use views::SharedPixels;
