//! Arithmetic on the items of a batch, in place, with NumPy's results.

// The compiler vectorises a loop for AVX2 only if it is inlined into `vectorised`.
#![allow(clippy::inline_always)]

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::Scalar;
use super::simd::vectorised;
use crate::error::{Error, Result};

/// A shorter cycle is repeated, so that its loop is long enough for vector code.
const MIN_CYCLE_BYTES: usize = 1024;

/// A comparison gives 1 or 0 in its operands' type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    /// Of the first operand, which is a float.
    Negate,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
}

impl Operator {
    /// From the name that Python's `operator` module has for it.
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match name {
            "add" => Self::Add,
            "sub" => Self::Subtract,
            "mul" => Self::Multiply,
            "truediv" => Self::Divide,
            "floordiv" => Self::FloorDivide,
            "mod" => Self::Remainder,
            "neg" => Self::Negate,
            "lt" => Self::Less,
            "le" => Self::LessOrEqual,
            "eq" => Self::Equal,
            "ne" => Self::NotEqual,
            _ => return Err(Error::Value(format!("unknown operator {name:?}"))),
        })
    }
}

/// The second operand. Each of its items serves `run` items of the first, and then it starts again.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub items: &'a [u8],
    pub run: usize,
}

/// A constant that is broadcast over samples.
#[derive(Clone)]
pub struct Cycle {
    items: Vec<u8>,
    run: usize,
}

impl Cycle {
    /// As for `Operand`. Fails unless `items` has one or more whole items, and `run` is positive.
    pub fn new(items: &[u8], scalar: Scalar, run: usize) -> Result<Self> {
        if items.is_empty() || !items.len().is_multiple_of(scalar.size()) || run == 0 {
            return Err(Error::Value("a constant needs whole items".into()));
        }
        let (repeats, run) = match run {
            _ if items.len() == scalar.size() => (1, usize::MAX),
            1 => (MIN_CYCLE_BYTES.div_ceil(items.len()), 1),
            _ => (1, run),
        };
        let items = items.repeat(repeats);
        Ok(Self { items, run })
    }

    pub fn operand(&self) -> Operand<'_> {
        Operand {
            items: &self.items,
            run: self.run,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub operator: Operator,
    pub scalar: Scalar,
    /// Whether the second operand stands on the left of the operator.
    pub is_reflected: bool,
    /// Whether to fail where Python's numbers may differ: on overflow, infinity and NaN.
    pub is_checked: bool,
}

impl Arithmetic {
    /// NumPy's `first = first op second`.
    pub fn plain(operator: Operator, scalar: Scalar) -> Self {
        Self {
            operator,
            scalar,
            is_reflected: false,
            is_checked: false,
        }
    }

    /// Replaces each of `items` with its result.
    #[allow(clippy::float_cmp, clippy::cast_lossless)]
    pub fn apply(self, items: &mut [u8], other: Operand<'_>) -> Result<()> {
        macro_rules! run {
            ($number:ty, $add:expr, $sub:expr, $mul:expr, $($divide:expr)?) => {{
                let truth = |is_true: bool| is_true as u8 as $number;
                match (self.operator, self.is_reflected) {
                    (Operator::Add, _) => each::<$number>(items, other, $add),
                    (Operator::Multiply, _) => each::<$number>(items, other, $mul),
                    (Operator::Subtract, false) => each::<$number>(items, other, $sub),
                    (Operator::Subtract, true) => each::<$number>(items, other, |a, b| $sub(b, a)),
                    $(
                        (Operator::Divide, false) => each::<$number>(items, other, $divide),
                        (Operator::Divide, true) => each::<$number>(items, other, |a, b| $divide(b, a)),
                        (Operator::Negate, _) => each::<$number>(items, other, |a, _| -a),
                    )?
                    (Operator::Less, false) => each(items, other, |a, b| truth(a < b)),
                    (Operator::Less, true) => each(items, other, |a, b| truth(b < a)),
                    (Operator::LessOrEqual, false) => each(items, other, |a, b| truth(a <= b)),
                    (Operator::LessOrEqual, true) => each(items, other, |a, b| truth(b <= a)),
                    (Operator::Equal, _) => each(items, other, |a, b| truth(a == b)),
                    (Operator::NotEqual, _) => each(items, other, |a, b| truth(a != b)),
                    _ => return Err(self.unsupported()),
                }
            }};
        }
        macro_rules! float {
            ($number:ty) => {{
                use std::ops::{Add, Div, Mul, Sub};
                run!($number, Add::add, Sub::sub, Mul::mul, Div::div);
                let is_finite = |item| pod_read_unaligned::<$number>(item).is_finite();
                !self.is_checked || items.chunks_exact(size_of::<$number>()).all(is_finite)
            }};
        }
        macro_rules! integer {
            ($number:ty) => {{
                if self.is_checked {
                    self.exactly::<$number>(items, other)
                } else {
                    run!(
                        $number,
                        <$number>::wrapping_add,
                        <$number>::wrapping_sub,
                        <$number>::wrapping_mul,
                    );
                    true
                }
            }};
        }
        let is_valid = match self.scalar {
            Scalar::F32 => float!(f32),
            Scalar::F64 => float!(f64),
            Scalar::I8 => integer!(i8),
            Scalar::I16 => integer!(i16),
            Scalar::I32 => integer!(i32),
            Scalar::I64 => integer!(i64),
            Scalar::U8 => integer!(u8),
            Scalar::U16 => integer!(u16),
            Scalar::U32 => integer!(u32),
            Scalar::U64 => integer!(u64),
            Scalar::Bool | Scalar::F16 | Scalar::Bf16 => return Err(self.unsupported()),
        };
        if is_valid {
            return Ok(());
        }
        Err(Error::Value("a result is out of range".into()))
    }

    /// Scales or shifts bytes into floats in one pass, so that the arithmetic is done while the
    /// processor waits to write. False, with nothing done, for any other arithmetic.
    pub fn apply_to_bytes(self, bytes: &[u8], other: Operand<'_>, out: &mut [u8]) -> bool {
        #[inline(always)]
        fn convert(bytes: &[u8], out: &mut [u8], operation: impl Fn(f32) -> f32) {
            vectorised(
                #[inline(always)]
                move || {
                    // A local, or each write would have to be taken as a change to the constant.
                    let operation = operation;
                    for (&byte, out) in bytes.iter().zip(out.as_chunks_mut().0) {
                        *out = operation(byte.into()).to_ne_bytes();
                    }
                },
            );
        }

        let is_plain = self.scalar == Scalar::F32 && !self.is_reflected && !self.is_checked;
        match (
            self.operator,
            other.items.try_into().map(f32::from_ne_bytes),
        ) {
            _ if !is_plain => return false,
            (Operator::Divide, Ok(number)) => convert(bytes, out, move |item| item / number),
            (Operator::Multiply, Ok(number)) => convert(bytes, out, move |item| item * number),
            (Operator::Subtract, Ok(number)) => convert(bytes, out, move |item| item - number),
            _ => return false,
        }
        true
    }

    /// Integer arithmetic as Python does it. False if a result does not fit, or a divisor is not
    /// positive.
    fn exactly<T: Pod + Into<i128> + TryFrom<i128>>(
        self,
        items: &mut [u8],
        other: Operand<'_>,
    ) -> bool {
        let mut is_valid = true;
        each(items, other, |first: T, second: T| {
            let (a, b): (i128, i128) = if self.is_reflected {
                (second.into(), first.into())
            } else {
                (first.into(), second.into())
            };
            let result = match self.operator {
                Operator::Add => a.checked_add(b),
                Operator::Subtract => a.checked_sub(b),
                Operator::Multiply => a.checked_mul(b),
                Operator::FloorDivide if b > 0 => Some(a.div_euclid(b)),
                Operator::Remainder if b > 0 => Some(a.rem_euclid(b)),
                _ => None,
            };
            let result = result.and_then(|wide| T::try_from(wide).ok());
            is_valid &= result.is_some();
            result.unwrap_or(first)
        });
        is_valid
    }

    fn unsupported(self) -> Error {
        Error::Type(format!("no {:?} for {:?}", self.operator, self.scalar))
    }
}

#[inline(always)]
fn each<T: Pod>(items: &mut [u8], other: Operand<'_>, mut operation: impl FnMut(T, T) -> T) {
    vectorised(
        #[inline(always)]
        || {
            let size = size_of::<T>();
            let mut update = |item: &mut [u8], second: T| {
                let result = operation(pod_read_unaligned(item), second);
                item.copy_from_slice(bytes_of(&result));
            };
            let seconds = other.items.chunks_exact(size).map(pod_read_unaligned::<T>);
            if other.run == 1 {
                for cycle in items.chunks_mut(other.items.len().max(1)) {
                    for (item, second) in cycle.chunks_exact_mut(size).zip(seconds.clone()) {
                        update(item, second);
                    }
                }
                return;
            }
            let runs = items.chunks_mut(other.run.saturating_mul(size));
            for (run, second) in runs.zip(seconds.cycle()) {
                for item in run.chunks_exact_mut(size) {
                    update(item, second);
                }
            }
        },
    );
}

/// `(x - mean) / std`, with both broadcast against each sample.
#[derive(Clone)]
pub struct Normalization {
    scalar: Scalar,
    mean: Vec<u8>,
    std: Vec<u8>,
    /// That of both constants. Only its last axes may be broadcast.
    shape: Vec<usize>,
}

impl Normalization {
    pub fn new(scalar: Scalar, mean: Vec<u8>, std: Vec<u8>, shape: Vec<usize>) -> Result<Self> {
        let bytes = super::array_bytes(&shape, scalar.size()).filter(|&bytes| bytes > 0);
        if bytes != Some(mean.len()) || bytes != Some(std.len()) {
            return Err(Error::Value("mean and std do not fit their shape".into()));
        }
        Ok(Self {
            scalar,
            mean,
            std,
            shape,
        })
    }

    /// `items` are whole samples of the given shape.
    pub fn apply(&self, items: &mut [u8], sample: &[usize]) -> Result<()> {
        let own = self.shape.iter().rposition(|&length| length != 1);
        let own = &self.shape[..own.map_or(0, |last| last + 1)];
        let first_axis = sample.len().checked_sub(self.shape.len());
        let Some(broadcast) = first_axis.and_then(|axis| sample[axis..].strip_prefix(own)) else {
            return Err(Error::Value(format!(
                "normalize cannot broadcast a mean and std of shape {:?} against a sample of \
                 shape {sample:?}",
                self.shape
            )));
        };
        let run = match own {
            [] => usize::MAX,
            _ => broadcast.iter().product::<usize>().max(1),
        };
        for (operator, constant) in [
            (Operator::Subtract, &self.mean),
            (Operator::Divide, &self.std),
        ] {
            let operand = Operand {
                items: constant,
                run,
            };
            Arithmetic::plain(operator, self.scalar).apply(items, operand)?;
        }
        Ok(())
    }
}
