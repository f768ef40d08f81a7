//! Changes to each pixel on its own. They can wait for crops, flips and transposes to go first.

use super::color;
use super::picture::Picture;
use crate::error::Result;
use crate::image::{Mode, Size};

pub enum PixelMap {
    Convert(Mode),
    Edit(Box<dyn Fn(&mut Picture)>),
}

impl PixelMap {
    /// What becomes of one pixel of `mode`.
    pub fn of_pixel(&self, pixel: [u8; 4], mode: Mode) -> Result<[u8; 4]> {
        let mut picture = Picture::new(
            Size {
                width: 1,
                height: 1,
            },
            mode,
        )?;
        picture.fill(pixel);
        match self {
            Self::Convert(mode) => picture = color::convert(picture.view(), *mode)?,
            Self::Edit(change) => change(&mut picture),
        }
        Ok(std::array::from_fn(|at| {
            picture.data.get(at).copied().unwrap_or(0)
        }))
    }
}
