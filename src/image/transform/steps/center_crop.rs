//! A crop of the middle, which pads images that are too small.

use super::draws::nearest;
use super::prelude::*;

settings! {
    CenterCrop {
        size: Size,
    }
}

impl Step for CenterCrop {
    fn form(&self, input: Form) -> Result<Form> {
        input.padded(Border::Constant, &[0.0])
    }

    fn size(&self, _: Option<Size>) -> Option<Size> {
        Some(self.size)
    }

    fn is_random(&self) -> bool {
        false
    }

    /// Crops before it pads, so that no more is read or resized than will be seen.
    fn draw(&self, image: &mut dyn Target, _: &mut Stream) -> Result<()> {
        let whole = image.size();
        let (width, height) = (
            self.size.width.min(whole.width),
            self.size.height.min(whole.height),
        );
        let left = nearest((whole.width - width) as f64 / 2.0);
        let top = nearest((whole.height - height) as f64 / 2.0);
        image.apply(&ops::Crop {
            top,
            left,
            height,
            width,
        })?;
        let (across, down) = (self.size.width - width, self.size.height - height);
        if (across, down) == (0, 0) {
            return Ok(());
        }
        image.apply(&ops::Pad {
            margins: [across / 2, down / 2, across.div_ceil(2), down.div_ceil(2)],
            fill: vec![0.0],
            border: Border::Constant,
        })
    }
}
