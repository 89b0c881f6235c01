//! The report of `vsm check --json`.

use vsm_core::{Json, Machine, Sources, Span};
use vsm_dsl::Diagnostic;
use vsm_prove::trace::{Sequel, Trace};
use vsm_prove::{Finding, Method, Mutation, MutationKind, PropertyReport, Report, Verdict};

use super::Checked;
use super::verifiers::VerifierResult;

type Members = Vec<(&'static str, Json)>;

pub fn entry(checked: &Checked<'_>) -> Json {
    let (compilation, report) = (&checked.source.compilation, checked.report.as_ref());
    let diagnostics = checked.diagnostics.iter().map(|each| diagnostic(each, &compilation.sources, report));
    let properties =
        report.iter().flat_map(|report| report.properties.iter().map(|each| property(each, report)));
    let mut members = vec![
        ("file", checked.source.path.as_str().into()),
        ("name", compilation.name.clone().into()),
        ("verdict", checked.verdict().map_or("invalid", Verdict::as_str).into()),
        ("diagnostics", Json::array(diagnostics)),
        ("properties", Json::array(properties)),
    ];
    if let Some(report) = report {
        let machine = report.machine;
        let lemmas = checked.lemmas.iter().map(|(lemma, states)| {
            let states = Json::array(states.iter().map(|&state| machine[state].name.as_str()));
            Json::object([("in", states), ("lemma", lemma.as_str().into())])
        });
        let solver = report.solver.map_or_else(|| "builtin".to_owned(), |solver| solver.to_string());
        members.extend([("solver", solver.into()), ("lemmas", Json::array(lemmas))]);
        members.extend(
            checked
                .mutations
                .as_ref()
                .map(|all| ("mutations", Json::array(all.iter().map(|each| mutation(each, machine))))),
        );
    }
    if !checked.opinions.is_empty() {
        members.push(("verifiers", Json::array(checked.opinions.iter().map(VerifierResult::json))));
    }
    Json::object(members)
}

fn diagnostic(diagnostic: &Diagnostic, sources: &Sources, report: Option<&Report<'_>>) -> Json {
    let mut members = vec![
        ("severity", diagnostic.severity().as_str().into()),
        ("code", diagnostic.code.as_str().into()),
        ("message", diagnostic.message.as_str().into()),
    ];
    members.extend(place(sources, diagnostic.span));
    members.extend(diagnostic.help.clone().map(|help| ("help", help.into())));
    members.extend(super::trace_of(diagnostic, report).map(|trace| ("trace", steps(trace))));
    Json::object(members)
}

fn property(PropertyReport { property, finding, .. }: &PropertyReport, report: &Report<'_>) -> Json {
    let (machine, declared) = (report.machine, &report.machine[*property]);
    let mut members = vec![
        ("kind", declared.kind.as_str().into()),
        ("name", declared.name.as_str().into()),
        ("verdict", finding.verdict().as_str().into()),
    ];
    members.extend(place(&machine.sources, declared.span));
    match finding {
        Finding::Holds(method) | Finding::Unreachable(method) => {
            let name = match method {
                Method::Simplification => "simplification",
                Method::Induction { .. } => "induction",
                Method::Enumeration { .. } => "enumeration",
                Method::Ranking => "ranking",
            };
            members.push(("method", name.into()));
            members.extend(
                (report.verdict() != Verdict::Proved).then(|| ("assumes_no_earlier_fault", true.into())),
            );
        }
        Finding::Broken { trace, is_shortest } => {
            members.extend([("method", "trace".into()), ("shortest", (*is_shortest).into())]);
            let conclusion = || Some(trace.conclusion(machine, *property)?.trim().to_owned());
            let message = if trace.sequel.is_some() {
                conclusion()
            } else {
                trace.fault().map(|fault| fault.message(machine))
            };
            members.extend(message.map(|message| ("message", message.into())));
            if let Some(Sequel::Loop(from)) = trace.sequel {
                members.push(("loop_from", Json::number(from)));
            }
        }
        Finding::Reached(_) => members.push(("method", "trace".into())),
        Finding::Unknown(doubt) => {
            members.push(("searched_steps", Json::number(doubt.searched_length)));
            members.extend(
                doubt
                    .step
                    .as_ref()
                    .and_then(|trace| trace.steps.last())
                    .map(|last| ("step", last.step.to_json())),
            );
            members.extend(doubt.invariant.clone().map(|invariant| ("suggestion", invariant.into())));
        }
    }
    members.extend(finding.trace().map(|trace| ("trace", steps(trace))));
    Json::object(members)
}

fn mutation(mutation: &Mutation, machine: &Machine) -> Json {
    let change = match mutation.kind {
        MutationKind::DropGuard => "drop_guard",
        MutationKind::WeakenGuard => "weaken_guard",
        MutationKind::DropUpdate => "drop_update",
    };
    let noticed = (mutation.verdict != Verdict::Unknown).then_some(mutation.verdict == Verdict::Refuted);
    let members = [
        ("change", change.into()),
        ("text", machine.sources.quote(mutation.span).into()),
        ("noticed", noticed.into()),
    ];
    let rule = machine.rule_at(mutation.span).map(|rule| ("rule", rule.name.as_str().into()));
    Json::object(members.into_iter().chain(rule).chain(place(&machine.sources, mutation.span)))
}

fn place(sources: &Sources, span: Span) -> Members {
    let (position, file) = (sources.position(span), sources.file(span).map(|file| file.path.as_str()));
    vec![
        ("file", file.into()),
        ("line", Json::number(position.line)),
        ("column", Json::number(position.column)),
    ]
}

pub fn steps(trace: &Trace) -> Json {
    Json::array(trace.steps.iter().map(|each| each.step.to_json()))
}
