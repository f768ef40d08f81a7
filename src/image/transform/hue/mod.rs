//! Turning the hue, through Pillow's 8-bit HSV.
//!
//! Pillow mixes single and double precision, and where it does shows in the result.

// The floats that are compared hold small integers.
#![allow(clippy::float_cmp)]

#[cfg(target_arch = "x86_64")]
mod avx2;

use super::color::{map_colors, map_planes};
use super::picture::Picture;
use super::simd::rounded;
use crate::image::Mode;

pub fn shift(picture: &mut Picture, turn: f64) {
    let steps = f32::from((turn * 255.0) as i32 as u8);
    map_planes(picture, |planes| {
        #[cfg(target_arch = "x86_64")]
        if super::simd::has_avx2() {
            #[allow(unsafe_code)]
            // SAFETY: the processor has the features.
            return unsafe { avx2::shift(planes, steps) };
        }
        map_colors(planes, |color| {
            let [hue, saturation, value] = to_hsv(color);
            to_rgb((hue + steps) % 256.0, saturation, value)
        });
    });
    if picture.mode == Mode::Rgba {
        // HSV has no alpha, so torchvision's result is opaque.
        for row in picture.rows_mut() {
            row.as_chunks_mut::<4>()
                .0
                .iter_mut()
                .for_each(|pixel| pixel[3] = 255);
        }
    }
}

fn to_hsv([red, green, blue]: [u8; 3]) -> [f32; 3] {
    let (red, green, blue) = (f32::from(red), f32::from(green), f32::from(blue));
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    let by_peak = |at_red: f32, at_green: f32, at_blue: f32| {
        let other = if green == value { at_green } else { at_blue };
        if red == value { at_red } else { other }
    };
    let range = chroma.max(1.0);
    let ahead = (value - by_peak(blue, red, green)) / range;
    let behind = (value - by_peak(green, blue, red)) / range;
    let sixths = (f64::from(by_peak(0.0, 2.0, 4.0)) + f64::from(ahead) - f64::from(behind)) as f32;
    let wrap = if sixths < 0.0 { 1.0f32 } else { 0.0 };
    let turn = (f64::from(sixths) * (1.0 / 6.0) + f64::from(wrap)) as f32;
    let level = |share: f32| (f64::from(share) * 255.0).floor() as f32;
    [level(turn), level(chroma / value.max(1.0)), value]
}

fn to_rgb(hue: f32, saturation: f32, value: f32) -> [u8; 3] {
    let sector = ((hue * 6.0 + 0.5) * (1.0 / 255.0)).floor();
    let progress = (hue * 6.0 - sector * 255.0) / 255.0;
    let strength = saturation / 255.0;
    let dimmed = |share: f64| (f64::from(value) * (1.0 - share) + 0.5).floor() as f32;
    let low = value * (1.0 - strength);
    let falling = dimmed(f64::from(strength * progress));
    let rising = dimmed(f64::from(strength) * (1.0 - f64::from(progress)));
    let by_sector = |levels: [f32; 6]| rounded(levels[sector as usize % 6]) as u8;
    [
        by_sector([value, falling, low, low, rising, value]),
        by_sector([rising, value, value, falling, low, low]),
        by_sector([low, low, rising, value, value, falling]),
    ]
}
