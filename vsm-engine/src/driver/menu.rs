//! Which of the transitions that are enabled a drive offers, and to whom.

use vsm_core::eval::{self, Configuration};
use vsm_core::form::{Choice, Surveyor, label};
use vsm_core::model::{RoleId, TransitionId};
use vsm_core::time::format_duration;
use vsm_core::{Machine, show};

use super::{PromptOptions, Question};
use crate::engine::{Acting, Caller, Instance, is_client_role};

pub(super) struct Menu<'o> {
    machine: &'o Machine,
    configuration: &'o Configuration,
    caller: &'o Caller,
    options: &'o PromptOptions,
    /// Those that the caller can take, set off, or send the person to a link for.
    pub within_reach: Vec<TransitionId>,
    /// Those of other roles, and timers.
    beyond_reach: Vec<TransitionId>,
}

impl<'o> Menu<'o> {
    pub(super) fn new(instance: &'o Instance, caller: &'o Caller, options: &'o PromptOptions) -> Self {
        let (machine, configuration) = (instance.machine(), &instance.configuration);
        let has_client = caller.roles.iter().any(|role| is_client_role(role));
        let (within_reach, beyond_reach) =
            instance.next().into_iter().partition(|&id| match machine[id].after {
                Some(_) => options.skips_time && caller.is_operator,
                None => caller.acting(machine, id).is_some() || (has_client && machine[id].url.is_some()),
            });
        Self { machine, configuration, caller, options, within_reach, beyond_reach }
    }

    /// Whether it is someone else's move. A way out that is open in `any` state is not a reason to ask.
    pub(super) fn is_waiting(&self) -> bool {
        self.within_reach.is_empty()
            || (self.particular().is_empty()
                && self.beyond_reach.iter().any(|&id| !self.machine[id].from_any))
    }

    /// The roles whose steps are waited for.
    pub(super) fn awaited_roles(&self) -> Vec<&str> {
        let mut roles = Vec::new();
        for transition in self.beyond_reach.iter().map(|&id| &self.machine[id]) {
            let own = match transition.after {
                Some(_) => vec!["timer"],
                None => self.machine.role_names(&transition.roles),
            };
            for role in own {
                roles.extend((!roles.contains(&role)).then_some(role));
            }
        }
        roles
    }

    /// The transition to take without offering a choice. It always asks a question of its own.
    pub(super) fn only_choice(&self) -> Option<TransitionId> {
        match (&self.within_reach[..], &self.particular()[..]) {
            (_, &[only]) if self.is_link(only) && !self.is_for_agent() => Some(only),
            (&[only], _) => {
                let is_asked_anyway = !self.machine[only].parameters.is_empty()
                    || self.caller.acts_for_person(self.machine, only);
                (is_asked_anyway || self.is_link(only)).then_some(only)
            }
            _ => None,
        }
    }

    /// The step that a person whom the client cannot ask is most likely wanted for.
    pub(super) fn likeliest(&self) -> Option<TransitionId> {
        let &[only] = &self.particular()[..] else { return None };
        (self.caller.acts_for_person(self.machine, only) || self.is_link(only)).then_some(only)
    }

    pub(super) fn is_link(&self, id: TransitionId) -> bool {
        self.machine[id].url.is_some() && self.caller.acting(self.machine, id).is_none()
    }

    /// Whether the agent gives this transition's arguments.
    pub(super) fn is_agents(&self, id: TransitionId) -> bool {
        is_agents(self.machine, id, self.caller, self.options)
    }

    pub(super) fn question(&self) -> Question {
        let is_for_agent = self.is_for_agent();
        let styles = self.options.styles(is_for_agent);
        let (machine, configuration) = (self.machine, Some(self.configuration));
        let surveyor = Surveyor { machine, configuration, styles: &styles, takes_nested: false };
        let state = &machine[self.configuration.state];
        let choices = self.within_reach.iter().map(|&id| {
            let transition = &machine[id];
            let summary =
                transition.doc.as_deref().and_then(|doc| doc.trim().lines().next()).map(str::to_owned);
            let title =
                surveyor.wording(&transition.prompts).or(summary).unwrap_or_else(|| label(&transition.name));
            let note = match transition.after {
                Some(delay) => format!(" (after {})", format_duration(delay.into())),
                None if is_for_agent && !self.is_agents(id) => " (the person is asked)".to_owned(),
                None if self.caller.is_operator && transition.roles.first() != Some(&RoleId::AGENT) => {
                    format!(" (as {})", machine.role_names(&transition.roles).first().unwrap_or(&""))
                }
                None => String::new(),
            };
            Choice::new(transition.json_name.as_str().into(), title + &note)
        });
        let message = surveyor.wording(&state.prompts).unwrap_or_else(|| {
            let about = state.doc.as_deref().map(|doc| format!(" {}", doc.trim())).unwrap_or_default();
            format!("{} is in {}.{about} What next?", machine.name, state.name)
        });
        Question { is_for_agent, ..Question::select(message, choices.collect()) }
    }

    /// The message and the address of a `#[url]` step, or why it has none that a person may be sent to.
    pub(super) fn link(&self, id: TransitionId) -> Result<(String, String), String> {
        let (machine, configuration) = (self.machine, Some(self.configuration));
        let styles = self.options.styles(false);
        let surveyor = Surveyor { machine, configuration, styles: &styles, takes_nested: false };
        let url = link_of(machine, self.configuration, id).ok_or_else(|| {
            let name = show::visible(&machine[id].json_name);
            format!("the `#[url]` of `{name}` does not come out as a web address")
        })?;
        Ok((surveyor.invitation(id), url))
    }

    fn is_for_agent(&self) -> bool {
        self.within_reach.iter().any(|&id| self.is_agents(id))
    }

    /// Those within reach that are not open in `any` state.
    fn particular(&self) -> Vec<TransitionId> {
        self.within_reach.iter().copied().filter(|&id| !self.machine[id].from_any).collect()
    }
}

pub(super) fn is_agents(
    machine: &Machine,
    id: TransitionId,
    caller: &Caller,
    options: &PromptOptions,
) -> bool {
    let is_own = matches!(caller.acting(machine, id), Some(Acting::As(Some(role))) if role != "user");
    is_own && !options.asks_person && !caller.is_operator
}

/// The address of a `#[url]` step, if it is one that a browser may be sent to.
pub fn link_of(machine: &Machine, configuration: &Configuration, id: TransitionId) -> Option<String> {
    let address = url::Url::parse(&eval::address(machine, configuration, machine[id].url.as_ref()?)?).ok()?;
    matches!(address.scheme(), "https" | "http").then(|| address.into())
}
