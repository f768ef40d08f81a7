//! The random draws that several steps share.

use crate::image::Size;
use crate::image::transform::operations::Crop;
use crate::sample::Stream;

/// The bounds of a uniform draw.
pub type Range = [f64; 2];

/// How often torchvision tries for a random rectangle that fits.
pub const ATTEMPTS: usize = 10;

/// A uniform draw, rounded to single precision as torch's are.
pub fn within([low, high]: Range, random: &mut Stream) -> f64 {
    f64::from(random.uniform(low, high) as f32)
}

/// Python's `round`.
pub fn nearest(value: f64) -> usize {
    value.round_ties_even() as usize
}

/// A size, by its share of the area of `whole` and the logarithm of its width over its height.
pub fn part_of(whole: Size, scale: Range, log_ratio: Range, random: &mut Stream) -> Size {
    let area = whole.area() as f64 * within(scale, random);
    let ratio = within(log_ratio, random).exp();
    Size {
        width: nearest((area * ratio).sqrt()),
        height: nearest((area / ratio).sqrt()),
    }
}

/// A place for `part`, which must fit into `whole`.
pub fn anywhere(whole: Size, part: Size, random: &mut Stream) -> Crop {
    let top = random.below(whole.height - part.height + 1);
    let left = random.below(whole.width - part.width + 1);
    Crop::of(top, left, part)
}

/// The numbers below `count`, in a random order.
pub fn shuffled(count: usize, random: &mut Stream) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    (0..count.saturating_sub(1)).for_each(|at| order.swap(at, at + random.below(count - at)));
    order
}
