//! Changes of colour.

use std::sync::Arc;

use super::Operation;
use crate::error::Result;
use crate::image::Mode;
use crate::image::Mode::{L, Rgb, Rgba};
use crate::image::transform::blend::check_factor;
use crate::image::transform::canvas::Canvas;
use crate::image::transform::form::{Form, require};
use crate::image::transform::{color, histogram, hue};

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
        canvas.convert(L)?;
        canvas.convert(if self.channels == 1 { L } else { Rgb })
    }
}

operation! {
    /// Pillow's `convert`.
    "convert" => Convert {
        mode: Mode,
    }
}

impl Operation for Convert {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb, Rgba])?;
        Form::picture(self.mode).picture_in(&[L, Rgb, Rgba])
    }

    fn channels(&self, _: usize) -> usize {
        self.mode.channels()
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.convert(self.mode)
    }
}

operation! {
    /// Pillow's `point`.
    "point" => Point {
        /// 256 entries for each channel, channel after channel.
        table: Arc<[u8]>,
    }
}

impl Operation for Point {
    fn form(&self, input: Form) -> Result<Form> {
        let (found, needed) = (self.table.len(), 256 * input.mode.channels());
        require(
            found == needed,
            format_args!("the table has {found} entries, and needs {needed}"),
        )?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        let table = Arc::clone(&self.table);
        canvas.map_pixels(move |picture| color::look_up(picture, &table))
    }
}

operation! {
    "adjust_brightness" => Brightness {
        factor: f64,
    }
}

impl Operation for Brightness {
    fn form(&self, input: Form) -> Result<Form> {
        check_factor(self.factor)?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        let factor = self.factor as f32;
        canvas.map_pixels(move |picture| color::brightness(picture, factor))
    }
}

operation! {
    "adjust_contrast" => Contrast {
        factor: f64,
    }
}

impl Operation for Contrast {
    fn form(&self, input: Form) -> Result<Form> {
        check_factor(self.factor)?;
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
        check_factor(self.factor)?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        let factor = self.factor as f32;
        canvas.map_pixels(move |picture| color::saturation(picture, factor))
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
        require(
            self.turn.abs() <= 0.5,
            "the hue factor is not between -0.5 and 0.5",
        )?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        let turn = self.turn;
        canvas.map_pixels(move |picture| hue::shift(picture, turn))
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
        let bits = self.bits;
        canvas.map_pixels(move |picture| color::posterize(picture, bits))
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
        let threshold = self.threshold;
        canvas.map_pixels(move |picture| color::solarize(picture, threshold))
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
    "invert" => Invert {}
}

impl Operation for Invert {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        Solarize { threshold: 0.0 }.apply(canvas)
    }
}

operation! {
    "permute_channels" => PermuteChannels {
        /// For each channel of the result, the one that it is taken from.
        order: Vec<usize>,
    }
}

impl Operation for PermuteChannels {
    fn form(&self, input: Form) -> Result<Form> {
        let channels = input.mode.channels();
        require(
            self.order.len() == channels && self.order.iter().all(|&from| from < channels),
            format_args!("the permutation does not fit {channels} channels"),
        )?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        let order = self.order.clone();
        canvas.map_pixels(move |picture| color::permute(picture, &order))
    }
}
