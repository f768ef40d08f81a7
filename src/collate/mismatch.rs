//! Why samples do not fit into one array, in words.

use crate::error::Error;

pub enum Mismatch {
    /// The first sample and the one in `slot` have these shapes.
    Unequal {
        slot: usize,
        shapes: (Vec<usize>, Vec<usize>),
        padded: bool,
    },
    TooLong {
        slot: usize,
        length: usize,
        limit: usize,
    },
}

impl Mismatch {
    /// `sample` names the sample in a slot.
    pub fn explain(self, field: &str, sample: impl Fn(usize) -> String) -> Error {
        match self {
            Self::Unequal {
                slot,
                shapes,
                padded,
            } => {
                let remedy = remedy(&shapes.0, &shapes.1, padded);
                Error::Runtime(format!(
                    "cannot stack {field}: {} has shape {}, but {} has shape {}. {remedy}",
                    sample(0),
                    tuple(&shapes.0),
                    sample(slot),
                    tuple(&shapes.1),
                ))
            }
            Self::TooLong {
                slot,
                length,
                limit,
            } => Error::Value(format!(
                "cannot pad {field}: {} has length {length}, over max_length={limit}. \
                 Pass truncate=True to cut it",
                sample(slot)
            )),
        }
    }
}

fn remedy(first: &[usize], other: &[usize], padded: bool) -> String {
    if first.len() != other.len() {
        return "Give them the same number of axes".into();
    }
    if padded {
        return "PadCollate pads only the axes that its `axis` names".into();
    }
    let axes: Vec<_> = (0..first.len())
        .filter(|&axis| first[axis] != other[axis])
        .collect();
    let argument = match axes[..] {
        [only] => only.to_string(),
        _ => tuple(&axes),
    };
    format!("Give them one size, or pad them with collate_fn=stoker.PadCollate(axis={argument})")
}

/// As Python writes a shape.
fn tuple(shape: &[usize]) -> String {
    let lengths: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!(
        "({}{})",
        lengths.join(", "),
        if shape.len() == 1 { "," } else { "" }
    )
}
