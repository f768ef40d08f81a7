//! The final pass with AVX2.
//!
//! Division and table look-ups are both slow in vectors. A product with a reciprocal of twice the
//! precision nearly always rounds as the quotient does, and is used if it does for all 256 values.

// Vector loads and stores take raw pointers, and need no alignment unless that is checked.
#![allow(unsafe_code, clippy::cast_ptr_alignment)]

#[allow(clippy::wildcard_imports)]
use std::arch::x86_64::*;

use super::super::picture::Flips;
use super::super::simd::has_avx2;
use super::super::tone::{Dtype, Scaling, Tone, of_channel};
use crate::image::View;
use crate::runtime::nearest_bfloat;

/// Outputs of this many bytes bypass the cache: a batch of them would not stay there anyway.
const STREAMED_BYTES: usize = 128 << 10;

const BYTES: u8 = 0;
const HALVES: u8 = 1;
const SINGLES: u8 = 2;
/// bfloat16 that is worked out in single precision, and rounded at the end.
const BFLOATS: u8 = 3;
/// bfloat16 that is also rounded after scaling and after centring.
const STEPWISE_BFLOATS: u8 = 4;

const fn item_size(kind: u8) -> usize {
    match kind {
        BYTES => 1,
        SINGLES => 4,
        _ => 2,
    }
}

/// `(value * scale - mean) * gain`, where each factor is a sum of two floats.
#[derive(Clone, Copy)]
struct Line {
    scale: [f32; 2],
    mean: f32,
    gain: [f32; 2],
}

#[derive(Clone)]
pub struct Formula {
    lines: Vec<Line>,
    kind: u8,
}

fn reciprocal(divisor: f32) -> [f32; 2] {
    let exact = 1.0 / f64::from(divisor);
    [exact as f32, (exact - f64::from(exact as f32)) as f32]
}

fn between_steps(value: f32, kind: u8) -> f32 {
    if kind == STEPWISE_BFLOATS {
        nearest_bfloat(value)
    } else {
        value
    }
}

/// Rounds to bfloat16, in the upper half of each lane. The lower half is left over.
#[inline]
#[target_feature(enable = "avx2")]
fn round_upper_halves(values: __m256) -> __m256i {
    let bits = _mm256_castps_si256(values);
    let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
    _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd)
}

impl Line {
    fn guess(tones: &[Tone], channel: usize, kind: u8) -> Self {
        let mut line = Self {
            scale: [1.0, 0.0],
            mean: 0.0,
            gain: [1.0, 0.0],
        };
        match tones
            .iter()
            .find(|tone| !matches!(tone, Tone::Cast(Dtype::U8, _)))
        {
            Some(Tone::Cast(_, Scaling::Divide)) => line.scale = reciprocal(255.0),
            Some(Tone::Cast(_, Scaling::Multiply)) => line.scale = [1.0 / 255.0, 0.0],
            _ => {}
        }
        for tone in tones {
            if let Tone::Normalize { mean, std } = tone {
                line.mean = between_steps(of_channel(mean, channel) as f32, kind);
                line.gain = reciprocal(between_steps(of_channel(std, channel) as f32, kind));
            }
        }
        line
    }

    fn at(self, value: f32, kind: u8) -> f32 {
        let times = |value: f32, [high, low]: [f32; 2]| value.mul_add(high, value * low);
        let scaled = between_steps(times(value, self.scale), kind);
        times(between_steps(scaled - self.mean, kind), self.gain)
    }
}

/// A `Line` for each lane of a vector.
#[derive(Clone, Copy)]
struct Lines {
    scale: [__m256; 2],
    mean: __m256,
    gain: [__m256; 2],
}

impl Lines {
    fn new(lines: [Line; 8]) -> Self {
        let gather = |part: fn(Line) -> f32| bytemuck::cast(lines.map(part));
        Self {
            scale: [gather(|line| line.scale[0]), gather(|line| line.scale[1])],
            mean: gather(|line| line.mean),
            gain: [gather(|line| line.gain[0]), gather(|line| line.gain[1])],
        }
    }

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    fn at_each<const KIND: u8>(&self, values: __m256i) -> __m256 {
        let times = |values, [high, low]: [__m256; 2]| {
            _mm256_fmadd_ps(values, high, _mm256_mul_ps(values, low))
        };
        let between_steps = |values| {
            if KIND != STEPWISE_BFLOATS {
                return values;
            }
            let upper = _mm256_set1_epi32(-1 << 16);
            _mm256_castsi256_ps(_mm256_and_si256(round_upper_halves(values), upper))
        };
        let scaled = between_steps(times(_mm256_cvtepi32_ps(values), self.scale));
        times(between_steps(_mm256_sub_ps(scaled, self.mean)), self.gain)
    }
}

impl Formula {
    /// A formula that gives exactly the contents of `tables`, if there is one.
    pub fn matching(tones: &[Tone], dtype: Dtype, tables: &[[[u8; 8]; 256]]) -> Option<Self> {
        let kinds: &[u8] = match dtype {
            Dtype::U8 => &[BYTES],
            Dtype::F16 => &[HALVES],
            Dtype::Bf16 => &[BFLOATS, STEPWISE_BFLOATS],
            Dtype::F32 => &[SINGLES],
            _ => &[],
        };
        kinds.iter().find_map(|&kind| {
            let lines: Vec<_> = (0..tables.len())
                .map(|channel| Line::guess(tones, channel, kind))
                .collect();
            let matches = |(line, table): (&Line, &[[u8; 8]; 256])| {
                (0..=255u8).zip(table).all(|(value, item)| {
                    if kind == BYTES {
                        return item[0] == value;
                    }
                    let result = line.at(value.into(), kind);
                    !result.is_nan() && *item == dtype.encode(result.into())
                })
            };
            (!lines.is_empty() && lines.iter().zip(tables).all(matches))
                .then_some(Self { lines, kind })
        })
    }

    /// Writes the tensor and returns true, unless this code does not apply.
    pub fn write(&self, view: View, flips: Flips, interleaved: bool, out: &mut [u8]) -> bool {
        if !has_avx2() || view.size.width < 8 {
            return false;
        }
        let streamed = out.len() >= STREAMED_BYTES
            && view.size.width.is_multiple_of(8)
            && out.as_ptr().addr().is_multiple_of(16);
        let write = match (self.kind, streamed) {
            (BYTES, _) => Self::write_as::<BYTES, false>,
            (HALVES, false) => Self::write_as::<HALVES, false>,
            (HALVES, true) => Self::write_as::<HALVES, true>,
            (SINGLES, false) => Self::write_as::<SINGLES, false>,
            (SINGLES, true) => Self::write_as::<SINGLES, true>,
            (BFLOATS, false) => Self::write_as::<BFLOATS, false>,
            (BFLOATS, true) => Self::write_as::<BFLOATS, true>,
            (_, false) => Self::write_as::<STEPWISE_BFLOATS, false>,
            (_, true) => Self::write_as::<STEPWISE_BFLOATS, true>,
        };
        // SAFETY: the features are there, and the width and the alignment were checked.
        unsafe { write(self, view, flips, interleaved, out) };
        true
    }

    /// # Safety
    /// As for `write_rows`, and the processor has the features.
    unsafe fn write_as<const KIND: u8, const STREAMED: bool>(
        &self,
        view: View,
        flips: Flips,
        interleaved: bool,
        out: &mut [u8],
    ) {
        let lines = &self.lines[..];
        // SAFETY: the caller's promise.
        unsafe {
            match (lines.len(), interleaved) {
                (1, _) => write_rows::<KIND, STREAMED, true>(view, flips, 0, lines[0], out),
                (3, true) => write_interleaved::<KIND, STREAMED, 3>(view, flips, lines, out),
                (_, true) => write_interleaved::<KIND, STREAMED, 4>(view, flips, lines, out),
                (_, false) => {
                    let planes = out.chunks_exact_mut(view.size.area() * item_size(KIND));
                    for (channel, (out, &line)) in planes.zip(lines).enumerate() {
                        write_rows::<KIND, STREAMED, false>(view, flips, channel, line, out);
                    }
                }
            }
        }
    }
}

/// # Safety
/// `out` has room for eight items, and if `STREAMED` is aligned to 16 bytes.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn store<const KIND: u8, const STREAMED: bool>(values: __m256i, line: &Lines, out: *mut u8) {
    let to_words = |lanes| {
        _mm_packus_epi32(
            _mm256_castsi256_si128(lanes),
            _mm256_extracti128_si256::<1>(lanes),
        )
    };
    // SAFETY: the caller's promise.
    unsafe {
        match KIND {
            BYTES => {
                let words = to_words(values);
                _mm_storel_epi64(out.cast(), _mm_packus_epi16(words, words));
            }
            SINGLES => {
                let singles = line.at_each::<KIND>(values);
                if !STREAMED {
                    _mm256_storeu_ps(out.cast(), singles);
                } else if out.addr().is_multiple_of(32) {
                    _mm256_stream_ps(out.cast(), singles);
                } else {
                    _mm_stream_ps(out.cast(), _mm256_castps256_ps128(singles));
                    _mm_stream_ps(out.add(16).cast(), _mm256_extractf128_ps::<1>(singles));
                }
            }
            _ => {
                let singles = line.at_each::<KIND>(values);
                let words = if KIND == HALVES {
                    _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles)
                } else {
                    to_words(_mm256_srli_epi32::<16>(round_upper_halves(singles)))
                };
                if STREAMED {
                    _mm_stream_si128(out.cast(), words);
                } else {
                    _mm_storeu_si128(out.cast(), words);
                }
            }
        }
    }
}

/// # Safety
/// The view is at least 8 pixels wide. If `STREAMED`, its width is a multiple of 8, and
/// `out` is aligned to 16 bytes.
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn write_rows<const KIND: u8, const STREAMED: bool, const GRAY: bool>(
    view: View,
    flips: Flips,
    channel: usize,
    line: Line,
    out: &mut [u8],
) {
    let (width, channels) = (view.size.width, view.mode.pixel_bytes());
    let (item_size, line) = (item_size(KIND), &Lines::new([line; 8]));
    // Eight pixels are loaded as their first and their last 16 bytes, the flip choosing which goes
    // into which half of the vector. Gray pixels are all in both.
    let tail = (8 * channels).saturating_sub(16);
    let halves = if flips.horizontal {
        [tail, 0]
    } else {
        [0, tail]
    };
    let pick: __m256i = bytemuck::cast::<[u32; 8], _>(std::array::from_fn(|lane| {
        let pixel = if flips.horizontal { 7 - lane } else { lane };
        0x8080_8000 | (pixel * channels + channel - halves[lane / 4]) as u32
    }));
    let step = if flips.horizontal {
        -(channels as isize)
    } else {
        channels as isize
    };
    let first = if flips.horizontal {
        (width - 8) * channels
    } else {
        0
    };
    for (y, out) in out.chunks_exact_mut(width * item_size).enumerate() {
        let (row, out) = (
            flips.row(&view, y).as_ptr().wrapping_add(first),
            out.as_mut_ptr(),
        );
        // SAFETY: for `x` up to `width - 8`, eight pixels lie in the row and eight items in `out`.
        let block = |x: usize| unsafe {
            let pixels = row.offset(x as isize * step);
            let bytes = if GRAY {
                _mm256_set1_epi64x(pixels.cast::<i64>().read_unaligned())
            } else {
                _mm256_loadu2_m128i(pixels.add(halves[1]).cast(), pixels.add(halves[0]).cast())
            };
            store::<KIND, STREAMED>(
                _mm256_shuffle_epi8(bytes, pick),
                line,
                out.add(x * item_size),
            );
        };
        for index in 0..width / 8 {
            block(8 * index);
        }
        if width % 8 != 0 {
            block(width - 8);
        }
    }
    if STREAMED {
        // Streamed stores must be complete before anything else touches that memory.
        _mm_sfence();
    }
}

/// # Safety
/// As for `write_rows`, and a pixel has `N` bytes, which is 3 or 4.
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn write_interleaved<const KIND: u8, const STREAMED: bool, const N: usize>(
    view: View,
    flips: Flips,
    lines: &[Line],
    out: &mut [u8],
) {
    let (width, item_size) = (view.size.width, item_size(KIND));
    // Eight pixels make `N` vectors of items. Each takes its values from 16 bytes at some offset.
    let vectors: [(usize, __m256i, Lines); N] = std::array::from_fn(|vector| {
        let items: [usize; 8] = std::array::from_fn(|lane| 8 * vector + lane);
        let bytes = items.map(|item| {
            if flips.horizontal {
                (7 - item / N) * N + item % N
            } else {
                item
            }
        });
        let offset = bytes.into_iter().fold(8 * N - 16, usize::min);
        let pick = bytemuck::cast(bytes.map(|byte| 0x8080_8000 | (byte - offset) as u32));
        (offset, pick, Lines::new(items.map(|item| lines[item % N])))
    });
    for (y, out) in out.chunks_exact_mut(width * N * item_size).enumerate() {
        let (row, out) = (flips.row(&view, y).as_ptr(), out.as_mut_ptr());
        for block in 0..width.div_ceil(8) {
            // The last block overlaps the one before it.
            let x = (8 * block).min(width - 8);
            let from = if flips.horizontal { width - 8 - x } else { x };
            for (vector, (offset, pick, lines)) in vectors.iter().enumerate() {
                // SAFETY: eight pixels lie in the row from `from` on, and in `out` from `x` on.
                unsafe {
                    let bytes = _mm_loadu_si128(row.add(from * N + offset).cast());
                    let values = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes), *pick);
                    store::<KIND, STREAMED>(
                        values,
                        lines,
                        out.add((x * N + 8 * vector) * item_size),
                    );
                }
            }
        }
    }
    if STREAMED {
        _mm_sfence();
    }
}
