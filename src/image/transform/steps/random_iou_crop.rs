//! The crop of the SSD detector, which has to overlap one of the boxes well enough.

use super::prelude::*;
use crate::error::Error;
use crate::image::transform::annotations::Annotations;

/// How many options are drawn before the sample is left as it is. torchvision would go on for ever.
const MAX_ROUNDS: usize = 100;

settings! {
    RandomIoUCrop {
        /// Of each side.
        scale: Range,
        /// Of the width over the height.
        ratio: Range,
        /// The least overlaps, of which one is chosen. 1 and above leave the sample as it is.
        options: Vec<f64>,
        trials: usize,
    }
}

/// Left, top, right and bottom.
type Corners = [f64; 4];

fn has_middle_in(corners: &Corners, crop: Corners) -> bool {
    (0..2).all(|axis| {
        let middle = 0.5 * (corners[axis] + corners[axis + 2]);
        crop[axis] < middle && middle < crop[axis + 2]
    })
}

/// The intersection over the union.
fn overlap(one: &Corners, other: Corners) -> f64 {
    let area =
        |[left, top, right, bottom]: Corners| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area(std::array::from_fn(|at| match at {
        ..2 => one[at].max(other[at]),
        _ => one[at].min(other[at]),
    }));
    shared / (area(*one) + area(other) - shared)
}

impl RandomIoUCrop {
    fn attempt(&self, whole: Size, random: &mut Stream) -> Option<Corners> {
        let sides = [whole.width, whole.height];
        let part = sides.map(|side| (side as f32 * within(self.scale, random) as f32) as usize);
        let fits = (0..2).all(|axis| (1..=sides[axis]).contains(&part[axis]));
        if !fits || !(self.ratio[0]..=self.ratio[1]).contains(&(part[0] as f64 / part[1] as f64)) {
            return None;
        }
        let [left, top] = [0, 1].map(|axis| random.below((sides[axis] - part[axis]).max(1)));
        Some([left, top, left + part[0], top + part[1]].map(|edge| edge as f64))
    }

    fn crop(&self, whole: Size, boxes: &[Corners], random: &mut Stream) -> Option<Corners> {
        for _ in 0..if boxes.is_empty() { 0 } else { MAX_ROUNDS } {
            let least = self.options[random.below(self.options.len())];
            if least >= 1.0 {
                break;
            }
            let suits = |&crop: &Corners| {
                (boxes.iter()).any(|each| has_middle_in(each, crop) && overlap(each, crop) >= least)
            };
            let mut attempts = (0..self.trials).filter_map(|_| self.attempt(whole, random));
            if let Some(crop) = attempts.find(suits) {
                return Some(crop);
            }
        }
        None
    }
}

/// The corners in each list of boxes.
fn boxes_of(annotations: &mut Annotations) -> Vec<Vec<Corners>> {
    let lists = annotations.lists.iter().filter(|list| list.is_boxes());
    lists.map(|list| list.corners().collect()).collect()
}

impl Step for RandomIoUCrop {
    fn check(&self) -> Result<()> {
        require(!self.options.is_empty(), "sampler_options is empty")
    }

    fn form(&self, input: Form) -> Result<Form> {
        Ok(input)
    }

    fn size(&self, _: Option<Size>) -> Option<Size> {
        None
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let before = image.annotations().map(boxes_of).unwrap_or_default();
        let boxes = before.first().ok_or_else(|| {
            Error::Type(
                "RandomIoUCrop needs boxes: give it to an ArrayDataset that has a Boxes column"
                    .into(),
            )
        })?;
        let Some(crop) = self.crop(image.size(), boxes, random) else {
            return Ok(());
        };
        let [left, top, right, bottom] = crop.map(|edge| edge as usize);
        let (width, height) = (right - left, bottom - top);
        image.apply(&ops::Crop::of(top, left, Size { width, height }))?;
        // Boxes that are mostly cut off become empty, for `Sanitize` to drop.
        let lists = image
            .annotations()
            .into_iter()
            .flat_map(|all| &mut all.lists);
        for (list, before) in lists.filter(|list| list.is_boxes()).zip(&before) {
            for (numbers, corners) in list.boxes_mut().iter_mut().zip(before) {
                if !has_middle_in(corners, crop) {
                    *numbers = [0.0; 4];
                }
            }
        }
        Ok(())
    }
}
