//! Random changes of brightness, contrast, saturation and hue, in a random order.

use super::draws::shuffled;
use super::prelude::*;

settings! {
    ColorJitter {
        brightness: Option<Range>,
        contrast: Option<Range>,
        saturation: Option<Range>,
        hue: Option<Range>,
    }
}

impl Step for ColorJitter {
    fn check(&self) -> Result<()> {
        let factors = [self.brightness, self.contrast, self.saturation];
        require(
            factors
                .iter()
                .flatten()
                .flatten()
                .all(|&factor| factor >= 0.0)
                && self.hue.iter().flatten().all(|turn| turn.abs() <= 0.5),
            "jitter factors must be non negative, and hue between -0.5 and 0.5",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[Mode::L, Mode::Rgb, Mode::Rgba])
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        (shuffled(4, random).into_iter())
            .try_for_each(|change| self.draw_change(change, image, random))
    }
}

impl ColorJitter {
    /// Draws one of the four changes, by its place in the settings.
    pub fn draw_change(
        &self,
        change: usize,
        image: &mut dyn Target,
        random: &mut Stream,
    ) -> Result<()> {
        let ranges = [self.brightness, self.contrast, self.saturation, self.hue];
        let Some(range) = ranges[change] else {
            return Ok(());
        };
        let factor = within(range, random);
        match change {
            0 => image.apply(&ops::Brightness { factor }),
            1 => image.apply(&ops::Contrast { factor }),
            2 => image.apply(&ops::Saturation { factor }),
            _ => image.apply(&ops::Hue { turn: factor }),
        }
    }
}
