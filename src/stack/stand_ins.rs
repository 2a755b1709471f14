//! Made-up values for outputs that are not known yet, so that a plan can show a component's objects.
//!
//! The component is rendered with several sets of them. What comes out differently is known only after the apply.

use super::values::Layer;
use crate::catalog::{Placed, Settings};
use crate::config::{Type, Value};

#[derive(Clone, Copy)]
pub enum StandIns {
    First,
    Second,
    /// A chart makes 0 of any word where it wants a number, so those two would agree.
    Numbers,
}

/// They differ in every letter and in length, and pass for a name or a host.
const WORDS: [&str; 2] = ["xxxxxxxxxxxx", "zzzzzzzzzzzzzzzz"];
/// Each set counts up from one of these. They pass for ports.
const NUMBERS: [i64; 3] = [4700, 5800, 6900];

/// All that a source renders from.
pub(super) struct SourceInputs {
    pub settings: Settings,
    pub values: Vec<Layer>,
    pub patches: Option<Placed<Value>>,
}

impl StandIns {
    pub fn appear_in(text: &str) -> bool {
        let parts = text.split(|it: char| !it.is_alphanumeric());
        let mut numbers = parts.filter_map(|it| it.parse::<i64>().ok());
        WORDS.iter().any(|it| text.contains(it))
            || numbers.any(|number| {
                NUMBERS
                    .iter()
                    .any(|it| (it + 1..it + 100).contains(&number))
            })
    }

    /// `None` if something is unknown that would decide what objects there are, such as a list or a switch.
    pub(super) fn fill(self, mut inputs: SourceInputs) -> Option<SourceInputs> {
        let (word, number) = match self {
            Self::First => (WORDS[0], NUMBERS[0]),
            Self::Second => (WORDS[1], NUMBERS[1]),
            Self::Numbers => ("", NUMBERS[2]),
        };
        let mut count = 0;
        let mut stand_in = |kind: &Type| {
            count += 1;
            match kind {
                Type::Any if word.is_empty() => Some((number + count).into()),
                Type::Any | Type::String => Some(format!("{word}{}", number + count).into()),
                Type::Number => Some((number + count).into()),
                _ => None,
            }
        };
        let mut fill = |value: &mut Value| {
            *value = value.with_stand_ins(&mut stand_in)?;
            Some(())
        };
        fill_settings(&mut inputs.settings, &mut fill)?;
        for layer in &mut inputs.values {
            if let Layer::Marked(values) = layer {
                values.fields()?;
                fill(values)?;
            }
        }
        (inputs.patches.iter_mut()).try_for_each(|it| fill(&mut it.value))?;
        Some(inputs)
    }
}

fn fill_settings(
    settings: &mut Settings,
    fill: &mut impl FnMut(&mut Value) -> Option<()>,
) -> Option<()> {
    settings.values.values_mut().try_for_each(&mut *fill)?;
    let mut blocks = settings.blocks.values_mut().flatten();
    blocks.try_for_each(|(_, block)| fill_settings(block, fill))
}
