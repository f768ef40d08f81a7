//! Still WebP, through libwebp, which Pillow uses too.

// libwebp is written in C.
#![allow(unsafe_code)]

use libwebp_sys::{
    VP8StatusCode, WebPBitstreamFeatures, WebPDecodeRGBAInto, WebPDecodeRGBInto, WebPGetFeatures,
};

use super::Options;
use super::pixels::{Layout, Pixels};
use crate::error::Result;
use crate::image::{Orientation, Size};
use crate::runtime::require_memory;

/// What Pillow needs to decode a pixel: two canvases, libwebp's own buffer and a copy.
const PILLOW_BYTES_PER_PIXEL: usize = 16;

#[derive(Default)]
struct Metadata<'a> {
    exif: Option<&'a [u8]>,
    xmp: Option<&'a [u8]>,
}

pub fn read_size(file: &[u8]) -> Option<Size> {
    read_features(file).as_ref().map(size_of_picture)
}

fn size_of_picture(features: &WebPBitstreamFeatures) -> Size {
    Size {
        width: features.width as usize,
        height: features.height as usize,
    }
}

/// `None` for a file that is left to Pillow.
pub fn decode(file: &[u8], options: Options) -> Result<Option<(Pixels, Orientation)>> {
    let Some(features) = read_features(file) else {
        return Ok(None);
    };
    let size = size_of_picture(&features);
    options.check_size(size)?;
    let decoded = decode_still(file, &features, options)?;
    if decoded.is_none() {
        // libwebp fails alike on damage and on a lack of memory, and so would Pillow.
        require_memory(size.area().saturating_mul(PILLOW_BYTES_PER_PIXEL))?;
    }
    Ok(decoded)
}

fn decode_still(
    file: &[u8],
    features: &WebPBitstreamFeatures,
    options: Options,
) -> Result<Option<(Pixels, Orientation)>> {
    let Some(Metadata { exif, xmp }) = read_container(file).filter(|_| features.has_animation == 0)
    else {
        return Ok(None);
    };
    let Some(orientation) = options.orientation(|| Orientation::read(exif, xmp)) else {
        return Ok(None);
    };
    let has_alpha = features.has_alpha != 0;
    let mut pixels = Pixels::new(
        size_of_picture(features).whole(),
        if has_alpha { Layout::Rgba } else { Layout::Rgb },
    )?;
    let decode_into = if has_alpha {
        WebPDecodeRGBAInto
    } else {
        WebPDecodeRGBInto
    };
    let (stride, out) = (pixels.stride() as _, &mut pixels.data[..]);
    // SAFETY: both buffers go with their lengths, which libwebp checks.
    let written = unsafe {
        decode_into(
            file.as_ptr(),
            file.len(),
            out.as_mut_ptr(),
            out.len(),
            stride,
        )
    };
    Ok((!written.is_null()).then_some((pixels, orientation)))
}

fn read_features(file: &[u8]) -> Option<WebPBitstreamFeatures> {
    // SAFETY: the features are plain integers, and the file goes with its length.
    unsafe {
        let mut features = std::mem::zeroed();
        let status = WebPGetFeatures(file.as_ptr(), file.len(), &raw mut features);
        (status == VP8StatusCode::VP8_STATUS_OK).then_some(features)
    }
}

/// This decoder makes do with wrong lengths and wrong flags. Pillow does not.
fn read_container(file: &[u8]) -> Option<Metadata<'_>> {
    const HAS_ALPHA: u8 = 0b1_0000;
    const HAS_EXIF: u8 = 0b1000;
    const HAS_XMP: u8 = 0b100;
    const RESERVED: u8 = 0b1100_0001;

    let (_, form, _) = split_chunk(file)?;
    let mut rest = form.strip_prefix(b"WEBP")?;
    let (mut flags, mut metadata) = (0, Metadata::default());
    while !rest.is_empty() {
        let (name, body);
        (name, body, rest) = split_chunk(rest)?;
        match &name {
            b"VP8X" => flags = *body.first()?,
            b"ALPH" if flags & HAS_ALPHA == 0 => return None,
            b"EXIF" if flags & HAS_EXIF != 0 => metadata.exif = metadata.exif.or(Some(body)),
            b"XMP " if flags & HAS_XMP != 0 => metadata.xmp = metadata.xmp.or(Some(body)),
            _ => {}
        }
    }
    (flags & RESERVED == 0).then_some(metadata)
}

/// A RIFF chunk's name and body, and what follows it.
fn split_chunk(bytes: &[u8]) -> Option<([u8; 4], &[u8], &[u8])> {
    let (&name, bytes) = bytes.split_first_chunk()?;
    let (&length, bytes) = bytes.split_first_chunk()?;
    let (body, rest) = bytes.split_at_checked(u32::from_le_bytes(length) as usize)?;
    Some((name, body, rest.get(body.len() % 2..)?))
}
