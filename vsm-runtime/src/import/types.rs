//! Types for JSON Schemas. A type may allow more than its schema, since the server still checks its arguments,
//! and allows less only by the defaults that the library states.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_core::types::{Decimal, TextPattern};

use super::names::{Names, pascal, snake};
use super::source::{renamed, string};
use crate::host::mcp::resolve;

const LONGEST_TEXT: u64 = 1_000_000;
const MOST_ITEMS: u64 = 100;
const LONGEST_LIST: u64 = 1024;
const MOST_VARIANTS: usize = 256;
/// What a double holds exactly.
const LARGEST_NUMBER: f64 = 9_007_199_254_740_991.0;
const DECIMALS: u8 = 15;
/// The prover lays out every value that an argument may hold.
const MOST_VALUES: u64 = 12_000;
const DEEPEST: usize = 8;
/// References can make a small schema stand for a vast one.
const MOST_SCHEMAS_IN_A_TOOL: usize = 2_000;

pub(super) const DEFAULTS: &str = "\
// Where a schema sets no bound, these apply. The gate refuses a call that passes one, so widen them as needed.
type String = Text(0..=LONGEST_TEXT);
type Integer = -9_007_199_254_740_991..=9_007_199_254_740_991;
type Number = -9_007_199_254_740_991.000000000000000..=9_007_199_254_740_991;
const LONGEST_TEXT = 1_000_000;
const MOST_ITEMS = 100;

/// A tool's whole result, images and links included. The gate passes it on as it came.
struct ToolResult {
    content: Json,
    #[rename(\"structuredContent\")]
    structured: Json,
}
";

/// The declarations that some schemas need.
pub(super) struct Types {
    pub declarations: Vec<String>,
    pub untyped: Vec<String>,
    names: Names,
}

pub(super) struct Field {
    pub name: String,
    pub json_name: String,
    pub doc: String,
    /// The type, and any default.
    pub declaration: String,
    values: u64,
}

struct Typed {
    written: String,
    /// How many values it may hold.
    values: u64,
    /// The keywords of the schema that the type says all of.
    covers: &'static [&'static str],
    default: Option<String>,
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
        let names = Names::of_types(&["String", "Integer", "Number", "ToolResult"]);
        Self { declarations: Vec::new(), untyped: Vec::new(), names }
    }

    pub fn parameters(&mut self, tool: &str, schema: &JsonObject) -> Vec<Field> {
        let object = resolve(schema, schema).map_or(schema, |(object, _)| object);
        self.reading(vec![tool], schema).fields(object)
    }

    /// `None` if all that can be said is `Json`.
    pub fn output(&mut self, tool: &str, schema: &JsonObject) -> Option<String> {
        let untyped = self.untyped.len();
        let typed = self.reading(vec![tool, "output"], schema).nullable(schema);
        self.untyped.truncate(untyped);
        typed.map(|(typed, _)| typed.written)
    }

    fn reading<'r>(&'r mut self, path: Vec<&'r str>, root: &'r JsonObject) -> Reading<'r> {
        Reading { types: self, root, path, within: Vec::new(), schemas_left: MOST_SCHEMAS_IN_A_TOOL }
    }
}

impl<'r> Reading<'r> {
    /// Where a schema is a union of objects, the members of all, as optional ones.
    fn fields(&mut self, object: &'r JsonObject) -> Vec<Field> {
        let required: Vec<_> = list(object, "required").iter().filter_map(Value::as_str).collect();
        let cases = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list(object, keyword));
        let cases = cases.filter_map(|case| Some(resolve(case.as_object()?, self.root)?.0));
        let properties =
            [object].into_iter().chain(cases).filter_map(|case| case.get("properties")?.as_object());
        let described = properties.flatten().map(|(name, schema)| (name.as_str(), schema.as_object()));
        let members: Vec<_> = described.chain(required.iter().map(|name| (*name, None))).collect();
        let (mut names, mut fields) = (Names::of_fields(), Vec::<Field>::new());
        for (json_name, schema) in members {
            if fields.iter().all(|field| field.json_name != json_name) {
                self.path.push(json_name);
                let name = names.claim(&snake(json_name, "field"));
                fields.push(self.field(name, json_name, schema, required.contains(&json_name)));
                self.path.pop();
            }
        }
        fields
    }

    fn field(
        &mut self,
        name: String,
        json_name: &str,
        schema: Option<&'r JsonObject>,
        is_required: bool,
    ) -> Field {
        let typed = schema.and_then(|schema| self.nullable(schema));
        let default = schema.and_then(|schema| schema.get("default")).filter(|_| !is_required);
        let resolved = schema.and_then(|schema| Some(resolve(schema, self.root)?.0));
        let mut rest: JsonObject = resolved.or(schema).cloned().unwrap_or_default();
        let description =
            [schema, resolved].into_iter().find_map(|schema| schema?.get("description")?.as_str());
        rest.extend(default.map(|default| ("default".to_owned(), default.clone())));
        rest.retain(|keyword, value| {
            !["description", "title", "$schema"].contains(&&**keyword) && !value.is_null()
        });
        let (declaration, values) = match typed {
            None => {
                self.types.untyped.push(self.path.join("."));
                (if is_required { "Json" } else { "Json = None" }.to_owned(), 1)
            }
            Some((Typed { written, values, covers, default }, is_nullable)) => {
                let default = default.filter(|_| !is_required && !is_nullable);
                let is_said = |keyword: &str| {
                    keyword == "type"
                        || covers.contains(&keyword)
                        || keyword == "default" && default.is_some()
                };
                rest.retain(|keyword, _| !is_said(keyword));
                match default {
                    Some(default) => (format!("{written} = {default}"), values),
                    None if is_required && !is_nullable => (written, values),
                    None => (format!("Option<{written}>"), values),
                }
            }
        };
        // The agent still learns what the type cannot say.
        let rest = (!rest.is_empty()).then(|| format!("JSON Schema: {}", Value::Object(rest)));
        let doc: Vec<_> = description.into_iter().chain(rest.as_deref()).collect();
        Field { name, json_name: json_name.to_owned(), doc: doc.join("\n"), declaration, values }
    }

    /// The type, and whether the schema also allows null. `None` for what can only be `Json`.
    fn nullable(&mut self, outer: &'r JsonObject) -> Option<(Typed, bool)> {
        self.schemas_left = self.schemas_left.checked_sub(1)?;
        let (schema, mut is_nullable) = resolve(outer, self.root)?;
        if self.within.len() >= DEEPEST || self.within.iter().any(|outer| std::ptr::eq(*outer, schema)) {
            return None;
        }
        let choices: Vec<_> = list(schema, "enum").iter().chain(schema.get("const")).collect();
        let kinds = list(schema, "type").iter().chain(schema.get("type")).filter_map(Value::as_str);
        let (nulls, kinds): (Vec<_>, Vec<_>) = kinds.partition(|kind| *kind == "null");
        is_nullable |= !nulls.is_empty() || choices.iter().any(|choice| choice.is_null());
        is_nullable |= schema.get("nullable").is_some_and(|flag| flag == true);
        let default = outer.get("default").or(schema.get("default"));
        let (declared, untyped) = (self.types.declarations.len(), self.types.untyped.len());
        self.within.push(schema);
        let typed = self.variants(&choices, default).or_else(|| match kinds[..] {
            ["boolean"] => Some(Typed {
                default: default.and_then(Value::as_bool).map(|truth| truth.to_string()),
                ..plain("Bool")
            }),
            ["string"] => Some(self.text(schema, default)),
            ["integer"] => Some(number(schema, default, 0)),
            ["number"] => Some(number(schema, default, DECIMALS)),
            ["array"] => self.items(schema),
            ["object"] | [] => self.record(schema),
            _ => None,
        });
        self.within.pop();
        let typed = typed.filter(|typed| typed.values <= MOST_VALUES);
        if typed.is_none() {
            self.types.declarations.truncate(declared);
            self.types.untyped.truncate(untyped);
        }
        typed.map(|typed| (typed, is_nullable))
    }

    fn variants(&mut self, choices: &[&Value], default: Option<&Value>) -> Option<Typed> {
        let texts = choices.iter().filter(|choice| !choice.is_null());
        let texts: Vec<_> =
            texts.map(|choice| choice.as_str().filter(|text| !text.is_empty())).collect::<Option<_>>()?;
        if !(1..=MOST_VARIANTS).contains(&texts.len()) {
            return None;
        }
        let (name, mut names) = (self.name(), Names::of_variants());
        let (mut body, mut chosen) = (String::new(), None);
        for (_, text) in texts.iter().enumerate().filter(|(index, text)| !texts[..*index].contains(text)) {
            let variant = names.claim(&pascal(text, "value"));
            body += &format!("{}    {variant},\n", renamed(&variant, text, "    "));
            chosen =
                chosen.or(default.filter(|default| default == text).map(|_| format!("{name}::{variant}")));
        }
        self.types.declarations.push(format!("enum {name} {{\n{body}}}\n"));
        Some(Typed { covers: &["enum", "const"], default: chosen, ..plain(name) })
    }

    fn text(&mut self, schema: &JsonObject, default: Option<&Value>) -> Typed {
        let (min, max) = (count(schema, "minLength"), count(schema, "maxLength"));
        let is_bounded = min.is_some() || max.is_some();
        let max = max.filter(|max| *max < LONGEST_TEXT);
        let min = min.filter(|min| *min <= max.unwrap_or(LONGEST_TEXT)).unwrap_or(0);
        let sized = format!("Text({min}..={})", max.map_or("LONGEST_TEXT".to_owned(), |max| max.to_string()));
        if let Some(pattern) = schema.get("pattern").and_then(Value::as_str).and_then(whole_text_pattern) {
            let name = self.name();
            self.types.declarations.push(format!("type {name} = {sized} matching {};\n", string(pattern)));
            return Typed { covers: &["minLength", "maxLength", "pattern"], ..plain(name) };
        }
        // A `Time` would reach the server in UTC, which is not what the agent sent.
        let formats = [("date", "Date"), ("email", "Email"), ("uuid", "Uuid"), ("uri", "Url")];
        let format =
            formats.iter().find(|(format, _)| schema.get("format").is_some_and(|given| given == format));
        if let Some((_, written)) = format {
            return Typed { covers: &["format"], ..plain(*written) };
        }
        let fits = |text: &&str| (min..=max.unwrap_or(LONGEST_TEXT)).contains(&(text.chars().count() as u64));
        let default = default.and_then(Value::as_str).filter(fits).map(string);
        Typed {
            covers: &["minLength", "maxLength"],
            default,
            ..plain(if is_bounded { &sized } else { "String" })
        }
    }

    fn items(&mut self, schema: &'r JsonObject) -> Option<Typed> {
        let item = schema.get("items").filter(|_| !schema.contains_key("prefixItems"))?.as_object()?;
        let (item, is_nullable) = self.nullable(item)?;
        let (min, max) = (count(schema, "minItems").unwrap_or(0), count(schema, "maxItems"));
        let most = max.unwrap_or(MOST_ITEMS);
        if min > most || !(1..=LONGEST_LIST).contains(&most) {
            return None;
        }
        let least = if min == 0 { String::new() } else { format!("{min}..=") };
        let bound = max.map_or("MOST_ITEMS".to_owned(), |max| max.to_string());
        let written = if is_nullable { format!("Option<{}>", item.written) } else { item.written };
        let covers = &["items", "minItems", "maxItems"];
        Some(Typed {
            values: item.values * most,
            covers,
            ..plain(format!("List<{written}, {least}{bound}>"))
        })
    }

    fn record(&mut self, schema: &'r JsonObject) -> Option<Typed> {
        let is_open = schema.get("additionalProperties").is_some_and(|others| others != false)
            || schema.contains_key("patternProperties");
        schema.get("properties")?.as_object().filter(|properties| !properties.is_empty() && !is_open)?;
        let (name, fields) = (self.name(), self.fields(schema));
        let body: String = fields.iter().map(|field| field.written(&field.json_name)).collect();
        self.types.declarations.push(format!("struct {name} {{\n{body}}}\n"));
        let values = fields.iter().map(|field| field.values).sum();
        Some(Typed { values, covers: &["properties", "required", "additionalProperties"], ..plain(name) })
    }

    fn name(&mut self) -> String {
        self.types.names.claim(&pascal(&self.path.join(" "), "type"))
    }
}

fn plain(written: impl Into<String>) -> Typed {
    Typed { written: written.into(), values: 1, covers: &[], default: None }
}

fn number(schema: &JsonObject, default: Option<&Value>, decimals: u8) -> Typed {
    let exact = |value: Option<&Value>| {
        let size = value?.as_f64().filter(|size| size.abs() <= LARGEST_NUMBER)?;
        Decimal::count_of(&size.to_string(), decimals.into()).ok().map(|_| size)
    };
    let (min, max) = (exact(schema.get("minimum")), exact(schema.get("maximum")));
    let (least, most) = (min.unwrap_or(-LARGEST_NUMBER), max.unwrap_or(LARGEST_NUMBER));
    let default = exact(default).filter(|size| (least..=most).contains(size)).map(|size| size.to_string());
    if min.is_none() && max.is_none() || least > most {
        let covers: &[&str] = if least > most { &[] } else { &["minimum", "maximum"] };
        return Typed { default, covers, ..plain(if decimals == 0 { "Integer" } else { "Number" }) };
    }
    // The longer bound sets the number of decimals.
    let least = least.to_string();
    let (whole, fraction) = least.split_once('.').unwrap_or((&least, ""));
    let least =
        if decimals == 0 { whole.to_owned() } else { format!("{whole}.{fraction:0<0$}", decimals.into()) };
    Typed { default, covers: &["minimum", "maximum"], ..plain(format!("{least}..={most}")) }
}

/// A schema's pattern may match any part of a text, and vsm's must match all of it.
fn whole_text_pattern(pattern: &str) -> Option<&str> {
    let inner = pattern.strip_prefix('^')?.strip_suffix('$')?;
    // `^a|b$` is anchored on one side each. Negated classes are narrower in Unicode than in JavaScript.
    let differs =
        ["|", r"\D", r"\W", r"\S", r"\b", r"\B", "&&", "--", "~~"].iter().any(|part| inner.contains(part))
            || inner.contains("[^") && inner.contains('\\');
    (!differs && TextPattern::new(inner).is_ok()).then_some(inner)
}

fn list<'s>(schema: &'s JsonObject, keyword: &str) -> &'s [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn count(schema: &JsonObject, keyword: &str) -> Option<u64> {
    schema.get(keyword)?.as_u64()
}
