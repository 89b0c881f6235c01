//! A form's fields as HTML, and what the browser sends back for them.

use std::collections::BTreeMap;

use maud::{Markup, html};
use vsm_core::Json;
use vsm_core::form::{Choice, FormField, Input, key_of};
use vsm_core::show::visible;
use vsm_core::types::{NumberType, TextFormat, TextType, Unit};

use super::layout::{sentence, text};

/// The prefixes keep a parameter called `round` apart from the page's own fields. Of several values, the last counts.
const VALUE: &str = "value.";
/// Says that a set was asked for, since a browser sends nothing for one without a tick.
const SET: &str = "set.";
const MEMBER: &str = "member.";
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

    pub fn answers(&self) -> Json {
        let mut answers = BTreeMap::new();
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

pub(super) fn draw(field: &FormField, position: usize) -> Markup {
    let (id, about) = (format!("field-{position}"), format!("about-{position}"));
    let (name, default) = (name_of(&field.name), field.default.as_ref().map(key_of));
    let is_default = |choice: &Choice| default.as_ref() == Some(&choice.key);
    let may_be_none = !field.is_required && default.is_none();
    let title = html! { (text(&field.title)) @if may_be_none { " " span.faint { "(optional)" } } };
    let hints = field.description.clone().into_iter().chain(range(&field.input));
    let notes = html! {
        div id=(about) {
            @if let Some(problem) = &field.problem { p.problem role="alert" { (text(&sentence(problem))) } }
            @for hint in hints { p.hint { (text(&hint)) } }
        }
    };
    let invalid = field.problem.as_ref().map(|_| "true");
    let is_needed = field.is_required && !matches!(&field.input, Input::Text(text) if text.allows(""));
    html! {
        @match &field.input {
            Input::Flag => .field {
                input type="hidden" name=(name) value="false";
                label.option {
                    input type="checkbox" name=(name) value="true" checked[default.as_deref() == Some("true")] aria-describedby=(about);
                    (text(&field.title))
                }
                (notes)
            },
            Input::Many(choices) => fieldset.field aria-describedby=(about) {
                legend { (text(&field.title)) }
                input type="hidden" name={ (SET) (field.name) };
                @let ticked: Vec<_> = field.default.iter().filter_map(Json::as_array).flatten().map(key_of).collect();
                @for choice in choices {
                    label.option {
                        input type="checkbox" name={ (MEMBER) (field.name) } value=(choice.key) checked[ticked.contains(&choice.key)];
                        (text(&choice.title))
                    }
                }
                (notes)
            },
            Input::One(choices) if choices.len() <= MOST_RADIO_BUTTONS => fieldset.field aria-describedby=(about) {
                legend { (title) }
                @for choice in choices {
                    label.option {
                        input type="radio" name=(name) value=(choice.key) checked[is_default(choice)] required[is_needed];
                        (text(&choice.title))
                    }
                }
                @if may_be_none { label.option { input type="radio" name=(name) value="" checked; span.faint { "No answer" } } }
                (notes)
            },
            input => .field {
                label for=(id) { (title) }
                @match input {
                    Input::One(choices) => select id=(id) name=(name) required[is_needed] aria-invalid=[invalid] aria-describedby=(about) {
                        @if default.is_none() { option value="" {} }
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

fn range(input: &Input) -> Option<String> {
    match input {
        Input::Number(NumberType { unit: Unit::Time, .. }) => {
            Some("A time, such as 2026-01-31T09:00:00Z.".to_owned())
        }
        Input::Number(NumberType { unit: Unit::Duration, .. }) => {
            Some("A duration, such as 90m or 24h.".to_owned())
        }
        Input::Number(number) if *number != NumberType::INT => {
            Some(format!("From {} to {}.", number.unit.show(number.min), number.unit.show(number.max)))
        }
        Input::Json(_) => Some("Write it as JSON.".to_owned()),
        _ => None,
    }
}
