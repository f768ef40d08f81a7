//! `RandAugment` and `TrivialAugmentWide`: the same fourteen operations at different strengths.

use super::prelude::*;

settings! {
    RandAugment {
        num_ops: usize,
        magnitude: usize,
        policy: Policy,
    }
}

impl Step for RandAugment {
    fn check(&self) -> Result<()> {
        self.policy.check(self.magnitude)
    }

    fn form(&self, input: Form) -> Result<Form> {
        self.policy.form(input)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let Size { width, height } = image.size();
        let most = Limits {
            shear: 0.3,
            shift: [width, height].map(|side| 150.0 / 331.0 * side as f64),
            turn: 30.0,
            enhance: 0.9,
            lost_bits: 4.0,
        };
        (0..self.num_ops)
            .try_for_each(|_| self.policy.draw(&most, Some(self.magnitude), image, random))
    }
}

settings! {
    TrivialAugmentWide {
        policy: Policy,
    }
}

impl Step for TrivialAugmentWide {
    fn check(&self) -> Result<()> {
        self.policy.check(0)
    }

    fn form(&self, input: Form) -> Result<Form> {
        self.policy.form(input)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let most = Limits {
            shear: 0.99,
            shift: [32.0; 2],
            turn: 135.0,
            enhance: 0.99,
            lost_bits: 6.0,
        };
        self.policy.draw(&most, None, image, random)
    }
}

/// The strength of the operations in the last bin.
struct Limits {
    shear: f64,
    shift: [f64; 2],
    turn: f64,
    enhance: f64,
    lost_bits: f64,
}

settings! {
    /// The settings that the two share.
    Policy {
        bins: usize,
        interpolation: Filter,
        fill: Color,
        /// torchvision's v2 rounds thresholds and matrices differently.
        v2: bool,
    }
}

impl Policy {
    fn check(&self, bin: usize) -> Result<()> {
        require(
            self.bins >= 2 && bin < self.bins,
            "num_magnitude_bins must be at least 2, and greater than magnitude",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        (input.picture_in(&[Mode::L, Mode::Rgb])?).warped(self.interpolation, &self.fill)
    }

    /// Applies one of the operations, at the strength of `bin` or of a random one.
    fn draw(
        &self,
        most: &Limits,
        bin: Option<usize>,
        image: &mut dyn Target,
        random: &mut Stream,
    ) -> Result<()> {
        let kind = random.below(14);
        let bin = bin.unwrap_or_else(|| random.below(self.bins));
        let sign = if random.chance(0.5) { -1.0 } else { 1.0 };
        let signed = |most: f64| sign * self.level(bin, 0.0, most as f32);
        let factor = 1.0 + signed(most.enhance);
        match kind {
            0..4 => {
                let mut affine = ops::Affine {
                    angle: 0.0,
                    translate: [0.0; 2],
                    scale: 1.0,
                    shear: [0.0; 2],
                    filter: self.interpolation,
                    fill: self.fill.clone(),
                    center: None,
                    v2: self.v2,
                };
                if kind < 2 {
                    affine.shear[kind] = signed(most.shear).atan().to_degrees();
                    affine.center = Some([0.0; 2]);
                } else {
                    affine.translate[kind - 2] = signed(most.shift[kind - 2]).trunc();
                }
                image.apply(&affine)
            }
            4 => image.apply(&ops::Rotate {
                angle: signed(most.turn),
                filter: self.interpolation,
                expand: false,
                center: None,
                fill: self.fill.clone(),
            }),
            5 => image.apply(&ops::Brightness { factor }),
            6 => image.apply(&ops::Saturation { factor }),
            7 => image.apply(&ops::Contrast { factor }),
            8 => image.apply(&ops::Sharpness { factor }),
            9 => {
                let lost = bin as f32 / ((self.bins - 1) as f64 / most.lost_bits) as f32;
                let bits = if self.v2 {
                    (8.0 - lost).round_ties_even()
                } else {
                    8.0 - lost.round_ties_even()
                };
                image.apply(&ops::Posterize { bits: bits as u8 })
            }
            10 => {
                let threshold = if self.v2 {
                    255.0 * self.level(bin, 1.0, 0.0)
                } else {
                    self.level(bin, 255.0, 0.0)
                };
                image.apply(&ops::Solarize { threshold })
            }
            11 => image.apply(&ops::AutoContrast {}),
            12 => image.apply(&ops::Equalize {}),
            _ => Ok(()),
        }
    }

    /// `torch.linspace(first, last, bins)[bin]`, which counts from the nearer end.
    fn level(&self, bin: usize, first: f32, last: f32) -> f64 {
        let step = (last - first) / (self.bins - 1) as f32;
        f64::from(if bin < self.bins / 2 {
            step.mul_add(bin as f32, first)
        } else {
            (-step).mul_add((self.bins - 1 - bin) as f32, last)
        })
    }
}
