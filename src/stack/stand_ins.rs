//! Made-up values for outputs that are not known yet, so that a plan can show a component's objects.
//!
//! The component is rendered with two sets of them. What comes out differently is known only after the apply.

use super::values::Layer;
use crate::catalog::{Placed, Settings};
use crate::config::{Type, Value};

#[derive(Clone, Copy)]
pub enum StandIns {
    First,
    Second,
}

/// All that a source renders from.
pub(super) struct SourceInputs {
    pub settings: Settings,
    pub values: Vec<Layer>,
    pub patches: Option<Placed<Value>>,
}

impl StandIns {
    /// `None` if something is unknown that would decide what objects there are, such as a list or a switch.
    pub(super) fn fill(self, mut inputs: SourceInputs) -> Option<SourceInputs> {
        // They differ in every letter and in length, and pass for a name, a host or a port.
        let (letter, length, number) = match self {
            Self::First => ("x", 12, 4700),
            Self::Second => ("z", 16, 5800),
        };
        let mut count = 0;
        let mut stand_in = |kind: &Type| {
            count += 1;
            match kind {
                Type::Any | Type::String => {
                    Some(format!("{}{}", letter.repeat(length), number + count).into())
                }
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
