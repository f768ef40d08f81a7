//! A list of steps, ready to run.

use std::fmt;
use std::sync::Arc;

use super::annotations::{self, Annotations};
use super::canvas::Canvas;
use super::form::Form;
use super::output::Conversion;
use super::picture::{check_size, copy_rows};
use super::pillow::Pillow;
use super::probe::Probe;
use super::recording::{record, record_annotated};
use super::steps::{Step, Steps};
use super::tone::Dtype;
use crate::error::{Error, Result};
use crate::image::{Mode, Size, Source};
use crate::sample::Stream;

/// Where a sample goes.
pub trait Sink {
    /// The sample's place, aligned for its dtype and holding stale bytes. Called once.
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]>;

    /// As `slot`, for a tensor of shape C x H x W. With `true`, its bytes are to lie as H x W x C.
    fn tensor_slot(&mut self, shape: &[usize]) -> Result<(&mut [u8], bool)> {
        Ok((self.slot(shape)?, false))
    }

    /// Offers the unread picture, when there are no steps. `None` asks for a copy in `slot`.
    fn take_source(&mut self, _: &mut dyn Source, _: &mut Stream) -> Option<Result<()>> {
        None
    }
}

#[derive(Clone)]
pub struct Pipeline {
    input: Mode,
    steps: Steps,
    output: Form,
    conversion: Arc<Conversion>,
    pillow: Pillow,
}

impl Pipeline {
    /// A pipeline of as many leading `groups` of steps as the core can run on pictures of `input`,
    /// and the index and the cause of the first refusal.
    pub fn leading(
        input: Mode,
        groups: impl IntoIterator<Item = Result<Steps>>,
    ) -> (Self, Option<(usize, Error)>) {
        let (mut steps, mut form) = (Steps::new(), Form::picture(input));
        let refusal = groups.into_iter().enumerate().find_map(|(at, group)| {
            let accepted = group.and_then(|group| {
                form = group.form(form)?;
                steps.extend(group);
                Ok(())
            });
            accepted.err().map(|cause| (at, cause))
        });
        let tones = steps.iter().filter_map(|step| step.tone()).collect();
        let pipeline = Self {
            input,
            steps,
            output: form,
            conversion: Conversion::shared(tones, form),
            pillow: Pillow::NEWEST,
        };
        (pipeline, refusal)
    }

    /// The same pipeline, with the results of this version of Pillow.
    #[must_use]
    pub fn following(self, pillow: Pillow) -> Self {
        Self { pillow, ..self }
    }

    pub fn run(
        &self,
        source: &mut dyn Source,
        random: &mut Stream,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        self.run_annotated(source, random, None, sink)
    }

    /// Draws the steps for the annotations of a picture of this size, and makes no pixels.
    pub fn draw_alone(
        &self,
        size: Size,
        annotations: &mut Annotations,
        random: &mut Stream,
    ) -> Result<()> {
        let channels = self.input.channels();
        record_annotated(&self.steps, size, channels, Some(annotations), random).map(drop)
    }

    /// As `run`, with the picture's annotations following the operations.
    pub fn run_annotated(
        &self,
        source: &mut dyn Source,
        random: &mut Stream,
        annotations: Option<&mut Annotations>,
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
        if self.is_empty()
            && let Some(result) = sink.take_source(source, random)
        {
            return result;
        }
        let mut canvas = Canvas::new(source, &self.pillow);
        annotations::draw(&self.steps, &mut canvas, annotations, random)?;
        let (view, flips, patches) = canvas.finish()?;
        let (shape, rank) = self.shape(view.size);
        let (slot, interleaved) = if self.output.tensor && !self.output.interleaved {
            sink.tensor_slot(&shape)?
        } else {
            (sink.slot(&shape[..rank])?, self.output.interleaved)
        };
        // Only a tensor has tables, through which mirroring is quicker too.
        if self.output.toned || (self.output.tensor && (!interleaved || flips.horizontal)) {
            self.conversion.write(view, flips, interleaved, slot);
            for patch in patches {
                patch.write(&self.conversion, view.size, interleaved, slot);
            }
        } else {
            copy_rows(view, flips, slot);
        }
        Ok(())
    }

    /// CHW or HWC for a tensor, and for a picture what NumPy makes of it, with the number of axes.
    fn shape(&self, Size { width, height }: Size) -> ([usize; 3], usize) {
        match (self.output.tensor, self.output.mode.channels()) {
            (true, channels) if !self.output.interleaved => ([channels, height, width], 3),
            (false, 1) => ([height, width, 1], 2),
            (_, channels) => ([height, width, channels], 3),
        }
    }

    /// The size of the output, if it does not depend on the input.
    pub fn fixed_size(&self) -> Option<Size> {
        self.steps.size(None)
    }

    /// The shape of the output, if it does not depend on the input.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        let (shape, rank) = self.shape(self.fixed_size()?);
        Some(shape[..rank].to_vec())
    }

    /// As `fixed_shape`, on the pictures that `earlier` makes.
    pub fn fixed_shape_after(&self, earlier: &Self) -> Option<Vec<usize>> {
        let (shape, rank) = self.shape(self.steps.size(earlier.steps.size(None))?);
        Some(shape[..rank].to_vec())
    }

    /// The number of the output's axes.
    pub fn ndim(&self) -> usize {
        2 + usize::from(self.output.tensor || self.output.mode.channels() > 1)
    }

    /// The shape of the output for an input of this size, or why the steps do not fit it.
    pub fn shape_for(&self, input: Size) -> Result<Vec<usize>> {
        let size = match self.steps.size(Some(input)) {
            Some(size) if !self.is_random() => size,
            _ => {
                // Only drawing tells which operation is at fault.
                let mut unused = Stream::keyed(&[]);
                record(&self.steps, input, self.input.channels(), &mut unused)?;
                return Err(Error::Value("the steps must not be random".into()));
            }
        };
        let (shape, rank) = self.shape(size);
        Ok(shape[..rank].to_vec())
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

    pub fn is_random(&self) -> bool {
        self.steps.is_random()
    }

    pub fn is_picture(&self) -> bool {
        !self.output.tensor
    }

    /// Whether these steps, which are not random, leave later ones no say in the scale at which
    /// `source` is read: they resize it, or need its pixels for something else.
    pub fn settles_scale(&self, source: &dyn Source) -> bool {
        let mut probe = Probe::like(source, 1);
        let mut canvas = Canvas::new(&mut probe, &self.pillow);
        let drawn = self.steps.draw(&mut canvas, &mut Stream::keyed(&[]));
        drawn.is_err() || canvas.has_waiting_resize()
    }

    /// The leading steps that draw nothing and keep a picture, and the rest.
    pub fn split_deterministic(&self) -> (Self, Self) {
        let picture = Form::picture(self.input);
        let fixed = (self.steps.iter())
            .take_while(|step| !step.is_random())
            .scan(picture, |form, step| {
                *form = step.form(*form).ok().filter(|form| !form.tensor)?;
                Some(Ok(vec![Arc::clone(step)]))
            });
        let first = Self::leading(self.input, fixed)
            .0
            .following(self.pillow.clone());
        let rest = Self {
            input: first.output.mode,
            steps: self.steps[first.steps.len()..].to_vec(),
            ..self.clone()
        };
        (first, rest)
    }
}

/// Shows all that decides the result, so that a cache can use it as a key.
impl fmt::Debug for Pipeline {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_tuple("Pipeline")
            .field(&self.input)
            .field(&self.steps)
            .field(&self.pillow)
            .finish()
    }
}
