//! `AutoAugment`: one sequence of operations from a table.

use super::policies::{Kind, Limits, Policy};
use super::prelude::*;

settings! {
    AutoAugment {
        sequences: Vec<Vec<Entry>>,
        policy: Policy,
    }
}

settings! {
    Entry {
        kind: Kind,
        p: f64,
        bin: Option<usize>,
    }
}

impl Step for AutoAugment {
    fn check(&self) -> Result<()> {
        require(!self.sequences.is_empty(), "the table of policies is empty")?;
        self.sequences.iter().flatten().try_for_each(|entry| {
            require(
                entry
                    .bin
                    .map_or(!entry.kind.has_strength(), |bin| bin < self.policy.bins),
                format_args!(
                    "{} needs a magnitude below {}",
                    entry.kind.name(),
                    self.policy.bins
                ),
            )
        })
    }

    fn form(&self, input: Form) -> Result<Form> {
        self.policy.form(input)
    }

    fn draw(&self, image: &mut dyn Target, random: &mut Stream) -> Result<()> {
        let most = Limits::usual(image.size());
        for entry in &self.sequences[random.below(self.sequences.len())] {
            if random.chance(entry.p) {
                let bin = entry.bin.unwrap_or(0);
                if let Some(operation) = self.policy.operation(entry.kind, &most, bin, random) {
                    image.apply(&*operation)?;
                }
            }
        }
        Ok(())
    }
}
