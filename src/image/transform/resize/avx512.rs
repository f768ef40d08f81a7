//! The passes of an 8-bit resize with AVX-512.
//!
//! `vpdpbusd` multiplies and adds four taps at once, but only with 8-bit weights. So each weight is
//! written as three signed digits, each digit is summed apart, and the sums are joined: exactly.

// Vector loads and stores take raw pointers.
#![allow(unsafe_code)]

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;
use std::array::from_fn;

use bytemuck::cast;

use super::super::picture::Picture;
use super::super::simd::has_avx512;
use super::taps::{PRECISION, Taps};
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Size, View};

/// The bytes of a vector, and so the outputs that are made at once.
const VECTOR: usize = 64;
/// The outputs that one vector of sums holds.
const LANES: usize = 16;

/// Four neighbouring weights: their low digits, their middle ones and their high ones.
type Quad = [u32; 3];

/// The quads of each output, and how many those are. `None` if a weight has no three digits.
fn split(taps: &Taps) -> Result<Option<(Scratch<Quad>, usize)>> {
    let each = taps.stride.div_ceil(4);
    let mut quads = Scratch::<Quad>::new(taps.spans.len() * each)?;
    let weights = (taps.fixed.chunks_exact(taps.stride)).flat_map(|weights| weights.chunks(4));
    let mut excess = 0;
    for (quad, weights) in quads.iter_mut().zip(weights) {
        // Unsigned digits that are each 128 too large, and flipping the top bit takes that off.
        let digits: [u32; 4] = from_fn(|at| {
            (weights.get(at).unwrap_or(&0).wrapping_add(0x80_8080) ^ 0x80_8080) as u32
        });
        excess = digits.iter().fold(excess, |all, digits| all | digits >> 24);
        *quad = from_fn(|digit| u32::from_le_bytes(digits.map(|all| (all >> (8 * digit)) as u8)));
    }
    Ok((excess == 0).then_some((quads, each)))
}

#[derive(Clone, Copy)]
struct Sum([__m512i; 3]);

impl Sum {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn new() -> Self {
        let zero = _mm512_setzero_si512();
        Self([_mm512_set1_epi32(1 << (PRECISION - 1)), zero, zero])
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512vnni")]
    fn add(&mut self, values: __m512i, digits: &[__m512i; 3]) {
        for (sum, &digits) in self.0.iter_mut().zip(digits) {
            *sum = _mm512_dpbusd_epi32(*sum, values, digits);
        }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    fn total(self) -> __m512i {
        let [low, middle, high] = self.0;
        let upper = _mm512_add_epi32(_mm512_slli_epi32::<8>(high), middle);
        _mm512_srai_epi32::<PRECISION>(_mm512_add_epi32(_mm512_slli_epi32::<8>(upper), low))
    }
}

/// Each quarter of the result has that quarter of all four sums.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn to_bytes(sums: &[Sum; 4]) -> __m512i {
    let first = _mm512_packs_epi32(sums[0].total(), sums[1].total());
    _mm512_packus_epi16(first, _mm512_packs_epi32(sums[2].total(), sums[3].total()))
}

/// `None` if this code does not apply.
pub fn vertical(view: View, taps: &Taps) -> Result<Option<Picture>> {
    if !has_avx512() || view.mode == Mode::I16 || view.row(0).len() < VECTOR {
        return Ok(None);
    }
    let Some((quads, each)) = split(taps)? else {
        return Ok(None);
    };
    let height = taps.spans.len();
    let mut picture = Picture::new(
        Size {
            height,
            ..view.size
        },
        view.mode,
    )?;
    let outputs = taps.spans.iter().zip(quads.chunks_exact(each));
    for (out, (&[start, len], quads)) in picture.rows_mut().zip(outputs) {
        let (start, last) = (start as usize, len as usize - 1);
        let rows = &view.data[start * view.stride..][..last * view.stride + out.len()];
        // SAFETY: the processor has the features, and `out` is long enough.
        unsafe {
            match &quads[..=last / 4] {
                quads @ [_] => down_row::<1>(rows, view.stride, quads, out),
                quads => down_row::<0>(rows, view.stride, quads, out),
            }
        }
    }
    Ok(Some(picture))
}

/// `QUADS` is the length of `quads`, so that the loop unrolls, or else 0.
///
/// # Safety
/// `out` has a vector of bytes or more, and `rows` is no shorter.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
unsafe fn down_row<const QUADS: usize>(rows: &[u8], stride: usize, quads: &[Quad], out: &mut [u8]) {
    let quads = if QUADS == 0 { quads } else { &quads[..QUADS] };
    let last_row = rows.len() - out.len();
    for block in 0..out.len().div_ceil(VECTOR) {
        // The last block overlaps the one before it.
        let x = (block * VECTOR).min(out.len() - VECTOR);
        let mut sums = [Sum::new(); 4];
        for (at, quad) in quads.iter().enumerate() {
            let mut lines = [_mm512_setzero_si512(); 4];
            for (tap, line) in lines.iter_mut().enumerate() {
                // Taps past the last read it again, at a weight of zero.
                let row = ((4 * at + tap) * stride).min(last_row);
                // SAFETY: the row starts at `last_row` or before, and `x + VECTOR <= out.len()`.
                *line = unsafe { _mm512_loadu_si512(rows.as_ptr().add(row + x).cast()) };
            }
            let [one, two, three, four] = lines;
            let digits = cast(quad.map(|digits| [digits; LANES]));
            let (upper, lower) = (
                _mm512_unpacklo_epi8(one, two),
                _mm512_unpacklo_epi8(three, four),
            );
            sums[0].add(_mm512_unpacklo_epi16(upper, lower), &digits);
            sums[1].add(_mm512_unpackhi_epi16(upper, lower), &digits);
            let (upper, lower) = (
                _mm512_unpackhi_epi8(one, two),
                _mm512_unpackhi_epi8(three, four),
            );
            sums[2].add(_mm512_unpacklo_epi16(upper, lower), &digits);
            sums[3].add(_mm512_unpackhi_epi16(upper, lower), &digits);
        }
        // SAFETY: `x + VECTOR <= out.len()`.
        unsafe { _mm512_storeu_si512(out.as_mut_ptr().add(x).cast(), to_bytes(&sums)) };
    }
}

/// What the horizontal pass needs for every row. A group is `LANES` bytes of output, whose first
/// four taps all lie within one vector of input.
struct Across {
    /// The byte at which each group's input starts.
    starts: Scratch<[u32; 4]>,
    /// For each group, the places of each lane's first four taps in its input.
    picks: Scratch<[[u32; LANES]; 4]>,
    /// For each four groups and each quad of taps, the digits of each group's lanes.
    digits: Scratch<[[[u32; LANES]; 3]; 4]>,
    quads_each: usize,
    channels: usize,
}

/// `None` if this code does not apply.
pub fn horizontal(view: View, taps: &Taps) -> Result<Option<Picture>> {
    if !has_avx512() || view.mode == Mode::I16 {
        return Ok(None);
    }
    let Some(across) = Across::new(taps, view.mode.channels())? else {
        return Ok(None);
    };
    // Loads run past a row's end, harmlessly, as the weights there are zero. Rows too close to the
    // end of the data are copied first.
    let reach = (taps.extent + 4 * across.quads_each) * across.channels + VECTOR;
    let mut spare = Scratch::<u8>::new(reach)?;
    let width = taps.spans.len();
    let mut picture = Picture::with_slack(Size { width, ..view.size }, view.mode, VECTOR)?;
    let stride = picture.stride;
    for (y, out) in picture.data.chunks_exact_mut(stride).enumerate() {
        let row = view.data[y * view.stride..]
            .get(..reach)
            .unwrap_or_else(|| {
                spare[..taps.extent * across.channels].copy_from_slice(view.row(y));
                &spare
            });
        // SAFETY: the processor has the features, and the row has `reach` bytes.
        unsafe {
            match across.quads_each {
                1 => across.row::<1>(row, out),
                2 => across.row::<2>(row, out),
                _ => across.row::<0>(row, out),
            }
        }
    }
    Ok(Some(picture))
}

impl Across {
    /// `None` if the picture shrinks so much that a group's taps lie too far apart.
    fn new(taps: &Taps, channels: usize) -> Result<Option<Self>> {
        let outputs = taps.spans.len();
        if LANES * taps.extent > VECTOR * outputs {
            return Ok(None);
        }
        let Some((quads, quads_each)) = split(taps)? else {
            return Ok(None);
        };
        let blocks = (outputs * channels).div_ceil(VECTOR);
        let mut starts = Scratch::<[u32; 4]>::new(blocks)?;
        let mut picks = Scratch::<[[u32; LANES]; 4]>::new(blocks)?;
        let mut digits = Scratch::<[[[u32; LANES]; 3]; 4]>::new(blocks * quads_each)?;
        let steps = u32::from_le_bytes(from_fn(|tap| (tap * channels) as u8));
        let (mut output, mut channel) = (0, 0);
        for group in 0..4 * blocks {
            let (block, part) = (group / 4, group % 4);
            let (mut firsts, mut owners) = ([0; LANES], [0; LANES]);
            for (first, owner) in firsts.iter_mut().zip(&mut owners) {
                // Lanes past the end repeat the last pixel.
                *owner = usize::min(output, outputs - 1);
                *first = taps.spans[*owner][0] * channels as u32 + channel as u32;
                channel += 1;
                if channel == channels {
                    (output, channel) = (output + 1, 0);
                }
            }
            let start = firsts.into_iter().fold(u32::MAX, u32::min);
            if (firsts.into_iter().fold(0, u32::max) - start) as usize + 3 * channels >= VECTOR {
                return Ok(None);
            }
            starts[block][part] = start;
            picks[block][part] = firsts.map(|first| (first - start) * 0x0101_0101 + steps);
            let quads = &*quads;
            for (quad, digits) in digits[block * quads_each..][..quads_each]
                .iter_mut()
                .enumerate()
            {
                for (lane, owner) in owners.into_iter().enumerate() {
                    for (digits, value) in digits[part]
                        .iter_mut()
                        .zip(quads[owner * quads_each + quad])
                    {
                        digits[lane] = value;
                    }
                }
            }
        }
        Ok(Some(Self {
            starts,
            picks,
            digits,
            quads_each,
            channels,
        }))
    }

    /// `QUADS` is `quads_each`, or else 0. `out` has room for whole vectors.
    ///
    /// # Safety
    /// `row` has a vector of bytes after any tap, the unweighted included.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vnni")]
    unsafe fn row<const QUADS: usize>(&self, row: &[u8], out: &mut [u8]) {
        let each = if QUADS == 0 { self.quads_each } else { QUADS };
        let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        let blocks = (self.starts.iter().zip(&*self.picks)).zip(self.digits.chunks_exact(each));
        for (((starts, picks), digits), out) in blocks.zip(out.as_chunks_mut::<VECTOR>().0) {
            let mut sums = [Sum::new(); 4];
            for (quad, digits) in digits.iter().enumerate() {
                for (part, sum) in sums.iter_mut().enumerate() {
                    let at = starts[part] as usize + 4 * quad * self.channels;
                    // SAFETY: `at` is the position of a tap.
                    let bytes = unsafe { _mm512_loadu_si512(row.as_ptr().add(at).cast()) };
                    sum.add(
                        _mm512_permutexvar_epi8(cast(picks[part]), bytes),
                        &cast(digits[part]),
                    );
                }
            }
            *out = cast(_mm512_permutexvar_epi32(order, to_bytes(&sums)));
        }
    }
}
