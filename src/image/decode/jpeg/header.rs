//! What a JPEG file says before its first scan. libjpeg checks the tables; this reads the layout.

use super::segments::{self as marker, Segment, Segments};
use crate::image::{Orientation, Size};

pub const MAX_COMPONENTS: usize = 4;
/// libjpeg refuses longer sides.
const MAX_SIDE: usize = 65500;

#[derive(Clone, Copy)]
pub struct Component {
    id: u8,
    /// The component's blocks in one MCU.
    pub blocks: Size,
}

/// A Huffman table as the file has it: 16 counts of codes, then the symbols.
pub type Definition<'a> = &'a [u8];

#[derive(Default)]
pub struct Header<'a> {
    pub width: usize,
    pub height: usize,
    pub components: Vec<Component>,
    pub restart_interval: usize,
    /// Whether the first scan holds the whole picture.
    pub single_scan: bool,
    /// Everything after the first scan's header.
    pub data: &'a [u8],
    /// The DC tables, then the AC tables.
    pub huffman: [[Option<Definition<'a>>; 4]; 2],
    process: u8,
    selectors: &'a [[u8; 2]],
    exif: Vec<&'a [u8]>,
    xmp: Option<&'a [u8]>,
    /// The header less its metadata, and the place of the picture's size in that.
    essentials: Vec<u8>,
    size_offset: usize,
}

impl<'a> Header<'a> {
    /// `None` for a file that is broken or of an unusual kind.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let mut header = Self::default();
        header.essentials.reserve(1024);
        header.essentials.extend([0xFF, marker::START_OF_IMAGE]);
        let mut segments = Segments {
            rest: file.get(2..)?,
        };
        loop {
            let Segment { marker, body } = segments.next()?;
            match marker {
                marker::BASELINE
                | marker::EXTENDED
                | marker::PROGRESSIVE
                | marker::ARITHMETIC
                | marker::PROGRESSIVE_ARITHMETIC => header.read_frame(marker, body)?,
                marker::HUFFMAN_TABLES => header.read_huffman(body)?,
                marker::RESTART_INTERVAL => {
                    header.restart_interval = u16::from_be_bytes(body.try_into().ok()?).into();
                }
                marker::START_OF_SCAN => header.read_scan(body)?,
                // The JFIF and Adobe segments settle the colour space.
                marker::QUANTIZATION_TABLES
                | marker::ARITHMETIC_TABLES
                | marker::APP0
                | marker::APP14 => {}
                marker::APP1..=marker::APP15 | marker::COMMENT => {
                    if marker == marker::APP1 {
                        header.read_metadata(body);
                    }
                    continue;
                }
                _ => return None,
            }
            header.essentials.extend([0xFF, marker]);
            header
                .essentials
                .extend((body.len() as u16 + 2).to_be_bytes());
            header.essentials.extend(body);
            if marker == marker::START_OF_SCAN {
                header.data = segments.rest;
                return Some(header);
            }
        }
    }

    fn read_frame(&mut self, process: u8, body: &[u8]) -> Option<()> {
        let (&[precision, y0, y1, x0, x1, count], fields) = body.split_first_chunk()?;
        if precision != 8 || !matches!(count, 1 | 3 | 4) || fields.len() != 3 * usize::from(count) {
            return None;
        }
        self.process = process;
        self.width = u16::from_be_bytes([x0, x1]).into();
        self.height = u16::from_be_bytes([y0, y1]).into();
        // After the marker, the length and the precision.
        self.size_offset = self.essentials.len() + 5;
        for &[id, sampling, _] in fields.as_chunks().0 {
            // A lone component is never interleaved, whatever sampling it declares.
            let sampling = usize::from(if count == 1 { 0x11 } else { sampling });
            let (width, height) = (sampling >> 4, sampling & 15);
            if !(1..=4).contains(&width) || !(1..=4).contains(&height) {
                return None;
            }
            let blocks = Size { width, height };
            self.components.push(Component { id, blocks });
        }
        let is_only_frame = self.components.len() == usize::from(count);
        let sides = 1..=MAX_SIDE;
        (is_only_frame && sides.contains(&self.width) && sides.contains(&self.height)).then_some(())
    }

    fn read_huffman(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&slot, rest)) = body.split_first() {
            let symbols: usize = rest.get(..16)?.iter().copied().map(usize::from).sum();
            let definition;
            (definition, body) = rest.split_at_checked(16 + symbols)?;
            let class = self.huffman.get_mut(usize::from(slot >> 4))?;
            *class.get_mut(usize::from(slot & 15))? = Some(definition);
        }
        Some(())
    }

    fn read_scan(&mut self, body: &'a [u8]) -> Option<()> {
        let (&count, rest) = body.split_first()?;
        self.selectors = rest.as_chunks().0.get(..usize::from(count))?;
        self.single_scan = self.selectors.len() == self.components.len()
            && !matches!(
                self.process,
                marker::PROGRESSIVE | marker::PROGRESSIVE_ARITHMETIC
            );
        (!self.components.is_empty()).then_some(())
    }

    fn read_metadata(&mut self, body: &'a [u8]) {
        if body.starts_with(b"Exif\0\0") {
            self.exif.push(body);
        } else if let Some(xmp) = body.strip_prefix(b"http://ns.adobe.com/xap/1.0/\0") {
            self.xmp = Some(xmp);
        }
    }

    pub fn size(&self) -> Size {
        Size {
            width: self.width,
            height: self.height,
        }
    }

    /// The pixels that one MCU covers.
    pub fn mcu(&self) -> Size {
        let blocks = || self.components.iter().map(|component| component.blocks);
        Size {
            width: 8 * blocks().map(|size| size.width).max().unwrap_or(1),
            height: 8 * blocks().map(|size| size.height).max().unwrap_or(1),
        }
    }

    /// The components of whose blocks libjpeg makes one sample each at 1/8 scale. It makes more of
    /// those that are subsampled both ways, in place of upsampling them.
    pub fn one_sample_blocks(&self) -> [bool; MAX_COMPONENTS] {
        let mcu = self.mcu();
        let is_subsampled = |Component { blocks, .. }: &Component| {
            mcu.width.is_multiple_of(16 * blocks.width)
                && mcu.height.is_multiple_of(16 * blocks.height)
        };
        std::array::from_fn(|at| !self.components.get(at).is_some_and(is_subsampled))
    }

    pub fn is_arithmetic(&self) -> bool {
        matches!(
            self.process,
            marker::ARITHMETIC | marker::PROGRESSIVE_ARITHMETIC
        )
    }

    pub fn orientation(&self) -> Option<Orientation> {
        (self.exif.len() <= 1).then(|| Orientation::read(self.exif.first().copied(), self.xmp))?
    }

    /// Each component's DC and AC table, if the file is one Huffman scan in the usual order.
    pub fn table_numbers(&self) -> Option<impl Iterator<Item = [usize; 2]>> {
        let ids = self.components.iter().map(|component| component.id);
        let usual = self.single_scan
            && self.process != marker::ARITHMETIC
            && ids.eq(self.selectors.iter().map(|&[id, _]| id));
        let numbers = |&[_, both]: &[u8; 2]| [both >> 4, both & 15].map(usize::from);
        usual.then(|| self.selectors.iter().map(numbers))
    }

    /// The header of a picture that is coded like this one but has another size.
    pub fn resized(&mut self, size: Size) -> &[u8] {
        let sides = [size.height, size.width].map(|side| (side as u16).to_be_bytes());
        self.essentials[self.size_offset..][..4].copy_from_slice(sides.as_flattened());
        if self.components.len() == 1 {
            // Its sampling, which would only make libjpeg ask for several rows of MCUs at a time.
            self.essentials[self.size_offset + 6] = 0x11;
        }
        &self.essentials
    }
}
