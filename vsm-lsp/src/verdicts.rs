//! A report of the prover, in words.

use vsm_core::Span;
use vsm_core::model::PropertyKind;
use vsm_dsl::{Code, Diagnostic};
use vsm_prove::trace::Trace;
use vsm_prove::{Finding, PropertyReport, Report, Verdict};

const INDENT: &str = "  ";

pub struct Verdicts {
    /// The machine's verdict, with its counts.
    pub summary: String,
    pub claims: Vec<Claim>,
    /// One for each property that is not proved, and the prover's warnings.
    pub diagnostics: Vec<Diagnostic>,
}

/// What became of one property.
pub struct Claim {
    pub kind: PropertyKind,
    pub span: Span,
    pub verdict: &'static str,
    /// As in "by induction".
    pub method: String,
    /// The run that shows it, as a table, or nothing.
    pub run: String,
}

impl Verdicts {
    pub fn new(report: &Report<'_>) -> Self {
        let claims: Vec<_> = report.properties.iter().map(|each| claim(each, report)).collect();
        let objections =
            report.properties.iter().zip(&claims).filter_map(|(each, claim)| objection(each, claim, report));
        let warnings = report.warnings.iter().filter_map(|warning| {
            let run = warning.trace.as_ref().map(|trace| trace.table(report.machine, INDENT));
            let message = with_run(&warning.message, &run.unwrap_or_default());
            Some(
                Diagnostic::new(Code::from_name(warning.code)?, warning.span, message)
                    .with_help(&warning.help),
            )
        });
        let diagnostics = objections.chain(warnings).collect();
        Self { summary: summary(report), claims, diagnostics }
    }
}

fn summary(report: &Report<'_>) -> String {
    let counts = [Verdict::Refuted, Verdict::Unknown, Verdict::Proved].into_iter().filter_map(|verdict| {
        let count = report.properties.iter().filter(|each| each.finding.verdict() == verdict).count();
        (count > 0).then(|| format!("{count} {}", verdict.as_str()))
    });
    match (report.verdict(), report.properties.len()) {
        (Verdict::Proved, 1) => "proved: 1 property".to_owned(),
        (Verdict::Proved, all) => format!("proved: {all} properties"),
        (verdict, _) => format!("{}: {}", verdict.as_str(), counts.collect::<Vec<_>>().join(", ")),
    }
}

fn claim(PropertyReport { property, finding, .. }: &PropertyReport, report: &Report<'_>) -> Claim {
    let shown = |trace: &Trace| {
        let values = trace.conclusion(report.machine, *property).map(|text| format!("\n{text}"));
        trace.table(report.machine, INDENT) + &values.unwrap_or_default()
    };
    let run = match finding {
        Finding::Unknown(doubt) => doubt.step.as_ref().map(|step| {
            format!(
                "{INDENT}This step was not ruled out, though no run was found that leads to it:\n\n{}",
                shown(step)
            )
        }),
        _ => finding.trace().map(shown),
    };
    let verdict = match finding {
        // Each proof assumes that no earlier step broke any property.
        Finding::Holds(_) if report.verdict() != Verdict::Proved => "proved, given the others",
        _ => finding.verdict().as_str(),
    };
    let declared = &report.machine[*property];
    let method = report.method(finding);
    Claim { kind: declared.kind, span: declared.span, verdict, method, run: run.unwrap_or_default() }
}

fn objection(each: &PropertyReport, claim: &Claim, report: &Report<'_>) -> Option<Diagnostic> {
    let subject = format!("{} `{}`", claim.kind.as_str(), report.machine[each.property].name);
    Some(match &each.finding {
        Finding::Broken { trace, .. } => {
            let breach = trace.fault().and_then(|fault| fault.breach_of(each.property));
            let message = with_run(&format!("a run breaks {subject}"), &claim.run);
            Diagnostic::new(Code::Refuted, breach.map_or(claim.span, |breach| breach.span), message)
        }
        Finding::Unreachable(_) => {
            Diagnostic::new(Code::Refuted, claim.span, format!("no run meets {subject}"))
                .with_help("check this condition, and the guards on the way to it")
        }
        Finding::Unknown(doubt) => {
            let message = with_run(&format!("{subject} is neither proved nor refuted"), &claim.run);
            Diagnostic::new(Code::Unknown, claim.span, message).with_help(match &doubt.invariant {
                Some(invariant) => format!("if no run gets there, say why, as in `{invariant}`"),
                None => {
                    doubt.shortage.map_or("state an invariant that rules it out", |it| it.advice()).to_owned()
                }
            })
        }
        Finding::Holds(_) | Finding::Reached(_) => return None,
    })
}

fn with_run(headline: &str, run: &str) -> String {
    format!("{headline}\n\n{run}").trim_end().to_owned()
}
