//! Erased and padded areas. On a converted tensor their values fit no pixel, so they are kept
//! aside as patches and written over the output.

use super::output::Conversion;
use super::parameters::Paint;
use super::picture::{Flips, Picture};
use super::tone::{self, Dtype, of_channel};
use crate::image::{Rect, Size};
use crate::sample::Stream;

pub struct Patch {
    pub part: Rect,
    pub paint: Paint,
    /// The tensor's dtype when the patch was made, and how many tones came before it.
    pub dtype: Dtype,
    pub tones: usize,
}

/// Where `part` of a picture of `size` lies after `flips`.
pub fn mirrored(part: Rect, size: Size, flips: Flips) -> Rect {
    Rect {
        x: if flips.horizontal {
            size.width - part.x - part.width
        } else {
            part.x
        },
        y: if flips.vertical {
            size.height - part.y - part.height
        } else {
            part.y
        },
        ..part
    }
}

impl Patch {
    /// Follows a crop to `window`, and tells whether anything is left.
    pub fn crop(&mut self, window: Rect) -> bool {
        let clip = |start: usize, len: usize, from: usize, span: usize| {
            let [first, end] = [start, start + len].map(|at| at.clamp(from, from + span) - from);
            (first, end - first)
        };
        let (x, width) = clip(self.part.x, self.part.width, window.x, window.width);
        let (y, height) = clip(self.part.y, self.part.height, window.y, window.height);
        self.part = Rect {
            x,
            y,
            width,
            height,
        };
        width * height > 0
    }

    /// Writes over a tensor of `size`, with the same values whether it is CHW or `interleaved`.
    pub fn write(&self, conversion: &Conversion, size: Size, interleaved: bool, tensor: &mut [u8]) {
        match conversion.dtype.size() {
            1 => self.write_items::<1>(conversion, size, interleaved, tensor),
            2 => self.write_items::<2>(conversion, size, interleaved, tensor),
            4 => self.write_items::<4>(conversion, size, interleaved, tensor),
            _ => self.write_items::<8>(conversion, size, interleaved, tensor),
        }
    }

    fn write_items<const N: usize>(
        &self,
        conversion: &Conversion,
        size: Size,
        interleaved: bool,
        tensor: &mut [u8],
    ) {
        let Rect {
            x,
            y,
            width,
            height,
        } = self.part;
        let later = &conversion.tones[self.tones..];
        let mut noise = Noise::new(&self.paint);
        let items = tensor.as_chunks_mut::<N>().0;
        let channels = items.len() / size.area();
        // The distances from one channel of a pixel to the next, and from one pixel to the next.
        let (channel_step, step) = if interleaved {
            (1, channels)
        } else {
            (size.area(), 1)
        };
        for channel in 0..channels {
            let item = |value: f64| -> [u8; N] {
                let value = tone::apply(later, self.dtype, channel, self.dtype.round(value));
                let bytes = conversion.dtype.encode(value);
                std::array::from_fn(|at| bytes[at])
            };
            for row in y..y + height {
                let first = channel * channel_step + (row * size.width + x) * step;
                let row = &mut items[first..=first + (width - 1) * step];
                match &self.paint {
                    Paint::Solid(values) if step == 1 => {
                        row.fill(item(of_channel(values, channel)));
                    }
                    Paint::Solid(values) => {
                        let solid = item(of_channel(values, channel));
                        row.iter_mut().step_by(step).for_each(|out| *out = solid);
                    }
                    Paint::Noise(_) => {
                        (row.iter_mut().step_by(step)).for_each(|out| *out = item(noise.next()));
                    }
                }
            }
        }
    }
}

/// Covers `part` of an 8-bit picture.
pub fn paint_pixels(picture: &mut Picture, part: Rect, paint: &Paint) {
    let channels = picture.mode.channels();
    let mut noise = Noise::new(paint);
    let byte = |value: f64| value as i64 as u8;
    for row in picture.rows_mut().skip(part.y).take(part.height) {
        let row = &mut row[part.x * channels..][..part.width * channels];
        match paint {
            Paint::Solid(values) => (0..channels).for_each(|channel| {
                let value = byte(of_channel(values, channel));
                row[channel..]
                    .iter_mut()
                    .step_by(channels)
                    .for_each(|out| *out = value);
            }),
            Paint::Noise(_) => row.fill_with(|| byte(noise.next())),
        }
    }
}

/// Standard normal values by the polar method, which makes two at a time.
struct Noise {
    random: Stream,
    spare: Option<f32>,
}

impl Noise {
    fn new(paint: &Paint) -> Self {
        let seed = if let Paint::Noise(seed) = *paint {
            seed
        } else {
            0
        };
        Self {
            random: Stream::keyed(&[seed]),
            spare: None,
        }
    }

    fn next(&mut self) -> f64 {
        f64::from(self.spare.take().unwrap_or_else(|| {
            loop {
                let bits = self.random.next_u64();
                let [x, y] =
                    [bits as i32, (bits >> 32) as i32].map(|part| part as f32 / 2_147_483_648.0);
                let square = x * x + y * y;
                if square < 1.0 && square > 0.0 {
                    let scale = (-2.0 * square.ln() / square).sqrt();
                    self.spare = Some(y * scale);
                    break x * scale;
                }
            }
        }))
    }
}
