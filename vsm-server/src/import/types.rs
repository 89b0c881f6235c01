//! Types for JSON Schemas. A type may allow more than its schema, since the server still checks its arguments,
//! and allows less only by the defaults that the library states.

use rmcp::model::JsonObject;
use serde_json::Value;

use super::names::{Names, pascal, snake};
use super::scalars;
use super::source::renamed;
use super::unsaid::{self, inlined};
use crate::gate::keywords::NULLABLE;
use vsm_bindings::mcp::arguments::{NULLS, OTHERS};
use vsm_bindings::mcp::schema::{COMBINATIONS, kinds, list, resolve};

pub(super) const MOST_ITEMS: u64 = 100;
const LONGEST_LIST: u64 = vsm_core::types::MAX_ELEMENTS as u64;
const MOST_VARIANTS: usize = 256;
/// The prover lays out every value that an argument may hold, each time that the gate starts.
const MOST_VALUES: u64 = 12_000;
/// Once the arguments so far hold this many, only small ones get a type.
const MOST_VALUES_IN_ALL: u64 = 100_000;
const FEW_VALUES: u64 = 128;
const DEEPEST: usize = 8;
/// References can make a small schema stand for a vast one.
const MOST_SCHEMAS_IN_A_TOOL: usize = 2_000;

/// The declarations that some schemas need.
pub(super) struct Types {
    pub declarations: Vec<Declaration>,
    pub remarks: Vec<(Remark, String)>,
    names: Names,
    values: u64,
}

pub(super) struct Declaration {
    pub keyword: &'static str,
    pub name: String,
    pub body: String,
}

/// Where the gate will differ from the server, or a rule will be blind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remark {
    Untyped,
    NullIsDropped,
    Nameless,
}

pub(super) struct Field {
    pub name: String,
    pub json_name: String,
    pub doc: String,
    pub ty: String,
    pub default: Option<String>,
    values: u64,
}

pub(super) struct Typed {
    pub written: String,
    /// How many values it may hold.
    pub values: u64,
    /// The keywords of the schema that the type does not say.
    pub unsaid: JsonObject,
    pub default: Option<String>,
}

/// The reading of one tool's schema.
struct Reading<'r> {
    types: &'r mut Types,
    root: &'r JsonObject,
    /// The tool, and the members on the way here.
    path: Vec<&'r str>,
    within: Vec<&'r JsonObject>,
    schemas_left: usize,
    /// Whether `null` for one of the tool's arguments may differ from leaving it out.
    has_telling_null: bool,
}

impl Types {
    pub fn new() -> Self {
        let names = Names::of_types(&["String", "Number", "ToolResult"]);
        Self { declarations: Vec::new(), remarks: Vec::new(), names, values: 0 }
    }

    pub fn parameters(&mut self, tool: &str, schema: &JsonObject) -> Vec<Field> {
        let object = resolve(schema, schema).map_or(schema, |(object, _)| object);
        let mut reading = self.reading(vec![tool], schema);
        let mut fields = reading.fields(object);
        let mut names = Names::of_fields();
        fields.iter().for_each(|field| drop(names.claim(&field.name)));
        let gathered = [
            (is_open(object), "others", OTHERS, "The arguments that the tool takes and does not name."),
            (reading.has_telling_null, "nulls", NULLS, "Which arguments were `null`, and not left out."),
        ];
        for (_, name, json_name, doc) in gathered.into_iter().filter(|(is_needed, ..)| *is_needed) {
            fields.push(Field {
                name: names.claim(name),
                json_name: json_name.to_owned(),
                doc: doc.to_owned(),
                ty: "Json".to_owned(),
                default: Some("None".to_owned()),
                values: 1,
            });
        }
        fields
    }

    /// `None` if all that can be said is `Json`.
    pub fn output(&mut self, tool: &str, schema: &JsonObject) -> Option<String> {
        let remarks = self.remarks.len();
        let typed = self.reading(vec![tool, "output"], schema).nullable(schema);
        self.remarks.truncate(remarks);
        typed.map(|(typed, _)| typed.written)
    }

    fn reading<'r>(&'r mut self, path: Vec<&'r str>, root: &'r JsonObject) -> Reading<'r> {
        Reading {
            types: self,
            root,
            path,
            within: Vec::new(),
            schemas_left: MOST_SCHEMAS_IN_A_TOOL,
            has_telling_null: false,
        }
    }
}

impl Typed {
    /// `said` are the keywords, beside `type`, that it says all of.
    pub fn new(written: impl Into<String>, schema: &JsonObject, said: &[&str]) -> Self {
        let is_unsaid = |keyword: &str| keyword != "type" && keyword != NULLABLE && !said.contains(&keyword);
        let unsaid = schema.iter().filter(|(keyword, _)| is_unsaid(keyword));
        let unsaid = unsaid.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
        Self { written: written.into(), values: 1, unsaid, default: None }
    }
}

impl<'r> Reading<'r> {
    /// Where a schema is a union of objects, the members of all, as optional ones.
    fn fields(&mut self, object: &'r JsonObject) -> Vec<Field> {
        let root = self.root;
        let cases = |keywords: &'static [&'static str]| {
            let cases = keywords.iter().flat_map(move |keyword| list(object, keyword));
            [object]
                .into_iter()
                .chain(cases.filter_map(move |case| Some(resolve(case.as_object()?, root)?.0)))
        };
        let required: Vec<_> =
            cases(&["allOf"]).flat_map(|case| list(case, "required")).filter_map(Value::as_str).collect();
        let described = cases(&COMBINATIONS).filter_map(|case| case.get("properties")?.as_object()).flatten();
        let described = described.map(|(name, schema)| (name.as_str(), Some(schema)));
        let mut members: Vec<(&str, Vec<&Value>)> = Vec::new();
        for (name, schema) in described.chain(required.iter().map(|name| (*name, None))) {
            match members.iter_mut().find(|(known, _)| *known == name) {
                Some((_, schemas)) => schemas.extend(schema.filter(|schema| !schemas.contains(schema))),
                None => members.push((name, schema.into_iter().collect())),
            }
        }
        let (mut names, mut fields) = (Names::of_fields(), Vec::new());
        for (json_name, schemas) in members {
            if json_name.is_empty() {
                self.remark(Remark::Nameless);
                continue;
            }
            self.path.push(json_name);
            let name = names.claim(&snake(json_name, "field"));
            fields.push(self.field(name, json_name, &schemas, required.contains(&json_name)));
            self.path.pop();
        }
        fields
    }

    /// `schemas` are the different things that the cases of its object say of it.
    fn field(&mut self, name: String, json_name: &str, schemas: &[&'r Value], is_required: bool) -> Field {
        let schema = if let [Value::Object(only)] = schemas { Some(only) } else { None };
        let resolved = schema.and_then(|schema| resolve(schema, self.root));
        let either =
            |keyword| [schema, resolved.map(|(it, _)| it)].into_iter().find_map(|it| it?.get(keyword));
        let allows_null = resolved.is_some_and(|(schema, is_nullable)| is_nullable || allows_null(schema));
        if allows_null && !is_required && either("default").is_none_or(|default| !default.is_null()) {
            match self.path.len() {
                2 => self.has_telling_null = true,
                _ => self.remark(Remark::NullIsDropped),
            }
        }
        let (ty, default, values, unsaid) = match schema.and_then(|schema| self.nullable(schema)) {
            None => {
                self.remark(Remark::Untyped);
                ("Json".to_owned(), (!is_required).then(|| "None".to_owned()), 1, unsaid::any_of(schemas))
            }
            Some((Typed { written, values, mut unsaid, default }, is_nullable)) => {
                let default = default.filter(|_| !is_required && !is_nullable);
                unsaid.shift_remove("default");
                let unsaid_default = either("default").filter(|_| default.is_none());
                unsaid.extend(unsaid_default.map(|default| ("default".to_owned(), default.clone())));
                unsaid.extend(is_nullable.then(|| (NULLABLE.to_owned(), true.into())));
                let is_option = is_nullable || !is_required && default.is_none();
                (if is_option { format!("Option<{written}>") } else { written }, default, values, unsaid)
            }
        };
        if self.path.len() == 2 {
            self.types.values += values;
        }
        let doc = unsaid::doc(either("description").and_then(Value::as_str), inlined(&unsaid, self.root));
        Field { name, json_name: json_name.to_owned(), doc, ty, default, values }
    }

    /// The type, and whether the schema also allows null. `None` for what can only be `Json`.
    fn nullable(&mut self, outer: &'r JsonObject) -> Option<(Typed, bool)> {
        self.schemas_left = self.schemas_left.checked_sub(1)?;
        let (schema, is_nullable) = resolve(outer, self.root)?;
        if self.within.len() >= DEEPEST || self.within.iter().any(|outer| std::ptr::eq(*outer, schema)) {
            return None;
        }
        let default = outer.get("default").or(schema.get("default"));
        let kinds: Vec<_> = kinds(schema).filter(|kind| *kind != "null").collect();
        let (declarations, remarks) = (self.types.declarations.len(), self.types.remarks.len());
        self.within.push(schema);
        let typed = self.variants(schema, default).or_else(|| match kinds[..] {
            ["boolean"] => {
                let default = default.and_then(Value::as_bool).map(|truth| truth.to_string());
                Some(Typed { default, ..Typed::new("Bool", schema, &[]) })
            }
            ["string"] => Some(scalars::text(schema, default, |body| self.declare("type", body))),
            [kind @ ("integer" | "number")] => Some(scalars::number(schema, default, kind == "integer")),
            ["array"] => self.items(schema),
            ["object"] | [] => self.record(schema),
            _ => None,
        });
        self.within.pop();
        let most = if self.types.values < MOST_VALUES_IN_ALL { MOST_VALUES } else { FEW_VALUES };
        let typed = typed.filter(|typed| typed.values <= most);
        if typed.is_none() {
            self.types
                .declarations
                .drain(declarations..)
                .for_each(|unused| self.types.names.release(&unused.name));
            self.types.remarks.truncate(remarks);
        }
        typed.map(|typed| (typed, is_nullable || allows_null(schema)))
    }

    fn variants(&mut self, schema: &JsonObject, default: Option<&Value>) -> Option<Typed> {
        let choices =
            list(schema, "enum").iter().chain(schema.get("const")).filter(|choice| !choice.is_null());
        let texts: Vec<_> =
            choices.map(|it| it.as_str().filter(|text| !text.is_empty())).collect::<Option<_>>()?;
        if !(1..=MOST_VARIANTS).contains(&texts.len()) {
            return None;
        }
        let (mut names, mut body, mut chosen) = (Names::of_variants(), String::new(), None);
        for (_, text) in texts.iter().enumerate().filter(|(index, text)| !texts[..*index].contains(text)) {
            let variant = names.claim(&pascal(text, "value"));
            body += &format!("{}{variant},\n", renamed(&variant, text));
            chosen = chosen.or(default.filter(|default| default == text).map(|_| variant));
        }
        let name = self.declare("enum", format!("{{\n{body}}}"));
        let default = chosen.map(|variant| format!("{name}::{variant}"));
        Some(Typed { default, ..Typed::new(name, schema, &["enum", "const"]) })
    }

    fn items(&mut self, schema: &'r JsonObject) -> Option<Typed> {
        let item = schema.get("items").filter(|_| !schema.contains_key("prefixItems"))?.as_object()?;
        let (mut item, is_nullable) = self.nullable(item)?;
        let count = |keyword| schema.get(keyword)?.as_u64();
        let (min, max) = (count("minItems").unwrap_or(0), count("maxItems"));
        let most = max.unwrap_or(MOST_ITEMS);
        if min > most || !(1..=LONGEST_LIST).contains(&most) {
            return None;
        }
        let least = if min == 0 { String::new() } else { format!("{min}..=") };
        let bound = max.map_or("MOST_ITEMS".to_owned(), |max| max.to_string());
        let written = if is_nullable { format!("Option<{}>", item.written) } else { item.written };
        let mut typed = Typed::new(
            format!("List<{written}, {least}{bound}>"),
            schema,
            &["items", "minItems", "maxItems"],
        );
        item.unsaid.shift_remove("title");
        typed.unsaid.extend((!item.unsaid.is_empty()).then(|| ("items".to_owned(), item.unsaid.into())));
        Some(Typed { values: item.values * most, ..typed })
    }

    fn record(&mut self, schema: &'r JsonObject) -> Option<Typed> {
        let properties = schema.get("properties")?.as_object()?;
        if properties.is_empty() || properties.contains_key("") || is_open(schema) {
            return None;
        }
        let fields = self.fields(schema);
        let body: String = fields.iter().map(|field| field.written(&field.json_name) + ",\n").collect();
        let name = self.declare("struct", format!("{{\n{body}}}"));
        let typed = Typed::new(name, schema, &["properties", "required", "additionalProperties"]);
        Some(Typed { values: fields.iter().map(|field| field.values).sum(), ..typed })
    }

    /// Gives the type's name: that of the member, or if that is taken, of the whole path to it.
    fn declare(&mut self, keyword: &'static str, body: String) -> String {
        let Types { declarations, names, .. } = &mut *self.types;
        if let Some(same) = declarations.iter().find(|it| it.keyword == keyword && it.body == body) {
            return same.name.clone();
        }
        let short = self.path.last().filter(|last| **last != "output").map(|last| pascal(last, "type"));
        let name =
            short.filter(|name| names.is_free(name)).unwrap_or_else(|| pascal(&self.path.join(" "), "type"));
        let name = names.claim(&name);
        declarations.push(Declaration { keyword, name: name.clone(), body });
        name
    }

    fn remark(&mut self, remark: Remark) {
        self.types.remarks.push((remark, self.path.join(".")));
    }
}

fn allows_null(schema: &JsonObject) -> bool {
    kinds(schema).any(|kind| kind == "null")
        || list(schema, "enum").iter().any(Value::is_null)
        || schema.get(NULLABLE).is_some_and(|flag| flag == true)
}

/// Whether it says that it takes members other than those that it names.
fn is_open(schema: &JsonObject) -> bool {
    schema.get("additionalProperties").is_some_and(|others| others != false)
        || schema.contains_key("patternProperties")
}
