//! A resize to a given size, or to a given length of one side.

use super::prelude::*;

settings! {
    Resize {
        /// Height and width, or the shorter side. Without it, `max_size` is the longer side.
        size: Option<Vec<usize>>,
        max_size: Option<usize>,
        interpolation: Filter,
        antialias: bool,
    }
}

impl Resize {
    /// The size of the result, for which an exact size needs no `input`.
    fn target(&self, input: Option<Size>) -> Option<Size> {
        let side = match self.size.as_deref() {
            Some(&[height, width]) => return Some(Size { width, height }),
            sides => sides.map(|sides| sides[0]),
        };
        let Size { width, height } = input?;
        let (short, long) = (width.min(height), width.max(height));
        let scaled = |length: usize, by: usize, over: usize| {
            (length as f64 * by as f64 / over as f64) as usize
        };
        let (short, long) = match side {
            None => (scaled(self.max_size?, short, long), self.max_size?),
            Some(side) => match (scaled(side, long, short), self.max_size) {
                (long, Some(most)) if long > most => (scaled(most, side, long), most),
                (long, _) => (side, long),
            },
        };
        let (width, height) = if width <= height {
            (short, long)
        } else {
            (long, short)
        };
        Some(Size { width, height })
    }
}

impl Step for Resize {
    fn check(&self) -> Result<()> {
        let Some(sides) = &self.size else {
            return require(self.max_size.is_some(), "size or max_size must be given");
        };
        require(
            matches!(sides.len(), 1 | 2) && !sides.contains(&0),
            format_args!("size should be one or two positive numbers, not {sides:?}"),
        )?;
        let Some(most) = self.max_size else {
            return Ok(());
        };
        require(
            sides.len() == 1,
            "max_size goes only with a size that is the length of the smaller edge",
        )?;
        require(
            most > sides[0],
            "max_size must be strictly greater than the size of the smaller edge",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        input.resized(self.interpolation, self.antialias)
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        self.target(input)
    }

    fn is_random(&self) -> bool {
        false
    }

    fn draw(&self, image: &mut dyn Target, _: &mut Stream) -> Result<()> {
        let size = self
            .target(Some(image.size()))
            .expect("`check` demands size or max_size");
        image.apply(&ops::Resize {
            size,
            filter: self.interpolation,
            antialias: self.antialias,
        })
    }
}
