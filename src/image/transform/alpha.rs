//! Pillow interpolates RGBA with premultiplied alpha.

use super::picture::{Flips, Picture};
use crate::error::Result;
use crate::image::View;

pub fn with_premultiplied(
    view: View,
    interpolate: impl FnOnce(View) -> Result<Picture>,
) -> Result<Picture> {
    let mut premultiplied = Picture::copy(view, Flips::default())?;
    map_colors(&mut premultiplied, |color, alpha| {
        let product = color * alpha + 128;
        ((product >> 8) + product) >> 8
    });
    let mut result = interpolate(premultiplied.view())?;
    map_colors(&mut result, |color, alpha| match alpha {
        0 | 255 => color,
        _ => (255 * color / alpha).min(255),
    });
    Ok(result)
}

fn map_colors(picture: &mut Picture, map: impl Fn(u32, u32) -> u32) {
    for row in picture.rows_mut() {
        for [colors @ .., alpha] in row.as_chunks_mut::<4>().0 {
            *colors = colors.map(|color| map(color.into(), (*alpha).into()) as u8);
        }
    }
}
