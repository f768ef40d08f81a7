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
    for at in memchr::memchr_iter(0xFF, data) {
        let run = data.get(read..=at)?;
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
            break;
        }
    }
    None
}
