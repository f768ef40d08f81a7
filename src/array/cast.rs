//! Byte order and dtype conversions, with NumPy's results.

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::Pod;
use half::{bf16, f16};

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
}

macro_rules! primitive_numbers {
    ($($number:ty: $variant:ident, $from_float:expr;)*) => {$(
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

primitive_numbers! {
    i8: Signed, truncate; i16: Signed, truncate; i32: Signed, truncate; i64: Signed, truncate;
    u8: Unsigned, truncate; u16: Unsigned, truncate; u32: Unsigned, truncate; u64: Unsigned, truncate;
    f32: Float, std::convert::identity::<f64>; f64: Float, std::convert::identity::<f64>;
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

fn cast<From: Number, To: Number>(from: &[u8], to: &mut [u8]) {
    let items = from.chunks_exact(size_of::<From::Stored>());
    for (item, out) in items.zip(to.chunks_exact_mut(size_of::<To::Stored>())) {
        let value = To::narrow(From::widen(bytemuck::pod_read_unaligned(item)));
        out.copy_from_slice(bytemuck::bytes_of(&value));
    }
}

type Caster = fn(&[u8], &mut [u8]);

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

            pub fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<<$number as Number>::Stored>()),* }
            }

            fn caster(self, to: Self) -> Caster {
                fn toward<From: Number>(to: Scalar) -> Caster {
                    match to { $(Scalar::$variant => cast::<From, $number>),* }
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
}

/// Scratch above this size is not kept for the next sample.
const MAX_KEPT_SCRATCH: usize = 16 << 20;

impl Conversion {
    pub fn item_size(&self) -> usize {
        self.types
            .last()
            .map_or(self.stored_size, |scalar| scalar.size())
    }

    pub fn is_identity(&self) -> bool {
        self.swaps.is_empty() && self.types.is_empty()
    }

    /// Fills `out` with the converted items that `load` writes in their stored form.
    pub fn apply(&self, out: &mut [u8], load: impl FnOnce(&mut [u8])) {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let Some((last, earlier)) = self.types.split_last() else {
            load(out);
            return self.swap(out);
        };
        let items = out.len() / last.size();
        let mut stored = SCRATCH.take();
        stored.resize(items * self.stored_size, 0);
        load(&mut stored);
        self.swap(&mut stored);
        for pair in earlier.windows(2) {
            let mut next = vec![0; items * pair[1].size()];
            pair[0].caster(pair[1])(&stored, &mut next);
            stored = next;
        }
        earlier.last().unwrap_or(last).caster(*last)(&stored, out);
        if stored.capacity() <= MAX_KEPT_SCRATCH {
            SCRATCH.set(stored);
        }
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
