//! Walks the MCUs of a window in a Huffman scan, with the reader that suits the file.

// All of this must be compiled into its caller, whose CPU features are picked at run time.
#![allow(clippy::inline_always)]
// The parallel reader needs CPU features, which are checked when it is made.
#![allow(unsafe_code)]

use super::block::Block;
use super::header::{Header, MAX_COMPONENTS};
use super::index::{Seeker, Shape};
#[cfg(target_arch = "x86_64")]
use super::parallel::ParallelReader;
use super::serial::{SerialReader, Tables};
use super::unstuff::{PADDING, Stream};
use crate::image::{Rect, Size};

/// The standard's limit.
pub const MAX_MCU_BLOCKS: usize = 10;

/// The parallel reader passes over MCUs so fast that a seek index, by which only the serial one can
/// jump, pays for a window of under one in this many of the MCUs up to its end.
#[cfg(target_arch = "x86_64")]
const INDEXED_SHARE: usize = 4;

/// Where a block lies among those of its MCU, which come component by component and row by row.
#[derive(Clone, Copy)]
pub struct Place {
    pub component: usize,
    pub row_start: usize,
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub row_length: usize,
    pub x: usize,
}

/// The blocks of an MCU. `None` if they are too many.
pub fn places(header: &Header<'_>) -> Option<Vec<Place>> {
    let mut places = Vec::new();
    for (component, sampling) in header.components.iter().enumerate() {
        let Size { width, height } = sampling.blocks;
        for x in (0..height).flat_map(|_| 0..width) {
            places.push(Place {
                component,
                row_start: places.len() - x,
                row_length: width,
                x,
            });
        }
    }
    (places.len() <= MAX_MCU_BLOCKS).then_some(places)
}

// There is one at a time, on the stack.
#[allow(clippy::large_enum_variant)]
enum Reader<'a> {
    Serial(SerialReader<'a>),
    #[cfg(target_arch = "x86_64")]
    Parallel(ParallelReader<'a>),
}

/// What a serial reader is made from, should the parallel one give up.
#[cfg(target_arch = "x86_64")]
struct Standby<'a> {
    header: &'a Header<'a>,
    stream: Stream<'a>,
    tables: &'a mut Tables,
    mcus: usize,
}

pub struct Scan<'a> {
    reader: Reader<'a>,
    #[cfg(target_arch = "x86_64")]
    standby: Option<Standby<'a>>,
    mcus_per_row: usize,
    /// The rows of the window that have not been started, in MCUs.
    window: Rect,
    left_in_row: usize,
    /// The components of which `fill_mcu` need give only the DC terms.
    pub dc_only: [bool; MAX_COMPONENTS],
}

impl<'a> Scan<'a> {
    /// `window` is in pixels and starts on an MCU. `None` for a scan that is not plain.
    pub fn new(
        header: &'a Header<'a>,
        stream: Stream<'a>,
        tables: &'a mut Tables,
        mut seeker: Option<&'a mut Seeker>,
        window: Rect,
    ) -> Option<Self> {
        let mcu = header.mcu();
        let mcus_per_row = header.width.div_ceil(mcu.width);
        let mcus = mcus_per_row * header.height.div_ceil(mcu.height);
        let window = Rect {
            x: window.x / mcu.width,
            y: window.y / mcu.height,
            width: window.width.div_ceil(mcu.width),
            height: window.height.div_ceil(mcu.height),
        };
        if let Some(seeker) = &mut seeker {
            seeker.fit(Shape {
                bytes: stream.bytes.len() - PADDING,
                mcus,
                components: header.components.len(),
            });
        }
        let scan = |reader| Self {
            reader,
            #[cfg(target_arch = "x86_64")]
            standby: None,
            mcus_per_row,
            window,
            left_in_row: 0,
            dc_only: [false; MAX_COMPONENTS],
        };
        #[cfg(target_arch = "x86_64")]
        if crate::runtime::simd::has_avx512() {
            let needed = (window.y + window.height - 1) * mcus_per_row + window.x + window.width;
            let index = seeker.as_ref().and_then(|seeker| seeker.index());
            let index_pays = index
                .is_some_and(|index| index.frontier() > (window.y * mcus_per_row).max(needed / 2))
                && INDEXED_SHARE * window.width * window.height < needed;
            if !index_pays
                && let Some(mut reader) = ParallelReader::new(header, &stream, mcus, needed)
            {
                reader.record_in(seeker);
                let mut scan = scan(Reader::Parallel(reader));
                scan.standby = Some(Standby {
                    header,
                    stream,
                    tables,
                    mcus,
                });
                return Some(scan);
            }
        }
        let reader = SerialReader::new(header, stream, tables, seeker, mcus)?;
        Some(scan(Reader::Serial(reader)))
    }

    /// Replaces a parallel reader that has failed. `None` if the data is damaged.
    #[cfg(target_arch = "x86_64")]
    #[cold]
    fn hand_over(&mut self) -> Option<()> {
        let Reader::Parallel(parallel) = &mut self.reader else {
            return None;
        };
        let (mcu, checkpoint, seeker) = parallel.handover()?;
        let Standby {
            header,
            stream,
            tables,
            mcus,
        } = self.standby.take()?;
        let mut serial = SerialReader::new(header, stream, tables, seeker, mcus)?;
        serial.resume(mcu, checkpoint)?;
        self.reader = Reader::Serial(serial);
        Some(())
    }

    #[cfg(all(test, target_arch = "x86_64"))]
    pub fn is_parallel(&self) -> bool {
        !matches!(self.reader, Reader::Serial(_))
    }

    /// Decodes the window's next MCU into zeroed blocks. `None` if the data is damaged.
    #[inline(always)]
    pub fn fill_mcu(&mut self, blocks: &mut [Block]) -> Option<()> {
        if self.left_in_row == 0 {
            self.left_in_row = self.start_row()?;
        }
        self.left_in_row -= 1;
        let dc_only = self.dc_only;
        self.read_mcu(
            blocks,
            |place| place.row_start + place.x,
            |place| dc_only[place.component % MAX_COMPONENTS],
        )
    }

    /// Moves to the window's next row, and tells how many MCUs it has.
    #[inline(always)]
    pub fn start_row(&mut self) -> Option<usize> {
        self.window.height = self.window.height.checked_sub(1)?;
        let first = self.window.y * self.mcus_per_row + self.window.x;
        #[cfg(target_arch = "x86_64")]
        if let Reader::Parallel(reader) = &mut self.reader
            // SAFETY: the processor has the features.
            && unsafe { reader.seek(first) }.is_none()
        {
            self.hand_over()?;
        }
        match &mut self.reader {
            Reader::Serial(reader) => reader.seek(first)?,
            #[cfg(target_arch = "x86_64")]
            Reader::Parallel(_) => {}
        }
        self.window.y += 1;
        Some(self.window.width)
    }

    /// Decodes the next MCU into the zeroed blocks that `slot` picks.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn decode_mcu(
        &mut self,
        blocks: &mut [Block],
        slot: impl Fn(Place) -> usize + Copy,
    ) -> Option<()> {
        self.read_mcu(blocks, slot, |_| false)
    }

    #[inline(always)]
    fn read_mcu(
        &mut self,
        blocks: &mut [Block],
        slot: impl Fn(Place) -> usize + Copy,
        is_dc_only: impl Fn(Place) -> bool + Copy,
    ) -> Option<()> {
        #[cfg(target_arch = "x86_64")]
        if let Reader::Parallel(reader) = &mut self.reader
            // SAFETY: the processor has the features.
            && unsafe { reader.decode_mcu(blocks, slot, is_dc_only) }.is_none()
        {
            self.hand_over()?;
        }
        match &mut self.reader {
            Reader::Serial(reader) => reader.decode_mcu(blocks, slot, is_dc_only),
            #[cfg(target_arch = "x86_64")]
            Reader::Parallel(_) => Some(()),
        }
    }
}
