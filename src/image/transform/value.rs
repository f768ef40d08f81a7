//! Plain values: the form in which steps and operations enter and leave the core.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::image::{Mode, Size};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    Bytes(Arc<[u8]>),
    List(Vec<Value>),
    Record(Vec<(String, Value)>),
}

pub trait FromValue: Sized {
    fn from_value(value: &Value) -> Result<Self>;
}

pub trait ToValue {
    fn to_value(&self) -> Value;
}

impl Value {
    pub fn parse<T: FromValue>(&self) -> Result<T> {
        T::from_value(self)
    }

    /// As `parse`, with the field's name in the error.
    pub(super) fn parse_field<T: FromValue>(&self, name: &str) -> Result<T> {
        (self.parse()).map_err(|cause| Error::Value(format!("{name}: {cause}")))
    }

    /// The error for a value that is not what was `expected`.
    pub(super) fn mismatch(&self, expected: &str) -> Error {
        let found = match self {
            Self::None => "None".into(),
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Float(value) => format!("{value:?}"),
            Self::Text(text) => format!("{text:?}"),
            Self::Bytes(_) => "bytes".into(),
            Self::List(items) => format!("a sequence of {}", items.len()),
            Self::Record(_) => "a dict".into(),
        };
        Error::Value(format!("expected {expected}, not {found}"))
    }
}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl FromValue for $integer {
            fn from_value(value: &Value) -> Result<Self> {
                let number = match *value {
                    Value::Bool(truth) => i128::from(truth),
                    Value::Int(number) => number,
                    _ => return Err(value.mismatch("an integer")),
                };
                number.try_into().map_err(|_| match number {
                    ..0 if Self::MIN == 0 => value.mismatch("a positive integer or zero"),
                    _ => value.mismatch(&format!("an integer from {} to {}", Self::MIN, Self::MAX)),
                })
            }
        }

        impl ToValue for $integer {
            fn to_value(&self) -> Value {
                Value::Int(i128::try_from(*self).unwrap_or(i128::MAX))
            }
        }
    )+};
}

integers!(u8, i32, i64, u64, usize);

impl FromValue for f64 {
    fn from_value(value: &Value) -> Result<Self> {
        match *value {
            Value::Bool(truth) => Ok(truth.into()),
            Value::Int(number) => Ok(number as Self),
            Value::Float(number) => Ok(number),
            _ => Err(value.mismatch("a number")),
        }
    }
}

impl ToValue for f64 {
    fn to_value(&self) -> Value {
        Value::Float(*self)
    }
}

impl FromValue for bool {
    fn from_value(value: &Value) -> Result<Self> {
        match *value {
            Value::None => Ok(false),
            Value::Bool(truth) => Ok(truth),
            _ => Err(value.mismatch("True or False")),
        }
    }
}

impl ToValue for bool {
    fn to_value(&self) -> Value {
        Value::Bool(*self)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Result<Self> {
        (*value != Value::None).then(|| value.parse()).transpose()
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::None, T::to_value)
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::List(items) => items.iter().map(Value::parse).collect(),
            _ => Err(value.mismatch("a sequence")),
        }
    }
}

impl<T: FromValue, const N: usize> FromValue for [T; N] {
    fn from_value(value: &Value) -> Result<Self> {
        (value.parse::<Vec<T>>()?.try_into())
            .map_err(|_| value.mismatch(&format!("a sequence of {N}")))
    }
}

impl<T: ToValue> ToValue for [T] {
    fn to_value(&self) -> Value {
        Value::List(self.iter().map(T::to_value).collect())
    }
}

impl<T: ToValue, const N: usize> ToValue for [T; N] {
    fn to_value(&self) -> Value {
        self[..].to_value()
    }
}

impl FromValue for Arc<[u8]> {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Bytes(bytes) => Ok(Arc::clone(bytes)),
            _ => Err(value.mismatch("bytes")),
        }
    }
}

impl ToValue for Arc<[u8]> {
    fn to_value(&self) -> Value {
        Value::Bytes(Arc::clone(self))
    }
}

impl FromValue for Mode {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Text(name) => Self::parse(name),
            _ => Err(value.mismatch("the name of a mode")),
        }
    }
}

impl ToValue for Mode {
    fn to_value(&self) -> Value {
        Value::Text(self.name().into())
    }
}

/// A size is (height, width), as in torchvision.
impl FromValue for Size {
    fn from_value(value: &Value) -> Result<Self> {
        let [height, width] = value.parse()?;
        Ok(Self { width, height })
    }
}

impl ToValue for Size {
    fn to_value(&self) -> Value {
        [self.height, self.width].to_value()
    }
}

/// Declares an enum whose variants cross the border as names.
macro_rules! named_enum {
    ($(#[$doc:meta])* $kind:ident { $($(#[$note:meta])* $variant:ident = $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind { $($(#[$note])* $variant,)+ }

        const _: () = {
            use $crate::image::transform::value::{FromValue, ToValue, Value};

            impl $kind {
                pub fn name(self) -> &'static str {
                    match self { $(Self::$variant => $name,)+ }
                }
            }

            impl FromValue for $kind {
                fn from_value(value: &Value) -> $crate::error::Result<Self> {
                    match value {
                        $(Value::Text(name) if name == $name => Ok(Self::$variant),)+
                        _ => Err(value.mismatch(&format!("one of {}", [$($name),+].join(", ")))),
                    }
                }
            }

            impl ToValue for $kind {
                fn to_value(&self) -> Value {
                    Value::Text(self.name().into())
                }
            }
        };
    };
}

/// Declares a struct that is read from a record with the same fields. One that is left out is None.
macro_rules! settings {
    ($(#[$doc:meta])* $kind:ident { $($(#[$note:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $kind { $($(#[$note])* pub $field: $type,)+ }

        const _: () = {
            use $crate::error::{Error, Result};
            use $crate::image::transform::value::{FromValue, Value};

            impl FromValue for $kind {
                fn from_value(value: &Value) -> Result<Self> {
                    let Value::Record(fields) = value else {
                        return Err(value.mismatch("a dict of settings"));
                    };
                    $(let mut $field = &Value::None;)+
                    for (name, given) in fields {
                        match name.as_str() {
                            $(stringify!($field) => $field = given,)+
                            _ => return Err(Error::Value(format!("there is no setting {name:?}"))),
                        }
                    }
                    Ok(Self { $($field: $field.parse_field(stringify!($field))?,)+ })
                }
            }
        };
    };
}

/// Declares a struct that crosses the border, both ways, as a list: `$name`, then the fields in
/// order. Those that are left off the end are None.
macro_rules! operation {
    ($(#[$doc:meta])* $name:literal => $kind:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $kind { $($(#[$note])* pub $field: $type,)* }

        const _: () = {
            use $crate::error::{Error, Result};
            use $crate::image::transform::value::{ToValue, Value};

            impl $kind {
                pub(super) const NAME: &str = $name;

                pub(super) fn from_arguments(arguments: &[Value]) -> Result<Self> {
                    let mut rest = arguments.iter();
                    $(let $field = rest.next().unwrap_or(&Value::None);)*
                    if rest.next().is_some() {
                        return Err(Error::Value(format!("too many arguments for {}", $name)));
                    }
                    Ok(Self { $($field: $field.parse_field(stringify!($field))?,)* })
                }
            }

            impl ToValue for $kind {
                fn to_value(&self) -> Value {
                    Value::List(vec![Value::Text($name.into()), $(self.$field.to_value()),*])
                }
            }
        };
    };
}
