//! A change of perspective that draws each corner inwards.

use super::prelude::*;

settings! {
    RandomPerspective {
        distortion_scale: f64,
        p: f64,
        interpolation: Filter,
        fill: Color,
    }
}

impl Step for RandomPerspective {
    fn check(&self) -> Result<()> {
        require(
            (0.0..=1.0).contains(&self.distortion_scale),
            "distortion_scale should be between 0 and 1",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        input.warped(self.interpolation, &self.fill)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        if !random.chance(self.p) {
            return Ok(());
        }
        let Size { width, height } = image.size();
        let mut inset = |side: usize, is_far: bool| {
            let by = random.below((self.distortion_scale * (side / 2) as f64) as usize + 1);
            (if is_far { side - 1 - by } else { by }) as f64
        };
        let corners = [(false, false), (true, false), (true, true), (false, true)]
            .map(|(right, bottom)| [inset(width, right), inset(height, bottom)]);
        let coefficients = coefficients(corners, [width, height].map(|side| (side - 1) as f64));
        // No map exists if three corners are in line, as in a picture of one row.
        coefficients.map_or(Ok(()), |coefficients| {
            image.apply(&ops::Perspective {
                coefficients,
                filter: self.interpolation,
                fill: self.fill.clone(),
            })
        })
    }
}

/// The line through two points, as the factors of x, y and one in a sum that is zero on it.
fn line_through([x0, y0]: [f64; 2], [x1, y1]: [f64; 2]) -> [f64; 3] {
    [y0 - y1, x1 - x0, x0 * y1 - y0 * x1]
}

/// The map that takes `corners`, clockwise from the top left, to those of the rectangle from the
/// origin to `far`. It is rounded to single precision, as in torchvision.
fn coefficients(corners: [[f64; 2]; 4], far: [f64; 2]) -> Option<[f64; 8]> {
    let [origin, right, opposite, bottom] = corners;
    let at = |line: [f64; 3], [x, y]: [f64; 2]| line[0] * x + line[1] * y + line[2];
    // Each of these lines is zero at two corners. They are scaled to
    // be one at the opposite corner, where both results are then `far`.
    let [left, top, diagonal] = [
        line_through(origin, bottom),
        line_through(origin, right),
        line_through(right, bottom),
    ]
    .map(|line| line.map(|entry| entry / at(line, opposite)));
    let depth: [f64; 3] = std::array::from_fn(|index| left[index] + top[index] - diagonal[index]);
    let rows = [
        left.map(|entry| entry * far[0]),
        top.map(|entry| entry * far[1]),
        depth,
    ];
    let numbers: [f64; 8] =
        std::array::from_fn(|index| f64::from((rows[index / 3][index % 3] / depth[2]) as f32));
    (at(line_through(right, bottom), origin) != 0.0
        && numbers.iter().all(|number| number.is_finite()))
    .then_some(numbers)
}
