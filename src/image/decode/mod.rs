//! From a file's bytes to pixels that equal Pillow's.
//!
//! Pillow is the authority on anything odd: a file that is damaged, or that the native decoders
//! might read differently, goes to the `Fallback`.

mod jpeg;
mod orientation;
mod pixels;
mod png;
mod webp;

use std::panic::catch_unwind;
use std::sync::Arc;

pub use jpeg::{SeekIndex, has_simd as jpeg_has_simd};

use super::{Mode, Raster, Rect, Size, Source, View};
use crate::error::{Error, Result};
use crate::image::scratch::Scratch;
use jpeg::{Jpeg, Seeker};
use orientation::Orientation;
use pixels::{Layout, Pixels};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub mode: Mode,
    pub exif_orientation: bool,
    pub max_pixels: usize,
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

/// What decoding needs from Python. Called on any thread.
pub trait Fallback: Send + Sync {
    /// Decodes a whole file with Pillow, in the mode and orientation asked for, or refuses it.
    fn decode(&self, bytes: &[u8], options: Options) -> Result<Raster>;
    /// Hears that 16-bit gray values above 255 were clipped.
    fn clipped(&self);
}

enum Body<'a> {
    Coded(Box<Jpeg<'a>>),
    Decoded(Pixels),
    /// From the fallback, so already upright and in the right mode.
    Finished(Raster),
}

/// A picture whose header has been read.
pub struct Picture<'a> {
    bytes: &'a [u8],
    options: Options,
    fallback: &'a dyn Fallback,
    body: Body<'a>,
    size: Size,
    orientation: Orientation,
    seeker: Option<Seeker>,
    converted: Scratch,
    turned: Scratch,
}

pub fn open<'a>(
    bytes: &'a [u8],
    options: Options,
    fallback: &'a dyn Fallback,
) -> Result<Picture<'a>> {
    let (body, orientation) = match open_natively(bytes, options)? {
        Some(opened) => opened,
        None => (
            Body::Finished(fallback.decode(bytes, options)?),
            Orientation::default(),
        ),
    };
    Ok(Picture::new(bytes, options, fallback, body, orientation))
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
        &[],
        options,
        fallback,
        Body::Decoded(pixels),
        Orientation::default(),
    ))
}

fn open_natively(bytes: &[u8], options: Options) -> Result<Option<(Body<'_>, Orientation)>> {
    let decode = match bytes {
        [0xFF, 0xD8, 0xFF, ..] => {
            let opened = Jpeg::open(bytes, options)?;
            return Ok(opened.map(|(jpeg, orientation)| (Body::Coded(Box::new(jpeg)), orientation)));
        }
        [0x89, b'P', b'N', b'G', ..] => png::decode,
        [b'R', b'I', b'F', b'F', ..] => webp::decode,
        _ => return Ok(None),
    };
    // A library that panics over a file has found it damaged.
    let decoded = catch_unwind(|| decode(bytes, options)).unwrap_or(Ok(None))?;
    Ok(decoded.map(|(pixels, orientation)| (Body::Decoded(pixels), orientation)))
}

impl<'a> Picture<'a> {
    fn new(
        bytes: &'a [u8],
        options: Options,
        fallback: &'a dyn Fallback,
        body: Body<'a>,
        orientation: Orientation,
    ) -> Self {
        let stored_size = match &body {
            Body::Coded(jpeg) => jpeg.size(),
            Body::Decoded(pixels) => {
                if pixels.clips_in(options.mode) {
                    fallback.clipped();
                }
                pixels.area.size()
            }
            Body::Finished(raster) => raster.size,
        };
        Self {
            bytes,
            options,
            fallback,
            body,
            size: orientation.upright_size(stored_size),
            orientation,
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

    fn ask_fallback(&self) -> Result<Raster> {
        let raster = self.fallback.decode(self.bytes, self.options)?;
        if raster.size != self.size {
            return Err(Error::Data(
                "the JPEG is damaged: its size is ambiguous".into(),
            ));
        }
        Ok(raster)
    }
}

impl Source for Picture<'_> {
    fn size(&self) -> Size {
        self.size
    }

    fn mode(&self) -> Mode {
        self.options.mode
    }

    fn read(&mut self, region: Rect) -> Result<View<'_>> {
        let stored = self.orientation.stored_region(region, self.size);
        if let Body::Coded(jpeg) = &mut self.body {
            self.body = match jpeg.read(stored, &mut self.seeker)? {
                Some(pixels) => Body::Decoded(pixels),
                None => Body::Finished(self.ask_fallback()?),
            };
        }
        match &self.body {
            Body::Coded(_) => unreachable!("it has just been decoded"),
            Body::Decoded(pixels) => {
                let view = pixels.view(stored, self.options.mode, &mut self.converted)?;
                self.orientation.apply(view, &mut self.turned)
            }
            Body::Finished(raster) => Ok(raster.view().crop(region)),
        }
    }
}
