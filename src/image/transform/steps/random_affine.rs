//! A random rotation, shift, scaling and shear in one.

use super::prelude::*;

settings! {
    RandomAffine {
        degrees: Range,
        /// The largest shift, as shares of the width and the height.
        translate: [f64; 2],
        scale: Range,
        /// Along x, and along y.
        shear: [Range; 2],
        interpolation: Filter,
        fill: Color,
        center: Option<[f64; 2]>,
        v2: bool,
    }
}

impl Step for RandomAffine {
    fn check(&self) -> Result<()> {
        require(
            self.scale.iter().all(|&bound| bound > 0.0),
            "scale values should be positive",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        input.warped(self.interpolation, &self.fill)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let Size { width, height } = image.size();
        let reach = [
            self.translate[0] * width as f64,
            self.translate[1] * height as f64,
        ];
        image.apply(&ops::Affine {
            angle: within(self.degrees, random),
            translate: reach.map(|most| within([-most, most], random).round_ties_even()),
            scale: within(self.scale, random),
            shear: self.shear.map(|range| within(range, random)),
            filter: self.interpolation,
            fill: self.fill.clone(),
            center: self.center,
            v2: self.v2,
        })
    }
}
