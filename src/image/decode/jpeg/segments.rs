//! The markers of a JPEG file, found as leniently as libjpeg finds them.

pub const BASELINE: u8 = 0xC0;
pub const EXTENDED: u8 = 0xC1;
pub const PROGRESSIVE: u8 = 0xC2;
pub const HUFFMAN_TABLES: u8 = 0xC4;
pub const ARITHMETIC: u8 = 0xC9;
pub const PROGRESSIVE_ARITHMETIC: u8 = 0xCA;
pub const ARITHMETIC_TABLES: u8 = 0xCC;
pub const FIRST_RESTART: u8 = 0xD0;
pub const LAST_RESTART: u8 = 0xD7;
pub const START_OF_IMAGE: u8 = 0xD8;
pub const END_OF_IMAGE: u8 = 0xD9;
pub const START_OF_SCAN: u8 = 0xDA;
pub const QUANTIZATION_TABLES: u8 = 0xDB;
pub const RESTART_INTERVAL: u8 = 0xDD;
pub const APP0: u8 = 0xE0;
pub const APP1: u8 = 0xE1;
pub const APP14: u8 = 0xEE;
pub const APP15: u8 = 0xEF;
pub const COMMENT: u8 = 0xFE;
const TEMPORARY: u8 = 0x01;

pub struct Segment<'a> {
    pub marker: u8,
    pub body: &'a [u8],
}

/// Passes over coded data and junk. Ends after the end marker, or where the file breaks off.
pub struct Segments<'a> {
    pub rest: &'a [u8],
}

impl<'a> Iterator for Segments<'a> {
    type Item = Segment<'a>;

    fn next(&mut self) -> Option<Segment<'a>> {
        loop {
            self.rest = &self.rest[memchr::memchr(0xFF, self.rest)? + 1..];
            let (&marker, rest) = self.rest.split_first()?;
            let (body, rest): (&[u8], &[u8]) = match marker {
                0 | 0xFF | FIRST_RESTART..=LAST_RESTART => continue,
                END_OF_IMAGE => (&[], &[]),
                START_OF_IMAGE | TEMPORARY => (&[], rest),
                _ => {
                    let (&length, rest) = rest.split_first_chunk()?;
                    rest.split_at_checked(
                        usize::from(u16::from_be_bytes(length)).saturating_sub(2),
                    )?
                }
            };
            self.rest = rest;
            return Some(Segment { marker, body });
        }
    }
}
