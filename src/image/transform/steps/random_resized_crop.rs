//! A crop of random area and shape, resized to a fixed size.

use super::draws::{ATTEMPTS, anywhere, nearest, part_of};
use super::prelude::*;

settings! {
    RandomResizedCrop {
        size: Size,
        scale: Range,
        /// Bounds the central crop that is taken when no attempt fits.
        ratio: Range,
        log_ratio: Range,
        interpolation: Filter,
        antialias: bool,
    }
}

impl RandomResizedCrop {
    fn crop(&self, whole: Size, random: &mut Stream) -> ops::Crop {
        let fits = |part: &Size| {
            (1..=whole.width).contains(&part.width) && (1..=whole.height).contains(&part.height)
        };
        let mut attempts =
            (0..ATTEMPTS).map(|_| part_of(whole, self.scale, self.log_ratio, random));
        if let Some(part) = attempts.find(fits) {
            return anywhere(whole, part, random);
        }
        let [first, second] = self.ratio;
        let width = nearest(whole.height as f64 * first.max(second)).clamp(1, whole.width);
        let height = nearest(whole.width as f64 / first.min(second)).clamp(1, whole.height);
        ops::Crop {
            top: (whole.height - height) / 2,
            left: (whole.width - width) / 2,
            height,
            width,
        }
    }
}

impl Step for RandomResizedCrop {
    fn check(&self) -> Result<()> {
        require(
            self.ratio.iter().all(|&bound| bound > 0.0),
            "ratio must be positive",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        input.resized(self.interpolation, self.antialias)
    }

    fn size(&self, _: Option<Size>) -> Option<Size> {
        Some(self.size)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        image.apply(&self.crop(image.size(), random))?;
        image.apply(&ops::Resize {
            size: self.size,
            filter: self.interpolation,
            antialias: self.antialias,
        })
    }
}
