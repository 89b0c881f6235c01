//! The review page: one HTML file that needs no network.

mod contracts;
mod data;
mod explorer;
mod glance;
mod listing;
mod powers;
mod rules;
mod signs;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use vsm_core::model::PropertyKind;
use vsm_core::show::visible;
use vsm_core::{Json, Machine, Span};

use crate::diagram;
use crate::subject::Subject;
use crate::wording::quoting::{is_in_name, key, quote};
use crate::wording::{self, Detail, Line, counted};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// A tool as the server lists it.
pub struct Tool {
    pub name: String,
    pub description: String,
    pub input_schema: Json,
}

impl Subject<'_> {
    /// `detail` is for what a click on the graph shows. `tools` is what an agent is offered, or why the machine cannot be served.
    pub fn page(&self, detail: Detail, tools: Result<&[Tool], &str>) -> String {
        let name = &self.machine.name;
        let machine = self.machine;
        let sections = [
            ("rules", "Tools and their rules", "Rules", rules::table(machine)),
            ("agent", "What the agent can and cannot do", "Agent", self.powers()),
            ("effects", "Effects on the world", "Effects", self.effects()),
            ("properties", "Properties", "Properties", self.verdicts()),
            ("tools", "The tools, as the agent sees them", "Tools", tool_list(tools)),
            ("data", "Data and types", "Data", self.data()),
            ("source", "Source", "Source", listing::listing(machine)),
        ];
        let sections: Vec<_> = sections.into_iter().filter(|(.., content)| !content.0.is_empty()).collect();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (name) ": review" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(diagram::STYLE)) (PreEscaped(STYLE)) }
                }
                body {
                    main {
                        div.opening {
                            header {
                                h1 { (name) " " (badge(self.verdict())) }
                                @if let Some(doc) = wording::doc(&machine.doc) { p.lead { (prose(&doc)) } }
                                (self.standing())
                                (glance::at_a_glance(machine))
                                nav { @for (id, _, short, _) in &sections { a href={"#" (id)} { (short) } } }
                            }
                            section #graph aria-label="The workflow" { (self.explorer(detail)) }
                        }
                        @for (id, title, _, content) in &sections {
                            details.section id=(id) open[*id == "rules"] { summary { h2 { (title) } } (content) }
                            (PreEscaped("\n"))
                        }
                    }
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        };
        page.into_string() + "\n"
    }

    fn standing(&self) -> Markup {
        let all = counted(self.machine.properties.len(), "property", "properties");
        let problems = self.all_problems();
        let states_rules = self.machine.properties.iter().any(|each| each.kind != PropertyKind::Range);
        let extent = match (self.machine.has_open_collections, self.machine.has_shared_variables()) {
            (true, true) => " and any number of keys and workflows",
            (true, false) => " and any number of keys",
            (false, true) => " and any number of workflows",
            (false, false) => "",
        };
        html! {
            p {
                @match self.verdict() {
                    "proved" if !states_rules => { "It states no rule of its own. All that is proved is that values fit their types." }
                    "proved" => { "Proved for runs of any length" (extent) ", whatever the agent does: " (all) "." }
                    "refuted" => { "A property is false, so this machine cannot be served." }
                    "unknown" => { "A property is neither proved nor refuted. A step that would break it is still stopped." }
                    "invalid" => { "Its graph has errors, so nothing is proved and it cannot be served." }
                    _ => { "No proof was attempted." }
                }
            }
            @if self.failures().next().is_some() || !problems.is_empty() {
                ul.problems {
                    @for each in self.failures() {
                        li {
                            (badge(each.finding.verdict().as_str())) " " a href={"#property-" (each.property.index())} { (self.title(each.property)) }
                            @if let Some(purpose) = wording::purpose(self.machine, each.property) { " " span.faint { (prose(&purpose)) } }
                        }
                    }
                    @for problem in &problems {
                        li { (badge(if problem.is_error { "error" } else { "warning" })) " " (prose(&problem.message)) }
                    }
                }
            }
        }
    }
}

fn tool_list(tools: Result<&[Tool], &str>) -> Markup {
    html! {
        @match tools {
            Err(reason) => p { "This machine cannot be served: " (prose(reason)) },
            Ok(tools) => @for tool in tools {
                details.tool {
                    summary { code { (visible(&tool.name)) } span.faint { (lines(&tool.description)) } }
                    pre { (lines(&format!("{:#}", tool.input_schema))) }
                }
            },
        }
    }
}

fn badge(verdict: &str) -> Markup {
    html! { span class={"badge " (verdict)} { (verdict) } }
}

/// A name that leads to its declaration.
fn link(keyword: &str, name: &str) -> Markup {
    html! { a.name href={"#" (key(keyword, name))} { (name) } }
}

fn aside(doc: &Option<String>) -> Markup {
    html! { @if let Some(doc) = wording::doc(doc) { " " span.faint { (prose(&doc)) } } }
}

/// A message, with what it has in backticks as code.
fn prose(message: &str) -> Markup {
    html! {
        @for (index, part) in lines(message).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// Text of several lines, in which nothing else is unseen.
fn lines(text: &str) -> String {
    text.replace('\t', "    ").split('\n').map(visible).collect::<Vec<_>>().join("\n")
}

fn condition(machine: &Machine, span: Span) -> Markup {
    html! { code { (linked(machine, &quote(machine, span))) } }
}

/// A condition in which functions and queries lead to their declarations, since it means little without them.
fn linked(machine: &Machine, text: &str) -> Markup {
    let mut end = 0;
    let parts = text.split_inclusive(|c| !is_in_name(c)).map(|part| {
        let before = &text[..end];
        end += part.len();
        // An effect may share a query's name, and a method a function's.
        let called = part.strip_suffix('(').filter(|_| !before.ends_with('.') && before != "runs ");
        let link = |keyword, name| html! { a href={"#" (key(keyword, name))} { (name) } "(" };
        match called {
            Some(name) if machine.functions.iter().any(|each| each.name == name) => link("fn", name),
            Some(name) if machine.queries.iter().any(|each| each.name == name) => link("query", name),
            _ => html! { (part) },
        }
    });
    html! { @for part in parts { (part) } }
}

fn outline(machine: &Machine, lines: &[Line]) -> Markup {
    html! {
        @if !lines.is_empty() {
            ul.outline { @for line in lines { li class=(line.tone.class()) style={"margin-left:" (2 * line.depth) "ch"} { (linked(machine, &line.text)) } } }
        }
    }
}
