//! Interleaved pixels, and the contract between decoders and transforms.

use crate::error::{Error, Result};
use crate::runtime::try_with_capacity;

/// The pixel formats, named as Pillow names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    L,
    Rgb,
    Rgba,
    /// 16-bit gray, in native byte order.
    I16,
}

impl Mode {
    pub fn parse(name: &str) -> Result<Self> {
        [Self::L, Self::Rgb, Self::Rgba, Self::I16]
            .into_iter()
            .find(|mode| mode.name() == name)
            .ok_or_else(|| {
                Error::Value(format!(
                    "mode must be 'RGB', 'L', 'RGBA' or 'I;16', not '{name}'"
                ))
            })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::L => "L",
            Self::Rgb => "RGB",
            Self::Rgba => "RGBA",
            Self::I16 => "I;16",
        }
    }

    pub fn channels(self) -> usize {
        match self {
            Self::L | Self::I16 => 1,
            Self::Rgb => 3,
            Self::Rgba => 4,
        }
    }

    pub fn pixel_bytes(self) -> usize {
        if self == Self::I16 {
            2
        } else {
            self.channels()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub fn area(self) -> usize {
        self.width * self.height
    }

    /// The size at a scale of one `reduction`th. A last pixel may stand for fewer than the others.
    #[must_use]
    pub fn reduced(self, reduction: usize) -> Self {
        Self {
            width: self.width.div_ceil(reduction),
            height: self.height.div_ceil(reduction),
        }
    }

    pub fn whole(self) -> Rect {
        Rect {
            x: 0,
            y: 0,
            width: self.width,
            height: self.height,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

impl Rect {
    pub fn size(self) -> Size {
        Size {
            width: self.width,
            height: self.height,
        }
    }
}

/// Borrowed pixels. `data` starts at the first pixel and may run on past the last.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    pub data: &'a [u8],
    pub size: Size,
    /// Bytes from one row to the next.
    pub stride: usize,
    pub mode: Mode,
}

impl<'a> View<'a> {
    pub fn packed(data: &'a [u8], size: Size, mode: Mode) -> Self {
        Self {
            data,
            size,
            stride: size.width * mode.pixel_bytes(),
            mode,
        }
    }

    pub fn row(&self, y: usize) -> &'a [u8] {
        &self.data[y * self.stride..][..self.size.width * self.mode.pixel_bytes()]
    }

    #[must_use]
    pub fn crop(&self, region: Rect) -> Self {
        let start = region.y * self.stride + region.x * self.mode.pixel_bytes();
        Self {
            data: &self.data[start..],
            size: region.size(),
            ..*self
        }
    }

    pub fn to_raster(&self) -> Raster {
        self.copy_into(Vec::with_capacity(
            self.size.area() * self.mode.pixel_bytes(),
        ))
    }

    /// As `to_raster`, with an error in place of an abort if memory is short.
    pub fn try_to_raster(&self) -> Result<Raster> {
        Ok(self.copy_into(try_with_capacity(
            self.size.area() * self.mode.pixel_bytes(),
        )?))
    }

    fn copy_into(&self, mut data: Vec<u8>) -> Raster {
        (0..self.size.height).for_each(|y| data.extend_from_slice(self.row(y)));
        Raster {
            data,
            size: self.size,
            mode: self.mode,
        }
    }
}

/// Owned pixels, with no gaps between the rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Raster {
    pub data: Vec<u8>,
    pub size: Size,
    pub mode: Mode,
}

impl Raster {
    pub fn view(&self) -> View<'_> {
        View::packed(&self.data, self.size, self.mode)
    }
}

/// What turns a stored picture upright: it is mirrored along its own axes, and then transposed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    pub mirror_x: bool,
    pub mirror_y: bool,
    pub transpose: bool,
}

impl Orientation {
    /// The upright size for a stored one, and the other way round.
    pub fn turned_size(self, Size { width, height }: Size) -> Size {
        let (width, height) = if self.transpose {
            (height, width)
        } else {
            (width, height)
        };
        Size { width, height }
    }
}

/// A picture whose size is known before its pixels are, so that only a part need be decoded.
pub trait Source {
    /// The size when upright.
    fn size(&self) -> Size;
    fn mode(&self) -> Mode;

    /// How the pixels are stored. Turning them is left to the reader, who may shrink them first.
    fn orientation(&self) -> Orientation {
        Orientation::default()
    }

    /// Offers to read the picture at down to one `most`th of its size, and returns the divisor that
    /// holds from now on. Both are powers of two. Called at most once, before `read`.
    fn reduce(&mut self, _most: usize) -> usize {
        1
    }

    /// The pixels of `region` of the stored and reduced picture. It is not empty and lies inside.
    /// Called at most once.
    fn read(&mut self, region: Rect) -> Result<View<'_>>;
}

impl Source for View<'_> {
    fn size(&self) -> Size {
        self.size
    }

    fn mode(&self) -> Mode {
        self.mode
    }

    fn read(&mut self, region: Rect) -> Result<View<'_>> {
        Ok(self.crop(region))
    }
}
