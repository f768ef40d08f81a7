//! The passes of a resize, in portable code.

use super::super::picture::Picture;
use super::taps::{PRECISION, Taps};
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Size, View};

const HALF: i32 = 1 << (PRECISION - 1);

pub fn nearest(view: View, across: &Taps, down: &Taps) -> Result<Picture> {
    fn pick<const N: usize>(row: &[u8], spans: &[[u32; 2]], out: &mut [u8]) {
        let pixels = row.as_chunks::<N>().0;
        for (out, span) in out.as_chunks_mut::<N>().0.iter_mut().zip(spans) {
            *out = pixels[span[0] as usize];
        }
    }

    let size = Size {
        width: across.spans.len(),
        height: down.spans.len(),
    };
    let mut picture = Picture::new(size, view.mode)?;
    for (out, span) in picture.rows_mut().zip(&*down.spans) {
        for_pixel_bytes!(
            view.mode,
            pick(view.row(span[0] as usize), &across.spans, out)
        );
    }
    Ok(picture)
}

pub fn horizontal(view: View, taps: &Taps) -> Result<Picture> {
    #[cfg(target_arch = "x86_64")]
    for pass in [super::avx512::horizontal, super::avx2::horizontal] {
        if let Some(picture) = pass(view, taps)? {
            return Ok(picture);
        }
    }
    let mut picture = Picture::new(
        Size {
            width: taps.spans.len(),
            ..view.size
        },
        view.mode,
    )?;
    for (y, out) in picture.rows_mut().enumerate() {
        let row = view.row(y);
        if view.mode == Mode::I16 {
            for (x, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
                *out = deep_sum(taps, x, |at| row.as_chunks().0[at]);
            }
        } else {
            for_pixel_bytes!(view.mode, across_row(row, taps, out));
        }
    }
    Ok(picture)
}

fn across_row<const N: usize>(row: &[u8], taps: &Taps, out: &mut [u8]) {
    let pixels = row.as_chunks::<N>().0;
    let outputs = taps.spans.iter().zip(taps.fixed.chunks_exact(taps.stride));
    for (out, (&[start, len], weights)) in out.as_chunks_mut::<N>().0.iter_mut().zip(outputs) {
        let mut sums = [HALF; N];
        for (pixel, weight) in pixels[start as usize..][..len as usize].iter().zip(weights) {
            sums =
                std::array::from_fn(|channel| sums[channel] + i32::from(pixel[channel]) * weight);
        }
        *out = sums.map(byte);
    }
}

pub fn vertical(view: View, taps: &Taps) -> Result<Picture> {
    #[cfg(target_arch = "x86_64")]
    for pass in [super::avx512::vertical, super::avx2::vertical] {
        if let Some(picture) = pass(view, taps)? {
            return Ok(picture);
        }
    }
    let mut picture = Picture::new(
        Size {
            height: taps.spans.len(),
            ..view.size
        },
        view.mode,
    )?;
    let mut sums = Scratch::<i32>::new(picture.stride)?;
    for (y, out) in picture.rows_mut().enumerate() {
        if view.mode == Mode::I16 {
            for (x, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
                *out = deep_sum(taps, y, |at| view.row(at).as_chunks().0[x]);
            }
            continue;
        }
        let [start, len] = taps.spans[y].map(|value| value as usize);
        sums.fill(HALF);
        for (at, weight) in (start..start + len).zip(&taps.fixed[y * taps.stride..]) {
            (sums.iter_mut().zip(view.row(at)))
                .for_each(|(sum, &value)| *sum += i32::from(value) * weight);
        }
        out.iter_mut()
            .zip(&*sums)
            .for_each(|(out, &sum)| *out = byte(sum));
    }
    Ok(picture)
}

fn byte(sum: i32) -> u8 {
    (sum >> PRECISION).clamp(0, 255) as u8
}

/// One output of a 16-bit picture, which Pillow sums in double precision.
fn deep_sum(taps: &Taps, output: usize, input: impl Fn(usize) -> [u8; 2]) -> [u8; 2] {
    let [start, len] = taps.spans[output].map(|value| value as usize);
    let terms = (start..start + len).zip(&taps.real[output * taps.stride..]);
    let sum: f64 = terms
        .map(|(at, weight)| f64::from(u16::from_ne_bytes(input(at))) * weight)
        .sum();
    let rounded = (sum + 0.5) as u32;
    let highest = if taps.wraps_low_byte {
        0xff00 | rounded & 0xff
    } else {
        0xffff
    };
    (rounded.min(highest) as u16).to_ne_bytes()
}
