//! The graph, and below it a panel that shows a part of it in full, or steps through a run.

use maud::{Markup, html};

use super::{outline, prose};
use crate::arrows::{Arrow, arrow_of, arrows};
use crate::run::Run;
use crate::subject::Subject;
use crate::wording::Detail;
use crate::wording::quoting::key;

/// Of a longer run, the page has only the end.
const MOST_STEPS: usize = 500;
/// A step lists no more of the other instances.
const MOST_INSTANCES: usize = 12;

impl Subject<'_> {
    pub(super) fn explorer(&self, detail: Detail) -> Markup {
        let (runs, arrows) = (self.runs(), arrows(self.machine));
        html! {
            div.explorer {
                div {
                    div.toolbar {
                        span.legend.by-agent { "the agent's step" }
                        span.legend.by-other { "someone else's" }
                        span.legend.by-nobody { "a timer" }
                        span.faint { "A double border ends the workflow." }
                        span.zoom {
                            button data-zoom="0.8" aria-label="Zoom out" { "−" }
                            button data-zoom="1.25" aria-label="Zoom in" { "+" }
                        }
                    }
                    div #canvas tabindex="0" role="region" aria-label="The graph" {
                        @match self.overview(None).picture(false) {
                            Ok(picture) => (picture),
                            Err(error) => p { "Nothing is drawn here: " (error) ". Graphviz can draw it from " code { "--format dot" } "." },
                        }
                    }
                }
                div #panel {
                    div #stepper hidden[runs.is_empty()] {
                        select #runs aria-label="A run to step through" {
                            option value="" { "Step through a run…" }
                            @for (id, run) in &runs { option value=(id) selected[id == "run-given"] { (run.title) } }
                        }
                        div #controls hidden {
                            button #previous { "Back" } button #next { "Next" } span #position aria-live="polite" {}
                        }
                        @for (id, run) in &runs { (self.steps(id, run, &arrows)) }
                    }
                    div #inspector tabindex="0" role="region" aria-label="Details" aria-live="polite" {
                        p.faint { "Click a state or a step to see what it does, and its source." }
                    }
                    @for (index, edge) in self.states(detail).edges.iter().enumerate() {
                        template id={"arrow-" (index)} { (outline(self.machine, &edge.lines)) }
                    }
                }
            }
        }
    }

    /// Each with its id in the page.
    fn runs(&self) -> Vec<(String, Run)> {
        let given = self.run.clone().map(|run| ("run-given".to_owned(), run));
        let findings = self.properties().into_iter().filter_map(|(id, finding)| {
            let trace = finding?.trace()?;
            let verb = if trace.fault().is_some() { "breaks" } else { "meets" };
            let title = format!("A run that {verb} {}", self.title(id));
            Some((format!("run-{}", id.index()), Run::of_trace(title, self.machine, trace)))
        });
        let warnings = self.report.iter().flat_map(|report| &report.warnings).enumerate();
        let warnings = warnings.filter_map(|(index, warning)| {
            let title = format!("A run that gets stuck in {}", self.machine.sources.text(warning.span));
            Some((
                format!("run-warning-{index}"),
                Run::of_trace(title, self.machine, warning.trace.as_ref()?),
            ))
        });
        given.into_iter().chain(findings).chain(warnings).collect()
    }

    fn shared_json_names(&self) -> Vec<&str> {
        let shared = self.machine.variables.iter().filter(|variable| variable.is_shared);
        shared.map(|variable| variable.field.json_name.as_str()).collect()
    }

    fn steps(&self, id: &str, run: &Run, arrows: &[Arrow]) -> Markup {
        let (first, shared) = (run.steps.len().saturating_sub(MOST_STEPS), self.shared_json_names());
        html! {
            ol.steps id=(id) start=(first + 1) hidden {
                @for (index, step) in run.steps.iter().enumerate().skip(first) {
                    li class=(if step.outcome == "ok" { "ok" } else { "mishap" }) data-arrow=[arrow_of(self.machine, arrows, step)]
                        data-call=[step.call.as_deref().and_then(|call| self.machine.transition_named(call)).map(|id| key("transition", &self.machine[id].name))]
                        data-state=[step.to.as_ref().map(|state| key("state", state))] {
                        button { (step.heading) }
                        div { (particulars(run, index, &shared)) }
                    }
                }
            }
        }
    }
}

fn particulars(run: &Run, index: usize, shared: &[&str]) -> Markup {
    let (step, earlier) = (&run.steps[index], &run.steps[..index]);
    let own = earlier.iter().rfind(|before| before.instance == step.instance);
    let is_new = |entry: &(String, String)| {
        let before = if shared.contains(&entry.0.as_str()) { earlier.last() } else { own };
        before.is_none_or(|before| !before.data.contains(entry))
    };
    let mut others = run.states_after(index);
    others.retain(|name, _| *name != step.instance.as_deref());
    html! {
        @for purpose in &step.purposes { p.purpose { "“" (prose(purpose)) "”" } }
        @if step.outcome != "ok" {
            p.why { (step.outcome) @if let Some(message) = &step.message { ": " (prose(message)) } }
        }
        @if let Some(state) = &step.to {
            p { (if step.outcome == "fault" { "It would end in " } else { "Now in " }) strong { (state) } }
        }
        @for (name, state) in others.iter().take(MOST_INSTANCES) {
            p.faint { @if let Some(name) = name { "Instance " (name) } @else { "Another instance" } " is in " (state) }
        }
        dl {
            @for entry @ (name, value) in &step.data {
                dt { (name) @if shared.contains(&name.as_str()) { " (shared)" } }
                dd.changed[is_new(entry)] { (value) }
            }
        }
        @for answer in &step.answers { p.faint { (answer) } }
    }
}
