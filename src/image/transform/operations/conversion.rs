//! From a picture to a tensor, and changes to its values. All wait for the final pass.

use super::Operation;
use crate::error::Result;
use crate::image::Mode;
use crate::image::transform::canvas::Canvas;
use crate::image::transform::form::{Form, require};
use crate::image::transform::parameters::Color;
use crate::image::transform::tone::{Dtype, Scaling, Tone};

const NEEDS_TENSOR: &str = "it needs a tensor, and its input is a picture";

operation! {
    /// From a picture to a tensor of the same integers, CHW.
    "to_tensor" => ToTensor {}
}

impl Operation for ToTensor {
    fn form(&self, input: Form) -> Result<Form> {
        require(!input.tensor, "its input is a tensor already")?;
        Ok(Form {
            tensor: true,
            toned: input.mode == Mode::I16,
            ..input
        })
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.make_tensor();
        Ok(())
    }
}

operation! {
    /// As `ToTensor`, but the output is HWC.
    "to_tensor_interleaved" => ToTensorInterleaved {}
}

impl Operation for ToTensorInterleaved {
    fn form(&self, input: Form) -> Result<Form> {
        Ok(Form {
            interleaved: true,
            ..ToTensor {}.form(input)?
        })
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        ToTensor {}.apply(canvas)
    }
}

operation! {
    "cast" => Cast {
        dtype: Dtype,
        scaling: Scaling,
    }
}

impl Operation for Cast {
    fn form(&self, input: Form) -> Result<Form> {
        require(input.tensor, NEEDS_TENSOR)?;
        if self.dtype == input.dtype {
            return Ok(input);
        }
        require(
            input.dtype.casts_to(self.dtype, self.scaling),
            format_args!(
                "the change from {} to {} is not native",
                input.dtype.name(),
                self.dtype.name()
            ),
        )?;
        Ok(Form {
            dtype: self.dtype,
            toned: true,
            ..input
        })
    }

    fn tone(&self) -> Option<Tone> {
        Some(Tone::Cast(self.dtype, self.scaling))
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.defer_tone(Some(self.dtype));
        Ok(())
    }
}

operation! {
    "normalize" => Normalize {
        mean: Color,
        std: Color,
    }
}

impl Operation for Normalize {
    fn form(&self, input: Form) -> Result<Form> {
        let dtype = input.dtype;
        require(input.tensor, NEEDS_TENSOR)?;
        require(
            dtype.is_float(),
            format_args!("it needs floats, not {}", dtype.name()),
        )?;
        input.check_channels("mean", &self.mean)?;
        input.check_channels("std", &self.std)?;
        require(
            self.std.iter().all(|&value| dtype.round(value) != 0.0),
            "std is zero",
        )?;
        Ok(input)
    }

    fn tone(&self) -> Option<Tone> {
        Some(Tone::Normalize {
            mean: self.mean.clone(),
            std: self.std.clone(),
        })
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.defer_tone(None);
        Ok(())
    }
}
