//! Types, as `type = ...` writes them and as values have them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use hcl::edit::expr::{Expression, FuncCall, ObjectKey};

use super::{Data, Scope, Value, span_of};
use crate::diagnostic::{Diagnostic, Diagnostics, Source};
use crate::secrets::Secrets;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Any,
    Bool,
    Number,
    String,
    List(Arc<Type>),
    Set(Arc<Type>),
    Map(Arc<Type>),
    Tuple(Arc<[Type]>),
    Object(Arc<BTreeMap<String, Attribute>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub value_type: Type,
    /// `Some` makes it optional.
    pub default: Option<Value>,
}

const KEYWORDS: [&str; 9] = [
    "string", "number", "bool", "any", "list", "set", "map", "tuple", "object",
];

impl Type {
    pub fn list(element: Type) -> Self {
        Self::List(Arc::new(element))
    }

    pub(super) fn object(attributes: impl IntoIterator<Item = (String, Type)>) -> Self {
        let required = |(name, value_type)| {
            (
                name,
                Attribute {
                    value_type,
                    default: None,
                },
            )
        };
        Self::Object(Arc::new(attributes.into_iter().map(required).collect()))
    }

    pub fn of(value: &Value) -> Self {
        if let Some(declared) = &value.declared_type {
            return Type::clone(declared);
        }
        let element = || Arc::new(value.parts().next().map_or(Self::Any, Self::of));
        match &value.data {
            Data::Null | Data::Unknown => Self::Any,
            Data::Bool(_) => Self::Bool,
            Data::Number(_) => Self::Number,
            Data::String(_) => Self::String,
            Data::List(_) => Self::List(element()),
            Data::Set(_) => Self::Set(element()),
            Data::Map(_) => Self::Map(element()),
            Data::Tuple(items) => Self::Tuple(items.iter().map(Self::of).collect()),
            Data::Object(fields) => Self::object(
                fields
                    .iter()
                    .map(|(name, field)| (name.clone(), Self::of(field))),
            ),
        }
    }

    /// The types of what it holds.
    pub(super) fn parts(&self) -> Vec<&Type> {
        match self {
            Self::Any | Self::Bool | Self::Number | Self::String => Vec::new(),
            Self::List(element) | Self::Set(element) | Self::Map(element) => vec![element],
            Self::Tuple(items) => items.iter().collect(),
            Self::Object(attributes) => attributes
                .values()
                .map(|attribute| &attribute.value_type)
                .collect(),
        }
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self, Self::Bool | Self::Number | Self::String)
    }

    pub fn parse(source: &Arc<Source>, expression: &Expression) -> Result<Self, Diagnostics> {
        let keyword = match expression {
            Expression::Parenthesis(inner) => return Self::parse(source, inner.inner()),
            Expression::FuncCall(call) => return Self::parse_constructor(source, expression, call),
            Expression::Variable(name) => name.as_str(),
            // Terraform 0.11, and so older lokoctl files, quoted their types.
            Expression::String(name) => name.as_str(),
            _ => "",
        };
        match keyword {
            "any" => Ok(Self::Any),
            "bool" => Ok(Self::Bool),
            "number" => Ok(Self::Number),
            "string" => Ok(Self::String),
            "list" => Ok(Self::list(Self::Any)),
            "map" => Ok(Self::Map(Arc::new(Self::Any))),
            _ => Err(not_a_type(source, expression, keyword)),
        }
    }

    fn parse_constructor(
        source: &Arc<Source>,
        whole: &Expression,
        call: &FuncCall,
    ) -> Result<Self, Diagnostics> {
        let name = call.name.name.as_str();
        let element = |argument| Self::parse(source, argument).map(Arc::new);
        match (name, call.args.iter().collect::<Vec<_>>().as_slice()) {
            ("list", [argument]) => element(argument).map(Self::List),
            ("set", [argument]) => element(argument).map(Self::Set),
            ("map", [argument]) => element(argument).map(Self::Map),
            ("tuple", [Expression::Array(items)]) => {
                let items = items.iter().map(|item| Self::parse(source, item));
                Ok(Self::Tuple(items.collect::<Result<_, _>>()?))
            }
            ("object", [Expression::Object(object)]) => {
                let attributes = object.iter().map(|(key, value)| {
                    let name = match key {
                        ObjectKey::Ident(name) => name.as_str(),
                        ObjectKey::Expression(key) => key.as_str().ok_or_else(|| {
                            Diagnostic::error("expected an attribute's name")
                                .at(&span_of(source, key))
                        })?,
                    };
                    Ok((name.to_owned(), Attribute::parse(source, value.expr())?))
                });
                Ok(Self::Object(Arc::new(
                    attributes.collect::<Result<_, Diagnostics>>()?,
                )))
            }
            _ => Err(not_a_type(source, whole, name)),
        }
    }
}

impl Attribute {
    fn parse(source: &Arc<Source>, expression: &Expression) -> Result<Self, Diagnostics> {
        let optional = expression
            .as_func_call()
            .filter(|call| call.name.name.as_str() == "optional");
        let arguments: Vec<_> = optional.into_iter().flat_map(|call| &call.args).collect();
        let (written_type, default) = match arguments.as_slice() {
            [written_type] => (*written_type, Some(Value::null())),
            [written_type, default] => {
                let default = Scope::new(&Secrets::default()).evaluate(source, default)?;
                (*written_type, Some(default))
            }
            _ => (expression, None),
        };
        let value_type = Type::parse(source, written_type)?;
        let default = default
            .map(|default| value_type.convert(&default))
            .transpose()?;
        Ok(Self {
            value_type,
            default,
        })
    }
}

fn not_a_type(source: &Arc<Source>, expression: &Expression, keyword: &str) -> Diagnostics {
    let error = Diagnostic::error("this is not a type").at(&span_of(source, expression));
    match keyword {
        "list" | "set" | "map" => error.help(format!(
            "write `{keyword}(string)`, with the type of its items"
        )),
        "tuple" => error.help("write `tuple([string, number])`, with the type of each item"),
        "object" => {
            error.help("write `object({ name = string })`, with the type of each attribute")
        }
        "optional" => error
            .help("`optional(type)` and `optional(type, default)` are for an object's attributes"),
        "string" | "number" | "bool" | "any" => error.help(format!("write `{keyword}` alone")),
        _ => error.suggest(keyword, KEYWORDS),
    }
    .into()
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => formatter.write_str("any"),
            Self::Bool => formatter.write_str("bool"),
            Self::Number => formatter.write_str("number"),
            Self::String => formatter.write_str("string"),
            Self::List(element) => write!(formatter, "list({element})"),
            Self::Set(element) => write!(formatter, "set({element})"),
            Self::Map(element) => write!(formatter, "map({element})"),
            Self::Tuple(items) => {
                let items: Vec<_> = items.iter().map(ToString::to_string).collect();
                write!(formatter, "tuple([{}])", items.join(", "))
            }
            Self::Object(attributes) => {
                let attributes: Vec<_> = attributes
                    .iter()
                    .map(
                        |(
                            name,
                            Attribute {
                                value_type,
                                default,
                            },
                        )| match default {
                            Some(_) => format!("{name} = optional({value_type})"),
                            None => format!("{name} = {value_type}"),
                        },
                    )
                    .collect();
                write!(formatter, "object({{ {} }})", attributes.join(", "))
            }
        }
    }
}
