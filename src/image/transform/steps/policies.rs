//! The operations that all automatic augmentations choose from, and the two that choose evenly:
//! `RandAugment` and `TrivialAugmentWide`.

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
        let most = Limits::usual(image.size());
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
            bits: 8.0,
            lost_bits: 6.0,
        };
        self.policy.draw(&most, None, image, random)
    }
}

named_enum! {
    Kind {
        ShearX = "ShearX",
        ShearY = "ShearY",
        TranslateX = "TranslateX",
        TranslateY = "TranslateY",
        Rotate = "Rotate",
        Brightness = "Brightness",
        Color = "Color",
        Contrast = "Contrast",
        Sharpness = "Sharpness",
        Posterize = "Posterize",
        Solarize = "Solarize",
        AutoContrast = "AutoContrast",
        Equalize = "Equalize",
        Identity = "Identity",
        Invert = "Invert",
    }
}

impl Kind {
    /// All but `Invert`. Seeded batches depend on this order.
    pub const USUAL: [Self; 14] = {
        #[allow(clippy::enum_glob_use)]
        use Kind::*;
        [
            ShearX,
            ShearY,
            TranslateX,
            TranslateY,
            Rotate,
            Brightness,
            Color,
            Contrast,
            Sharpness,
            Posterize,
            Solarize,
            AutoContrast,
            Equalize,
            Identity,
        ]
    };

    pub fn has_strength(self) -> bool {
        !matches!(
            self,
            Self::AutoContrast | Self::Equalize | Self::Identity | Self::Invert
        )
    }

    pub fn is_enhancer(self) -> bool {
        matches!(
            self,
            Self::Brightness | Self::Color | Self::Contrast | Self::Sharpness
        )
    }
}

/// The strength of the operations in the last bin.
pub struct Limits {
    pub shear: f64,
    pub shift: [f64; 2],
    pub turn: f64,
    pub enhance: f64,
    /// The bits that posterizing keeps in the first bin, and how many fewer in the last.
    pub bits: f32,
    pub lost_bits: f64,
}

impl Limits {
    /// Those of `RandAugment` and `AutoAugment`.
    pub fn usual(Size { width, height }: Size) -> Self {
        Self {
            shear: 0.3,
            shift: [width, height].map(|side| 150.0 / 331.0 * side as f64),
            turn: 30.0,
            enhance: 0.9,
            bits: 8.0,
            lost_bits: 4.0,
        }
    }
}

settings! {
    /// The settings that all automatic augmentations share.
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

    pub fn form(&self, input: Form) -> Result<Form> {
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
        let kind = Kind::USUAL[random.below(Kind::USUAL.len())];
        let bin = bin.unwrap_or_else(|| random.below(self.bins));
        (self.operation(kind, most, bin, random)).map_or(Ok(()), |drawn| image.apply(&*drawn))
    }

    /// The operation of this kind at the strength of `bin`, in a random direction.
    pub fn operation(
        &self,
        kind: Kind,
        most: &Limits,
        bin: usize,
        random: &mut Stream,
    ) -> Option<Box<dyn ops::Augmentation>> {
        let sign = if random.chance(0.5) { -1.0 } else { 1.0 };
        let signed = |most: f64| sign * self.level(bin, 0.0, most as f32);
        let factor = 1.0 + signed(most.enhance);
        Some(match kind {
            Kind::ShearX | Kind::ShearY => {
                let mut affine = self.identity();
                affine.shear[usize::from(kind == Kind::ShearY)] =
                    signed(most.shear).atan().to_degrees();
                affine.center = Some([0.0; 2]);
                Box::new(affine)
            }
            Kind::TranslateX | Kind::TranslateY => {
                let (mut affine, axis) = (self.identity(), usize::from(kind == Kind::TranslateY));
                affine.translate[axis] = signed(most.shift[axis]).trunc();
                Box::new(affine)
            }
            Kind::Rotate => Box::new(ops::Rotate {
                angle: signed(most.turn),
                filter: self.interpolation,
                expand: false,
                center: None,
                fill: self.fill.clone(),
            }),
            Kind::Brightness => Box::new(ops::Brightness { factor }),
            Kind::Color => Box::new(ops::Saturation { factor }),
            Kind::Contrast => Box::new(ops::Contrast { factor }),
            Kind::Sharpness => Box::new(ops::Sharpness { factor }),
            Kind::Posterize => {
                let lost = bin as f32 / ((self.bins - 1) as f64 / most.lost_bits) as f32;
                let bits = if self.v2 {
                    (most.bits - lost).round_ties_even()
                } else {
                    most.bits - lost.round_ties_even()
                };
                Box::new(ops::Posterize { bits: bits as u8 })
            }
            Kind::Solarize => {
                let threshold = if self.v2 {
                    255.0 * self.level(bin, 1.0, 0.0)
                } else {
                    self.level(bin, 255.0, 0.0)
                };
                Box::new(ops::Solarize { threshold })
            }
            Kind::AutoContrast => Box::new(ops::AutoContrast {}),
            Kind::Equalize => Box::new(ops::Equalize {}),
            Kind::Invert => Box::new(ops::Invert {}),
            Kind::Identity => return None,
        })
    }

    /// The affine map that moves nothing.
    fn identity(&self) -> ops::Affine {
        ops::Affine {
            angle: 0.0,
            translate: [0.0; 2],
            scale: 1.0,
            shear: [0.0; 2],
            filter: self.interpolation,
            fill: self.fill.clone(),
            center: None,
            v2: self.v2,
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
