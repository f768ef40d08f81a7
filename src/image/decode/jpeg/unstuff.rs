//! A scan's coded bits, freed of stuffed bytes and restart markers.

use super::block::REACH;
use super::segments::{END_OF_IMAGE, FIRST_RESTART};

/// Room after the last bit, so that a reader's look-ahead stays inside the buffer.
pub const PADDING: usize = REACH + 8;

pub struct Stream<'a> {
    pub bytes: &'a [u8],
    /// Where each restart interval starts, and lastly where the data ends, as bits that remain.
    pub bounds: Vec<u32>,
}

/// `out` is `PADDING` longer than `data`. `None` unless the restart markers count up as they
/// should, the end marker follows, and the bits can be counted in a `u32`.
pub fn unstuff<'a>(data: &[u8], out: &'a mut [u8]) -> Option<Stream<'a>> {
    u32::try_from(out.len()).ok()?.checked_mul(8)?;
    let mut bounds = vec![0];
    let (mut read, mut written) = (0, 0);
    loop {
        #[cfg(target_arch = "x86_64")]
        if crate::runtime::simd::has_avx512() {
            #[allow(unsafe_code)]
            // SAFETY: the processor has the features.
            let lengths = unsafe { copy_to_marker(&data[read..], &mut out[written..]) };
            (read, written) = (read + lengths.0, written + lengths.1);
        }
        let at = read + memchr::memchr(0xFF, &data[read..])?;
        let run = &data[read..=at];
        out[written..][..run.len()].copy_from_slice(run);
        written += run.len();
        read = at + 2;
        let marker = *data.get(at + 1)?;
        if marker == 0 {
            continue;
        }
        written -= 1;
        let next_restart = FIRST_RESTART + ((bounds.len() - 1) % 8) as u8;
        bounds.push(written as u32);
        if marker == END_OF_IMAGE {
            let bytes = &out[..written + PADDING];
            for bound in &mut bounds {
                *bound = 8 * (bytes.len() as u32 - *bound);
            }
            return Some(Stream { bytes, bounds });
        }
        if marker != next_restart {
            return None;
        }
    }
}

/// Unstuffs whole vectors up to the one with the next marker. Tells the bytes read and written.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,popcnt")]
fn copy_to_marker(data: &[u8], out: &mut [u8]) -> (usize, usize) {
    use std::arch::x86_64::{
        _mm512_cmpeq_epi8_mask, _mm512_mask_compress_epi8, _mm512_mask_test_epi8_mask,
        _mm512_set1_epi8,
    };

    use bytemuck::cast;

    // `carry` is 1 if the vector starts with a stuffed byte.
    let (mut read, mut written, mut carry) = (0, 0, 0);
    while let Some(window) = data[read..].first_chunk::<65>() {
        let [bytes, following] = [window.first_chunk::<64>(), window.last_chunk()];
        let (bytes, following) = (cast(*bytes.unwrap()), cast(*following.unwrap()));
        let escapes = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1));
        if _mm512_mask_test_epi8_mask(escapes, following, following) != 0 {
            break;
        }
        let kept = !(escapes << 1 | carry);
        let packed: [u8; 64] = cast(_mm512_mask_compress_epi8(bytes, kept, bytes));
        out[written..][..64].copy_from_slice(&packed);
        (read, written, carry) = (
            read + 64,
            written + kept.count_ones() as usize,
            escapes >> 63,
        );
    }
    (read + carry as usize, written)
}
