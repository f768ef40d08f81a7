//! Makes a batch of plain copies in stripes: each thread fills all fields of some samples.
//!
//! So the threads meet once for each batch, and share the look-up of the samples too.

use super::gathering::read_stacked;
use super::{Layout, Plan, PlannedColumn};
use crate::collate::Output;
use crate::column::{Column, Gather, IndexMap};
use crate::error::Result;
use crate::runtime::{Block, Resources, SHARE_BYTES, bypasses_cache, installing_once};

fn stacked(planned: &PlannedColumn) -> Option<&IndexMap<dyn Gather>> {
    match (&planned.column, &planned.fields[0].layout) {
        (Column::Gathered(map), Layout::Stack) => Some(map),
        _ => None,
    }
}

/// Whether each field is a stack of plain copies that have one shape.
pub fn suit(plan: &Plan) -> bool {
    let is_plain = |map: &IndexMap<dyn Gather>| map.leaves().into_iter().all(Gather::is_plain_copy);
    (plan.columns.iter())
        .all(|planned| stacked(planned).is_some_and(is_plain) && planned.column.is_uniform(0))
}

/// The outputs of a plan that `suit` accepts. `indices` is not empty.
pub fn gather(
    plan: &Plan,
    indices: &[i64],
    stripes: Option<usize>,
    resources: &Resources,
) -> Result<Vec<Output>> {
    let maps = || plan.columns.iter().filter_map(stacked);
    let allocate = |map: &IndexMap<dyn Gather>| {
        let (column, allocator) = (map.first(), &*resources.allocator);
        let shape = column.shape(column.fixed_steps().unwrap_or(0));
        Block::for_batch(allocator, indices.len(), &shape, column.item_size())
    };
    let mut blocks = maps().map(allocate).collect::<Result<Vec<_>>>()?;

    let stripes = stripes.unwrap_or_else(|| {
        let bytes: usize = blocks.iter().map(|block| block.buffer.len()).sum();
        let (shares, threads) = (bytes / SHARE_BYTES, resources.threads.count());
        // The same number for each thread, or the others would wait for the last stripe.
        (shares - shares % threads).max(shares.min(threads)).max(1)
    });
    let per_stripe = indices.len().div_ceil(stripes);
    let mut parts = Vec::with_capacity(stripes * blocks.len());
    let mut rests: Vec<_> = (blocks.iter_mut())
        .map(|block| (block.buffer.len() / indices.len(), &mut block.buffer[..]))
        .collect();
    for stripe in indices.chunks(per_stripe) {
        parts.extend(rests.iter_mut().map(|(slot_bytes, rest)| {
            let part = rest.split_off_mut(..stripe.len() * *slot_bytes);
            let past_cache = bypasses_cache(indices.len() * *slot_bytes, *slot_bytes);
            (part.unwrap_or_default(), past_cache)
        }));
    }
    let work = (indices.chunks(per_stripe)).zip(parts.chunks_mut(rests.len().max(1)));
    resources.threads.share(work, |(indices, parts)| {
        installing_once(|| {
            (maps().zip(parts)).try_for_each(|(map, (bytes, past_cache))| {
                read_stacked(map, indices, bytes, *past_cache)
            })
        })
    })?;
    Ok(blocks.into_iter().map(Output::Stacked).collect())
}
