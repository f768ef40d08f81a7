//! Places in a scan from which decoding can start.

use std::sync::Arc;

use super::header::MAX_COMPONENTS;

/// An index takes at most one byte for this many bytes of coded data.
const DATA_PER_BYTE: usize = 36;
/// Closer checkpoints would save next to nothing.
const MIN_SPACING: usize = 4;

/// All that a decoder carries from one MCU to the next.
#[derive(Clone, Copy, Default)]
pub struct Checkpoint {
    /// Bits up to the end of the stream.
    pub remaining: u32,
    pub predictors: [i16; MAX_COMPONENTS],
}

/// Enough about a scan to tell nearly any other from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub bytes: usize,
    pub mcus: usize,
    pub components: usize,
}

impl Shape {
    fn words_per_checkpoint(self) -> usize {
        2 + self.components
    }
}

/// Evenly spaced checkpoints of one JPEG file, as far down as it has been read.
#[derive(Clone, Debug)]
pub struct SeekIndex {
    shape: Shape,
    spacing: usize,
    recorded: usize,
    words: Box<[i16]>,
}

impl SeekIndex {
    /// `None` if the scan is too small to pay for any checkpoint.
    fn new(shape: Shape) -> Option<Self> {
        let width = shape.words_per_checkpoint();
        let affordable = shape.bytes / DATA_PER_BYTE / (2 * width);
        let spacing = shape.mcus.div_ceil(affordable + 1).max(MIN_SPACING);
        let count = (shape.mcus - 1) / spacing;
        (count > 0).then(|| Self {
            shape,
            spacing,
            recorded: 0,
            words: vec![0; count * width].into(),
        })
    }

    /// The index as numbers and bytes. The length of those stays the same when it is extended.
    pub fn parts(&self) -> Option<([u32; 5], &[u8])> {
        let Shape {
            bytes,
            mcus,
            components,
        } = self.shape;
        let numbers = [bytes, mcus, components, self.spacing, self.recorded];
        let fits = numbers.iter().all(|&number| u32::try_from(number).is_ok());
        fits.then(|| {
            (
                numbers.map(|number| number as u32),
                bytemuck::cast_slice(&self.words),
            )
        })
    }

    /// `None` unless these are the `parts` of an index.
    pub fn from_parts(numbers: [u32; 5], words: &[u8]) -> Option<Self> {
        let [bytes, mcus, components, spacing, recorded] = numbers.map(|number| number as usize);
        if mcus == 0 || components > MAX_COMPONENTS {
            return None;
        }
        let mut index = Self::new(Shape {
            bytes,
            mcus,
            components,
        })?;
        let room: &mut [u8] = bytemuck::cast_slice_mut(&mut index.words);
        if (index.spacing, room.len()) != (spacing, words.len()) || recorded > (mcus - 1) / spacing
        {
            return None;
        }
        room.copy_from_slice(words);
        Some(Self { recorded, ..index })
    }

    /// The first MCU whose checkpoint is missing.
    pub(super) fn frontier(&self) -> usize {
        (self.recorded + 1) * self.spacing
    }

    /// The last checkpoint up to `mcu`, and its own MCU.
    pub(super) fn before(&self, mcu: usize) -> Option<(usize, Checkpoint)> {
        let number = (mcu / self.spacing).min(self.recorded);
        let width = self.shape.words_per_checkpoint();
        let words = &self.words[number.checked_sub(1)? * width..][..width];
        let checkpoint = Checkpoint {
            remaining: bytemuck::cast([words[0], words[1]]),
            predictors: std::array::from_fn(|at| words.get(2 + at).copied().unwrap_or(0)),
        };
        Some((number * self.spacing, checkpoint))
    }
}

/// A file's index during one read. It is shared, so it is copied if it has to grow.
pub struct Seeker {
    index: Option<Arc<SeekIndex>>,
    extended: bool,
}

impl Seeker {
    pub fn new(index: Option<Arc<SeekIndex>>) -> Self {
        Self {
            index,
            extended: false,
        }
    }

    /// Starts afresh unless the index at hand is of such a scan.
    pub fn fit(&mut self, shape: Shape) {
        if self.index().is_none_or(|index| index.shape != shape) {
            self.index = SeekIndex::new(shape).map(Arc::new);
        }
    }

    pub fn index(&self) -> Option<&SeekIndex> {
        self.index.as_deref()
    }

    /// Notes the checkpoint at the frontier.
    pub fn record(&mut self, checkpoint: Checkpoint) {
        let Some(index) = self.index.as_mut().map(Arc::make_mut) else {
            return;
        };
        let width = index.shape.words_per_checkpoint();
        let (remaining, predictors) =
            index.words[index.recorded * width..][..width].split_at_mut(2);
        remaining.copy_from_slice(&bytemuck::cast::<_, [i16; 2]>(checkpoint.remaining));
        predictors.copy_from_slice(&checkpoint.predictors[..predictors.len()]);
        index.recorded += 1;
        self.extended = true;
    }

    pub fn into_extended(self) -> Option<Arc<SeekIndex>> {
        self.index.filter(|_| self.extended)
    }
}
