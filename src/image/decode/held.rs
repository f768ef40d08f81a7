//! A picture that stands in for one which Pillow has loaded, and may be read many times.
//!
//! A file is accepted only if Pillow is certain to load it, so that no error reaches the user later
//! than it would have. A read still fails where libjpeg would guess at damaged data, and the caller
//! then lets Pillow decode the file.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::jpeg::{Jpeg, SeekIndex, Seeker};
use super::pixels::Pixels;
use super::{Format, png};
use crate::error::{Error, Result};
use crate::image::scratch::Scratch;
use crate::image::transform::check_size;
use crate::image::{Mode, Rect, Size, Source, View};
use crate::runtime::lock;

/// Bytes that someone else owns, and never changes.
pub type SharedBytes = Box<dyn AsRef<[u8]> + Send + Sync>;

/// Receives a seek index that is new or has been extended.
pub type KeepIndex = Box<dyn Fn(&SeekIndex) + Send + Sync>;

pub struct HeldPicture {
    content: Content,
    size: Size,
    mode: Mode,
    /// Whether the pixels, of mode `L`, are indices into a palette.
    indexed: bool,
    first_read: OnceLock<Rect>,
    read_apart: AtomicBool,
    decodes: AtomicUsize,
    seeking: Option<(Option<Arc<SeekIndex>>, KeepIndex)>,
}

enum Content {
    Packed(SharedBytes),
    Decoded(Pixels),
    Jpeg {
        file: SharedBytes,
        kept: Mutex<Option<Arc<Part>>>,
    },
}

struct Part {
    /// Whole MCUs, whose outermost pixels may be wrong.
    pixels: Pixels,
    exact: Rect,
}

impl HeldPicture {
    /// `None` unless Pillow loads the file without an error, and to the same pixels.
    pub fn open(file: SharedBytes) -> Result<Option<Self>> {
        let bytes = (*file).as_ref();
        let picture = match Format::of(bytes) {
            Some(Format::Jpeg) => Self::open_jpeg(file)?,
            // A library that panics over a file has found it damaged.
            Some(Format::Png) => catch_unwind(|| png::decode_in_own_mode(bytes))
                .unwrap_or(Ok(None))?
                .map(|(pixels, mode, indexed)| {
                    let size = pixels.area.size();
                    Self::new(Content::Decoded(pixels), size, mode, indexed)
                }),
            _ => None,
        };
        Ok(picture.filter(|picture| check_size(picture.size).is_ok()))
    }

    fn open_jpeg(file: SharedBytes) -> Result<Option<Self>> {
        let jpeg = Jpeg::parse((*file).as_ref());
        let Some(jpeg) = jpeg.filter(|jpeg| check_size(jpeg.size()).is_ok()) else {
            return Ok(None);
        };
        let (Some(mode), size) = (jpeg.own_mode(), jpeg.size()) else {
            return Ok(None);
        };
        let content = if jpeg.is_sound() {
            let kept = Mutex::default();
            Some(Content::Jpeg { file, kept })
        } else {
            jpeg.read_to_end()?.map(Content::Decoded)
        };
        Ok(content.map(|content| Self::new(content, size, mode, false)))
    }

    /// `pixels` have no gaps between their rows.
    pub fn of_pixels(pixels: SharedBytes, size: Size, mode: Mode, indexed: bool) -> Result<Self> {
        if check_size(size)?.area() * mode.pixel_bytes() != (*pixels).as_ref().len() {
            return Err(Error::Value(
                "the pixels do not match the size and the mode".into(),
            ));
        }
        Ok(Self::new(Content::Packed(pixels), size, mode, indexed))
    }

    fn new(content: Content, size: Size, mode: Mode, indexed: bool) -> Self {
        Self {
            content,
            size,
            mode,
            indexed,
            first_read: OnceLock::new(),
            read_apart: AtomicBool::new(false),
            decodes: AtomicUsize::new(0),
            seeking: None,
        }
    }

    /// Lets reads jump by the index from an earlier read of this file. `None` starts an index.
    pub fn seek_with(&mut self, index: Option<Arc<SeekIndex>>, keep: KeepIndex) {
        self.seeking = Some((index, keep));
    }

    fn decode_part(&self, file: &[u8], exact: Rect) -> Result<Arc<Part>> {
        let mut seeker = (self.seeking.as_ref()).map(|(index, _)| Seeker::new(index.clone()));
        let pixels =
            Jpeg::parse(file).map_or(Ok(None), |mut jpeg| jpeg.read(exact, &mut seeker))?;
        let pixels = pixels.ok_or_else(|| {
            Error::Data("the JPEG's coded data is damaged; let Pillow decode it".into())
        })?;
        let extended = seeker.and_then(Seeker::into_extended);
        if let (Some(index), Some((_, keep))) = (extended, &self.seeking) {
            keep(&index);
        }
        Ok(Arc::new(Part { pixels, exact }))
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn is_indexed(&self) -> bool {
        self.indexed
    }

    /// Whether a reader has asked for pixels outside the region that the first one asked for.
    pub fn is_read_apart(&self) -> bool {
        self.read_apart.load(Relaxed)
    }

    /// How often a region of a JPEG has been decoded.
    pub fn decodes(&self) -> usize {
        self.decodes.load(Relaxed)
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader {
            picture: self,
            part: None,
            converted: Scratch::default(),
        }
    }
}

/// One use of a held picture.
pub struct Reader<'a> {
    picture: &'a HeldPicture,
    /// Keeps the pixels alive, should another thread replace them.
    part: Option<Arc<Part>>,
    converted: Scratch,
}

impl Reader<'_> {
    /// All the pixels. Unlike `read`, this has no bearing on `is_read_apart`.
    pub fn whole(&mut self) -> Result<View<'_>> {
        self.view(self.picture.size.whole())
    }

    fn view(&mut self, region: Rect) -> Result<View<'_>> {
        let HeldPicture { size, mode, .. } = *self.picture;
        let pixels = match &self.picture.content {
            Content::Packed(data) => {
                return Ok(View::packed((**data).as_ref(), size, mode).crop(region));
            }
            Content::Decoded(pixels) => pixels,
            Content::Jpeg { file, kept } => {
                let (file, mut kept) = ((**file).as_ref(), lock(kept));
                let part = match &*kept {
                    Some(part) if contains(part.exact, region) => Arc::clone(part),
                    earlier => {
                        self.picture.decodes.fetch_add(1, Relaxed);
                        // Whoever wants a second region is likely to want a third.
                        let exact = earlier.as_ref().map_or(region, |_| size.whole());
                        self.picture.decode_part(file, exact)?
                    }
                };
                *kept = Some(Arc::clone(&part));
                &self.part.insert(part).pixels
            }
        };
        pixels.view(region, mode, &mut self.converted)
    }
}

impl Source for Reader<'_> {
    fn size(&self) -> Size {
        self.picture.size
    }

    fn mode(&self) -> Mode {
        self.picture.mode
    }

    fn read(&mut self, region: Rect) -> Result<View<'_>> {
        if !contains(*self.picture.first_read.get_or_init(|| region), region) {
            self.picture.read_apart.store(true, Relaxed);
        }
        self.view(region)
    }
}

fn contains(outer: Rect, inner: Rect) -> bool {
    outer.x <= inner.x
        && outer.y <= inner.y
        && inner.x + inner.width <= outer.x + outer.width
        && inner.y + inner.height <= outer.y + outer.height
}
