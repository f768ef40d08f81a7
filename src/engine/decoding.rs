//! Collects one field of a batch from samples that threads decode in any order.

use std::sync::OnceLock;

use super::{Field, Layout, Route};
use crate::collate::{self, Output, Piece, Problem};
use crate::error::{Error, Result};
use crate::image::transform::Sink;
use crate::image::{Apart, Decode};
use crate::runtime::{Block, Buffer, Resources, SharedBuffer};

/// The batch buffer of a stacked field. The first sample to show its shape decides it.
#[derive(Default)]
pub struct Stack(OnceLock<Option<(Vec<usize>, SharedBuffer)>>);

/// Gives a sample its slot of the stack if it fits there, and otherwise a block of its own.
pub(super) struct Placement<'a> {
    pub seat: Option<Seat<'a>>,
    pub apart: Apart,
}

#[derive(Clone, Copy)]
pub(super) struct Seat<'a> {
    pub stack: &'a Stack,
    pub slot: usize,
    pub slots: usize,
    pub resources: &'a Resources,
}

impl Sink for Placement<'_> {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        let bytes = self.apart.bytes_of(shape);
        if let Some(Seat {
            stack,
            slot,
            slots,
            resources,
        }) = self.seat
        {
            // One huge picture among small ones should end in the error about their sizes.
            let make = || {
                Some((
                    shape.to_vec(),
                    SharedBuffer::new(&*resources.allocator, slots, bytes).ok()?,
                ))
            };
            if let Some((stacked_shape, slots)) = stack.0.get_or_init(make)
                && stacked_shape == shape
            {
                return slots
                    .claim(slot)
                    .ok_or_else(|| Error::Runtime("a slot was filled twice".into()));
            }
        }
        self.apart.slot(shape)
    }
}

/// A sample of the finished batch: in its `slot` of the stack, unless it has a block of its `own`.
pub struct Placed {
    pub index: i64,
    pub slot: usize,
    pub own: Option<Block>,
}

pub fn assemble(
    field: &Field,
    route: &Route<dyn Decode>,
    stack: Stack,
    samples: Vec<Placed>,
    slots: usize,
    resources: &Resources,
) -> Result<Output> {
    let (shape, stacked) = match stack.0.into_inner().flatten() {
        Some((shape, filled)) => (shape, filled.into_buffer()),
        None => (Vec::new(), Buffer::on_heap(0)?),
    };
    if samples.len() == slots && samples.iter().all(|sample| sample.own.is_none()) {
        return Ok(Output::Stacked(Block {
            buffer: stacked,
            shape: [&[slots], &shape[..]].concat(),
        }));
    }

    let slot_bytes = stacked.len() / slots;
    let in_stack = |slot: usize| Piece {
        shape: &shape,
        bytes: &stacked[slot * slot_bytes..][..slot_bytes],
    };
    let pieces: Vec<_> = (samples.iter())
        .map(|sample| {
            sample
                .own
                .as_ref()
                .map_or_else(|| in_stack(sample.slot), Piece::of)
        })
        .collect();
    let explain = |problem: Problem| {
        problem.explain(&field.name, |at| {
            let index = samples[at].index;
            match route
                .resolve(index)
                .ok()
                .and_then(|(column, row)| column.file(row))
            {
                Some(path) => format!("sample {index} ({})", path.display()),
                None => format!("sample {index}"),
            }
        })
    };
    match &field.layout {
        Layout::Stack => collate::stack(&pieces, route.first().item_size(), resources, explain)
            .map(Output::Stacked),
        Layout::Pad(padding) => collate::pad(&pieces, padding, resources, explain),
        Layout::Each => Ok(Output::Each(
            samples
                .into_iter()
                .filter_map(|sample| sample.own)
                .collect(),
        )),
    }
}
