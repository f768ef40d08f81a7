//! JPEG, a region at a time.
//!
//! libjpeg-turbo turns coefficients into pixels. For a plain Huffman scan it is shown the header of
//! a picture as small as the region, and `scan` feeds it that region's blocks. Any other file
//! it reads by itself.

mod block;
#[cfg(target_arch = "x86_64")]
mod color;
mod header;
mod huffman;
#[cfg(target_arch = "x86_64")]
mod idct;
mod index;
mod libjpeg;
#[cfg(target_arch = "x86_64")]
mod parallel;
#[cfg(target_arch = "x86_64")]
mod samples;
mod scan;
mod segments;
mod serial;
mod skip;
mod soundness;
#[cfg(test)]
mod tests;
mod unstuff;

use std::cell::RefCell;
use std::ops::Range;

pub use index::{SeekIndex, Seeker};
pub use libjpeg::has_simd;

use super::Options;
use super::pixels::{Layout, Pixels};
use crate::error::{Error, Result};
use crate::image::scratch::Scratch;
use crate::image::{Mode, Orientation, Rect, Size};
use header::Header;
use libjpeg::Feed;
use scan::Scan;
use segments::{END_OF_IMAGE, START_OF_SCAN, Segments};
use serial::Tables;

/// Each scan costs a pass over the picture, however few its bytes. Encoders write about ten.
const MAX_SCANS: usize = 500;

/// At this scale a block is one pixel.
pub const MAX_REDUCTION: usize = 8;

thread_local! {
    static TABLES: RefCell<Tables> = RefCell::default();
}

pub struct Jpeg<'a> {
    file: &'a [u8],
    header: Header<'a>,
    /// Regions and pixels are those of the picture at this fraction of its size.
    reduction: usize,
}

impl<'a> Jpeg<'a> {
    /// `None` for a file that is left to Pillow.
    pub fn open(file: &'a [u8], options: Options) -> Result<Option<(Self, Orientation)>> {
        let header = Header::parse(file);
        if header.as_ref().is_none_or(|header| !header.single_scan) {
            check_scans(file)?;
        }
        let Some(header) = header else {
            return Ok(None);
        };
        options.check_size(header.size())?;
        let orientation = options.orientation(|| header.orientation());
        Ok(orientation.map(|orientation| (Self::new(file, header), orientation)))
    }

    /// As `open`, with no limits and no regard to the orientation.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        Header::parse(file).map(|header| Self::new(file, header))
    }

    fn new(file: &'a [u8], header: Header<'a>) -> Self {
        Self {
            file,
            header,
            reduction: 1,
        }
    }

    /// The mode in which Pillow opens the file, unless that is CMYK.
    pub fn own_mode(&self) -> Option<Mode> {
        match self.header.components.len() {
            1 => Some(Mode::L),
            3 => Some(Mode::Rgb),
            _ => None,
        }
    }

    /// Whether the markers and tables alone show that Pillow will load the file.
    pub fn is_sound(&self) -> bool {
        soundness::is_sound(self.file, &self.header)
    }

    /// All the pixels, if decoding shows that Pillow will load the file and give the same.
    pub fn read_to_end(&self) -> Result<Option<Pixels>> {
        // Pillow feeds libjpeg in pieces. Its arithmetic decoder cannot wait for the next, and
        // what it makes of a fill byte before a stuffed one depends on where a piece ends.
        if self.header.is_arithmetic()
            || memchr::memmem::find(self.header.data, &[0xFF, 0xFF, 0]).is_some()
            || check_scans(self.file).is_err()
        {
            return Ok(None);
        }
        let mut pixels = self.canvas(self.size().whole())?;
        Ok(self.read_by_libjpeg(&mut pixels)?.map(|()| pixels))
    }

    pub fn size(&self) -> Size {
        self.header.size()
    }

    /// Pixels that cover `region`. `None` if the file is damaged.
    pub fn read(&mut self, region: Rect, seeker: &mut Option<Seeker>) -> Result<Option<Pixels>> {
        let mut pixels = self.canvas(region)?;
        if self
            .read_by_scan(&mut pixels, seeker.as_mut(), true)?
            .is_some()
        {
            return Ok(Some(pixels));
        }
        *seeker = None;
        Ok(self.read_by_libjpeg(&mut pixels)?.map(|()| pixels))
    }

    /// As `read`, for the picture at one `reduction`th of its size, as libjpeg scales it.
    pub fn read_reduced(
        &mut self,
        region: Rect,
        reduction: usize,
        seeker: &mut Option<Seeker>,
    ) -> Result<Option<Pixels>> {
        self.reduction = reduction;
        self.read(region, seeker)
    }

    /// The pixels at full size that an `area` of the reduced picture stands for.
    fn unreduced(&self, area: Rect) -> Rect {
        let (x, y) = (area.x * self.reduction, area.y * self.reduction);
        Rect {
            x,
            y,
            width: (area.width * self.reduction).min(self.header.width - x),
            height: (area.height * self.reduction).min(self.header.height - y),
        }
    }

    /// Room for the MCUs that the pixels of `region` depend on.
    fn canvas(&self, region: Rect) -> Result<Pixels> {
        let (size, mcu) = (self.size().reduced(self.reduction), self.header.mcu());
        let columns = self.widen(region.x..region.x + region.width, mcu.width, size.width);
        let rows = self.widen(region.y..region.y + region.height, mcu.height, size.height);
        let window = Rect {
            x: columns.start,
            y: rows.start,
            width: columns.len(),
            height: rows.len(),
        };
        let layout = match self.header.components.len() {
            1 => Layout::Gray,
            3 => Layout::Rgb,
            _ => Layout::InvertedCmyk,
        };
        Pixels::new(window, layout)
    }

    /// Rounds `span` out to whole MCUs, so that upsampling treats it as it would in the whole picture.
    fn widen(&self, span: Range<usize>, full_mcu: usize, side: usize) -> Range<usize> {
        // The outermost pixel of subsampled chroma is blended with the sample beyond it.
        let (margin, mcu) = (usize::from(full_mcu > 8), full_mcu / self.reduction);
        let start = span.start.saturating_sub(margin) / mcu * mcu;
        let end = (span.end + margin).next_multiple_of(mcu).min(side);
        // libjpeg does not blend at all in a picture of up to four pixels.
        if end - start <= 4 * margin {
            start.saturating_sub(mcu)..side.min(end + mcu)
        } else {
            start..end
        }
    }

    fn read_by_scan(
        &mut self,
        pixels: &mut Pixels,
        seeker: Option<&mut Seeker>,
        vectorised: bool,
    ) -> Result<Option<()>> {
        if self.header.table_numbers().is_none() {
            return Ok(None);
        }
        let mut buffer = Scratch::new(self.header.data.len() + unstuff::PADDING)?;
        let window = self.unreduced(pixels.area);
        let resized = self.header.resized(window.size()).to_vec();
        TABLES.with_borrow_mut(|tables| {
            let scan = unstuff::unstuff(self.header.data, &mut buffer)
                .and_then(|stream| Scan::new(&self.header, stream, tables, seeker, window));
            let Some(mut scan) = scan else {
                return Ok(None);
            };
            if self.reduction == MAX_REDUCTION {
                scan.dc_only = self.header.one_sample_blocks();
            }
            libjpeg::decode(
                &resized,
                Feed::Scan {
                    scan: &mut scan,
                    vectorised,
                },
                self.reduction,
                pixels.area.size().whole(),
                pixels,
            )
        })
    }

    fn read_by_libjpeg(&self, pixels: &mut Pixels) -> Result<Option<()>> {
        // libjpeg stops at the last row asked for, so it would miss a break further down.
        let mut rest = Segments {
            rest: self.header.data,
        };
        if self.header.single_scan && rest.next().is_none_or(|next| next.marker != END_OF_IMAGE) {
            return Ok(None);
        }
        libjpeg::decode(self.file, Feed::File, self.reduction, pixels.area, pixels)
    }
}

pub fn read_size(file: &[u8]) -> Option<Size> {
    Header::parse(file).map(|header| header.size())
}

fn check_scans(file: &[u8]) -> Result<()> {
    let mut scans = Segments { rest: file }.filter(|segment| segment.marker == START_OF_SCAN);
    match scans.nth(MAX_SCANS) {
        None => Ok(()),
        Some(_) => Err(Error::Data(format!(
            "the JPEG has more than the limit of {MAX_SCANS} scans, where about ten are usual; \
             if it is a real picture, rewrite it with `jpegtran`"
        ))),
    }
}
