//! A gate that reports what its rules would do, and enforces none.
//!
//! Its instances take exactly the steps that they would under enforcement if every question got a yes. A refused call
//! changes none of their data, and is passed on afterwards. So they keep every proved property, and their journals replay.
//! They belong to a project of their own, so no enforcing server reads their data or takes their version to be in force.

use uuid::Uuid;
use vsm_core::eval::RefusalCode;

use super::commit::Writes;
use super::evaluation::{Ending, Evaluation};
use super::instance::{Instance, PendingEffect};
use super::journal::Entry;
use super::projects::Project;
use super::request::Request;
use super::results::Submission;
use super::versions::Version;
use super::{Engine, Error, Outcome, Report};
use crate::digest::short_digest;
use crate::host::BindingsFile;

const PROJECT_PREFIX: &str = "report-only-";

/// What an enforcing gate would have done with a call. An entry has it as `would`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Would {
    Refuse,
    Ask,
    /// Its host failed, which would have left the effect in doubt.
    Doubt,
}

impl Would {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refuse => "refuse",
            Self::Ask => "ask",
            Self::Doubt => "doubt",
        }
    }
}

/// Whether a project's instances are those of a report-only gate.
pub fn is_report_only(project: &str) -> bool {
    project.starts_with(PROJECT_PREFIX)
}

impl Instance {
    pub(super) fn is_report_only(&self) -> bool {
        is_report_only(&self.project)
    }
}

impl PendingEffect {
    /// Whether its host's failure is handed on, as if no data depended on it. A doubt would hide what the rules say
    /// of the calls that follow.
    pub(super) fn leaves_no_doubt(&self, instance: &Instance) -> bool {
        instance.is_report_only() && self.original.is_some() && !self.counts_unknown_as_done
    }
}

impl Entry {
    pub(super) fn with_would(self, would: Would) -> Self {
        let mut entry = self.with("would", would.as_str());
        entry.would = Some(would);
        entry
    }
}

impl Engine {
    pub fn is_report_only(&self) -> bool {
        self.deployed.iter().any(|deployed| deployed.unchecked.is_some())
    }

    /// Each version has its own, so that an edit never strands an instance and is judged from a clean start.
    pub(super) async fn claim_report_only_project(
        &self,
        version: &Version,
        bindings: Option<&BindingsFile>,
    ) -> Result<String, Error> {
        let folder = bindings.filter(|_| self.is_default_store).map(|file| file.path.to_string_lossy());
        let owner = self.named_project.as_deref().or(folder.as_deref()).unwrap_or_default();
        let clock = if self.fixed_time.is_some() { "fixed" } else { "real" };
        let name = format!("{PROJECT_PREFIX}{:.12}", short_digest([version.id.as_str(), owner, clock]));
        let project = Project::new(&name, &version.machine.name, &version.id, bindings.cloned());
        self.store.put(project.to_record()?).await?;
        Ok(name)
    }

    pub(super) fn check_project_name(&self) -> Result<(), Error> {
        match self.named_project.as_deref().filter(|name| is_report_only(name)) {
            Some(name) => Err(Error::Setup(format!(
                "the project `{name}` is for a report-only gate, whose instances took steps that nobody agreed to\n\
                 help: name one that does not begin with `{PROJECT_PREFIX}`"
            ))),
            None => Ok(()),
        }
    }

    /// Whether the rules only report on this call. A timer's step and an operator's are taken as ever.
    pub(super) fn only_reports(&self, request: &Request) -> bool {
        request.is_gated() && self.is_report_only()
    }

    /// Marks a refusal after which the call is to be passed on, and gives the key of that.
    pub(super) fn waive(
        &self,
        instance: &Instance,
        submission: &Submission<'_>,
        mut ending: Ending,
    ) -> (Ending, Option<String>) {
        let is_rule = match &ending.outcome {
            Outcome::Fault { .. } => true,
            outcome => outcome.code().is_some_and(|code| match code {
                RefusalCode::Guard
                | RefusalCode::WrongState
                | RefusalCode::BadInput
                | RefusalCode::InDoubt => true,
                RefusalCode::HostError => ending.entry.get("failed_query").is_some(),
                _ => false,
            }),
        };
        // The repeat of a call whose effect is in doubt may have happened already.
        let is_repeat = || instance.effects.iter().any(|effect| submission.repeats(effect, None));
        if !is_rule || !self.only_reports(submission.request) || is_repeat() || self.is_closing() {
            ending.entry = ending.entry.unasked_if(self.only_reports(submission.request));
            return (ending, None);
        }
        let key = Uuid::new_v4().to_string();
        // The call will happen, so another version of the rules must be able to judge it.
        let arguments = submission.recordable_arguments(instance.machine());
        let arguments = arguments.filter(|_| ending.outcome.code() == Some(RefusalCode::InDoubt));
        ending.entry =
            ending.entry.with("args", arguments).with_would(Would::Refuse).with("key", key.as_str());
        (ending, Some(key))
    }

    /// For a call that another instance's effect holds up. An enforcing gate does not journal that.
    pub(super) async fn waive_hold(
        &self,
        id: &str,
        submission: &Submission<'_>,
        refusal: Outcome,
    ) -> Result<Report, Error> {
        let commit = || async {
            let instance = self.load_known(id).await?;
            let ending = Evaluation::on(self, &instance, submission).turn_away(refusal.clone());
            let (ending, key) = self.waive(&instance, submission, ending);
            let mut report = Report::for_caller(&instance, ending.outcome, &submission.request.caller);
            report.pass_key = key;
            self.commit_or_retry(&self.change(instance, ending.entry, Writes::default())?).await?;
            Ok(report)
        };
        self.until_it_wins(None, commit).await
    }
}
