//! The final pass: flipping, converting and any change to CHW, straight into the batch.

#[cfg(target_arch = "x86_64")]
mod avx2;

use std::cell::RefCell;
use std::sync::Arc;

use super::form::Form;
use super::picture::Flips;
use super::tone::{self, Dtype, Tone};
use crate::image::{Mode, View};

/// All the tones of a pipeline, from a pixel's integer to an item of the output.
pub struct Conversion {
    form: Form,
    pub tones: Vec<Tone>,
    pub dtype: Dtype,
    /// For each channel of an 8-bit picture, the bytes of the item that each value becomes.
    tables: Vec<[[u8; 8]; 256]>,
    #[cfg(target_arch = "x86_64")]
    vector: Option<avx2::Formula>,
}

impl Conversion {
    /// As `new`, but reuses a recent one: Python may make a pipeline for each sample, and the
    /// tables take longer to fill than a small picture takes to transform.
    pub fn shared(tones: Vec<Tone>, form: Form) -> Arc<Self> {
        const KEPT: usize = 16;
        thread_local!(static RECENT: RefCell<Vec<Arc<Conversion>>> = const { RefCell::new(Vec::new()) });
        RECENT.with_borrow_mut(|recent| {
            let same = |known: &&Arc<Self>| known.form == form && known.tones == tones;
            recent.iter().find(same).cloned().unwrap_or_else(|| {
                recent.truncate(KEPT - 1);
                recent.insert(0, Arc::new(Self::new(tones, form)));
                Arc::clone(&recent[0])
            })
        })
    }

    fn new(tones: Vec<Tone>, form: Form) -> Self {
        let channels = if form.tensor && form.mode != Mode::I16 {
            form.mode.channels()
        } else {
            0
        };
        let item = |channel, value| {
            form.dtype
                .encode(tone::apply(&tones, Dtype::U8, channel, value))
        };
        let tables: Vec<_> = (0..channels)
            .map(|channel| std::array::from_fn(|at| item(channel, at as f64)))
            .collect();
        Self {
            #[cfg(target_arch = "x86_64")]
            vector: avx2::Formula::matching(&tones, form.dtype, &tables),
            form,
            dtype: form.dtype,
            tones,
            tables,
        }
    }

    /// Writes the tensor as CHW or, if `interleaved`, as HWC.
    pub fn write(&self, view: View, flips: Flips, interleaved: bool, out: &mut [u8]) {
        // With one channel, both layouts are the same.
        let interleaved = interleaved && self.form.mode.channels() > 1;
        assert_eq!(
            out.len(),
            view.size.area() * view.mode.channels() * self.dtype.size()
        );
        #[cfg(target_arch = "x86_64")]
        if self
            .vector
            .as_ref()
            .is_some_and(|formula| formula.write(view, flips, interleaved, out))
        {
            return;
        }
        match self.dtype.size() {
            1 => self.write_items::<1>(view, flips, interleaved, out),
            2 => self.write_items::<2>(view, flips, interleaved, out),
            4 => self.write_items::<4>(view, flips, interleaved, out),
            _ => self.write_items::<8>(view, flips, interleaved, out),
        }
    }

    fn write_items<const N: usize>(
        &self,
        view: View,
        flips: Flips,
        interleaved: bool,
        out: &mut [u8],
    ) {
        let item = |bytes: &[u8; 8]| -> [u8; N] { std::array::from_fn(|at| bytes[at]) };
        if interleaved {
            let channels = self.tables.len();
            let rows = out
                .as_chunks_mut::<N>()
                .0
                .chunks_exact_mut(view.size.width * channels);
            for (y, out) in rows.enumerate() {
                let pixels = flips.row(&view, y).chunks_exact(channels);
                let write = |(out, pixel): (&mut [[u8; N]], &[u8])| {
                    for ((out, &value), table) in out.iter_mut().zip(pixel).zip(&self.tables) {
                        *out = item(&table[usize::from(value)]);
                    }
                };
                if flips.horizontal {
                    out.rchunks_exact_mut(channels).zip(pixels).for_each(write);
                } else {
                    out.chunks_exact_mut(channels).zip(pixels).for_each(write);
                }
            }
            return;
        }
        let planes = out
            .as_chunks_mut::<N>()
            .0
            .chunks_exact_mut(view.size.area());
        for (channel, plane) in planes.enumerate() {
            if let Some(table) = self.tables.get(channel) {
                write_plane(view, flips, plane, |pixel| {
                    item(&table[usize::from(pixel[channel])])
                });
            } else {
                write_plane(view, flips, plane, |pixel| {
                    let value = u16::from_ne_bytes([pixel[0], pixel[1]]).into();
                    item(
                        &self
                            .dtype
                            .encode(tone::apply(&self.tones, Dtype::U16, 0, value)),
                    )
                });
            }
        }
    }
}

fn write_plane<T>(view: View, flips: Flips, plane: &mut [T], convert: impl Fn(&[u8]) -> T) {
    for (y, out) in plane.chunks_exact_mut(view.size.width).enumerate() {
        let pixels = flips.row(&view, y).chunks_exact(view.mode.pixel_bytes());
        let write = |(out, pixel): (&mut T, &[u8])| *out = convert(pixel);
        if flips.horizontal {
            out.iter_mut().rev().zip(pixels).for_each(write);
        } else {
            out.iter_mut().zip(pixels).for_each(write);
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::super::tone::Scaling;
    use super::*;

    #[test]
    fn the_usual_normalisations_have_a_vector_formula() {
        let usual = [
            ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            ([0.4914, 0.4822, 0.4465], [0.247, 0.2435, 0.2616]),
            ([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.201]),
            ([0.5; 3], [0.5; 3]),
        ];
        // The dtype that is normalised, and that of the output.
        let dtypes = [
            (Dtype::F32, Dtype::F32),
            (Dtype::F32, Dtype::Bf16),
            (Dtype::Bf16, Dtype::Bf16),
        ];
        let scalings = [Scaling::Divide, Scaling::Multiply];
        let mut form = Form::picture(Mode::Rgb);
        for (mean, std) in usual {
            for ((first, last), scaling) in dtypes
                .into_iter()
                .flat_map(|pair| scalings.map(|way| (pair, way)))
            {
                (form.tensor, form.dtype) = (true, last);
                let normalize = Tone::Normalize {
                    mean: mean.to_vec(),
                    std: std.to_vec(),
                };
                let tones = vec![
                    Tone::Cast(first, scaling),
                    normalize,
                    Tone::Cast(last, Scaling::None),
                ];
                let conversion = Conversion::new(tones, form);
                assert!(conversion.vector.is_some(), "{:?}", conversion.tones);
            }
        }
    }
}
