//! Runs two versions side by side through every step of one, with nothing but the evaluator.
//!
//! It tries a few texts, two instances where they share data, and whole hours where time matters.

use std::collections::{HashSet, VecDeque};

use test_random::values::all_values;
use vsm_core::eval::{self, Answers, Configuration, EffectOutcome, Instances, Outcome, Question, Request};
use vsm_core::json::{ReadOptions, Reader, Secrets, fields_to_json};
use vsm_core::model::{ExprKind, Transition, TransitionId};
use vsm_core::result::View;
use vsm_core::{Json, Machine, Type, Value};

const MOST_INSTANCES: usize = 2;
const HOUR: i64 = 3_600_000;
const TEXTS: [&str; 3] = ["a", "b", "ab"];

#[derive(Default)]
pub struct Findings {
    /// A step that the first version allows and the second does not.
    pub gain: Option<String>,
    /// A step that both allow, and that is not the same.
    pub difference: Option<String>,
    pub is_complete: bool,
}

/// All that the person and the host have said in one step. A question is the host's name for it, and its arguments.
#[derive(Clone, Debug, Default)]
struct World {
    agrees: std::collections::BTreeMap<Option<String>, bool>,
    answers: Vec<((String, Json), Option<Json>)>,
}

#[derive(Default)]
struct Ending {
    is_refused: bool,
    reached: Option<Configuration>,
    /// All the instances, if it was committed.
    instances: Instances,
    effect: Option<(String, Json)>,
    questions: Vec<eval::Confirmation>,
    reply: Option<Json>,
}

/// It gives up after `most_steps`.
pub fn search(own: &Machine, other: &Machine, most_steps: usize) -> Findings {
    let (mut findings, mut seen, mut count) = (Findings::default(), HashSet::new(), 0);
    let most_instances =
        if own.has_shared_variables() || other.has_shared_variables() { MOST_INSTANCES } else { 1 };
    let is_timed = reads_time(own) || reads_time(other);
    let mut pending = VecDeque::from([([Instances::default(), Instances::default()], 0)]);
    while let Some(([instances, others], last)) = pending.pop_front() {
        let mut offered =
            Vec::from_iter((instances.len() < most_instances).then_some((None, TransitionId::START)));
        for position in (0..instances.len()).map(Some) {
            let state = instances.get(own, position).unwrap().state;
            offered.extend(own.transitions_from(state).map(|id| (position, id)));
        }
        for (position, id) in offered {
            let transition = &own[id];
            let times = if is_timed { vec![last, last + HOUR] } else { vec![transition.after.unwrap_or(0)] };
            for (arguments, role, now) in calls(own, transition, &times) {
                let (arguments, role) = (&arguments, Some(role));
                let request = Request { call: &transition.json_name, arguments, role, caller: "local", now };
                let mut worlds = vec![World::default()];
                while let Some(world) = worlds.pop() {
                    count += 1;
                    if count > most_steps {
                        return findings;
                    }
                    let play =
                        |machine, instances| step(machine, (instances, position), request, &world, is_timed);
                    let (ending, also) =
                        match play(own, &instances).and_then(|it| Ok((it, play(other, &others)?))) {
                            Ok(both) => both,
                            Err(more) => {
                                worlds.extend(more);
                                continue;
                            }
                        };
                    let describe =
                        || Some(format!("{request:?} in {world:?} at {position:?} of {instances:?}"));
                    if gains((own, &ending), (other, &also)) {
                        return Findings { gain: describe(), ..findings };
                    }
                    if ending.reached.is_some() {
                        if findings.difference.is_none() && differs((own, &ending), (other, &also)) {
                            findings.difference = describe();
                        }
                        let now = if is_timed { now } else { 0 };
                        let is_new =
                            seen.insert((all(own, &ending.instances), all(other, &also.instances), now));
                        pending.extend(is_new.then_some(([ending.instances, also.instances], now)));
                    }
                }
            }
        }
    }
    // Some times and texts were left out, and with them perhaps a run that allows more.
    let is_finite =
        |machine: &Machine| machine.locals.iter().all(|it| !matches!(it.ty.base(), Type::Text(_)));
    Findings { is_complete: !is_timed && most_instances == 1 && is_finite(own), ..findings }
}

fn reads_time(machine: &Machine) -> bool {
    let mut found = machine.variables.iter().any(|variable| variable.field.ty.tally().is_some());
    machine.walk_expressions(&mut |expr| found |= matches!(expr.kind, ExprKind::Now));
    found
}

fn all(machine: &Machine, instances: &Instances) -> Vec<Configuration> {
    (0..instances.len()).filter_map(|position| instances.get(machine, Some(position))).collect()
}

/// Each choice of arguments, role and time.
fn calls<'m>(machine: &'m Machine, transition: &Transition, times: &[i64]) -> Vec<(Json, &'m str, i64)> {
    let fields = || transition.parameters.iter().map(|parameter| &parameter.field);
    let mut records = vec![Vec::new()];
    for field in fields() {
        let values = match field.ty.base() {
            Type::Text(ty) => TEXTS.into_iter().filter(|text| ty.allows(text)).map(Value::text).collect(),
            _ => all_values(machine, &field.ty),
        };
        let longer = |head: &Vec<Value>| {
            Vec::from_iter(values.iter().map(|it| [head.clone(), vec![it.clone()]].concat()))
        };
        records = records.iter().flat_map(longer).collect();
    }
    let mut calls = Vec::new();
    for values in &records {
        for &role in &transition.roles {
            let arguments = fields_to_json(fields(), values, Secrets::Expose);
            calls.extend(times.iter().map(|&now| (arguments.clone(), machine[role].name.as_str(), now)));
        }
    }
    calls
}

fn gains((own, ending): (&Machine, &Ending), (other, also): (&Machine, &Ending)) -> bool {
    let state = ending.reached.as_ref().map(|reached| &own[reached.state].name);
    (also.is_refused && !ending.is_refused)
        || (ending.effect.is_some() && ending.effect != also.effect)
        || (state.is_some() && state != also.reached.as_ref().map(|reached| &other[reached.state].name))
}

fn differs((own, ending): (&Machine, &Ending), (other, also): (&Machine, &Ending)) -> bool {
    let [view, other_view] = [(own, ending), (other, also)].map(|(machine, ending)| View {
        machine,
        configuration: ending.reached.as_ref(),
        shows_hidden: true,
        is_frozen: false,
    });
    let is_shared = |(name, _): &&(String, Json)| {
        [own, other].iter().all(|machine| machine.props.iter().any(|prop| prop.name == *name))
    };
    let props = |view: &View<'_>| {
        Json::Object(view.established().members().iter().filter(is_shared).cloned().collect())
    };
    // With another window, or shared in one version only, a variable is meant to hold something else.
    let kind = |machine: &Machine, name: &str| {
        let variable = machine.variables.iter().find(|variable| variable.field.json_name == name);
        variable.map_or((false, None), |it| (it.is_shared, it.field.ty.tally().map(|tally| tally.window)))
    };
    let mut data = view.data().members().to_vec();
    data.retain(|(name, _)| kind(own, name) == kind(other, name));
    ending.effect != also.effect
        || ending.reply != also.reply
        || also.questions.iter().any(|question| !ending.questions.contains(question))
        || clash(&Json::Object(data), &other_view.data())
        || props(&view).members().len() != props(&other_view).members().len()
        || clash(&props(&view), &props(&other_view))
}

/// Whether they differ in a part that both have.
fn clash(a: &Json, b: &Json) -> bool {
    match (a, b) {
        (Json::Object(members), Json::Object(_)) => {
            members.iter().any(|(name, value)| b.get(name).is_some_and(|other| clash(value, other)))
        }
        (Json::Array(a), Json::Array(b)) => a.len() != b.len() || a.iter().zip(b).any(|(a, b)| clash(a, b)),
        _ => a != b,
    }
}

/// If `world` does not say enough, gives each way in which it could say one thing more.
fn step(
    machine: &Machine,
    (instances, position): (&Instances, Option<usize>),
    request: Request<'_>,
    world: &World,
    is_timed: bool,
) -> Result<Ending, Vec<World>> {
    let from = instances.get(machine, position);
    let from = from.as_ref();
    let (mut ending, mut answers) = (Ending { is_refused: true, ..Ending::default() }, Answers::default());
    let Ok(call) = request.read(machine, from) else { return Ok(ending) };
    let read = |json: &Json, ty| Reader::for_host(machine, ReadOptions::default()).value("", json, ty).ok();
    let any =
        |ty: &Type| all_values(machine, ty).iter().map(|value| Some(value.to_json(ty))).collect::<Vec<_>>();
    loop {
        match eval::step(machine, from, &call, &answers) {
            Ok(Outcome::Ok(mut commit)) => {
                if !is_timed {
                    (commit.configuration.entered, commit.configuration.now) = (0, 0);
                }
                let (mut instances, mut outcome) = (instances.clone(), Outcome::Ok(commit));
                instances.commit(machine, position, &mut outcome);
                let Outcome::Ok(commit) = outcome else { return Ok(Ending { is_refused: false, ..ending }) };
                let reply = commit
                    .reply
                    .zip(machine[call.transition].reply.as_ref())
                    .map(|(value, ty)| value.to_json(ty));
                let (reached, questions) = (Some(commit.configuration), answers.agreed);
                return Ok(Ending { is_refused: false, reached, instances, reply, questions, ..ending });
            }
            Ok(outcome) => {
                return Ok(Ending { is_refused: matches!(outcome, Outcome::Refused(_)), ..ending });
            }
            Err(Question::Entry(..)) => unreachable!("each collection is whole"),
            Err(Question::Confirm { texts, .. }) => {
                for asked in &texts {
                    let with = |agrees| {
                        let mut world = world.clone();
                        world.agrees.insert(asked.role.clone(), agrees);
                        world
                    };
                    match world.agrees.get(&asked.role) {
                        None => return Err([true, false].map(with).into()),
                        Some(true) => {}
                        Some(false) => return Ok(ending),
                    }
                }
                answers.agreed = texts;
            }
            Err(Question::Query(id, arguments)) => {
                let query = &machine[id];
                let question =
                    (query.name.clone(), fields_to_json(&query.parameters, &arguments, Secrets::Expose));
                let answer = world.answer(question, || any(&query.result))?;
                let Some(value) = answer.and_then(|json| read(json, &query.result)) else {
                    return Ok(ending);
                };
                answers.queries.insert((id, arguments), value);
            }
            Err(Question::Effect(id, arguments)) => {
                let effect = &machine[id];
                let fields = effect.parameters.iter().map(|parameter| &parameter.field);
                let question = (effect.name.clone(), fields_to_json(fields, &arguments, Secrets::Expose));
                ending.effect = Some(question.clone());
                let results = || {
                    effect
                        .result
                        .as_ref()
                        .map_or(vec![Some(Json::Null)], any)
                        .into_iter()
                        .chain([None])
                        .collect()
                };
                answers.effect = Some(match (world.answer(question, results)?, &effect.result) {
                    (None, _) => EffectOutcome::Rejected("no".to_owned()),
                    (Some(_), None) => EffectOutcome::Done(None),
                    (Some(json), Some(ty)) => match read(json, ty) {
                        None => return Ok(ending),
                        value => EffectOutcome::Done(value),
                    },
                });
            }
        }
    }
}

impl World {
    /// `None` is a rejection.
    fn answer(
        &self,
        question: (String, Json),
        all: impl FnOnce() -> Vec<Option<Json>>,
    ) -> Result<Option<&Json>, Vec<World>> {
        let with = |answer| {
            let mut more = self.clone();
            more.answers.push((question.clone(), answer));
            more
        };
        let known = self.answers.iter().find(|(asked, _)| *asked == question);
        known.map(|(_, answer)| answer.as_ref()).ok_or_else(|| all().into_iter().map(with).collect())
    }
}
