//! The usual PNG, of 8 bits and not interlaced, as rows that are inflated but still filtered.
//!
//! The stream is always inflated to its checksum, since Pillow refuses a file with a fault below the
//! crop as well. Only what a region depends on is unfiltered.

use super::super::pixels::{Layout, Pixels};
use super::take_chunk;
use super::unfilter::{LAST_FILTER, unfilter};
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Rect, Size};

/// Deflate's best ratio.
pub const MAX_COMPRESSION: usize = 1032;

pub struct FilteredRows {
    /// Each row follows the number of its filter.
    data: Scratch,
    pub size: Size,
    layout: Layout,
}

impl FilteredRows {
    /// `None` unless the pieces of `stream` are valid, and hold just these rows.
    pub fn inflate(stream: &[&[u8]], size: Size, layout: Layout) -> Result<Option<Self>> {
        let stride = 1 + size.width * layout.bytes();
        let length = stride.saturating_mul(size.height);
        let mut joined = Scratch::new(stream.iter().map(|piece| piece.len()).sum())?;
        // A damaged size must not make us clear gigabytes.
        if length / MAX_COMPRESSION > joined.len() {
            return Ok(None);
        }
        let mut filled = 0;
        for piece in stream {
            joined[filled..][..piece.len()].copy_from_slice(piece);
            filled += piece.len();
        }
        let mut data = Scratch::new(length)?;
        let inflated = libdeflater::Decompressor::new().zlib_decompress(&joined, &mut data);
        let mut filters = data.iter().step_by(stride);
        let is_whole = inflated == Ok(length) && filters.all(|&filter| filter <= LAST_FILTER);
        Ok(is_whole.then_some(Self { data, size, layout }))
    }

    pub fn read(&self, region: Rect) -> Result<Pixels> {
        let mut pixels = Pixels::new(region, self.layout)?;
        let stride = 1 + self.size.width * self.layout.bytes();
        let (data, out) = (&*self.data, &mut *pixels.data);
        match self.layout.bytes() {
            1 => unfilter::<1>(data, stride, region, out)?,
            2 => unfilter::<2>(data, stride, region, out)?,
            3 => unfilter::<3>(data, stride, region, out)?,
            4 => unfilter::<4>(data, stride, region, out)?,
            _ => unreachable!("the samples have eight bits"),
        }
        Ok(pixels)
    }
}

/// The pieces of the compressed stream, if their CRCs are right and only text follows them.
pub fn checked_stream(file: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut rest, mut stream, mut has_ended) = (file.get(8..)?, Vec::new(), false);
    loop {
        let start = rest;
        let (name, body) = take_chunk(&mut rest)?;
        let (&crc, after) = rest.split_first_chunk()?;
        if crc32fast::hash(&start[4..8 + body.len()]) != u32::from_be_bytes(crc) {
            return None;
        }
        match (name, body) {
            (b"IEND", []) => return Some(stream),
            (b"IDAT", body) if !has_ended => stream.push(body),
            _ if stream.is_empty() => {}
            (b"tEXt" | b"zTXt" | b"iTXt", _) => has_ended = true,
            _ => return None,
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::super::super::{Body, Options};
    use super::super::decode;
    use crate::image::Mode;

    #[test]
    fn only_an_undamaged_file_stays_filtered() {
        let mut file = Vec::new();
        let mut writer = png::Encoder::new(&mut file, 5, 4).write_header().unwrap();
        writer.write_image_data(&[7; 20]).unwrap();
        writer.finish().unwrap();
        let options = Options {
            mode: Mode::Rgb,
            exif_orientation: false,
            draft: false,
            max_pixels: 20,
            load_truncated: false,
            class_numbers: false,
        };
        let is_filtered =
            |file: &[u8]| matches!(decode(file, options), Ok(Some((Body::Filtered(_), _))));
        assert!(is_filtered(&file));
        for at in 0..file.len() {
            let mut damaged = file.clone();
            damaged[at] ^= 1;
            assert!(!is_filtered(&damaged) && !is_filtered(&file[..at]), "{at}");
        }
    }
}
