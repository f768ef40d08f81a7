//! Conversions to gray.

use super::prelude::*;
use crate::image::transform::operations::Operation;

settings! {
    Grayscale {
        num_output_channels: usize,
    }
}

impl Grayscale {
    fn operation(&self) -> ops::Grayscale {
        ops::Grayscale {
            channels: self.num_output_channels,
        }
    }
}

impl Step for Grayscale {
    fn check(&self) -> Result<()> {
        require(
            matches!(self.num_output_channels, 1 | 3),
            "num_output_channels should be either 1 or 3",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        self.operation().form(input)
    }

    fn is_random(&self) -> bool {
        false
    }

    fn draw(&self, image: &mut dyn Target, _: &mut Stream) -> Result<()> {
        image.apply(&self.operation())
    }
}

settings! {
    RandomGrayscale {
        p: f64,
    }
}

impl Step for RandomGrayscale {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[Mode::L, Mode::Rgb])
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        if random.chance(self.p) {
            image.apply(&ops::Grayscale {
                channels: image.channels(),
            })?;
        }
        Ok(())
    }
}
