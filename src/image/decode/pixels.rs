//! Pixels as a decoder leaves them, and Pillow's conversions from there.

use crate::error::{Error, Result};
use crate::image::scratch::Scratch;
use crate::image::transform::luma;
use crate::image::{Mode, Rect, View};

/// The layouts of 16 bits are big-endian, as PNG has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Gray,
    GrayAlpha,
    Rgb,
    Rgba,
    InvertedCmyk,
    Gray16,
    /// `Gray16` with a colour key, which the decoder has turned into a channel.
    KeyedGray16,
    GrayAlpha16,
    Rgb16,
    Rgba16,
}

impl Layout {
    pub fn bytes(self) -> usize {
        match self {
            Self::Gray => 1,
            Self::GrayAlpha | Self::Gray16 => 2,
            Self::Rgb => 3,
            Self::Rgba | Self::InvertedCmyk | Self::KeyedGray16 | Self::GrayAlpha16 => 4,
            Self::Rgb16 => 6,
            Self::Rgba16 => 8,
        }
    }

    fn is_deep_gray(self) -> bool {
        matches!(self, Self::Gray16 | Self::KeyedGray16)
    }
}

/// Some `area` of a picture. Regions are given in the picture's coordinates.
pub struct Pixels {
    pub data: Scratch,
    pub area: Rect,
    pub layout: Layout,
}

impl Pixels {
    pub fn new(area: Rect, layout: Layout) -> Result<Self> {
        let length = area.size().area().checked_mul(layout.bytes());
        let data = Scratch::misaligned(length.ok_or(Error::Memory(usize::MAX))?)?;
        Ok(Self { data, area, layout })
    }

    pub fn stride(&self) -> usize {
        self.area.width * self.layout.bytes()
    }

    fn starting_at(&self, region: Rect) -> &[u8] {
        let (x, y) = (region.x - self.area.x, region.y - self.area.y);
        &self.data[y * self.stride() + x * self.layout.bytes()..]
    }

    /// Whether `mode` cannot hold some of the picture's values.
    pub fn clips_in(&self, mode: Mode) -> bool {
        let mut high_bytes = self.data.iter().step_by(self.layout.bytes());
        self.layout.is_deep_gray() && mode != Mode::I16 && high_bytes.any(|&byte| byte != 0)
    }

    /// `region` in `mode`: in place if possible, or else in `spare`.
    pub fn view<'a>(
        &'a self,
        region: Rect,
        mode: Mode,
        spare: &'a mut Scratch,
    ) -> Result<View<'a>> {
        let size = region.size();
        if let (Layout::Gray, Mode::L) | (Layout::Rgb, Mode::Rgb) | (Layout::Rgba, Mode::Rgba) =
            (self.layout, mode)
        {
            let (data, stride) = (self.starting_at(region), self.stride());
            return Ok(View {
                data,
                size,
                stride,
                mode,
            });
        }
        let out_stride = size.width * mode.pixel_bytes();
        *spare = Scratch::new(size.height * out_stride)?;
        let rows = self.starting_at(region).chunks(self.stride());
        for (row, out) in rows.zip(spare.chunks_exact_mut(out_stride)) {
            convert_row(row, self.layout, out, mode);
        }
        Ok(View::packed(spare, size, mode))
    }
}

/// An 8-bit picture with one pixel for each square of side `reduction`: itself, or else in `spare`.
pub fn averaged<'a>(view: View<'a>, reduction: usize, spare: &'a mut Scratch) -> Result<View<'a>> {
    if reduction == 1 {
        return Ok(view);
    }
    let (size, channels) = (view.size.reduced(reduction), view.mode.channels());
    *spare = Scratch::new(size.area() * channels)?;
    let span = |at: usize, side: usize| at * reduction..side.min((at + 1) * reduction);
    for (at, pixel) in spare.chunks_exact_mut(channels).enumerate() {
        let columns = span(at % size.width, view.size.width);
        let rows = span(at / size.width, view.size.height);
        let count = columns.len() * rows.len();
        for (channel, value) in pixel.iter_mut().enumerate() {
            let sum: usize = (rows.clone().map(|y| view.row(y)))
                .flat_map(|row| columns.clone().map(move |x| row[x * channels + channel]))
                .map(usize::from)
                .sum();
            *value = ((sum + count / 2) / count) as u8;
        }
    }
    Ok(View::packed(spare, size, view.mode))
}

fn convert_row(row: &[u8], layout: Layout, out: &mut [u8], mode: Mode) {
    let gray = |value, alpha| [value, value, value, alpha];
    let clipped = |high, low| gray(if high == 0 { low } else { 255 }, 255);
    match layout {
        Layout::Gray16 if mode == Mode::I16 => {
            map(row, out, |v| u16::from_be_bytes(v).to_ne_bytes());
        }
        Layout::KeyedGray16 if mode == Mode::I16 => {
            map(row, out, |[high, low, _, _]| {
                u16::from_be_bytes([high, low]).to_ne_bytes()
            });
        }
        Layout::Gray if mode == Mode::I16 => map(row, out, |[v]| u16::from(v).to_ne_bytes()),
        Layout::Gray => through_rgba(row, out, mode, |[value]| gray(value, 255)),
        Layout::GrayAlpha => through_rgba(row, out, mode, |[value, alpha]| gray(value, alpha)),
        Layout::Rgb => through_rgba(row, out, mode, |[r, g, b]| [r, g, b, 255]),
        Layout::Rgba => through_rgba(row, out, mode, |pixel| pixel),
        Layout::InvertedCmyk => through_rgba(row, out, mode, |[c, m, y, k]| {
            [under_black(c, k), under_black(m, k), under_black(y, k), 255]
        }),
        Layout::Gray16 => through_rgba(row, out, mode, |[high, low]| clipped(high, low)),
        Layout::KeyedGray16 => through_rgba(row, out, mode, |[high, low, _, _]| clipped(high, low)),
        Layout::GrayAlpha16 => {
            through_rgba(row, out, mode, |[value, _, alpha, _]| gray(value, alpha));
        }
        Layout::Rgb16 => through_rgba(row, out, mode, |[r, _, g, _, b, _]| [r, g, b, 255]),
        Layout::Rgba16 => through_rgba(row, out, mode, |[r, _, g, _, b, _, a, _]| [r, g, b, a]),
    }
}

fn through_rgba<const N: usize>(
    row: &[u8],
    out: &mut [u8],
    mode: Mode,
    rgba: impl Fn([u8; N]) -> [u8; 4],
) {
    let rgb = |pixel| {
        let [r, g, b, _] = rgba(pixel);
        [r, g, b]
    };
    match mode {
        Mode::L => map(row, out, |pixel| [luma(rgb(pixel))]),
        Mode::I16 => map(row, out, |pixel| u16::from(luma(rgb(pixel))).to_ne_bytes()),
        Mode::Rgb => map(row, out, rgb),
        Mode::Rgba => map(row, out, rgba),
    }
}

fn map<const N: usize, const M: usize>(
    row: &[u8],
    out: &mut [u8],
    convert: impl Fn([u8; N]) -> [u8; M],
) {
    for (out, &pixel) in out.as_chunks_mut().0.iter_mut().zip(row.as_chunks().0) {
        *out = convert(pixel);
    }
}

/// The light that an ink and black let through. 255 is no ink.
fn under_black(ink: u8, black: u8) -> u8 {
    black - ((u16::from(255 - ink) * u16::from(black) + 127) / 255) as u8
}
