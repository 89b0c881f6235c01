//! Documentation comments.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::Machine;
use vsm_core::graph::StateGraph;
use vsm_core::model::Transition;
use vsm_core::show::{alternatives, visible};
use vsm_core::time::format_duration;
use vsm_core::types::Field;

/// Text that the generator wrote.
pub fn doc(text: impl AsRef<str>) -> TokenStream {
    let lines = spaced(text.as_ref());
    quote!(#(#[doc = #lines])*)
}

fn spaced(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| if line.is_empty() { String::new() } else { format!(" {line}") })
}

/// The author's text if there is any, and then `own`.
pub fn described(written: &Option<String>, own: impl AsRef<str>) -> TokenStream {
    match written {
        Some(written) => doc(format!("{}\n\n{}", inert(written), own.as_ref()).trim_end()),
        None => doc(own),
    }
}

/// A piece of the machine's text, as inline code.
pub fn code(text: impl ToString) -> String {
    let text = visible(&text.to_string());
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// The author's Markdown with nothing in it that rustdoc would run as a test or take for HTML.
fn inert(written: &str) -> String {
    // A block of code begins with a fence or with a run of spaces.
    let words = |line: &str| visible(&line.split_whitespace().collect::<Vec<_>>().join(" "));
    let text = written.trim().lines().map(words).collect::<Vec<_>>().join("\n");
    let text = text.replace("```", r"\`\`\`").replace("~~~", r"\~\~\~");
    // A backtick can also pair with one on another line, be cut off by a table's cell, or be part of a link.
    let are_spans_plain = text.lines().all(|line| line.matches('`').count().is_multiple_of(2))
        && ![r"\`", "``", "|", "](", "]:", "]["].iter().any(|mark| text.contains(mark));
    let spans = text.split('`').enumerate().map(|(position, span)| {
        if are_spans_plain && position % 2 == 1 { span.to_owned() } else { span.replace('<', "&lt;") }
    });
    spans.collect::<Vec<_>>().join("`")
}

/// A list to follow a paragraph, since a Rust type such as `i64` does not show the bounds.
pub fn parameters<'f>(fields: impl Iterator<Item = &'f Field>) -> String {
    let item = |field: &Field| {
        let declaration = code(format!("{}: {}", field.name, field.ty));
        match &field.doc {
            Some(written) => format!("\n- {declaration}. {}", inert(&written.replace('\n', " "))),
            None => format!("\n- {declaration}"),
        }
    };
    let list: String = fields.map(item).collect();
    if list.is_empty() { list } else { format!("\n{list}") }
}

/// Who takes a transition, or when.
pub fn trigger(machine: &Machine, transition: &Transition) -> String {
    match transition.after {
        Some(delay) => format!("after {}", format_duration(delay.into())),
        None => format!("by {}", alternatives(machine.role_names(&transition.roles).into_iter().map(code))),
    }
}

/// The machine's own description, and its graph as a table.
pub fn overview(machine: &Machine, is_proved: bool) -> TokenStream {
    let verdict = if is_proved {
        "Its properties were proved for every run when this code was generated."
    } else {
        "It is **not proved**. A step that would break a property is refused as a fault."
    };
    let mut text = format!("The machine {}. {verdict}\n\n", code(&machine.name));
    text += "| From | Call | To | Taken |\n|---|---|---|---|\n";
    for edge in StateGraph::new(machine).edges() {
        let (transition, to) = (&machine[edge.transition], &machine[edge.to]);
        let from = edge.from.map(|state| code(&machine[state].name)).unwrap_or_default();
        let (call, ending) = (code(&transition.name), if to.is_final { " (final)" } else { "" });
        text +=
            &format!("| {from} | {call} | {}{ending} | {} |\n", code(&to.name), trigger(machine, transition));
    }
    let text = machine.doc.as_deref().map_or(text.clone(), |written| format!("{}\n\n{text}", inert(written)));
    let lines = spaced(&text);
    quote!(#(#![doc = #lines])*)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_authors_text_is_neither_a_test_nor_html() {
        assert_eq!(inert("Use `List<T, 2>`, not <script>."), "Use `List<T, 2>`, not &lt;script>.");
        assert_eq!(inert("x\n\n    panic!()\n> ```\n-     x"), "x\n\npanic!()\n> \\`\\`\\`\n- x");
        for no_span in ["a ` b\n`<b>`", "| `a | <b>` |\n|-|-|", "[a](`)<b>`", r"\`<b>`"] {
            assert!(!inert(no_span).contains('<'), "{no_span}");
        }
        assert_eq!(code("a`b"), "`` a`b ``");
    }
}
