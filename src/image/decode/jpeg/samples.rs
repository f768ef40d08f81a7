//! One row of MCUs from coded bits to samples, on CPUs with AVX2.

// The vector code needs CPU features, which are checked at run time.
#![allow(unsafe_code)]

use super::block::Block;
use super::idct::{Avx2, Avx512, Vector, inverse};
use super::libjpeg::Plane;
use super::scan::{MAX_MCU_BLOCKS, Scan};
use crate::runtime::simd::has_avx512;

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
                let row = &mut row[..(count * plane.blocks_across).next_multiple_of(4)];
                let (left, top) = (8 * first * plane.blocks_across, 8 * y);
                if has_avx512() {
                    // SAFETY: the processor has the features.
                    unsafe { transform_avx512(row, plane, left, top)? };
                } else {
                    transform_avx2(row, plane, left, top)?;
                }
            }
        }
    }
    Some(())
}

#[inline(never)]
#[target_feature(enable = "avx2")]
fn transform_avx2(blocks: &mut [Block], plane: &mut Plane, left: usize, top: usize) -> Option<()> {
    // SAFETY: this function has the features.
    unsafe { transform::<Avx2>(blocks, plane, left, top) }
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn transform_avx512(
    blocks: &mut [Block],
    plane: &mut Plane,
    left: usize,
    top: usize,
) -> Option<()> {
    // SAFETY: this function has the features.
    unsafe { transform::<Avx512>(blocks, plane, left, top) }
}

/// Leaves the blocks zeroed.
///
/// # Safety
/// The processor has the instructions of `V`.
#[allow(clippy::inline_always)]
#[inline(always)]
unsafe fn transform<V: Vector>(
    blocks: &mut [Block],
    plane: &mut Plane,
    left: usize,
    top: usize,
) -> Option<()> {
    for (number, blocks) in blocks.chunks_exact_mut(V::BLOCKS).enumerate() {
        // SAFETY: the caller's promise.
        let samples = unsafe { inverse::<V>(blocks, &plane.quantizers)? }.map(V::bytes);
        blocks.fill([0; 64]);
        plane.write(
            left + 8 * V::BLOCKS * number,
            top,
            bytemuck::cast_slice(&samples),
        );
    }
    Some(())
}
