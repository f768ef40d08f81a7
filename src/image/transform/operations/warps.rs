//! Rotations, other affine maps and perspective. Angles are in degrees, and a center is (x, y).

use super::Operation;
use crate::error::Result;
use crate::image::Mode::{L, Rgb, Rgba};
use crate::image::Size;
use crate::image::transform::annotations::Motion;
use crate::image::transform::canvas::Canvas;
use crate::image::transform::form::{Form, require};
use crate::image::transform::parameters::{Color, Filter};
use crate::image::transform::picture::check_size;
use crate::image::transform::warp::Warp;

operation! {
    "affine" => Affine {
        angle: f64,
        translate: [f64; 2],
        scale: f64,
        shear: [f64; 2],
        filter: Filter,
        fill: Color,
        center: Option<[f64; 2]>,
        /// torchvision's v2 works the matrix out in another order, which moves a rare pixel.
        v2: bool,
    }
}

impl Operation for Affine {
    fn form(&self, input: Form) -> Result<Form> {
        input.warped(self.filter, &self.fill)
    }

    fn motion(&self, input: Size) -> Result<Option<Motion>> {
        Ok(Some(Warp::affine(input, self).motion(false)))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.redraw(|view| Warp::affine(view.size, self).apply(view, self.filter, &self.fill))
    }
}

operation! {
    "rotate" => Rotate {
        angle: f64,
        filter: Filter,
        expand: bool,
        center: Option<[f64; 2]>,
        fill: Color,
    }
}

impl Rotate {
    fn warp(&self, size: Size) -> Result<Warp> {
        Warp::rotation(size, self.angle, self.expand, self.center)
    }
}

impl Operation for Rotate {
    fn form(&self, input: Form) -> Result<Form> {
        input.warped(self.filter, &self.fill)
    }

    fn size(&self, input: Size) -> Result<Size> {
        Ok(if self.expand {
            self.warp(input)?.size
        } else {
            input
        })
    }

    fn motion(&self, input: Size) -> Result<Option<Motion>> {
        // About another point than the middle, v2's boxes and points would leave their pixels.
        let expands = self.expand && self.center.is_none();
        Ok(Some(self.warp(input)?.motion(expands)))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.redraw(|view| self.warp(view.size)?.apply(view, self.filter, &self.fill))
    }
}

operation! {
    /// Pillow's `transform` with `AFFINE`.
    "transform_affine" => TransformAffine {
        size: Size,
        /// The output at (x, y) is the input at (a x + b y + c, d x + e y + f).
        coefficients: [f64; 6],
        filter: Filter,
        fill: Color,
    }
}

impl Operation for TransformAffine {
    fn form(&self, input: Form) -> Result<Form> {
        // Larger numbers could add up to NaN, for which Pillow's result is undefined.
        require(
            self.coefficients.iter().all(|number| number.abs() <= 1e100),
            "the coefficients must be numbers from -1e100 to 1e100",
        )?;
        (input.picture_in(&[L, Rgb, Rgba])?).warped(self.filter, &self.fill)
    }

    fn size(&self, _: Size) -> Result<Size> {
        check_size(self.size)
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        let warp = Warp::new(self.size, self.coefficients);
        canvas.redraw(|view| warp.apply(view, self.filter, &self.fill))
    }
}

operation! {
    /// Pillow's `transform` with `PERSPECTIVE`, to the same size.
    "perspective" => Perspective {
        /// As for `TransformAffine`, with both results divided by g x + h y + 1.
        coefficients: [f64; 8],
        filter: Filter,
        fill: Color,
    }
}

impl Operation for Perspective {
    fn form(&self, input: Form) -> Result<Form> {
        input.warped(self.filter, &self.fill)
    }

    fn motion(&self, input: Size) -> Result<Option<Motion>> {
        Ok(Some(
            Warp::perspective(input, self.coefficients).motion(false),
        ))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.redraw(|view| {
            Warp::perspective(view.size, self.coefficients).apply(view, self.filter, &self.fill)
        })
    }
}
