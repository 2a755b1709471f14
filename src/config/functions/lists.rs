//! Functions of lists.

use std::collections::BTreeSet;

use bigdecimal::{BigDecimal, Signed, Zero};

use super::call::{element_type, refusal, string_list};
use super::{Call, Function, Reads, collections, function};
use crate::config::failure::Outcome;
use crate::config::limits::LONGEST_RANGE;
use crate::config::order::SortKey;
use crate::config::{Data, Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("alltrue(list)", |call| {
        Ok(truths(call)?.all(|truth| truth).into())
    }),
    function("anytrue(list)", |call| {
        Ok(truths(call)?.any(|truth| truth).into())
    }),
    function("chunklist(list, size)", chunklist).reading(Reads::Structure),
    function("coalescelist(list, lists...)", coalescelist).reading(Reads::Structure),
    function("compact(list)", compact),
    function("concat(list, lists...)", concat).reading(Reads::Structure),
    function("contains(list, value)", contains),
    function("distinct(list)", distinct),
    function("element(list, index)", element).reading(Reads::Structure),
    function("flatten(list)", flatten).reading(Reads::Structure),
    function("index(list, value)", index),
    function("matchkeys(values, keys, wanted)", matchkeys),
    function("one(list)", one).reading(Reads::Structure),
    function("range(start?, limit, step?)", range),
    function("reverse(list)", |call| {
        Ok(like(call.value(0), call.items(0)?.iter().rev().cloned()))
    })
    .reading(Reads::Structure),
    function("slice(list, start, end)", slice).reading(Reads::Structure),
    function("sort(list)", sort),
];

/// A tuple if the original is one, and a list otherwise.
fn like(original: &Value, items: impl Iterator<Item = Value>) -> Value {
    match original.data {
        Data::Tuple(_) => Value::tuple(items),
        _ => Value::list(&element_type(original), items),
    }
}

fn truths(call: &Call) -> Outcome<impl Iterator<Item = bool>> {
    Ok(call
        .list(0, Type::Bool)?
        .1
        .into_iter()
        .map(|item| item.as_bool() == Some(true)))
}

fn chunklist(call: &Call) -> Outcome {
    let (element, items) = call.list(0, Type::Any)?;
    let size = Some(call.count(1)?)
        .filter(|size| *size > 0)
        .unwrap_or(usize::MAX);
    let chunks = items
        .chunks(size)
        .map(|chunk| Value::list(&element, chunk.iter().cloned()));
    Ok(Value::list(&Type::list(element.clone()), chunks))
}

fn coalescelist(call: &Call) -> Outcome {
    let lists = call.each(0, Call::sequence)?;
    let first = lists.iter().position(|items| !items.is_empty());
    Ok(call
        .value(first.ok_or_else(|| refusal("every list is empty"))?)
        .clone())
}

fn compact(call: &Call) -> Outcome {
    let (_, mut items) = call.list(0, Type::String)?;
    items.retain(|item| item.as_str().is_some_and(|text| !text.is_empty()));
    Ok(string_list(items))
}

fn concat(call: &Call) -> Outcome {
    let joined = Value::tuple(call.each(0, Call::sequence)?.concat());
    let all_lists = call
        .arguments
        .iter()
        .all(|list| matches!(list.data, Data::List(_)));
    match all_lists.then(|| Type::common_to(call.arguments)).flatten() {
        Some(common) => {
            call.evaluator.budget.read(&joined)?;
            Ok(common.convert(&joined)?)
        }
        None => Ok(joined),
    }
}

fn contains(call: &Call) -> Outcome {
    if call.value(1).is_null() {
        return Err(call.expected(1, "a value to look for"));
    }
    Ok(call.items(0)?.contains(call.value(1)).into())
}

fn distinct(call: &Call) -> Outcome {
    let (element, items) = call.list(0, Type::Any)?;
    Ok(Value::list(&element, collections::distinct(items)))
}

fn element(call: &Call) -> Outcome {
    let items = call.sequence(0)?;
    let position = call.integer(1)?.checked_rem_euclid(items.len() as i64);
    Ok(items[position.ok_or_else(|| call.refuse(0, "the list is empty"))? as usize].clone())
}

fn flatten(call: &Call) -> Outcome {
    call.evaluator.budget.read(call.value(0))?;
    let mut pending: Vec<_> = call.items(0)?.iter().rev().collect();
    let mut flat = Vec::new();
    let mut sensitive = false;
    while let Some(value) = pending.pop() {
        match value.items() {
            Some(items) => {
                sensitive |= value.sensitive;
                pending.extend(items.iter().rev());
            }
            None => flat.push(value.clone()),
        }
    }
    // An unknown item may turn out to be a list.
    let result = if flat.iter().any(Value::is_unknown) {
        Value::unknown()
    } else {
        Value::tuple(flat)
    };
    Ok(result.marked(sensitive))
}

fn index(call: &Call) -> Outcome {
    let position = call
        .sequence(0)?
        .iter()
        .position(|item| item == call.value(1));
    let missing = || {
        call.refuse(
            1,
            format!("{} is not in the list", call.value(1).describe()),
        )
    };
    Ok((position
        .filter(|_| !call.value(1).is_null())
        .ok_or_else(missing)? as i64)
        .into())
}

fn matchkeys(call: &Call) -> Outcome {
    let (element, values) = call.list(0, Type::Any)?;
    let key_type = Type::unify(vec![
        &call.list(1, Type::Any)?.0,
        &call.list(2, Type::Any)?.0,
    ])
    .ok_or_else(|| call.refuse(2, "the wanted keys must be of the keys' type"))?;
    let (_, keys) = call.list(1, key_type.clone())?;
    let wanted: BTreeSet<_> = call.list(2, key_type)?.1.iter().map(SortKey::of).collect();
    if keys.len() != values.len() {
        return Err(refusal(format!(
            "there are {} values but {} keys",
            values.len(),
            keys.len()
        )));
    }
    let matching = keys
        .iter()
        .zip(values)
        .filter(|(key, _)| wanted.contains(&SortKey::of(key)));
    Ok(Value::list(&element, matching.map(|(_, value)| value)))
}

fn one(call: &Call) -> Outcome {
    match call.items(0)? {
        [] => Ok(element_type(call.value(0)).convert(&Value::null())?),
        [only] => Ok(only.clone()),
        several => Err(call.refuse(
            0,
            format!("expected one item at most, found {}", several.len()),
        )),
    }
}

fn range(call: &Call) -> Outcome {
    let (start, limit) = match call.arguments.len() {
        1 => (BigDecimal::zero(), call.number(0)?),
        _ => (call.number(0)?, call.number(1)?),
    };
    let step = match call.arguments.len() {
        3 => call.number(2)?,
        _ => BigDecimal::from(if limit < start { -1 } else { 1 }),
    };
    let distance = &limit - &start;
    if (&distance * &step).is_negative() || (step.is_zero() && !distance.is_zero()) {
        return Err(call.refuse(2, "the step must lead from the start to the limit"));
    }
    let numbers = std::iter::successors(Some(start), |number| {
        crate::config::number::bounded(number + &step)
    });
    let before_limit = |number: &BigDecimal| {
        if step.is_negative() {
            *number > limit
        } else {
            *number < limit
        }
    };
    let numbers: Vec<_> = numbers
        .take_while(before_limit)
        .take(LONGEST_RANGE + 1)
        .map(Value::from)
        .collect();
    if numbers.len() > LONGEST_RANGE {
        return Err(refusal(format!(
            "this range is too large: the limit is {LONGEST_RANGE} numbers"
        )));
    }
    Ok(Value::list(&Type::Number, numbers))
}

fn slice(call: &Call) -> Outcome {
    let items = call.sequence(0)?;
    let part = items.get(call.count(1)?..call.count(2)?).ok_or_else(|| {
        refusal(format!(
            "the start must be at most the end, and the end at most the list's length, {}",
            items.len()
        ))
    })?;
    Ok(like(call.value(0), part.iter().cloned()))
}

fn sort(call: &Call) -> Outcome {
    let mut texts = call.strings(0)?;
    texts.sort_unstable();
    Ok(string_list(texts))
}
