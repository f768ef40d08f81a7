//! Changes of colour, with Pillow's arithmetic.

// See `vectorised`.
#![allow(clippy::inline_always)]

use super::blend::{blend, blend_block};
use super::picture::Picture;
use super::simd::vectorised;
use crate::error::Result;
use crate::image::{Mode, View};

/// Pixels that are split into planes at a time, which is the form that vectorises.
pub const BLOCK: usize = 32;

pub type Plane = [u8; BLOCK];

/// ITU-R 601, with 16 fractional bits.
#[inline(always)]
pub fn luma([red, green, blue]: [u8; 3]) -> u8 {
    let sum = u32::from(red) * 19_595 + u32::from(green) * 38_470 + u32::from(blue) * 7_471;
    ((sum + 0x8000) >> 16) as u8
}

/// Hands `change` the red, green and blue of an RGB or RGBA picture, block by block.
#[inline(always)]
pub fn map_planes(picture: &mut Picture, change: impl Fn([&mut Plane; 3])) {
    #[inline(always)]
    fn map_block<const N: usize>(pixels: &mut [[u8; N]], change: &impl Fn([&mut Plane; 3])) {
        let [mut red, mut green, mut blue] = [[0; BLOCK]; 3];
        for (at, pixel) in pixels.iter().enumerate() {
            (red[at], green[at], blue[at]) = (pixel[0], pixel[1], pixel[2]);
        }
        change([&mut red, &mut green, &mut blue]);
        for (at, pixel) in pixels.iter_mut().enumerate() {
            (pixel[0], pixel[1], pixel[2]) = (red[at], green[at], blue[at]);
        }
    }

    #[inline(always)]
    fn map_rows<const N: usize>(picture: &mut Picture, change: &impl Fn([&mut Plane; 3])) {
        for row in picture.rows_mut() {
            let (blocks, rest) = row.as_chunks_mut::<N>().0.as_chunks_mut::<BLOCK>();
            for block in blocks {
                map_block(block, change);
            }
            if !rest.is_empty() {
                map_block(rest, change);
            }
        }
    }

    vectorised(
        #[inline(always)]
        || match picture.mode {
            Mode::Rgb => map_rows::<3>(picture, &change),
            Mode::Rgba => map_rows::<4>(picture, &change),
            Mode::L | Mode::I16 => {}
        },
    );
}

#[inline(always)]
pub fn map_colors([red, green, blue]: [&mut Plane; 3], map: impl Fn([u8; 3]) -> [u8; 3]) {
    for at in 0..BLOCK {
        [red[at], green[at], blue[at]] = map([red[at], green[at], blue[at]]);
    }
}

/// Maps every value of an L or RGB picture.
#[inline(always)]
fn map_values(picture: &mut Picture, map: impl Fn(u8) -> u8) {
    for value in &mut *picture.data {
        *value = map(*value);
    }
}

/// Moves every value but alpha away from `base`.
fn blend_all(picture: &mut Picture, base: u8, factor: f32) {
    if picture.mode == Mode::Rgba {
        return map_planes(picture, |planes| {
            for plane in planes {
                blend_block(&[base; BLOCK], plane, factor);
            }
        });
    }
    let (blocks, rest) = picture.data.as_chunks_mut();
    vectorised(
        #[inline(always)]
        || {
            for block in blocks {
                blend_block(&[base; BLOCK], block, factor);
            }
        },
    );
    for value in rest {
        *value = blend(base, *value, factor);
    }
}

/// Writes the luma of each pixel of a row.
fn luma_row(row: &[u8], mode: Mode, out: &mut [u8]) {
    #[inline(always)]
    fn convert<const N: usize>(row: &[u8], out: &mut [u8]) {
        for (out, pixel) in out.iter_mut().zip(row.as_chunks::<N>().0) {
            *out = luma([pixel[0], pixel[1], pixel[2]]);
        }
    }

    vectorised(
        #[inline(always)]
        || match mode {
            Mode::Rgb => convert::<3>(row, out),
            Mode::Rgba => convert::<4>(row, out),
            Mode::L | Mode::I16 => out.copy_from_slice(row),
        },
    );
}

/// Pillow's `convert` among L, RGB and RGBA. Alpha is dropped without blending, or added as opaque.
pub fn convert(view: View, mode: Mode) -> Result<Picture> {
    #[inline(always)]
    fn map_row<const FROM: usize, const TO: usize>(
        row: &[u8],
        out: &mut [u8],
        map: impl Fn([u8; FROM]) -> [u8; TO],
    ) {
        // Storing value by value vectorises, and storing whole pixels does not.
        for (out, &pixel) in out
            .as_chunks_mut::<TO>()
            .0
            .iter_mut()
            .zip(row.as_chunks().0)
        {
            for (out, value) in out.iter_mut().zip(map(pixel)) {
                *out = value;
            }
        }
    }

    let mut picture = Picture::new(view.size, mode)?;
    for (y, out) in picture.rows_mut().enumerate() {
        let row = view.row(y);
        vectorised(
            #[inline(always)]
            || match (view.mode, mode) {
                (_, Mode::L) => luma_row(row, view.mode, out),
                (Mode::L, Mode::Rgb) => map_row(row, out, |[gray]| [gray; 3]),
                (Mode::L, Mode::Rgba) => map_row(row, out, |[gray]| [gray, gray, gray, 255]),
                (Mode::Rgb, Mode::Rgba) => map_row(row, out, |[r, g, b]| [r, g, b, 255]),
                (Mode::Rgba, Mode::Rgb) => map_row(row, out, |[r, g, b, _]| [r, g, b]),
                _ => out.copy_from_slice(row),
            },
        );
    }
    Ok(picture)
}

/// Replaces each value with its entry in its channel's 256 of `tables`.
pub fn look_up(picture: &mut Picture, tables: &[u8]) {
    fn look_up_rows<const N: usize>(picture: &mut Picture, tables: &[u8]) {
        let tables = &tables.as_chunks::<256>().0[..N];
        for row in picture.rows_mut() {
            for pixel in row.as_chunks_mut::<N>().0 {
                for (value, table) in pixel.iter_mut().zip(tables) {
                    *value = table[usize::from(*value)];
                }
            }
        }
    }

    for_pixel_bytes!(picture.mode, look_up_rows(picture, tables));
}

pub fn brightness(picture: &mut Picture, factor: f32) {
    blend_all(picture, 0, factor);
}

pub fn contrast(picture: &mut Picture, factor: f32) {
    let (view, mut total) = (picture.view(), 0);
    let mut grays = [0; 256];
    for y in 0..view.size.height {
        for pixels in view.row(y).chunks(grays.len() * view.mode.channels()) {
            let grays = &mut grays[..pixels.len() / view.mode.channels()];
            luma_row(pixels, view.mode, grays);
            total += u64::from(grays.iter().copied().map(u16::from).sum::<u16>());
        }
    }
    let mean = (total as f64 / view.size.area() as f64 + 0.5) as u8;
    blend_all(picture, mean, factor);
}

pub fn saturation(picture: &mut Picture, factor: f32) {
    map_planes(
        picture,
        #[inline(always)]
        move |[red, green, blue]| {
            let mut grays = [0; BLOCK];
            for at in 0..BLOCK {
                grays[at] = luma([red[at], green[at], blue[at]]);
            }
            blend_block(&grays, red, factor);
            blend_block(&grays, green, factor);
            blend_block(&grays, blue, factor);
        },
    );
}

pub fn posterize(picture: &mut Picture, bits: u8) {
    let mask = (0xff00u16 >> bits) as u8;
    map_values(picture, move |value| value & mask);
}

pub fn solarize(picture: &mut Picture, threshold: f64) {
    let first = threshold.ceil() as u8;
    map_values(
        picture,
        move |value| if value < first { value } else { !value },
    );
}

/// Takes each channel from the one that `order` names for it.
pub fn permute(picture: &mut Picture, order: &[usize]) {
    if let [red, green, blue] = *order {
        return map_planes(
            picture,
            #[inline(always)]
            |planes| {
                let before = [*planes[0], *planes[1], *planes[2]];
                for (plane, from) in planes.into_iter().zip([red, green, blue]) {
                    *plane = before[from];
                }
            },
        );
    }
    if let Ok(order) = <[usize; 4]>::try_from(order) {
        for pixel in picture
            .rows_mut()
            .flat_map(|row| row.as_chunks_mut::<4>().0)
        {
            *pixel = order.map(|from| pixel[from]);
        }
    }
}
