//! Operations as tuples, for the arrays that NumPy transforms.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::parse::{BORDERS, FILTERS};
use crate::image::transform::{Affine, Op, Paint};

fn name<T: PartialEq + Copy>(names: &[(&'static str, T)], value: T) -> Option<&'static str> {
    names
        .iter()
        .find(|(_, known)| *known == value)
        .map(|(name, _)| *name)
}

pub fn op<'py>(py: Python<'py>, op: Op) -> PyResult<Bound<'py, PyAny>> {
    macro_rules! tuple {
        ($($item:expr),+) => { ($($item,)+).into_bound_py_any(py) };
    }
    match op {
        Op::Crop(part) => tuple!("crop", part.y, part.x, part.height, part.width),
        Op::Resize(size, how) => tuple!(
            "resize",
            [size.height, size.width],
            name(&FILTERS, how.filter),
            how.antialias
        ),
        Op::Pad(margins, border, fill) => tuple!("pad", margins, fill, name(&BORDERS, border)),
        Op::FlipHorizontal => tuple!("hflip"),
        Op::FlipVertical => tuple!("vflip"),
        Op::Affine(
            Affine {
                angle,
                translate,
                scale,
                shear,
                center,
                ..
            },
            filter,
            fill,
        ) => {
            tuple!(
                "affine",
                angle,
                translate,
                scale,
                shear,
                name(&FILTERS, filter),
                fill,
                center
            )
        }
        Op::Rotate {
            angle,
            expand,
            center,
            filter,
            fill,
        } => tuple!(
            "rotate",
            angle,
            name(&FILTERS, filter),
            expand,
            center,
            fill
        ),
        Op::Grayscale(channels) => tuple!("rgb_to_grayscale", channels),
        Op::Brightness(factor) => tuple!("adjust_brightness", factor),
        Op::Contrast(factor) => tuple!("adjust_contrast", factor),
        Op::Saturation(factor) => tuple!("adjust_saturation", factor),
        Op::Hue(shift) => tuple!("adjust_hue", shift),
        Op::Sharpness(factor) => tuple!("adjust_sharpness", factor),
        Op::Posterize(bits) => tuple!("posterize", bits),
        Op::Solarize(threshold) => tuple!("solarize", threshold),
        Op::AutoContrast => tuple!("autocontrast"),
        Op::Equalize => tuple!("equalize"),
        Op::Blur(kernel, sigma) => tuple!("gaussian_blur", [kernel.width, kernel.height], sigma),
        Op::Erase(part, Paint::Solid(values)) => {
            tuple!("erase", part.y, part.x, part.height, part.width, values)
        }
        Op::Erase(part, Paint::Noise(seed)) => {
            tuple!("erase", part.y, part.x, part.height, part.width, seed)
        }
    }
}
