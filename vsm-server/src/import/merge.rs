//! Brings a server's changes into a library that its author may have edited.
//!
//! There are three texts: what an import wrote for the old tools, what it writes for the new ones, and the file.
//! Where the first two differ, the file takes the change, unless the author has changed the same thing.

use std::collections::HashSet;
use std::ops::Range;

use vsm_core::Span;
use vsm_dsl::outline::{self, Kind, Symbol};

pub(super) struct Merged {
    pub text: String,
    /// Each declaration or part, such as `pay.amount`, that the server changed and the author's version of which stays.
    pub kept: Vec<String>,
}

struct Declaration<'t> {
    name: String,
    kind: Kind,
    text: &'t str,
    whole: Range<usize>,
    /// Where the keyword, and the name, begin.
    keyword: usize,
    name_start: usize,
    /// Its parameters, fields or variants.
    parts: Vec<Declaration<'t>>,
}

/// `is_used` says whether the machine's other files mention a name.
pub(super) fn merge(old: &str, new: &str, file: &str, is_used: impl Fn(&str) -> bool) -> Merged {
    let [old, new, own] = [old, new, file].map(declarations);
    let edited = edited_types(&old, &own);
    let (mut text, mut done, mut kept) = (String::new(), 0, Vec::new());
    for own in &own {
        let (Some(old), new) = (named(&old, &own.name), named(&new, &own.name)) else { continue };
        let (start, replacement) = match new {
            None if own.is_call() => (start_of_comments(file, own.whole.start), String::new()),
            Some(new) if !old.is_same(new) => {
                (own.whole.start, own.updated(file, (old, new), &edited, &mut kept))
            }
            _ => continue,
        };
        text += file.get(done..start).unwrap_or_default();
        text += &replacement;
        done = own.whole.end;
    }
    text += file.get(done..).unwrap_or_default();

    let mut missing: Vec<_> = new.iter().filter(|it| named(&own, &it.name).is_none()).collect();
    while let Some(position) = missing.iter().position(|it| match it.is_call() {
        // One that was there before and is missing now, the author has deleted or moved.
        true => named(&old, &it.name).is_none(),
        false => words(&text).any(|word| word == it.name),
    }) {
        text = format!("{}\n\n{}\n", text.trim_end(), missing.remove(position).text);
    }
    let is_moved =
        |it: &&Declaration<'_>| it.is_call() && named(&old, &it.name).is_some_and(|old| !old.is_same(it));
    kept.extend(missing.into_iter().filter(is_moved).map(|it| it.name.clone()));

    // A type comes after those that it needs, so from the end each is judged after its users.
    for unused in old.iter().rev().filter(|it| !it.is_call() && named(&new, &it.name).is_none()) {
        if words(&text).filter(|word| *word == unused.name).count() == 1 && !is_used(&unused.name) {
            let place = named(&declarations(&text), &unused.name).map(|it| it.whole.clone());
            place
                .into_iter()
                .for_each(|it| text.replace_range(start_of_comments(&text, it.start)..it.end, ""));
        }
    }
    Merged { text, kept }
}

impl Declaration<'_> {
    fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Query | Kind::Effect)
    }

    fn is_same(&self, other: &Declaration<'_>) -> bool {
        let bare =
            |text: &str| text.split_whitespace().collect::<String>().replace(",)", ")").replace(",}", "}");
        bare(self.text) == bare(other.text)
    }

    /// Whether it is as the import wrote it, and so is every type that it names.
    fn is_untouched(&self, old: &Declaration<'_>, edited: &HashSet<&str>) -> bool {
        self.is_same(old) && !words(self.text).any(|word| edited.contains(word))
    }

    fn updated(
        &self,
        file: &str,
        (old, new): (&Declaration<'_>, &Declaration<'_>),
        edited: &HashSet<&str>,
        kept: &mut Vec<String>,
    ) -> String {
        // An effect stays one, since nothing but the server's word says that it no longer acts.
        if self.is_untouched(old, edited) && (self.kind != Kind::Effect || new.kind == Kind::Effect) {
            return new.text.to_owned();
        }
        let slice = |range: Range<usize>| file.get(range).unwrap_or_default();
        let bracket = slice(self.name_start..self.whole.end).find(['(', '{']);
        let Some(bracket) = bracket.filter(|_| self.kind == new.kind || self.is_call()) else {
            kept.push(self.name.clone());
            return self.text.to_owned();
        };
        let list_start = self.name_start + bracket + 1;
        let (mut parts, mut done) = (Vec::new(), list_start);
        for own in &self.parts {
            let comments = after_comma(slice(done..own.whole.start));
            done = own.whole.end;
            let text = match (named(&old.parts, &own.name), named(&new.parts, &own.name)) {
                (Some(_), None) => continue,
                (Some(old), Some(new)) if old.is_same(new) => own.text,
                (Some(old), Some(new)) if own.is_untouched(old, edited) => new.text,
                (Some(_), Some(_)) => {
                    kept.push(format!("{}.{}", self.name, own.name));
                    own.text
                }
                (None, _) => own.text,
            };
            parts.push(format!("{comments}{text},"));
        }
        let is_new =
            |it: &&Declaration<'_>| named(&old.parts, &it.name).or(named(&self.parts, &it.name)).is_none();
        // A new part stands as the last one does: beside it, or below it with the same indent.
        let before_last = slice(list_start..self.parts.last().map_or(list_start, |it| it.whole.start));
        let gap = before_last.get(before_last.trim_end().len()..).unwrap_or_default();
        let gap = gap.rfind('\n').map_or(" ", |end| &gap[end..]);
        let added: Vec<_> = new.parts.iter().filter(is_new).map(|it| format!("{gap}{},", it.text)).collect();
        // An enum that the author has cut down lists what they allow.
        if self.kind == Kind::Enum && !added.is_empty() {
            kept.push(self.name.clone());
        } else {
            parts.extend(added);
        }
        let keyword = if new.kind == Kind::Effect { "effect " } else { slice(self.keyword..self.name_start) };
        let (before, name) = (slice(self.whole.start..self.keyword), slice(self.name_start..list_start));
        format!("{before}{keyword}{name}{}{}", parts.concat(), after_comma(slice(done..self.whole.end)))
    }
}

/// The types that the author has changed, and those that hold one.
fn edited_types<'d>(old: &[Declaration<'_>], own: &'d [Declaration<'_>]) -> HashSet<&'d str> {
    let mut edited = HashSet::new();
    // The bounds at the top are no part of any tool's definition, so a change to them holds nothing back.
    let types = || own.iter().filter(|it| matches!(it.kind, Kind::Struct | Kind::Enum));
    while let Some(found) = types().find(|it| {
        !edited.contains(it.name.as_str())
            && named(old, &it.name).is_some_and(|old| !it.is_untouched(old, &edited))
    }) {
        edited.insert(found.name.as_str());
    }
    edited
}

fn declarations(text: &str) -> Vec<Declaration<'_>> {
    let symbols = outline::symbols(text);
    let range = |span: Span| span.start as usize..span.end as usize;
    let read = |symbol: &Symbol, parts| Declaration {
        name: symbol.name.clone(),
        kind: symbol.kind,
        text: text.get(range(symbol.whole)).unwrap_or_default(),
        whole: range(symbol.whole),
        keyword: symbol.header.start as usize,
        name_start: symbol.span.start as usize,
        parts,
    };
    let parts = |owner| {
        let own = symbols.iter().filter(|it| it.owner == Some(owner) && it.kind != Kind::Local);
        own.map(|part| read(part, Vec::new())).collect()
    };
    let items = symbols.iter().enumerate().filter(|(_, symbol)| symbol.owner.is_none());
    items.map(|(position, symbol)| read(symbol, parts(position))).collect()
}

fn named<'d, 't>(all: &'d [Declaration<'t>], name: &str) -> Option<&'d Declaration<'t>> {
    all.iter().find(|it| it.name == name)
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    code.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_'))
}

fn after_comma(text: &str) -> &str {
    text.trim_start().strip_prefix(',').unwrap_or(text)
}

/// Where the lines of comment that stand right above `start` begin.
fn start_of_comments(text: &str, start: usize) -> usize {
    let above = text.get(..start).unwrap_or_default().split_inclusive('\n').rev();
    start - above.take_while(|line| line.trim_start().starts_with("//")).map(str::len).sum::<usize>()
}
