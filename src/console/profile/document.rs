//! A profile or a flag as a tree of text, in which each value knows where it was written.

use std::net::Ipv6Addr;
use std::ops::Range;
use std::rc::Rc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Error, Result, anyhow};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::model::names::choose;

#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Origin {
    File(Rc<Source>, Range<usize>),
    Flag(Rc<str>),
}

/// `nightly.toml:12`, or the flag as typed.
impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Origin::Flag(flag) => f.write_str(flag),
            Origin::File(source, span) => {
                write!(f, "{}:{}", source.name, source.text[..span.start].matches('\n').count() + 1)
            }
        }
    }
}

impl Origin {
    /// An error that shows the place.
    pub fn error(&self, message: impl AsRef<str>) -> Error {
        let message = message.as_ref();
        let Origin::File(source, span) = self else { return anyhow!("{self}: {message}") };
        let snippet =
            Snippet::source(&source.text).annotation(AnnotationKind::Primary.span(span.clone()));
        let report = [annotate_snippets::Group::with_level(Level::ERROR).element(snippet)];
        anyhow!("{self}: {message}\n{}", Renderer::plain().render(&report))
    }
}

#[derive(Clone, Debug)]
pub enum Value {
    /// Numbers and booleans too: flags and files then share one reader per key.
    Text(String),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub name_origin: Origin,
    pub node: Node,
}

impl Entry {
    /// The one of `known` that this entry names.
    pub fn name_among<T: std::fmt::Display + Copy>(&self, what: &str, known: &[T]) -> Result<T> {
        choose(what, &self.name, known).map_err(|error| self.name_origin.error(error))
    }
}

impl Node {
    pub fn from_file(source: Source) -> Result<Node> {
        let source = Rc::new(source);
        let origin = |span| Origin::File(source.clone(), span);
        let table = DeTable::parse(&source.text)
            .map_err(|error| origin(error.span().unwrap_or_default()).error(error.message()))?;
        Ok(convert(&Spanned::new(table.span(), DeValue::Table(table.into_inner())), &origin))
    }

    /// A flag's value: TOML if it starts like a list, a table or a string, else plain text.
    pub fn from_flag(origin: Origin, typed: &str) -> Result<Node> {
        let bracketed = typed.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let is_ipv6 = bracketed.is_some_and(|(address, _)| address.parse::<Ipv6Addr>().is_ok());
        if is_ipv6 || !typed.starts_with(['[', '{', '"']) {
            return Ok(Node { value: Value::Text(typed.into()), origin });
        }
        let value = DeValue::parse(typed).map_err(|error| origin.error(error.message()))?;
        Ok(convert(&value, &|_| origin.clone()))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.origin.error("expected a single value here")),
        }
    }

    pub fn read<T>(&self, reader: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        reader(self.text()?).map_err(|error| self.origin.error(error))
    }

    pub fn entries(&self) -> Result<&[Entry]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.origin.error("expected a table of keys here")),
        }
    }

    /// A list's items, or the value itself. On the command line, commas make a list.
    pub fn items(&self) -> Result<Vec<Node>> {
        match (&self.value, &self.origin) {
            (Value::List(items), origin) if items.is_empty() => {
                Err(origin.error("the list is empty"))
            }
            (Value::List(items), _) => Ok(items.clone()),
            (Value::Text(text), origin @ Origin::Flag(_)) => text
                .split(',')
                .map(|item| match item.as_bytes() {
                    [b'0', b'0'..=b'9', ..] if text.contains(',') => {
                        Err(origin.error("a comma separates list items: write numbers without one"))
                    }
                    _ => Ok(Node { value: Value::Text(item.into()), origin: origin.clone() }),
                })
                .collect(),
            _ => Ok(vec![self.clone()]),
        }
    }
}

fn convert(value: &Spanned<DeValue>, origin: &dyn Fn(Range<usize>) -> Origin) -> Node {
    let converted = match value.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(n) => Value::Text(
            i128::from_str_radix(n.as_str(), n.radix()).map_or(n.to_string(), |n| n.to_string()),
        ),
        DeValue::Float(number) => Value::Text(number.to_string()),
        DeValue::Boolean(flag) => Value::Text(flag.to_string()),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Array(items) => Value::List(items.iter().map(|v| convert(v, origin)).collect()),
        DeValue::Table(table) => Value::Table(
            table
                .iter()
                .map(|(name, value)| Entry {
                    name: name.get_ref().to_string(),
                    name_origin: origin(name.span()),
                    node: convert(value, origin),
                })
                .collect(),
        ),
    };
    Node { value: converted, origin: origin(value.span()) }
}

pub fn count(typed: &str, allowed: std::ops::RangeInclusive<u64>) -> Result<u64, String> {
    let number = typed.trim().replace('_', "").parse().ok().filter(|n| allowed.contains(n));
    number.ok_or_else(|| {
        format!("`{typed}` is not a whole number from {} to {}", allowed.start(), allowed.end())
    })
}

pub fn boolean(typed: &str) -> Result<bool, String> {
    choose("value", typed, &[true, false])
}
