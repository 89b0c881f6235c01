//! The host and the person of a test, and one call played against them.

use vsm_core::eval::{
    self, Answers, Call, Configuration, Confirmation, EffectOutcome, Outcome, Question, Refusal, RefusalCode,
    Trail,
};
use vsm_core::model::HostCallId;
use vsm_core::show::visible;
use vsm_core::{Machine, Value};

use super::write;

/// A query or effect with its arguments, of which `None` fits any.
#[derive(Clone, PartialEq)]
pub struct HostRequest {
    pub call: HostCallId,
    pub arguments: Vec<Option<Value>>,
}

pub type Answer = Result<Option<Value>, String>;

/// The latest answer that fits is the one given.
#[derive(Default)]
pub struct Host(Vec<(HostRequest, Answer)>);

pub struct Played {
    pub outcome: Outcome,
    pub trail: Trail,
    pub effect: Option<HostRequest>,
    /// What the host was asked and had no answer to, which ended the call.
    pub unanswered: Option<HostRequest>,
}

impl HostRequest {
    pub fn exactly(call: HostCallId, arguments: &[Value]) -> Self {
        Self { call, arguments: arguments.iter().cloned().map(Some).collect() }
    }

    pub fn covers(&self, asked: &Self) -> bool {
        let mut pairs = self.arguments.iter().zip(&asked.arguments);
        self.call == asked.call && pairs.all(|(wanted, given)| wanted.is_none() || wanted == given)
    }

    pub fn show(&self, machine: &Machine) -> String {
        let each = self.call.parameters(machine).into_iter().zip(&self.arguments).map(|(field, argument)| {
            argument.as_ref().map_or_else(|| "_".to_owned(), |value| write::literal(value, &field.ty))
        });
        format!("{}({})", self.call.name(machine), each.collect::<Vec<_>>().join(", "))
    }
}

impl Played {
    pub fn refused(refusal: Refusal) -> Self {
        Self { outcome: Outcome::Refused(refusal), trail: Trail::default(), effect: None, unanswered: None }
    }
}

impl Host {
    pub fn learn(&mut self, request: HostRequest, answer: Answer) {
        self.0.retain(|(earlier, _)| *earlier != request);
        self.0.push((request, answer));
    }

    /// An effect without a result succeeds unless the test says otherwise.
    fn answer(&self, machine: &Machine, asked: &HostRequest) -> Option<Answer> {
        let known =
            self.0.iter().rfind(|(request, _)| request.covers(asked)).map(|(_, answer)| answer.clone());
        known.or_else(|| asked.call.result(machine).is_none().then_some(Ok(None)))
    }

    pub fn play(
        &self,
        machine: &Machine,
        from: Option<&Configuration>,
        call: &Call,
        declines: impl Fn(&Confirmation) -> bool,
    ) -> Played {
        let (mut answers, mut effect) = (Answers::default(), None);
        loop {
            let (host_call, arguments) = match eval::step_with_trail(machine, from, call, &answers) {
                Ok((outcome, trail)) => return Played { outcome, trail, effect, unanswered: None },
                Err(Question::Confirm { texts, .. }) => {
                    let declined: Vec<_> = texts.iter().filter(|it| declines(it)).cloned().collect();
                    if !declined.is_empty() {
                        return Played::refused(Refusal::declined(&declined));
                    }
                    answers.agreed = texts;
                    continue;
                }
                Err(Question::Entry(..)) => {
                    return Played::refused(Refusal::new(
                        RefusalCode::HostError,
                        "a test has each collection whole",
                    ));
                }
                Err(Question::Query(id, arguments)) => (HostCallId::Query(id), arguments),
                Err(Question::Effect(id, arguments)) => (HostCallId::Effect(id), arguments),
            };
            let declared = match host_call {
                HostCallId::Query(id) => HostCallId::Query(machine.declared_query(id)),
                HostCallId::Effect(_) => host_call,
            };
            let asked = HostRequest::exactly(declared, &arguments);
            let name = host_call.name(machine);
            let host_error = |message: String| Played::refused(Refusal::new(RefusalCode::HostError, message));
            let answer = self.answer(machine, &asked);
            match (host_call, answer.clone().and_then(Result::transpose), answer) {
                (HostCallId::Effect(_), _, Some(answer)) => {
                    answers.effect = Some(answer.map_or_else(EffectOutcome::Rejected, EffectOutcome::Done));
                    effect = Some(asked);
                }
                (HostCallId::Query(id), Some(answer), _) => {
                    if let Err(error) = answers.record_query(machine, id, arguments, answer) {
                        return host_error(format!("`{name}` failed: {}", visible(&error)));
                    }
                }
                _ => {
                    return Played {
                        unanswered: Some(asked),
                        ..host_error(format!("`{name}` gave no answer"))
                    };
                }
            }
        }
    }
}
