//! A PNG as Pillow's `load` leaves it, for files that `load` is certain to accept.
//!
//! The `png` crate stops inflating at the last row, but zlib reads on and may find a fault there.
//! So the stream is inflated here to its checksum, and the crate is given an uncompressed copy.

use std::io::{self, Cursor, Write};

use fdeflate::{Decompressor, StoredOnlyCompressor};
use png::{ColorType, Decoder};

use super::super::pixels::{Layout, Pixels};
use super::classes::read_packed;
use super::rows::{FilteredRows, MAX_COMPRESSION};
use super::{read_frame, take_chunk};
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Size};

/// The signature and the header chunk.
const START_BYTES: usize = 33;
/// The frames of the zlib stream, of its chunk and of the end chunk.
const FRAME_BYTES: usize = 6 + 12 + 12;
const BLOCK_HEADER_BYTES: usize = 5;
/// Text goes into the `info` in which Pillow also keeps these settings of its decoder.
const LOADING_KEYS: [&[u8]; 3] = [b"bbox", b"interlace", b"transparency"];

/// The pixels, the mode in which Pillow opens the file, and whether they are a palette's indices.
/// `None` for other modes, and unless `load` succeeds and yields nothing but the pixels.
pub fn decode_in_own_mode(file: &[u8]) -> Result<Option<(Pixels, Mode, bool)>> {
    let mut decoder = Decoder::new(Cursor::new(file));
    let (Some(stream), Ok(header)) = (image_data(file), decoder.read_header_info()) else {
        return Ok(None);
    };
    let (width, height) = (header.width as usize, header.height as usize);
    let (color, bits) = (header.color_type, header.bit_depth as usize);
    let (layout, mode) = match (color, bits) {
        (ColorType::Indexed, _) | (ColorType::Grayscale, 2..=8) => (Layout::Gray, Mode::L),
        (ColorType::Rgb, 8) => (Layout::Rgb, Mode::Rgb),
        (ColorType::Rgb, 16) => (Layout::Rgb16, Mode::Rgb),
        (ColorType::Rgba, 8) => (Layout::Rgba, Mode::Rgba),
        (ColorType::Rgba, 16) => (Layout::Rgba16, Mode::Rgba),
        _ => return Ok(None),
    };
    let (size, indexed) = (Size { width, height }, color == ColorType::Indexed);
    if bits == 8
        && !header.interlaced
        && let Some(rows) = FilteredRows::inflate(&stream, size, layout)?
    {
        return Ok(Some((rows.read(size.whole())?, mode, indexed)));
    }
    let stride = header.raw_row_length() - 1;
    // A damaged size must not make us clear gigabytes.
    if stride.saturating_mul(height) / MAX_COMPRESSION > file.len() {
        return Ok(None);
    }
    // Interlacing makes under twice as many rows, each with a filter's byte and some padding.
    let most_bytes = stride * height + 4 * (height + 8);
    let Some(copy) = uncompressed_copy(&file[..START_BYTES], &stream, most_bytes)? else {
        return Ok(None);
    };
    let mut decoder = Decoder::new(Cursor::new(&*copy));
    decoder.ignore_checksums(true);
    let Ok(mut reader) = decoder.read_info() else {
        return Ok(None);
    };

    let mut pixels = Pixels::new(size.whole(), layout)?;
    if bits >= 8 {
        let whole = read_frame(&mut reader, &mut pixels.data)?;
        return Ok(whole.then_some((pixels, mode, indexed)));
    }
    let whole = read_packed(&mut reader, indexed, &mut pixels)?;
    Ok(whole.then_some((pixels, mode, indexed)))
}

/// The pieces of the compressed stream. `None` for an animation, if anything but the end follows
/// them, or if another chunk would affect `load`.
fn image_data(file: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut rest, mut stream) = (file.get(START_BYTES..)?, Vec::new());
    if !file[8..].starts_with(b"\0\0\0\x0dIHDR") {
        return None;
    }
    loop {
        let (name, body) = take_chunk(&mut rest)?;
        let is_plain = match name {
            b"IEND" => return Some(stream),
            b"IDAT" => {
                stream.push(body);
                true
            }
            _ if !stream.is_empty() => false,
            b"IHDR" | b"acTL" | b"fcTL" | b"fdAT" => false,
            b"PLTE" => body.len() <= 3 * 256 && body.len().is_multiple_of(3),
            b"tRNS" => body.len() <= 256,
            b"tEXt" | b"zTXt" | b"iTXt" => {
                !LOADING_KEYS.contains(&body.split(|&byte| byte == 0).next()?)
            }
            _ => true,
        };
        // Pillow has checked the CRCs before the image data, and ignores the others.
        rest = rest.get(4..).filter(|_| is_plain)?;
    }
}

/// A file of `start` and the stream's contents. `None` unless the stream is valid to its end.
fn uncompressed_copy(start: &[u8], stream: &[&[u8]], most_bytes: usize) -> Result<Option<Scratch>> {
    let mut buffer = Scratch::new(most_bytes)?;
    let Some(rows) = inflate(stream, &mut buffer) else {
        return Ok(None);
    };
    // The crate's `compressed_size` falls short when the last block is full.
    let stored_bytes = rows.len() + BLOCK_HEADER_BYTES * rows.len().div_ceil(u16::MAX.into());
    let mut copy = Scratch::new(start.len() + stored_bytes + FRAME_BYTES)?;
    Ok(write_file(start, rows, &mut copy).ok().map(|()| copy))
}

fn inflate<'a>(stream: &[&[u8]], out: &'a mut [u8]) -> Option<&'a [u8]> {
    let (mut decompressor, mut filled) = (Box::new(Decompressor::new()), 0);
    for piece in stream {
        let (read, written) = decompressor.read(piece, out, filled, false).ok()?;
        filled += written;
        if decompressor.is_done() {
            return Some(&out[..filled]);
        }
        if read < piece.len() {
            break;
        }
    }
    None
}

/// Leaves the CRCs zero, and whatever was in `out` after the end.
fn write_file(start: &[u8], rows: &[u8], out: &mut [u8]) -> io::Result<()> {
    let (head, body) = out.split_at_mut(start.len() + 8);
    let mut compressor = StoredOnlyCompressor::new(Cursor::new(body))?;
    compressor.write_data(rows)?;
    let mut body = compressor.finish()?;
    let length = i32::try_from(body.position()).map_err(io::Error::other)?;
    head.copy_from_slice(&[start, &length.to_be_bytes(), b"IDAT"].concat());
    body.write_all(b"\0\0\0\0\0\0\0\0IEND\0\0\0\0")
}
