//! `RandAugment` and `TrivialAugmentWide`: the same fourteen operations at different strengths.

use super::draw::Emit;
use super::op::{Affine, Filter, Op};
use crate::error::Result;
use crate::image::Size;
use crate::sample::Stream;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub operations: usize,
    /// `RandAugment` has one bin. `TrivialAugmentWide` draws it, from wider ranges.
    pub magnitude: Option<usize>,
    pub bins: usize,
    pub filter: Filter,
    pub fill: Vec<f64>,
    /// v2 rounds thresholds and matrices differently.
    pub v2: bool,
}

impl Policy {
    pub(super) fn draw<'a>(
        &'a self,
        size: Size,
        random: &mut Stream,
        emit: Emit<'_, 'a>,
    ) -> Result<()> {
        (0..self.operations).try_for_each(|_| self.pick(size, random).map_or(Ok(()), &mut *emit))
    }

    fn pick(&self, size: Size, random: &mut Stream) -> Option<Op<'_>> {
        let (shear, shift, turn, enhance, lost_bits) = if self.magnitude.is_some() {
            let shift = [size.width, size.height].map(|side| 150.0 / 331.0 * side as f64);
            (0.3, shift, 30.0, 0.9, 4.0)
        } else {
            (0.99, [32.0; 2], 135.0, 0.99, 6.0)
        };
        let kind = random.below(14);
        let bin = self.magnitude.unwrap_or_else(|| random.below(self.bins));
        let sign = if random.chance(0.5) { -1.0 } else { 1.0 };
        let signed = |most: f64| sign * self.level(bin, 0.0, most as f32);
        let (filter, fill) = (self.filter, &self.fill[..]);
        let mut affine = Affine {
            angle: 0.0,
            translate: [0.0; 2],
            scale: 1.0,
            shear: [0.0; 2],
            center: None,
            v2: self.v2,
        };
        Some(match kind {
            0 | 1 => {
                affine.shear[kind] = signed(shear).atan().to_degrees();
                affine.center = Some([0.0; 2]);
                Op::Affine(affine, filter, fill)
            }
            2 | 3 => {
                affine.translate[kind - 2] = signed(shift[kind - 2]).trunc();
                Op::Affine(affine, filter, fill)
            }
            4 => Op::Rotate {
                angle: signed(turn),
                expand: false,
                center: None,
                filter,
                fill,
            },
            5 => Op::Brightness(1.0 + signed(enhance)),
            6 => Op::Saturation(1.0 + signed(enhance)),
            7 => Op::Contrast(1.0 + signed(enhance)),
            8 => Op::Sharpness(1.0 + signed(enhance)),
            9 => {
                let lost = bin as f32 / ((self.bins - 1) as f64 / lost_bits) as f32;
                let bits = if self.v2 {
                    (8.0 - lost).round_ties_even()
                } else {
                    8.0 - lost.round_ties_even()
                };
                Op::Posterize(bits as u8)
            }
            10 if self.v2 => Op::Solarize(255.0 * self.level(bin, 1.0, 0.0)),
            10 => Op::Solarize(self.level(bin, 255.0, 0.0)),
            11 => Op::AutoContrast,
            12 => Op::Equalize,
            _ => return None,
        })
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
