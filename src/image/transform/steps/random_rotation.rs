//! A rotation by a random angle.

use super::prelude::*;

settings! {
    RandomRotation {
        degrees: Range,
        interpolation: Filter,
        expand: bool,
        center: Option<[f64; 2]>,
        fill: Color,
    }
}

impl Step for RandomRotation {
    fn form(&self, input: Form) -> Result<Form> {
        input.warped(self.interpolation, &self.fill)
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        input.filter(|_| !self.expand)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        image.apply(&ops::Rotate {
            angle: within(self.degrees, random),
            filter: self.interpolation,
            expand: self.expand,
            center: self.center,
            fill: self.fill.clone(),
        })
    }
}
