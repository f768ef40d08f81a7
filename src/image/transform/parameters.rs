//! The kinds of parameter that several operations and kernels share.

use super::value::{FromValue, ToValue, Value};
use crate::error::Result;

named_enum! {
    Filter {
        Nearest = "nearest",
        /// Differs from `Nearest` on tensors only.
        NearestExact = "nearest-exact",
        Bilinear = "bilinear",
        Bicubic = "bicubic",
        Box = "box",
        Hamming = "hamming",
        Lanczos = "lanczos",
    }
}

impl Filter {
    pub fn is_nearest(self) -> bool {
        matches!(self, Self::Nearest | Self::NearestExact)
    }
}

named_enum! {
    Border {
        Constant = "constant",
        Edge = "edge",
        Reflect = "reflect",
        Symmetric = "symmetric",
    }
}

/// Left, top, right and bottom.
pub type Margins = [usize; 4];

/// One value for each channel, or one for all.
pub type Color = Vec<f64>;

/// What an erased area is covered with.
#[derive(Clone, Debug, PartialEq)]
pub enum Paint {
    Solid(Color),
    /// Standard normal noise from this seed.
    Noise(u64),
}

impl FromValue for Paint {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Int(_) => value.parse().map(Self::Noise),
            _ => value.parse().map(Self::Solid),
        }
    }
}

impl ToValue for Paint {
    fn to_value(&self) -> Value {
        match self {
            Self::Solid(color) => color.to_value(),
            Self::Noise(seed) => seed.to_value(),
        }
    }
}
