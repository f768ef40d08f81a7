//! Operations: what a step does to one picture, once its random parameters are drawn.

use crate::image::{Rect, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Nearest,
    /// Differs from `Nearest` on tensors only.
    NearestExact,
    Bilinear,
    Bicubic,
    Box,
    Hamming,
    Lanczos,
}

impl Filter {
    pub fn is_nearest(self) -> bool {
        matches!(self, Self::Nearest | Self::NearestExact)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    pub filter: Filter,
    /// Matters on tensors only: pictures are always antialiased.
    pub antialias: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    Constant,
    Edge,
    Reflect,
    Symmetric,
}

/// Left, top, right and bottom.
pub type Margins = [usize; 4];

/// What an erased area is covered with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Paint<'a> {
    /// One value for each channel, or one for all.
    Solid(&'a [f64]),
    /// Standard normal noise from this seed.
    Noise(u64),
}

/// The arguments of torchvision's `affine`. Angles are in degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    pub angle: f64,
    pub translate: [f64; 2],
    pub scale: f64,
    pub shear: [f64; 2],
    pub center: Option<[f64; 2]>,
    /// v2 works the matrix out in another order, which moves a rare pixel.
    pub v2: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op<'a> {
    Crop(Rect),
    Resize(Size, Sampling),
    Pad(Margins, Border, &'a [f64]),
    FlipHorizontal,
    FlipVertical,
    Affine(Affine, Filter, &'a [f64]),
    Rotate {
        angle: f64,
        expand: bool,
        center: Option<[f64; 2]>,
        filter: Filter,
        fill: &'a [f64],
    },
    Grayscale(usize),
    Brightness(f64),
    Contrast(f64),
    Saturation(f64),
    Hue(f64),
    Sharpness(f64),
    Posterize(u8),
    /// The threshold, on a scale to 255.
    Solarize(f64),
    AutoContrast,
    Equalize,
    Blur(Size, f64),
    Erase(Rect, Paint<'a>),
}
