//! Who a call is made for.

use vsm_core::show::visible;

use crate::{Established, Predicate, Refusal, RefusalKind};

/// Who is calling, and in which roles. Take it from authentication, never from a tool's arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    name: String,
    roles: Vec<String>,
}

impl Caller {
    /// A model that acts for `name`. It reaches only the instances that were started under that name.
    pub fn agent(name: impl Into<String>) -> Self {
        Self::new(name, ["agent"])
    }

    /// A caller with any of `agent`, `user`, `host` and the machine's own roles. One with `host`, or with a role
    /// that the machine declares, reaches everyone's instances.
    pub fn new(name: impl Into<String>, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), roles: roles.into_iter().map(Into::into).collect() }
    }

    /// What `caller()` gives.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it was given this role.
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|held| held == role)
    }

    /// The evidence that a transition `by` one of a machine's own roles demands.
    pub fn in_role<Role: Predicate<Subject = Self>>(&self) -> Result<Established<Role>, Refusal> {
        Established::check(self.clone()).map_err(|_| {
            Refusal::new(
                RefusalKind::WrongRole,
                format!("`{}` does not have the role {}", visible(&self.name), Role::NAME),
            )
        })
    }
}

#[cfg(feature = "server")]
impl Caller {
    pub(crate) fn local() -> Self {
        Self::agent(vsm_core::script::DEFAULT_CALLER)
    }

    pub(crate) fn of(caller: &vsm_engine::engine::Caller) -> Self {
        Self::new(&caller.name, &caller.roles)
    }

    pub(crate) fn for_engine(&self) -> vsm_engine::engine::Caller {
        vsm_engine::engine::Caller::new(&self.name, &self.roles)
    }
}
