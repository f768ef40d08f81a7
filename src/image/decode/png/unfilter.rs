//! Undoes PNG's filters, which predict each byte from those to its left, above it and above that.

use crate::error::Result;
use crate::image::Rect;
use crate::image::scratch::Scratch;

const SUB: u8 = 1;
const UP: u8 = 2;
const AVERAGE: u8 = 3;
const PAETH: u8 = 4;
pub const LAST_FILTER: u8 = PAETH;

/// Writes `region` of a picture with `N` bytes to a pixel. `data` has a filter's number and a row
/// every `stride` bytes.
pub fn unfilter<const N: usize>(
    data: &[u8],
    stride: usize,
    region: Rect,
    out: &mut [u8],
) -> Result<()> {
    let width = region.x + region.width;
    let rows = data.chunks_exact(stride).take(region.y + region.height);
    let rows = rows.map(|row| (row[0], &row[1..][..width * N]));
    let mut y = 0;
    let emit = |row: &[u8]| {
        if y >= region.y {
            let length = region.width * N;
            out[(y - region.y) * length..][..length].copy_from_slice(&row[region.x * N..]);
        }
        y += 1;
    };
    #[cfg(target_arch = "x86_64")]
    if crate::runtime::simd::has_avx2() {
        #[allow(unsafe_code)]
        // SAFETY: the processor has AVX2.
        return unsafe { in_bands::<N>(rows, width, emit) };
    }
    row_by_row::<N>(rows, width, emit)
}

fn row_by_row<'a, const N: usize>(
    rows: impl Iterator<Item = (u8, &'a [u8])>,
    width: usize,
    mut emit: impl FnMut(&[u8]),
) -> Result<()> {
    fn undo<const N: usize>(row: &[u8], line: &mut [u8], predict: impl Fn(u8, u8, u8) -> u8) {
        let (mut left, mut corner) = ([0; N], [0; N]);
        for (pixel, error) in (line.as_chunks_mut::<N>().0.iter_mut()).zip(row.as_chunks::<N>().0) {
            left = std::array::from_fn(|at| {
                error[at].wrapping_add(predict(left[at], pixel[at], corner[at]))
            });
            corner = std::mem::replace(pixel, left);
        }
    }

    // Holds the row above, and is overwritten from the left.
    let mut line = Scratch::new(width * N)?;
    line.fill(0);
    for (filter, row) in rows {
        match filter {
            SUB => undo::<N>(row, &mut line, |left, _, _| left),
            UP => undo::<N>(row, &mut line, |_, above, _| above),
            AVERAGE => undo::<N>(row, &mut line, |left, above, _| left.midpoint(above)),
            PAETH => undo::<N>(row, &mut line, paeth),
            _ => line.copy_from_slice(row),
        }
        emit(&line);
    }
    Ok(())
}

/// The neighbour nearest to `left + above - corner`. That is the corner, unless the corner is at
/// least twice as near to one of the others: then it is the farther one.
fn paeth(left: u8, above: u8, corner: u8) -> u8 {
    let (low, high) = (left.min(above), left.max(above));
    let (down, up) = (corner.saturating_sub(low), high.saturating_sub(corner));
    let rise = if down.saturating_add(down) <= up {
        up
    } else {
        0
    };
    let fall = if up.saturating_add(up) <= down {
        down
    } else {
        0
    };
    corner + rise - fall
}

/// A pixel has to wait for the one to its left, so a vector takes one pixel from each of eight rows.
/// Each row runs a pixel behind the one above, whose result it needs.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn in_bands<'a, const N: usize>(
    mut rows: impl Iterator<Item = (u8, &'a [u8])>,
    width: usize,
    mut emit: impl FnMut(&[u8]),
) -> Result<()> {
    // Row `r` of a band starts `r` pixels into its line, after zeros.
    let steps = (width + BAND - 1).next_multiple_of(4);
    let pitch = (steps + BAND) * N + 16;
    let mut lines = Scratch::new((2 * BAND + 1) * pitch)?;
    lines.fill(0);
    let (above, lines) = lines.split_at_mut(pitch);
    let (filtered, done) = lines.split_at_mut(BAND * pitch);
    let place = |row: usize| row * (pitch + N)..row * (pitch + N) + width * N;
    loop {
        let (mut filters, mut count) = ([0; BAND], 0);
        for (filter, row) in rows.by_ref().take(BAND) {
            filters[count] = filter;
            filtered[place(count)].copy_from_slice(row);
            count += 1;
        }
        if count == 0 {
            return Ok(());
        }
        undo_band::<N>(filters, above, filtered, done, steps);
        (0..count).for_each(|row| emit(&done[place(row)]));
        above[..width * N].copy_from_slice(&done[place(BAND - 1)]);
    }
}

#[cfg(target_arch = "x86_64")]
const BAND: usize = 8;

/// `filtered` and `done` have `BAND` lines as long as `above`, of which `steps` pixels count.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn undo_band<const N: usize>(
    filters: [u8; BAND],
    above: &[u8],
    filtered: &[u8],
    done: &mut [u8],
    steps: usize,
) {
    #[allow(clippy::wildcard_imports)]
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};

    let pitch = above.len();
    let where_any = |wanted: &[u8]| -> __m256i {
        cast(filters.map(|filter| -i32::from(wanted.contains(&filter))))
    };
    // With zeros for the neighbours that they ignore, Paeth's rule does for the simple filters too.
    let (uses_left, uses_above) = (where_any(&[SUB, PAETH]), where_any(&[UP, PAETH]));
    let (uses_corner, averages) = (where_any(&[PAETH]), where_any(&[AVERAGE]));
    let widen: __m256i = cast::<[u8; 32], _>(std::array::from_fn(|at| {
        (at % 16 / 4 * N + at % 4 % N) as u8
    }));
    let narrow: __m256i = cast::<[u8; 32], _>(std::array::from_fn(|at| {
        (at % 16 / N * 4 + at % 16 % N) as u8
    }));
    let transpose = |mut tile: [__m256i; 4]| {
        for _ in 0..2 {
            tile = [
                _mm256_unpacklo_epi32(tile[0], tile[2]),
                _mm256_unpackhi_epi32(tile[0], tile[2]),
                _mm256_unpacklo_epi32(tile[1], tile[3]),
                _mm256_unpackhi_epi32(tile[1], tile[3]),
            ];
        }
        tile
    };
    let (zero, one_row_down) = (
        _mm256_setzero_si256(),
        _mm256_setr_epi32(0, 0, 1, 2, 3, 4, 5, 6),
    );
    // `larger` where it is at least twice `smaller`, and zero elsewhere.
    let if_twice = |larger, smaller| {
        let excess = _mm256_subs_epu8(_mm256_adds_epu8(smaller, smaller), larger);
        _mm256_and_si256(_mm256_cmpeq_epi8(excess, zero), larger)
    };

    let (mut left, mut corner) = (zero, zero);
    for start in (0..steps * N).step_by(4 * N) {
        let mut tile = [zero; 4];
        for (row, pixels) in tile.iter_mut().enumerate() {
            let half = |row: usize| pod_read_unaligned(&filtered[row * pitch + start..][..16]);
            *pixels = _mm256_shuffle_epi8(_mm256_setr_m128i(half(row), half(row + 4)), widen);
        }
        tile = transpose(tile);
        let tops = &above[start..][..16];
        for (step, pixels) in tile.iter_mut().enumerate() {
            let top = _mm256_set1_epi32(pod_read_unaligned(&tops[step * N..][..4]));
            let upper =
                _mm256_blend_epi32::<1>(_mm256_permutevar8x32_epi32(left, one_row_down), top);
            let odd = _mm256_and_si256(_mm256_xor_si256(left, upper), _mm256_set1_epi8(1));
            let mean = _mm256_sub_epi8(_mm256_avg_epu8(left, upper), odd);
            let sides = [
                _mm256_and_si256(left, uses_left),
                _mm256_and_si256(upper, uses_above),
            ];
            let down = _mm256_subs_epu8(corner, _mm256_min_epu8(sides[0], sides[1]));
            let up = _mm256_subs_epu8(_mm256_max_epu8(sides[0], sides[1]), corner);
            let base = _mm256_add_epi8(
                _mm256_add_epi8(*pixels, corner),
                _mm256_and_si256(mean, averages),
            );
            left = _mm256_sub_epi8(
                _mm256_add_epi8(base, if_twice(up, down)),
                if_twice(down, up),
            );
            (*pixels, corner) = (left, _mm256_and_si256(upper, uses_corner));
        }
        for (row, pixels) in transpose(tile).into_iter().enumerate() {
            let halves: [[u8; 16]; 2] = cast(_mm256_shuffle_epi8(pixels, narrow));
            done[row * pitch + start..][..16].copy_from_slice(&halves[0]);
            done[(row + 4) * pitch + start..][..16].copy_from_slice(&halves[1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::PORTABLE;
    use crate::sample::Stream;

    #[test]
    fn paeth_is_the_standards() {
        for bytes in 0..1_u32 << 24 {
            let [left, above, corner, _] = bytes.to_le_bytes();
            let guess = i32::from(left) + i32::from(above) - i32::from(corner);
            let distance = |&value: &u8| guess.abs_diff(value.into());
            let nearest = [left, above, corner].into_iter().min_by_key(distance);
            assert_eq!(Some(paeth(left, above, corner)), nearest);
        }
    }

    fn compare<const N: usize>(random: &mut Stream) {
        let (width, height) = (1 + random.below(40), 1 + random.below(30));
        let (x, y, stride) = (random.below(width), random.below(height), 1 + width * N);
        let region = Rect {
            x,
            y,
            width: 1 + random.below(width - x),
            height: 1 + random.below(height - y),
        };
        let data: Vec<u8> = (0..stride * height)
            .map(|at| random.below(if at % stride == 0 { 5 } else { 256 }) as u8)
            .collect();
        let [portable, vector] = [true, false].map(|is_portable| {
            PORTABLE.set(is_portable);
            let mut out = vec![u8::from(is_portable); region.size().area() * N];
            unfilter::<N>(&data, stride, region, &mut out).unwrap();
            out
        });
        assert!(portable == vector, "{N} {region:?}");
    }

    #[test]
    fn portable_and_vector_code_agree() {
        let random = &mut Stream::keyed(&[0]);
        for _ in 0..300 {
            compare::<1>(random);
            compare::<2>(random);
            compare::<3>(random);
            compare::<4>(random);
        }
    }
}
