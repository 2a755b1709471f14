//! Functions of maps, of sets and of collections in general.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::call::{element_type, refusal, string_list};
use super::{Call, Function, Reads, function};
use crate::config::failure::Outcome;
use crate::config::limits::{self, ITEM_WEIGHT};
use crate::config::order::SortKey;
use crate::config::{Data, Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("length(value)", length).reading(Reads::Structure),
    function("coalesce(values...)", coalesce).reading(Reads::Marks),
    function("keys(map)", keys).reading(Reads::Structure),
    function("values(map)", values).reading(Reads::Structure),
    function("lookup(map, key, default?)", lookup).reading(Reads::Marks),
    function("merge(maps...)", merge).reading(Reads::Marks),
    function("deepmerge(maps...)", deepmerge).reading(Reads::Marks),
    function("zipmap(keys, values)", zipmap).reading(Reads::Structure),
    function("transpose(map)", transpose),
    function("setunion(set, sets...)", |call| {
        combine(call, |kept, other| kept.extend(other))
    }),
    function("setintersection(set, sets...)", |call| {
        combine(call, |kept, other| {
            kept.retain(|key, _| other.contains_key(key))
        })
    }),
    function("setsubtract(set, removed)", |call| {
        combine(call, |kept, other| {
            kept.retain(|key, _| !other.contains_key(key))
        })
    }),
    function("setproduct(first, second, more...)", setproduct),
];

fn length(call: &Call) -> Outcome {
    let value = call.value(0);
    let count = match value.as_str() {
        Some(text) => {
            call.evaluator.budget.spend(text.len())?;
            if text.is_ascii() {
                text.len() - text.matches("\r\n").count()
            } else {
                text.graphemes(true).count()
            }
        }
        None => value
            .count()
            .ok_or_else(|| call.expected(0, "a string or a collection"))?,
    };
    Ok((count as i64).into())
}

fn coalesce(call: &Call) -> Outcome {
    call.arguments
        .iter()
        .try_for_each(|argument| call.evaluator.budget.read(argument))?;
    let common = Type::common_to(call.arguments)
        .ok_or_else(|| refusal("the arguments must all convert to one type"))?;
    let first = call
        .arguments
        .iter()
        .position(|value| !value.is_null() && value.as_str() != Some(""));
    call.converted(
        first.ok_or_else(|| refusal("every argument is null or an empty string"))?,
        &common,
    )
}

fn keys(call: &Call) -> Outcome {
    let names = call
        .fields(0)?
        .keys()
        .map(|name| Value::from(name.as_str()));
    call.evaluator
        .budget
        .spend(call.fields(0)?.keys().map(String::len).sum())?;
    Ok(match call.value(0).data {
        Data::Map(_) => string_list(names),
        _ => Value::tuple(names),
    })
}

fn values(call: &Call) -> Outcome {
    let values = call.fields(0)?.values().cloned();
    Ok(match call.value(0).data {
        Data::Map(_) => Value::list(&element_type(call.value(0)), values),
        _ => Value::tuple(values),
    })
}

fn lookup(call: &Call) -> Outcome {
    let (map, key) = (call.value(0), call.value(1));
    let sensitive = map.sensitive || key.sensitive;
    if map.is_unknown() || key.is_unknown() {
        return Ok(Value::unknown().marked(sensitive));
    }
    let default = match (call.arguments.get(2), &map.data) {
        (Some(default), Data::Map(_)) => Some(element_type(map).convert(default)?),
        (default, _) => default.cloned(),
    };
    let found = call.fields(0)?.get(&call.string(1)?).cloned().or(default);
    let missing = || {
        call.refuse(
            1,
            format!(
                "{} is not a key of the map, and there is no default",
                key.describe()
            ),
        )
    };
    Ok(found.ok_or_else(missing)?.marked(sensitive))
}

fn deepmerge(call: &Call) -> Outcome {
    fn over(weaker: Option<&Value>, stronger: &Value) -> Value {
        let Some((weaker, new)) = weaker.zip(stronger.fields()) else {
            return stronger.clone();
        };
        if weaker.is_unknown() {
            return Value::unknown().marked(weaker.sensitive || stronger.contains_sensitive());
        }
        let old = weaker.fields().into_iter().flatten();
        let mut merged =
            BTreeMap::from_iter(old.map(|(key, it)| (key, it.clone().marked(weaker.sensitive))));
        for (key, field) in new {
            merged.insert(
                key,
                over(merged.get(key), &field.clone().marked(stronger.sensitive)),
            );
        }
        Value::object(merged)
    }
    let mut merged = Value::object(None::<(String, Value)>);
    for (index, map) in call
        .arguments
        .iter()
        .enumerate()
        .filter(|it| !it.1.is_null())
    {
        if !map.is_unknown() {
            call.fields(index)?;
        }
        call.evaluator.budget.spend(map.weight())?;
        merged = over(Some(&merged), map).marked(map.is_unknown() && merged.contains_sensitive());
    }
    Ok(merged)
}

fn merge(call: &Call) -> Outcome {
    if call.arguments.iter().any(Value::is_unknown) {
        return Ok(Value::unknown().marked(call.arguments.iter().any(Value::contains_sensitive)));
    }
    let mut merged = BTreeMap::new();
    for (index, map) in call
        .arguments
        .iter()
        .enumerate()
        .filter(|(_, map)| !map.is_null())
    {
        let fields = call.fields(index)?;
        call.evaluator
            .budget
            .spend(fields.keys().map(|key| key.len() + ITEM_WEIGHT / 2).sum())?;
        merged.extend(
            fields
                .iter()
                .map(|(key, field)| (key.clone(), field.clone().marked(map.sensitive))),
        );
    }
    let is_map_like = |first: &Value, other: &Value| {
        matches!(other.data, Data::Map(_)) && Type::of(other) == Type::of(first)
    };
    let result = match call.arguments.first() {
        Some(first) if call.arguments.iter().all(|other| is_map_like(first, other)) => {
            Value::map(&element_type(first), merged)
        }
        _ => Value::object(merged),
    };
    Ok(result.marked(call.arguments.iter().any(|map| map.sensitive)))
}

fn zipmap(call: &Call) -> Outcome {
    let sensitive = call.value(0).contains_sensitive();
    if call.value(0).contains_unknown() {
        return Ok(Value::unknown().marked(sensitive));
    }
    let (keys, values) = (call.strings(0)?, call.sequence(1)?);
    if keys.len() != values.len() {
        return Err(refusal(format!(
            "there are {} keys but {} values",
            keys.len(),
            values.len()
        )));
    }
    let fields = keys.into_iter().zip(values.iter().cloned());
    let result = match call.value(1).data {
        Data::List(_) => Value::map(&element_type(call.value(1)), fields),
        _ => Value::object(fields),
    };
    Ok(result.marked(sensitive))
}

fn transpose(call: &Call) -> Outcome {
    let lists = Type::list(Type::String);
    let map = call.converted(0, &Type::Map(Arc::new(lists.clone())))?;
    let mut transposed: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    let has_null = || call.refuse(0, "expected lists of strings, found a null");
    for (key, list) in map.entries().unwrap_or_default() {
        for item in list.items().ok_or_else(has_null)? {
            transposed
                .entry(item.as_str().ok_or_else(has_null)?.to_owned())
                .or_default()
                .push(key.clone());
        }
    }
    Ok(Value::map(
        &lists,
        transposed
            .into_iter()
            .map(|(key, items)| (key, string_list(items))),
    ))
}

type Members = BTreeMap<SortKey, Value>;

fn combine(call: &Call, operation: fn(&mut Members, Members)) -> Outcome {
    let sets = call.each(0, |call, index| call.list(index, Type::Any))?;
    let element = Type::unify(sets.iter().map(|(element, _)| element).collect())
        .ok_or_else(|| refusal("the sets' items must all convert to one type"))?;
    let mut result: Option<Members> = None;
    for (_, items) in &sets {
        let items = items
            .iter()
            .map(|item| element.convert(item).map(|item| (SortKey::of(&item), item)));
        let members = items.collect::<Result<_, _>>()?;
        match &mut result {
            Some(kept) => operation(kept, members),
            None => result = Some(members),
        }
    }
    Ok(Value::set(
        &element,
        result.unwrap_or_default().into_values(),
    ))
}

fn setproduct(call: &Call) -> Outcome {
    let factors = call.each(0, |call, index| call.list(index, Type::Any))?;
    let count = factors.iter().fold(1, |count: usize, (_, items)| {
        count.saturating_mul(items.len())
    });
    limits::check_weight(count.saturating_mul((factors.len() + 1) * ITEM_WEIGHT))?;
    let rows = (0..count).map(|mut position| {
        let mut row = Vec::new();
        for (_, items) in factors.iter().rev() {
            row.push(items[position % items.len()].clone());
            position /= items.len();
        }
        Value::tuple(row.into_iter().rev())
    });
    let row_type = Type::Tuple(factors.iter().map(|(element, _)| element.clone()).collect());
    let product = Value::list(&row_type, rows);
    limits::check_weight(product.weight())?;
    Ok(
        match call
            .arguments
            .iter()
            .any(|factor| matches!(factor.data, Data::Set(_)))
        {
            true => Value::set(&row_type, product.parts().cloned()),
            false => product,
        },
    )
}

/// The items without repeats, in their order.
pub(super) fn distinct(items: Vec<Value>) -> impl Iterator<Item = Value> {
    let mut seen = BTreeSet::new();
    items
        .into_iter()
        .filter(move |item| seen.insert(SortKey::of(item)))
}
