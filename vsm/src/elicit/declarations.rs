//! Shapes as `.vsm` text.

use std::fmt;

use heck::ToUpperCamelCase;
use vsm_core::types::{NumberType, TextType, Unit};

use super::Elicit;
use super::shape::{Body, Declared, Field, Format, Kind, Names, Shape, Variant, have_fields};

const BUILT_IN_TYPES: [&str; 15] = [
    "Bool", "Int", "Text", "Email", "Url", "Uuid", "Date", "Time", "Duration", "Json", "Secret", "Option",
    "List", "Set", "Map",
];

/// A `.vsm` library that declares derived types, and those within them, once each. Display it for its text.
///
/// A type whose name is built in, or is taken by a different type, gets a number after it: `Email2`.
#[derive(Clone, Debug, Default)]
pub struct Declarations {
    /// A type comes after those that it uses.
    items: Vec<Item>,
}

/// A declaration, cut where its name goes.
#[derive(Clone, Debug)]
struct Item {
    before: String,
    wanted_name: String,
    name: String,
    after: String,
}

impl Declarations {
    /// A library with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `T`.
    #[must_use]
    pub fn with<T: Elicit>(mut self) -> Self {
        self.written(&T::SHAPE, "Value");
        self
    }

    /// How a type is written where it is used. If it needs a declaration and has no name, it gets `name`.
    pub(crate) fn written(&mut self, shape: &Shape, name: &str) -> String {
        let mut written = self.bare(shape, name);
        if needs_name(shape) {
            written = self.add("type ".to_owned(), name, format!(" = {written}{};", clause(shape.condition)));
        }
        if shape.is_optional { format!("Option<{written}>") } else { written }
    }

    /// Without the option and the `where`.
    fn bare(&mut self, shape: &Shape, name: &str) -> String {
        let item_name = || format!("{name}Item");
        match shape.kind {
            Kind::Number { min, max, decimals, .. } => {
                NumberType { unit: Unit::Decimals(decimals), min, max }.to_string()
            }
            Kind::Text { min, max, format: Format::Any } => TextType { min, max, format: None }.to_string(),
            Kind::Text { min, max, format: Format::Pattern(pattern) } => {
                format!("{} matching {pattern:?}", TextType { min, max, format: None })
            }
            Kind::List { item, min: 0, max } => format!("List<{}, {max}>", self.written(item, &item_name())),
            Kind::List { item, min, max } => {
                format!("List<{}, {min}..={max}>", self.written(item, &item_name()))
            }
            Kind::Set(key) => format!("Set<{}>", self.written(key, name)),
            Kind::Map { key, value } => {
                format!("Map<{}, {}>", self.written(key, name), self.written(value, &item_name()))
            }
            Kind::Declared(declared) => self.declare(declared),
            Kind::Bool | Kind::Time | Kind::Duration | Kind::Json | Kind::Secret | Kind::Text { .. } => {
                Shape::of(shape.kind).name().to_owned()
            }
        }
    }

    fn declare(&mut self, Declared { names, body }: &Declared) -> String {
        let (name, doc) = (names.name, doc_lines(names.doc, ""));
        let (before, after) = match *body {
            Body::Alias(inner) if inner.is_optional => {
                (doc + "type ", format!(" = {};", self.written(&inner, &format!("{name}Value"))))
            }
            Body::Alias(inner) => {
                (doc + "type ", format!(" = {}{};", self.bare(&inner, name), clause(inner.condition)))
            }
            Body::Struct { fields, condition } => {
                let end = condition.map(|condition| format!(" where {condition};")).unwrap_or_default();
                (doc + "struct ", format!(" {}{end}", self.fields(fields, name, "")))
            }
            Body::Enum { tag, variants } => {
                let is_tagged = tag != "kind" && have_fields(variants);
                let tag = if is_tagged { format!("#[tag({tag:?})]\n") } else { String::new() };
                let lines: String = variants.iter().map(|variant| self.variant(variant, name)).collect();
                (doc + &tag + "enum ", format!(" {{\n{lines}}}"))
            }
        };
        self.add(before, name, after)
    }

    fn variant(&mut self, Variant { names, fields }: &Variant, owner: &str) -> String {
        let fields = match fields {
            [] => String::new(),
            _ => format!(" {}", self.fields(fields, &format!("{owner}{}", names.name), "    ")),
        };
        format!("{}    {}{fields},\n", notes(names, "    "), names.name)
    }

    pub(crate) fn fields(&mut self, fields: &[Field], owner: &str, outer_indent: &str) -> String {
        let indent = format!("{outer_indent}    ");
        let line = |Field { names, shape, default }: &Field| {
            let ty = self.written(shape, &format!("{owner}{}", names.name.to_upper_camel_case()));
            let default = default.map(|default| format!(" = {default}")).unwrap_or_default();
            // In `.vsm` a type has no prompts, so a field without its own takes them over.
            let prompts = if names.prompts.is_empty() { prompts_of(shape) } else { names.prompts };
            format!(
                "{}{indent}{}: {ty}{default},\n",
                notes(&Names { prompts, ..*names }, &indent),
                names.name
            )
        };
        let lines: String = fields.iter().map(line).collect();
        if lines.is_empty() { "{}".to_owned() } else { format!("{{\n{lines}{outer_indent}}}") }
    }

    /// Gives the name that the declaration has.
    fn add(&mut self, before: String, wanted_name: &str, after: String) -> String {
        let is_same =
            |item: &&Item| item.wanted_name == wanted_name && item.before == before && item.after == after;
        if let Some(known) = self.items.iter().find(is_same) {
            return known.name.clone();
        }
        let (mut name, mut number) = (wanted_name.to_owned(), 1);
        while BUILT_IN_TYPES.contains(&name.as_str()) || self.items.iter().any(|item| item.name == name) {
            number += 1;
            name = format!("{wanted_name}{number}");
        }
        self.items.push(Item { before, wanted_name: wanted_name.to_owned(), name: name.clone(), after });
        name
    }
}

impl fmt::Display for Declarations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.iter().enumerate().try_for_each(|(index, Item { before, name, after, .. })| {
            writeln!(f, "{}{before}{name}{after}", if index == 0 { "" } else { "\n" })
        })
    }
}

fn needs_name(shape: &Shape) -> bool {
    shape.condition.is_some() || matches!(shape.kind, Kind::Text { format: Format::Pattern(_), .. })
}

fn clause(condition: Option<&str>) -> String {
    condition.map(|condition| format!(" where {condition}")).unwrap_or_default()
}

pub(super) fn prompts_of(shape: &Shape) -> &'static [(&'static str, &'static str)] {
    if let Kind::Declared(declared) = shape.kind { declared.names.prompts } else { &[] }
}

/// The doc comment and the attributes, each on a line.
pub(super) fn notes(names: &Names, indent: &str) -> String {
    let prompts = names.prompts.iter().map(|(style, text)| {
        let text = format!("{text:?}", text = text.replace('{', "{{").replace('}', "}}"));
        let style = if style.is_empty() { String::new() } else { format!(", style = {style:?}") };
        format!("{indent}#[prompt({text}{style})]\n")
    });
    let rename =
        (names.json_name != names.name).then(|| format!("{indent}#[rename({:?})]\n", names.json_name));
    doc_lines(names.doc, indent) + &prompts.chain(rename).collect::<String>()
}

pub(crate) fn doc_lines(doc: &str, indent: &str) -> String {
    // The compiler ends a line at a lone carriage return too.
    let lines = doc.lines().flat_map(|line| line.split('\r'));
    lines.map(|line| format!("{indent}/// {line}").trim_end().to_owned() + "\n").collect()
}
