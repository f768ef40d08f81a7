//! Steps that change boxes, key points and masks, and leave the picture alone. They name a sample's
//! lists of coordinates by number.

use super::Steps;
use super::prelude::*;
use crate::error::Error;
use crate::image::transform::annotations::{Annotations, MaskOptions, Meaning, Precision};

/// Implements `Step` for settings with a method `edit(annotations, size of the picture)`.
macro_rules! annotation_steps {
    ($($kind:ident),+) => {$(
        impl Step for $kind {
            fn form(&self, input: Form) -> Result<Form> {
                Ok(input)
            }

            fn is_random(&self) -> bool {
                false
            }

            fn draw(&self, image: &mut dyn Target, _: &mut Stream) -> Result<()> {
                let size = image.size();
                (image.annotations()).map_or(Ok(()), |annotations| self.edit(annotations, size))
            }
        }
    )+};
}

annotation_steps!(EditCoordinates, Sanitize);

settings! {
    /// Makes each change that is given.
    EditCoordinates {
        list: usize,
        format: Option<Meaning>,
        precision: Option<Precision>,
        /// Whether later steps keep boxes inside the picture.
        clamps: Option<bool>,
        clamp_now: bool,
    }
}

impl EditCoordinates {
    fn edit(&self, annotations: &mut Annotations, size: Size) -> Result<()> {
        let list = annotations.list(self.list)?;
        if let Some(format) = self.format {
            list.convert(format);
        }
        if let Some(precision) = self.precision {
            list.cast(precision);
        }
        list.clamps = self.clamps.unwrap_or(list.clamps);
        if self.clamp_now {
            list.clamp(size);
        }
        Ok(())
    }
}

settings! {
    /// Drops the rows of `list` that reach outside the picture, and boxes that are too small.
    Sanitize {
        list: usize,
        /// The lists that lose the same rows.
        labels: Vec<usize>,
        min_size: f64,
        min_area: f64,
    }
}

impl Sanitize {
    fn edit(&self, annotations: &mut Annotations, size: Size) -> Result<()> {
        let (width, height) = (size.width as f64, size.height as f64);
        let list = annotations.list(self.list)?;
        let precision = list.precision;
        let is_sound = |[left, top, right, bottom]: [f64; 4]| {
            let [across, down] = [right - left, bottom - top].map(|side| precision.stored(side));
            (left >= 0.0 && top >= 0.0 && right <= width && bottom <= height)
                && across.min(down) >= precision.float(self.min_size)
                && precision.stored(across * down) >= precision.float(self.min_area)
        };
        let is_inside = |[x, y]: &[f64; 2]| (0.0..width).contains(x) && (0.0..height).contains(y);
        let (kept, rows): (Vec<bool>, _) = if list.is_boxes() {
            (list.corners().map(is_sound).collect(), "boxes")
        } else {
            let rows = list.values.chunks(list.row_len.max(1));
            let kept = rows.map(|row| row.as_chunks().0.iter().all(is_inside));
            (kept.collect(), "rows of key points")
        };
        list.retain(&kept);
        for &number in &self.labels {
            let labels = annotations.list(number)?;
            if labels.rows() != kept.len() {
                let (count, labels) = (kept.len(), labels.rows());
                return Err(Error::Data(format!(
                    "the sample has {count} {rows}, but {labels} labels"
                )));
            }
            labels.retain(&kept);
        }
        Ok(())
    }
}

settings! {
    /// Steps that treat masks in their own way.
    WithMaskOptions {
        steps: Steps,
        options: MaskOptions,
    }
}

impl Step for WithMaskOptions {
    fn form(&self, input: Form) -> Result<Form> {
        self.steps.form(input)
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        self.steps.size(input)
    }

    fn is_random(&self) -> bool {
        self.steps.is_random()
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let set = |image: &mut dyn Target, options| {
            if let Some(annotations) = image.annotations() {
                annotations.mask_options = options;
            }
        };
        set(image, Some(self.options.clone()));
        self.steps.draw(image, random)?;
        set(image, None);
        Ok(())
    }
}
