//! Changes of colour and sharpness.

use super::Operation;
use crate::error::{Error, Result};
use crate::image::Mode::{L, Rgb, Rgba};
use crate::image::Size;
use crate::image::transform::canvas::Canvas;
use crate::image::transform::form::{Form, require};
use crate::image::transform::{color, convolve, histogram, hue};

operation! {
    "rgb_to_grayscale" => Grayscale {
        channels: usize,
    }
}

impl Operation for Grayscale {
    fn form(&self, input: Form) -> Result<Form> {
        require(
            matches!(self.channels, 1 | 3),
            "gray has either 1 or 3 channels",
        )?;
        input.picture_in(&[L, Rgb, Rgba])?;
        Ok(Form::picture(if self.channels == 1 { L } else { Rgb }))
    }

    fn channels(&self, _: usize) -> usize {
        self.channels
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.redraw(|view| color::grayscale(view, self.channels))
    }
}

operation! {
    "adjust_brightness" => Brightness {
        factor: f64,
    }
}

impl Operation for Brightness {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.edit(|picture| color::brightness(picture, self.factor as f32))
    }
}

operation! {
    "adjust_contrast" => Contrast {
        factor: f64,
    }
}

impl Operation for Contrast {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.edit(|picture| color::contrast(picture, self.factor as f32))
    }
}

operation! {
    "adjust_saturation" => Saturation {
        factor: f64,
    }
}

impl Operation for Saturation {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.edit(|picture| color::saturation(picture, self.factor as f32))
    }
}

operation! {
    /// Turns the hue by a share of the circle.
    "adjust_hue" => Hue {
        turn: f64,
    }
}

impl Operation for Hue {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.edit(|picture| hue::shift(picture, self.turn))
    }
}

operation! {
    "adjust_sharpness" => Sharpness {
        factor: f64,
    }
}

impl Operation for Sharpness {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.redraw(|view| convolve::sharpness(view, self.factor as f32))
    }
}

operation! {
    "posterize" => Posterize {
        bits: u8,
    }
}

impl Operation for Posterize {
    fn form(&self, input: Form) -> Result<Form> {
        require(self.bits <= 8, "bits should be at most 8")?;
        input.picture_in(&[L, Rgb])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.edit(|picture| color::posterize(picture, self.bits))
    }
}

operation! {
    /// Inverts the values from `threshold` up, on a scale to 255.
    "solarize" => Solarize {
        threshold: f64,
    }
}

impl Operation for Solarize {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        if self.threshold > 255.0 {
            return Ok(());
        }
        canvas.edit(|picture| color::solarize(picture, self.threshold))
    }
}

operation! {
    "autocontrast" => AutoContrast {}
}

impl Operation for AutoContrast {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.edit(histogram::autocontrast)
    }
}

operation! {
    "equalize" => Equalize {}
}

impl Operation for Equalize {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.edit(histogram::equalize)
    }
}

operation! {
    "gaussian_blur" => Blur {
        /// Width and height.
        kernel: [usize; 2],
        sigma: f64,
    }
}

impl Blur {
    pub fn check(&self) -> Result<()> {
        require(
            self.kernel.iter().all(|side| side % 2 == 1) && self.sigma > 0.0,
            "kernel_size must be odd, and sigma positive",
        )
    }
}

impl Operation for Blur {
    fn form(&self, input: Form) -> Result<Form> {
        self.check()?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn size(&self, input: Size) -> Result<Size> {
        let [width, height] = self.kernel;
        if width / 2 < input.width && height / 2 < input.height {
            return Ok(input);
        }
        Err(Error::Value(format!(
            "kernel_size ({width}, {height}) is too large for an image of height {} and width {}",
            input.height, input.width
        )))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        let [width, height] = self.kernel;
        canvas.redraw(|view| convolve::blur(view, Size { width, height }, self.sigma))
    }
}
