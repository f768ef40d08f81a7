//! Samples that differ along some axes, filled up to one shape.

use super::Output;
use super::{Mismatch, SampleView, fill_slots, in_memory_order};
use crate::error::{Error, Result};
use crate::runtime::{Block, Resources};

pub struct Padding {
    /// Axes that the first sample has.
    pub axes: Vec<usize>,
    /// The bytes of one item.
    pub value: Vec<u8>,
    pub left: bool,
    pub multiple_of: usize,
    pub max_length: Option<usize>,
    pub truncate: bool,
}

impl Padding {
    /// The lengths that are kept along one axis, and the batch's width there.
    pub fn fit(
        &self,
        lengths: impl Iterator<Item = usize>,
    ) -> Result<(Vec<usize>, usize), Mismatch> {
        let limit = self.max_length.unwrap_or(usize::MAX);
        let mut kept: Vec<usize> = lengths.collect();
        for (slot, length) in kept.iter_mut().enumerate() {
            if *length > limit && !self.truncate {
                return Err(Mismatch::TooLong {
                    slot,
                    length: *length,
                    limit,
                });
            }
            *length = limit.min(*length);
        }
        let longest = kept.iter().copied().max().unwrap_or(0);
        // A width that overflows is refused when its batch is allocated.
        let width = longest.checked_next_multiple_of(self.multiple_of.max(1));
        Ok((kept, width.unwrap_or(usize::MAX).min(limit)))
    }

    /// Pads all of `slot` but the `bytes` where the sample goes, and returns those.
    pub fn surround<'a>(&self, slot: &'a mut [u8], bytes: usize) -> &'a mut [u8] {
        let (sample, filler) = if self.left {
            let (filler, sample) = slot.split_at_mut(slot.len() - bytes);
            (sample, filler)
        } else {
            slot.split_at_mut(bytes)
        };
        self.fill(filler);
        sample
    }

    fn fill(&self, bytes: &mut [u8]) {
        fn repeat<const N: usize>(bytes: &mut [u8], value: &[u8]) {
            bytes
                .as_chunks_mut::<N>()
                .0
                .fill(std::array::from_fn(|i| value[i]));
        }
        match &self.value[..] {
            [first, rest @ ..] if rest.iter().all(|byte| byte == first) => bytes.fill(*first),
            value @ [_, _] => repeat::<2>(bytes, value),
            value @ [_, _, _, _] => repeat::<4>(bytes, value),
            value @ [_, _, _, _, _, _, _, _] => repeat::<8>(bytes, value),
            value => bytes
                .chunks_exact_mut(value.len().max(1))
                .for_each(|item| item.copy_from_slice(value)),
        }
    }

    /// Copies as much of a sample as fits into a slot of shape `room`, and pads the rest.
    fn place(&self, shape: &[usize], bytes: &[u8], room: &[usize], slot: &mut [u8]) {
        if bytes.is_empty() || slot.is_empty() {
            return self.fill(slot);
        }
        let steps = shape[0].min(room[0]);
        let (from, to) = (bytes.len() / shape[0], slot.len() / room[0]);
        let inner = self.surround(slot, steps * to);
        if shape[1..] == room[1..] {
            return inner.copy_from_slice(&bytes[..inner.len()]);
        }
        for (bytes, slot) in bytes.chunks_exact(from).zip(inner.chunks_exact_mut(to)) {
            self.place(&shape[1..], bytes, &room[1..], slot);
        }
    }
}

/// `views` is not empty. With `channels_last` they are pictures that lie so, as the batch will.
pub fn pad(
    views: &[SampleView<'_>],
    padding: &Padding,
    channels_last: bool,
    resources: &Resources,
    explain: impl Fn(Mismatch) -> Error,
) -> Result<Output> {
    let (first, axes) = (views[0].shape, &padding.axes);
    let differs = |view: &SampleView<'_>| {
        view.shape.len() != first.len()
            || (0..first.len()).any(|axis| view.shape[axis] != first[axis] && !axes.contains(&axis))
    };
    if let Some(slot) = views.iter().position(differs) {
        let shapes = (first.to_vec(), views[slot].shape.to_vec());
        return Err(explain(Mismatch::Unequal {
            slot,
            shapes,
            padded: true,
        }));
    }

    let mut room = first.to_vec();
    let mut lengths = vec![0; views.len() * axes.len()];
    for (number, &axis) in axes.iter().enumerate() {
        let (kept, width) = padding
            .fit(views.iter().map(|view| view.shape[axis]))
            .map_err(&explain)?;
        room[axis] = width;
        for (slot, length) in kept.into_iter().enumerate() {
            lengths[slot * axes.len() + number] = length as i64;
        }
    }
    let mut block = Block::for_batch(
        &*resources.allocator,
        views.len(),
        &room,
        padding.value.len(),
    )?;
    fill_slots(&mut block, views, resources, |view, slot| {
        if channels_last {
            let [shape, room] = [view.shape, &room].map(in_memory_order);
            padding.place(&shape, view.bytes, &room, slot);
        } else {
            padding.place(view.shape, view.bytes, &room, slot);
        }
    })?;
    Ok(Output::Padded(block, lengths))
}
