//! The source, in which each declaration has an anchor and each name leads to its declaration.

use std::collections::HashMap;

use maud::{Markup, html};
use vsm_core::model::{Item, TokenKind};
use vsm_core::{Machine, Span};

use super::lines;
use crate::wording::quoting::{key, key_of, pieces};

const KEYWORDS: &str = "after any as assert by catch confirm const effect else enum establish except false final fn for goto if in \
    invariant is let machine match matching mut needs offer on prop query reachable reply require revoke role rule run self spends \
    start state struct test then transition true type use var where";

pub fn listing(machine: &Machine) -> Markup {
    let items = &machine.syntax.items;
    // A name may be declared in several namespaces, and then it is not known here which is meant.
    let mut declared: HashMap<&str, Option<&Item>> = HashMap::new();
    for item in items.iter().filter(|item| {
        !matches!(
            item.kind,
            "transition" | "invariant" | "reachable" | "always_reachable" | "eventually" | "machine"
        )
    }) {
        declared.entry(&item.name).and_modify(|known| *known = None).or_insert(Some(item));
    }
    let files = machine.sources.files.iter().enumerate().map(|(file, source)| {
        let (mut parts, mut end) = (Vec::new(), 0);
        let between = |start, end| highlighted(machine, Span { file: file as u32, start, end }, &declared);
        // A file with several names has several items in one place, and so has a query or effect that is offered.
        for namesakes in items.chunk_by(|a, b| a.span == b.span).filter(|it| it[0].span.file as usize == file)
        {
            let (item, others) = (&namesakes[0], namesakes[1..].iter().map(key_of));
            let offered = machine
                .transitions
                .iter()
                .filter(|it| it.offers.is_some_and(|call| item.span.contains(call.span(machine))));
            let anchors = others.chain(offered.map(|it| key("transition", &it.name)));
            parts.push(between(end, item.span.start));
            parts.push(html! {
                span.item id=(key_of(item)) {
                    @for anchor in anchors { span id=(anchor) {} }
                    (between(item.span.start, item.span.end))
                }
            });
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
