//! Resizing, bit for bit as Pillow does it for pictures and torch for uint8 tensors.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod passes;
mod taps;

use super::alpha::with_premultiplied;
use super::parameters::Filter;
use super::picture::{Flips, Picture, check_size};
use super::pillow::Pillow;
use super::transpose::transposed;
use crate::error::Result;
use crate::image::{Mode, Rect, Size, View};
use taps::{Axis, Taps};

/// Where the part that is resized starts and ends, across and down.
pub type Bounds = [[f32; 2]; 2];

/// A resize of which only `window` is wanted.
#[derive(Clone, Copy)]
pub struct Resize {
    pub from: Size,
    pub bounds: Bounds,
    pub to: Size,
    pub window: Rect,
    pub filter: Filter,
    pub tensor: bool,
    /// Whether the axes are swapped, so that the passes must run in the other order.
    pub transposed: bool,
    /// The axes along which the picture is to be mirrored before the resize and again after it,
    /// which rounds differently. `bounds` lie in the mirrored picture.
    pub mirrored: Flips,
}

pub struct Plan {
    resize: Resize,
    vertical_first: bool,
    /// Absent where the axis stays as it is.
    across: Option<Taps>,
    down: Option<Taps>,
}

impl Resize {
    pub fn whole(size: Size) -> Bounds {
        [[0.0, size.width as f32], [0.0, size.height as f32]]
    }

    /// The resize that gives these pixels transposed, from the transposed picture.
    pub fn transposed(self) -> Self {
        Self {
            from: transposed(self.from.whole()).size(),
            bounds: [self.bounds[1], self.bounds[0]],
            to: transposed(self.to.whole()).size(),
            window: transposed(self.window),
            transposed: !self.transposed,
            mirrored: self.mirrored.transposed(),
            ..self
        }
    }

    /// The largest power of two by which the input could shrink and still be as large as the output.
    pub fn max_reduction(&self) -> usize {
        if self.filter.is_nearest() {
            return 1;
        }
        let ratio = |[start, end]: [f32; 2], to: usize| (end - start) as usize / to;
        let [across, down] = self.bounds;
        1 << (ratio(across, self.to.width).min(ratio(down, self.to.height)))
            .max(1)
            .ilog2()
    }

    /// Switches from `region` of a picture to the same area of that picture at one `reduction`th of
    /// its size, and returns the region that covers it.
    pub fn reduce(&mut self, region: Rect, reduction: usize) -> Rect {
        let axis = |start: usize, length: usize, mirrored: bool, bounds: &mut [f32; 2]| {
            let (first, end) = (start / reduction, (start + length).div_ceil(reduction));
            let margin = if mirrored {
                end * reduction - start - length
            } else {
                start - first * reduction
            };
            *bounds = bounds.map(|bound| (bound + margin as f32) / reduction as f32);
            (first, end - first)
        };
        let [across, down] = &mut self.bounds;
        let (x, width) = axis(region.x, region.width, self.mirrored.horizontal, across);
        let (y, height) = axis(region.y, region.height, self.mirrored.vertical, down);
        self.from = Size { width, height };
        Rect {
            x,
            y,
            width,
            height,
        }
    }

    /// Takes over those of the following `flips` that cost a pass nothing.
    pub fn plan(self, mode: Mode, pillow: &Pillow, flips: &mut Flips) -> Result<Plan> {
        let Self {
            from,
            to,
            window,
            filter,
            tensor,
            mirrored,
            ..
        } = self;
        let shown = if self.transposed {
            self.transposed()
        } else {
            self
        };
        let vertical_first =
            (!tensor && pillow.resizes_vertically_first(shown.from, shown.to)) != self.transposed;
        let taps = |mut axis: Axis, flip: &mut bool| -> Result<_> {
            // Pillow skips a pass on an exact comparison.
            #[allow(clippy::float_cmp)]
            let changes = axis.from != axis.to || axis.bounds != [0.0, axis.to as f32];
            if !changes && !filter.is_nearest() {
                return Ok(None);
            }
            let is_mirrored = axis.reversed;
            if is_mirrored {
                axis.first = axis.to - axis.first - axis.count;
            }
            axis.reversed ^= std::mem::take(flip);
            let taps = Taps::new(axis, filter, mode, tensor, pillow.wraps_low_byte)?;
            Ok(Some(if is_mirrored {
                taps.mirrored(axis.from)
            } else {
                taps
            }))
        };
        if !filter.is_nearest() {
            // A tall picture that becomes a wide one is huge between the passes.
            check_size(if vertical_first {
                Size {
                    width: from.width,
                    height: window.height,
                }
            } else {
                Size {
                    width: window.width,
                    height: from.height,
                }
            })?;
        }
        let across = Axis {
            from: from.width,
            bounds: self.bounds[0],
            to: to.width,
            first: window.x,
            count: window.width,
            reversed: mirrored.horizontal,
        };
        let down = Axis {
            from: from.height,
            bounds: self.bounds[1],
            to: to.height,
            first: window.y,
            count: window.height,
            reversed: mirrored.vertical,
        };
        Ok(Plan {
            resize: self,
            vertical_first,
            across: taps(across, &mut flips.horizontal)?,
            down: taps(down, &mut flips.vertical)?,
        })
    }
}

impl Plan {
    /// The part of the input that the window depends on.
    pub fn needed(&self) -> Rect {
        let window = self.resize.window;
        let span = |taps: &Option<Taps>, same| {
            taps.as_ref()
                .map_or(same, |taps| (taps.offset, taps.extent))
        };
        let (x, width) = span(&self.across, (window.x, window.width));
        let (y, height) = span(&self.down, (window.y, window.height));
        Rect {
            x,
            y,
            width,
            height,
        }
    }

    /// Resizes the `needed` part.
    pub fn run(&self, view: View) -> Result<Picture> {
        match (&self.across, &self.down) {
            (Some(across), Some(down)) if self.resize.filter.is_nearest() => {
                passes::nearest(view, across, down)
            }
            _ if view.mode == Mode::Rgba && !self.resize.tensor => {
                with_premultiplied(view, |view| self.convolve(view))
            }
            _ => self.convolve(view),
        }
    }

    fn convolve(&self, view: View) -> Result<Picture> {
        match (&self.across, &self.down) {
            (Some(across), Some(down)) if self.vertical_first => {
                passes::horizontal(passes::vertical(view, down)?.view(), across)
            }
            (Some(across), Some(down)) => {
                passes::vertical(passes::horizontal(view, across)?.view(), down)
            }
            (Some(across), None) => passes::horizontal(view, across),
            (None, Some(down)) => passes::vertical(view, down),
            (None, None) => Picture::copy(view, Flips::default()),
        }
    }
}
