//! Who has agreed to a call, and who is to be asked next.
//!
//! The person is asked first, and then each role. All of them agree to the same terms, so if those change,
//! the asking begins again.

use serde::{Deserialize, Serialize};
use vsm_core::Json;
use vsm_core::eval::Confirmation;

use super::report::{NoAnswer, Outcome};
use super::request::{Topic, Unanswered};

/// The person's yes to a call, or the fact that none is needed, with the approvals that have followed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Consent {
    /// A digest of `version`, the instance, the caller, the call, the texts with their roles, and the effect.
    pub terms: String,
    /// What `now()` gave when the texts were written.
    pub time: i64,
    /// The version that wrote the texts. The consent holds in any version that writes the same.
    #[serde(default)]
    pub version: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approver>,
}

/// Someone who answers a `confirm by`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Approver {
    pub role: String,
    pub name: String,
}

impl Consent {
    /// The first question about terms that nobody has agreed to.
    pub(super) fn first_question(self, confirmations: &[Confirmation]) -> Topic {
        let (role, texts) = Confirmation::by_role(confirmations).into_iter().next().unwrap_or_default();
        Topic::Consent { rule: rule_for(&role, confirmations), role, texts, consent: self }
    }

    /// The question for the next role that has yet to approve. An approval by `caller` does not count.
    pub(super) fn next_question(&self, confirmations: &[Confirmation], caller: &str) -> Option<Topic> {
        let is_missing =
            |role: &String| !self.approvals.iter().any(|it| it.role == *role && it.name != caller);
        let mut questions = Confirmation::by_role(confirmations).into_iter();
        let (role, texts) = questions.find(|(role, _)| role.as_ref().is_some_and(is_missing))?;
        Some(Topic::Consent { rule: rule_for(&role, confirmations), role, texts, consent: self.clone() })
    }

    /// The approvals as a step records them.
    pub(super) fn approved_by(&self) -> Vec<(String, Option<String>)> {
        self.approvals.iter().map(|it| (it.role.clone(), Some(it.name.clone()))).collect()
    }
}

impl Unanswered {
    /// The refusal of a call that would now ask about `topic`.
    pub(super) fn outcome(&self, topic: &Topic, invitation: impl FnOnce() -> String) -> Outcome {
        let mut outcome = match (&self.role, &self.prompt, topic) {
            (Some(role), ..) => self.reason.refusal_for_role(role),
            (None, Some(prompt), _) => self.reason.refusal(prompt),
            (None, None, Topic::Consent { role: None, texts, .. }) => self.reason.refusal(&texts.join(" ")),
            (None, None, Topic::Consent { .. }) => self.reason.refusal(""),
            (None, None, Topic::Arguments { .. }) => self.reason.refusal(&invitation()),
        };
        if let (Outcome::Refused(refused), Topic::Consent { rule, .. }) = (&mut outcome, topic) {
            refused.rule.clone_from(rule);
        }
        outcome
    }

    /// For the journal: the role that said no, with the name of whoever did.
    pub(super) fn declined_by(&self) -> Option<Json> {
        let (role, name) = self.role.as_deref().zip(self.approver.as_deref())?;
        (self.reason == NoAnswer::Declined).then(|| Json::object([(role, name.into())]))
    }
}

fn rule_for(role: &Option<String>, confirmations: &[Confirmation]) -> Option<String> {
    confirmations.iter().filter(|it| it.role == *role).find_map(|it| it.rule.clone())
}
