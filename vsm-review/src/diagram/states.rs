//! The state graph, with its problems and a run laid over it.

use vsm_core::Span;
use vsm_core::model::{PropertyId, PropertyKind, RoleId, StateId, TransitionId};
use vsm_prove::Verdict;

use super::{Actor, Diagram, Edge, Mark, Node, Shape, id_of};
use crate::arrows::{Arrow, Origin, arrow_of, arrows};
use crate::run::Run;
use crate::subject::{Problem, Subject};
use crate::wording::quoting::{key, quote};
use crate::wording::{self, Detail, Line, Tone, counted};

/// A longer list of problems or steps is cut short.
const MOST_LISTED: usize = 12;

impl Subject<'_> {
    /// The nodes are the states in order, then `start`, then any groups. The edges are the arrows in order.
    pub fn states(&self, detail: Detail) -> Diagram {
        let (machine, problems, arrows) = (self.machine, self.all_problems(), arrows(self.machine));
        let mut diagram = Diagram {
            name: machine.name.clone(),
            heading: self.heading(detail, &problems),
            nodes: machine.state_ids().map(|state| self.state(state, detail, &problems)).collect(),
            edges: Vec::new(),
            is_compact: false,
        };
        let start = diagram.nodes.len();
        diagram.nodes.push(Node {
            id: "start".to_owned(),
            item: None,
            shape: Shape::Start,
            lines: Vec::new(),
            mark: None,
        });
        for arrow in &arrows {
            let from = match &arrow.from {
                Origin::Start => start,
                Origin::State(state) => state.index(),
                Origin::Any => diagram.group("any", "any state", "that is not final"),
                Origin::Several(states) => {
                    let names: Vec<_> = states.iter().map(|&state| machine[state].name.as_str()).collect();
                    diagram.group(
                        &format!("from_{}", id_of(&machine[arrow.transition].name)),
                        "any of",
                        &names.join(", "),
                    )
                }
            };
            let mut edge = self.edge(arrow, from, detail, &problems);
            if diagram.nodes[from].mark == Some(Mark::Idle) {
                edge.mark = edge.mark.max(Some(Mark::Idle));
            }
            diagram.edges.push(edge);
        }
        if let Some(run) = &self.run {
            self.lay_over(run, &arrows, &mut diagram);
        }
        diagram
    }

    /// Only the names of the states and the steps, with who takes each step unless that is the agent. `current` is marked.
    pub fn overview(&self, current: Option<StateId>) -> Diagram {
        let mut diagram = Diagram { heading: Vec::new(), is_compact: true, ..self.states(Detail::Brief) };
        for (edge, arrow) in diagram.edges.iter_mut().zip(arrows(self.machine)) {
            edge.lines.retain(|line| matches!(line.tone, Tone::Alarm | Tone::Warning | Tone::Run));
            let transition = &self.machine[arrow.transition];
            let who =
                (edge.actor != Actor::Agent).then(|| format!(" {}", wording::who(self.machine, transition)));
            edge.lines
                .insert(0, Line::new(Tone::Who, format!("{}{}", transition.name, who.unwrap_or_default())));
        }
        if let Some(node) = current.map(|state| &mut diagram.nodes[state.index()]) {
            node.mark = Some(Mark::Visited);
            node.lines.push(Line::new(Tone::Run, "it is here"));
        }
        diagram
    }

    fn heading(&self, detail: Detail, problems: &[Problem]) -> Vec<Line> {
        let mut lines = vec![Line::new(Tone::Title, &self.machine.name)];
        lines.extend(wording::doc(&self.machine.doc).map(|doc| Line::new(Tone::Aside, doc)));
        let shared = wording::shared_variables(self.machine).join(", ");
        lines.extend(
            (!shared.is_empty())
                .then(|| Line::new(Tone::Plain, format!("shared by all instances: {shared}"))),
        );
        let mut faults: Vec<_> = (self.failures())
            .map(|each| {
                let verdict = each.finding.verdict();
                let tone = if verdict == Verdict::Refuted { Tone::Alarm } else { Tone::Warning };
                Line::new(tone, format!("{}: {}", verdict.as_str(), self.rule(each.property)))
            })
            .collect();
        faults.dedup();
        faults.extend(problems.iter().map(|problem| {
            let (tone, word) =
                if problem.is_error { (Tone::Alarm, "invalid") } else { (Tone::Warning, "warning") };
            Line::new(tone, format!("{word}: {}", problem.message.replace('`', "")))
        }));
        match self.verdict() {
            "proved" => {
                lines.push(Line::new(Tone::Plain, "proved: every property, and so each \"needs\" below"))
            }
            "unchecked" => lines.push(Line::new(Tone::Plain, "unchecked: no proof was attempted")),
            _ => {}
        }
        let invariants = self.proved_invariants().filter(|_| detail > Detail::Brief).map(|each| {
            let (when, condition) =
                (wording::occasion(self.machine, each), quote(self.machine, each.condition.span));
            Line::new(Tone::Plain, format!("proved {when}: {condition}"))
        });
        lines.extend(cut_short(invariants.collect()));
        lines.extend(cut_short(faults));
        lines
    }

    fn state(&self, id: StateId, detail: Detail, problems: &[Problem]) -> Node {
        let state = &self.machine[id];
        let mut lines = vec![Line::new(Tone::Title, &state.name)];
        if detail > Detail::Brief {
            lines.extend(quotation(&state.doc));
            let fields: Vec<_> =
                state.fields.iter().map(|each| wording::field(&each.field, detail)).collect();
            lines.extend(
                (!fields.is_empty()).then(|| Line::new(Tone::Plain, format!("holds {}", fields.join(", ")))),
            );
        }
        lines.extend(
            (state.is_final && detail > Detail::Brief).then(|| Line::new(Tone::Aside, "no step follows")),
        );
        let mark = flag(state.span, problems, &mut lines);
        let shape = if state.is_final { Shape::Final } else { Shape::State };
        Node { id: id_of(&state.name), item: Some(key("state", &state.name)), shape, lines, mark }
    }

    fn edge(&self, arrow: &Arrow, from: usize, detail: Detail, problems: &[Problem]) -> Edge {
        let (machine, transition) = (self.machine, &self.machine[arrow.transition]);
        let to = arrow.to.map_or(from, StateId::index);
        // A loop on a group would otherwise seem to lead from any of its states to any other.
        let stays = if to == from { ", and stays" } else { "" };
        let mut lines = vec![
            Line::new(Tone::Title, wording::signature(transition, detail)),
            Line::new(Tone::Who, wording::who(machine, transition) + stays),
        ];
        lines.extend(quotation(&transition.doc).filter(|_| detail > Detail::Brief));
        lines.extend(wording::body(machine, transition, &arrow.targets, detail));
        let mark = self.flag_transition(arrow.transition, problems, &mut lines);
        let actor = match transition.after {
            Some(_) => Actor::Nobody,
            None if transition.roles.contains(&RoleId::AGENT) => Actor::Agent,
            None => Actor::Other,
        };
        let item = Some(key("transition", &transition.name));
        Edge { from, to, item, lines, actor, mark }
    }

    /// Adds a line for each problem of the transition, and each property that it is known to break.
    pub(crate) fn flag_transition(
        &self,
        id: TransitionId,
        problems: &[Problem],
        lines: &mut Vec<Line>,
    ) -> Option<Mark> {
        let mut mark = flag(self.machine[id].span, problems, lines);
        for property in self.broken_by(id) {
            lines.push(Line::new(Tone::Alarm, format!("can break {}", self.rule(property))));
            mark = Some(Mark::Broken);
        }
        lines.dedup_by(|a, b| a.tone == Tone::Alarm && a == b);
        mark
    }

    /// A property's title, but in words where the language's term would not read as a noun.
    fn rule(&self, id: PropertyId) -> String {
        let name = &self.machine[id].name;
        match self.machine[id].kind {
            PropertyKind::Invariant
            | PropertyKind::Reachable
            | PropertyKind::AlwaysReachable
            | PropertyKind::Eventually => self.title(id),
            PropertyKind::Needs => format!("what {name} needs"),
            PropertyKind::Assert => format!("what {name} asserts"),
            PropertyKind::Range => format!("the bounds of a value in {name}"),
        }
    }

    fn lay_over(&self, run: &Run, arrows: &[Arrow], diagram: &mut Diagram) {
        let node_of = |name: Option<&str>| self.machine.state_named(name?).map(StateId::index);
        let (mut numbers, mut mishaps) = (vec![Vec::new(); arrows.len()], Vec::new());
        for (index, step) in run.steps.iter().enumerate() {
            let (number, is_ok) = (index + 1, step.outcome == "ok");
            let arrow = arrow_of(self.machine, arrows, step);
            if let Some(arrow) = arrow {
                numbers[arrow].push(if run.loop_start.is_some_and(|start| index >= start) {
                    format!("{number} (loop)")
                } else if is_ok {
                    number.to_string()
                } else {
                    format!("{number} ({})", step.outcome)
                });
                let mark =
                    if step.outcome == "fault" { Some(Mark::Broken) } else { is_ok.then_some(Mark::Visited) };
                diagram.edges[arrow].mark = diagram.edges[arrow].mark.max(mark);
            }
            if let Some(node) = node_of(step.to.as_deref()).filter(|_| step.outcome != "fault") {
                diagram.nodes[node].mark = diagram.nodes[node].mark.max(Some(Mark::Visited));
            }
            if !is_ok || arrow.is_none() {
                let outcome = if is_ok { "not in this graph" } else { &step.outcome };
                let why = step.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
                mishaps
                    .push(Line::new(Tone::Run, format!("step {number}, {}, {outcome}{why}", step.heading)));
            }
        }
        for (edge, mut numbers) in diagram.edges.iter_mut().zip(numbers).filter(|(_, all)| !all.is_empty()) {
            let noun = if numbers.len() == 1 { "step" } else { "steps" };
            if numbers.len() > MOST_LISTED {
                let count = numbers.len();
                numbers
                    .splice(MOST_LISTED / 2..count - 1, [format!("… {} more", count - 1 - MOST_LISTED / 2)]);
            }
            edge.lines.push(Line::new(Tone::Run, format!("{noun} {}", numbers.join(", "))));
        }
        let mut endings = vec![Vec::new(); self.machine.states.len()];
        for (instance, state) in run.states_after(run.steps.len()) {
            let who = instance.map_or("the run".to_owned(), |name| format!("instance {name}"));
            node_of(Some(state))
                .into_iter()
                .for_each(|node| endings[node].push(Line::new(Tone::Run, format!("{who} is here"))));
        }
        diagram.nodes.iter_mut().zip(endings).for_each(|(node, lines)| node.lines.extend(cut_short(lines)));
        let length = counted(run.steps.len(), "step", "steps");
        diagram.heading.push(Line::new(Tone::Run, format!("{}: {length}", run.title)));
        let round = run.loop_start.map(|start| format!("it goes round from step {} for ever", start + 1));
        diagram.heading.extend(round.map(|text| Line::new(Tone::Run, text)));
        diagram.heading.extend(cut_short(mishaps));
    }
}

impl Diagram {
    /// The position of the box that stands for several states. Transitions from the same ones share it.
    fn group(&mut self, id: &str, title: &str, members: &str) -> usize {
        let lines = vec![Line::new(Tone::Title, title), Line::new(Tone::Aside, members)];
        let known = self.nodes.iter().rposition(|node| node.shape == Shape::Group && node.lines == lines);
        known.unwrap_or_else(|| {
            self.nodes.push(Node { id: id.to_owned(), item: None, shape: Shape::Group, lines, mark: None });
            self.nodes.len() - 1
        })
    }
}

/// In quotation marks, so that a comment cannot pass for a guard where there are no colours.
fn quotation(doc: &Option<String>) -> Option<Line> {
    wording::doc(doc).map(|doc| Line::new(Tone::Aside, format!("“{doc}”")))
}

/// Adds a line for each problem of the state or transition named at `span`.
fn flag(span: Span, problems: &[Problem], lines: &mut Vec<Line>) -> Option<Mark> {
    let marks = problems.iter().filter(|problem| problem.span == span).map(|problem| {
        let (mark, words) = match problem.code {
            "unreachable_state" => (Mark::Idle, "unreachable".to_owned()),
            code @ ("never_reached" | "never_fires") => (Mark::Idle, code.replace('_', " ")),
            "stuck" => (Mark::Warned, "can get stuck".to_owned()),
            code => (if problem.is_error { Mark::Broken } else { Mark::Warned }, code.replace('_', " ")),
        };
        lines.push(Line::new(if problem.is_error { Tone::Alarm } else { Tone::Warning }, words));
        mark
    });
    marks.max()
}

fn cut_short(mut lines: Vec<Line>) -> Vec<Line> {
    if lines.len() > MOST_LISTED {
        let more = Line::new(lines[MOST_LISTED].tone, format!("and {} more", lines.len() - MOST_LISTED));
        lines.splice(MOST_LISTED.., [more]);
    }
    lines
}
