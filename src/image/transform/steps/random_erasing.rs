//! Covering a random rectangle.

use super::draws::{ATTEMPTS, anywhere, part_of};
use super::prelude::*;
use crate::image::transform::parameters::Paint;

settings! {
    RandomErasing {
        p: f64,
        scale: Range,
        /// Of the height over the width.
        log_ratio: Range,
        /// None stands for noise.
        value: Option<Color>,
    }
}

impl Step for RandomErasing {
    fn form(&self, input: Form) -> Result<Form> {
        input.erased(self.value.as_deref())
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        if !random.chance(self.p) {
            return Ok(());
        }
        let whole = image.size();
        let turned = |Size { width, height }| Size {
            width: height,
            height: width,
        };
        let Some(part) = (0..ATTEMPTS)
            .map(|_| turned(part_of(whole, self.scale, self.log_ratio, random)))
            .find(|part| part.width < whole.width && part.height < whole.height)
        else {
            return Ok(());
        };
        let paint =
            (self.value.clone()).map_or_else(|| Paint::Noise(random.next_u64()), Paint::Solid);
        let ops::Crop {
            top,
            left,
            height,
            width,
        } = anywhere(whole, part, random);
        image.apply(&ops::Erase {
            top,
            left,
            height,
            width,
            paint,
        })
    }
}
