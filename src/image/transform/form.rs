//! What flows between steps, and the rules for what the core can run on it.

use std::fmt::Display;

use super::parameters::{Border, Filter};
use super::tone::Dtype;
use crate::error::{Error, Result};
use crate::image::Mode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// The flags are independent facts, not the states of one machine.
#[allow(clippy::struct_excessive_bools)]
pub struct Form {
    pub mode: Mode,
    pub dtype: Dtype,
    pub tensor: bool,
    /// The tensor is written HWC, and not CHW.
    pub interleaved: bool,
    /// The values are no longer the pixels' bytes: a conversion waits for the final pass.
    pub toned: bool,
    /// Some values are not in the pixels at all, but in patches.
    pub patched: bool,
}

pub fn require(holds: bool, otherwise: impl Display) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Value(otherwise.to_string()))
    }
}

impl Form {
    pub fn picture(mode: Mode) -> Self {
        Self {
            mode,
            dtype: Dtype::of(mode),
            tensor: false,
            interleaved: false,
            toned: false,
            patched: false,
        }
    }

    /// The same form, if it is a picture of one of the `modes`.
    pub fn picture_in(self, modes: &[Mode]) -> Result<Self> {
        require(
            !self.tensor,
            "it is native on pictures only, and its input is a tensor",
        )?;
        require(
            modes.contains(&self.mode),
            format_args!("it does not take mode {}", self.mode.name()),
        )?;
        Ok(self)
    }

    pub fn check_channels(self, name: &str, values: &[f64]) -> Result<()> {
        let (count, channels) = (values.len(), self.mode.channels());
        require(
            count == 1 || count == channels,
            format_args!("{name} has {count} values, but the number of channels is {channels}"),
        )
    }

    pub fn resized(self, filter: Filter, antialias: bool) -> Result<Self> {
        let smooth = matches!(filter, Filter::Bilinear | Filter::Bicubic | Filter::Lanczos);
        let on_tensor = if filter.is_nearest() {
            !self.patched
        } else {
            smooth && antialias && !self.toned
        };
        require(
            !self.tensor || on_tensor,
            "tensors are resized natively only as uint8, with antialias",
        )?;
        Ok(self)
    }

    pub fn padded(self, border: Border, fill: &[f64]) -> Result<Self> {
        if border != Border::Constant {
            require(
                !self.patched,
                "it would copy values that an earlier step filled in",
            )?;
            return Ok(self);
        }
        require(
            !(self.interleaved && self.toned),
            "an interleaved tensor cannot be padded or erased after a cast",
        )?;
        self.check_channels("the fill", fill)?;
        let fits = |value: &f64| (0.0..=255.0).contains(value);
        require(
            !self.tensor || self.dtype.is_float() || fill.iter().all(fits),
            "the fill of an integer tensor is not between 0 and 255",
        )?;
        Ok(Self {
            patched: self.toned,
            ..self
        })
    }

    /// After an area is covered with `color`, or with noise.
    pub fn erased(self, color: Option<&[f64]>) -> Result<Self> {
        require(
            self.tensor || self.mode != Mode::I16,
            "it does not take mode I;16",
        )?;
        self.padded(Border::Constant, color.unwrap_or(&[0.0]))
    }

    pub fn warped(self, filter: Filter, fill: &[f64]) -> Result<Self> {
        use Mode::{I16, L, Rgb, Rgba};
        if filter.is_nearest() {
            self.picture_in(&[L, Rgb, Rgba, I16])?;
        } else {
            self.picture_in(&[L, Rgb, Rgba])?;
            require(
                matches!(filter, Filter::Bilinear | Filter::Bicubic),
                "its interpolation must be nearest, bilinear or bicubic",
            )?;
        }
        self.check_channels("the fill", fill)?;
        Ok(self)
    }
}
