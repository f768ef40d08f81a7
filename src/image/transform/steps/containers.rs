//! Steps that run other steps on some images only, or in a random order.

use super::Steps;
use super::draws::shuffled;
use super::prelude::*;

/// The form after `steps`, which must leave images that skip them fit for the same batch.
fn optional(steps: &Steps, input: Form) -> Result<Form> {
    let after = steps.form(input)?;
    require(
        (after.mode, after.tensor) == (input.mode, input.tensor)
            && steps.iter().all(|step| step.tone().is_none()),
        "it changes the channels or the dtype of only some samples",
    )?;
    Ok(after)
}

settings! {
    RandomApply {
        steps: Steps,
        p: f64,
    }
}

impl Step for RandomApply {
    fn form(&self, input: Form) -> Result<Form> {
        optional(&self.steps, input)
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        input.filter(|_| self.steps.size(input) == input)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        if random.chance(self.p) {
            self.steps.draw(image, random)?;
        }
        Ok(())
    }
}

settings! {
    RandomChoice {
        choices: Vec<Steps>,
        /// The weight of each choice.
        p: Vec<f64>,
    }
}

impl Step for RandomChoice {
    fn check(&self) -> Result<()> {
        require(
            self.p.len() == self.choices.len(),
            "p needs one weight for each transform",
        )?;
        require(
            self.p
                .iter()
                .all(|weight| weight.is_finite() && *weight >= 0.0)
                && self.p.iter().any(|weight| *weight > 0.0),
            "p must be finite, non negative and not all zero",
        )
    }

    fn form(&self, input: Form) -> Result<Form> {
        (self.choices.iter()).try_fold(input, |form, steps| optional(steps, form))
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        (self.choices.iter().map(|steps| steps.size(input)))
            .reduce(|first, other| first.filter(|_| first == other))?
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let mut left = random.unit() * self.p.iter().sum::<f64>();
        let mut chosen = None;
        for (&weight, steps) in self.p.iter().zip(&self.choices) {
            if left >= 0.0 && weight > 0.0 {
                chosen = Some(steps);
            }
            left -= weight;
        }
        chosen.map_or(Ok(()), |steps| steps.draw(image, random))
    }
}

settings! {
    RandomOrder {
        members: Vec<Steps>,
    }
}

impl Step for RandomOrder {
    fn form(&self, input: Form) -> Result<Form> {
        // In the second round each member meets what any other may have left.
        (self.members.iter().chain(&self.members))
            .try_fold(input, |form, steps| optional(steps, form))
    }

    fn size(&self, input: Option<Size>) -> Option<Size> {
        let result = (self.members.iter()).fold(input, |size, steps| steps.size(size));
        // The order does not matter if each member either keeps a size or sets this one.
        let agrees = |steps: &Steps| {
            [input, result].contains(&steps.size(input)) && steps.size(result) == result
        };
        result.filter(|_| self.members.iter().all(agrees))
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        (shuffled(self.members.len(), random).into_iter())
            .try_for_each(|at| self.members[at].draw(image, random))
    }
}
