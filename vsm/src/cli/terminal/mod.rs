//! The terminal as a channel of the driver. Questions go to standard error.

pub mod prompts;

use async_trait::async_trait;
use vsm_core::Json;
use vsm_core::form::{Choice, Form, FormField, Input, key_of};
use vsm_core::show::visible;
use vsm_engine::driver::{Answer, Channel, Kind, Question};
use vsm_engine::engine::{Outcome, Report};

use super::output::{self, BAD, FAINT, GOOD, STRONG};

#[derive(Default)]
pub struct Terminal {
    pub questions: usize,
}

#[async_trait]
impl Channel for Terminal {
    async fn ask(&mut self, question: &Question) -> Answer {
        self.questions += 1;
        let (kind, form) = (question.kind.clone(), question.form.clone());
        // The engine's other tasks go on while the person thinks.
        let answer = tokio::task::spawn_blocking(move || put(&kind, &form)).await;
        answer.ok().flatten().unwrap_or(Answer::Cancel)
    }

    fn taken(&mut self, call: &str, report: Report) {
        let state = visible(&report.state.unwrap_or_default());
        output::print(format_args!("{GOOD}✓{GOOD:#} {} → {STRONG}{state}{STRONG:#}\n", visible(call)));
        let Outcome::Ok { reply, failed } = report.outcome else { return };
        let said = [("reply", reply.unwrap_or_default()), ("failed", failed.into())];
        let data = report.data.members().iter().map(|(name, value)| (name.as_str(), value.clone()));
        for (name, value) in said.into_iter().filter(|(_, value)| !value.is_null()).chain(data) {
            output::print(format_args!("  {FAINT}{name}{FAINT:#} {}\n", visible(&value.to_string())));
        }
    }
}

pub fn show_problem(problem: &str) {
    output::eprint(format_args!("{BAD}✗{BAD:#} {}\n", visible(problem)));
}

pub fn show_message(message: &str) {
    output::eprint("\n");
    message.lines().for_each(|line| output::eprint(format_args!("{STRONG}{}{STRONG:#}\n", visible(line))));
}

fn put(kind: &Kind, form: &Form) -> Option<Answer> {
    show_message(&form.message);
    form.problem.iter().for_each(|problem| show_problem(problem));
    match kind {
        Kind::Affirm => prompts::flag("Go ahead?", Some(false))
            .map(|is_yes| if is_yes { Answer::yes() } else { Answer::Decline }),
        Kind::Select | Kind::Survey => {
            let mut members = Vec::new();
            for field in &form.fields {
                members.push((field.name.clone(), fill_in(field)?));
            }
            Some(Answer::Accept(Json::Object(members)))
        }
        _ => Some(Answer::Unreachable),
    }
}

/// A field that is left empty has its default, or else `null`.
fn fill_in(field: &FormField) -> Option<Json> {
    let (title, default) = (&field.title, field.default.as_ref());
    for line in field.description.iter().flat_map(|text| text.lines()) {
        output::eprint(format_args!("{FAINT}{}{FAINT:#}\n", visible(line)));
    }
    field.problem.iter().for_each(|problem| show_problem(&format!("{}: {problem}", field.name)));
    let position = |choices: &[Choice], value: &Json| choices.iter().position(|it| it.key == key_of(value));
    let may_be_absent = !field.is_required && default.is_none();
    let typed = match &field.input {
        Input::Flag if !may_be_absent => {
            return prompts::flag(title, default.map(|it| key_of(it) == "true")).map(Json::Bool);
        }
        Input::Secret => prompts::secret(title)?,
        Input::One(choices) => {
            let absent = may_be_absent.then(|| Choice::new("".into(), "(none)"));
            let choices: Vec<_> = choices.iter().cloned().chain(absent).collect();
            prompts::one(title, &choices, default.and_then(|it| position(&choices, it)))?
        }
        Input::Many(choices) => {
            let defaults = default.and_then(Json::as_array).unwrap_or_default();
            let defaults: Vec<_> = defaults.iter().filter_map(|it| position(choices, it)).collect();
            return prompts::many(title, choices, &defaults).map(Json::array);
        }
        _ => prompts::text(title, &hint(field))?,
    };
    Some(match default {
        _ if !typed.is_empty() => typed.into(),
        Some(default) => default.clone(),
        None if may_be_absent => Json::Null,
        None => typed.into(),
    })
}

fn hint(field: &FormField) -> String {
    let allowed = match &field.input {
        Input::Flag => Some("true or false".to_owned()),
        Input::Number(number) => Some(number.to_string()),
        Input::Json(_) => Some("JSON".to_owned()),
        _ => None,
    };
    let if_empty = match &field.default {
        Some(default) => Some(format!("default {}", key_of(default))),
        None => (!field.is_required).then(|| "may be left empty".to_owned()),
    };
    allowed.into_iter().chain(if_empty).collect::<Vec<_>>().join("; ")
}
