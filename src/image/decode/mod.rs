//! From a file's bytes to pixels that equal Pillow's.
//!
//! Pillow is the authority on anything odd: a file that is damaged, or that the native decoders
//! might read differently, goes to the `Fallback`.

mod held;
mod jpeg;
mod orientation;
mod pixels;
mod png;
mod stored_mode;
mod webp;

use std::panic::catch_unwind;
use std::path::Path;
use std::sync::Arc;

pub use held::{HeldPicture, SharedBytes};
pub use jpeg::{SeekIndex, has_simd as jpeg_has_simd};
pub use stored_mode::stored_mode;

use super::{Mode, Orientation, Raster, Rect, Size, Source, View};
use crate::error::{Error, Result};
use crate::image::scratch::Scratch;
use jpeg::{Jpeg, Seeker};
use pixels::{Layout, Pixels, averaged};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// They are independent of each other.
#[allow(clippy::struct_excessive_bools)]
pub struct Options {
    pub mode: Mode,
    pub exif_orientation: bool,
    /// Whether a JPEG that is about to shrink may be decoded at a smaller scale.
    pub draft: bool,
    pub max_pixels: usize,
    /// Pillow's `LOAD_TRUNCATED_IMAGES`, as it was when the options were made.
    pub load_truncated: bool,
    /// Whether the file is a mask, so that a palette's indices are wanted, and not its colours.
    pub class_numbers: bool,
}

impl Options {
    fn check_size(self, Size { width, height }: Size) -> Result<()> {
        if width
            .checked_mul(height)
            .is_some_and(|area| area <= self.max_pixels)
        {
            return Ok(());
        }
        Err(Error::Data(format!(
            "the picture has {width} x {height} pixels, more than the limit of {}, which is twice \
             PIL.Image.MAX_IMAGE_PIXELS; raise that, or set it to None",
            self.max_pixels
        )))
    }

    fn orientation(self, read: impl FnOnce() -> Option<Orientation>) -> Option<Orientation> {
        if self.exif_orientation {
            read()
        } else {
            Some(Orientation::default())
        }
    }
}

/// The most that a pixel takes in a file of a native format: uncompressed 16-bit RGBA.
const MAX_STORED_PIXEL_BYTES: usize = 8;

/// A picture's file.
#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    pub bytes: &'a [u8],
    /// Set if `bytes` are only the start of a huge file. The fallback then reads from there.
    pub whole_file: Option<&'a Path>,
}

impl<'a> Encoded<'a> {
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            whole_file: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Jpeg,
    Png,
    WebP,
}

impl Format {
    /// `None` if no native decoder reads files that start so.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0xFF, 0xD8, 0xFF, ..] => Some(Self::Jpeg),
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Png),
            [b'R', b'I', b'F', b'F', ..] => Some(Self::WebP),
            _ => None,
        }
    }
}

/// How many bytes the pixels can take in the file that begins with `start`. Zero unless that is the
/// header of a picture which a native decoder would accept.
pub fn max_pixel_data(start: &[u8], options: Options) -> usize {
    let size = Format::of(start).and_then(|format| match format {
        Format::Jpeg => jpeg::read_size(start),
        Format::Png => png::read_size(start),
        Format::WebP => webp::read_size(start),
    });
    size.filter(|&size| options.check_size(size).is_ok())
        .map_or(0, |size| size.area().saturating_mul(MAX_STORED_PIXEL_BYTES))
}

/// What the fallback made of a file: upright, and in the mode asked for.
pub struct FallbackPixels {
    pub raster: Raster,
    /// Whether `LOAD_TRUNCATED_IMAGES` was set meanwhile.
    pub load_truncated: bool,
}

/// What decoding needs from Python. Called on any thread.
pub trait Fallback: Send + Sync {
    /// Decodes a whole file with Pillow, or refuses it.
    fn decode(&self, file: Encoded<'_>, options: Options) -> Result<FallbackPixels>;
    /// Reports that 16-bit gray values above 255 were clipped.
    fn clipped(&self);
}

enum Body<'a> {
    Coded(Box<Jpeg<'a>>),
    Filtered(png::FilteredRows),
    Decoded(Pixels),
    Fallback(FallbackPixels),
}

/// A picture whose header has been read.
pub struct Picture<'a> {
    file: Encoded<'a>,
    options: Options,
    fallback: &'a dyn Fallback,
    body: Body<'a>,
    size: Size,
    orientation: Orientation,
    reduction: usize,
    seeker: Option<Seeker>,
    converted: Scratch,
    turned: Scratch,
}

pub fn open<'a>(
    file: Encoded<'a>,
    options: Options,
    fallback: &'a dyn Fallback,
) -> Result<Picture<'a>> {
    let (body, orientation) = match open_natively(file.bytes, options)? {
        Some(opened) => opened,
        None => (
            Body::Fallback(fallback.decode(file, options)?),
            Orientation::default(),
        ),
    };
    Ok(Picture::new(file, options, fallback, body, orientation))
}

/// A picture that is stored as pixels, which are converted to `options.mode` as Pillow would.
pub fn open_pixels<'a>(
    stored: View<'_>,
    options: Options,
    fallback: &'a dyn Fallback,
) -> Result<Picture<'a>> {
    let layout = match stored.mode {
        Mode::L => Layout::Gray,
        Mode::Rgb => Layout::Rgb,
        Mode::Rgba => Layout::Rgba,
        Mode::I16 => return Err(Error::Type("an array of pictures must be uint8".into())),
    };
    let mut pixels = Pixels::new(stored.size.whole(), layout)?;
    pixels.data.copy_from_slice(stored.data);
    Ok(Picture::new(
        Encoded::whole(&[]),
        options,
        fallback,
        Body::Decoded(pixels),
        Orientation::default(),
    ))
}

fn open_natively(bytes: &[u8], options: Options) -> Result<Option<(Body<'_>, Orientation)>> {
    let decode: fn(&[u8], Options) -> _ = match Format::of(bytes) {
        Some(Format::Jpeg | Format::WebP) if options.class_numbers => return Ok(None),
        Some(Format::Jpeg) => {
            let opened = Jpeg::open(bytes, options)?;
            return Ok(opened.map(|(jpeg, orientation)| (Body::Coded(Box::new(jpeg)), orientation)));
        }
        Some(Format::Png) => png::decode,
        Some(Format::WebP) => |bytes, options| {
            let decoded = webp::decode(bytes, options)?;
            Ok(decoded.map(|(pixels, orientation)| (Body::Decoded(pixels), orientation)))
        },
        None => return Ok(None),
    };
    // A library that panics over a file has found it damaged.
    catch_unwind(|| decode(bytes, options)).unwrap_or(Ok(None))
}

impl<'a> Picture<'a> {
    fn new(
        file: Encoded<'a>,
        options: Options,
        fallback: &'a dyn Fallback,
        body: Body<'a>,
        orientation: Orientation,
    ) -> Self {
        let stored_size = match &body {
            Body::Coded(jpeg) => jpeg.size(),
            Body::Filtered(rows) => rows.size,
            Body::Decoded(pixels) => {
                if pixels.clips_in(options.mode) {
                    fallback.clipped();
                }
                pixels.area.size()
            }
            Body::Fallback(pixels) => pixels.raster.size,
        };
        Self {
            file,
            options,
            fallback,
            body,
            size: orientation.turned_size(stored_size),
            orientation,
            reduction: 1,
            seeker: None,
            converted: Scratch::default(),
            turned: Scratch::default(),
        }
    }

    /// Lets `read` jump by the index from an earlier read of this file, and extend it.
    /// `None` starts an index.
    pub fn seek_with(&mut self, index: Option<Arc<SeekIndex>>) {
        self.seeker = Some(Seeker::new(index));
    }

    /// After `read`: the index, if it is new or has been extended.
    pub fn take_index(&mut self) -> Option<Arc<SeekIndex>> {
        self.seeker.take()?.into_extended()
    }

    /// After `read`: whether the same options will always give these pixels. Those of a damaged
    /// file will not, since `LOAD_TRUNCATED_IMAGES` may be switched off at any time.
    ///
    /// Pillow does not tell whether a file needed that flag. One of a native format is taken to have
    /// needed it. Others are tied to the flag by the options.
    pub fn is_repeatable(&self) -> bool {
        match &self.body {
            Body::Fallback(pixels) if pixels.load_truncated => {
                self.options.load_truncated && Format::of(self.file.bytes).is_none()
            }
            _ => true,
        }
    }

    /// Before `read`: whether the pixels depend on what `reduce` is offered.
    pub fn is_reducible(&self) -> bool {
        self.options.draft && self.options.mode != Mode::I16 && matches!(self.body, Body::Coded(_))
    }

    /// As `read`, for a region of the upright picture.
    pub fn read_upright(&mut self, region: Rect) -> Result<Raster> {
        let (orientation, size) = (self.orientation, self.size);
        let stored = self.read(orientation.stored_region(region, size))?;
        (orientation.apply(stored, &mut Scratch::default())?).try_to_raster()
    }

    fn ask_fallback(&self) -> Result<FallbackPixels> {
        let pixels = self.fallback.decode(self.file, self.options)?;
        if pixels.raster.size != self.size {
            return Err(Error::Data(
                "the JPEG is damaged: its size is ambiguous".into(),
            ));
        }
        Ok(pixels)
    }
}

impl Source for Picture<'_> {
    fn size(&self) -> Size {
        self.size
    }

    fn mode(&self) -> Mode {
        self.options.mode
    }

    fn orientation(&self) -> Orientation {
        self.orientation
    }

    fn reduce(&mut self, most: usize) -> usize {
        if self.is_reducible() {
            self.reduction = most.min(jpeg::MAX_REDUCTION);
        }
        self.reduction
    }

    fn read(&mut self, region: Rect) -> Result<View<'_>> {
        if let Body::Coded(jpeg) = &mut self.body {
            self.body = match jpeg.read_reduced(region, self.reduction, &mut self.seeker)? {
                Some(pixels) => Body::Decoded(pixels),
                None => Body::Fallback(self.ask_fallback()?),
            };
        } else if let Body::Filtered(rows) = &self.body {
            self.body = Body::Decoded(rows.read(region)?);
        }
        match &self.body {
            Body::Coded(_) | Body::Filtered(_) => unreachable!("it has just been decoded"),
            Body::Decoded(pixels) => pixels.view(region, self.options.mode, &mut self.converted),
            // The damage may have shown only after the orientation and the scale were settled.
            Body::Fallback(pixels) => {
                let inverse = self.orientation.inverse();
                let stored = inverse.apply(pixels.raster.view(), &mut self.turned)?;
                Ok(averaged(stored, self.reduction, &mut self.converted)?.crop(region))
            }
        }
    }
}
