//! The few values by which a person tells one waiting item from another. None of them is hidden.

use serde::{Deserialize, Serialize};
use vsm_core::eval::{Call, Configuration, wording};
use vsm_core::footprint::DataFlow;
use vsm_core::form::label;
use vsm_core::model::{Template, TransitionId};
use vsm_core::show::{Outline, alternatives, in_words, visible};
use vsm_core::types::{Field, Unit};
use vsm_core::{Machine, Type, Value};

use super::Instance;

/// The style of a state's `#[prompt]` that words its item.
const STYLE: &str = "inbox";
const MOST_SUMS: usize = 3;

/// A name in words, and a value as a question would quote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub value: String,
    pub is_sum: bool,
}

type Named<'v> = (&'v Field, &'v Value);

impl Fact {
    /// `order A1, amount 70.00`.
    pub fn in_prose(all: &[Self]) -> String {
        all.iter().map(|fact| format!("{} {}", fact.name, fact.value)).collect::<Vec<_>>().join(", ")
    }

    /// The key and the sums. Without a key, the first text stands in for it.
    pub(crate) fn of(machine: &Machine, configuration: &Configuration) -> Vec<Self> {
        let mut facts = Self::fit_to_send(machine, configuration);
        if facts.iter().all(|fact| fact.is_sum) {
            let mut all = fields(machine, configuration).chain(variables(machine, configuration));
            let text = all.find(|(_, value)| matches!(value, Value::Text(text) if !text.is_empty()));
            facts.splice(..0, text.map(Self::new));
        }
        facts
    }

    /// Only the key and the sums: any other text may be private, and about something else.
    pub(crate) fn fit_to_send(machine: &Machine, configuration: &Configuration) -> Vec<Self> {
        let (names, mut numbers) = (key(machine, configuration), sums(fields(machine, configuration)));
        if numbers.is_empty() {
            numbers =
                sums(variables(machine, configuration).filter(|named| !names.contains(&Self::new(*named))));
        }
        [names, numbers].concat()
    }

    /// The key, and the sums among the call's arguments or else the state's. A role that only confirms gets no others.
    pub(crate) fn of_call(
        machine: &Machine,
        configuration: Option<&Configuration>,
        call: &Call,
        role: Option<&str>,
    ) -> Vec<Self> {
        let parameters = machine[call.transition].parameters.iter().map(|parameter| &parameter.field);
        let (mut names, mut numbers) = (Vec::new(), sums(parameters.zip(&call.arguments)));
        if let Some(configuration) = configuration.filter(|_| !call.is_start()) {
            names = key(machine, configuration);
            let only_confirms =
                role.and_then(|role| machine.role_named(role)).is_some_and(|id| machine.only_confirms(id));
            if numbers.is_empty() && !only_confirms {
                numbers = sums(fields(machine, configuration));
            }
        }
        [names, numbers].concat()
    }

    fn new((field, value): Named<'_>) -> Self {
        Self {
            name: field.name.replace('_', " "),
            value: Outline::of(value, &field.ty).in_question(),
            is_sum: false,
        }
    }
}

impl Instance {
    /// What a person with these `steps` is asked: in the author's words, or else `Approve or reject ann's refund`.
    pub(crate) fn summary(&self, steps: &[TransitionId]) -> String {
        self.sentence(steps, self.own_sentence(), &Fact::of(self.machine(), &self.configuration))
    }

    /// For a notice, which leaves vsm. Not even the author's words may put hidden data there.
    pub(crate) fn summary_to_send(&self, steps: &[TransitionId]) -> String {
        let machine = self.machine();
        let is_open =
            |text: &&Template| !DataFlow::default().reads(machine, text.values()).reads_hidden(machine);
        self.sentence(
            steps,
            self.own_sentence().filter(is_open),
            &Fact::fit_to_send(machine, &self.configuration),
        )
    }

    fn own_sentence(&self) -> Option<&Template> {
        let prompts = &self.machine()[self.configuration.state].prompts;
        prompts.iter().find(|it| it.style.as_deref() == Some(STYLE)).map(|it| &it.text)
    }

    fn sentence(&self, steps: &[TransitionId], own: Option<&Template>, facts: &[Fact]) -> String {
        let machine = self.machine();
        own.and_then(|text| wording(machine, Some(&self.configuration), &[], text)).unwrap_or_else(|| {
            let verbs = label(&alternatives(steps.iter().map(|&id| machine[id].name.clone())));
            let (owner, noun) = (visible(&self.owner), in_words(&machine.name).to_lowercase());
            format!(
                "{verbs} {owner}'s {noun}{}{}",
                if facts.is_empty() { "" } else { ": " },
                Fact::in_prose(facts)
            )
        })
    }

    /// What a search may find it by, beside its summary.
    pub(super) fn searchable_values(&self) -> Vec<String> {
        let (machine, configuration) = (self.machine(), &self.configuration);
        let names = variables(machine, configuration)
            .filter(|(field, _)| matches!(field.ty.base(), Type::Text(_) | Type::Enum(_)));
        fields(machine, configuration).chain(names).map(|named| Fact::new(named).value).collect()
    }
}

fn key(machine: &Machine, configuration: &Configuration) -> Vec<Fact> {
    let all = machine.variables.iter().zip(&configuration.variables);
    all.filter(|(it, _)| it.is_key && !it.field.is_hidden)
        .map(|(it, value)| Fact::new((&it.field, value)))
        .collect()
}

fn fields<'v>(machine: &'v Machine, configuration: &'v Configuration) -> impl Iterator<Item = Named<'v>> {
    let all = machine[configuration.state].fields.iter().map(|it| &it.field).zip(&configuration.fields);
    all.filter(|(field, _)| !field.is_hidden)
}

fn variables<'v>(machine: &'v Machine, configuration: &'v Configuration) -> impl Iterator<Item = Named<'v>> {
    let all = machine.variables.iter().zip(&configuration.variables);
    all.filter(|(it, _)| !it.is_shared && !it.field.is_hidden).map(|(it, value)| (&it.field, value))
}

/// The plain numbers, also those that are a struct's members. Those with decimals come first, as they are likelier to be money.
fn sums<'v>(all: impl Iterator<Item = Named<'v>>) -> Vec<Fact> {
    let flat = all.flat_map(|(field, value)| match field.ty.base() {
        Type::Struct(declared) => declared.fields.iter().zip(value.parts()).collect(),
        _ => vec![(field, value)],
    });
    let decimals = |(field, _): &Named<'_>| match field.ty.as_number()?.unit {
        Unit::Decimals(decimals) => Some(decimals),
        _ => None,
    };
    let mut numbers: Vec<_> = flat.filter(|named| decimals(named).is_some()).collect();
    numbers.sort_by_key(|named| decimals(named) == Some(0));
    numbers.into_iter().take(MOST_SUMS).map(|named| Fact { is_sum: true, ..Fact::new(named) }).collect()
}
