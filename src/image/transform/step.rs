//! Steps: transforms as the user configured them.

use super::op::{Border, Filter, Sampling};
use super::policy::Policy;
use super::tone::Tone;
use crate::error::{Error, Result};
use crate::image::Size;

/// The bounds of a uniform draw.
pub type Range = [f64; 2];

/// The size that `Resize` aims for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Exact(Size),
    Shorter {
        side: usize,
        max_longer: Option<usize>,
    },
    Longer(usize),
}

/// A random rectangle, by its share of the picture and the logarithm of its aspect ratio.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Area {
    pub scale: Range,
    pub log_ratio: Range,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Resize(Target, Sampling),
    CenterCrop(Size),
    RandomResizedCrop {
        size: Size,
        area: Area,
        ratio: Range,
        sampling: Sampling,
    },
    /// Negative margins crop.
    Pad {
        margins: [i32; 4],
        border: Border,
        fill: Vec<f64>,
    },
    RandomCrop {
        size: Size,
        margins: [i32; 4],
        pad_if_needed: bool,
        border: Border,
        fill: Vec<f64>,
        /// v2 pads once where v1 pads twice, which shows in mirrored borders.
        v2: bool,
    },
    RandomHorizontalFlip(f64),
    RandomVerticalFlip(f64),
    RandomRotation {
        degrees: Range,
        expand: bool,
        center: Option<[f64; 2]>,
        filter: Filter,
        fill: Vec<f64>,
    },
    RandomAffine {
        degrees: Range,
        translate: [f64; 2],
        scale: Range,
        shear: [Range; 2],
        center: Option<[f64; 2]>,
        filter: Filter,
        fill: Vec<f64>,
        v2: bool,
    },
    Grayscale(usize),
    RandomGrayscale(f64),
    /// Brightness, contrast, saturation and hue.
    ColorJitter([Option<Range>; 4]),
    GaussianBlur(Size, Range),
    Augment(Policy),
    /// No `value` stands for noise.
    RandomErasing {
        chance: f64,
        area: Area,
        value: Option<Vec<f64>>,
    },
    RandomApply(f64, Vec<Step>),
    /// Alternatives with their weights.
    RandomChoice(Vec<(f64, Vec<Step>)>),
    /// From a picture to a tensor of the same integers, CHW.
    ToTensor,
    Tone(Tone),
}

impl Target {
    pub fn of(self, from: Size) -> Size {
        let (short, long) = (from.width.min(from.height), from.width.max(from.height));
        let scaled = |length: usize, by: usize, over: usize| {
            (length as f64 * by as f64 / over as f64) as usize
        };
        let (short, long) = match self {
            Self::Exact(exact) => return exact,
            Self::Longer(side) => (scaled(side, short, long), side),
            Self::Shorter { side, max_longer } => match (scaled(side, long, short), max_longer) {
                (long, Some(most)) if long > most => (scaled(most, side, long), most),
                (long, _) => (side, long),
            },
        };
        if from.width <= from.height {
            Size {
                width: short,
                height: long,
            }
        } else {
            Size {
                width: long,
                height: short,
            }
        }
    }
}

/// The size after padding with `margins`, which may be negative.
pub fn padded(size: Size, [left, top, right, bottom]: [i32; 4]) -> Size {
    let grown = |side: usize, before: i32, after: i32| {
        side.saturating_add_signed(before as isize + after as isize)
    };
    Size {
        width: grown(size.width, left, right),
        height: grown(size.height, top, bottom),
    }
}

impl Step {
    /// Whether the step draws nothing and turns a picture into a picture.
    pub(super) fn is_fixed_picture_step(&self) -> bool {
        matches!(
            self,
            Self::Resize(..) | Self::CenterCrop(_) | Self::Pad { .. } | Self::Grayscale(_)
        )
    }

    /// The size of the result, if it is the same for every input of `size`. `None` is any size.
    pub(super) fn size_after(&self, size: Option<Size>) -> Option<Size> {
        let after = |steps: &[Self]| steps.iter().fold(size, |size, step| step.size_after(size));
        match self {
            Self::Resize(Target::Exact(size), _)
            | Self::CenterCrop(size)
            | Self::RandomResizedCrop { size, .. }
            | Self::RandomCrop { size, .. } => Some(*size),
            Self::Resize(target, _) => Some(target.of(size?)),
            Self::Pad { margins, .. } => Some(padded(size?, *margins)),
            Self::RandomRotation { expand: true, .. } => None,
            Self::RandomApply(_, steps) => size.filter(|_| after(steps) == size),
            Self::RandomChoice(choices) => (choices.iter().map(|(_, steps)| after(steps)))
                .reduce(|first, other| first.filter(|_| first == other))?,
            _ => size,
        }
    }

    /// Refuses settings that no input could satisfy, which editing a transform's fields can cause.
    pub fn check(&self) -> Result<()> {
        let require = |holds: bool, rule: &str| {
            if holds {
                Ok(())
            } else {
                Err(Error::Value(rule.into()))
            }
        };
        match self {
            Self::Resize(
                Target::Shorter {
                    side,
                    max_longer: Some(most),
                },
                _,
            ) => require(
                most > side,
                "max_size must be strictly greater than the size of the smaller edge",
            ),
            Self::RandomResizedCrop { ratio, .. } => {
                require(ratio[0] > 0.0 && ratio[1] > 0.0, "ratio must be positive")
            }
            Self::RandomAffine { scale, .. } => require(
                scale[0] > 0.0 && scale[1] > 0.0,
                "scale values should be positive",
            ),
            Self::Grayscale(channels) => require(
                matches!(channels, 1 | 3),
                "num_output_channels should be either 1 or 3",
            ),
            Self::ColorJitter([factors @ .., hue]) => require(
                factors
                    .iter()
                    .flatten()
                    .flatten()
                    .all(|&factor| factor >= 0.0)
                    && hue.iter().flatten().all(|shift| shift.abs() <= 0.5),
                "jitter factors must be non negative, and hue between -0.5 and 0.5",
            ),
            Self::GaussianBlur(kernel, sigma) => require(
                kernel.width % 2 == 1 && kernel.height % 2 == 1 && sigma[0] > 0.0 && sigma[1] > 0.0,
                "kernel_size must be odd, and sigma positive",
            ),
            Self::Augment(policy) => require(
                policy.bins >= 2 && policy.magnitude.is_none_or(|bin| bin < policy.bins),
                "num_magnitude_bins must be at least 2, and greater than magnitude",
            ),
            Self::RandomChoice(choices) => require(
                choices
                    .iter()
                    .all(|(weight, _)| weight.is_finite() && *weight >= 0.0)
                    && choices.iter().any(|(weight, _)| *weight > 0.0),
                "p must be finite, non negative and not all zero",
            ),
            _ => Ok(()),
        }
    }
}
