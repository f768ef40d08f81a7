//! A border, whose negative margins crop.

use super::prelude::*;
use crate::image::transform::check_size;

settings! {
    Pad {
        /// Left, top, right and bottom.
        padding: [i32; 4],
        fill: Color,
        padding_mode: Border,
    }
}

impl Step for Pad {
    fn form(&self, input: Form) -> Result<Form> {
        input.padded(self.padding_mode, &self.fill)
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        Some(padded(input?, self.padding))
    }

    fn is_random(&self) -> bool {
        false
    }

    fn draw(&self, image: &mut dyn Target, _: &mut Stream) -> Result<()> {
        pad(image, self.padding, self.padding_mode, &self.fill)
    }
}

pub fn padded(size: Size, [left, top, right, bottom]: [i32; 4]) -> Size {
    let grown = |side: usize, before: i32, after: i32| {
        side.saturating_add_signed(before as isize + after as isize)
    };
    Size {
        width: grown(size.width, left, right),
        height: grown(size.height, top, bottom),
    }
}

pub fn pad(image: &mut dyn Target, padding: [i32; 4], border: Border, fill: &[f64]) -> Result<()> {
    let cuts = padding.map(|margin| margin.min(0));
    if cuts != [0; 4] {
        let [left, top, ..] = cuts.map(|cut| cut.unsigned_abs() as usize);
        let kept = check_size(padded(image.size(), cuts))?;
        image.apply(&ops::Crop::of(top, left, kept))?;
    }
    let margins = padding.map(|margin| margin.max(0) as usize);
    if margins == [0; 4] {
        return Ok(());
    }
    image.apply(&ops::Pad {
        margins,
        fill: fill.to_vec(),
        border,
    })
}
