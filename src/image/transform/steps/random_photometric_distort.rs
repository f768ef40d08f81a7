//! The changes of colour from the SSD detector, each with probability `p`.

use super::color_jitter::ColorJitter;
use super::draws::shuffled;
use super::prelude::*;

settings! {
    RandomPhotometricDistort {
        jitter: ColorJitter,
        p: f64,
    }
}

impl Step for RandomPhotometricDistort {
    fn check(&self) -> Result<()> {
        self.jitter.check()
    }

    fn form(&self, input: Form) -> Result<Form> {
        self.jitter.form(input)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        // The contrast changes either before the saturation and the hue, or after them.
        for change in [[0, 1, 2, 3], [0, 2, 3, 1]][random.below(2)] {
            if random.chance(self.p) {
                self.jitter.draw_change(change, image, random)?;
            }
        }
        if random.chance(self.p) {
            let order = shuffled(image.channels(), random);
            image.apply(&ops::PermuteChannels { order })?;
        }
        Ok(())
    }
}
