//! A list of steps, ready to run.

use std::fmt;

use super::canvas::Canvas;
use super::form::Form;
use super::output::Conversion;
use super::picture::{check_size, copy_rows};
use super::step::Step;
use super::tone::Dtype;
use crate::error::{Error, Result};
use crate::image::{Mode, Size, Source};
use crate::sample::Stream;

/// Where a sample goes.
pub trait Sink {
    /// The sample's place, aligned for its dtype and holding stale bytes. Called once.
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]>;
}

#[derive(Clone)]
pub struct Pipeline {
    input: Mode,
    steps: Vec<Step>,
    output: Form,
    conversion: Conversion,
}

impl Pipeline {
    /// A pipeline of as many leading `groups` of steps as the core can run on pictures of `input`,
    /// and the index and the cause of the first refusal.
    pub fn leading(
        input: Mode,
        groups: impl IntoIterator<Item = Result<Vec<Step>>>,
    ) -> (Self, Option<(usize, Error)>) {
        let (mut steps, mut form) = (Vec::new(), Form::picture(input));
        let refusal = groups.into_iter().enumerate().find_map(|(at, group)| {
            let accepted = group.and_then(|group| {
                form = form.after_all(&group)?;
                steps.extend(group);
                Ok(())
            });
            accepted.err().map(|cause| (at, cause))
        });
        (Self::assemble(input, steps, form), refusal)
    }

    fn assemble(input: Mode, steps: Vec<Step>, output: Form) -> Self {
        let tones = steps.iter().filter_map(|step| match step {
            Step::Tone(tone) => Some(tone.clone()),
            _ => None,
        });
        let conversion = Conversion::new(tones.collect(), output);
        Self {
            input,
            steps,
            output,
            conversion,
        }
    }

    pub fn run(
        &self,
        source: &mut dyn Source,
        random: &mut Stream,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        if source.mode() != self.input {
            return Err(Error::Value(format!(
                "the transform was prepared for mode {}, but the picture has mode {}",
                self.input.name(),
                source.mode().name()
            )));
        }
        check_size(source.size())?;
        let mut canvas = Canvas::new(source);
        paint(&self.steps, &mut canvas, random)?;
        let (view, flips, patches) = canvas.finish()?;
        let (shape, rank) = self.shape(view.size);
        let slot = sink.slot(&shape[..rank])?;
        if self.output.tensor {
            self.conversion.write(view, flips, slot);
            for patch in patches {
                patch.write(&self.conversion, view.size, slot);
            }
        } else {
            copy_rows(view, flips, slot);
        }
        Ok(())
    }

    /// CHW for a tensor, and for a picture what NumPy makes of it, with the number of axes.
    fn shape(&self, Size { width, height }: Size) -> ([usize; 3], usize) {
        match (self.output.tensor, self.output.mode.channels()) {
            (true, channels) => ([channels, height, width], 3),
            (false, 1) => ([height, width, 1], 2),
            (false, channels) => ([height, width, channels], 3),
        }
    }

    /// The shape of the output, if it does not depend on the input.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        let mut size = None;
        for step in &self.steps {
            // An impossible size is reported by `run`, and must not reach an allocation.
            size = step.size_after(size).and_then(|size| check_size(size).ok());
        }
        let (shape, rank) = self.shape(size?);
        Some(shape[..rank].to_vec())
    }

    pub fn dtype(&self) -> Dtype {
        self.output.dtype
    }

    pub fn item_size(&self) -> usize {
        self.dtype().size()
    }

    pub fn input_mode(&self) -> Mode {
        self.input
    }

    /// The mode of the last picture, also if that then becomes a tensor.
    pub fn output_mode(&self) -> Mode {
        self.output.mode
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn is_picture(&self) -> bool {
        !self.output.tensor
    }

    /// The leading steps that draw nothing and keep a picture, and the rest.
    pub fn split_deterministic(&self) -> (Self, Self) {
        let fixed = self
            .steps
            .iter()
            .take_while(|step| step.is_fixed_picture_step());
        let (first, _) = Self::leading(self.input, fixed.map(|step| Ok(vec![step.clone()])));
        let rest = Self {
            input: first.output.mode,
            steps: self.steps[first.steps.len()..].to_vec(),
            ..self.clone()
        };
        (first, rest)
    }
}

fn paint<'a>(steps: &'a [Step], canvas: &mut Canvas<'a>, random: &mut Stream) -> Result<()> {
    for step in steps {
        match step {
            Step::RandomApply(chance, steps) => {
                if random.chance(*chance) {
                    paint(steps, canvas, random)?;
                }
            }
            Step::RandomChoice(choices) => paint(choose(choices, random), canvas, random)?,
            Step::ToTensor => canvas.make_tensor(),
            Step::Tone(tone) => canvas.defer(tone),
            _ => step.draw(canvas.size(), canvas.channels(), random, &mut |op| {
                canvas.apply(op)
            })?,
        }
    }
    Ok(())
}

fn choose<'a>(choices: &'a [(f64, Vec<Step>)], random: &mut Stream) -> &'a [Step] {
    let mut left = random.unit() * choices.iter().map(|(weight, _)| weight).sum::<f64>();
    let mut chosen: &[Step] = &[];
    for (weight, steps) in choices {
        if left >= 0.0 && *weight > 0.0 {
            chosen = steps;
        }
        left -= weight;
    }
    chosen
}

/// The other fields follow from these two.
impl PartialEq for Pipeline {
    fn eq(&self, other: &Self) -> bool {
        self.input == other.input && self.steps == other.steps
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_tuple("Pipeline")
            .field(&self.input)
            .field(&self.steps)
            .finish()
    }
}
