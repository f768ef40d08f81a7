//! One of the crops of `FiveCrop`.

use super::draws::nearest;
use super::prelude::*;

settings! {
    PlacedCrop {
        size: Size,
        /// Down and across: 0 at the start, 0.5 in the middle and 1 at the end.
        place: [f64; 2],
    }
}

impl Step for PlacedCrop {
    fn form(&self, input: Form) -> Result<Form> {
        Ok(input)
    }

    fn size(&self, _: Option<Size>) -> Option<Size> {
        Some(self.size)
    }

    fn is_random(&self) -> bool {
        false
    }

    fn draw(&self, image: &mut dyn Target, _: &mut Stream) -> Result<()> {
        let (whole, Size { width, height }) = (image.size(), self.size);
        require(
            width <= whole.width && height <= whole.height,
            format_args!(
                "the crop size ({height}, {width}) is larger than the image size ({}, {})",
                whole.height, whole.width
            ),
        )?;
        let top = nearest((whole.height - height) as f64 * self.place[0]);
        let left = nearest((whole.width - width) as f64 * self.place[1]);
        image.apply(&ops::Crop::of(top, left, self.size))
    }
}
