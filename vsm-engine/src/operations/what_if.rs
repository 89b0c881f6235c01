//! Instances of a machine that only exist in memory, and take the calls that another version recorded.

use std::collections::HashMap;

use vsm_core::eval::{Configuration, Outcome, RefusalCode};
use vsm_core::footprint::Footprint;
use vsm_core::model::{Target, TransitionId};
use vsm_core::script::{HostEntry, Step};
use vsm_core::{Json, Machine};

use crate::engine::Mapping;
use crate::engine::consequence::least_value;
use crate::engine::reasons::{AskedQuestion, questions};
use crate::engine::translation::translate;
use crate::engine::unchecked::replied_queries;

/// A timer that sets itself off again could otherwise fire for ever.
const MOST_TIMERS_BETWEEN_CALLS: u32 = 100_000;

pub(super) struct WhatIf<'m> {
    machine: &'m Machine,
    instances: HashMap<String, Member>,
    /// The configuration after the last step, which has the shared data.
    last: Option<Configuration>,
}

struct Member {
    configuration: Configuration,
    /// The timers that have fired since the state was entered.
    fired: Vec<TransitionId>,
}

/// What the rules make of a call.
#[derive(Clone, Debug)]
pub(super) enum Decision {
    /// With its questions, if those are known.
    Allowed(Option<Vec<AskedQuestion>>),
    Refused {
        code: String,
        rule: Option<String>,
        message: String,
    },
    Unknown(String),
}

pub(super) struct Played {
    pub decision: Decision,
    /// Whether it rests on an answer that was made up, because the host was never asked.
    pub is_assumed: bool,
    after: Option<(TransitionId, Configuration)>,
}

impl<'m> WhatIf<'m> {
    pub fn new(machine: &'m Machine) -> Self {
        Self { machine, instances: HashMap::new(), last: None }
    }

    /// Begins an instance from a checkpoint of the version `old`, unless it has been followed from its start.
    pub fn adopt(&mut self, id: &str, old: &Machine, configuration: &Configuration) {
        if !self.instances.contains_key(id)
            && let Ok(configuration) = translate(old, configuration, self.machine, &Mapping::default(), true)
        {
            self.last.get_or_insert_with(|| configuration.clone());
            self.instances.insert(id.to_owned(), Member { configuration, fired: Vec::new() });
        }
    }

    /// Every question gets a yes. With `assumes`, an effect that was never sent succeeds, and so does a query whose
    /// answer is only replied.
    pub fn play(&self, id: &str, step: &Step, assumes: bool) -> Played {
        let (machine, transition) = (self.machine, self.machine.transition_named(&step.call));
        let from = if transition == Some(TransitionId::START) { self.last.clone() } else { self.get(id) };
        if from.is_none() && transition != Some(TransitionId::START) {
            let reason = "its instance could not be started, or its pruned data does not fit this version";
            return Played { decision: Decision::Unknown(reason.to_owned()), is_assumed: false, after: None };
        }
        let mut step = Step { confirm: true, approved_by: Vec::new(), ..step.clone() };
        step.host.extend(transition.filter(|_| assumes).into_iter().flat_map(|id| stand_ins(machine, id)));
        let outcome = step.play(machine, from.as_ref(), 0);
        let may_ask = transition.is_some_and(|id| machine[id].confirms());
        let asked = || if may_ask { questions(machine, from.as_ref(), &step) } else { Vec::new() };
        let allowed = || Decision::Allowed(Some(asked()));
        let (decision, after) = match outcome {
            Outcome::Ok(commit) => (allowed(), Some(commit.configuration)),
            Outcome::Refused(refusal) => match refusal.code {
                RefusalCode::EffectFailed => (allowed(), None),
                RefusalCode::HostError | RefusalCode::InDoubt => {
                    let reason =
                        refusal.message.replace("the step has no `host` entry", "the host gave no answer");
                    (Decision::Unknown(reason), None)
                }
                code => {
                    let (code, rule) = (code.as_str().to_owned(), refusal.rule);
                    (Decision::Refused { code, rule, message: refusal.message }, None)
                }
            },
            Outcome::Fault(fault) => (
                Decision::Refused { code: "fault".to_owned(), rule: None, message: fault.message(machine) },
                None,
            ),
        };
        Played { decision, is_assumed: assumes, after: transition.zip(after) }
    }

    /// Takes the step as it goes if each query that has no recorded answer gives an error. A `catch` may note that.
    pub fn commit_failure(&mut self, id: &str, step: &Step) {
        let (machine, mut step) = (self.machine, step.clone());
        let Some(transition) = machine.transition_named(&step.call) else { return };
        for query in Footprint::of_transition(machine, transition).queries {
            step.host.push(HostEntry {
                name: machine[query].name.clone(),
                args: None,
                answer: Err(String::new()),
            });
        }
        self.commit(id, self.play(id, &step, false));
    }

    /// Whether an effect's failure leaves the call in doubt, unless the binding says what the failure means.
    pub fn may_doubt(&self, call: &str) -> bool {
        changes_data_by_effect(self.machine, call)
    }

    pub fn commit(&mut self, id: &str, played: Played) {
        let Some((transition, after)) = played.after else { return };
        let new = || Member { configuration: after.clone(), fired: Vec::new() };
        let member = self.instances.entry(id.to_owned()).or_insert_with(new);
        let before = &member.configuration;
        let always_enters = !self.machine[transition].targets.contains(&Target::Stay);
        if always_enters || (before.state, before.entered) != (after.state, after.entered) {
            member.fired.clear();
        }
        member.configuration.clone_from(&after);
        self.last = Some(after);
    }

    /// Fires the instance's timers that are due by the time of `step`. If that is the firing of one, it is used.
    pub fn fire_timers(&mut self, id: &str, step: &Step) {
        for _ in 0..MOST_TIMERS_BETWEEN_CALLS {
            let machine = self.machine;
            let Some(member) = self.instances.get_mut(id) else { return };
            let timers =
                machine.transitions_from(member.configuration.state).filter(|it| !member.fired.contains(it));
            let deadline = |timer: TransitionId| {
                Some((member.configuration.entered.saturating_add(machine[timer].after?), timer))
            };
            let next = timers.filter_map(deadline).min_by_key(|&(time, _)| time);
            let Some((time, timer)) = next.filter(|&(time, _)| Some(time) <= step.now) else { return };
            member.fired.push(timer);
            let mut firing = step.clone();
            if machine[timer].json_name != step.call {
                (firing.call, firing.now) = (machine[timer].json_name.clone(), Some(time));
                (firing.args, firing.role, firing.caller) = (Json::Null, None, Some("timer".to_owned()));
                firing.host.clear();
            }
            self.commit(id, self.play(id, &firing, true));
        }
    }

    fn get(&self, id: &str) -> Option<Configuration> {
        let mut configuration = self.instances.get(id)?.configuration.clone();
        configuration.take_shared(self.machine, self.last.as_ref()?);
        Some(configuration)
    }
}

/// A least answer for each query and effect that the decision cannot depend on.
fn stand_ins(machine: &Machine, id: TransitionId) -> Vec<HostEntry> {
    let queries =
        replied_queries(machine, id).into_iter().map(|id| (&machine[id].name, Some(&machine[id].result)));
    let effects = Footprint::of_transition(machine, id).effects.into_iter();
    let all = queries.chain(effects.map(|id| (&machine[id].name, machine[id].result.as_ref())));
    let entry = |(name, ty): (&String, Option<&vsm_core::Type>)| {
        let answer = ty.and_then(|ty| Some(least_value(ty)?.to_json(ty))).into();
        HostEntry { name: name.clone(), args: None, answer: Ok(answer) }
    };
    all.map(entry).collect()
}

pub(super) fn changes_data_by_effect(machine: &Machine, call: &str) -> bool {
    let is_so =
        |id: TransitionId| machine[id].runs_effect() && Footprint::of_transition(machine, id).changes_data();
    machine.transition_named(call).is_some_and(is_so)
}
