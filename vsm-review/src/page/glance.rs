//! The few lines with which the page opens.

use maud::{Markup, html};
use vsm_core::Machine;
use vsm_core::model::{RoleId, Transition};

use super::link;
use super::powers::role_names;
use crate::wording::counted;

const MOST_NAMES: usize = 8;

pub fn at_a_glance(machine: &Machine) -> Markup {
    let steps = |is_wanted: &dyn Fn(&Transition) -> bool| -> Vec<_> {
        machine
            .transitions
            .iter()
            .skip(1)
            .filter(|each| is_wanted(each))
            .map(|each| each.name.as_str())
            .collect()
    };
    let mut rows =
        vec![("The agent can".to_owned(), "transition", steps(&|each| each.roles.contains(&RoleId::AGENT)))];
    for roles in machine
        .transitions
        .iter()
        .filter(|each| each.after.is_none() && !each.roles.contains(&RoleId::AGENT))
        .map(|each| &each.roles)
    {
        let row = (
            format!("Only {} can", role_names(machine, roles)),
            "transition",
            steps(&|each| each.after.is_none() && each.roles == *roles),
        );
        rows.extend((!rows.contains(&row)).then_some(row));
    }
    rows.extend([
        ("A person may be asked first".to_owned(), "transition", steps(&Transition::confirms)),
        ("Timers".to_owned(), "transition", steps(&|each| each.after.is_some())),
        (
            "Effects on the world".to_owned(),
            "effect",
            machine.effects.iter().map(|each| each.name.as_str()).collect(),
        ),
    ]);
    html! {
        dl.glance {
            @for (title, keyword, names) in rows.iter().filter(|(.., names)| !names.is_empty()) {
                dt { (title) }
                dd {
                    @for (index, name) in names.iter().take(MOST_NAMES).enumerate() { @if index > 0 { ", " } (link(keyword, name)) }
                    @if names.len() > MOST_NAMES { " and " (counted(names.len() - MOST_NAMES, "other", "others")) }
                }
            }
        }
    }
}
