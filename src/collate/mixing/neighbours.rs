//! Combines each sample of a batch with the one before it, in place.
//!
//! A batch is far larger than the cache, so the time goes into memory traffic. The samples are cut
//! into stripes, and a stripe is taken through the whole batch while the previous sample's part of
//! it stays in the first cache. Each byte is thus read once and written once, with no second buffer.

// The loops vectorise for AVX2 only if they are inlined into `vectorised`.
#![allow(clippy::inline_always)]

use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::error::Result;
use crate::image::transform::vectorised;
use crate::runtime::{CACHE_LINE, Resources, Scalar, nearest_bfloat, prefetch};

const STRIPE_BYTES: usize = 16 << 10;
/// MixUp works on this much between two requests for the next sample's bytes.
const RUN_BYTES: usize = 1 << 10;

/// Makes each sample `share` of itself and the rest of the one before. `scalar` is a float.
/// Both products are rounded before they are added, as in torch.
pub fn blend(
    batch: &mut [u8],
    count: usize,
    scalar: Scalar,
    share: f64,
    resources: &Resources,
) -> Result<()> {
    let size = batch.len().checked_div(count).unwrap_or(0);
    let starts = (0..size).step_by(RUN_BYTES);
    let runs: Vec<_> = starts.map(|at| at..size.min(at + RUN_BYTES)).collect();
    let rest = 1.0 - share;
    let singles = [share as f32, rest as f32];
    combine(
        batch,
        count,
        &runs,
        resources,
        |own, previous| match scalar {
            Scalar::F16 => blend_halves(own, previous, singles),
            Scalar::Bf16 => blend_items(own, previous, |items| {
                let [own, previous] = [0, 1].map(|at| {
                    let value = f32::from_bits(u32::from(u16::from_ne_bytes(items[at])) << 16);
                    nearest_bfloat(value * singles[at])
                });
                ((nearest_bfloat(own + previous).to_bits() >> 16) as u16).to_ne_bytes()
            }),
            Scalar::F32 => blend_items(own, previous, |items| {
                let [own, previous] = items.map(f32::from_ne_bytes);
                (own * singles[0] + previous * singles[1]).to_ne_bytes()
            }),
            _ => blend_items(own, previous, |items| {
                let [own, previous] = items.map(f64::from_ne_bytes);
                (own * share + previous * rest).to_ne_bytes()
            }),
        },
    )
}

/// Gives each sample the bytes that the one before it had in these `runs`, which rise.
pub fn take_from_previous(
    batch: &mut [u8],
    count: usize,
    runs: &[Range<usize>],
    resources: &Resources,
) -> Result<()> {
    combine(batch, count, runs, resources, <[u8]>::swap_with_slice)
}

/// Calls `step` with each run of each sample, and with a copy of that run of the previous sample.
/// `step` must leave in the copy what the sample's run held.
fn combine(
    batch: &mut [u8],
    count: usize,
    runs: &[Range<usize>],
    resources: &Resources,
    step: impl Fn(&mut [u8], &mut [u8]) + Sync,
) -> Result<()> {
    let Some(run_bytes) = runs.first().map(Range::len).filter(|&bytes| bytes > 0) else {
        return Ok(());
    };
    let mut unassigned: Vec<_> = batch.chunks_exact_mut(batch.len() / count).collect();
    let mut end = 0;
    let stripes = runs.chunks(STRIPE_BYTES.div_ceil(run_bytes)).map(|runs| {
        let start = std::mem::replace(&mut end, runs[runs.len() - 1].end);
        let parts = unassigned.iter_mut();
        let parts = parts.filter_map(|sample| sample.split_off_mut(..end - start));
        (runs, start, parts.collect::<Vec<_>>())
    });
    resources
        .threads
        .share(stripes, |(runs, start, mut parts)| {
            let runs = || runs.iter().map(|run| run.start - start..run.end - start);
            let mut previous = Vec::with_capacity(STRIPE_BYTES + run_bytes);
            runs().for_each(|run| previous.extend_from_slice(&parts[count - 1][run]));
            for sample in 0..count {
                // The processor cannot foresee the jump from one sample to the next.
                let next = parts[(sample + 1) % count].as_ptr();
                for (run, previous) in runs().zip(previous.chunks_mut(run_bytes)) {
                    for at in run.clone().step_by(CACHE_LINE) {
                        prefetch(next.wrapping_add(at));
                    }
                    step(&mut parts[sample][run], previous);
                }
            }
            Ok(())
        })
}

#[inline(always)]
fn blend_items<const N: usize>(
    own: &mut [u8],
    previous: &mut [u8],
    mix: impl Fn([[u8; N]; 2]) -> [u8; N],
) {
    let (own, previous) = (own.as_chunks_mut().0, previous.as_chunks_mut().0);
    vectorised(
        #[inline(always)]
        || {
            for (own, previous) in own.iter_mut().zip(previous) {
                (*own, *previous) = (mix([*own, *previous]), *own);
            }
        },
    );
}

/// Only whole slices are converted to and from float16 with vector instructions.
fn blend_halves(own: &mut [u8], previous: &mut [u8], shares: [f32; 2]) {
    use half::slice::HalfBitsSliceExt;
    const MOST: usize = RUN_BYTES / 2;
    let count = own.len() / 2;
    let (mut bits, mut products) = ([0u16; MOST], [[0f32; MOST]; 2]);
    let bits = &mut bits[..count];
    for ((bytes, share), product) in [&*own, previous].into_iter().zip(shares).zip(&mut products) {
        bytemuck::cast_slice_mut(bits).copy_from_slice(bytes);
        let (halves, product) = (bits.reinterpret_cast_mut::<f16>(), &mut product[..count]);
        halves.convert_to_f32_slice(product);
        for value in &mut *product {
            *value *= share;
        }
        halves.convert_from_f32_slice(product);
        halves.convert_to_f32_slice(product);
    }
    let [sums, others] = &mut products;
    for (sum, other) in sums.iter_mut().zip(others) {
        *sum += *other;
    }
    (bits.reinterpret_cast_mut::<f16>()).convert_from_f32_slice(&sums[..count]);
    previous.copy_from_slice(own);
    own.copy_from_slice(bytemuck::cast_slice(bits));
}
