//! A run to lay over a graph: a script, a trace of the prover's, or a stored instance's journal.

use std::collections::BTreeMap;

use vsm_core::eval::{Configuration, Outcome};
use vsm_core::model::TransitionId;
use vsm_core::result::{View, outcome_members};
use vsm_core::script::{Script, Step};
use vsm_core::show::visible;
use vsm_core::{Json, Machine};
use vsm_prove::trace::{Sequel, Trace};

use crate::wording;

#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) title: String,
    pub(crate) steps: Vec<RunStep>,
    /// The position of the step from which it repeats for ever, if it does.
    pub(crate) loop_start: Option<usize>,
    /// The instance of a step that names none.
    started_last: Option<String>,
}

/// States and calls go by name, since a journal may be of another version of the machine.
#[derive(Clone, Debug)]
pub struct RunStep {
    /// `None` for a journal's entry that is no call.
    pub call: Option<String>,
    /// `None` if the run gives its instance no name.
    pub instance: Option<String>,
    /// The call with its arguments, and who made it.
    pub heading: String,
    /// `ok`, `refused`, `fault`, or the name of a journal's event.
    pub outcome: String,
    pub from: Option<String>,
    /// After a fault, where the step would have led.
    pub to: Option<String>,
    /// Why it did not go through.
    pub message: Option<String>,
    /// What each property that it breaks is for.
    pub purposes: Vec<String>,
    /// What the world said during the step.
    pub answers: Vec<String>,
    /// The variables, fields and props afterwards. A journal does not keep them.
    pub data: Vec<(String, String)>,
}

impl Run {
    /// Runs the steps as `vsm run --script` does.
    pub fn of_script(title: impl Into<String>, machine: &Machine, steps: &[Step]) -> Self {
        let (mut script, mut run) = (Script::new(machine), Self::new(title));
        for step in steps {
            let outcome = script.run(step);
            run.push_played(machine, step, &outcome, script.result(step, &outcome));
        }
        run
    }

    pub fn of_trace(title: impl Into<String>, machine: &Machine, trace: &Trace) -> Self {
        let mut run = Self::new(title);
        if let Some(Sequel::Loop(from)) = trace.sequel {
            run.loop_start = Some(from);
        }
        for each in &trace.steps {
            let configuration = match &each.outcome {
                Outcome::Ok(commit) => Some(&commit.configuration),
                _ => each.before.as_ref().filter(|_| !each.call.is_start()),
            };
            let ending = outcome_members(machine, each.call.transition, &each.outcome);
            let result = Json::Object([ending, view(machine, configuration).members()].concat());
            run.push_played(machine, &each.step, &each.outcome, result);
        }
        run
    }

    /// Shows what was recorded, and evaluates nothing.
    pub fn of_journal(title: impl Into<String>, entries: &[Json]) -> Self {
        let mut run = Self::new(title);
        for (index, entry) in entries.iter().enumerate() {
            let event = text(entry, "event").unwrap_or_default();
            // An intent is followed by the step that it belongs to, unless the effect is still under way.
            if event == "intent" && index + 1 < entries.len() {
                continue;
            }
            let step = Step::from_json(entry).ok().map(|step| Step { instance: None, ..step });
            let mut recorded = run.next_step(step.as_ref(), entry);
            if text(entry, "outcome").is_none() {
                recorded.outcome = event;
            }
            run.steps.push(recorded);
        }
        run
    }

    /// The calls and states of the run that the machine does not have.
    pub fn strangers(&self, machine: &Machine) -> Vec<&str> {
        let taken = self.steps.iter().filter(|step| step.outcome == "ok");
        let calls = taken.filter_map(|step| step.call.as_deref());
        let calls = calls.filter(|call| machine.transition_named(call).is_none());
        let states = self.steps.iter().filter_map(|step| step.to.as_deref());
        let mut all: Vec<_> =
            calls.chain(states.filter(|state| machine.state_named(state).is_none())).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), steps: Vec::new(), loop_start: None, started_last: None }
    }

    /// The state of each instance after so many steps.
    pub(crate) fn states_after(&self, count: usize) -> BTreeMap<Option<&str>, &str> {
        let each =
            self.steps[..count].iter().filter_map(|step| Some((step.instance.as_deref(), step.state()?)));
        each.collect()
    }

    fn push_played(&mut self, machine: &Machine, step: &Step, outcome: &Outcome, result: Json) {
        let mut played = self.next_step(Some(step), &result);
        let transition = machine.transition_named(&step.call);
        if let Some(transition) = transition.filter(|_| step.role.is_none()) {
            played.heading += &format!(" by {}", machine[machine[transition].roles[0]].name);
        }
        if let Outcome::Fault(fault) = outcome {
            let values = fault.breaches.iter().flat_map(|breach| &breach.values);
            let values: String = values.map(|(part, value)| format!("; {part} is {value}")).collect();
            let broken = fault.breaches.iter().map(|breach| {
                let property = &machine[breach.property];
                format!("breaks {} {}: {}", property.kind.as_str(), property.name, breach.what)
            });
            played.message = Some(visible(&(broken.collect::<Vec<_>>().join("; ") + &values)));
            played.purposes.extend(
                fault.breaches.iter().filter_map(|breach| wording::purpose(machine, breach.property)),
            );
            if let Some(attempted) = &fault.attempted {
                played.to = Some(machine[attempted.state].name.clone());
                played.data = data(&Json::Object(view(machine, Some(attempted)).members()));
            }
        }
        if transition == Some(TransitionId::START) && played.outcome == "ok" {
            (played.from, self.started_last) = (None, played.instance.clone());
        }
        self.steps.push(played);
    }

    fn next_step(&self, step: Option<&Step>, result: &Json) -> RunStep {
        let named = step.and_then(|step| step.instance.as_deref()).map(visible);
        let starts = step.is_some_and(|step| step.call == "start")
            && text(result, "outcome").is_some_and(|it| it == "ok");
        let instance = named.or_else(|| self.started_last.clone().filter(|_| !starts));
        let last = self.steps.iter().rfind(|earlier| earlier.instance == instance);
        RunStep {
            call: step.map(|step| step.call.clone()),
            heading: step.map_or_else(|| text(result, "event").unwrap_or_default(), heading),
            outcome: text(result, "outcome").unwrap_or_default(),
            from: last.and_then(RunStep::state).map(str::to_owned),
            instance,
            to: text(result, "state"),
            message: text(result, "message").or_else(|| text(result, "reason")),
            purposes: Vec::new(),
            answers: step.map(answers).unwrap_or_default(),
            data: data(result),
        }
    }
}

impl RunStep {
    /// Where its instance stands, which is not where a step that faulted would have led.
    fn state(&self) -> Option<&str> {
        if self.outcome == "fault" { self.from.as_deref() } else { self.to.as_deref() }
    }
}

/// `request(amount: 70.00) by agent`, after the instance's name if it has one.
pub fn heading(step: &Step) -> String {
    let role = step.role.as_ref().map(|role| format!(" by {role}")).unwrap_or_default();
    let instance = step.instance.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    visible(&format!("{instance}{}{}{role}", step.call, arguments(&step.args)))
}

pub fn answers(step: &Step) -> Vec<String> {
    let time = step.now.map(|now| format!("at {}", vsm_core::time::format_time(now.into())));
    let caller = step.caller.as_ref().map(|caller| format!("the caller is {}", Json::from(caller.as_str())));
    let declined = (!step.confirm).then(|| "the person does not confirm".to_owned());
    let approvals = step.approved_by.iter().map(|(role, name)| match name {
        Some(name) => format!("{} confirms as {role}", Json::from(name.as_str())),
        None => format!("{role} does not confirm"),
    });
    let host = step.host.iter().map(|entry| {
        let asked = format!("{}{}", entry.name, entry.args.as_ref().map(arguments).unwrap_or_default());
        match &entry.answer {
            Ok(answer) => format!("{asked} gives {answer}"),
            Err(_) => format!("{asked} is rejected"),
        }
    });
    time.into_iter()
        .chain(caller)
        .chain(declined)
        .chain(approvals)
        .chain(host)
        .map(|line| visible(&line))
        .collect()
}

/// `(amount: 70.00)`, or nothing if there are none.
fn arguments(object: &Json) -> String {
    let each: Vec<_> = object.members().iter().map(|(name, value)| format!("{name}: {value}")).collect();
    if each.is_empty() { String::new() } else { format!("({})", each.join(", ")) }
}

pub fn view<'v>(machine: &'v Machine, configuration: Option<&'v Configuration>) -> View<'v> {
    View { machine, configuration, shows_hidden: true, is_frozen: true }
}

/// The data and props of a result, each as a name and a value.
pub fn data(result: &Json) -> Vec<(String, String)> {
    let members = |name| result.get(name).map_or(&[][..], Json::members).iter();
    let values = members("data").map(|(name, value)| (name, value.to_string()));
    let props = members("established")
        .map(|(name, held)| (name, format!("established {}", arguments(held)).trim_end().to_owned()));
    values.chain(props).map(|(name, value)| (visible(name), visible(&value))).collect()
}

fn text(json: &Json, name: &str) -> Option<String> {
    json.get(name)?.as_str().map(visible)
}
