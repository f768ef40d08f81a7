//! The ways in which versions of Pillow differ. Python finds out which apply to the installed one.

use crate::image::Size;

named_enum! {
    /// When a resize runs its vertical pass first. Pixels are rounded between the passes, so their
    /// order shows in the result.
    VerticalFirst {
        /// Before 12.2.
        Never = "never",
        /// When the height shrinks and is over 100 times the width, as from 12.2.
        Tall = "tall",
        /// When the height shrinks by over twice as many pixels as the width, as from 13.
        Shrinking = "shrinking",
    }
}

settings! {
    Pillow {
        vertical_first: VerticalFirst,
        /// Before 12.3, a resized 16-bit value that overshoots has only its high byte clamped.
        wraps_low_byte: bool,
    }
}

impl Pillow {
    pub const NEWEST: Self = Self {
        vertical_first: VerticalFirst::Shrinking,
        wraps_low_byte: false,
    };

    pub(super) fn resizes_vertically_first(&self, from: Size, to: Size) -> bool {
        let lost_rows = from.height as isize - to.height as isize;
        let lost_columns = from.width as isize - to.width as isize;
        lost_rows > 0
            && match self.vertical_first {
                VerticalFirst::Never => false,
                VerticalFirst::Tall => from.height > 100 * from.width,
                VerticalFirst::Shrinking => lost_rows > 2 * lost_columns,
            }
    }
}
