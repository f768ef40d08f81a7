//! MixUp and CutMix, with the results of torchvision's v2: sample `i` is mixed with sample `i - 1`.

// clippy takes the names of the two methods for code.
#![allow(clippy::doc_markdown)]

mod draws;
mod neighbours;

use std::ops::Range;

use crate::error::{Error, Result};
use crate::runtime::{Block, Resources, Scalar};
use crate::sample::Stream;
use neighbours::{blend, take_from_previous};

use super::SampleView;

/// Keeps these draws apart from those of samples, whose keys begin alike.
const STREAM_TAG: u64 = u64::from_le_bytes(*b"mixbatch");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    MixUp,
    CutMix,
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub method: Method,
    /// Both parameters of the beta distribution that the share of a sample is drawn from.
    pub alpha: f64,
    /// How likely this choice is, in proportion to the others.
    pub weight: f64,
}

#[derive(Clone)]
pub struct Mixing {
    /// One of these is drawn for each batch. There is at least one.
    pub choices: Vec<Choice>,
    pub classes: Option<usize>,
    pub picture_type: Scalar,
    pub label_type: Scalar,
    /// The type of the mixed labels, which is a float.
    pub weight_type: Scalar,
}

/// A batch of N x C x H x W.
pub struct PictureBatch<'a> {
    pub shape: [usize; 4],
    pub bytes: &'a mut [u8],
    pub channels_last: bool,
}

impl Mixing {
    /// Mixes the pictures in place, and returns the mixed labels as N x classes.
    ///
    /// `key` is the seed, the epoch, and the number of samples that come before the batch.
    pub fn apply(
        &self,
        [seed, epoch, position]: [u64; 3],
        pictures: &mut PictureBatch<'_>,
        labels: SampleView<'_>,
        resources: &Resources,
    ) -> Result<Block> {
        let [count, _, height, width] = pictures.shape;
        self.check(pictures.shape, labels.shape)?;
        let mut weights = self.label_weights(labels, resources)?;
        let random = &mut Stream::keyed(&[seed, epoch, position, STREAM_TAG]);
        let choice = draws::choose(&self.choices, random);
        let mut share = draws::share(choice.alpha, random);
        if choice.method == Method::MixUp {
            blend(pictures.bytes, count, self.picture_type, share, resources)?;
        } else if !pictures.bytes.is_empty() {
            let (rows, columns) = draws::cut(share, height, width, random);
            share = 1.0 - (rows.len() * columns.len()) as f64 / (height * width) as f64;
            let runs = pictures.runs(rows, &columns, self.picture_type.size());
            take_from_previous(pictures.bytes, count, &runs, resources)?;
        }
        blend(
            &mut weights.buffer,
            count,
            self.weight_type,
            share,
            resources,
        )?;
        Ok(weights)
    }

    fn check(&self, [count, channels, _, width]: [usize; 4], labels: &[usize]) -> Result<()> {
        let uses = |method| self.choices.iter().any(|choice| choice.method == method);
        if uses(Method::MixUp) && !self.picture_type.is_float() {
            return Err(Error::Type(format!(
                "MixUp needs pictures of floats, not {}: end the recipe with ToTensor or ToDtype",
                self.picture_type.name()
            )));
        }
        let problem = match (labels, self.classes) {
            _ if uses(Method::CutMix) && width == 3 && channels > 4 => {
                "CutMix takes N x C x H x W, but the pictures look like N x H x W x C. \
                 End the recipe with ToTensor or ToImage"
                    .into()
            }
            ([_] | [_, _], _) if labels[0] != count => {
                format!("there are {} labels for {count} pictures", labels[0])
            }
            ([_], None) => "the labels are class numbers, so num_classes must be given".into(),
            ([_], _) if self.label_type.is_float() => format!(
                "class numbers must be integers, and the labels are {}",
                self.label_type.name()
            ),
            (&[_, width], Some(classes)) if width != classes => {
                format!("each label has {width} weights, but num_classes is {classes}")
            }
            ([_] | [_, _], _) => return Ok(()),
            _ => format!("the labels must have shape N or N x classes, not {labels:?}"),
        };
        Err(Error::Value(format!("cannot mix the batch: {problem}")))
    }

    /// The labels as a weight for each class.
    fn label_weights(&self, labels: SampleView<'_>, resources: &Resources) -> Result<Block> {
        let (count, size) = (labels.shape[0], self.weight_type.size());
        let classes = labels.shape.get(1).copied().or(self.classes).unwrap_or(0);
        let mut weights = Block::for_batch(&*resources.allocator, count, &[classes], size)?;
        if labels.shape.len() == 2 {
            (self.label_type).convert(self.weight_type, labels.bytes, &mut weights.buffer)?;
            return Ok(weights);
        }
        let mut numbers = vec![0i64; count];
        let room = bytemuck::cast_slice_mut(&mut numbers);
        self.label_type.convert(Scalar::I64, labels.bytes, room)?;
        weights.buffer.fill(0);
        for (item, number) in numbers.into_iter().enumerate() {
            let Some(class) = usize::try_from(number).ok().filter(|&at| at < classes) else {
                return Err(Error::Value(format!(
                    "cannot mix the batch: item {item} has the label {number}, but with \
                     num_classes={classes} labels go from 0 to {}",
                    classes.saturating_sub(1)
                )));
            };
            let weight = &mut weights.buffer[(item * classes + class) * size..][..size];
            Scalar::U8.convert(self.weight_type, &[1], weight)?;
        }
        Ok(weights)
    }
}

impl PictureBatch<'_> {
    /// Where the bytes of a box lie in each sample, in rising order.
    fn runs(&self, rows: Range<usize>, columns: &Range<usize>, size: usize) -> Vec<Range<usize>> {
        let [_, channels, height, width] = self.shape;
        let (planes, step) = if self.channels_last {
            (1, channels * size)
        } else {
            (channels, size)
        };
        (0..planes)
            .flat_map(|plane| rows.clone().map(move |row| (plane * height + row) * width))
            .map(|first| (first + columns.start) * step..(first + columns.end) * step)
            .collect()
    }
}
