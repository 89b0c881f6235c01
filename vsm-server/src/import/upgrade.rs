//! Rewrites a machine in the old form of an import. It needs no server, and keeps all that the author wrote.

use std::ops::Range;
use std::path::PathBuf;

use rmcp::model::{JsonObject, Tool};
use serde_json::Value;
use vsm_bindings::mcp::whole;
use vsm_core::model::{Expr, ExprKind, StmtKind, TransitionId};
use vsm_core::types::{Field, tool_result};
use vsm_core::{Machine, Span, Type};
use vsm_dsl::outline::{self, Symbol};
use vsm_engine::engine::Acting;

use super::ImportError;
use crate::gate::narrowing::drop_null;
use crate::mcp::catalogue::parameters_schema;
use crate::members::TakeMember as _;
use crate::old_form::{self, GATHERED, OTHERS, PARAMETERS, TITLE, TRANSITIONS, doc_line, unescaped};
use crate::pins::{self, DECIMALS, LARGEST_NUMBER, LONGEST_TEXT, MOST_ITEMS, Pin, PinFile, Place};

/// The line that an import used to write in each stanza of `vsm.toml`, and the one that it writes now.
const REJECTED: [&str; 2] = ["rejected = [-32601, -32602]", "rejected = [-32601]"];

/// The files to write, each with its whole text, in the order in which to write them. None, if the machine is in
/// the present form.
pub fn upgrade(machine: &Machine) -> Result<Vec<(PathBuf, String)>, ImportError> {
    let known = pins::of_machine(machine)?;
    if old_form::mark(machine, &known).is_none() {
        return Ok(Vec::new());
    }
    let mut sources = machine.sources.clone();
    let removals = removals(machine)?;
    for (file, index) in sources.files.iter_mut().zip(0..) {
        file.text = rewritten(&file.text, removals.iter().filter(|(span, _)| span.file == index));
    }
    let errors = super::errors(&sources);
    if !errors.is_empty() {
        return Err(ImportError::UsesOldForm(errors.join("\n\n")));
    }

    let mut files = Vec::new();
    let unpinned =
        machine.transition_ids().skip(1).filter(|&id| pins::find(&known, machine, &machine[id]).is_none());
    let new: Vec<_> = unpinned.filter_map(|id| pin(machine, id)).collect();
    // They come from this machine's transitions, so they do not go beside a library that others may share.
    if let Some(own) = sources.files.first().filter(|_| !new.is_empty()) {
        let path = pins::path(&own.path);
        let mut pins = PinFile::read(path.clone())?;
        pins.tools.extend(new);
        files.push((path, pins.text()));
    }
    let changed =
        sources.files.into_iter().zip(&machine.sources.files).filter(|(new, old)| new.text != old.text);
    files.extend(changed.map(|(file, _)| (file.path.into(), file.text)));
    Ok(files)
}

/// A `vsm.toml` without the error code that an import used to call a rejection. `None` if it has no such line.
pub fn upgrade_bindings(text: &str) -> Option<String> {
    let [old, new] = REJECTED;
    let line = |line: &str| if line.trim_end() == old { line.replace(old, new) } else { line.to_owned() };
    Some(text.split_inclusive('\n').map(line).collect::<String>()).filter(|upgraded| upgraded != text)
}

/// Each declaration and argument that goes, with what takes its place.
fn removals(machine: &Machine) -> Result<Vec<(Span, String)>, ImportError> {
    let symbols: Vec<_> = machine.sources.files.iter().map(|file| outline::symbols(&file.text)).collect();
    let declaration = |name: Span| {
        let is_it = |symbol: &&Symbol| symbol.span.start == name.start;
        Some(Span { file: name.file, ..symbols.get(name.file as usize)?.iter().find(is_it)?.whole })
    };
    let mut removals = Vec::new();
    for ty in machine.types.iter().filter(|ty| matches!(ty, Type::Struct(_))) {
        let Some(old) = whole::old_struct(ty) else { continue };
        if old.refinement.is_some() || old.fields.iter().any(|field| !matches!(field.ty.base(), Type::Json)) {
            return Err(ImportError::NarrowedResult(old.name.clone()));
        }
        let alias = (old.name != tool_result::NAME).then(|| format!("type {} = ToolResult;", old.name));
        removals.extend(declaration(old.span).map(|span| (span, alias.unwrap_or_default())));
    }

    let is_gathered = |field: &Field| GATHERED.contains(&field.json_name.as_str());
    let effects = machine.effects.iter().flat_map(|effect| &effect.parameters);
    let parameters = machine.transitions.iter().flat_map(|transition| &transition.parameters).chain(effects);
    let fields =
        parameters.map(|it| &it.field).chain(machine.queries.iter().flat_map(|query| &query.parameters));
    let mut spans: Vec<_> =
        fields.filter(|it| is_gathered(it)).filter_map(|it| declaration(it.span)).collect();
    let mut of_call = |fields: Vec<&Field>, arguments: &[Expr]| {
        spans.extend(
            fields.into_iter().zip(arguments).filter(|(it, _)| is_gathered(it)).map(|(_, it)| it.span),
        );
    };
    machine.walk_statements(&mut |stmt| {
        if let StmtKind::Run { effect, arguments, .. } = &stmt.kind {
            of_call(machine[*effect].parameters.iter().map(|it| &it.field).collect(), arguments);
        }
    });
    machine.walk_expressions(&mut |expr| {
        if let ExprKind::Query(query, arguments) = &expr.kind {
            of_call(machine[*query].parameters.iter().collect(), arguments);
        }
    });
    removals.extend(spans.into_iter().map(|span| (span, String::new())));
    removals.sort();
    removals.dedup();
    Ok(removals)
}

/// `removals` are in order of position.
fn rewritten<'r>(old: &str, removals: impl Iterator<Item = &'r (Span, String)>) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for (span, replacement) in removals {
        let Range { start, end } = with_doc_and_comma(old, *span);
        text += old.get(done..start).unwrap_or_default();
        text += replacement;
        done = end;
        if old.get(end..).is_some_and(|rest| rest.starts_with(')')) {
            text.truncate(text.trim_end_matches([',', ' ']).len());
        }
    }
    text += old.get(done..).unwrap_or_default();

    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let is_mark = |index: usize, doc: &str| {
        let is_last = lines.get(index + 1).is_none_or(|next| doc_line(next).is_none());
        old_form::keywords(doc).is_some() || is_last && doc.starts_with(TITLE)
    };
    let kept = lines
        .iter()
        .enumerate()
        .filter(|(index, line)| !doc_line(line).is_some_and(|doc| is_mark(*index, doc)));
    let text: String = kept.map(|(_, line)| *line).collect();
    // A file that was laid out by hand stays so.
    let was_laid_out = text != old && vsm_dsl::format(old).is_ok_and(|laid_out| laid_out == old);
    was_laid_out.then(|| vsm_dsl::format(&text).ok()).flatten().unwrap_or(text)
}

fn with_doc_and_comma(text: &str, span: Span) -> Range<usize> {
    let (mut start, end) = (span.start as usize, span.end as usize);
    loop {
        let before = text.get(..start).unwrap_or_default().trim_end();
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        if doc_line(&before[line_start..]).is_none() {
            break;
        }
        start = line_start;
    }
    let after = text.get(end..).unwrap_or_default();
    let after = after.trim_start().strip_prefix(',').unwrap_or(after);
    let rest = after.trim_start_matches(' ').strip_prefix('\n').filter(|_| text[..start].ends_with('\n'));
    start..text.len() - rest.unwrap_or(after).len()
}

/// The definition that the old gate showed, if the upgraded transition cannot show it alone.
fn pin(machine: &Machine, id: TransitionId) -> Option<Pin> {
    let transition = &machine[id];
    let mut input = parameters_schema(machine, id, None, Acting::As(None), &[]);
    let has_keywords = restore(&mut input);
    if !has_keywords && !old_form::is_marked(transition) {
        return None;
    }
    let fields = || transition.parameters.iter().map(|parameter| &parameter.field);
    let spelling = |name: &str| unescaped(name, &PARAMETERS).unwrap_or(name).to_owned();
    input.insert("additionalProperties".to_owned(), fields().any(|field| field.json_name == OTHERS).into());
    if let Some(Value::Object(properties)) = input.get_mut("properties") {
        *properties =
            std::mem::take(properties).into_iter().map(|(name, it)| (spelling(&name), it)).collect();
        // The pin must name an argument that the author took away, or it would pass as one of the others.
        for field in vsm_engine::host::parameters(machine, &transition.name).unwrap_or_default() {
            properties.entry(&field.json_name).or_insert_with(|| JsonObject::new().into());
        }
        properties.retain(|name, _| !GATHERED.contains(&name.as_str()));
    }
    for name in input.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *name = spelling(name.as_str().unwrap_or_default()).into();
    }
    let tool = unescaped(&transition.json_name, &TRANSITIONS);
    let mut definition = Tool::new_with_raw(tool.unwrap_or(&transition.json_name).to_owned(), None, input);
    definition.title = old_form::title(transition).map(str::to_owned);
    let respelt = fields()
        .filter_map(|it| Some((unescaped(&it.json_name, &PARAMETERS)?.to_owned(), it.json_name.clone())));
    Some(Pin {
        name: transition.name.clone(),
        output: None,
        transition: tool.map(|_| transition.json_name.clone()),
        parameters: respelt.collect(),
        place: Place::default(),
        reconstructed: true,
        definition,
    })
}

/// Moves the keywords in descriptions into the schema, and takes out the bounds that the import made up.
/// Gives whether there were any keywords.
fn restore(schema: &mut JsonObject) -> bool {
    schema.retain(|keyword, value| match keyword.as_str() {
        "minLength" | "minItems" => *value != 0,
        "maxLength" => *value != LONGEST_TEXT,
        "maxItems" => *value != MOST_ITEMS,
        "minimum" | "maximum" => value.as_f64().is_some_and(|size| size.abs() < LARGEST_NUMBER),
        _ => true,
    });
    let mut has_keywords = false;
    for (keyword, value) in schema {
        let parts = match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().collect(),
            ("items", items) => vec![items],
            _ => Vec::new(),
        };
        for part in parts.into_iter().filter_map(Value::as_object_mut) {
            let mut keywords = take_keywords(part);
            has_keywords |= !keywords.is_empty();
            if keywords.take_member("nullable").is_none() && keyword == "properties" {
                drop_null(part);
            }
            has_keywords |= restore(part);
            add(part, keywords);
        }
    }
    has_keywords
}

fn take_keywords(schema: &mut JsonObject) -> JsonObject {
    let (mut prose, mut keywords) = (Vec::new(), JsonObject::new());
    let decimals = format!("At most {DECIMALS} decimals.");
    for line in schema.get("description").and_then(Value::as_str).unwrap_or_default().lines() {
        match old_form::keywords(line) {
            Some(given) => keywords.extend(given),
            None if line == decimals => {}
            None => prose.push(line),
        }
    }
    match prose.join("\n") {
        prose if prose.is_empty() => schema.take_member("description"),
        prose => schema.insert("description".to_owned(), prose.into()),
    };
    keywords
}

fn add(schema: &mut JsonObject, keywords: JsonObject) {
    for (keyword, given) in keywords {
        match (schema.get_mut(&keyword), given) {
            (None, given) => drop(schema.insert(keyword, given)),
            (Some(Value::Object(items)), Value::Object(given)) if keyword == "items" => add(items, given),
            _ => {}
        }
    }
}
