//! Collects one field of a batch from samples that threads decode in any order.

use std::sync::OnceLock;

use super::{Field, Layout};
use crate::collate::{self, Mismatch, Output, SampleView};
use crate::column::{Decode, FieldSinks, IndexMap};
use crate::error::{Error, Result, printable};
use crate::image::transform::Sink;
use crate::runtime::{Block, Buffer, Resources, SharedBuffer, array_bytes};

/// The batch buffer of a stacked field. The first sample to show its shape decides it.
#[derive(Default)]
pub struct Stack(OnceLock<Option<(Vec<usize>, SharedBuffer)>>);

/// Whether the samples of a field are written channels-last. If the plan allows that, the first
/// sample to ask for its slot decides it, by being a tensor of a picture or not.
pub struct Interleaving(OnceLock<bool>);

impl Interleaving {
    pub fn new(is_allowed: bool) -> Self {
        Self(if is_allowed {
            OnceLock::new()
        } else {
            false.into()
        })
    }

    pub fn is_on(&self) -> bool {
        self.0.get() == Some(&true)
    }
}

/// Receives the fields of one sample from one column. Each goes straight to the sample's slot of its
/// stack if it fits there, and otherwise to a block of its own.
pub(super) struct SampleSinks<'a> {
    pub column: &'a dyn Decode,
    pub fields: &'a [Field],
    /// The number of the column's first field among all of the batch.
    pub first_field: usize,
    /// Those of all fields, or none if the sample must not use them.
    pub stacks: &'a [Stack],
    /// Those of all fields.
    pub interleavings: &'a [Interleaving],
    pub slot: usize,
    pub slots: usize,
    pub resources: &'a Resources,
    /// The sample's own blocks, with the numbers of their fields.
    pub blocks: &'a mut Vec<(usize, Block)>,
    /// The places among `blocks` of those that are planar, in a field that is not.
    pub planar: Vec<usize>,
    /// The column's field that is being written, and how many have been.
    pub current: usize,
    pub filled: usize,
}

impl FieldSinks for SampleSinks<'_> {
    fn field(&mut self, field: usize) -> &mut dyn Sink {
        self.current = field;
        self
    }
}

impl Sink for SampleSinks<'_> {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        // Another part of a concatenation may have decided for channels-last.
        let is_odd = self.interleaves(false);
        if is_odd {
            self.planar.push(self.blocks.len());
        }
        self.claim(shape, !is_odd)
    }

    fn tensor_slot(&mut self, shape: &[usize]) -> Result<(&mut [u8], bool)> {
        let interleaved = self.interleaves(true);
        Ok((self.claim(shape, true)?, interleaved))
    }
}

impl SampleSinks<'_> {
    /// Brings the blocks that were written planar into the layout of their fields.
    pub fn finish(&mut self) -> Result<()> {
        for &at in &self.planar {
            let (number, planar) = &mut self.blocks[at];
            // Any other shape ends in the error about unequal samples.
            if matches!(planar.shape[..], [3 | 4, (1..), (1..)]) {
                let item_size = self.column.item_size(*number - self.first_field);
                let mut block = Block::on_heap(planar.shape.clone(), item_size)?;
                collate::interleave(&SampleView::of(planar), &mut block.buffer, false);
                *planar = block;
            }
        }
        Ok(())
    }

    /// Whether the current field is channels-last, which is `proposal` if that is still open.
    fn interleaves(&self, proposal: bool) -> bool {
        *(self.interleavings[self.first_field + self.current].0).get_or_init(|| proposal)
    }

    fn claim(&mut self, shape: &[usize], may_stack: bool) -> Result<&mut [u8]> {
        let (number, item_size) = (
            self.first_field + self.current,
            self.column.item_size(self.current),
        );
        self.filled += 1;
        if let (Layout::Stack, Some(stack)) =
            (&self.fields[self.current].layout, self.stacks.get(number))
            && may_stack
        {
            // One huge picture among small ones should end in the error about their sizes.
            let make = || {
                let bytes = array_bytes(shape, item_size)?;
                let buffer = SharedBuffer::new(&*self.resources.allocator, self.slots, bytes);
                Some((shape.to_vec(), buffer.ok()?))
            };
            if let Some((stacked_shape, slots)) = stack.0.get_or_init(make)
                && stacked_shape == shape
            {
                return slots
                    .claim(self.slot)
                    .ok_or_else(|| Error::Runtime("a slot was filled twice".into()));
            }
        }
        let at = self.blocks.len();
        self.blocks
            .push((number, Block::on_heap(shape.to_vec(), item_size)?));
        Ok(&mut self.blocks[at].1.buffer)
    }
}

/// A sample of the finished batch: in its `slot` of the stack, unless it has a block of its `own`.
pub struct Placed {
    pub index: i64,
    pub slot: usize,
    pub own: Option<Block>,
}

/// What the threads have made of one field.
pub struct DecodedField {
    pub stack: Stack,
    pub slots: usize,
    pub samples: Vec<Placed>,
    pub channels_last: bool,
}

pub fn assemble(
    field: &Field,
    map: &IndexMap<dyn Decode>,
    item_size: usize,
    DecodedField {
        stack,
        slots,
        samples,
        channels_last,
    }: DecodedField,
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
    let in_stack = |slot: usize| SampleView {
        shape: &shape,
        bytes: &stacked[slot * slot_bytes..][..slot_bytes],
    };
    let views: Vec<_> = (samples.iter())
        .map(|sample| {
            sample
                .own
                .as_ref()
                .map_or_else(|| in_stack(sample.slot), SampleView::of)
        })
        .collect();
    let explain = |mismatch: Mismatch| {
        mismatch.explain(&field.name, |at| {
            let index = samples[at].index;
            match map
                .resolve(index)
                .ok()
                .and_then(|(column, row)| column.file(row))
            {
                Some(path) => format!("sample {index} ({})", printable(path)),
                None => format!("sample {index}"),
            }
        })
    };
    match &field.layout {
        Layout::Stack => collate::stack(&views, item_size, resources, explain).map(Output::Stacked),
        Layout::Pad(padding) => collate::pad(&views, padding, channels_last, resources, explain),
        Layout::Each => Ok(Output::Each(
            samples
                .into_iter()
                .filter_map(|sample| sample.own)
                .collect(),
        )),
    }
}
