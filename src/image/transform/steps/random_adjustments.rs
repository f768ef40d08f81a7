//! Fixed changes of colour or sharpness that happen with probability `p`.

use super::prelude::*;
use crate::image::transform::operations::Operation;

/// Declares a step that applies one operation or nothing, and takes what that operation takes.
macro_rules! by_chance {
    ($kind:ident { $($field:ident: $type:ty),* } => $operation:expr) => {
        settings! {
            $kind { $($field: $type,)* p: f64, }
        }

        impl $kind {
            fn operation(&self) -> impl Operation {
                let Self { $($field,)* .. } = *self;
                $operation
            }
        }

        impl Step for $kind {
            fn check(&self) -> Result<()> {
                self.form(Form::picture(Mode::Rgb)).map(drop)
            }

            fn form(&self, input: Form) -> Result<Form> {
                self.operation().form(input)
            }

            fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
                if random.chance(self.p) {
                    image.apply(&self.operation())?;
                }
                Ok(())
            }
        }
    };
}

by_chance!(RandomAdjustSharpness { sharpness_factor: f64 } => ops::Sharpness { factor: sharpness_factor });
by_chance!(RandomAutocontrast {} => ops::AutoContrast {});
by_chance!(RandomEqualize {} => ops::Equalize {});
by_chance!(RandomInvert {} => ops::Invert {});
by_chance!(RandomPosterize { bits: u8 } => ops::Posterize { bits });
