//! An inversion of the bright values, with probability `p`.

use super::prelude::*;

settings! {
    RandomSolarize {
        threshold: f64,
        p: f64,
    }
}

impl Step for RandomSolarize {
    fn check(&self) -> Result<()> {
        require(!self.threshold.is_nan(), "threshold should be a number")
    }

    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[Mode::L, Mode::Rgb])
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        if random.chance(self.p) {
            image.apply(&ops::Solarize {
                threshold: self.threshold,
            })?;
        }
        Ok(())
    }
}
