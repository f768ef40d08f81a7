//! The passes of an 8-bit resize with AVX2.
//!
//! `pmaddwd` multiplies and adds two taps at once, but only with 16-bit weights. So each 22-bit
//! weight is split in two, the halves are summed apart, and the sums are joined: exactly.

// Vector loads and stores take raw pointers, and need no alignment.
#![allow(unsafe_code, clippy::cast_ptr_alignment)]

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;

use super::super::picture::Picture;
use super::super::simd::has_avx2;
use super::taps::{PRECISION, Taps};
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Size, View};

const LOW_BITS: i32 = 11;
/// Outputs of a row that the horizontal pass makes at once.
const GROUP: usize = 4;

/// The high halves of two neighbouring weights, and their low halves.
type Pair = [i32; 2];

/// The weights of `outputs` outputs, which may be more than there are.
fn split(taps: &Taps, outputs: usize) -> Result<Scratch<Pair>> {
    let mut pairs = Scratch::<Pair>::new(outputs * taps.stride / 2)?;
    let join = |first: i32, second: i32| (first & 0xffff) | (second << 16);
    let low = (1 << LOW_BITS) - 1;
    for (pair, &[first, second]) in pairs.iter_mut().zip(taps.fixed.as_chunks().0) {
        *pair = [
            join(first >> LOW_BITS, second >> LOW_BITS),
            join(first & low, second & low),
        ];
    }
    Ok(pairs)
}

#[derive(Clone, Copy)]
struct Sum {
    high: __m256i,
    low: __m256i,
}

impl Sum {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new() -> Self {
        Self {
            high: _mm256_setzero_si256(),
            low: _mm256_set1_epi32(1 << (PRECISION - 1)),
        }
    }

    // From a reference each half is broadcast as it is loaded, which costs nothing.
    #[allow(clippy::trivially_copy_pass_by_ref)]
    #[inline]
    #[target_feature(enable = "avx2")]
    fn add(&mut self, values: __m256i, pair: &Pair) {
        self.high = _mm256_add_epi32(
            self.high,
            _mm256_madd_epi16(values, _mm256_set1_epi32(pair[0])),
        );
        self.low = _mm256_add_epi32(
            self.low,
            _mm256_madd_epi16(values, _mm256_set1_epi32(pair[1])),
        );
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn total(self) -> __m256i {
        let sum = _mm256_add_epi32(_mm256_slli_epi32::<LOW_BITS>(self.high), self.low);
        _mm256_srai_epi32::<{ PRECISION as i32 }>(sum)
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn to_bytes(sums: [Sum; 4]) -> __m256i {
    let first = _mm256_packs_epi32(sums[0].total(), sums[1].total());
    _mm256_packus_epi16(first, _mm256_packs_epi32(sums[2].total(), sums[3].total()))
}

/// `None` if this code does not apply.
pub fn vertical(view: View, taps: &Taps) -> Result<Option<Picture>> {
    if !has_avx2() || view.mode == Mode::I16 || view.row(0).len() < 32 {
        return Ok(None);
    }
    let mut picture = Picture::new(
        Size {
            height: taps.spans.len(),
            ..view.size
        },
        view.mode,
    )?;
    let pairs = split(taps, taps.spans.len())?;
    let outputs = taps.spans.iter().zip(pairs.chunks_exact(taps.stride / 2));
    for (out, (&[start, len], pairs)) in picture.rows_mut().zip(outputs) {
        let (start, last) = (start as usize, len as usize - 1);
        let rows = &view.data[start * view.stride..][..last * view.stride + out.len()];
        let pairs = &pairs[..=last / 2];
        // SAFETY: AVX2 is there, `out` has 32 bytes or more, and `rows` has just been cut to size.
        unsafe {
            match pairs.len() {
                1 => down_row::<1>(rows, view.stride, pairs, out),
                2 => down_row::<2>(rows, view.stride, pairs, out),
                _ => down_row::<0>(rows, view.stride, pairs, out),
            }
        }
    }
    Ok(Some(picture))
}

/// `PAIRS` is the length of `pairs`, so that the loop unrolls, or else 0.
///
/// # Safety
/// `out` has at least 32 bytes, and `rows` has as many at the start of each pair's first row.
#[target_feature(enable = "avx2")]
unsafe fn down_row<const PAIRS: usize>(rows: &[u8], stride: usize, pairs: &[Pair], out: &mut [u8]) {
    let pairs = if PAIRS == 0 { pairs } else { &pairs[..PAIRS] };
    let (zero, last_row) = (_mm256_setzero_si256(), rows.len() - out.len());
    for block in 0..out.len().div_ceil(32) {
        // The last block overlaps the one before it.
        let x = (block * 32).min(out.len() - 32);
        let mut sums = [Sum::new(); 4];
        for (at, pair) in pairs.iter().enumerate() {
            let upper = 2 * at * stride;
            // An odd tap is paired with itself, at a weight of zero.
            let lower = (upper + stride).min(last_row);
            // SAFETY: both rows start at `last_row` or before, and `x + 32 <= out.len()`.
            let (upper, lower) = unsafe {
                let column = rows.as_ptr().add(x);
                (
                    _mm256_loadu_si256(column.add(upper).cast()),
                    _mm256_loadu_si256(column.add(lower).cast()),
                )
            };
            let (left, right) = (
                _mm256_unpacklo_epi8(upper, lower),
                _mm256_unpackhi_epi8(upper, lower),
            );
            sums[0].add(_mm256_unpacklo_epi8(left, zero), pair);
            sums[1].add(_mm256_unpackhi_epi8(left, zero), pair);
            sums[2].add(_mm256_unpacklo_epi8(right, zero), pair);
            sums[3].add(_mm256_unpackhi_epi8(right, zero), pair);
        }
        // SAFETY: `x + 32 <= out.len()`.
        unsafe { _mm256_storeu_si256(out.as_mut_ptr().add(x).cast(), to_bytes(sums)) };
    }
}

/// What the horizontal pass needs for every row.
struct Across<'a> {
    /// The byte at which each output's taps start.
    starts: &'a [[u32; GROUP]],
    pairs: &'a [Pair],
    pairs_each: usize,
    channels: usize,
    /// Shuffles that spread the first and the second two of four pixels, channel by channel.
    spread: [__m256i; 2],
    /// The shuffle that closes the gaps between pixels of under four channels.
    gather: __m256i,
}

/// `None` if this code does not apply.
pub fn horizontal(view: View, taps: &Taps) -> Result<Option<Picture>> {
    if !has_avx2() || view.mode == Mode::I16 {
        return Ok(None);
    }
    let (width, channels) = (taps.spans.len(), view.mode.channels());
    let mut starts = Scratch::<u32>::new(width.next_multiple_of(GROUP))?;
    starts.fill(0);
    (starts.iter_mut().zip(&*taps.spans))
        .for_each(|(start, span)| *start = span[0] * channels as u32);
    let pairs = split(taps, starts.len())?;
    let shuffle = |pick: &dyn Fn(usize) -> Option<usize>| -> __m256i {
        bytemuck::cast::<[u8; 32], _>(std::array::from_fn(|at| {
            pick(at % 16).map_or(0x80, |from| from as u8)
        }))
    };
    let spread = [0, 2].map(|first| {
        shuffle(&|at| {
            (at % 2 == 0 && at / 4 < channels).then_some((first + at / 2 % 2) * channels + at / 4)
        })
    });
    let gather =
        shuffle(&|at| (at < GROUP * channels).then_some(at / channels * 4 + at % channels));
    let across = Across {
        starts: starts.as_chunks().0,
        pairs: &pairs,
        pairs_each: taps.stride / 2,
        channels,
        spread,
        gather,
    };

    // Loads run past a row's end, harmlessly, as the weights there are zero. Rows too close to the
    // end of the data are copied first.
    let reach = (taps.extent + taps.stride) * channels + 16;
    let mut spare = Scratch::<u8>::new(2 * reach)?;
    let mut picture = Picture::with_slack(Size { width, ..view.size }, view.mode, 16)?;
    let stride = picture.stride;
    for (at, out) in picture.data.chunks_mut(2 * stride).enumerate() {
        let ys = [2 * at, (2 * at + 1).min(view.size.height - 1)];
        let rows = if ys[1] * view.stride + reach <= view.data.len() {
            ys.map(|y| &view.data[y * view.stride..][..reach])
        } else {
            for (copy, row) in spare.chunks_exact_mut(reach).zip(ys.map(|y| view.row(y))) {
                copy[..taps.extent * channels].copy_from_slice(row);
            }
            [&spare[..reach], &spare[reach..]]
        };
        let second = out.len() - stride;
        // SAFETY: AVX2 is there, both rows have `reach` bytes, and the outputs have their slack.
        unsafe {
            match across.pairs_each {
                1 => across.two_rows::<1>(rows, out, second),
                2 => across.two_rows::<2>(rows, out, second),
                3 => across.two_rows::<3>(rows, out, second),
                4 => across.two_rows::<4>(rows, out, second),
                _ => across.two_rows::<0>(rows, out, second),
            }
        }
    }
    Ok(Some(picture))
}

impl Across<'_> {
    /// Resizes one row in each half of the vectors. `PAIRS` is `pairs_each`, or else 0.
    ///
    /// # Safety
    /// Each of `rows` has 16 bytes after any tap, the unweighted included. `out` has a row of
    /// outputs and 16 more bytes both at 0 and at `second`.
    #[target_feature(enable = "avx2")]
    unsafe fn two_rows<const PAIRS: usize>(&self, rows: [&[u8]; 2], out: &mut [u8], second: usize) {
        let each = if PAIRS == 0 { self.pairs_each } else { PAIRS };
        let Self {
            channels,
            spread,
            gather,
            ..
        } = *self;
        assert_eq!(self.pairs.len(), self.starts.len() * GROUP * each);
        let (all_pairs, out) = (self.pairs, out.as_mut_ptr());
        let (upper, lower) = (rows[0].as_ptr(), rows[1].as_ptr());
        for (group, starts) in self.starts.iter().enumerate() {
            let output = |index: usize| {
                let mut sum = Sum::new();
                let first = (group * GROUP + index) * each;
                // SAFETY: the length was asserted.
                let pairs = unsafe { all_pairs.get_unchecked(first..first + each) };
                for quad in 0..each.div_ceil(2) {
                    let at = starts[index] as usize + 4 * quad * channels;
                    // SAFETY: `at` is the position of a tap.
                    let pixels =
                        unsafe { _mm256_loadu2_m128i(lower.add(at).cast(), upper.add(at).cast()) };
                    sum.add(_mm256_shuffle_epi8(pixels, spread[0]), &pairs[2 * quad]);
                    if let Some(pair) = pairs.get(2 * quad + 1) {
                        sum.add(_mm256_shuffle_epi8(pixels, spread[1]), pair);
                    }
                }
                sum
            };
            let bytes = _mm256_shuffle_epi8(
                to_bytes([output(0), output(1), output(2), output(3)]),
                gather,
            );
            // SAFETY: the group's first output lies in the row.
            unsafe {
                let first = out.add(group * GROUP * channels);
                _mm256_storeu2_m128i(first.add(second).cast(), first.cast(), bytes);
            }
        }
    }
}
