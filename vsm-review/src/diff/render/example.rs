//! An example in words.

use vsm_core::Json;
use vsm_core::script::Step;
use vsm_core::show::visible;
use vsm_core::time::format_time;

use super::Purpose;
use crate::diff::joint::Scope;
use crate::diff::replay::{Ending, Example, Place, StepResult};

/// A longer run is shown by its two ends, and a longer line by its start. The JSON has all of both.
const MOST_STEPS: usize = 12;
const MOST_CHARACTERS: usize = 400;

impl Example {
    pub(super) fn lines(&self, purpose: Purpose) -> Vec<String> {
        let (mut lines, versions) = (Vec::new(), purpose.versions());
        let run = self.run.as_deref().unwrap_or_default();
        for (index, step) in run.iter().enumerate() {
            if index < MOST_STEPS / 2 || index + MOST_STEPS / 2 >= run.len() {
                lines.extend(call(&format!("{}. ", index + 1), step));
            } else if index == MOST_STEPS / 2 {
                lines.push("…".to_owned());
            }
        }
        if let Some(place) = self.from.as_ref().filter(|_| !self.is_run_of_both) {
            let caveat = match self.run {
                Some(_) => format!(" (only the {} version gets here by these steps)", versions[0]),
                None if self.scope == Scope::Calls => " (no run to here was found)".to_owned(),
                None => String::new(),
            };
            lines.push(format!("in {}{caveat}", place.state));
            lines.extend(facts(place).iter().map(|fact| format!("   with {fact}")));
        }
        // An invariant of configurations is tried by a step that does nothing, named after its state.
        if self.from.as_ref().is_none_or(|place| self.scope != Scope::Claim || place.state != self.step.call)
        {
            let number = if self.run.is_some() { format!("{}. ", run.len() + 1) } else { String::new() };
            lines.extend(call(&number, &self.step));
        }
        let mut endings = [0, 1].map(|side| format!("{}: {}", versions[side], self.ending(side)));
        if versions[0] == "new" {
            endings.reverse();
        }
        lines.into_iter().chain(endings).map(|line| shortened(&visible(&line))).collect()
    }

    fn ending(&self, side: usize) -> String {
        let (Ending { result, questions, effect }, other) = (&self.endings[side], &self.endings[1 - side]);
        let mut parts = Vec::new();
        if *questions != other.questions
            && self.scope == Scope::Calls
            && !matches!(other.result, StepResult::Refused { .. })
        {
            parts.extend(questions.iter().map(|it| match (&it.role, Json::from(it.text.as_str())) {
                (Some(role), text) => format!("asks {role} {text}"),
                (None, text) => format!("asks {text}"),
            }));
        }
        parts.extend(effect.iter().map(|(name, args)| format!("runs {name}({})", members(args.members()))));
        match result {
            StepResult::Refused { code, message } if message.is_empty() => {
                parts.push(format!("refused ({code})"))
            }
            StepResult::Refused { code, message } => parts.push(format!("refused ({code}): {message}")),
            StepResult::Fault { message } => parts.push(format!("fault: {message}")),
            StepResult::Committed { place, reply } => {
                parts.push(if self.scope == Scope::Calls {
                    format!("goes to {}", place.state)
                } else {
                    "passes".to_owned()
                });
                if let StepResult::Committed { place: there, reply: other_reply } = &other.result
                    && there.state == place.state
                {
                    let shared = facts(there);
                    parts.extend(facts(place).into_iter().filter(|fact| !shared.contains(fact)));
                    let restarted =
                        place.entered.filter(|_| there.entered.is_some() && there.entered != place.entered);
                    parts.extend(
                        restarted.map(|time| format!("timers count from {}", format_time(time.into()))),
                    );
                    parts.extend((reply != other_reply).then(|| format!("replies {reply}")));
                }
            }
        }
        parts.join(", ")
    }
}

fn call(number: &str, step: &Step) -> Vec<String> {
    let mut line = format!("{number}{}({})", step.call, members(step.args.members()));
    line.extend(step.instance.iter().map(|instance| format!(" in instance {instance}")));
    line.extend(step.role.iter().filter(|role| *role != "agent").map(|role| format!(" by {role}")));
    line.extend(step.caller.iter().map(|caller| format!(" as {}", Json::from(caller.as_str()))));
    line.extend(step.now.map(|now| format!(" at {}", format_time(now.into()))));
    line.extend((!step.confirm).then_some(", without the person's agreement"));
    let refusers = step.approved_by.iter().filter(|(_, name)| name.is_none());
    line.extend(refusers.map(|(role, _)| format!(", without the agreement of {role}")));
    let answers = step.host.iter().filter_map(|entry| match (&entry.args, &entry.answer) {
        (_, Err(_)) => Some(format!("   the host rejects {}", entry.name)),
        (Some(args), Ok(answer)) => {
            Some(format!("   {}({}) gives {answer}", entry.name, members(args.members())))
        }
        (None, Ok(answer)) => (!answer.is_null()).then(|| format!("   {} gives {answer}", entry.name)),
    });
    [line].into_iter().chain(answers).collect()
}

fn facts(place: &Place) -> Vec<String> {
    let data = place.data.iter().map(|(name, value)| format!("{name} = {value}"));
    let props = place.established.iter().map(|(name, held)| match held.members() {
        [] => name.clone(),
        values => format!("{name}({})", members(values)),
    });
    data.chain(props).collect()
}

fn members(members: &[(String, Json)]) -> String {
    members.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(", ")
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}
