//! The report of `vsm check`, for people.

use vsm_core::Machine;
use vsm_core::model::{PropertyId, PropertyKind};
use vsm_dsl::{Code, Diagnostic};
use vsm_prove::trace::Trace;
use vsm_prove::{Doubt, Finding, Method, Mutation, MutationKind, PropertyReport, Report, Verdict};

use super::Checked;
use crate::cli::output::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, counted};

const INDENT: &str = "  ";

pub fn diagnostics(checked: &Checked<'_>) -> String {
    let each = checked.diagnostics.iter().map(|diagnostic| {
        let report = checked.report.as_ref();
        let trace = super::trace_of(diagnostic, report)
            .zip(report)
            .map(|(trace, report)| trace.table(report.machine, INDENT));
        let snippet = diagnostic.render(&checked.source.compilation.sources, true);
        format!("{}\n\n{}", snippet.trim_end(), trace.map(|table| table + "\n").unwrap_or_default())
    });
    let pointer = checked
        .diagnostics
        .first()
        .map(|first| format!("{FAINT}`vsm explain {}` says more.{FAINT:#}\n\n", first.code.as_str()));
    each.chain(pointer).collect()
}

pub fn report(checked: &Checked<'_>, explains: bool) -> String {
    let path = &checked.source.path;
    let Some(report) = &checked.report else {
        return match checked.verdict() {
            Some(_) => format!("{path} is a valid library\n"),
            None => format!("{path} is {BAD}invalid{BAD:#}\n"),
        };
    };
    let mut sections =
        vec![format!("{STRONG}{}{STRONG:#} ({path})\n{}", report.machine.name, verdicts(report))];
    sections.extend(report.properties.iter().filter_map(|property| detail(property, report, explains)));
    if explains {
        sections.push(lemmas(checked, report.machine));
    }
    sections.extend(checked.mutations.as_ref().map(|all| mutations(all, report.machine)));
    sections.push(summary(report));
    sections.join("\n")
}

fn verdicts(report: &Report<'_>) -> String {
    let machine = report.machine;
    let is_trivial = |each: &&PropertyReport| {
        machine[each.property].kind == PropertyKind::Range
            && matches!(each.finding, Finding::Holds(Method::Simplification))
    };
    let (trivial, mut others): (Vec<_>, Vec<_>) = report.properties.iter().partition(is_trivial);
    others.sort_by_key(|each| (machine[each.property].kind, machine[each.property].span));
    let mut rows: Vec<_> = others.iter().map(|each| (title(machine, each.property), &each.finding)).collect();
    if let Some(first) = trivial.first() {
        let names = trivial.iter().map(|each| machine[each.property].name.as_str());
        let title = if trivial.len() <= 3 {
            names.collect::<Vec<_>>().join(", ")
        } else {
            format!("({} of them)", trivial.len())
        };
        rows.push((format!("range {title}"), &first.finding));
    }
    let width = rows.iter().map(|(title, _)| title.chars().count()).max().unwrap_or(0);
    let each = rows.into_iter().map(|(title, finding)| {
        let (verdict, how) = (finding.verdict(), report.method(finding));
        let style = style_of(verdict);
        format!("{INDENT}{style}{:7}{style:#}  {title:width$}  {FAINT}{how}{FAINT:#}\n", verdict.as_str())
    });
    each.collect()
}

fn title(machine: &Machine, id: PropertyId) -> String {
    let property = &machine[id];
    let title = format!("{} {}", property.kind.as_str(), property.name);
    match property.kind {
        PropertyKind::Needs | PropertyKind::Assert => {
            format!("{title} (line {})", machine.sources.position(property.span).line)
        }
        _ => title,
    }
}

fn detail(
    PropertyReport { property, finding, .. }: &PropertyReport,
    report: &Report<'_>,
    explains: bool,
) -> Option<String> {
    let (machine, declared) = (report.machine, &report.machine[*property]);
    let subject = format!("{} `{}`", declared.kind.as_str(), declared.name);
    let snippet = |diagnostic: Diagnostic| diagnostic.render(&machine.sources, true).trim_end().to_owned();
    Some(match finding {
        Finding::Broken { trace, .. } => breach_text(machine, *property, trace)?,
        Finding::Unreachable(_) => {
            let headline = Diagnostic::new(Code::Refuted, declared.span, format!("no run meets {subject}"));
            snippet(headline.with_help("check this condition, and the guards on the way to it")) + "\n"
        }
        Finding::Unknown(doubt) => {
            let headline = Diagnostic::new(
                Code::Unknown,
                declared.span,
                format!("{subject} is neither proved nor refuted"),
            );
            format!("{}\n{}", snippet(headline), doubts(doubt, *property, machine))
        }
        Finding::Reached(trace) if explains => {
            format!("A run that meets {subject}:\n{}", trace.table(machine, INDENT))
        }
        Finding::Holds(_) | Finding::Reached(_) => return None,
    })
}

/// How a run breaks a property, if it does.
pub fn breach_text(machine: &Machine, property: PropertyId, trace: &Trace) -> Option<String> {
    let (conclusion, declared) = (trace.conclusion(machine, property)?, &machine[property]);
    let span =
        trace.fault().and_then(|fault| fault.breach_of(property)).map_or(declared.span, |breach| breach.span);
    let message = format!("a run breaks {} `{}`", declared.kind.as_str(), declared.name);
    let headline = Diagnostic::new(Code::Refuted, span, message).render(&machine.sources, true);
    Some(format!("{}\n\n{}\n{conclusion}", headline.trim_end(), trace.table(machine, INDENT)))
}

fn doubts(doubt: &Doubt, property: PropertyId, machine: &Machine) -> String {
    let mut text = String::new();
    if let Some(step) = &doubt.step {
        text += &format!(
            "\n{INDENT}This step could not be ruled out, though no run was found that leads to it:\n\n"
        );
        text += &step.table(machine, INDENT);
        let breach = step.fault().and_then(|fault| fault.breach_of(property));
        text += &breach.map(|breach| format!("\n{}", step.explain(breach))).unwrap_or_default();
        if let Some(invariant) = &doubt.invariant {
            text += &format!("\n{STRONG}help{STRONG:#}: if no run gets there, say why, as in `{invariant}`");
        }
        if let Some(last) = step.steps.last().filter(|_| breach.is_some()) {
            let name = &machine[last.call.transition].name;
            text += &format!(
                "\n{STRONG}help{STRONG:#}: if a run can get there, add a `require` to `{name}` that refuses this call"
            );
        }
    }
    let advice = doubt.shortage.map(|shortage| format!("{STRONG}help{STRONG:#}: {}\n", shortage.advice()));
    text + "\n" + &advice.unwrap_or_default()
}

fn lemmas(checked: &Checked<'_>, machine: &Machine) -> String {
    if checked.lemmas.is_empty() {
        return "No proof uses an inferred lemma.\n".to_owned();
    }
    let each = checked.lemmas.iter().enumerate().map(|(index, (lemma, states))| {
        let names: Vec<&str> = states.iter().map(|&state| machine[state].name.as_str()).collect();
        let scope = if names.len() == machine.states.len() {
            String::new()
        } else {
            format!(" in {}", names.join(" | "))
        };
        format!("{INDENT}invariant lemma_{}{scope}: {lemma};\n", index + 1)
    });
    format!("Inferred lemmas:\n{}", each.collect::<String>())
}

fn mutations(all: &[Mutation], machine: &Machine) -> String {
    let noticed = all.iter().filter(|mutation| mutation.verdict == Verdict::Refuted).count();
    let mut text =
        format!("The properties notice {noticed} of {}.\n", counted(all.len(), "mutation", "mutations"));
    for mutation in all.iter().filter(|mutation| mutation.verdict != Verdict::Refuted) {
        let label = if mutation.verdict == Verdict::Proved { "unnoticed" } else { "undecided" };
        let change = if mutation.kind == MutationKind::WeakenGuard { "weakening by one" } else { "dropping" };
        let (line, quoted) =
            (machine.sources.position(mutation.span).line, machine.sources.quote(mutation.span));
        let rule = machine.rule_at(mutation.span).map(|rule| format!(" in the rule `{}`", rule.name));
        let rule = rule.unwrap_or_default();
        text += &format!("{INDENT}{DOUBTFUL}{label}{DOUBTFUL:#}  line {line}: {change} `{quoted}`{rule}\n");
    }
    text
}

fn summary(report: &Report<'_>) -> String {
    let count = |verdict| report.properties.iter().filter(|each| each.finding.verdict() == verdict).count();
    let (verdict, all) = (report.verdict(), counted(report.properties.len(), "property", "properties"));
    let style = style_of(verdict);
    let head = format!("{} is {style}{}{style:#}", report.machine.name, verdict.as_str());
    if verdict == Verdict::Proved {
        return format!("{head}: {all}, for every run.\n");
    }
    let [refuted, unknown, proved] = [Verdict::Refuted, Verdict::Unknown, Verdict::Proved].map(count);
    format!(
        "{head}: of {all}, {refuted} refuted, {unknown} unknown and {proved} proved.\n\
         The proved ones rest on the others: a step that breaks any property is never committed.\n"
    )
}

fn style_of(verdict: Verdict) -> anstyle::Style {
    match verdict {
        Verdict::Proved => GOOD,
        Verdict::Unknown => DOUBTFUL,
        Verdict::Refuted => BAD,
    }
}
