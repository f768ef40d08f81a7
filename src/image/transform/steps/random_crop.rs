//! A crop of a fixed size at a random place, after optional padding.

use super::draws::anywhere;
use super::pad::{pad, padded};
use super::prelude::*;
use crate::image::transform::check_size;

settings! {
    RandomCrop {
        size: Size,
        /// Left, top, right and bottom.
        padding: [i32; 4],
        pad_if_needed: bool,
        fill: Color,
        padding_mode: Border,
        /// torchvision's v2 pads once where v1 pads twice, which shows in mirrored borders.
        v2: bool,
    }
}

impl Step for RandomCrop {
    fn form(&self, input: Form) -> Result<Form> {
        input.padded(self.padding_mode, &self.fill)
    }

    fn size(&self, _: Option<Size>) -> Option<Size> {
        Some(self.size)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let (crop, first) = (check_size(self.size)?, padded(image.size(), self.padding));
        let mut extra = [0; 4];
        if self.pad_if_needed {
            let across = crop.width.saturating_sub(first.width) as i32;
            let down = crop.height.saturating_sub(first.height) as i32;
            extra = [across, down, across, down];
        }
        if self.v2 {
            let both = std::array::from_fn(|side| self.padding[side].saturating_add(extra[side]));
            pad(image, both, self.padding_mode, &self.fill)?;
        } else {
            pad(image, self.padding, self.padding_mode, &self.fill)?;
            pad(image, extra, self.padding_mode, &self.fill)?;
        }
        let whole = image.size();
        require(
            crop.width <= whole.width && crop.height <= whole.height,
            format_args!(
                "Required crop size ({}, {}) is larger than input image size ({}, {})",
                crop.height, crop.width, whole.height, whole.width
            ),
        )?;
        image.apply(&anywhere(whole, crop, random))
    }
}
