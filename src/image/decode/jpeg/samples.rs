//! One row of MCUs from coded bits to samples, on CPUs with AVX2.

use super::block::Block;
use super::idct::inverse_pair;
use super::libjpeg::Plane;
use super::scan::{MAX_MCU_BLOCKS, Scan};

/// MCUs that are decoded before any is transformed: few enough to stay in the first-level cache.
const RUN: usize = 8;

/// The blocks of a run of MCUs, laid out component by component and row by row.
#[repr(align(64))]
pub struct Coefficients([Block; RUN * MAX_MCU_BLOCKS]);

impl Default for Coefficients {
    fn default() -> Self {
        Self([[0; 64]; RUN * MAX_MCU_BLOCKS])
    }
}

pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("movbe")
}

/// Writes the window's next row of MCUs. `None` if the data is damaged.
#[target_feature(enable = "avx2,bmi2,movbe")]
pub fn fill_row(
    scan: &mut Scan<'_>,
    Coefficients(blocks): &mut Coefficients,
    planes: &mut [Plane],
) -> Option<()> {
    let mcus = scan.start_row()?;
    for first in (0..mcus).step_by(RUN) {
        let count = RUN.min(mcus - first);
        for mcu in 0..count {
            scan.decode_mcu(blocks, |place| {
                RUN * place.row_start + mcu * place.row_length + place.x
            })?;
        }
        let mut rest = &mut blocks[..];
        for plane in &mut *planes {
            for y in 0..plane.blocks_down {
                let row;
                (row, rest) = rest.split_at_mut(RUN * plane.blocks_across);
                let used = (count * plane.blocks_across).next_multiple_of(2);
                transform(
                    &mut row[..used],
                    plane,
                    8 * first * plane.blocks_across,
                    8 * y,
                )?;
            }
        }
    }
    Some(())
}

#[inline(never)]
#[target_feature(enable = "avx2")]
fn transform(blocks: &mut [Block], plane: &mut Plane, left: usize, top: usize) -> Option<()> {
    for (number, pair) in blocks.as_chunks_mut().0.iter_mut().enumerate() {
        let samples = inverse_pair(pair, &plane.quantizers)?;
        plane.write(left + 16 * number, top, &samples);
    }
    Some(())
}
