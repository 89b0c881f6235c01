//! Machines inside your own program.
//!
//! A [`Toolbox`] proves machines and keeps their instances in a store, with a [`Host`] for their queries and
//! effects. An [`Ask`] drives them, and puts each question to a [`channel`] of your own.

mod ask;
mod builder;
mod caller;
mod host;
mod toolbox;

pub use ask::Ask;
pub use builder::Builder;
pub use caller::Caller;
pub use host::{EffectError, Host, HostCall};
pub use toolbox::Toolbox;
use vsm_runtime::engine;
pub use vsm_runtime::engine::Report;
use vsm_runtime::store::StoreError;

use crate::{Error, ErrorKind};

/// What it takes to put questions some other way than over MCP: in a chat, a form, or to a model.
pub mod channel {
    pub use async_trait::async_trait;
    pub use vsm_core::form::{Choice, Form, FormField, Input};
    pub use vsm_runtime::driver::{Answer, Channel, Kind, Question};
}

/// Not a `From`, which would put the engine's type into the public interface.
fn failure(error: engine::Error) -> Error {
    let kind = match error {
        engine::Error::Store(StoreError::Unconfirmed(_)) | engine::Error::OutcomeNotStored { .. } => {
            ErrorKind::Unconfirmed
        }
        engine::Error::UnknownInstance(_) | engine::Error::Impossible(_) => ErrorKind::BadInput,
        engine::Error::SameName(_) | engine::Error::TimerUnbound { .. } => ErrorKind::Setup,
        engine::Error::Store(_) | engine::Error::Uncompilable { .. } => ErrorKind::Store,
    };
    Error::new(kind, error)
}
