//! Byte order and dtype conversions, with NumPy's results.

use std::cell::Cell;
use std::ops::Range;

use bytemuck::Pod;
use half::{bf16, f16};

use super::{Normalization, try_resize};
use crate::error::{Error, Result};

/// A number on its way between two types. After inlining, only the one conversion is left.
#[derive(Clone, Copy)]
enum Wide {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

trait Number {
    type Stored: Pod;
    fn widen(stored: Self::Stored) -> Wide;
    fn narrow(wide: Wide) -> Self::Stored;
    /// Whether NumPy defines the conversion of this float.
    fn accepts(_float: f64) -> bool {
        true
    }
}

macro_rules! primitive_numbers {
    ($($number:ty: $variant:ident, $from_float:expr, $accepts:expr;)*) => {$(
        #[allow(clippy::cast_lossless)]
        impl Number for $number {
            type Stored = Self;

            fn widen(stored: Self) -> Wide {
                Wide::$variant(stored.into())
            }

            fn narrow(wide: Wide) -> Self {
                match wide {
                    Wide::Signed(value) => value as Self,
                    Wide::Unsigned(value) => value as Self,
                    Wide::Float(value) => $from_float(value) as Self,
                }
            }

            fn accepts(float: f64) -> bool {
                $accepts(float, Self::MIN as f64, Self::MAX as f64)
            }
        }
    )*};
}

/// Floats reach integers by way of 64 bits, so that -1.0 wraps as in NumPy and does not saturate.
fn truncate(value: f64) -> u64 {
    if value < 0.0 {
        value as i64 as u64
    } else {
        value as u64
    }
}

/// Whether a float has an integer of the type that spans `min..=max`. NumPy also converts every
/// float in the range of int32, wrapping as between integers. For any other it warns of an invalid
/// value and gives whatever the processor does.
fn has_integer(float: f64, min: f64, max: f64) -> bool {
    let (min, max) = (min.min(i32::MIN.into()), max.max(i32::MAX.into()));
    float - min > -1.0 && float < max + 1.0
}

primitive_numbers! {
    i8: Signed, truncate, has_integer;
    i16: Signed, truncate, has_integer;
    i32: Signed, truncate, has_integer;
    i64: Signed, truncate, has_integer;
    u8: Unsigned, truncate, has_integer;
    u16: Unsigned, truncate, has_integer;
    u32: Unsigned, truncate, has_integer;
    u64: Unsigned, truncate, has_integer;
    f32: Float, std::convert::identity::<f64>, |_, _, _| true;
    f64: Float, std::convert::identity::<f64>, |_, _, _| true;
}

impl Number for bool {
    type Stored = u8;

    fn widen(stored: u8) -> Wide {
        Wide::Unsigned(u64::from(stored != 0))
    }

    fn narrow(wide: Wide) -> u8 {
        u8::from(f64::narrow(wide) != 0.0)
    }
}

/// To `f32`, rounding to odd, so that a second rounding gives what a single one would.
#[allow(clippy::float_cmp)]
fn round_to_odd(wide: Wide) -> f32 {
    let exact = f64::narrow(wide);
    let near = exact as f32;
    if f64::from(near) == exact || !near.is_finite() {
        return near;
    }
    let overshot = f64::from(near).abs() > exact.abs();
    f32::from_bits((near.to_bits() - u32::from(overshot)) | 1)
}

macro_rules! half_numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            type Stored = u16;

            fn widen(stored: u16) -> Wide {
                Wide::Float(Self::from_bits(stored).to_f32().into())
            }

            fn narrow(wide: Wide) -> u16 {
                Self::from_f32(round_to_odd(wide)).to_bits()
            }
        }
    )*};
}

half_numbers!(f16, bf16);

/// Rounded once, which a way through `f32` would not be.
pub fn nearest_half(value: f64) -> f16 {
    f16::from_bits(f16::narrow(Wide::Float(value)))
}

/// The nearest bfloat16, with ties to even as in torch. Unlike the `half` crate's, this vectorises.
#[inline]
pub fn nearest_bfloat(value: f32) -> f32 {
    let bits = value.to_bits();
    let rounded = f32::from_bits(bits.wrapping_add(0x7fff + ((bits >> 16) & 1)) & 0xffff_0000);
    if value.is_nan() { f32::NAN } else { rounded }
}

/// `cast` with AVX2, which widens integers several times as fast.
fn cast_widely<From: Number, To: Number>(from: &[u8], to: &mut [u8]) -> Result<(), f64> {
    super::simd::vectorised(
        #[inline(always)]
        || cast::<From, To>(from, to),
    )
}

/// Fails with the first float that `To` cannot hold.
#[inline(always)]
#[allow(clippy::inline_always)]
fn cast<From: Number, To: Number>(from: &[u8], to: &mut [u8]) -> Result<(), f64> {
    let mut items = (from.chunks_exact(size_of::<From::Stored>()))
        .map(|item| From::widen(bytemuck::pod_read_unaligned(item)));
    let refused = |wide| match wide {
        Wide::Float(float) if !To::accepts(float) => Some(float),
        _ => None,
    };
    // No early exit, so that the loop stays free of branches.
    let mut is_valid = true;
    for (wide, out) in (items.clone()).zip(to.chunks_exact_mut(size_of::<To::Stored>())) {
        is_valid &= refused(wide).is_none();
        out.copy_from_slice(bytemuck::bytes_of(&To::narrow(wide)));
    }
    if is_valid {
        return Ok(());
    }
    items.find_map(refused).map_or(Ok(()), Err)
}

type Caster = fn(&[u8], &mut [u8]) -> Result<(), f64>;

macro_rules! scalars {
    ($($variant:ident $name:literal $number:ty),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Scalar { $($variant),* }

        impl Scalar {
            /// From NumPy's name for it.
            pub fn parse(name: &str) -> Result<Self> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Error::Type(format!("astype converts real numbers and bool, not {name}"))),
                }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<<$number as Number>::Stored>()),* }
            }

            fn caster(self, to: Self) -> Caster {
                fn toward<From: Number>(to: Scalar) -> Caster {
                    match to {
                        // What batches mostly hold. Each further twin would lengthen the build.
                        Scalar::I64 => cast_widely::<From, i64>,
                        Scalar::F32 => cast_widely::<From, f32>,
                        _ => match to { $(Scalar::$variant => cast::<From, $number>),* },
                    }
                }
                match self { $(Self::$variant => toward::<$number>(to)),* }
            }
        }
    };
}

scalars!(
    Bool "bool" bool, I8 "int8" i8, I16 "int16" i16, I32 "int32" i32, I64 "int64" i64,
    U8 "uint8" u8, U16 "uint16" u16, U32 "uint32" u32, U64 "uint64" u64,
    F16 "float16" f16, Bf16 "bfloat16" bf16, F32 "float32" f32, F64 "float64" f64
);

/// What happens to stored items on their way into a batch.
#[derive(Clone)]
pub struct Conversion {
    pub stored_size: usize,
    /// The parts of an item whose bytes are to be reversed.
    pub swaps: Vec<Range<usize>>,
    /// The stored type and each type that it is converted to, in turn. Empty for no conversion.
    pub types: Vec<Scalar>,
    /// Each is applied once the items have the type at its position in `types`.
    pub normalizations: Vec<(usize, Normalization)>,
}

impl Scalar {
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    #[inline]
    pub fn convert(self, to: Self, items: &[u8], out: &mut [u8]) -> Result<()> {
        self.caster(to)(items, out).map_err(|float| self.refusal(to, float))
    }

    #[cold]
    fn refusal(self, to: Self, float: f64) -> Error {
        let value = if self == Self::F64 {
            format!("{float:?}")
        } else {
            format!("{:?}", float as f32)
        };
        Error::Value(format!(
            "astype cannot convert the {} value {} to {}, which has no such integer. Replace such \
             values first, as np.nan_to_num and np.clip do, or choose a dtype that holds them",
            self.name(),
            value.to_lowercase(),
            to.name()
        ))
    }
}

/// Working memory for conversions. It belongs to the caller, since `catch_bus_error` may abandon
/// a conversion. Each thread keeps it for the next use.
#[derive(Default)]
pub struct CastBuffers(Option<[Vec<u8>; 2]>);

thread_local!(static SPARE_BUFFERS: Cell<Option<[Vec<u8>; 2]>> = const { Cell::new(None) });
/// Larger buffers are not kept.
const MAX_KEPT_BYTES: usize = 16 << 20;

impl Drop for CastBuffers {
    fn drop(&mut self) {
        let is_small = |[a, b]: &[Vec<u8>; 2]| a.capacity() + b.capacity() <= MAX_KEPT_BYTES;
        if let Some(buffers) = self.0.take().filter(is_small) {
            SPARE_BUFFERS.set(Some(buffers));
        }
    }
}

impl Conversion {
    /// From the first of `types` through each of the others, in native byte order.
    pub fn through(types: &[Scalar]) -> Self {
        let changes = types.iter().any(|&scalar| scalar != types[0]);
        Self {
            types: if changes { types.to_vec() } else { Vec::new() },
            ..Self::none(types[0].size())
        }
    }

    /// The conversion that changes nothing.
    pub fn none(stored_size: usize) -> Self {
        Self {
            stored_size,
            swaps: Vec::new(),
            types: Vec::new(),
            normalizations: Vec::new(),
        }
    }

    pub fn item_size(&self) -> usize {
        self.types
            .last()
            .map_or(self.stored_size, |scalar| scalar.size())
    }

    /// The size of the widest type on the way.
    pub fn max_item_size(&self) -> usize {
        (self.types.iter()).fold(self.stored_size, |size, scalar| size.max(scalar.size()))
    }

    pub fn is_identity(&self) -> bool {
        self.swaps.is_empty() && self.types.is_empty()
    }

    /// The two types, if one cast is all that happens. That can read the items where they lie.
    pub fn only_cast(&self) -> Option<(Scalar, Scalar)> {
        match self.types[..] {
            [from, to] if self.swaps.is_empty() && self.normalizations.is_empty() => {
                Some((from, to))
            }
            _ => None,
        }
    }

    /// Fills `out` with the converted items that `load` writes in their stored form. They are
    /// whole rows of the given shape.
    pub fn apply(
        &self,
        out: &mut [u8],
        shape: &[usize],
        buffers: &mut CastBuffers,
        load: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let Some((last, earlier)) = self.types.split_last() else {
            load(out);
            self.swap(out);
            return Ok(());
        };
        let [stored, next] =
            (buffers.0).get_or_insert_with(|| SPARE_BUFFERS.take().unwrap_or_default());
        let items = out.len() / last.size();
        try_resize(stored, items * self.stored_size)?;
        load(stored);
        self.swap(stored);
        for (position, scalar) in earlier.iter().enumerate() {
            if position > 0 {
                try_resize(next, items * scalar.size())?;
                earlier[position - 1].convert(*scalar, stored, next)?;
                std::mem::swap(stored, next);
            }
            self.normalize(position, stored, shape)?;
        }
        earlier.last().unwrap_or(last).convert(*last, stored, out)?;
        self.normalize(earlier.len(), out, shape)
    }

    #[inline]
    fn normalize(&self, position: usize, items: &mut [u8], shape: &[usize]) -> Result<()> {
        (self.normalizations.iter())
            .filter(|(at, _)| *at == position)
            .try_for_each(|(_, normalization)| normalization.apply(items, shape))
    }

    fn swap(&self, bytes: &mut [u8]) {
        fn reverse_each<const N: usize>(bytes: &mut [u8]) {
            bytes
                .as_chunks_mut::<N>()
                .0
                .iter_mut()
                .for_each(|item| item.reverse());
        }
        match (&self.swaps[..], self.stored_size) {
            ([], _) => {}
            ([part], 2) if part.len() == 2 => reverse_each::<2>(bytes),
            ([part], 4) if part.len() == 4 => reverse_each::<4>(bytes),
            ([part], 8) if part.len() == 8 => reverse_each::<8>(bytes),
            (parts, size) => {
                for item in bytes.chunks_exact_mut(size) {
                    for part in parts {
                        item[part.clone()].reverse();
                    }
                }
            }
        }
    }
}
