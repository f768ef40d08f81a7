//! What flows between steps, and which steps the core can run on it.

use super::op::{Border, Filter, Sampling};
use super::step::Step;
use super::tone::{Dtype, Tone};
use crate::error::{Error, Result};
use crate::image::Mode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub mode: Mode,
    pub dtype: Dtype,
    pub tensor: bool,
    /// The values are no longer the pixels' bytes: a conversion waits for the final pass.
    pub toned: bool,
    /// Some values are not in the pixels at all, but in patches.
    patched: bool,
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Value(otherwise()))
    }
}

impl Form {
    pub fn picture(mode: Mode) -> Self {
        Self {
            mode,
            dtype: Dtype::of(mode),
            tensor: false,
            toned: false,
            patched: false,
        }
    }

    pub fn after_all(self, steps: &[Step]) -> Result<Self> {
        steps.iter().try_fold(self, Self::after)
    }

    /// The form of the step's result, or why the core cannot run it here.
    fn after(self, step: &Step) -> Result<Self> {
        use Mode::{I16, L, Rgb, Rgba};
        step.check()?;
        match step {
            Step::RandomHorizontalFlip(_) | Step::RandomVerticalFlip(_) => Ok(self),
            Step::Resize(_, sampling) | Step::RandomResizedCrop { sampling, .. } => {
                self.resized(*sampling)
            }
            Step::CenterCrop(_) => self.padded(Border::Constant, &[0.0]),
            Step::Pad { border, fill, .. } | Step::RandomCrop { border, fill, .. } => {
                self.padded(*border, fill)
            }
            Step::RandomErasing { value, .. } => {
                require(self.tensor || self.mode != I16, || {
                    "it does not take mode I;16".into()
                })?;
                self.padded(Border::Constant, value.as_deref().unwrap_or(&[0.0]))
            }
            Step::RandomRotation { filter, fill, .. } | Step::RandomAffine { filter, fill, .. } => {
                let modes: &[Mode] = if filter.is_nearest() {
                    &[L, Rgb, Rgba, I16]
                } else {
                    &[L, Rgb, Rgba]
                };
                self.picture_in(modes)?.warped(*filter, fill)
            }
            Step::Augment(policy) => self
                .picture_in(&[L, Rgb])?
                .warped(policy.filter, &policy.fill),
            Step::Grayscale(channels) => {
                self.picture_in(&[L, Rgb, Rgba])?;
                Ok(Self::picture(if *channels == 1 { L } else { Rgb }))
            }
            Step::RandomGrayscale(_) => self.picture_in(&[L, Rgb]),
            Step::ColorJitter(_) | Step::GaussianBlur(..) => self.picture_in(&[L, Rgb, Rgba]),
            Step::RandomApply(_, steps) => self.branch(steps),
            Step::RandomChoice(choices) => choices
                .iter()
                .try_fold(self, |form, (_, steps)| form.branch(steps)),
            Step::ToTensor => {
                require(!self.tensor, || "its input is a tensor already".into())?;
                Ok(Self {
                    tensor: true,
                    toned: self.mode == I16,
                    ..self
                })
            }
            Step::Tone(tone) => self.toned(tone),
        }
    }

    fn picture_in(self, modes: &[Mode]) -> Result<Self> {
        require(!self.tensor, || {
            "it is native on pictures only, and its input is a tensor".into()
        })?;
        require(modes.contains(&self.mode), || {
            format!("it does not take mode {}", self.mode.name())
        })?;
        Ok(self)
    }

    fn check_channels(self, name: &str, values: &[f64]) -> Result<()> {
        let (count, channels) = (values.len(), self.mode.channels());
        require(count == 1 || count == channels, || {
            format!("{name} has {count} values, but the number of channels is {channels}")
        })
    }

    fn resized(self, Sampling { filter, antialias }: Sampling) -> Result<Self> {
        let smooth = matches!(filter, Filter::Bilinear | Filter::Bicubic | Filter::Lanczos);
        let on_tensor = if filter.is_nearest() {
            !self.patched
        } else {
            smooth && antialias && !self.toned
        };
        require(!self.tensor || on_tensor, || {
            "tensors are resized natively only as uint8, with antialias".into()
        })?;
        Ok(self)
    }

    fn padded(self, border: Border, fill: &[f64]) -> Result<Self> {
        if border != Border::Constant {
            require(!self.patched, || {
                "it would copy values that an earlier step filled in".into()
            })?;
            return Ok(self);
        }
        self.check_channels("the fill", fill)?;
        let fits = |value: &f64| (0.0..=255.0).contains(value);
        require(
            !self.tensor || self.dtype.is_float() || fill.iter().all(fits),
            || "the fill of an integer tensor is not between 0 and 255".into(),
        )?;
        Ok(Self {
            patched: self.toned,
            ..self
        })
    }

    fn warped(self, filter: Filter, fill: &[f64]) -> Result<Self> {
        require(
            filter.is_nearest() || matches!(filter, Filter::Bilinear | Filter::Bicubic),
            || "its interpolation must be nearest, bilinear or bicubic".into(),
        )?;
        self.check_channels("the fill", fill)?;
        Ok(self)
    }

    fn branch(self, steps: &[Step]) -> Result<Self> {
        let after = self.after_all(steps)?;
        let converts = |step: &Step| matches!(step, Step::ToTensor | Step::Tone(_));
        require(
            after.mode == self.mode && !steps.iter().any(converts),
            || "it changes the channels or the dtype of only some samples".into(),
        )?;
        Ok(after)
    }

    fn toned(self, tone: &Tone) -> Result<Self> {
        require(self.tensor, || {
            "it needs a tensor, and its input is a picture".into()
        })?;
        match tone {
            Tone::Cast(dtype, _) if *dtype == self.dtype => Ok(self),
            Tone::Cast(dtype, scaling) => {
                require(self.dtype.casts_to(*dtype, *scaling), || {
                    format!(
                        "the change from {} to {} is not native",
                        self.dtype.name(),
                        dtype.name()
                    )
                })?;
                Ok(Self {
                    dtype: *dtype,
                    toned: true,
                    ..self
                })
            }
            Tone::Normalize { mean, std } => {
                require(self.dtype.is_float(), || {
                    format!("it needs floats, not {}", self.dtype.name())
                })?;
                self.check_channels("mean", mean)?;
                self.check_channels("std", std)?;
                require(
                    std.iter().all(|&value| self.dtype.round(value) != 0.0),
                    || "std is zero".into(),
                )?;
                Ok(self)
            }
        }
    }
}
