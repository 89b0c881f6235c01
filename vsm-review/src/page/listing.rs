//! The source, in which each declaration has an anchor and each name leads to its declaration.

use std::collections::HashMap;

use maud::{Markup, html};
use vsm_core::model::{Item, TokenKind};
use vsm_core::{Machine, Span};

use super::lines;
use crate::wording::quoting::{key_of, pieces};

const KEYWORDS: &str = "after any assert by catch confirm const effect else enum establish false final fn for goto if in \
    invariant is let machine match matching mut needs prop query reachable reply require revoke role run self spends \
    start state struct test then transition true type use var where";

pub fn listing(machine: &Machine) -> Markup {
    let items = &machine.syntax.items;
    // A name may be declared in several namespaces, and then it is not known here which is meant.
    let mut declared: HashMap<&str, Option<&Item>> = HashMap::new();
    for item in
        items.iter().filter(|item| !matches!(item.kind, "transition" | "invariant" | "reachable" | "machine"))
    {
        declared.entry(&item.name).and_modify(|known| *known = None).or_insert(Some(item));
    }
    let files = machine.sources.files.iter().enumerate().map(|(file, source)| {
        let (mut parts, mut end) = (Vec::new(), 0);
        let between = |start, end| highlighted(machine, Span { file: file as u32, start, end }, &declared);
        for item in items.iter().filter(|item| item.span.file as usize == file) {
            parts.push(between(end, item.span.start));
            parts.push(html! { span.item id=(key_of(item)) { (between(item.span.start, item.span.end)) } });
            end = item.span.end;
        }
        parts.push(between(end, source.text.len() as u32));
        // The folders are left out, so that the page is the same wherever it is made.
        let name = source.path.rsplit(['/', '\\']).next().unwrap_or_default();
        html! { h3 { (lines(name)) } pre { @for part in parts { (part) } } }
    });
    html! { @for file in files { (file) } }
}

fn highlighted(machine: &Machine, span: Span, declared: &HashMap<&str, Option<&Item>>) -> Markup {
    html! {
        @for (kind, text) in pieces(machine, span) {
            @let shown = lines(text);
            @match (kind, declared.get(text)) {
                (Some(TokenKind::Code), Some(Some(item))) => a href={"#" (key_of(item))} { (shown) },
                (Some(TokenKind::Code), _) if KEYWORDS.split(' ').any(|keyword| keyword == text) => b { (shown) },
                (Some(TokenKind::String), _) => span.text { (shown) },
                (Some(TokenKind::DocComment | TokenKind::Comment), _) => span.faint { (shown) },
                _ => (shown),
            }
        }
    }
}
