//! Changes of colour to L and RGB pictures, with torchvision's arithmetic for uint8 tensors.
//!
//! It works in single precision and truncates. v2 fuses some multiplications with the next
//! addition, which shows in the result.

// See `vectorised`.
#![allow(clippy::inline_always)]

use super::color::{look_up, map_colors, map_planes};
use super::convolve::{map_interior, smoothed};
use super::histogram::histogram;
use super::picture::Picture;
use super::simd::{truncated_byte, vectorised};
use crate::error::Result;
use crate::image::Mode;
use crate::image::scratch::Scratch;

#[inline(always)]
fn luma(color: [u8; 3], v2: bool) -> u8 {
    let [red, green, blue] = color.map(f32::from);
    truncated_byte(if v2 {
        blue.mul_add(0.114, green.mul_add(0.587, red * 0.2989))
    } else {
        red * 0.2989 + green * 0.587 + blue * 0.114
    })
}

/// `value`, moved away from `base` by `factor`.
#[inline(always)]
fn blend(base: f32, value: u8, factor: f64, v2: bool) -> u8 {
    let (kept, share) = (f32::from(value) * factor as f32, (1.0 - factor) as f32);
    truncated_byte(if v2 {
        base.mul_add(share, kept)
    } else {
        base * share + kept
    })
}

fn table(map: impl Fn(u8) -> u8) -> [u8; 256] {
    std::array::from_fn(|value| map(value as u8))
}

pub fn saturation(picture: &mut Picture, factor: f64, v2: bool) {
    map_planes(
        picture,
        #[inline(always)]
        move |planes| {
            map_colors(
                planes,
                #[inline(always)]
                |color @ [red, green, blue]| {
                    let gray = f32::from(luma(color, v2));
                    [
                        blend(gray, red, factor, v2),
                        blend(gray, green, factor, v2),
                        blend(gray, blue, factor, v2),
                    ]
                },
            );
        },
    );
}

pub fn contrast(picture: &mut Picture, factor: f64, v2: bool) {
    let (view, mut total) = (picture.view(), 0u64);
    vectorised(
        #[inline(always)]
        || {
            for row in (0..view.size.height).map(|y| view.row(y)) {
                // A row has at most 2^24 pixels, so its sum fits.
                let mut sum = 0u32;
                if view.mode == Mode::L {
                    sum = row.iter().copied().map(u32::from).sum();
                } else {
                    for &color in row.as_chunks().0 {
                        sum += u32::from(luma(color, v2));
                    }
                }
                total += u64::from(sum);
            }
        },
    );
    let mean = total as f32 / view.size.area() as f32;
    let tables = [table(|value| blend(mean, value, factor, v2)); 3];
    look_up(picture, tables.as_flattened());
}

pub fn sharpness(picture: &mut Picture, factor: f64, v2: bool) -> Result<()> {
    let view = picture.view();
    if view.size.width.min(view.size.height) < 3 {
        return Ok(());
    }
    let mut result = map_interior(
        view,
        #[inline(always)]
        |around, out| {
            assert!(around.iter().all(|row| row.len() >= out.len()));
            for (x, out) in out.iter_mut().enumerate() {
                *out = smoothed(around, x);
            }
        },
    )?;
    let share = (1.0 - factor) as f32;
    for (y, out) in result.rows_mut().enumerate() {
        vectorised(
            #[inline(always)]
            || {
                for (out, &value) in out.iter_mut().zip(view.row(y)) {
                    let (smooth, own) = (f32::from(*out), f32::from(value));
                    *out = if v2 {
                        truncated_byte((smooth - own).mul_add(share, own))
                    } else {
                        blend(smooth, value, factor, false)
                    };
                }
            },
        );
    }
    *picture = result;
    Ok(())
}

pub fn autocontrast(picture: &mut Picture, v2: bool) {
    let stretching = |counts: &[u32]| {
        let darkest = counts.iter().position(|&count| count > 0).unwrap_or(0) as f32;
        let range = counts.iter().rposition(|&count| count > 0).unwrap_or(0) as f32 - darkest;
        table(|value| {
            let above = f32::from(value) - darkest;
            match (range > 0.0, v2) {
                (false, _) => value,
                (true, true) => truncated_byte(above / (range * (1.0 / 255.0))),
                (true, false) => truncated_byte(above * (range.recip() * 255.0)),
            }
        })
    };
    let tables: Vec<_> = histogram(picture.view())
        .chunks(256)
        .flat_map(stretching)
        .collect();
    look_up(picture, &tables);
}

/// A sum of pictures of one size, which have no gaps between their rows.
pub struct WeightedSum(Scratch<f32>);

impl WeightedSum {
    pub fn new(first: &Picture, weight: f64) -> Result<Self> {
        let mut sum = Self(Scratch::new(first.data.len())?);
        sum.0.fill(0.0);
        sum.add(first, weight);
        Ok(sum)
    }

    pub fn add(&mut self, picture: &Picture, weight: f64) {
        vectorised(
            #[inline(always)]
            || {
                for (sum, &value) in self.0.iter_mut().zip(&*picture.data) {
                    *sum += weight as f32 * f32::from(value);
                }
            },
        );
    }

    pub fn write(&self, picture: &mut Picture) {
        vectorised(
            #[inline(always)]
            || {
                for (out, &sum) in picture.data.iter_mut().zip(&*self.0) {
                    *out = truncated_byte(sum);
                }
            },
        );
    }
}
