//! From a step to its operations, with torchvision's distributions.

use super::op::{Affine, Border, Margins, Op, Paint};
use super::picture::check_size;
use super::step::{Area, Range, Step, padded};
use crate::error::{Error, Result};
use crate::image::{Rect, Size};
use crate::sample::Stream;

/// How often torchvision tries for a random rectangle that fits.
const ATTEMPTS: usize = 10;

pub(super) type Emit<'e, 'a> = &'e mut dyn FnMut(Op<'a>) -> Result<()>;

impl Step {
    /// Hands `emit` the operations for a picture of `size`. Containers and conversions have none.
    pub fn draw<'a>(
        &'a self,
        size: Size,
        channels: usize,
        random: &mut Stream,
        emit: Emit<'_, 'a>,
    ) -> Result<()> {
        match *self {
            Self::Resize(target, sampling) => {
                emit(Op::Resize(check_size(target.of(size))?, sampling))
            }
            Self::CenterCrop(crop) => center_crop(size, check_size(crop)?, emit),
            Self::RandomResizedCrop {
                size: target,
                area,
                ratio,
                sampling,
            } => {
                emit(Op::Crop(resized_crop(size, area, ratio, random)))?;
                emit(Op::Resize(check_size(target)?, sampling))
            }
            Self::Pad {
                margins,
                border,
                ref fill,
            } => pad(size, margins, border, fill, emit).map(drop),
            Self::RandomCrop {
                size: crop,
                margins,
                pad_if_needed,
                border,
                ref fill,
                v2,
            } => {
                let (crop, first) = (check_size(crop)?, padded(size, margins));
                let missing = |want: usize, have| {
                    if pad_if_needed {
                        want.saturating_sub(have) as i32
                    } else {
                        0
                    }
                };
                let extra = [
                    missing(crop.width, first.width),
                    missing(crop.height, first.height),
                ];
                let size = if v2 {
                    let both =
                        std::array::from_fn(|side| margins[side].saturating_add(extra[side % 2]));
                    pad(size, both, border, fill, emit)?
                } else {
                    let size = pad(size, margins, border, fill, emit)?;
                    pad(
                        size,
                        std::array::from_fn(|side| extra[side % 2]),
                        border,
                        fill,
                        emit,
                    )?
                };
                emit(Op::Crop(random_crop(size, crop, random)?))
            }
            _ => self.draw_appearance(size, channels, random, emit),
        }
    }

    /// The steps that are no crop, pad or resize.
    fn draw_appearance<'a>(
        &'a self,
        size: Size,
        channels: usize,
        random: &mut Stream,
        emit: Emit<'_, 'a>,
    ) -> Result<()> {
        match *self {
            Self::RandomHorizontalFlip(chance) if random.chance(chance) => emit(Op::FlipHorizontal),
            Self::RandomVerticalFlip(chance) if random.chance(chance) => emit(Op::FlipVertical),
            Self::RandomRotation {
                degrees,
                expand,
                center,
                filter,
                ref fill,
            } => emit(Op::Rotate {
                angle: within(degrees, random),
                expand,
                center,
                filter,
                fill,
            }),
            Self::RandomAffine {
                degrees,
                translate,
                scale,
                shear,
                center,
                filter,
                ref fill,
                v2,
            } => {
                let reach = [
                    translate[0] * size.width as f64,
                    translate[1] * size.height as f64,
                ];
                let affine = Affine {
                    angle: within(degrees, random),
                    translate: reach.map(|most| within([-most, most], random).round_ties_even()),
                    scale: within(scale, random),
                    shear: shear.map(|range| within(range, random)),
                    center,
                    v2,
                };
                emit(Op::Affine(affine, filter, fill))
            }
            Self::Grayscale(channels) => emit(Op::Grayscale(channels)),
            Self::RandomGrayscale(chance) if random.chance(chance) => emit(Op::Grayscale(channels)),
            Self::ColorJitter(ranges) => jitter(ranges, random, emit),
            Self::GaussianBlur(kernel, sigma) => {
                if kernel.width / 2 >= size.width || kernel.height / 2 >= size.height {
                    return Err(Error::Value(format!(
                        "kernel_size ({}, {}) is too large for an image of height {} and width {}",
                        kernel.width, kernel.height, size.height, size.width
                    )));
                }
                emit(Op::Blur(kernel, within(sigma, random)))
            }
            Self::Augment(ref policy) => policy.draw(size, random, emit),
            Self::RandomErasing {
                chance,
                area,
                ref value,
            } if random.chance(chance) => {
                let fits = |part: &Size| part.width < size.width && part.height < size.height;
                // Here torchvision's ratio is height over width.
                let turned = |Size { width, height }| Size {
                    width: height,
                    height: width,
                };
                let Some(part) = (0..ATTEMPTS)
                    .map(|_| turned(area.draw(size, random)))
                    .find(fits)
                else {
                    return Ok(());
                };
                let paint = value
                    .as_deref()
                    .map_or_else(|| Paint::Noise(random.next_u64()), Paint::Solid);
                emit(Op::Erase(anywhere(size, part, random), paint))
            }
            _ => Ok(()),
        }
    }
}

/// Rounded to single precision, as torch's draws are.
fn within([low, high]: Range, random: &mut Stream) -> f64 {
    f64::from(random.uniform(low, high) as f32)
}

fn nearest(value: f64) -> usize {
    value.round_ties_even() as usize
}

impl Area {
    fn draw(self, size: Size, random: &mut Stream) -> Size {
        let area = size.area() as f64 * within(self.scale, random);
        let ratio = within(self.log_ratio, random).exp();
        Size {
            width: nearest((area * ratio).sqrt()),
            height: nearest((area / ratio).sqrt()),
        }
    }
}

fn anywhere(size: Size, part: Size, random: &mut Stream) -> Rect {
    let y = random.below(size.height - part.height + 1);
    let x = random.below(size.width - part.width + 1);
    Rect {
        x,
        y,
        ..part.whole()
    }
}

fn random_crop(size: Size, crop: Size, random: &mut Stream) -> Result<Rect> {
    if crop.width > size.width || crop.height > size.height {
        return Err(Error::Value(format!(
            "Required crop size ({}, {}) is larger than input image size ({}, {})",
            crop.height, crop.width, size.height, size.width
        )));
    }
    Ok(anywhere(size, crop, random))
}

fn resized_crop(size: Size, area: Area, ratio: Range, random: &mut Stream) -> Rect {
    let fits = |part: &Size| {
        (1..=size.width).contains(&part.width) && (1..=size.height).contains(&part.height)
    };
    if let Some(part) = (0..ATTEMPTS).map(|_| area.draw(size, random)).find(fits) {
        return anywhere(size, part, random);
    }
    let (narrowest, widest) = (ratio[0].min(ratio[1]), ratio[0].max(ratio[1]));
    let width = nearest(size.height as f64 * widest).clamp(1, size.width);
    let height = nearest(size.width as f64 / narrowest).clamp(1, size.height);
    Rect {
        x: (size.width - width) / 2,
        y: (size.height - height) / 2,
        width,
        height,
    }
}

/// Crops before it pads, so that no more is read or resized than will be seen.
fn center_crop(size: Size, crop: Size, emit: Emit) -> Result<()> {
    let (width, height) = (crop.width.min(size.width), crop.height.min(size.height));
    let x = nearest((size.width - width) as f64 / 2.0);
    let y = nearest((size.height - height) as f64 / 2.0);
    emit(Op::Crop(Rect {
        x,
        y,
        width,
        height,
    }))?;
    let (across, down) = (crop.width - width, crop.height - height);
    if across + down == 0 {
        return Ok(());
    }
    let margins = [across / 2, down / 2, across.div_ceil(2), down.div_ceil(2)];
    emit(Op::Pad(margins, Border::Constant, &[0.0]))
}

fn pad<'a>(
    size: Size,
    margins: [i32; 4],
    border: Border,
    fill: &'a [f64],
    emit: Emit<'_, 'a>,
) -> Result<Size> {
    let result = check_size(padded(size, margins))?;
    let cuts = margins.map(|margin| margin.min(0));
    if cuts != [0; 4] {
        let [x, y, ..] = cuts.map(|cut| cut.unsigned_abs() as usize);
        emit(Op::Crop(Rect {
            x,
            y,
            ..check_size(padded(size, cuts))?.whole()
        }))?;
    }
    let added: Margins = margins.map(|margin| margin.max(0) as usize);
    if added != [0; 4] {
        emit(Op::Pad(added, border, fill))?;
    }
    Ok(result)
}

fn jitter(ranges: [Option<Range>; 4], random: &mut Stream, emit: Emit) -> Result<()> {
    let mut order = [0, 1, 2, 3];
    (0..3).for_each(|at| order.swap(at, at + random.below(4 - at)));
    let makers = [Op::Brightness, Op::Contrast, Op::Saturation, Op::Hue];
    order.into_iter().try_for_each(|at| match ranges[at] {
        Some(range) => emit(makers[at](within(range, random))),
        None => Ok(()),
    })
}
