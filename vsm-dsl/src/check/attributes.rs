//! `#[…]`, and the spelling of names in JSON.

use std::collections::{HashMap, HashSet};

use vsm_core::Span;
use vsm_core::model::Prompt;

use super::Checker;
use super::facts::Site;
use crate::diagnostic::{Code, Diagnostic, listed};
use crate::syntax::ast::{Attribute, AttributeArgument as Argument, Notes, Template, Text};

/// What an attribute stands before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Machine,
    Constant,
    Enum,
    Variant,
    Field,
    Variable,
    State,
    StateField,
    Start,
    Transition,
    TransitionParameter,
    HostParameter,
    PlainParameter,
    Predicate,
    QueryOrEffect,
    RuleOrOffer,
    Other,
}

#[derive(Default)]
pub struct Attributes<'a> {
    pub prompts: Vec<(Option<&'a Text>, &'a Template)>,
    pub url: Option<&'a Template>,
    pub rename: Option<&'a Text>,
    pub rename_all: Option<&'a str>,
    pub tag: Option<&'a Text>,
    pub is_hidden: bool,
    pub is_key: bool,
    pub per_session: Option<Span>,
    pub allowed: Vec<String>,
}

/// Each attribute's name, how it is written, where it goes in words, and where it goes.
pub const KNOWN: [(&str, &str, &str, &[Subject]); 10] = {
    use Subject::*;
    [
        (
            "prompt",
            r#"`#[prompt("…")]` or `#[prompt("…", style = "human")]`"#,
            "a state, transition, parameter, field or variant",
            &[State, StateField, Start, Transition, TransitionParameter, HostParameter, Field, Variant],
        ),
        (
            "hidden",
            "`#[hidden]`",
            "a variable, a state's field, a query or an effect",
            &[Variable, StateField, QueryOrEffect],
        ),
        ("assumed", "`#[assumed]`", "a constant", &[Constant]),
        ("key", "`#[key]`", "a variable", &[Variable]),
        ("per_session", "`#[per_session]`", "a machine", &[Machine]),
        (
            "rename",
            r#"`#[rename("name")]`"#,
            "a field, parameter, variant or transition",
            &[Field, StateField, TransitionParameter, HostParameter, PlainParameter, Variant, Transition],
        ),
        ("rename_all", r#"`#[rename_all("snake_case")]`"#, "an enum", &[Enum]),
        ("tag", r#"`#[tag("name")]`"#, "an enum", &[Enum]),
        ("url", r#"`#[url("https://…")]`"#, "a `by host` transition", &[Transition]),
        (
            "allow",
            "`#[allow(stuck)]`",
            "a machine, state, transition, invariant, query, effect, offer or rule",
            &[Machine, State, Start, Transition, Predicate, QueryOrEffect, RuleOrOffer],
        ),
    ]
};

const CASES: [&str; 8] = [
    "snake_case",
    "kebab-case",
    "camelCase",
    "PascalCase",
    "lowercase",
    "UPPERCASE",
    "SCREAMING_SNAKE_CASE",
    "SCREAMING-KEBAB-CASE",
];

impl<'a> Checker<'a> {
    pub(super) fn attributes(&mut self, notes: &'a Notes, subject: Subject) -> Attributes<'a> {
        let mut found = Attributes::default();
        let mut seen = HashSet::new();
        for attribute in &notes.attributes {
            let name = attribute.name.text.as_str();
            let Some((_, form, places, subjects)) = KNOWN.iter().find(|known| known.0 == name) else {
                let names = KNOWN.map(|known| known.0);
                let help = format!("the attributes are {}", listed(names, "and"));
                self.report(Diagnostic {
                    code: Code::InvalidAttribute,
                    ..self.unknown("attribute", &attribute.name, names, &help)
                });
                continue;
            };
            let style = attribute.arguments.iter().find_map(|argument| match argument {
                Argument::Setting(_, style) => Some(&style.value),
                _ => None,
            });
            let (message, help) = if !subjects.contains(&subject) {
                (format!("`#[{name}]` does not go here"), format!("it goes on {places}"))
            } else if name != "allow" && !seen.insert((name, style)) {
                (format!("this `#[{name}]` repeats an earlier one"), "remove one of them".to_owned())
            } else if !self.read_attribute(attribute, &mut found) {
                (format!("`#[{name}]` does not take these arguments"), format!("write {form}"))
            } else {
                continue;
            };
            self.complain(Code::InvalidAttribute, attribute.span, message, help);
        }
        found
    }

    /// Whether the arguments have the right form.
    fn read_attribute(&mut self, attribute: &'a Attribute, found: &mut Attributes<'a>) -> bool {
        match (attribute.name.text.as_str(), attribute.arguments.as_slice()) {
            ("hidden", []) => found.is_hidden = true,
            ("assumed", []) => {}
            ("key", []) => found.is_key = true,
            ("per_session", []) => found.per_session = Some(attribute.span),
            ("prompt", [Argument::Template(text)]) => found.prompts.push((None, text)),
            ("prompt", [Argument::Template(text), Argument::Setting(key, style)]) if key.text == "style" => {
                self.machine.styles.insert(style.value.clone());
                if let Some(meant) = vsm_core::spelling::meant_style(&style.value, []) {
                    let message =
                        format!("the style `{}` looks like a slip", vsm_core::show::visible(&style.value));
                    let error = crate::Diagnostic::new(Code::InvalidAttribute, style.span, message);
                    self.misspelt_styles
                        .push(error.with_help(format!("write `{meant}`, or a name that is less like it")));
                }
                found.prompts.push((Some(style), text));
            }
            ("url", [Argument::Template(address)]) => found.url = Some(address),
            ("rename", [Argument::Text(name)]) if !name.value.is_empty() => found.rename = Some(name),
            ("tag", [Argument::Text(name)]) if !name.value.is_empty() => found.tag = Some(name),
            ("rename_all", [Argument::Text(case)]) if CASES.contains(&case.value.as_str()) => {
                found.rename_all = Some(&case.value);
            }
            ("rename_all", [Argument::Text(case)]) => {
                let help = format!("write {}", listed(CASES, "or"));
                self.complain(
                    Code::InvalidAttribute,
                    case.span,
                    format!("there is no case `{}`", case.value),
                    help,
                );
            }
            ("allow", codes @ [_, ..]) => {
                let warnings =
                    Code::ALL.iter().filter(|code| code.can_be_allowed()).map(|code| code.as_str());
                for code in codes {
                    let Argument::Word(code) = code else { return false };
                    if warnings.clone().any(|warning| warning == code.text) {
                        found.allowed.push(code.text.clone());
                    } else {
                        let help =
                            format!("only warnings can be allowed: {}", listed(warnings.clone(), "and"));
                        self.report(Diagnostic {
                            code: Code::InvalidAttribute,
                            ..self.unknown("warning", code, warnings.clone(), &help)
                        });
                    }
                }
            }
            _ => return false,
        }
        true
    }

    pub(super) fn prompts(&mut self, attributes: &Attributes<'a>) -> Vec<Prompt> {
        let prompt = |&(style, text): &(Option<&Text>, &'a Template)| {
            Some(Prompt {
                style: style.map(|style| style.value.clone()),
                text: self.template(text, Site::Prompt)?,
            })
        };
        attributes.prompts.iter().filter_map(prompt).collect()
    }

    /// Takes each thing's name, its name in JSON and its place. Two of the same name are reported elsewhere.
    pub(super) fn distinct_in_json<'n>(
        &mut self,
        things: impl IntoIterator<Item = (&'n str, &'n str, Span)>,
    ) {
        let mut seen = HashMap::new();
        for (name, json_name, span) in things {
            if let Some((other, earlier)) =
                seen.insert(json_name, (name, span)).filter(|(other, _)| *other != name)
            {
                let message = format!("`{name}` and `{other}` are both `{json_name}` in JSON");
                let error = Diagnostic::new(Code::JsonNameClash, span, message)
                    .with_secondary(earlier, "the other is here");
                self.report(error.with_help("give one of them another `#[rename(\"…\")]`"));
            }
        }
    }
}

impl Attributes<'_> {
    pub fn json_name(&self, otherwise: &str) -> String {
        self.rename.map_or(otherwise, |name| &name.value).to_owned()
    }

    /// A variant's name in the case that `#[rename_all]` asks for, as serde spells it.
    pub fn respell(&self, name: &str) -> String {
        let separated = |separator: char| {
            let mut words = String::new();
            for (at, letter) in name.char_indices() {
                words.extend((at > 0 && letter.is_uppercase()).then_some(separator));
                words.push(letter);
            }
            words
        };
        match self.rename_all {
            Some("snake_case") => separated('_').to_lowercase(),
            Some("kebab-case") => separated('-').to_lowercase(),
            Some("SCREAMING_SNAKE_CASE") => separated('_').to_uppercase(),
            Some("SCREAMING-KEBAB-CASE") => separated('-').to_uppercase(),
            Some("lowercase") => name.to_lowercase(),
            Some("UPPERCASE") => name.to_uppercase(),
            Some("camelCase") => {
                name.chars().take(1).flat_map(char::to_lowercase).chain(name.chars().skip(1)).collect()
            }
            _ => name.to_owned(),
        }
    }
}
