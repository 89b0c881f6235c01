//! The server's own input schema, changed only where the machine takes less.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_bindings::mcp::schema::{
    COMBINATIONS, MOST_HOPS, default_of, descriptions, follow, is_required, kinds, list,
};
use vsm_bindings::required;
use vsm_core::json::{ReadOptions, Reader};
use vsm_core::model::Transition;
use vsm_core::types::{Field, NumberType, TextType, Unit};
use vsm_core::{Machine, Type, schema};

use crate::mcp::catalogue::parameter_notes;
use crate::mcp::definitions::into_object;
use crate::members::TakeMember as _;
use crate::pins::{DECIMALS, LARGEST_NUMBER, LONGEST_TEXT, MOST_ITEMS, Pin};

pub(super) fn input_schema(
    machine: &Machine,
    transition: &Transition,
    pin: &Pin,
    styles: &[&str],
) -> JsonObject {
    let members = transition.parameters.iter().map(|parameter| {
        let (field, notes) = (&parameter.field, parameter_notes(machine, parameter, styles));
        Member { name: pin.argument(field), field, notes }
    });
    let members: Vec<_> = members.collect();
    let narrower = Narrower { machine, root: &pin.definition.input_schema };
    let mut input = narrower.root.clone();
    narrower.behind(&mut input, true, 0, &|schema| narrower.object(schema, &members));
    input
}

struct Member<'m> {
    name: &'m str,
    field: &'m Field,
    notes: Vec<String>,
}

struct Narrower<'m> {
    machine: &'m Machine,
    root: &'m JsonObject,
}

impl Narrower<'_> {
    /// Edits the schema behind any references and "this or null". Others may share a reference, so one whose
    /// target changes is replaced by a copy.
    fn behind(&self, schema: &mut JsonObject, keeps_null: bool, hops: usize, edit: &dyn Fn(&mut JsonObject)) {
        if !keeps_null && allows_null_here(schema) {
            drop_null(schema);
        }
        if let Some(reference) = schema.get("$ref") {
            let target = reference.as_str().and_then(|reference| follow(reference, self.root));
            let Some(target) = target.filter(|_| hops < MOST_HOPS) else { return };
            let mut copy = target.clone();
            self.behind(&mut copy, keeps_null, hops + 1, edit);
            if copy != *target {
                schema.take_member("$ref");
                copy.extend(std::mem::take(schema));
                *schema = copy;
            }
            return;
        }
        let keyword = COMBINATIONS.into_iter().find(|keyword| schema.contains_key(*keyword));
        let keyword = keyword.filter(|_| !schema.contains_key("properties"));
        let cases = keyword.and_then(|keyword| schema.get_mut(keyword)?.as_array_mut());
        let mut others: Vec<_> = cases.into_iter().flatten().filter(|case| !is_null_case(case)).collect();
        match &mut others[..] {
            [Value::Object(only)] => self.behind(only, keeps_null, hops, edit),
            _ => edit(schema),
        }
    }

    fn object(&self, schema: &mut JsonObject, members: &[Member<'_>]) {
        for Member { name, field, .. } in members {
            let described = descriptions(schema, self.root, name);
            let is_new = described.is_empty() && !matches!(field.ty.base(), Type::Json);
            let defaults_fit = described
                .iter()
                .filter_map(|it| default_of(it, self.root))
                .all(|it| self.read(it, field).is_some());
            let may_be_absent = field.default.is_some() || is_option(&field.ty) && defaults_fit;
            if !may_be_absent && !is_required(schema, self.root, name) {
                let required = schema.entry("required").or_insert_with(|| Value::Array(Vec::new()));
                required.as_array_mut().into_iter().for_each(|names| names.push((*name).into()));
            }
            if is_new
                && let Value::Object(all) =
                    schema.entry("properties").or_insert_with(|| JsonObject::new().into())
            {
                all.insert((*name).to_owned(), JsonObject::new().into());
            }
        }
        self.properties(schema, members);
        for keyword in COMBINATIONS {
            let cases = schema.get_mut(keyword).and_then(Value::as_array_mut).into_iter().flatten();
            for case in cases.filter_map(Value::as_object_mut) {
                self.behind(case, true, 0, &|case| self.properties(case, members));
            }
        }
    }

    fn properties(&self, schema: &mut JsonObject, members: &[Member<'_>]) {
        let named = |name: &str| members.iter().find(|member| member.name == name);
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| {
                name.as_str().and_then(named).is_some_and(|it| own_default(it.field).is_none())
            });
        }
        let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
        properties.retain(|name, _| named(name).is_some());
        for (name, property) in properties {
            let Some(Member { field, notes, .. }) = named(name) else { continue };
            if *property == true && !matches!(field.ty.base(), Type::Json) {
                *property = JsonObject::new().into();
            }
            let Value::Object(property) = property else { continue };
            let theirs = default_of(property, self.root).map(|default| self.read(default, field));
            if let Some(doc) = &field.doc {
                property.insert("description".to_owned(), doc.trim().into());
            }
            self.value(property, &field.ty, notes);
            match own_default(field) {
                Some(own) if theirs.as_ref() != Some(&field.default) => {
                    property.insert("default".to_owned(), own);
                }
                None if theirs == Some(None) => drop(property.take_member("default")),
                _ => {}
            }
        }
    }

    fn value(&self, schema: &mut JsonObject, ty: &Type, notes: &[String]) {
        let inner = if is_option(ty) { ty.item().unwrap_or(ty) } else { ty };
        if !matches!(inner.base(), Type::Json) {
            self.behind(schema, is_option(ty), 0, &|schema| self.bounds(schema, required(ty)));
        }
        let quote = |rule: &vsm_core::types::Refinement| self.machine.sources.quote(rule.condition.span);
        let rules = inner.refinements().into_iter().map(|rule| format!("Must satisfy `{}`.", quote(rule)));
        let decimals = inner.as_number().map_or(0, |number| number.unit.decimals());
        let decimals = (1..DECIMALS.into())
            .contains(&decimals)
            .then(|| format!("At most {decimals} decimal{}.", if decimals == 1 { "" } else { "s" }));
        for note in notes.iter().cloned().chain(rules).chain(decimals) {
            let description = match schema.get("description").and_then(Value::as_str) {
                Some(text) if text.contains(&note) => continue,
                Some(text) => format!("{text}\n{note}"),
                None => note,
            };
            schema.insert("description".to_owned(), description.into());
        }
    }

    fn bounds(&self, schema: &mut JsonObject, ty: &Type) {
        let own = || into_object(schema::of_type(self.machine, ty).to_value());
        let has_choices = schema.contains_key("enum") || schema.contains_key("const");
        let is_plain = kinds(schema).filter(|kind| *kind != "null").count() == 1
            || has_choices
            || schema.contains_key("properties");
        match ty {
            Type::Struct(declared) if is_plain => {
                let members = declared.fields.iter().map(|field| Member {
                    name: &field.json_name,
                    field,
                    notes: Vec::new(),
                });
                self.object(schema, &members.collect::<Vec<_>>());
            }
            Type::Enum(declared) if is_plain && !declared.has_fields() => {
                let names: Vec<Value> =
                    declared.variants.iter().map(|it| it.json_name.as_str().into()).collect();
                if let Some(Value::Array(choices)) = schema.get_mut("enum") {
                    choices.retain(|choice| choice.is_null() || names.contains(choice));
                } else if !has_choices {
                    schema.insert("enum".to_owned(), names.into());
                }
            }
            Type::List { item, min, max } if is_plain => {
                tighten(schema, ["minItems", "maxItems"], *min, *max, MOST_ITEMS);
                if let Value::Object(items) =
                    schema.entry("items").or_insert_with(|| JsonObject::new().into())
                {
                    self.value(items, item, &[]);
                }
            }
            Type::Text(text) if is_plain => text_bounds(schema, text, &own()),
            Type::Number(number) if is_plain => number_bounds(schema, number, &own()),
            Type::Bool if is_plain => {}
            // The two schemas have nothing in common to compare.
            _ => {
                let mut own = own();
                own.take_member("description");
                schema.retain(|keyword, _| ["title", "description", "default"].contains(&keyword.as_str()));
                schema.extend(own);
            }
        }
    }

    fn read(&self, default: &Value, field: &Field) -> Option<vsm_core::Value> {
        Reader::for_host(self.machine, ReadOptions::default())
            .value("", &default.clone().into(), &field.ty)
            .ok()
    }
}

fn text_bounds(schema: &mut JsonObject, text: &TextType, own: &JsonObject) {
    if let Some(format) = own.get("format") {
        schema.insert("format".to_owned(), format.clone());
        return;
    }
    tighten(schema, ["minLength", "maxLength"], text.min, text.max, LONGEST_TEXT);
    let written = text.format.as_ref().and_then(|format| format.pattern());
    let Some((written, pattern)) = written.zip(own.get("pattern")) else { return };
    if schema.get("pattern").is_none_or(|theirs| *theirs != format!("^{}$", written.as_str())) {
        schema.insert("pattern".to_owned(), pattern.clone());
    }
}

fn number_bounds(schema: &mut JsonObject, number: &NumberType, own: &JsonObject) {
    schema.extend(own.get("format").map(|format| ("format".to_owned(), format.clone())));
    let is_integer = number.unit == Unit::INTEGER;
    if is_integer && schema.get("type").is_some_and(|kind| kind == "number") {
        schema.insert("type".to_owned(), "integer".into());
    }
    let step = if is_integer { 1.0 } else { 0.0 };
    for (keyword, exclusive, sign) in
        [("minimum", "exclusiveMinimum", 1.0), ("maximum", "exclusiveMaximum", -1.0)]
    {
        // With the sign, a larger bound is a tighter one.
        let size = |bound: Option<&Value>| Some(bound?.as_f64()? * sign);
        let theirs = [size(schema.get(keyword)), size(schema.get(exclusive)).map(|size| size + step)];
        let loosest = theirs.into_iter().flatten().fold(-LARGEST_NUMBER, f64::max);
        if let Some(bound) =
            own.get(keyword).filter(|bound| size(Some(bound)).is_some_and(|size| size > loosest))
        {
            schema.insert(keyword.to_owned(), bound.clone());
        }
    }
}

/// `usual` is the greatest length that an import sets where a schema has none.
fn tighten(schema: &mut JsonObject, [least, most]: [&str; 2], min: usize, max: usize, usual: u64) {
    if min as u64 > schema.get(least).and_then(Value::as_u64).unwrap_or(0) {
        schema.insert(least.to_owned(), min.into());
    }
    if (max as u64) < schema.get(most).and_then(Value::as_u64).unwrap_or(u64::MAX) && max as u64 != usual {
        schema.insert(most.to_owned(), max.into());
    }
}

pub(crate) fn drop_null(schema: &mut JsonObject) {
    if let Some(kinds) = schema.get_mut("type")
        && let Value::Array(all) = kinds
    {
        all.retain(|kind| kind != "null");
        if let [only] = &mut all[..] {
            *kinds = only.take();
        }
    }
    for keyword in ["enum", "anyOf", "oneOf"] {
        if let Some(Value::Array(cases)) = schema.get_mut(keyword) {
            cases.retain(|case| !is_null_case(case));
        }
    }
    schema.take_member("nullable");
    if schema.get("default").is_some_and(Value::is_null) {
        schema.take_member("default");
    }
}

fn allows_null_here(schema: &JsonObject) -> bool {
    kinds(schema).any(|kind| kind == "null")
        || schema.get("nullable").is_some_and(|flag| flag == true)
        || ["enum", "anyOf", "oneOf"].iter().flat_map(|keyword| list(schema, keyword)).any(is_null_case)
}

fn is_null_case(case: &Value) -> bool {
    case.is_null() || case.get("type").is_some_and(|kind| kind == "null")
}

fn own_default(field: &Field) -> Option<Value> {
    let default = field.default.as_ref()?.to_json(&field.ty);
    (!default.is_null()).then(|| default.into_serde())
}

fn is_option(ty: &Type) -> bool {
    matches!(ty.base(), Type::Option(_))
}
