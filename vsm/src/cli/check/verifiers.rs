//! `vsm check --with`: a second opinion from Kani, Verus or Creusot.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use vsm_core::{Json, Machine};
use vsm_prove::{Options, Verdict};
use vsm_verifiers::{Limits, Obligation, Outcome, Verifier};

use crate::cli::output::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, counted};
use crate::cli::{Failure, progress};

#[derive(clap::Args)]
#[command(next_help_heading = "Other verifiers")]
pub struct VerifierFlags {
    /// Also run these verifiers on a model of each machine. One that is not installed is "not run", and
    /// makes the exit status 3.
    #[arg(long, value_name = "VERIFIERS", value_delimiter = ',', value_parser = verifier_names())]
    with: Vec<Verifier>,
    /// Stop a verifier after this long: Kani and Verus on one obligation, Creusot on all.
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = super::seconds)]
    verifier_timeout: Duration,
}

/// What one verifier made of one machine.
pub struct VerifierResult {
    verifier: Verifier,
    /// Or why it was not run.
    outcomes: Result<Vec<(Obligation, Outcome)>, NotRun>,
}

struct NotRun {
    reason: String,
    help: &'static str,
}

impl VerifierFlags {
    pub fn ask(&self, machine: &Machine, options: &Options) -> Result<Vec<VerifierResult>, Failure> {
        let limits =
            Limits { timeout: self.verifier_timeout, cancel: options.cancel.clone().unwrap_or_default() };
        let (mut export, mut opinions) = (None, Vec::new());
        for verifier in Verifier::ALL.into_iter().filter(|verifier| self.with.contains(verifier)) {
            // Installing the verifier would not help, so this comes first.
            if let Err(error) = vsm_verifiers::check_variables(machine) {
                let outcomes = Err(NotRun { reason: error.to_string(), help: error.help() });
                opinions.push(VerifierResult { verifier, outcomes });
                continue;
            }
            if let Some(reason) = verifier.absence(&limits) {
                opinions.push(VerifierResult {
                    verifier,
                    outcomes: Err(NotRun { reason, help: verifier.installation() }),
                });
                continue;
            }
            let export = match &mut export {
                Some(export) => export,
                None => {
                    let mut options = options.clone().with_invariant().unrolled();
                    options.warns = false;
                    export.insert(vsm_verifiers::export(&mut super::prove(machine, options)?))
                }
            };
            let status = || format!("running {} on {}", verifier.name(), machine.name);
            let outcomes = match export {
                Ok(export) => Ok(progress::with_status_line(status, || export.verify(verifier, &limits))?),
                Err(error) => Err(NotRun { reason: error.to_string(), help: error.help() }),
            };
            opinions.push(VerifierResult { verifier, outcomes });
        }
        Ok(opinions)
    }
}

impl VerifierResult {
    /// For the exit status.
    pub fn verdict(&self) -> Verdict {
        let worst =
            self.outcomes.as_ref().ok().and_then(|all| all.iter().map(|(_, each)| describe(each).0).max());
        worst.unwrap_or(Verdict::Unknown)
    }

    fn status(&self) -> &'static str {
        match (&self.outcomes, self.verdict()) {
            (Err(_), _) => "not run",
            (_, Verdict::Proved) => "passed",
            (_, Verdict::Unknown) => "unknown",
            (_, Verdict::Refuted) => "failed",
        }
    }

    pub fn text(&self) -> String {
        let (name, style) = (self.verifier.name(), style_of(self.verdict()));
        let head = format!("\n{STRONG}{name}{STRONG:#}: {style}{}{style:#}", self.status());
        let outcomes = match &self.outcomes {
            Ok(outcomes) => outcomes,
            Err(NotRun { reason, help }) => {
                return format!("{head}: {reason}\n{STRONG}help{STRONG:#}: {help}\n");
            }
        };
        let width =
            outcomes.iter().map(|(obligation, _)| obligation.title.chars().count()).max().unwrap_or(0);
        let rows = outcomes.iter().map(|(Obligation { title, .. }, outcome)| {
            let (verdict, word, detail) = describe(outcome);
            let style = style_of(verdict);
            let rest =
                detail.map_or(title.clone(), |detail| format!("{title:width$}  {FAINT}{detail}{FAINT:#}"));
            format!("  {style}{word:7}{style:#}  {rest}\n")
        });
        format!(
            "{head} ({})\n{}",
            counted(outcomes.len(), "obligation", "obligations"),
            rows.collect::<String>()
        )
    }

    pub fn json(&self) -> Json {
        let mut members = vec![("name", self.verifier.name().into()), ("status", self.status().into())];
        let obligations = self.outcomes.iter().flatten().map(|(obligation, outcome)| {
            let (_, word, detail) = describe(outcome);
            let members =
                [("name", &*obligation.title), ("function", &obligation.function), ("status", word)];
            let detail = detail.map(|detail| ("message", detail));
            Json::object(members.into_iter().chain(detail).map(|(name, text)| (name, text.into())))
        });
        members.push(("obligations", Json::array(obligations)));
        if let Err(NotRun { reason, help }) = &self.outcomes {
            members.extend([("message", reason.as_str().into()), ("help", (*help).into())]);
        }
        Json::object(members)
    }
}

fn describe(outcome: &Outcome) -> (Verdict, &'static str, Option<&str>) {
    match outcome {
        Outcome::Passed => (Verdict::Proved, "passed", None),
        Outcome::Vacuous => (Verdict::Unknown, "vacuous", Some("no call of it is ever committed")),
        Outcome::Unknown(reason) => (Verdict::Unknown, "unknown", Some(reason)),
        Outcome::Failed(reason) => (Verdict::Refuted, "failed", Some(reason)),
    }
}

fn style_of(verdict: Verdict) -> anstyle::Style {
    match verdict {
        Verdict::Proved => GOOD,
        Verdict::Unknown => DOUBTFUL,
        Verdict::Refuted => BAD,
    }
}

fn verifier_names() -> impl TypedValueParser<Value = Verifier> {
    PossibleValuesParser::new(Verifier::ALL.map(Verifier::name))
        .try_map(|name| Verifier::ALL.into_iter().find(|each| each.name() == name).ok_or("no such verifier"))
}
