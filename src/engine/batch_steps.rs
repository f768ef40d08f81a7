//! What happens to a batch once its fields are collated.

use super::Plan;
use crate::collate::{self, Mixing, Output, PictureBatch, SampleView};
use crate::error::{Error, Result};
use crate::runtime::{Block, Resources};

/// Fields are known by their numbers among all of the batch.
#[derive(Default)]
pub struct BatchSteps {
    /// The fields that are to be channels-last if they turn out to hold pictures.
    pub channels_last: Vec<usize>,
    pub mixing: Option<MixingStep>,
}

pub struct MixingStep {
    pub mixing: Mixing,
    pub pictures: usize,
    pub labels: usize,
}

impl BatchSteps {
    pub fn is_empty(&self) -> bool {
        self.channels_last.is_empty() && self.mixing.is_none()
    }
}

/// Runs the plan's steps on the `outputs` of the batch at `position`. Returns the fields that are
/// channels-last, of which those that `is_interleaved` names were decoded that way.
pub fn run(
    plan: &Plan,
    position: u64,
    outputs: &mut [Output],
    is_interleaved: impl Fn(usize) -> bool,
    resources: &Resources,
) -> Result<Vec<usize>> {
    let mut channels_last = Vec::new();
    for &field in &plan.steps.channels_last {
        if is_interleaved(field) {
            channels_last.push(field);
        } else if let Ok(block) = block_of(&mut outputs[field])
            && collate::is_picture_shape(&block.shape[1..])
        {
            collate::make_channels_last(block, resources)?;
            channels_last.push(field);
        }
    }
    if let Some(step) = &plan.steps.mixing {
        let unfit = || Error::Value("mixing needs a field of pictures, and one of labels".into());
        let fields = outputs.get_disjoint_mut([step.pictures, step.labels]);
        let [pictures, labels] = fields.map_err(|_| unfit())?.map(block_of);
        let (pictures, labels) = (pictures?, labels?);
        let pictures = &mut PictureBatch {
            shape: pictures.shape[..].try_into().map_err(|_| unfit())?,
            bytes: &mut pictures.buffer,
            channels_last: channels_last.contains(&step.pictures),
        };
        let key = [plan.seed, plan.epoch, position];
        *labels = (step.mixing).apply(key, pictures, SampleView::of(labels), resources)?;
    }
    Ok(channels_last)
}

fn block_of(output: &mut Output) -> Result<&mut Block> {
    match output {
        Output::Stacked(block) | Output::Padded(block, _) => Ok(block),
        Output::Each(_) => Err(Error::Value("a batch step needs a whole field".into())),
    }
}
