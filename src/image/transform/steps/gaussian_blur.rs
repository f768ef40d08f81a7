//! A blur of random strength.

use super::prelude::*;

settings! {
    GaussianBlur {
        /// Width and height.
        kernel_size: [usize; 2],
        sigma: Range,
    }
}

impl GaussianBlur {
    fn at(&self, sigma: f64) -> ops::Blur {
        ops::Blur {
            kernel: self.kernel_size,
            sigma,
        }
    }
}

impl Step for GaussianBlur {
    fn check(&self) -> Result<()> {
        self.sigma
            .iter()
            .try_for_each(|&bound| self.at(bound).check())
    }

    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[Mode::L, Mode::Rgb, Mode::Rgba])
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        image.apply(&self.at(within(self.sigma, random)))
    }
}
