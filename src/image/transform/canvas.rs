//! One picture on its way through a pipeline.
//!
//! Work is put off so that later crops can shrink it. What the canvas shows is, in this order:
//! `region` of the pixels, mapped, resized, mapped again, padded, transposed, flipped, converted by
//! the deferred tones, and patched. A source's orientation is the first transpose and flips.

use super::color;
use super::operations::Operation;
use super::pad::{self, Padding};
use super::parameters::{Border, Filter, Margins, Paint};
use super::patch::{self, Patch};
use super::picture::{Flips, Picture, pixel_of};
use super::pillow::Pillow;
use super::pixel_map::PixelMap;
use super::resize::{Bounds, Plan, Resize};
use super::steps::Target;
use super::tone::Dtype;
use super::transpose::{transpose, transposed};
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
    maps_before_resize: Vec<PixelMap>,
    resize: Option<Resize>,
    maps: Vec<PixelMap>,
    padding: Option<Padding>,
    transposed: bool,
    flips: Flips,
    /// The mode after the maps.
    mode: Mode,
    tensor: bool,
    pillow: &'a Pillow,
    /// How many tones are deferred, and the dtype after them if the values are not the pixels' bytes.
    tones: usize,
    dtype: Option<Dtype>,
    patches: Vec<Patch>,
}

impl Target for Canvas<'_> {
    fn size(&self) -> Size {
        let inner = self.unpadded_size();
        let padded = self.padding.map_or(inner, |padding| padding.around(inner));
        self.turned(padded.whole()).size()
    }

    fn channels(&self) -> usize {
        self.mode.channels()
    }

    fn apply(&mut self, operation: &dyn Operation) -> Result<()> {
        operation.size(self.size())?;
        operation.apply(self)
    }
}

impl<'a> Canvas<'a> {
    pub fn new(source: &'a mut dyn Source, pillow: &'a Pillow) -> Self {
        let orientation = source.orientation();
        let size = orientation.turned_size(source.size());
        let mut canvas = Self {
            pixels: Pixels::Borrowed(View::packed(&[], size, source.mode())),
            region: size.whole(),
            mode: source.mode(),
            unread: Some(source),
            maps_before_resize: Vec::new(),
            resize: None,
            maps: Vec::new(),
            padding: None,
            transposed: false,
            flips: Flips {
                horizontal: orientation.mirror_x,
                vertical: orientation.mirror_y,
            },
            tensor: false,
            pillow,
            tones: 0,
            dtype: None,
            patches: Vec::new(),
        };
        if orientation.transpose {
            canvas.transpose();
        }
        canvas
    }

    pub fn has_waiting_resize(&self) -> bool {
        self.resize.is_some()
    }

    fn stored_mode(&self) -> Mode {
        match &self.pixels {
            Pixels::Borrowed(view) => view.mode,
            Pixels::Owned(picture) => picture.mode,
        }
    }

    fn unpadded_size(&self) -> Size {
        (self.resize.map_or(self.region, |resize| resize.window)).size()
    }

    /// `rect` on the other side of the waiting transpose, if there is one.
    fn turned(&self, rect: Rect) -> Rect {
        if self.transposed {
            transposed(rect)
        } else {
            rect
        }
    }

    /// Where a `part` of what is shown lies before the transpose and the flips.
    fn unoriented(&self, part: Rect) -> Rect {
        self.turned(patch::mirrored(part, self.size(), self.flips))
    }

    pub fn make_tensor(&mut self) {
        self.tensor = true;
        self.dtype = (self.mode == Mode::I16).then_some(Dtype::U16);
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

    pub fn crop(&mut self, part: Rect) -> Result<()> {
        let (mut inner, unpadded) = (self.unoriented(part), self.unpadded_size());
        if let Some(padding) = &mut self.padding {
            let Some(kept) = padding.crop(unpadded, inner) else {
                // A region cannot be empty, so a crop of the border alone needs it drawn.
                self.settle()?;
                return self.crop(part);
            };
            inner = kept;
        }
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
        Ok(())
    }

    pub fn flip(&mut self, flips: Flips) {
        self.flips.horizontal ^= flips.horizontal;
        self.flips.vertical ^= flips.vertical;
        let size = self.size();
        for patch in &mut self.patches {
            patch.part = patch::mirrored(patch.part, size, flips);
        }
    }

    /// For pictures only, which have no patches.
    pub fn transpose(&mut self) {
        self.transposed = !self.transposed;
        self.flips = self.flips.transposed();
    }

    pub fn convert(&mut self, mode: Mode) -> Result<()> {
        if mode != self.mode {
            self.defer_map(PixelMap::Convert(mode))?;
            self.mode = mode;
        }
        Ok(())
    }

    /// As `edit`, for a `change` that treats each pixel on its own, and so can wait.
    pub fn map_pixels(&mut self, change: impl Fn(&mut Picture) + 'static) -> Result<()> {
        self.defer_map(PixelMap::Edit(Box::new(change)))
    }

    fn defer_map(&mut self, map: PixelMap) -> Result<()> {
        if let Some(padding) = &mut self.padding {
            padding.fill = map.of_pixel(padding.fill, self.mode)?;
        }
        self.maps.push(map);
        Ok(())
    }

    pub fn resize(&mut self, to: Size, filter: Filter) -> Result<()> {
        let from = self.size();
        if to == from {
            return Ok(());
        }
        self.defer_resize(to, filter, Resize::whole(from))
    }

    /// Resizes the part within `bounds`, which lie inside the picture, as Pillow does with a box.
    // Pillow takes its shortcut on exact comparisons.
    #[allow(clippy::float_cmp)]
    pub fn resize_box(&mut self, to: Size, filter: Filter, bounds: Bounds) -> Result<()> {
        let [[left, right], [top, bottom]] = bounds;
        let same_size = [right - left, bottom - top] == [to.width as f32, to.height as f32];
        if !same_size || left.fract() != 0.0 || top.fract() != 0.0 {
            return self.defer_resize(to, filter, bounds);
        }
        // Pillow crops, but RGBA still loses precision on the way to premultiplied alpha and back.
        let lossy = self.mode == Mode::Rgba && !filter.is_nearest() && to != self.size();
        self.crop(Rect {
            x: left as usize,
            y: top as usize,
            ..to.whole()
        })?;
        if lossy {
            self.defer_resize(to, filter, Resize::whole(to))?;
        }
        Ok(())
    }

    fn defer_resize(&mut self, to: Size, filter: Filter, bounds: Bounds) -> Result<()> {
        let from = self.size();
        if self.resize.is_some() || self.padding.is_some() {
            self.settle()?;
        }
        // Sums of floats depend on their order, so 16-bit pixels cannot be mirrored afterwards.
        if self.mode == Mode::I16 && self.flips != Flips::default() {
            self.settle_flips()?;
        }
        // Three equal channels resize as one does, so gray can become RGB afterwards.
        let from_gray = match &self.maps[..] {
            [PixelMap::Convert(Mode::Rgb)] => self.stored_mode() == Mode::L,
            maps => matches!(
                maps,
                [.., PixelMap::Convert(Mode::L), PixelMap::Convert(Mode::Rgb)]
            ),
        };
        let early = self.maps.len() - usize::from(from_gray);
        self.maps_before_resize.extend(self.maps.drain(..early));
        let resize = Resize {
            from,
            bounds,
            to,
            window: to.whole(),
            filter,
            tensor: self.tensor,
            transposed: false,
            mirrored: self.flips,
        };
        self.resize = Some(if self.transposed {
            resize.transposed()
        } else {
            resize
        });
        Ok(())
    }

    pub fn pad(&mut self, margins: Margins, border: Border, fill: &[f64]) -> Result<()> {
        if border != Border::Constant {
            return self.redraw(|view| pad::pad(view, margins, border, [0; 4]));
        }
        if self.padding.is_some() {
            self.settle()?;
        }
        let mut unoriented = margins;
        if self.flips.horizontal {
            unoriented.swap(0, 2);
        }
        if self.flips.vertical {
            unoriented.swap(1, 3);
        }
        if self.transposed {
            unoriented.swap(0, 1);
            unoriented.swap(2, 3);
        }
        self.padding = Some(Padding {
            margins: unoriented,
            fill: pixel_of(fill, self.mode),
        });
        if self.dtype.is_some() {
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

    /// Does the waiting work, so that `view` shows all but the flips.
    fn settle(&mut self) -> Result<()> {
        if let Some(mut resize) = self.resize.take() {
            if let Some(source) = &mut self.unread
                && let reduction @ 2.. = source.reduce(resize.max_reduction())
            {
                self.region = resize.reduce(self.region, reduction);
            }
            let plan = self.plan(resize)?;
            self.fetch(plan.needed())?;
            let maps = std::mem::take(&mut self.maps_before_resize);
            self.run_maps(maps)?;
            self.replace(plan.run(self.view())?);
        } else {
            self.fetch(self.region.size().whole())?;
        }
        let maps = std::mem::take(&mut self.maps);
        self.run_maps(maps)?;
        if let Some(Padding { margins, fill }) = self.padding.take()
            && margins != [0; 4]
        {
            self.replace(pad::pad(self.view(), margins, Border::Constant, fill)?);
        }
        if std::mem::take(&mut self.transposed) {
            self.replace(transpose(self.view())?);
        }
        Ok(())
    }

    /// Hands the waiting flips to the resize, unless there is padding between them.
    fn plan(&mut self, resize: Resize) -> Result<Plan> {
        if self.padding.is_some() {
            return resize.plan(self.mode, self.pillow, &mut Flips::default());
        }
        let is_transposed = self.transposed;
        let turned = |flips: Flips| {
            if is_transposed {
                flips.transposed()
            } else {
                flips
            }
        };
        let mut flips = turned(self.flips);
        let plan = resize.plan(self.mode, self.pillow, &mut flips)?;
        self.flips = turned(flips);
        Ok(plan)
    }

    fn run_maps(&mut self, maps: Vec<PixelMap>) -> Result<()> {
        for map in maps {
            match map {
                PixelMap::Convert(mode) => self.replace(color::convert(self.view(), mode)?),
                PixelMap::Edit(change) => change(self.writable()?),
            }
        }
        Ok(())
    }

    /// The region as a picture of its own.
    fn writable(&mut self) -> Result<&mut Picture> {
        if !matches!(&self.pixels, Pixels::Owned(picture) if picture.size.whole() == self.region) {
            self.replace(Picture::copy(self.view(), Flips::default())?);
        }
        match &mut self.pixels {
            Pixels::Owned(picture) => Ok(picture),
            Pixels::Borrowed(_) => unreachable!("borrowed pixels were just copied"),
        }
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
        self.writable().map(change)
    }
}
