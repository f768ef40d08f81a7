//! Resizes by a random factor, which keep the picture's shape.

use super::prelude::*;

settings! {
    ScaleJitter {
        /// As in torchvision, the first bounds the width and the second the height.
        target_size: [f64; 2],
        scale_range: Range,
        interpolation: Filter,
        antialias: bool,
    }
}

impl ScaleJitter {
    fn scaled(&self, Size { width, height }: Size, random: &mut Stream) -> [usize; 2] {
        let fitting = (self.target_size[0] / width as f64).min(self.target_size[1] / height as f64);
        let factor = fitting as f32 * within(self.scale_range, random) as f32;
        [width, height].map(|side| (side as f32 * factor) as usize)
    }

    fn bounds(&self) -> Vec<f64> {
        self.target_size.to_vec()
    }
}

settings! {
    RandomShortestSize {
        /// The lengths from which that of the shorter side is chosen.
        min_size: Vec<f64>,
        max_size: Option<f64>,
        interpolation: Filter,
        antialias: bool,
    }
}

impl RandomShortestSize {
    fn scaled(&self, Size { width, height }: Size, random: &mut Stream) -> [usize; 2] {
        let wanted = self.min_size[random.below(self.min_size.len())] / width.min(height) as f64;
        let most = self.max_size.unwrap_or(f64::INFINITY) / width.max(height) as f64;
        [width, height].map(|side| (side as f64 * wanted.min(most)) as usize)
    }

    fn bounds(&self) -> Vec<f64> {
        self.min_size.clone()
    }
}

macro_rules! scaling_steps {
    ($($kind:ident),+) => {$(
        impl Step for $kind {
            fn check(&self) -> Result<()> {
                let sides = self.bounds();
                require(
                    !sides.is_empty() && sides.iter().all(|&side| side > 0.0),
                    format_args!("the sizes should be positive, not {sides:?}"),
                )
            }

            fn form(&self, input: Form) -> Result<Form> {
                input.resized(self.interpolation, self.antialias)
            }

            fn size(&self, _: Option<Size>) -> Option<Size> {
                None
            }

            fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
                let [width, height] = self.scaled(image.size(), random).map(|side| side.max(1));
                image.apply(&ops::Resize {
                    size: Size { width, height },
                    filter: self.interpolation,
                    antialias: self.antialias,
                })
            }
        }
    )+};
}

scaling_steps!(ScaleJitter, RandomShortestSize);
