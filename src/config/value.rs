use std::collections::BTreeMap;
use std::sync::Arc;

use bigdecimal::BigDecimal;

use crate::diagnostic::Span;

/// What an expression evaluates to. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Value {
    pub data: Data,
    /// Covers everything inside the value too.
    pub sensitive: bool,
    /// Where it was written.
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum Data {
    Null,
    /// Not known until Terraform has run.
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

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        Self {
            data,
            sensitive: false,
            span: None,
        }
    }
}
