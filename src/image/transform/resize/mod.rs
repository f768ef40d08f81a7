//! Resizing, bit for bit as Pillow does it for pictures and torch for uint8 tensors.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod passes;
mod taps;

use super::alpha::with_premultiplied;
use super::parameters::Filter;
use super::picture::{Flips, Picture, check_size};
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
    pub vertical_first: bool,
    /// See `Pillow`.
    pub wraps_low_byte: bool,
}

pub struct Plan {
    resize: Resize,
    /// Absent where the axis stays as it is.
    across: Option<Taps>,
    down: Option<Taps>,
}

impl Resize {
    pub fn whole(size: Size) -> Bounds {
        [[0.0, size.width as f32], [0.0, size.height as f32]]
    }

    /// Takes over those of the following `flips` that cost a pass nothing.
    pub fn plan(self, mode: Mode, flips: &mut Flips) -> Result<Plan> {
        let Self {
            from,
            to,
            window,
            filter,
            tensor,
            wraps_low_byte,
            ..
        } = self;
        let taps = |from: usize, bounds: [f32; 2], to: usize, first, count, flip: &mut bool| {
            // Pillow skips a pass on an exact comparison.
            #[allow(clippy::float_cmp)]
            let changes = from != to || bounds != [0.0, to as f32];
            (changes || filter.is_nearest())
                .then(|| {
                    let axis = Axis {
                        from,
                        bounds,
                        to,
                        first,
                        count,
                        reversed: std::mem::take(flip),
                    };
                    Taps::new(axis, filter, mode, tensor, wraps_low_byte)
                })
                .transpose()
        };
        if !filter.is_nearest() {
            // A tall picture that becomes a wide one is huge between the passes.
            check_size(if self.vertical_first {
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
        Ok(Plan {
            resize: self,
            across: taps(
                from.width,
                self.bounds[0],
                to.width,
                window.x,
                window.width,
                &mut flips.horizontal,
            )?,
            down: taps(
                from.height,
                self.bounds[1],
                to.height,
                window.y,
                window.height,
                &mut flips.vertical,
            )?,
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
            (Some(across), Some(down)) if self.resize.vertical_first => {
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
