//! Turns a path of the flat system into steps, and has the evaluator run them.
//!
//! Nothing that the engines find counts until it has come through here, so they need not be trusted.

mod decode;
mod spelling;
mod table;

use std::collections::BTreeMap;

pub use decode::Decoder;
use vsm_core::Type;
use vsm_core::eval::{
    self, Answers, Call, Configuration, EffectOutcome, Instances, Outcome, Question, Refusal, RefusalCode,
};
use vsm_core::json::Secrets;
use vsm_core::model::{EffectId, PropertyId, QueryId};
use vsm_core::script::{DEFAULT_CALLER, HostEntry, Step};
use vsm_core::types::TextType;
use vsm_core::{Machine, Value};
use vsm_logic::{Assignment, Formula};

use crate::system::{Actor, Aim, Edge, Failure, Move, Path, System};

const HOST_ERROR: &str = "not now";

/// A run that the evaluator has made. Every step but the last was committed, other than a timer's that fails.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// Where the run begins, if not with `start`.
    pub from: Option<Configuration>,
    pub steps: Vec<TraceStep>,
    /// For a run that breaks a liveness claim, how it goes on.
    pub sequel: Option<Sequel>,
    /// The same run in the flat system, if it was found there and begins with `start`.
    pub(crate) path: Path,
    instances: Instances,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    /// Nothing is due, so nothing more need happen.
    Rest,
    /// The steps from this position on come again and again.
    Loop(usize),
    /// No run from here makes the condition true.
    NoWay,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TraceStep {
    /// As a line of a script.
    pub step: Step,
    pub call: Call,
    pub answers: Answers,
    /// The instance before the step. For a `start`, what it takes the shared data from.
    pub before: Option<Configuration>,
    pub outcome: Outcome,
}

/// All that enters one step.
struct Stimulus {
    actor: Actor,
    call: Call,
    queries: Answers,
    effect: Option<EffectOutcome>,
    failure: Option<Failure>,
}

struct Evaluated {
    outcome: Outcome,
    answers: Answers,
    effect: Option<(EffectId, Vec<Value>)>,
    failed_query: Option<QueryId>,
}

impl Trace {
    /// Replays a path from `start`. `None` if the evaluator does not commit every move before the last.
    pub fn of_path(system: &System<'_>, path: &[Move]) -> Option<Self> {
        Self::of_path_with(system, path, &mut Decoder::new(system))
    }

    /// The same, and `decoder` is left knowing the run's texts.
    pub fn of_path_with(system: &System<'_>, path: &[Move], decoder: &mut Decoder<'_>) -> Option<Self> {
        let stimuli = |decoder: &mut Decoder<'_>| -> Option<Vec<Stimulus>> {
            let mut point = Some(system.origin());
            let each = path.iter().map(|step| {
                let before = point.take()?;
                point = system.advance(&before, step).map(|(_, next)| next);
                Stimulus::decode(
                    system,
                    decoder,
                    &system.edges[step.edge],
                    &system.assignment(&before, &step.inputs),
                )
            });
            each.collect()
        };
        stimuli(decoder);
        decoder.respell();
        // What a later step finds in a `Json` must be in it from the first.
        if !system.is_exact {
            stimuli(decoder);
        }
        Some(Self { path: path.to_vec(), ..Self::run(system.machine, None, stimuli(decoder)?)? })
    }

    /// Replays one step from the configuration in `model`, which no run may reach.
    pub fn of_step(system: &System<'_>, edge: &Edge, model: &Assignment) -> Option<Self> {
        let mut decoder = Decoder::new(system);
        let decode = |decoder: &mut Decoder<'_>| {
            let from =
                edge.source.map(|state| decoder.configuration(&mut model.evaluator(), state).ok_or(()));
            Some((from.transpose().ok()?, Stimulus::decode(system, decoder, edge, model)?))
        };
        decode(&mut decoder);
        decoder.respell();
        let (from, stimulus) = decode(&mut decoder)?;
        Self::run(system.machine, from, vec![stimulus])
    }

    /// Takes steps like these, each by the instance that was started last.
    pub(crate) fn of_steps(machine: &Machine, steps: impl Iterator<Item = TraceStep>) -> Option<Self> {
        let stimuli = steps.enumerate().map(|(at, TraceStep { call, mut answers, .. })| Stimulus {
            actor: if at > 0 && call.is_start() { Actor::Successor } else { Actor::Followed },
            call,
            effect: answers.effect.take(),
            queries: answers,
            failure: None,
        });
        Self::run(machine, None, stimuli)
    }

    /// Whether the evaluator agrees that the last step meets `aim`.
    pub(crate) fn meets(&self, machine: &Machine, aim: Aim) -> bool {
        match aim {
            Aim::Witness(property) => {
                self.instances_at_end(machine).any(|end| is_witness(machine, property, &end))
            }
            _ => self.steps.last().is_some_and(|last| aim.is_met_by(machine, &last.outcome)),
        }
    }

    fn run(
        machine: &Machine,
        from: Option<Configuration>,
        stimuli: impl IntoIterator<Item = Stimulus>,
    ) -> Option<Self> {
        let instances = Instances::of(machine, from.iter().cloned().collect());
        let mut trace = Self { from, steps: Vec::new(), sequel: None, path: Vec::new(), instances };
        let mut has_several = false;
        // The position of each of the system's other instances, and for `None` of the followed one.
        let mut positions: BTreeMap<Option<usize>, usize> = trace.from.iter().map(|_| (None, 0)).collect();
        let (mut has_failed, mut time) = (false, 0);
        for mut stimulus in stimuli {
            if !trace.steps.is_empty() && trace.end().is_none() && !has_failed {
                return None;
            }
            // A timer that fails has still taken its time.
            stimulus.call.now = stimulus.call.now.max(if has_failed { time } else { 0 });
            has_failed = stimulus.failure.is_some();
            let actor =
                if let Actor::Other { position, .. } = stimulus.actor { Some(position) } else { None };
            let position = if stimulus.call.is_start() { None } else { Some(*positions.get(&actor)?) };
            let own_actor = stimulus.actor;
            let named = position.unwrap_or(trace.instances.len());
            let mut step = stimulus.run(machine, trace.instances.get(machine, position).as_ref())?;
            time = time.max(step.call.now);
            if has_failed && matches!(step.outcome, Outcome::Ok(_)) {
                return None;
            }
            // A `start` with the key of an earlier instance makes no new one.
            if trace
                .instances
                .commit(machine, position, &mut step.outcome)
                .is_some_and(|stepped| stepped != named)
            {
                return None;
            }
            name_the_harmed(machine, &trace.instances, position, &mut step.outcome);
            positions.insert(actor, named);
            has_several |= own_actor != Actor::Followed;
            step.step.instance = Some(instance_name(named));
            trace.steps.push(step);
        }
        trace.steps.iter_mut().filter(|_| !has_several).for_each(|step| step.step.instance = None);
        Some(trace)
    }

    /// The configuration after the last step, if that was committed.
    pub fn end(&self) -> Option<&Configuration> {
        match &self.steps.last()?.outcome {
            Outcome::Ok(commit) => Some(&commit.configuration),
            _ => None,
        }
    }

    /// The configuration after the last step that was committed.
    pub fn last_configuration(&self) -> Option<&Configuration> {
        self.end().or_else(|| self.steps.last()?.before.as_ref())
    }

    #[must_use]
    pub(crate) fn followed_by(self, sequel: Sequel) -> Self {
        Self { sequel: Some(sequel), ..self }
    }

    /// Whether it is a run of one instance, each of whose steps ends as it does in the system.
    pub(crate) fn keeps_to(&self, system: &System<'_>) -> bool {
        let mut point = system.origin();
        self.path.iter().zip(&self.steps).all(|(own, step)| {
            let Some((state, next)) = system.advance(&point, own) else { return false };
            point = next;
            match &step.outcome {
                Outcome::Ok(commit) => commit.configuration.state == state && step.step.instance.is_none(),
                _ => system.edges[own.edge].failure.is_some(),
            }
        })
    }

    /// Every instance after the last step, if that was committed.
    pub fn instances_at_end<'t>(&'t self, machine: &'t Machine) -> impl Iterator<Item = Configuration> + 't {
        let count = self.end().map_or(0, |_| self.instances.len());
        (0..count).filter_map(|position| self.instances.get(machine, Some(position)))
    }

    /// The fault that the last step made, if it made one.
    pub fn fault(&self) -> Option<&eval::Fault> {
        match &self.steps.last()?.outcome {
            Outcome::Fault(fault) => Some(fault),
            _ => None,
        }
    }
}

impl TraceStep {
    /// What comes of `call` from another configuration, if the host answers as it did here.
    pub(crate) fn again(&self, machine: &Machine, from: &Configuration, call: Call) -> Option<Outcome> {
        let (queries, effect) = (self.answers.clone(), self.answers.effect.clone());
        let mut stimulus = Stimulus { actor: Actor::Followed, call, queries, effect, failure: None };
        Some(stimulus.evaluate(machine, Some(from))?.outcome)
    }
}

impl Aim {
    pub(crate) fn is_met_by(self, machine: &Machine, outcome: &Outcome) -> bool {
        match (self, outcome) {
            (Self::Fault(property), Outcome::Fault(fault)) => fault.breach_of(property).is_some(),
            (Self::Witness(property), Outcome::Ok(commit)) => {
                is_witness(machine, property, &commit.configuration)
            }
            (Self::Fault(_), _) => false,
            (Self::Lapse(_), _) => true,
            (_, outcome) => matches!(outcome, Outcome::Ok(_)),
        }
    }
}

fn is_witness(machine: &Machine, property: PropertyId, end: &Configuration) -> bool {
    let mut predicates = machine.predicates.iter().filter(|predicate| predicate.property == property);
    predicates.any(|goal| goal.applies_in(end.state) && eval::holds(machine, end, &goal.condition))
}

/// Adds to each breach of another instance's invariant which instance that is.
fn name_the_harmed(machine: &Machine, before: &Instances, actor: Option<usize>, outcome: &mut Outcome) {
    let Outcome::Fault(eval::Fault { breaches, attempted: Some(stepped) }) = outcome else { return };
    for position in (0..before.len()).filter(|&position| Some(position) != actor) {
        let Some(other) = before.get(machine, Some(position)) else { continue };
        for own in eval::breaches_for_other(machine, &other, stepped) {
            if let Some(breach) =
                breaches.iter_mut().find(|it| it.property == own.property && it.what == own.what)
            {
                breach.what +=
                    &format!(", {}, which is in `{}`", instance_name(position), machine[other.state].name);
            }
        }
    }
}

/// `a` to `z`, and then numbers.
fn instance_name(position: usize) -> String {
    ('a'..='z').nth(position).map_or_else(|| (position + 1).to_string(), String::from)
}

impl Stimulus {
    fn decode(
        system: &System<'_>,
        decoder: &mut Decoder<'_>,
        edge: &Edge,
        model: &Assignment,
    ) -> Option<Self> {
        let (machine, inputs, model) = (system.machine, &edge.inputs, &mut model.evaluator());
        inputs.applications.iter().for_each(|application| _ = decoder.heed(model, application));
        let transition = &machine[edge.transition];
        let arguments = transition.parameters.iter().zip(&inputs.arguments);
        let arguments =
            arguments.map(|(parameter, argument)| decoder.value(model, argument, &parameter.field.ty));
        let arguments = arguments.collect::<Option<_>>()?;
        let text = |decoder: &mut Decoder<'_>, model: &mut _, text| match decoder.value(
            model,
            text,
            &Type::Text(TextType::ANY),
        ) {
            Some(Value::Text(text)) => Some(text),
            _ => None,
        };
        let caller = inputs
            .caller
            .as_ref()
            .map_or(Some(DEFAULT_CALLER.into()), |caller| text(decoder, model, caller))?;
        let now = inputs.now.map_or(Some(0), |now| i64::try_from(decoder.number(model, now)?).ok())?;
        let call =
            Call { transition: edge.transition, arguments, role: *transition.roles.first()?, caller, now };

        let (mut queries, mut effect) = (Answers::default(), None);
        for asked in &inputs.queries {
            if decoder.truth(model, asked.is_asked) {
                let query = &machine[asked.query];
                let arguments = decoder.record(model, &asked.arguments, &query.parameters)?;
                let answer = decoder.value(model, &asked.answer, &query.result)?;
                queries.queries.entry((asked.query, arguments)).or_insert(answer);
            }
        }
        if let Some(ran) = inputs.effects.iter().find(|ran| decoder.truth(model, ran.is_run)) {
            effect = Some(match &machine[ran.effect].result {
                _ if edge.failure.is_some() && ran.is_rejected == Formula::FALSE => {
                    EffectOutcome::Rejected(HOST_ERROR.to_owned())
                }
                _ if decoder.truth(model, ran.is_rejected) => {
                    EffectOutcome::Rejected(text(decoder, model, &ran.error)?.to_string())
                }
                Some(ty) => EffectOutcome::Done(Some(decoder.value(model, &ran.result, ty)?)),
                None => EffectOutcome::Done(None),
            });
        }
        Some(Self { actor: edge.actor, call, queries, effect, failure: edge.failure })
    }

    /// Answers the evaluator's questions until it has an outcome.
    fn evaluate(&mut self, machine: &Machine, from: Option<&Configuration>) -> Option<Evaluated> {
        let (last, transition) = (from.map_or(0, |from| from.now), &machine[self.call.transition]);
        // A machine that never reads the clock has no time among its inputs, so its timers just wait.
        let due = transition.after.zip(from).map_or(0, |(delay, from)| from.entered.saturating_add(delay));
        self.call.now = self.call.now.max(last).max(due);

        let (mut answers, mut effect) = (Answers::default(), None);
        loop {
            let question = match eval::step(machine, from, &self.call, &answers) {
                Ok(outcome) => return Some(Evaluated { outcome, answers, effect, failed_query: None }),
                Err(question) => question,
            };
            match question {
                Question::Query(query, arguments) => {
                    let is_caught = |id| answers.queries.contains_key(&(id, arguments.clone()));
                    if self.failure == Some(Failure::Retried)
                        && !machine[query].catches()
                        && !machine.error_query(query).is_some_and(is_caught)
                    {
                        let outcome = Outcome::Refused(Refusal::new(RefusalCode::HostError, HOST_ERROR));
                        return Some(Evaluated { outcome, answers, effect, failed_query: Some(query) });
                    }
                    let (known, asked) = (&self.queries.queries, (query, arguments));
                    let any =
                        || known.iter().find(|((other, _), _)| *other == query).map(|(_, answer)| answer);
                    let answer = known.get(&asked).or_else(any)?.clone();
                    answers.queries.insert(asked, answer);
                }
                Question::Confirm { texts, .. } => answers.agreed = texts,
                Question::Effect(id, arguments) => {
                    answers.effect = Some(self.effect.take()?);
                    effect = Some((id, arguments));
                }
                Question::Entry(..) => return None,
            }
        }
    }

    fn run(mut self, machine: &Machine, from: Option<&Configuration>) -> Option<TraceStep> {
        let (Evaluated { answers, effect, failed_query, .. }, last) =
            (self.evaluate(machine, from)?, from.map_or(0, |from| from.now));
        let effect = effect.as_ref().map(|(id, arguments)| (*id, arguments.as_slice()));
        let mut step = Step::record(machine, &self.call, &answers, effect, Secrets::Expose);
        let failure = |id: QueryId| HostEntry {
            name: machine[id].name.clone(),
            args: None,
            answer: Err(HOST_ERROR.to_owned()),
        };
        step.host.extend(failed_query.map(failure));
        step.role = None;
        step.caller.take_if(|caller| caller == DEFAULT_CALLER);
        step.now.take_if(|now| *now == last);
        // The verdict rests on the very text that is reported, read as a script would read it.
        let outcome = step.play(machine, from, last);
        Some(TraceStep { step, call: self.call, answers, before: from.cloned(), outcome })
    }
}
