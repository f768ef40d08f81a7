//! One picture on its way through a pipeline.
//!
//! Work is put off so that later crops can shrink it. What the canvas shows is, in this order:
//! `region` of the pixels, resized, flipped, converted by the deferred tones, and patched.

use super::op::{Border, Margins, Op, Paint, Sampling};
use super::patch::{self, Patch};
use super::picture::{Flips, Picture, pixel_of};
use super::resize::Resize;
use super::tone::{Dtype, Tone};
use super::warp::Warp;
use super::{color, convolve, histogram, hue, pad};
use crate::error::Result;
use crate::image::{Mode, Rect, Size, Source, View};

enum Pixels<'a> {
    Borrowed(View<'a>),
    Owned(Picture),
}

pub struct Canvas<'a> {
    /// Until it is read, `pixels` is empty.
    unread: Option<&'a mut dyn Source>,
    pixels: Pixels<'a>,
    region: Rect,
    resize: Option<Resize>,
    flips: Flips,
    tensor: bool,
    /// How many tones are deferred, and the dtype after them if the values are not the pixels' bytes.
    tones: usize,
    dtype: Option<Dtype>,
    patches: Vec<Patch<'a>>,
}

impl<'a> Canvas<'a> {
    pub fn new(source: &'a mut dyn Source) -> Self {
        Self {
            pixels: Pixels::Borrowed(View::packed(&[], source.size(), source.mode())),
            region: source.size().whole(),
            unread: Some(source),
            resize: None,
            flips: Flips::default(),
            tensor: false,
            tones: 0,
            dtype: None,
            patches: Vec::new(),
        }
    }

    pub fn size(&self) -> Size {
        self.resize
            .map_or(self.region, |resize| resize.window)
            .size()
    }

    pub fn channels(&self) -> usize {
        self.mode().channels()
    }

    fn mode(&self) -> Mode {
        match &self.pixels {
            Pixels::Borrowed(view) => view.mode,
            Pixels::Owned(picture) => picture.mode,
        }
    }

    pub fn make_tensor(&mut self) {
        self.tensor = true;
        self.dtype = (self.mode() == Mode::I16).then_some(Dtype::U16);
    }

    pub fn defer(&mut self, tone: &Tone) {
        self.tones += 1;
        match *tone {
            Tone::Cast(Dtype::U8, _) if self.dtype.is_none() => {}
            Tone::Cast(dtype, _) => self.dtype = Some(dtype),
            Tone::Normalize { .. } => {}
        }
    }

    pub fn apply(&mut self, op: Op<'a>) -> Result<()> {
        match op {
            Op::Crop(part) => self.crop(part),
            Op::Resize(size, sampling) => self.start_resize(size, sampling)?,
            Op::Pad(margins, border, fill) => self.pad(margins, border, fill)?,
            Op::FlipHorizontal => self.flip(Flips {
                horizontal: true,
                vertical: false,
            }),
            Op::FlipVertical => self.flip(Flips {
                horizontal: false,
                vertical: true,
            }),
            Op::Affine(affine, filter, fill) => {
                self.redraw(|view| Warp::affine(view.size, affine).apply(view, filter, fill))?;
            }
            Op::Rotate {
                angle,
                expand,
                center,
                filter,
                fill,
            } => {
                self.redraw(|view| {
                    Warp::rotation(view.size, angle, expand, center)?.apply(view, filter, fill)
                })?;
            }
            Op::Grayscale(channels) => self.redraw(|view| color::grayscale(view, channels))?,
            Op::Brightness(factor) => color::brightness(self.editable()?, factor as f32),
            Op::Contrast(factor) => color::contrast(self.editable()?, factor as f32),
            Op::Saturation(factor) => color::saturation(self.editable()?, factor as f32),
            Op::Hue(shift) => hue::shift(self.editable()?, shift),
            Op::Sharpness(factor) => {
                self.redraw(|view| convolve::sharpness(view, factor as f32))?;
            }
            Op::Posterize(bits) => color::posterize(self.editable()?, bits),
            Op::Solarize(threshold) => color::solarize(self.editable()?, threshold),
            Op::AutoContrast => histogram::autocontrast(self.editable()?),
            Op::Equalize => histogram::equalize(self.editable()?),
            Op::Blur(kernel, sigma) => self.redraw(|view| convolve::blur(view, kernel, sigma))?,
            Op::Erase(part, paint) => self.cover(part, paint)?,
        }
        Ok(())
    }

    /// The pixels, with the flips and the patches that the final pass still has to apply.
    pub fn finish(&mut self) -> Result<(View<'_>, Flips, &[Patch<'a>])> {
        self.settle()?;
        Ok((self.view(), self.flips, &self.patches))
    }

    fn crop(&mut self, part: Rect) {
        let inner = patch::mirrored(part, self.size(), self.flips);
        let outer = self
            .resize
            .as_mut()
            .map_or(&mut self.region, |resize| &mut resize.window);
        *outer = Rect {
            x: outer.x + inner.x,
            y: outer.y + inner.y,
            ..inner
        };
        self.patches.retain_mut(|patch| patch.crop(part));
    }

    fn flip(&mut self, flips: Flips) {
        self.flips.horizontal ^= flips.horizontal;
        self.flips.vertical ^= flips.vertical;
        let size = self.size();
        for patch in &mut self.patches {
            patch.part = patch::mirrored(patch.part, size, flips);
        }
    }

    fn start_resize(&mut self, to: Size, sampling: Sampling) -> Result<()> {
        let from = self.size();
        if to != from {
            // Rounding makes resizing depend on the direction, so a flip cannot wait.
            if self.resize.is_some() || self.flips != Flips::default() {
                self.settle_flips()?;
            }
            let (filter, tensor) = (sampling.filter, self.tensor);
            self.resize = Some(Resize {
                from,
                to,
                window: to.whole(),
                filter,
                tensor,
            });
        }
        Ok(())
    }

    fn pad(&mut self, margins: Margins, border: Border, fill: &'a [f64]) -> Result<()> {
        let pixel = if border == Border::Constant {
            pixel_of(fill, self.mode())
        } else {
            [0; 4]
        };
        self.redraw(|view| pad::pad(view, margins, border, pixel))?;
        if self.dtype.is_some() && border == Border::Constant {
            for patch in &mut self.patches {
                patch.part.x += margins[0];
                patch.part.y += margins[1];
            }
            for part in pad::frame(self.size(), margins) {
                self.cover(part, Paint::Solid(fill))?;
            }
        }
        Ok(())
    }

    fn cover(&mut self, part: Rect, paint: Paint<'a>) -> Result<()> {
        if part.size().area() == 0 {
            return Ok(());
        }
        if let Some(dtype) = self.dtype {
            self.patches.push(Patch {
                part,
                paint,
                dtype,
                tones: self.tones,
            });
        } else {
            self.settle_flips()?;
            patch::paint_pixels(self.editable()?, part, paint);
        }
        Ok(())
    }

    fn view(&self) -> View<'_> {
        match &self.pixels {
            Pixels::Borrowed(view) => view.crop(self.region),
            Pixels::Owned(picture) => picture.view().crop(self.region),
        }
    }

    fn replace(&mut self, picture: Picture) {
        self.region = picture.size.whole();
        self.pixels = Pixels::Owned(picture);
    }

    /// Narrows the region to its `part`, and reads it if that is still to do.
    fn fetch(&mut self, part: Rect) -> Result<()> {
        self.region = Rect {
            x: self.region.x + part.x,
            y: self.region.y + part.y,
            ..part
        };
        if let Some(source) = self.unread.take() {
            self.pixels = Pixels::Borrowed(source.read(self.region)?);
            self.region = part.size().whole();
        }
        Ok(())
    }

    /// Reads and resizes, so that `view` shows all but the flips.
    fn settle(&mut self) -> Result<()> {
        let Some(resize) = self.resize.take() else {
            return self.fetch(self.region.size().whole());
        };
        let plan = resize.plan(self.mode(), &mut self.flips)?;
        self.fetch(plan.needed())?;
        self.replace(plan.run(self.view())?);
        Ok(())
    }

    fn settle_flips(&mut self) -> Result<()> {
        self.settle()?;
        let flips = std::mem::take(&mut self.flips);
        if flips != Flips::default() {
            self.replace(Picture::copy(self.view(), flips)?);
        }
        Ok(())
    }

    fn redraw(&mut self, draw: impl FnOnce(View) -> Result<Picture>) -> Result<()> {
        self.settle_flips()?;
        self.replace(draw(self.view())?);
        Ok(())
    }

    /// The pixels, to change in place. Flips may still be waiting.
    fn editable(&mut self) -> Result<&mut Picture> {
        self.settle()?;
        if !matches!(&self.pixels, Pixels::Owned(picture) if picture.size.whole() == self.region) {
            self.replace(Picture::copy(self.view(), Flips::default())?);
        }
        match &mut self.pixels {
            Pixels::Owned(picture) => Ok(picture),
            Pixels::Borrowed(_) => unreachable!("borrowed pixels were just copied"),
        }
    }
}
