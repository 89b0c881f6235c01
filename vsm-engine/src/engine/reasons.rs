//! What a journal entry says of the rules' decision: the questions that the call needed, and
//! enough of the call for another version of the machine to judge it.

use vsm_core::eval::{self, Answers, Configuration, Confirmation, Question, RefusalCode, Request};
use vsm_core::json::{Secrets, fields_to_json};
use vsm_core::script::{DEFAULT_CALLER, HostEntry, Step};
use vsm_core::{Json, Machine};

use super::evaluation::{Ending, Evaluation, QueryResults, Verdict};
use super::hosting::check_depth;
use super::journal::{Entry, EntryKind};
use super::results::Submission;
use super::unchecked::replied_queries;
use super::{Outcome, Would};

/// In bytes. A refused call costs its caller nothing, so longer arguments are left out of the journal.
pub(super) const LONGEST_REFUSED_ARGUMENTS: usize = 16 * 1024;

/// One of a step's `confirm`s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AskedQuestion {
    pub rule: Option<String>,
    /// `user` for the caller's own person.
    pub role: String,
    pub text: String,
}

impl AskedQuestion {
    /// `None` if the entry does not say what was asked.
    pub fn in_entry(entry: &Json) -> Option<Vec<Self>> {
        let read = |json: &Json| {
            let text = |name| json.get(name).and_then(Json::as_str).map(str::to_owned);
            Some(Self { rule: text("rule"), role: text("role")?, text: text("text")? })
        };
        entry.get("asked")?.as_array()?.iter().map(read).collect()
    }

    fn into_json(self) -> Json {
        let rule = self.rule.map(|rule| ("rule", rule.into()));
        Json::object(rule.into_iter().chain([("role", self.role.into()), ("text", self.text.into())]))
    }
}

/// The questions that `step` comes to, as far as its answers take it.
pub(crate) fn questions(machine: &Machine, from: Option<&Configuration>, step: &Step) -> Vec<AskedQuestion> {
    let (caller, now) = (step.caller.as_deref().unwrap_or(DEFAULT_CALLER), step.now.unwrap_or_default());
    let request =
        Request { call: &step.call, arguments: &step.args, role: step.role.as_deref(), caller, now };
    let Ok(call) = request.read(machine, from) else { return Vec::new() };
    let mut answers = Answers::default();
    loop {
        match eval::step(machine, from, &call, &answers) {
            Err(Question::Confirm { texts, .. }) => answers.agreed = texts,
            Err(Question::Query(id, arguments)) => {
                if step.answer_query(machine, id, arguments, &mut answers).is_err() {
                    break;
                }
            }
            _ => break,
        }
    }
    let asked = |Confirmation { role, text, rule }| AskedQuestion {
        rule,
        role: role.unwrap_or_else(|| "user".to_owned()),
        text,
    };
    answers.agreed.into_iter().map(asked).collect()
}

/// The host's answers and errors, as a script has them.
pub(super) fn host_entries(machine: &Machine, results: &QueryResults) -> Vec<HostEntry> {
    let entries = results.answers.iter().filter_map(|((id, arguments), result)| {
        let query = &machine[*id];
        let answer = match result {
            Ok(answer) => Ok(answer.to_json(&query.result)),
            Err(failure) => Err(Some(failure).filter(|it| it.is_hosts_own())?.for_catch()),
        };
        let args = Some(fields_to_json(&query.parameters, arguments, Secrets::Expose));
        Some(HostEntry { name: query.name.clone(), args, answer })
    });
    entries.collect()
}

impl Submission<'_> {
    /// The arguments as they came, unless they may hold a secret or could not be read back.
    pub fn recordable_arguments(&self, machine: &Machine) -> Option<Json> {
        let arguments = self.dialogue.arguments.as_ref().unwrap_or(&self.request.arguments);
        let takes_secret = machine[machine.transition_named(&self.request.call)?].takes_secret();
        let is_fit =
            matches!(arguments, Json::Object(_)) && check_depth("args", &[], Some(arguments)).is_ok();
        (is_fit && !takes_secret).then(|| arguments.clone())
    }
}

impl Evaluation<'_> {
    /// Adds the reasons to the entry that a verdict leads to.
    pub(super) fn explain(&self, verdict: Verdict, results: &QueryResults) -> Verdict {
        match verdict {
            Verdict::Ended(ending) => {
                let entry = self.explain_ending(&ending, results);
                let answers = self.answers(matches!(ending.outcome, Outcome::Ok { .. }));
                let entry = entry.into_iter().fold(ending.entry, add).with_answers(answers);
                Verdict::Ended(Ending { entry, ..ending })
            }
            Verdict::Perform(mut intent) => {
                intent.asked = self.asked(|| intent.step.clone());
                intent.answers = self.answers(true);
                Verdict::Perform(intent)
            }
            verdict => verdict,
        }
    }

    fn explain_ending(&self, ending: &Ending, results: &QueryResults) -> Vec<(&'static str, Json)> {
        let (machine, request) = (&*self.version.machine, self.submission.request);
        let arguments = || self.submission.recordable_arguments(machine);
        let step = || {
            let args = ending.entry.get("args").cloned().or_else(arguments).unwrap_or_default();
            Step { host: host_entries(machine, results), ..self.unread_step(args) }
        };
        match ending.outcome.code() {
            None if matches!(ending.outcome, Outcome::Ok { .. }) => vec![("asked", self.asked(step))],
            Some(RefusalCode::WrongState) => vec![("args", arguments().into())],
            Some(RefusalCode::Declined | RefusalCode::AwaitingPerson) => {
                let host = step().to_json().get("host").cloned();
                vec![("args", arguments().into()), ("host", host.into()), ("asked", self.asked(step))]
            }
            Some(RefusalCode::HostError) if self.engine.only_reports(request) => {
                let replied = machine.transition_named(&request.call).map(|id| replied_queries(machine, id));
                let mut failed =
                    results.answers.iter().filter(|(_, result)| result.is_err()).map(|((id, _), _)| *id);
                let for_rule = failed.find(|id| replied.as_ref().is_some_and(|all| !all.contains(id)));
                vec![("failed_query", for_rule.map(|id| machine[id].name.as_str()).into())]
            }
            _ => Vec::new(),
        }
    }

    /// `null` for a transition that never asks.
    fn asked(&self, step: impl FnOnce() -> Step) -> Json {
        let machine = &*self.version.machine;
        let may_ask =
            machine.transition_named(&self.submission.request.call).filter(|&id| self.version.confirms(id));
        let asked = may_ask.map(|_| questions(machine, self.configuration(), &step()));
        asked.map(|all| Json::array(all.into_iter().map(AskedQuestion::into_json))).into()
    }
}

fn add(entry: Entry, (name, value): (&str, Json)) -> Entry {
    entry.with(name, value)
}

impl Entry {
    /// Marks the entry of a call whose questions a report-only gate did not put.
    pub(super) fn unasked_if(self, only_reports: bool) -> Self {
        let has_questions = self.get("asked").and_then(Json::as_array).is_some_and(|all| !all.is_empty());
        if only_reports && has_questions { self.with_would(Would::Ask) } else { self }
    }

    /// Leaves out the long arguments of a call that came to nothing. A script cannot play what is left, so it is no step.
    pub(super) fn bounded(mut self) -> Self {
        let is_refused = self.outcome.is_some_and(|(_, code)| code.is_some()) && self.would.is_none();
        let length = self.get("args").filter(|_| is_refused).map_or(0, |args| args.to_string().len());
        if length <= LONGEST_REFUSED_ARGUMENTS {
            return self;
        }
        self.kind = EntryKind::TurnedAway;
        self.without(&["args", "host"]).with("args_bytes", Json::number(length))
    }
}
