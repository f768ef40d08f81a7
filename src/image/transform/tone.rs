//! Changes to each value on its own, rounded at the same points as in torch.

use crate::image::Mode;
use crate::runtime::{nearest_bfloat, nearest_half};

named_enum! {
    Dtype {
        U8 = "uint8",
        U16 = "uint16",
        I16 = "int16",
        F16 = "float16",
        Bf16 = "bfloat16",
        F32 = "float32",
        F64 = "float64",
    }
}

named_enum! {
    /// How a cast maps the range of integers to `0..=1`. The two ways differ in the last bit.
    Scaling {
        None = "none",
        Divide = "divide",
        Multiply = "multiply",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tone {
    Cast(Dtype, Scaling),
    Normalize { mean: Vec<f64>, std: Vec<f64> },
}

impl Dtype {
    pub fn of(mode: Mode) -> Self {
        if mode == Mode::I16 {
            Self::U16
        } else {
            Self::U8
        }
    }

    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub(super) fn casts_to(self, other: Self, scaling: Scaling) -> bool {
        let from_wide_float = matches!(self, Self::F32 | Self::F64);
        scaling == Scaling::None || other.is_float() || (from_wide_float && other == Self::U8)
    }

    /// The value that stands for white.
    fn white(self) -> f64 {
        match self {
            Self::U8 => 255.0,
            Self::U16 => 65_535.0,
            Self::I16 => 32_767.0,
            _ => 1.0,
        }
    }

    /// `value` after a plain cast to this type.
    pub(super) fn round(self, value: f64) -> f64 {
        match self {
            Self::U8 => f64::from(value as i64 as u8),
            Self::U16 => f64::from(value as i64 as u16),
            Self::I16 => f64::from(value as i64 as i16),
            Self::F16 => nearest_half(value).to_f64(),
            // torch has no direct way from double precision either.
            Self::Bf16 => nearest_bfloat(value as f32).into(),
            Self::F32 => f64::from(value as f32),
            Self::F64 => value,
        }
    }

    /// A Python number as an operand, or a result before it is stored: torch works on halves in
    /// single precision.
    fn operand(self, value: f64) -> f64 {
        if self == Self::F64 {
            value
        } else {
            Self::F32.round(value)
        }
    }

    /// The bytes of a value that is of this type already, at the start of the array.
    pub(super) fn encode(self, value: f64) -> [u8; 8] {
        let mut bytes = [0; 8];
        match self {
            Self::U8 => bytes[0] = value as u8,
            Self::U16 | Self::I16 => {
                bytes[..2].copy_from_slice(&(value as i32 as u16).to_ne_bytes());
            }
            Self::F16 => bytes[..2].copy_from_slice(&nearest_half(value).to_ne_bytes()),
            Self::Bf16 => {
                let bits = nearest_bfloat(value as f32).to_bits() >> 16;
                bytes[..2].copy_from_slice(&(bits as u16).to_ne_bytes());
            }
            Self::F32 => bytes[..4].copy_from_slice(&(value as f32).to_ne_bytes()),
            Self::F64 => bytes = value.to_ne_bytes(),
        }
        bytes
    }
}

/// The entry for `channel` in a list that has one for each channel, or one for all.
pub(super) fn of_channel(values: &[f64], channel: usize) -> f64 {
    values[channel.min(values.len() - 1)]
}

/// A value of `dtype` after all of `tones`.
pub(super) fn apply(tones: &[Tone], mut dtype: Dtype, channel: usize, mut value: f64) -> f64 {
    for tone in tones {
        match *tone {
            Tone::Cast(to, scaling) => {
                value = cast(value, dtype, to, scaling);
                dtype = to;
            }
            Tone::Normalize { ref mean, ref std } => {
                let centred = dtype.round(value - dtype.round(of_channel(mean, channel)));
                value = dtype.round(centred / dtype.round(of_channel(std, channel)));
            }
        }
    }
    value
}

fn cast(value: f64, from: Dtype, to: Dtype, scaling: Scaling) -> f64 {
    to.round(match (scaling, from.is_float(), to.is_float()) {
        (Scaling::Divide, false, true) => to.operand(to.round(value) / from.white()),
        (Scaling::Multiply, false, true) => {
            to.operand(to.round(value) * to.operand(1.0 / from.white()))
        }
        (Scaling::Divide | Scaling::Multiply, true, false) => {
            from.round(value * from.operand(to.white() + 1.0 - 1e-3))
        }
        _ => value,
    })
}
