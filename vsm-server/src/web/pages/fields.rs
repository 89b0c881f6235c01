//! A form's fields as HTML, and what the browser sends back for them.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use maud::{Markup, html};
use vsm_core::Json;
use vsm_core::form::{Choice, Form, FormField, Input, key_of};
use vsm_core::show::visible;
use vsm_core::types::{NumberType, TextFormat, TextType, Unit};
use vsm_engine::digest::digest;

use super::layout::{sentence, text};
use crate::web::Problem;

/// The prefixes keep a parameter called `round` apart from the page's own fields. Of several values, the last counts.
const VALUE: &str = "value.";
/// Says that a set was asked for, since a browser sends nothing for one without a tick.
const SET: &str = "set.";
const MEMBER: &str = "member.";
/// Says that the field was on the page, whatever became of it.
const SHOWN: &str = "shown";
/// Says how it was worded there. That may depend on other fields, which can be changed in the same sending.
const WORDED: &str = "worded";
const LONGEST_REASON: usize = 2000;
const MOST_RADIO_BUTTONS: usize = 7;
/// Text that may be longer gets a box with several lines.
const LONGEST_LINE: usize = 256;

/// A form's body, or a query.
#[derive(Clone, Default)]
pub(super) struct FormData(Vec<(String, String)>);

impl FormData {
    pub fn read(encoded: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn set(&mut self, name: &str, value: Option<String>) {
        self.0.retain(|(key, _)| key != name);
        self.0.extend(value.map(|value| (name.to_owned(), value)));
    }

    /// Every name and value.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(name, value)| [name.as_str(), value])
    }

    pub fn has_fields(&self) -> bool {
        self.get(SHOWN).is_some()
    }

    pub fn had_field(&self, name: &str) -> bool {
        self.0.iter().any(|(key, value)| key == SHOWN && value == name)
    }

    pub fn had_wording_of(&self, field: &FormField) -> bool {
        self.0.contains(&(WORDED.to_owned(), wording(field)))
    }

    pub fn reason(&self) -> Result<Option<String>, Problem> {
        let reason = self.get("reason").unwrap_or_default().trim().replace("\r\n", "\n");
        if reason.chars().count() > LONGEST_REASON {
            let message =
                format!("a reason may have at most {LONGEST_REASON} characters, so nothing has changed");
            return Err(Problem::new(StatusCode::BAD_REQUEST, message));
        }
        Ok(Some(reason).filter(|reason| !reason.is_empty()))
    }

    pub fn answers(&self) -> Json {
        let shown = self.0.iter().filter(|(key, _)| key == SHOWN);
        let mut answers: BTreeMap<_, _> = shown.map(|(_, name)| (name.as_str(), Json::Null)).collect();
        for (key, value) in &self.0 {
            // Browsers send every line break as CRLF.
            let value = Json::from(value.replace("\r\n", "\n"));
            if let Some(name) = key.strip_prefix(VALUE) {
                answers.insert(name, value);
            } else if let Some(name) = key.strip_prefix(SET) {
                answers.insert(name, Json::Array(Vec::new()));
            } else if let Some(Json::Array(members)) =
                key.strip_prefix(MEMBER).and_then(|name| answers.get_mut(name))
            {
                members.push(value);
            }
        }
        Json::object(answers)
    }
}

pub(super) fn name_of(field: &str) -> String {
    format!("{VALUE}{field}")
}

fn wording(field: &FormField) -> String {
    digest([&*field.name, &field.title, field.description.as_deref().unwrap_or_default()])
}

pub(super) fn reason_box(typed: &str) -> Markup {
    html! {
        .field {
            label for="reason" { "Your reason " span.faint { "(optional)" } }
            textarea #reason name="reason" rows="2" maxlength=(LONGEST_REASON) aria-describedby="about-reason" { "\n" (typed) }
            p.hint #about-reason { "It goes into the history, where the person who asked can read it." }
        }
    }
}

/// All that is wrong with the answers, each leading to its field.
pub(super) fn problems(form: &Form) -> Markup {
    let wrong = form
        .fields
        .iter()
        .enumerate()
        .filter_map(|(position, it)| Some((position, it, it.problem.as_ref()?)));
    let wrong: Vec<_> = wrong.collect();
    html! {
        @if form.problem.is_some() || !wrong.is_empty() {
            .notice.bad role="alert" {
                (text(form.problem.as_deref().unwrap_or("Nothing has changed yet. Please correct this:")))
                @if !wrong.is_empty() {
                    ul { @for (position, field, problem) in wrong { li { a href={ "#field-" (position) } { (text(&field.title)) } ": " (text(&mistake(field, problem))) } } }
                }
            }
        }
    }
}

/// `typed` is what the field held when the form was last sent.
pub(super) fn draw(field: &FormField, position: usize, typed: Option<&Json>) -> Markup {
    let (id, about) = (format!("field-{position}"), format!("about-{position}"));
    let content = typed.or(field.default.as_ref()).filter(|content| !content.is_null());
    let (name, default) = (name_of(&field.name), content.map(key_of).filter(|text| !text.is_empty()));
    let is_default = |choice: &Choice| default.as_ref() == Some(&choice.key);
    let may_be_none = !field.is_required && field.default.is_none();
    let title = html! { (text(&field.title)) @if may_be_none { " " span.faint { "(optional)" } } };
    let limits = limits(&field.input);
    let is_news =
        |line: &&str| limits.as_ref().is_none_or(|it| !it.to_lowercase().contains(&line.to_lowercase()));
    let description =
        field.description.iter().flat_map(|it| it.lines()).filter(is_news).collect::<Vec<_>>().join("\n");
    let is_told = field.problem.as_ref().is_some_and(|problem| mistake(field, problem) != *problem);
    let hints = Some(description).filter(|it| !it.is_empty()).into_iter().chain(limits.filter(|_| !is_told));
    let notes = html! {
        div id=(about) {
            @if let Some(problem) = &field.problem { p.problem { (text(&sentence(&mistake(field, problem)))) } }
            @for hint in hints { p.hint { (text(&hint)) } }
        }
    };
    let invalid = field.problem.as_ref().map(|_| "true");
    let is_needed = field.is_required && !matches!(&field.input, Input::Text(text) if text.allows(""));
    html! {
        input type="hidden" name=(SHOWN) value=(field.name);
        input type="hidden" name=(WORDED) value=(wording(field));
        @match &field.input {
            Input::Flag => .field {
                input type="hidden" name=(name) value="false";
                label.option {
                    input id=(id) type="checkbox" name=(name) value="true" checked[default.as_deref() == Some("true")] aria-describedby=(about);
                    (text(&field.title))
                }
                (notes)
            },
            Input::Many(choices) => fieldset.field id=(id) aria-describedby=(about) {
                legend { (text(&field.title)) }
                input type="hidden" name={ (SET) (field.name) };
                @let ticked: Vec<_> = content.into_iter().filter_map(Json::as_array).flatten().map(key_of).collect();
                @for choice in choices {
                    label.option {
                        input type="checkbox" name={ (MEMBER) (field.name) } value=(choice.key) checked[ticked.contains(&choice.key)];
                        (text(&choice.title))
                    }
                }
                (notes)
            },
            Input::One(choices) if choices.len() <= MOST_RADIO_BUTTONS => fieldset.field id=(id) aria-describedby=(about) {
                legend { (title) }
                @for choice in choices {
                    label.option {
                        input type="radio" name=(name) value=(choice.key) checked[is_default(choice)] required[is_needed];
                        (text(&choice.title))
                    }
                }
                @if may_be_none { label.option { input type="radio" name=(name) value="" checked[default.is_none()]; span.faint { "No answer" } } }
                (notes)
            },
            input => .field {
                label for=(id) { (title) }
                @match input {
                    Input::One(choices) => select id=(id) name=(name) required[is_needed] aria-invalid=[invalid] aria-describedby=(about) {
                        @if field.default.is_none() { option value="" {} }
                        @for choice in choices { option value=(choice.key) selected[is_default(choice)] { (visible(&choice.title)) } }
                    },
                    Input::Secret => input id=(id) type="password" name=(name) required autocomplete="off" aria-invalid=[invalid] aria-describedby=(about);,
                    _ => @match line(input) {
                        Some((kind, keyboard)) => input id=(id) type=(kind) inputmode=[keyboard] name=(name) value=[&default] required[is_needed]
                            autocapitalize="off" aria-invalid=[invalid] aria-describedby=(about);,
                        // A parser drops the line break that follows the tag.
                        None => textarea id=(id) name=(name) rows="3" required[is_needed] aria-invalid=[invalid] aria-describedby=(about) {
                            "\n" (default.as_deref().unwrap_or_default())
                        },
                    },
                }
                (notes)
            },
        }
    }
}

/// The `type` and `inputmode` of a field that takes one line. The server alone judges what is typed: a
/// browser would round a large number, and has its own idea of an address.
fn line(input: &Input) -> Option<(&'static str, Option<&'static str>)> {
    Some(match input {
        // A phone's number pads have no minus, and some have a comma for the point.
        Input::Number(NumberType { unit: Unit::Decimals(0), min: 0.., .. }) => ("text", Some("numeric")),
        Input::Number(_) => ("text", None),
        Input::Text(TextType { format: Some(TextFormat::Email), .. }) => ("text", Some("email")),
        Input::Text(TextType { format: Some(TextFormat::Url), .. }) => ("text", Some("url")),
        Input::Text(TextType { format: Some(TextFormat::Date), .. }) => ("date", None),
        Input::Text(text) if text.format.is_some() || text.max <= LONGEST_LINE => ("text", None),
        _ => return None,
    })
}

/// The driver's words are for programs too. A person is told the field's limits instead, where it has any.
fn mistake(field: &FormField, problem: &str) -> String {
    match (&field.input, wanted(&field.input)) {
        (Input::One(_), _) if problem.starts_with("expected") => "choose one of these".to_owned(),
        (_, Some(wanted)) if problem.contains("expected") => format!("this must be {wanted}"),
        _ => problem.to_owned(),
    }
}

fn limits(input: &Input) -> Option<String> {
    match input {
        Input::Json(_) => Some("Write it as JSON.".to_owned()),
        Input::Text(TextType { format: Some(TextFormat::Date), .. }) => None,
        _ => wanted(input).map(|wanted| sentence(&wanted)),
    }
}

fn wanted(input: &Input) -> Option<String> {
    Some(match input {
        Input::Number(NumberType { unit: Unit::Time, .. }) => {
            "a time, such as 2026-01-31T09:00:00Z".to_owned()
        }
        Input::Number(NumberType { unit: Unit::Duration, .. }) => "a duration, such as 90m or 24h".to_owned(),
        Input::Number(number) if *number == NumberType::INT => "a whole number".to_owned(),
        Input::Number(NumberType { unit, min, max }) => {
            let range = format!("from {} to {}", unit.show(*min), unit.show(*max));
            match unit.decimals() {
                0 => format!("a whole number {range}"),
                1 => format!("a number {range}, with at most one decimal"),
                decimals => format!("a number {range}, with at most {decimals} decimals"),
            }
        }
        Input::Text(text) => match (&text.format, text.min, text.max) {
            (Some(TextFormat::Email), ..) => "an email address".to_owned(),
            (Some(TextFormat::Url), ..) => "a web address, such as https://example.com".to_owned(),
            (Some(TextFormat::Date), ..) => "a date".to_owned(),
            (Some(_), ..) => return None,
            (None, 0 | 1, max) if max == TextType::ANY.max => return None,
            (None, min, max) if min == max => format!("exactly {max} characters"),
            (None, 0, max) => format!("at most {max} characters"),
            (None, min, max) if max == TextType::ANY.max => format!("at least {min} characters"),
            (None, min, max) => format!("from {min} to {max} characters"),
        },
        _ => return None,
    })
}
