//! Who a step is taken for.

use vsm_runtime::engine;

/// Who is calling, and in which roles. Take it from authentication, never from what a model says.
#[derive(Clone, Debug)]
pub struct Caller(pub(super) engine::Caller);

impl Caller {
    /// A model that acts for `name`. It reaches only the instances that were started under that name.
    pub fn agent(name: impl Into<String>) -> Self {
        Self(engine::Caller::agent(name))
    }

    /// A caller with any of `agent`, `user`, `host` and the machine's own roles.
    pub fn new(name: impl Into<String>, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(engine::Caller {
            roles: roles.into_iter().map(Into::into).collect(),
            ..engine::Caller::agent(name)
        })
    }
}
