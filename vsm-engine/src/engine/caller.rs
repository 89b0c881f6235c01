//! Who is calling, and what their roles let them do and see.

use serde::{Deserialize, Serialize};
use vsm_core::Machine;
use vsm_core::model::{RoleId, TransitionId};

/// It comes from the transport, never from arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub roles: Vec<String>,
    /// An operator may reach any instance, and with no roles acts in each transition's first.
    pub is_operator: bool,
}

/// In what capacity a caller makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acting<'c> {
    As(Option<&'c str>),
    /// An agent only sets off a `by user` transition. The person gives the arguments, or their consent.
    ForPerson,
}

impl Caller {
    pub fn new(name: impl Into<String>, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), roles: roles.into_iter().map(Into::into).collect(), is_operator: false }
    }

    pub fn agent(name: impl Into<String>) -> Self {
        Self::new(name, ["agent"])
    }

    pub fn operator(name: impl Into<String>, role: Option<String>) -> Self {
        Self { name: name.into(), roles: role.into_iter().collect(), is_operator: true }
    }

    /// `None` if the caller may not set off the transition at all.
    pub fn acting(&self, machine: &Machine, id: TransitionId) -> Option<Acting<'_>> {
        let allowed = &machine[id].roles;
        let held = |role: &RoleId| self.roles.iter().find(|name| **name == machine[*role].name);
        match allowed.iter().find_map(held) {
            Some(role) => Some(Acting::As(Some(role))),
            None if self.is_operator => self.roles.is_empty().then_some(Acting::As(None)),
            None => (allowed.contains(&RoleId::USER) && held(&RoleId::AGENT).is_some())
                .then_some(Acting::ForPerson),
        }
    }

    /// Whether the caller can only set the transition off, and the person must agree to it.
    pub(crate) fn acts_for_person(&self, machine: &Machine, id: TransitionId) -> bool {
        self.acting(machine, id) == Some(Acting::ForPerson)
    }

    pub(crate) fn may_reach(&self, machine: &Machine, owner: &str) -> bool {
        self.is_operator || self.name == owner || self.has_trusted_role(machine)
    }

    /// Whether the caller is shown `#[hidden]` data and a host's own words.
    pub fn sees_hidden(&self, machine: &Machine) -> bool {
        let is_trusted = self.has_trusted_role(machine) || (self.is_operator && self.roles.is_empty());
        is_trusted && !self.roles.iter().any(|role| is_client_role(role))
    }

    /// Whether the caller has `host`, or a role that the machine declares. One that only confirms needs nothing but
    /// its questions.
    fn has_trusted_role(&self, machine: &Machine) -> bool {
        let is_trusted = |role: &str| machine.role_named(role).is_some_and(|id| !machine.only_confirms(id));
        self.roles.iter().any(|role| !is_client_role(role) && is_trusted(role))
    }
}

/// Whether it is one of the two roles that sit at an MCP client.
pub(crate) fn is_client_role(role: &str) -> bool {
    matches!(role, "agent" | "user")
}
