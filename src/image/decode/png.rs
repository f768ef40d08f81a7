//! PNG, through the `png` crate.

use std::io::Cursor;

use png::{BitDepth, ColorType, DecodeOptions, Decoder, Reader, Transformations};

use super::Options;
use super::orientation::Orientation;
use super::pixels::{Layout, Pixels};
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Size};
use crate::runtime::require_memory;

/// Chunks and text keys in which Pillow looks for an orientation.
const ORIENTATION_SOURCES: [&[u8]; 3] = [b"eXIf", b"exif\0", b"XML:com.adobe.xmp\0"];

/// Text goes into the `info` in which Pillow also keeps these settings of its decoder.
const LOADING_KEYS: [&[u8]; 3] = [b"bbox", b"interlace", b"transparency"];

/// Deflate's best ratio.
const MAX_COMPRESSION: usize = 1032;

/// The `png` crate aborts if it cannot allocate a few rows, which matters from this width on.
const WIDE: usize = 1 << 14;
const ROW_BUFFER_BYTES_PER_PIXEL: usize = 64;

pub fn read_size(file: &[u8]) -> Option<Size> {
    let mut decoder = Decoder::new(Cursor::new(file));
    let header = decoder.read_header_info().ok()?;
    Some(Size {
        width: header.width as usize,
        height: header.height as usize,
    })
}

fn strict_decoder(file: &[u8]) -> Decoder<Cursor<&[u8]>> {
    let mut strict = DecodeOptions::default();
    strict.set_ignore_checksums(false);
    strict.set_skip_ancillary_crc_failures(false);
    strict.set_ignore_text_chunk(true);
    strict.set_ignore_iccp_chunk(true);
    Decoder::new_with_options(Cursor::new(file), strict)
}

/// `None` for a file that is left to Pillow.
pub fn decode(file: &[u8], options: Options) -> Result<Option<(Pixels, Orientation)>> {
    let mut decoder = strict_decoder(file);
    decoder.set_transformations(Transformations::EXPAND);

    let Ok(header) = decoder.read_header_info() else {
        return Ok(None);
    };
    let size = Size {
        width: header.width as usize,
        height: header.height as usize,
    };
    options.check_size(size)?;
    let mentions = |&name: &&[u8]| memchr::memmem::find(file, name).is_some();
    if options.exif_orientation && ORIENTATION_SOURCES.iter().any(mentions) {
        return Ok(None);
    }
    let Ok(mut reader) = decoder.read_info() else {
        return Ok(None);
    };

    let info = reader.info();
    // Pillow applies a colour key after it has brought the pixels to eight bits.
    let odd_key = info.trns.is_some()
        && info.color_type != ColorType::Indexed
        && info.bit_depth != BitDepth::Eight;
    if info.animation_control.is_some()
        || info.frame_control.is_some()
        || (odd_key && options.mode == Mode::Rgba)
    {
        return Ok(None);
    }
    let layout = match reader.output_color_type() {
        (ColorType::Grayscale, BitDepth::Eight) => Layout::Gray,
        (ColorType::GrayscaleAlpha, BitDepth::Eight) => Layout::GrayAlpha,
        (ColorType::Rgb, BitDepth::Eight) => Layout::Rgb,
        (ColorType::Rgba, BitDepth::Eight) => Layout::Rgba,
        (ColorType::Grayscale, BitDepth::Sixteen) => Layout::Gray16,
        (ColorType::GrayscaleAlpha, BitDepth::Sixteen) if odd_key => Layout::KeyedGray16,
        (ColorType::GrayscaleAlpha, BitDepth::Sixteen) => Layout::GrayAlpha16,
        (ColorType::Rgb, BitDepth::Sixteen) => Layout::Rgb16,
        (ColorType::Rgba, BitDepth::Sixteen) => Layout::Rgba16,
        _ => return Ok(None),
    };
    let mut pixels = Pixels::new(size.whole(), layout)?;
    let whole = read_frame(&mut reader, &mut pixels.data)?;
    Ok(whole.then(|| (pixels, Orientation::default())))
}

/// Whether the file was whole.
fn read_frame(reader: &mut Reader<Cursor<&[u8]>>, out: &mut [u8]) -> Result<bool> {
    let width = reader.info().width as usize;
    if width >= WIDE {
        require_memory(width.saturating_mul(ROW_BUFFER_BYTES_PER_PIXEL))?;
    }
    Ok(reader.next_frame(out).is_ok() && reader.finish().is_ok())
}

/// The pixels, the mode in which Pillow opens the file, and whether they are a palette's indices.
/// `None` for other modes, and unless Pillow's `load` succeeds and yields nothing but the pixels.
pub fn decode_in_own_mode(file: &[u8]) -> Result<Option<(Pixels, Mode, bool)>> {
    let Some(mut reader) = check_chunks(file).and_then(|()| strict_decoder(file).read_info().ok())
    else {
        return Ok(None);
    };
    let (color, depth) = reader.output_color_type();
    let (layout, mode) = match (color, depth as u8) {
        (ColorType::Indexed, _) | (ColorType::Grayscale, 2..=8) => (Layout::Gray, Mode::L),
        (ColorType::Rgb, 8) => (Layout::Rgb, Mode::Rgb),
        (ColorType::Rgb, 16) => (Layout::Rgb16, Mode::Rgb),
        (ColorType::Rgba, 8) => (Layout::Rgba, Mode::Rgba),
        (ColorType::Rgba, 16) => (Layout::Rgba16, Mode::Rgba),
        _ => return Ok(None),
    };
    let (width, height) = reader.info().size();
    let (width, height) = (width as usize, height as usize);
    // A damaged size must not make us clear gigabytes.
    let stored_bytes = reader.output_buffer_size().unwrap_or(usize::MAX);
    if stored_bytes / MAX_COMPRESSION > file.len() {
        return Ok(None);
    }
    let mut pixels = Pixels::new(Size { width, height }.whole(), layout)?;
    let indexed = color == ColorType::Indexed;
    let whole = if let bits @ ..8 = depth as usize {
        let stride = (width * bits).div_ceil(8);
        let mut packed = Scratch::new(stride * height)?;
        // The passes of an interlaced file are merged into what is there.
        packed.fill(0);
        let whole = read_frame(&mut reader, &mut packed)?;
        for (row, out) in packed.chunks(stride).zip(pixels.data.chunks_mut(width)) {
            unpack(row, bits, indexed, out);
        }
        whole
    } else {
        read_frame(&mut reader, &mut pixels.data)?
    };
    Ok(whole.then_some((pixels, mode, indexed)))
}

/// Gives each value of `bits` bits a byte. Grays are stretched to its range.
fn unpack(row: &[u8], bits: usize, indexed: bool, out: &mut [u8]) {
    let mask = (1 << bits) - 1;
    let scale = if indexed { 1 } else { 255 / mask };
    for (x, out) in out.iter_mut().enumerate() {
        let bit = x * bits;
        *out = ((row[bit / 8] >> (8 - bits - bit % 8)) & mask) * scale;
    }
}

/// `None` for an animation, if anything but the end follows the image data, or if a chunk that
/// the `png` crate may pass over would affect Pillow's `load`.
fn check_chunks(file: &[u8]) -> Option<()> {
    let (mut rest, mut previous) = (file.get(8..)?, None::<&[u8; 4]>);
    loop {
        let (&length, chunk) = rest.split_first_chunk()?;
        let (name, chunk) = chunk.split_first_chunk::<4>()?;
        let (body, chunk) = chunk.split_at_checked(u32::from_be_bytes(length) as usize)?;
        let is_plain = match (previous, name) {
            (Some(b"IDAT"), b"IEND") => return Some(()),
            (Some(b"IDAT"), _) => name == b"IDAT",
            (None, _) => name == b"IHDR",
            (_, b"IHDR" | b"IEND" | b"acTL" | b"fcTL" | b"fdAT") => false,
            (_, b"PLTE") => body.len() <= 3 * 256 && body.len().is_multiple_of(3),
            (_, b"tRNS") => body.len() <= 256,
            (_, b"tEXt" | b"zTXt" | b"iTXt") => {
                !LOADING_KEYS.contains(&body.split(|&byte| byte == 0).next()?)
            }
            _ => true,
        };
        (rest, previous) = (chunk.get(4..).filter(|_| is_plain)?, Some(name));
    }
}
