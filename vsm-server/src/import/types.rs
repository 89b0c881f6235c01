//! Types for JSON Schemas. A type may allow more than its schema, since the server still checks its arguments,
//! and allows less only by the assumed bounds that the library states.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_bindings::mcp::schema::{COMBINATIONS, allows_null, cases, default_of, kinds, list, resolve};

use super::names::{Names, pascal, renamed, snake};
use super::scalars::{self, Typed};
use crate::pins::MOST_ITEMS;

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
    Nameless,
}

pub(super) struct Field {
    pub name: String,
    pub json_name: String,
    pub ty: String,
    pub default: Option<String>,
    values: u64,
}

/// The reading of one tool's schema.
struct Reading<'r> {
    types: &'r mut Types,
    root: &'r JsonObject,
    /// The tool, and the members on the way here.
    path: Vec<&'r str>,
    within: Vec<&'r JsonObject>,
    schemas_left: usize,
}

impl Types {
    pub fn new() -> Self {
        let names = Names::of_types(&["String", "Integer", "Number", "ToolResult", "Tally", "Open"]);
        Self { declarations: Vec::new(), remarks: Vec::new(), names, values: 0 }
    }

    pub fn parameters(&mut self, tool: &str, schema: &JsonObject) -> Vec<Field> {
        let object = resolve(schema, schema).map_or(schema, |(object, _)| object);
        self.reading(vec![tool], schema).fields(object)
    }

    /// `None` if all that can be said is `Json`.
    pub fn output(&mut self, tool: &str, schema: &JsonObject) -> Option<String> {
        let remarks = self.remarks.len();
        let typed = self.reading(vec![tool, "output"], schema).nullable(schema);
        self.remarks.truncate(remarks);
        typed.map(|(typed, _)| typed.written)
    }

    fn reading<'r>(&'r mut self, path: Vec<&'r str>, root: &'r JsonObject) -> Reading<'r> {
        Reading { types: self, root, path, within: Vec::new(), schemas_left: MOST_SCHEMAS_IN_A_TOOL }
    }
}

impl Field {
    pub fn written(&self) -> String {
        let default = self.default.as_ref().map(|default| format!(" = {default}")).unwrap_or_default();
        format!("{}{}: {}{default}", renamed(&self.name, &self.json_name), self.name, self.ty)
    }
}

impl<'r> Reading<'r> {
    /// Where a schema is a union of objects, the members of all, as optional ones.
    fn fields(&mut self, object: &'r JsonObject) -> Vec<Field> {
        let root = self.root;
        let cases = |keywords| cases(object, root, keywords);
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
        let (ty, default, values) = match schema.and_then(|schema| self.nullable(schema)) {
            None => {
                self.remark(Remark::Untyped);
                ("Json".to_owned(), (!is_required).then(|| "None".to_owned()), 1)
            }
            // A rule sees the value that the server uses for an absent argument. The gate does not send it.
            Some((Typed { written, values, default }, is_nullable)) => match default.filter(|_| !is_required)
            {
                Some(default) if is_nullable => {
                    (format!("Option<{written}>"), Some(format!("Some({default})")), values)
                }
                None if is_nullable || !is_required => (format!("Option<{written}>"), None, values),
                default => (written, default, values),
            },
        };
        if self.path.len() == 2 {
            self.types.values += values;
        }
        Field { name, json_name: json_name.to_owned(), ty, default, values }
    }

    /// The type, and whether the schema also allows null. `None` for what can only be `Json`.
    fn nullable(&mut self, outer: &'r JsonObject) -> Option<(Typed, bool)> {
        self.schemas_left = self.schemas_left.checked_sub(1)?;
        let (schema, _) = resolve(outer, self.root)?;
        if self.within.len() >= DEEPEST || self.within.iter().any(|outer| std::ptr::eq(*outer, schema)) {
            return None;
        }
        let default = default_of(outer, self.root);
        let kinds: Vec<_> = kinds(schema).filter(|kind| *kind != "null").collect();
        let (declarations, remarks) = (self.types.declarations.len(), self.types.remarks.len());
        self.within.push(schema);
        let typed = self.variants(schema, default).or_else(|| match kinds[..] {
            ["array" | "object"] if default.is_some_and(|it| !has_shape(it, schema, self.root)) => None,
            ["array"] => self.items(schema, default),
            ["object"] => self.record(schema),
            [kind] => self.scalar(kind, schema, default),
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
        typed.map(|typed| (typed, allows_null(outer, self.root)))
    }

    /// The type holds the default even if the schema does not, since the server uses it all the same.
    fn scalar(&self, kind: &str, schema: &JsonObject, default: Option<&Value>) -> Option<Typed> {
        // Generated schemas often give the default `10` as `"10"`.
        let unquoted = default.filter(|_| kind != "string").and_then(|it| it.as_str()?.parse::<Value>().ok());
        let default = unquoted.as_ref().or(default);
        [schema, &JsonObject::new()].into_iter().find_map(|schema| {
            let typed = match kind {
                "boolean" => {
                    let default = default.and_then(Value::as_bool).map(|truth| truth.to_string());
                    Typed { default, ..Typed::new("Bool") }
                }
                "string" => scalars::text(schema, default),
                "integer" | "number" => scalars::number(schema, default, kind == "integer"),
                _ => return None,
            };
            (typed.default.is_some() == default.is_some()).then_some(typed)
        })
    }

    fn variants(&mut self, schema: &JsonObject, default: Option<&Value>) -> Option<Typed> {
        let choices =
            list(schema, "enum").iter().chain(schema.get("const")).filter(|choice| !choice.is_null());
        let texts: Vec<_> =
            choices.map(|it| it.as_str().filter(|text| !text.is_empty())).collect::<Option<_>>()?;
        let lacks_default = default.is_some_and(|default| texts.iter().all(|text| default != text));
        if lacks_default || !(1..=MOST_VARIANTS).contains(&texts.len()) {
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
        Some(Typed { default, ..Typed::new(name) })
    }

    fn items(&mut self, schema: &'r JsonObject, default: Option<&Value>) -> Option<Typed> {
        let item = schema.get("items").filter(|_| !schema.contains_key("prefixItems"))?.as_object()?;
        let (item, is_nullable) = self.nullable(item)?;
        let count = |keyword| schema.get(keyword)?.as_u64();
        let usual = default.and_then(Value::as_array).map_or(u64::MAX, |items| items.len() as u64);
        let max = count("maxItems").filter(|max| (1..=LONGEST_LIST).contains(max));
        let most = max.unwrap_or(MOST_ITEMS);
        let min = count("minItems").filter(|min| *min <= most).unwrap_or(0).min(usual);
        let least = if min == 0 { String::new() } else { format!("{min}..=") };
        let bound = max.map_or("MOST_ITEMS".to_owned(), |max| max.to_string());
        let written = if is_nullable { format!("Option<{}>", item.written) } else { item.written };
        let default = (usual == 0).then(|| "[]".to_owned());
        Some(Typed {
            written: format!("List<{written}, {least}{bound}>"),
            values: item.values * most,
            default,
        })
    }

    fn record(&mut self, schema: &'r JsonObject) -> Option<Typed> {
        let properties = schema.get("properties")?.as_object()?;
        if properties.is_empty() || properties.contains_key("") {
            return None;
        }
        let fields = self.fields(schema);
        let body: String = fields.iter().map(|field| field.written() + ",\n").collect();
        let name = self.declare("struct", format!("{{\n{body}}}"));
        Some(Typed { values: fields.iter().map(|field| field.values).sum(), ..Typed::new(name) })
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

/// Whether a default is of the kind that its schema asks for, at every depth. A type could not hold one that is not.
fn has_shape(value: &Value, schema: &JsonObject, root: &JsonObject) -> bool {
    let Some((inner, _)) = resolve(schema, root) else { return true };
    let fits = |part, schema: Option<&Value>| {
        schema.and_then(Value::as_object).is_none_or(|it| has_shape(part, it, root))
    };
    let is =
        |wanted: &[&str]| kinds(inner).next().is_none() || kinds(inner).any(|kind| wanted.contains(&kind));
    let choices = list(inner, "enum");
    match value {
        Value::Null => allows_null(schema, root),
        _ if !choices.is_empty() => choices.contains(value),
        Value::Object(members) => {
            let mut required = list(inner, "required").iter().filter_map(Value::as_str);
            is(&["object"])
                && required.all(|name| members.contains_key(name))
                && members
                    .iter()
                    .all(|(name, it)| fits(it, inner.get("properties").and_then(|all| all.get(name))))
        }
        _ if inner.contains_key("properties") => false,
        Value::Array(items) => is(&["array"]) && items.iter().all(|item| fits(item, inner.get("items"))),
        Value::Bool(_) => is(&["boolean"]),
        Value::Number(_) => is(&["integer", "number"]),
        Value::String(_) => is(&["string"]),
    }
}
