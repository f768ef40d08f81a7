//! One picture on its way through a pipeline.
//!
//! Work is put off so that later crops can shrink it. What the canvas shows is, in this order:
//! `region` of the pixels, resized, flipped, converted by the deferred tones, and patched.

use super::operations::Operation;
use super::pad;
use super::parameters::{Border, Filter, Margins, Paint};
use super::patch::{self, Patch};
use super::picture::{Flips, Picture, pixel_of};
use super::pillow::Pillow;
use super::resize::Resize;
use super::steps::Target;
use super::tone::Dtype;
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
    pillow: &'a Pillow,
    /// How many tones are deferred, and the dtype after them if the values are not the pixels' bytes.
    tones: usize,
    dtype: Option<Dtype>,
    patches: Vec<Patch>,
}

impl Target for Canvas<'_> {
    fn size(&self) -> Size {
        self.resize
            .map_or(self.region, |resize| resize.window)
            .size()
    }

    fn channels(&self) -> usize {
        self.mode().channels()
    }

    fn apply(&mut self, operation: &dyn Operation) -> Result<()> {
        operation.size(self.size())?;
        operation.apply(self)
    }
}

impl<'a> Canvas<'a> {
    pub fn new(source: &'a mut dyn Source, pillow: &'a Pillow) -> Self {
        Self {
            pixels: Pixels::Borrowed(View::packed(&[], source.size(), source.mode())),
            region: source.size().whole(),
            unread: Some(source),
            resize: None,
            flips: Flips::default(),
            tensor: false,
            pillow,
            tones: 0,
            dtype: None,
            patches: Vec::new(),
        }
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

    /// Counts one of the pipeline's tones as passed. It casts to `dtype`, or keeps the present one.
    pub fn defer_tone(&mut self, dtype: Option<Dtype>) {
        self.tones += 1;
        if dtype.is_some_and(|dtype| dtype != Dtype::U8 || self.dtype.is_some()) {
            self.dtype = dtype;
        }
    }

    /// The pixels, with the flips and the patches that the final pass still has to apply.
    pub fn finish(&mut self) -> Result<(View<'_>, Flips, &[Patch])> {
        self.settle()?;
        Ok((self.view(), self.flips, &self.patches))
    }

    pub fn crop(&mut self, part: Rect) {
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

    pub fn flip(&mut self, flips: Flips) {
        self.flips.horizontal ^= flips.horizontal;
        self.flips.vertical ^= flips.vertical;
        let size = self.size();
        for patch in &mut self.patches {
            patch.part = patch::mirrored(patch.part, size, flips);
        }
    }

    pub fn resize(&mut self, to: Size, filter: Filter) -> Result<()> {
        let from = self.size();
        if to != from {
            // Rounding makes resizing depend on the direction, so a flip cannot wait.
            if self.resize.is_some() || self.flips != Flips::default() {
                self.settle_flips()?;
            }
            self.resize = Some(Resize {
                from,
                to,
                window: to.whole(),
                filter,
                tensor: self.tensor,
                vertical_first: !self.tensor && self.pillow.resizes_vertically_first(from, to),
                wraps_low_byte: self.pillow.wraps_low_byte,
            });
        }
        Ok(())
    }

    pub fn pad(&mut self, margins: Margins, border: Border, fill: &[f64]) -> Result<()> {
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
                self.cover(part, &Paint::Solid(fill.to_vec()))?;
            }
        }
        Ok(())
    }

    pub fn cover(&mut self, part: Rect, paint: &Paint) -> Result<()> {
        if part.size().area() == 0 {
            return Ok(());
        }
        if let Some(dtype) = self.dtype {
            self.patches.push(Patch {
                part,
                paint: paint.clone(),
                dtype,
                tones: self.tones,
            });
        } else {
            self.settle_flips()?;
            self.edit(|picture| patch::paint_pixels(picture, part, paint))?;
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

    /// Replaces the pixels with what `draw` makes of them.
    pub fn redraw(&mut self, draw: impl FnOnce(View) -> Result<Picture>) -> Result<()> {
        self.settle_flips()?;
        self.replace(draw(self.view())?);
        Ok(())
    }

    /// Changes the pixels in place. Flips may still be waiting, so position must not matter.
    pub fn edit(&mut self, change: impl FnOnce(&mut Picture)) -> Result<()> {
        self.settle()?;
        if !matches!(&self.pixels, Pixels::Owned(picture) if picture.size.whole() == self.region) {
            self.replace(Picture::copy(self.view(), Flips::default())?);
        }
        match &mut self.pixels {
            Pixels::Owned(picture) => change(picture),
            Pixels::Borrowed(_) => unreachable!("borrowed pixels were just copied"),
        }
        Ok(())
    }
}
