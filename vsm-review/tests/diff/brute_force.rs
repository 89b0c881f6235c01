//! Runs two versions side by side through every step of one, with nothing but the evaluator.

use std::collections::{HashSet, VecDeque};

use test_random::values::{all_records, all_values};
use vsm_core::eval::{self, Answers, Configuration, EffectOutcome, Outcome, Question, Request};
use vsm_core::json::{ReadOptions, Reader, Secrets, fields_to_json};
use vsm_core::model::TransitionId;
use vsm_core::result::View;
use vsm_core::{Json, Machine, Type};

/// The search gives up after this many steps.
const MOST_STEPS: usize = 2500;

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
    agrees: Option<bool>,
    answers: Vec<((String, Json), Option<Json>)>,
}

#[derive(Default)]
struct Ending {
    is_refused: bool,
    reached: Option<Configuration>,
    effect: Option<(String, Json)>,
    questions: Vec<String>,
    reply: Option<Json>,
}

pub fn search(own: &Machine, other: &Machine) -> Findings {
    let (mut findings, mut seen, mut count) = (Findings::default(), HashSet::new(), 0);
    let mut pending: VecDeque<[Option<Configuration>; 2]> = VecDeque::from([[None, None]]);
    while let Some([from, other_from]) = pending.pop_front() {
        let offered = from
            .as_ref()
            .map_or(vec![TransitionId::START], |from| own.transitions_from(from.state).collect());
        for transition in offered.into_iter().map(|id| &own[id]) {
            let fields = || transition.parameters.iter().map(|parameter| &parameter.field);
            let records = all_records(own, fields());
            for (values, &role) in
                records.iter().flat_map(|values| transition.roles.iter().map(move |role| (values, role)))
            {
                let arguments = &fields_to_json(fields(), values, Secrets::Expose);
                let (role, now) = (Some(own[role].name.as_str()), transition.after.unwrap_or(0));
                let request = Request { call: &transition.json_name, arguments, role, caller: "local", now };
                let mut worlds = vec![World::default()];
                while let Some(world) = worlds.pop() {
                    count += 1;
                    if count > MOST_STEPS {
                        return findings;
                    }
                    let both = step(own, from.as_ref(), request, &world)
                        .and_then(|ending| Ok((ending, step(other, other_from.as_ref(), request, &world)?)));
                    let (ending, also) = match both {
                        Ok(both) => both,
                        Err(more) => {
                            worlds.extend(more);
                            continue;
                        }
                    };
                    let describe = || Some(format!("{request:?} in {world:?} from {from:?}"));
                    if gains((own, &ending), (other, &also)) {
                        return Findings { gain: describe(), ..findings };
                    }
                    if ending.reached.is_some() {
                        if findings.difference.is_none() && differs((own, &ending), (other, &also)) {
                            findings.difference = describe();
                        }
                        let next = [ending.reached, also.reached];
                        pending.extend(seen.insert(next.clone()).then_some(next));
                    }
                }
            }
        }
    }
    Findings { is_complete: true, ..findings }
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
    ending.effect != also.effect
        || ending.reply != also.reply
        || also.questions.iter().any(|question| !ending.questions.contains(question))
        || clash(&view.data(), &other_view.data())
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
    from: Option<&Configuration>,
    request: Request<'_>,
    world: &World,
) -> Result<Ending, Vec<World>> {
    let (mut ending, mut answers) = (Ending { is_refused: true, ..Ending::default() }, Answers::default());
    let Ok(call) = request.read(machine, from) else { return Ok(ending) };
    let read = |json: &Json, ty| Reader::for_host(machine, ReadOptions::default()).value("", json, ty).ok();
    let any =
        |ty: &Type| all_values(machine, ty).iter().map(|value| Some(value.to_json(ty))).collect::<Vec<_>>();
    loop {
        match eval::step(machine, from, &call, &answers) {
            Ok(Outcome::Ok(commit)) => {
                let reply = commit
                    .reply
                    .zip(machine[call.transition].reply.as_ref())
                    .map(|(value, ty)| value.to_json(ty));
                let reached = Some(Configuration { entered: 0, now: 0, ..commit.configuration });
                return Ok(Ending { is_refused: false, reached, reply, questions: answers.agreed, ..ending });
            }
            Ok(outcome) => {
                return Ok(Ending { is_refused: matches!(outcome, Outcome::Refused(_)), ..ending });
            }
            Err(Question::Entry(..)) => unreachable!("each collection is whole"),
            Err(Question::Confirm { texts, .. }) => match world.agrees {
                None => {
                    return Err([true, false]
                        .map(|agrees| World { agrees: Some(agrees), ..world.clone() })
                        .into());
                }
                Some(true) => answers.agreed = texts,
                Some(false) => return Ok(ending),
            },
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
