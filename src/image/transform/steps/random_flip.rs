//! Flips that happen with probability `p`.

use super::prelude::*;

settings! {
    RandomHorizontalFlip {
        p: f64,
    }
}

impl Step for RandomHorizontalFlip {
    fn form(&self, input: Form) -> Result<Form> {
        Ok(input)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        if random.chance(self.p) {
            image.apply(&ops::HorizontalFlip {})?;
        }
        Ok(())
    }
}

settings! {
    RandomVerticalFlip {
        p: f64,
    }
}

impl Step for RandomVerticalFlip {
    fn form(&self, input: Form) -> Result<Form> {
        Ok(input)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        if random.chance(self.p) {
            image.apply(&ops::VerticalFlip {})?;
        }
        Ok(())
    }
}
