//! The source, in which each declaration has an anchor and each name leads to its declaration.

use std::collections::HashMap;

use maud::{Markup, html};
use vsm_core::Machine;

use super::lines;
use crate::wording::source::{Item, Kind, items, tokens};

const KEYWORDS: &str = "after any assert by catch confirm const effect else enum establish false final fn for goto if in \
    invariant is let machine match matching mut needs prop query reachable reply require revoke role run self spends \
    start state struct test then transition true type use var where";

pub fn listing(machine: &Machine) -> Markup {
    let items = items(machine);
    // A name may be declared in several namespaces, and then it is not known here which is meant.
    let mut declared: HashMap<&str, Option<&Item<'_>>> = HashMap::new();
    for item in items
        .iter()
        .filter(|item| !matches!(item.keyword, "transition" | "invariant" | "reachable" | "machine"))
    {
        declared.entry(item.name).and_modify(|known| *known = None).or_insert(Some(item));
    }
    let files = machine.sources.files.iter().enumerate().map(|(file, source)| {
        let (mut parts, mut end) = (Vec::new(), 0);
        for item in items.iter().filter(|item| item.span.file as usize == file) {
            parts.push(highlighted(&source.text[end..item.span.start as usize], &declared));
            parts.push(html! { span.item id=(item.key()) { (highlighted(item.text, &declared)) } });
            end = item.span.end as usize;
        }
        parts.push(highlighted(&source.text[end..], &declared));
        // The folders are left out, so that the page is the same wherever it is made.
        let name = source.path.rsplit(['/', '\\']).next().unwrap_or_default();
        html! { h3 { (lines(name)) } pre { @for part in parts { (part) } } }
    });
    html! { @for file in files { (file) } }
}

fn highlighted(text: &str, declared: &HashMap<&str, Option<&Item<'_>>>) -> Markup {
    html! {
        @for token in tokens(text) {
            @let shown = lines(token.text);
            @match (token.kind, declared.get(token.text)) {
                (Kind::Word, Some(Some(item))) => a href={"#" (item.key())} { (shown) },
                (Kind::Word, _) if KEYWORDS.split(' ').any(|keyword| keyword == token.text) => b { (shown) },
                (Kind::Text, _) => span.text { (shown) },
                (Kind::Doc | Kind::Comment, _) => span.faint { (shown) },
                _ => (shown),
            }
        }
    }
}
