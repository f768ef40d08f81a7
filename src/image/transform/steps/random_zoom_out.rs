//! A border of random widths, which makes the picture look further away.

use super::prelude::*;

settings! {
    RandomZoomOut {
        fill: Color,
        /// Of the result's sides over the picture's.
        side_range: Range,
        p: f64,
    }
}

impl Step for RandomZoomOut {
    fn check(&self) -> Result<()> {
        let [low, high] = self.side_range;
        require(
            1.0 <= low && low <= high,
            "side_range should be (min, max), and at least 1",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        input.padded(Border::Constant, &self.fill)
    }

    fn size(&self, _: Option<Size>) -> Option<Size> {
        None
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        if !random.chance(self.p) {
            return Ok(());
        }
        let (Size { width, height }, factor) = (image.size(), within(self.side_range, random));
        let [[left, right], [top, bottom]] = [width, height].map(|side| {
            let extra = ((side as f32 * factor as f32) as usize).saturating_sub(side);
            let before = random.below(extra.max(1));
            [before, extra - before]
        });
        image.apply(&ops::Pad {
            margins: [left, top, right, bottom],
            fill: self.fill.clone(),
            border: Border::Constant,
        })
    }
}
