//! Documentation comments.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::Machine;
use vsm_core::graph::StateGraph;
use vsm_core::model::Transition;
use vsm_core::show::{alternatives, visible};
use vsm_core::time::format_duration;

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
    let line = |line: &str| {
        // A block of code begins with a fence or with a run of spaces.
        let words = line.split_whitespace().collect::<Vec<_>>().join(" ");
        let unfenced = visible(&words).replace("```", r"\`\`\`").replace("~~~", r"\~\~\~");
        let is_balanced = unfenced.matches('`').count().is_multiple_of(2)
            && !unfenced.contains(r"\`")
            && !unfenced.contains("``");
        let spans = unfenced.split('`').enumerate().map(|(position, span)| {
            if is_balanced && position % 2 == 1 { span.to_owned() } else { span.replace('<', "&lt;") }
        });
        spans.collect::<Vec<_>>().join("`")
    };
    written.trim().lines().map(line).collect::<Vec<_>>().join("\n")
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
        let written = "Use `List<T, 2>`, not <script>.\n\n    panic!()\n> ```\n-     x";
        assert_eq!(inert(written), "Use `List<T, 2>`, not &lt;script>.\n\npanic!()\n> \\`\\`\\`\n- x");
        assert_eq!(code("a`b"), "`` a`b ``");
    }
}
