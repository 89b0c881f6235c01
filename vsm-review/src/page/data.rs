//! The variables, constants and types.

use maud::{Markup, html};
use vsm_core::model::Variable;
use vsm_core::show::literal;
use vsm_core::time::format_duration;

use super::{aside, link};
use crate::diagram;
use crate::subject::Subject;
use crate::wording::{self, Detail};

impl Subject<'_> {
    pub(super) fn data(&self) -> Markup {
        let machine = self.machine;
        let types =
            (!machine.types.is_empty()).then(|| diagram::types(machine, Detail::Brief).picture(false));
        if machine.variables.is_empty() && machine.constants.is_empty() && types.is_none() {
            return html! {};
        }
        html! {
            ul.plain {
                @for variable in &machine.variables { li { (self.variable(variable)) } }
                @for constant in &machine.constants {
                    li {
                        (link("const", &constant.name)) " is always "
                        code { (literal(&constant.value, &constant.ty)) } "." (aside(&constant.doc))
                    }
                }
            }
            @match types {
                Some(Ok(picture)) => {
                    p.faint { "An arrow leads from a type to those that it is made of. A wide graph scrolls sideways." }
                    div.types tabindex="0" role="region" aria-label="The types" { (picture) }
                }
                Some(Err(error)) => p { "The types are not drawn: " (error) "." },
                None => {}
            }
        }
    }

    fn variable(&self, variable: &Variable) -> Markup {
        let (field, open) = (&variable.field, variable.field.ty.as_open());
        html! {
            (link("var", &field.name)) " is a " @if variable.is_shared { strong { "shared" } " " }
            "variable of type " code { (field.ty) } "."
            @match (field.ty.tally(), open, &field.default) {
                (Some(tally), ..) => {
                    " It remembers what was added in the last " (format_duration(tally.window.into()))
                    @if open.is_some() || field.ty.map_key().is_some() { ", for each key" } "."
                }
                (_, Some(set), _) if set.is_set => " It begins empty, and can hold any number of members.",
                (_, Some(map), Some(value)) => {
                    " It has any number of keys."
                    @if let Some(value) = value.as_open() { " Each begins with " code { (literal(value.initial(), &map.value)) } "." }
                }
                (.., Some(value)) => { " It begins as " code { (literal(value, &field.ty)) } "." }
                (.., None) => {}
            }
            @if variable.is_shared { " All workflows have this one value. " (self.changers(&field.name)) }
            (aside(&field.doc))
        }
    }

    fn changers(&self, name: &str) -> Markup {
        let machine = self.machine;
        let steps =
            machine.transition_ids().filter(|&id| wording::shared_changes(machine, id).contains(&name));
        let steps: Vec<_> = steps.map(|id| &machine[id]).collect();
        html! {
            @if steps.is_empty() { "No step changes it" } @else { "It is changed by " }
            @for (index, step) in steps.iter().enumerate() {
                @if index > 0 { ", " }
                (link("transition", &step.name)) " (" (wording::who(machine, step)) ")"
            }
            "."
        }
    }
}
