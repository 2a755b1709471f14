use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use bigdecimal::{BigDecimal, ToPrimitive};

use super::limits::ITEM_WEIGHT;
use super::{Type, number, order};
use crate::diagnostic::Span;

/// What an expression evaluates to. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Value {
    pub data: Data,
    /// Covers everything inside the value too.
    pub sensitive: bool,
    /// Where it was written.
    pub span: Option<Span>,
    /// The type of a null, an unknown or an empty collection, whose data doesn't tell.
    pub(super) declared_type: Option<Arc<Type>>,
    contents: Contents,
}

#[derive(Clone, Debug)]
pub enum Data {
    Null,
    /// It comes from an output that is not known yet.
    Unknown,
    Bool(bool),
    Number(BigDecimal),
    String(Arc<str>),
    List(Arc<[Value]>),
    /// Sorted, and without repeats.
    Set(Arc<[Value]>),
    Tuple(Arc<[Value]>),
    Map(Arc<BTreeMap<String, Value>>),
    Object(Arc<BTreeMap<String, Value>>),
}

/// Worked out once: parts are shared, so walking a value can take far longer than making it did.
#[derive(Clone, Copy, Debug, Default)]
struct Contents {
    weight: u32,
    depth: u16,
    unknown: bool,
    sensitive: bool,
}

impl Contents {
    fn add_text(&mut self, bytes: usize) {
        self.weight = self
            .weight
            .saturating_add(bytes.try_into().unwrap_or(u32::MAX));
    }

    fn add(&mut self, part: &Value) {
        self.add_text(part.weight());
        self.depth = self.depth.max(part.contents.depth.saturating_add(1));
        self.unknown |= part.contains_unknown();
        self.sensitive |= part.contains_sensitive();
    }
}

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        let mut contents = Contents::default();
        match &data {
            Data::Null | Data::Bool(_) => {}
            Data::Unknown => contents.unknown = true,
            Data::Number(number) => {
                // Long fractions are slow to compute with and to print, far beyond their length.
                let places = number.fractional_digit_count().unsigned_abs() as usize;
                contents.add_text(places * (1 + places.min(200) / 8));
            }
            Data::String(text) => contents.add_text(text.len()),
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
                items.iter().for_each(|item| contents.add(item));
            }
            Data::Map(fields) | Data::Object(fields) => {
                for (key, field) in fields.iter() {
                    contents.add_text(key.len());
                    contents.add(field);
                }
            }
        }
        Self {
            data,
            sensitive: false,
            span: None,
            declared_type: None,
            contents,
        }
    }
}

impl Value {
    pub fn null() -> Self {
        Data::Null.into()
    }

    pub fn unknown() -> Self {
        Data::Unknown.into()
    }

    pub fn unknown_of(expected: Type) -> Self {
        Self::unknown().declared(expected)
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Self {
        Data::Tuple(items.into_iter().collect()).into()
    }

    pub fn object(fields: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Self {
        let fields = fields.into_iter().map(|(key, field)| (key.into(), field));
        Data::Object(Arc::new(fields.collect())).into()
    }

    /// The items must all be of type `element`.
    pub fn list(element: &Type, items: impl IntoIterator<Item = Value>) -> Self {
        Self::from(Data::List(items.into_iter().collect())).declared(Type::list(element.clone()))
    }

    /// The fields must all be of type `element`.
    pub fn map(element: &Type, fields: impl IntoIterator<Item = (String, Value)>) -> Self {
        Self::from(Data::Map(Arc::new(fields.into_iter().collect())))
            .declared(Type::Map(Arc::new(element.clone())))
    }

    /// The items must all be of type `element`.
    pub fn set(element: &Type, items: impl IntoIterator<Item = Value>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        // Order and size give away something of each item, and need each to be known.
        let sensitive = items.iter().any(Value::contains_sensitive);
        let data = if items.iter().any(Value::contains_unknown) {
            Data::Unknown
        } else {
            Data::Set(order::sorted_set(items).into())
        };
        Self::from(data)
            .declared(Type::Set(Arc::new(element.clone())))
            .marked(sensitive)
    }

    pub(super) fn declared(mut self, declared_type: Type) -> Self {
        self.declared_type = Some(Arc::new(declared_type));
        self
    }

    /// With what `stand_in` gives for each unknown part, by its type. `None` if that gives nothing for one.
    pub fn with_stand_ins(&self, stand_in: &mut impl FnMut(&Type) -> Option<Self>) -> Option<Self> {
        let mut known = |part: &Self| part.with_stand_ins(stand_in);
        let value = match (self.fields(), self.items()) {
            _ if !self.contains_unknown() => return Some(self.clone()),
            (Some(fields), _) => {
                let fields = fields.iter().map(|(key, it)| Some((key, known(it)?)));
                Self::object(fields.collect::<Option<Vec<_>>>()?)
            }
            (_, Some(items)) => Self::tuple(items.iter().map(known).collect::<Option<Vec<_>>>()?),
            _ => stand_in(&Type::of(self))?,
        };
        Some(value.marked(self.sensitive).at(self.span.clone()))
    }

    /// Makes it sensitive if `sensitive` holds; never takes the mark away.
    pub fn marked(mut self, sensitive: bool) -> Self {
        self.sensitive |= sensitive;
        self
    }

    pub fn at(mut self, span: impl Into<Option<Span>>) -> Self {
        self.span = span.into();
        self
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.data {
            Data::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.data {
            Data::Bool(truth) => Some(truth),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<&BigDecimal> {
        match &self.data {
            Data::Number(number) => Some(number),
            _ => None,
        }
    }

    /// `None` for a fraction too.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()
            .filter(|number| number.is_integer())?
            .to_i64()
    }

    /// A string, number or bool as a template would show it.
    pub fn to_text(&self) -> Option<Cow<'_, str>> {
        match &self.data {
            Data::String(text) => Some(Cow::Borrowed(text)),
            Data::Number(value) => Some(number::to_text(value).into()),
            Data::Bool(truth) => Some(truth.to_string().into()),
            _ => None,
        }
    }

    /// Of a list, set or tuple. They don't carry this value's own sensitive mark.
    pub fn items(&self) -> Option<&[Value]> {
        match &self.data {
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => Some(items),
            _ => None,
        }
    }

    /// Of a map or object. They don't carry this value's own sensitive mark.
    pub fn fields(&self) -> Option<&BTreeMap<String, Value>> {
        match &self.data {
            Data::Map(fields) | Data::Object(fields) => Some(fields),
            _ => None,
        }
    }

    /// Its items or its fields' values.
    pub fn parts(&self) -> impl Iterator<Item = &Value> {
        let fields = self.fields().into_iter().flat_map(BTreeMap::values);
        self.items().into_iter().flatten().chain(fields)
    }

    /// How many items or fields it has.
    pub fn count(&self) -> Option<usize> {
        self.items()
            .map(<[_]>::len)
            .or(self.fields().map(BTreeMap::len))
    }

    /// The keys and values that a `for` loop sees.
    pub fn entries(&self) -> Option<Vec<(Value, Value)>> {
        let keys: Vec<Value> = match &self.data {
            Data::Set(items) => items.to_vec(),
            Data::List(items) | Data::Tuple(items) => {
                (0..items.len() as i64).map(Value::from).collect()
            }
            _ => self
                .fields()?
                .keys()
                .map(|key| key.as_str().into())
                .collect(),
        };
        let marked = |part: Value| part.marked(self.sensitive);
        let values = self.parts().cloned().map(marked);
        Some(keys.into_iter().map(marked).zip(values).collect())
    }

    /// Whether this map or object has the key, or one within it does.
    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.fields().is_some_and(|fields| {
            fields.contains_key(key) || fields.values().any(|it| it.has_key(key))
        })
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.data, Data::Unknown)
    }

    pub fn contains_unknown(&self) -> bool {
        self.contents.unknown
    }

    pub fn contains_sensitive(&self) -> bool {
        self.sensitive || self.contents.sensitive
    }

    /// About the bytes that it would take if none of its parts were shared.
    pub(super) fn weight(&self) -> usize {
        ITEM_WEIGHT + self.contents.weight as usize
    }

    pub(super) fn depth(&self) -> usize {
        self.contents.depth.into()
    }

    pub fn type_name(&self) -> &'static str {
        match self.data {
            Data::Null => "null",
            Data::Unknown => "unknown",
            Data::Bool(_) => "bool",
            Data::Number(_) => "number",
            Data::String(_) => "string",
            Data::List(_) => "list",
            Data::Set(_) => "set",
            Data::Tuple(_) => "tuple",
            Data::Map(_) => "map",
            Data::Object(_) => "object",
        }
    }

    /// For messages: `the string "x"`, `a list`. Never shows a sensitive value or one from a vars file.
    pub fn describe(&self) -> String {
        const LONGEST_SHOWN: usize = 60;
        let name = self.type_name();
        let confidential = self
            .span
            .as_ref()
            .is_some_and(|span| span.source.confidential);
        let shown = self
            .to_text()
            .filter(|text| text.len() <= LONGEST_SHOWN && !confidential);
        match (&self.data, shown) {
            (Data::Null, _) => name.to_owned(),
            (Data::Unknown, _) => "a value that is known only after an apply".to_owned(),
            _ if self.sensitive => format!("a sensitive {name}"),
            (Data::String(_), Some(text)) => format!("the string {text:?}"),
            (_, Some(text)) => format!("the {name} {text}"),
            (Data::Object(_), None) => "an object".to_owned(),
            (_, None) => format!("a {name}"),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Data::String(text.into()).into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Data::String(text.into()).into()
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Data::Bool(truth).into()
    }
}

impl From<i64> for Value {
    fn from(integer: i64) -> Self {
        BigDecimal::from(integer).into()
    }
}

impl From<BigDecimal> for Value {
    fn from(number: BigDecimal) -> Self {
        Data::Number(number).into()
    }
}
