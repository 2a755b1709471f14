//! Changing a value's type or its marks.

use std::sync::Arc;

use super::{Call, Function, Reads, function};
use crate::config::failure::Outcome;
use crate::config::{Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("tobool(value)", |call| convert(call, Type::Bool)),
    function("tonumber(value)", |call| convert(call, Type::Number)),
    function("tostring(value)", |call| convert(call, Type::String)),
    function("tolist(value)", |call| convert(call, Type::list(Type::Any)))
        .reading(Reads::Structure),
    function("toset(value)", |call| {
        convert(call, Type::Set(Arc::new(Type::Any)))
    })
    .reading(Reads::Structure),
    function("tomap(value)", |call| {
        convert(call, Type::Map(Arc::new(Type::Any)))
    })
    .reading(Reads::Structure),
    function("sensitive(value)", sensitive).reading(Reads::Marks),
    function("nonsensitive(value)", nonsensitive).reading(Reads::Marks),
    function("issensitive(value)", |call| {
        Ok(call.value(0).sensitive.into())
    })
    .reading(Reads::Marks),
    // Nothing here is ephemeral.
    function("ephemeralasnull(value)", |call| Ok(call.value(0).clone())).reading(Reads::Marks),
];

fn convert(call: &Call, wanted: Type) -> Outcome {
    match call.value(0).is_null() {
        true => Ok(wanted.convert(call.value(0))?),
        false => call.converted(0, &wanted),
    }
}

fn sensitive(call: &Call) -> Outcome {
    let value = call.value(0).clone().marked(true);
    call.evaluator.budget.spend(value.weight())?;
    // An error further on may show the line that holds it.
    call.evaluator.scope.keep_secret(&value);
    Ok(value)
}

fn nonsensitive(call: &Call) -> Outcome {
    let mut value: Value = call.value(0).clone();
    value.sensitive = false;
    Ok(value)
}
