//! Steps from the tuples that `stoker.transforms` describes them with: a name, then arguments.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::image::Size;
use crate::image::transform::{
    Area, Border, Dtype, Filter, Policy, Sampling, Scaling, Step, Target, Tone,
};

pub const FILTERS: [(&str, Filter); 7] = [
    ("nearest", Filter::Nearest),
    ("nearest-exact", Filter::NearestExact),
    ("bilinear", Filter::Bilinear),
    ("bicubic", Filter::Bicubic),
    ("box", Filter::Box),
    ("hamming", Filter::Hamming),
    ("lanczos", Filter::Lanczos),
];

pub const BORDERS: [(&str, Border); 4] = [
    ("constant", Border::Constant),
    ("edge", Border::Edge),
    ("reflect", Border::Reflect),
    ("symmetric", Border::Symmetric),
];

const SCALINGS: [(&str, Scaling); 3] = [
    ("none", Scaling::None),
    ("divide", Scaling::Divide),
    ("multiply", Scaling::Multiply),
];

/// The items of a tuple, taken in turn.
struct Arguments<'py> {
    items: Bound<'py, PyTuple>,
    taken: usize,
}

impl<'py> Arguments<'py> {
    fn next<T: FromPyObjectOwned<'py>>(&mut self) -> PyResult<T> {
        self.taken += 1;
        self.items
            .get_item(self.taken - 1)?
            .extract()
            .map_err(Into::into)
    }

    fn named<T: Copy>(&mut self, what: &str, known: &[(&str, T)]) -> PyResult<T> {
        let name: String = self.next()?;
        let found = known.iter().find(|(known, _)| *known == name);
        found
            .map(|(_, value)| *value)
            .ok_or_else(|| PyValueError::new_err(format!("the core has no {what} '{name}'")))
    }

    fn size(&mut self) -> PyResult<Size> {
        let [height, width]: [i64; 2] = self.next()?;
        match (usize::try_from(width), usize::try_from(height)) {
            (Ok(width), Ok(height)) => Ok(Size { width, height }),
            _ => Err(PyValueError::new_err(format!(
                "a size must be positive, not ({height}, {width})"
            ))),
        }
    }

    fn filter(&mut self) -> PyResult<Filter> {
        self.named("interpolation", &FILTERS)
    }

    fn border(&mut self) -> PyResult<Border> {
        self.named("padding mode", &BORDERS)
    }

    fn sampling(&mut self) -> PyResult<Sampling> {
        Ok(Sampling {
            filter: self.filter()?,
            antialias: self.next()?,
        })
    }

    fn area(&mut self) -> PyResult<Area> {
        Ok(Area {
            scale: self.next()?,
            log_ratio: self.next()?,
        })
    }
}

pub fn steps(descriptions: &Bound<'_, PyAny>) -> PyResult<Vec<Step>> {
    let parse = |item: PyResult<Bound<'_, PyAny>>| {
        step(&mut Arguments {
            items: item?.cast_into()?,
            taken: 0,
        })
    };
    descriptions.try_iter()?.map(parse).collect()
}

fn step(given: &mut Arguments) -> PyResult<Step> {
    Ok(match given.next::<String>()?.as_str() {
        "resize" => Step::Resize(Target::Exact(given.size()?), given.sampling()?),
        "resize_shorter" => Step::Resize(
            Target::Shorter {
                side: given.next()?,
                max_longer: given.next()?,
            },
            given.sampling()?,
        ),
        "resize_longer" => Step::Resize(Target::Longer(given.next()?), given.sampling()?),
        "center_crop" => Step::CenterCrop(given.size()?),
        "random_resized_crop" => Step::RandomResizedCrop {
            size: given.size()?,
            area: given.area()?,
            ratio: given.next()?,
            sampling: given.sampling()?,
        },
        "pad" => Step::Pad {
            margins: given.next()?,
            border: given.border()?,
            fill: given.next()?,
        },
        "random_crop" => Step::RandomCrop {
            size: given.size()?,
            margins: given.next()?,
            pad_if_needed: given.next()?,
            border: given.border()?,
            fill: given.next()?,
            v2: given.next()?,
        },
        "horizontal_flip" => Step::RandomHorizontalFlip(given.next()?),
        "vertical_flip" => Step::RandomVerticalFlip(given.next()?),
        "rotation" => Step::RandomRotation {
            degrees: given.next()?,
            expand: given.next()?,
            center: given.next()?,
            filter: given.filter()?,
            fill: given.next()?,
        },
        "affine" => Step::RandomAffine {
            degrees: given.next()?,
            translate: given.next()?,
            scale: given.next()?,
            shear: given.next()?,
            center: given.next()?,
            filter: given.filter()?,
            fill: given.next()?,
            v2: given.next()?,
        },
        "grayscale" => Step::Grayscale(given.next()?),
        "random_grayscale" => Step::RandomGrayscale(given.next()?),
        "jitter" => Step::ColorJitter(given.next()?),
        "blur" => Step::GaussianBlur(given.size()?, given.next()?),
        "augment" => Step::Augment(Policy {
            operations: given.next()?,
            magnitude: given.next()?,
            bins: given.next()?,
            filter: given.filter()?,
            fill: given.next()?,
            v2: given.next()?,
        }),
        "erasing" => Step::RandomErasing {
            chance: given.next()?,
            area: given.area()?,
            value: given.next()?,
        },
        "apply" => Step::RandomApply(given.next()?, steps(&given.next()?)?),
        "choice" => {
            let choices: Vec<(f64, Bound<'_, PyAny>)> = given.next()?;
            let choices = choices
                .iter()
                .map(|(weight, choice)| Ok((*weight, steps(choice)?)));
            Step::RandomChoice(choices.collect::<PyResult<_>>()?)
        }
        "to_tensor" => Step::ToTensor,
        "cast" => {
            let dtype = given.named("dtype", &Dtype::ALL.map(|dtype| (dtype.name(), dtype)))?;
            Step::Tone(Tone::Cast(dtype, given.named("scaling", &SCALINGS)?))
        }
        "normalize" => Step::Tone(Tone::Normalize {
            mean: given.next()?,
            std: given.next()?,
        }),
        name => {
            return Err(PyValueError::new_err(format!(
                "the core has no step '{name}'"
            )));
        }
    })
}
