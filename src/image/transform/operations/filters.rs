//! Blurs and other filters over each pixel's neighbours.

use super::Operation;
use crate::error::{Error, Result};
use crate::image::Mode::{L, Rgb, Rgba};
use crate::image::Size;
use crate::image::transform::blend::check_factor;
use crate::image::transform::canvas::Canvas;
use crate::image::transform::form::{Form, require};
use crate::image::transform::{box_blur, convolve};

operation! {
    "adjust_sharpness" => Sharpness {
        factor: f64,
    }
}

impl Operation for Sharpness {
    fn form(&self, input: Form) -> Result<Form> {
        check_factor(self.factor)?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.redraw(|view| convolve::sharpness(view, self.factor as f32))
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

operation! {
    /// Pillow's `box_blur`.
    "box_blur" => BoxBlur {
        /// Horizontal and vertical.
        radii: [f64; 2],
        passes: usize,
    }
}

impl Operation for BoxBlur {
    fn form(&self, input: Form) -> Result<Form> {
        const MAX_RADIUS: f64 = 1e6;
        const MAX_PASSES: usize = 64;
        require(
            (self.radii.iter()).all(|radius| (0.0..=MAX_RADIUS).contains(radius)),
            format_args!("the radius of a blur must be from 0 to {MAX_RADIUS}"),
        )?;
        require(
            (1..=MAX_PASSES).contains(&self.passes),
            format_args!("the number of passes must be from 1 to {MAX_PASSES}"),
        )?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        let radii = self.radii.map(|radius| radius as f32);
        canvas.redraw(|view| box_blur::blur(view, radii, self.passes))
    }
}

operation! {
    /// Pillow's `gaussian_blur`, which is three box blurs.
    "pillow_gaussian_blur" => PillowGaussianBlur {
        /// The horizontal and the vertical standard deviation.
        radii: [f64; 2],
    }
}

impl PillowGaussianBlur {
    fn boxes(&self) -> BoxBlur {
        let passes = 3;
        let radii = (self.radii).map(|sigma| box_blur::radius_for(sigma as f32, passes).into());
        BoxBlur { radii, passes }
    }
}

impl Operation for PillowGaussianBlur {
    fn form(&self, input: Form) -> Result<Form> {
        self.boxes().form(input)
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        self.boxes().apply(canvas)
    }
}

operation! {
    /// Pillow's `filter` with a kernel of 3×3.
    "filter_3x3" => Filter3x3 {
        /// Row after row, from the bottom up.
        weights: [f64; 9],
        divisor: f64,
        offset: f64,
    }
}

impl Filter3x3 {
    fn kernel(&self) -> [f32; 9] {
        (self.weights).map(|weight| weight as f32 / self.divisor as f32)
    }
}

impl Operation for Filter3x3 {
    fn form(&self, input: Form) -> Result<Form> {
        // Larger numbers could add up to NaN, for which Pillow's result is undefined.
        let moderate = |number: f32| number.abs() <= 1e30;
        require(
            self.kernel().into_iter().all(moderate) && moderate(self.offset as f32),
            "the offset and the divided weights must be numbers from -1e30 to 1e30",
        )?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.redraw(|view| convolve::filter_3x3(view, self.kernel(), self.offset as f32))
    }
}
