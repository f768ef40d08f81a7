//! The blend that `AugMix` makes. torchvision turns a picture into a tensor for it, so the
//! operations in its chains round as torch does, and not as Pillow does.

use super::{
    Affine, AutoContrast, Brightness, Contrast, Equalize, Invert, Operation, Posterize, Rotate,
    Saturation, Sharpness, Solarize,
};
use crate::error::Result;
use crate::image::Mode::{L, Rgb};
use crate::image::transform::canvas::Canvas;
use crate::image::transform::form::Form;
use crate::image::transform::picture::{Flips, Picture};
use crate::image::transform::value::{ToValue, Value};
use crate::image::transform::{color, histogram, tensor_color, warp};

/// What decides the last bit of an operation on a tensor.
#[derive(Clone, Copy, Debug)]
pub struct TensorArithmetic {
    pub v2: bool,
    /// Without a fill, a warp's edges fade to black once, and with one they are blended again.
    pub has_fill: bool,
    /// Whether the matrix product that makes a warp's grid uses fused multiply-adds.
    pub fuses_grid: bool,
}

/// An operation of the automatic augmentations.
pub trait Augmentation: Operation {
    /// Changes an L or RGB picture as torchvision changes a uint8 tensor.
    fn as_on_tensor(&self, picture: &mut Picture, arithmetic: TensorArithmetic) -> Result<()>;
}

#[derive(Debug)]
pub struct Mix {
    /// The share of the image itself, and then of each chain's result.
    pub weights: Vec<f64>,
    pub chains: Vec<Vec<Box<dyn Augmentation>>>,
    pub arithmetic: TensorArithmetic,
}

impl ToValue for Box<dyn Augmentation> {
    fn to_value(&self) -> Value {
        (**self).to_value()
    }
}

impl ToValue for Mix {
    fn to_value(&self) -> Value {
        let chains = Value::List(self.chains.iter().map(|chain| chain.to_value()).collect());
        Value::List(vec![
            Value::Text("mix".into()),
            self.weights.to_value(),
            chains,
        ])
    }
}

impl Operation for Mix {
    fn form(&self, input: Form) -> Result<Form> {
        input.picture_in(&[L, Rgb])
    }

    fn apply(&self, canvas: &mut Canvas) -> Result<()> {
        canvas.redraw(|view| {
            let mut result = Picture::copy(view, Flips::default())?;
            let mut sum = tensor_color::WeightedSum::new(&result, self.weights[0])?;
            for (chain, &weight) in self.chains.iter().zip(&self.weights[1..]) {
                let mut picture = Picture::copy(view, Flips::default())?;
                for operation in chain {
                    operation.as_on_tensor(&mut picture, self.arithmetic)?;
                }
                sum.add(&picture, weight);
            }
            sum.write(&mut result);
            Ok(result)
        })
    }
}

/// Implements `Augmentation` with an expression that changes `$picture`.
macro_rules! on_tensor {
    ($($kind:ident: |$operation:pat_param, $picture:ident, $arithmetic:pat_param| $change:expr,)+) => {$(
        impl Augmentation for $kind {
            fn as_on_tensor(&self, $picture: &mut Picture, $arithmetic: TensorArithmetic) -> Result<()> {
                let $operation = self;
                $change;
                Ok(())
            }
        }
    )+};
}

on_tensor! {
    Affine: |it, picture, how| *picture = warp::affine_on_tensor(picture.view(), it, how)?,
    Rotate: |it, picture, how| it.as_affine(how.v2).as_on_tensor(picture, how)?,
    Brightness: |it, picture, _| color::brightness(picture, it.factor as f32),
    Saturation: |it, picture, how| tensor_color::saturation(picture, it.factor, how.v2),
    Contrast: |it, picture, how| tensor_color::contrast(picture, it.factor, how.v2),
    Sharpness: |it, picture, how| tensor_color::sharpness(picture, it.factor, how.v2)?,
    AutoContrast: |_, picture, how| tensor_color::autocontrast(picture, how.v2),
    Equalize: |_, picture, _| histogram::equalize(picture),
    Posterize: |it, picture, _| color::posterize(picture, it.bits),
    Solarize: |it, picture, _| color::solarize(picture, (it.threshold as f32).into()),
    Invert: |_, picture, _| color::solarize(picture, 0.0),
}

impl Rotate {
    /// The affine map by which torchvision turns a tensor, if the size stays.
    fn as_affine(&self, v2: bool) -> Affine {
        Affine {
            angle: -(if v2 {
                self.angle.rem_euclid(360.0)
            } else {
                self.angle
            }),
            translate: [0.0; 2],
            scale: 1.0,
            shear: [0.0; 2],
            filter: self.filter,
            fill: self.fill.clone(),
            center: self.center,
            v2,
        }
    }
}
