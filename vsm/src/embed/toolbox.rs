//! Proved machines, with their hosts and a store.

use std::fmt;
use std::sync::Arc;

use vsm_runtime::engine::Engine;

use super::Builder;

/// Machines that are ready to be driven. Clones share everything.
#[derive(Clone)]
pub struct Toolbox {
    pub(super) engine: Arc<Engine>,
}

impl Toolbox {
    /// Begins a toolbox with nothing in it.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Begins no more effects or timers, and waits for those under way. Call it before the program ends, or an
    /// effect may be left in doubt.
    pub async fn close(&self) {
        self.engine.close().await;
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machines: Vec<_> = self.engine.machines().map(|machine| &machine.name).collect();
        f.debug_struct("Toolbox").field("machines", &machines).finish_non_exhaustive()
    }
}
