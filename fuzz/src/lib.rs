//! What the fuzz targets share: decoding with no Pillow to fall back on.

use stoker::error::{Error, Result};
use stoker::image::decode::{
    self, Encoded, Fallback, FallbackPixels, HeldPicture, Options, Picture,
};
use stoker::image::{Mode, Rect, Size};

struct Refusal;

impl Fallback for Refusal {
    fn decode(&self, _: Encoded<'_>, _: Options) -> Result<FallbackPixels> {
        Err(Error::Data("left to Pillow".into()))
    }

    fn clipped(&self) {}
}

pub fn open(file: &[u8], mode: Mode) -> Option<Picture<'_>> {
    open_as(file, mode, false)
}

pub fn open_as(file: &[u8], mode: Mode, class_numbers: bool) -> Option<Picture<'_>> {
    let options = Options {
        mode,
        exif_orientation: true,
        draft: true,
        max_pixels: 1 << 17,
        load_truncated: false,
        class_numbers,
    };
    decode::open(Encoded::whole(file), options, &Refusal).ok()
}

/// The picture as deferred code gets it, if that is not left to Pillow.
pub fn hold(file: &[u8]) -> Option<HeldPicture> {
    HeldPicture::open(Box::new(file.to_vec())).ok()?
}

/// A number that follows from all of the input, so that plain picture files serve as seeds.
pub fn digest(file: &[u8]) -> usize {
    file.iter().fold(0, |sum: usize, &byte| {
        sum.wrapping_mul(31).wrapping_add(byte.into())
    })
}

pub fn region(size: Size, choice: usize) -> Rect {
    let [a, b, c, d, ..] = choice.to_le_bytes().map(usize::from);
    let (x, y) = (a * size.width / 256, b * size.height / 256);
    Rect {
        x,
        y,
        width: 1 + c * (size.width - x) / 256,
        height: 1 + d * (size.height - y) / 256,
    }
}
