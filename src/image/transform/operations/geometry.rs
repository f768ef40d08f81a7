//! Crops, resizes, pads, flips, transposes and erasing.

use super::Operation;
use crate::error::{Error, Result};
use crate::image::Mode::{I16, L, Rgb, Rgba};
use crate::image::transform::annotations::Motion;
use crate::image::transform::canvas::Canvas;
use crate::image::transform::form::{Form, require};
use crate::image::transform::parameters::{Border, Color, Filter, Margins, Paint};
use crate::image::transform::picture::{Flips, check_size};
use crate::image::transform::resize::Bounds;
use crate::image::transform::transpose::transposed;
use crate::image::{Rect, Size};

operation! {
    /// Keeps a rectangle that lies inside the image.
    "crop" => Crop {
        top: usize,
        left: usize,
        height: usize,
        width: usize,
    }
}

impl Crop {
    pub fn of(top: usize, left: usize, Size { width, height }: Size) -> Self {
        Self {
            top,
            left,
            height,
            width,
        }
    }

    fn rect(&self) -> Rect {
        Rect {
            x: self.left,
            y: self.top,
            width: self.width,
            height: self.height,
        }
    }

    fn check_inside(&self, size: Size) -> Result<()> {
        let Self {
            top,
            left,
            height,
            width,
        } = *self;
        if left.saturating_add(width) <= size.width && top.saturating_add(height) <= size.height {
            return Ok(());
        }
        Err(Error::Value(format!(
            "a rectangle of size ({height}, {width}) at ({top}, {left}) reaches outside an image \
             of size ({}, {})",
            size.height, size.width
        )))
    }
}

impl Operation for Crop {
    fn form(&self, input: Form) -> Result<Form> {
        Ok(input)
    }

    fn size(&self, input: Size) -> Result<Size> {
        self.check_inside(input)?;
        check_size(self.rect().size())
    }

    fn motion(&self, _: Size) -> Result<Option<Motion>> {
        Ok(Some(Motion::Crop(self.rect())))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.crop(self.rect())
    }
}

operation! {
    "resize" => Resize {
        size: Size,
        filter: Filter,
        /// Matters on tensors only: pictures are always antialiased.
        antialias: bool,
    }
}

impl Operation for Resize {
    fn form(&self, input: Form) -> Result<Form> {
        input.resized(self.filter, self.antialias)
    }

    fn size(&self, _: Size) -> Result<Size> {
        check_size(self.size)
    }

    fn motion(&self, _: Size) -> Result<Option<Motion>> {
        let centered = self.filter == Filter::NearestExact;
        Ok(Some(Motion::Resize { centered }))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.resize(self.size, self.filter)
    }
}

operation! {
    /// Pillow's `resize` with a box.
    "resize_box" => ResizeBox {
        size: Size,
        filter: Filter,
        /// Left, top, right and bottom.
        edges: [f64; 4],
    }
}

impl ResizeBox {
    /// Pillow rounds the box to single precision first.
    fn bounds(&self) -> Bounds {
        let [left, top, right, bottom] = self.edges.map(|edge| edge as f32);
        [[left, right], [top, bottom]]
    }
}

impl Operation for ResizeBox {
    fn form(&self, input: Form) -> Result<Form> {
        require(
            (self.bounds().iter()).all(|&[start, end]| 0.0 <= start && start < end),
            "the box must not be empty or start below zero",
        )?;
        input.picture_in(&[L, Rgb, Rgba])
    }

    fn size(&self, Size { width, height }: Size) -> Result<Size> {
        let [[_, right], [_, bottom]] = self.bounds();
        require(
            right <= width as f32 && bottom <= height as f32,
            format_args!(
                "the box {:?} reaches outside an image of size ({height}, {width})",
                self.edges
            ),
        )?;
        check_size(self.size)
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.resize_box(self.size, self.filter, self.bounds())
    }
}

operation! {
    "pad" => Pad {
        margins: Margins,
        fill: Color,
        border: Border,
    }
}

impl Operation for Pad {
    fn form(&self, input: Form) -> Result<Form> {
        input.padded(self.border, &self.fill)
    }

    fn size(&self, input: Size) -> Result<Size> {
        let [left, top, right, bottom] = self.margins;
        check_size(Size {
            width: input.width.saturating_add(left).saturating_add(right),
            height: input.height.saturating_add(top).saturating_add(bottom),
        })
    }

    fn motion(&self, _: Size) -> Result<Option<Motion>> {
        Ok(Some(Motion::Pad(self.margins, self.border)))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.pad(self.margins, self.border, &self.fill)
    }
}

operation! {
    "hflip" => HorizontalFlip {}
}

impl Operation for HorizontalFlip {
    fn form(&self, input: Form) -> Result<Form> {
        Ok(input)
    }

    fn motion(&self, _: Size) -> Result<Option<Motion>> {
        Ok(Some(Motion::Flip { axis: 0 }))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.flip(Flips {
            horizontal: true,
            vertical: false,
        });
        Ok(())
    }
}

operation! {
    "vflip" => VerticalFlip {}
}

impl Operation for VerticalFlip {
    fn form(&self, input: Form) -> Result<Form> {
        Ok(input)
    }

    fn motion(&self, _: Size) -> Result<Option<Motion>> {
        Ok(Some(Motion::Flip { axis: 1 }))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.flip(Flips {
            horizontal: false,
            vertical: true,
        });
        Ok(())
    }
}

operation! {
    /// Swaps the axes, as Pillow's `TRANSPOSE` does.
    "transpose" => Transpose {}
}

impl Operation for Transpose {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb, Rgba, I16])
    }

    fn size(&self, input: Size) -> Result<Size> {
        Ok(transposed(input.whole()).size())
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.transpose();
        Ok(())
    }
}

operation! {
    /// Covers a rectangle that lies inside the image.
    "erase" => Erase {
        top: usize,
        left: usize,
        height: usize,
        width: usize,
        paint: Paint,
    }
}

impl Erase {
    fn part(&self) -> Crop {
        Crop {
            top: self.top,
            left: self.left,
            height: self.height,
            width: self.width,
        }
    }
}

impl Operation for Erase {
    fn form(&self, input: Form) -> Result<Form> {
        input.erased(match &self.paint {
            Paint::Solid(color) => Some(color),
            Paint::Noise(_) => None,
        })
    }

    fn size(&self, input: Size) -> Result<Size> {
        self.part().check_inside(input).map(|()| input)
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.cover(self.part().rect(), &self.paint)
    }
}
