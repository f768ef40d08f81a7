//! Fills one field of a batch from columns that are copied in bulk.

use super::{Field, Layout};
use crate::collate::{self, Mismatch, Output, SampleView};
use crate::column::{Gather, IndexMap, Slots};
use crate::error::{Error, Result};
use crate::runtime::{Block, Resources, SHARE_BYTES, bypasses_cache, installing_once};
use crate::source::Span;
use crate::source::remote::Prefetch;

/// Where a batch's samples are stored.
struct Located<'a> {
    spans: Vec<Span>,
    /// Each sample's column, or just one if they all have the same.
    columns: Vec<&'a dyn Gather>,
}

/// A sample's number in the batch, and where it goes.
type Slot<'a> = (usize, &'a mut [u8]);

pub fn gather(
    field: &Field,
    map: &IndexMap<dyn Gather>,
    indices: &[i64],
    resources: &Resources,
) -> Result<Output> {
    let mut samples = installing_once(|| locate(map, indices))?;
    let first = map.first();
    let step_bytes = first.step_bytes();
    let explain = |mismatch: Mismatch| {
        mismatch.explain(&field.name, |slot| format!("sample {}", indices[slot]))
    };
    let block_of = |steps| {
        Block::for_batch(
            &*resources.allocator,
            indices.len(),
            &first.shape(steps),
            first.item_size(),
        )
    };

    match &field.layout {
        Layout::Stack => {
            let steps = samples.spans[0].len;
            if let Some(slot) = samples.spans.iter().position(|span| span.len != steps) {
                let shapes = (first.shape(steps), first.shape(samples.spans[slot].len));
                return Err(explain(Mismatch::Unequal {
                    slot,
                    shapes,
                    padded: false,
                }));
            }
            let mut block = block_of(steps)?;
            samples.read_packed(&mut block.buffer, resources)?;
            Ok(Output::Stacked(block))
        }
        Layout::Pad(padding) if first.is_sequence() && padding.axes == [0] => {
            let (lengths, width) = padding
                .fit(samples.spans.iter().map(|span| span.len))
                .map_err(explain)?;
            let mut block = block_of(width)?;
            let slots = block.buffer.chunks_exact_mut((width * step_bytes).max(1));
            let mut slots: Vec<_> = (slots.zip(&mut samples.spans).zip(&lengths))
                .map(|((slot, span), &length)| {
                    span.len = length;
                    // The samples arrive from memory while the padding is written.
                    if let [column] = samples.columns[..] {
                        column.prefetch(*span);
                    }
                    padding.surround(slot, length * step_bytes)
                })
                .collect();
            samples.read_separate(&mut slots, resources)?;
            Ok(Output::Padded(
                block,
                lengths.into_iter().map(|length| length as i64).collect(),
            ))
        }
        Layout::Pad(padding) => {
            let blocks = samples.read_each(resources)?;
            let views: Vec<_> = blocks.iter().map(SampleView::of).collect();
            collate::pad(&views, padding, false, resources, explain)
        }
        Layout::Each => Ok(Output::Each(samples.read_each(resources)?)),
    }
}

/// Fills `bytes` with samples that have one shape, in this thread alone.
pub fn read_stacked(
    map: &IndexMap<dyn Gather>,
    indices: &[i64],
    bytes: &mut [u8],
    past_cache: bool,
) -> Result<()> {
    let samples = locate(map, indices)?;
    match samples.columns[..] {
        _ if bytes.is_empty() => Ok(()),
        [column] => column.read(&samples.spans, Slots::Packed { bytes, past_cache }),
        _ => {
            let slots = bytes.chunks_exact_mut(bytes.len() / indices.len());
            samples.read_runs(&mut samples.by_column(slots))
        }
    }
}

fn locate<'a>(map: &'a IndexMap<dyn Gather>, indices: &[i64]) -> Result<Located<'a>> {
    let name_file = |error: Error| error.in_any_file(map.first().file());
    let mut spans = Vec::with_capacity(indices.len());
    let mut columns = Vec::new();
    if let Some(rows) = map.rows_of_only_column(indices) {
        columns.push(map.first());
        let located = columns[0].locate(&rows.map_err(name_file)?, &mut spans);
        located.map_err(|error| match indices.get(spans.len()) {
            Some(&index) => error.in_sample(index),
            None => error,
        })?;
    } else {
        columns.reserve(indices.len());
        for (&index, resolved) in indices.iter().zip(map.resolve_each(indices)) {
            let (column, row) = resolved.map_err(name_file)?;
            column
                .locate(&[row], &mut spans)
                .map_err(|error| error.in_sample(index))?;
            columns.push(column);
        }
    }
    Ok(Located { spans, columns })
}

/// How many of `count` samples, which have `bytes` together, go to a thread at a time.
fn per_share(count: usize, bytes: usize) -> usize {
    if Prefetch::is_entered() {
        return count;
    }
    count.div_ceil((bytes / SHARE_BYTES).max(1))
}

impl Located<'_> {
    fn read_each(&self, resources: &Resources) -> Result<Vec<Block>> {
        let allocate = |&span| self.columns[0].block_for(span);
        let mut blocks = self
            .spans
            .iter()
            .map(allocate)
            .collect::<Result<Vec<_>>>()?;
        let mut slots: Vec<_> = blocks
            .iter_mut()
            .map(|block| &mut block.buffer[..])
            .collect();
        self.read_separate(&mut slots, resources)?;
        Ok(blocks)
    }

    fn read_packed(&self, bytes: &mut [u8], resources: &Resources) -> Result<()> {
        let slot_bytes = bytes.len() / self.spans.len();
        if slot_bytes == 0 {
            return Ok(());
        }
        let [column] = self.columns[..] else {
            return self.read_separate(
                &mut bytes.chunks_exact_mut(slot_bytes).collect::<Vec<_>>(),
                resources,
            );
        };
        let past_cache = bypasses_cache(bytes.len(), slot_bytes);
        let per_share = per_share(self.spans.len(), bytes.len());
        let shares = self
            .spans
            .chunks(per_share)
            .zip(bytes.chunks_mut(per_share * slot_bytes));
        resources.threads.share(shares, |(spans, bytes)| {
            column.read(spans, Slots::Packed { bytes, past_cache })
        })
    }

    fn read_separate(&self, slots: &mut [&mut [u8]], resources: &Resources) -> Result<()> {
        let bytes = slots.iter().map(|slot| slot.len()).sum();
        if bytes == 0 {
            return Ok(());
        }
        let per_share = per_share(slots.len(), bytes);
        if let [column] = self.columns[..] {
            let shares = self
                .spans
                .chunks(per_share)
                .zip(slots.chunks_mut(per_share));
            return resources.threads.share(shares, |(spans, slots)| {
                column.read(spans, Slots::Separate(slots))
            });
        }

        let mut slots = self.by_column(slots.iter_mut().map(|slot| &mut **slot));
        (resources.threads).share(slots.chunks_mut(per_share), |share| self.read_runs(share))
    }

    fn column_address(&self, sample: usize) -> usize {
        std::ptr::from_ref(self.columns[sample]).addr()
    }

    /// The numbered slots, grouped by column, since a column has costs for each call.
    fn by_column<'b>(&self, slots: impl Iterator<Item = &'b mut [u8]>) -> Vec<Slot<'b>> {
        let mut slots: Vec<_> = slots.enumerate().collect();
        slots.sort_by_key(|(sample, _)| self.column_address(*sample));
        slots
    }

    /// Makes one call for each run of slots that have the same column.
    fn read_runs(&self, slots: &mut [Slot<'_>]) -> Result<()> {
        let is_same = |a: &Slot, b: &Slot| self.column_address(a.0) == self.column_address(b.0);
        slots.chunk_by_mut(is_same).try_for_each(|run| {
            let column = self.columns[run[0].0];
            let (spans, mut slots): (Vec<_>, Vec<_>) = (run.iter_mut())
                .map(|(sample, out)| (self.spans[*sample], &mut out[..]))
                .unzip();
            column.read(&spans, Slots::Separate(&mut slots))
        })
    }
}
