//! Machines and derived types inside your own program or rmcp server.
//!
//! A [`Toolbox`] proves machines, keeps their instances in a store, and offers them as tools. An [`Ask`] puts
//! questions to a person from inside a tool of your own, or over a [`channel`] of your own. A [`Gate`] puts a
//! machine in front of other tools, unseen.
//!
//! ```
//! use vsm::embed::{Call, Caller, Toolbox};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), vsm::Error> {
//! let door = "machine Door; state Shut; final state Open; start -> Shut; transition open: Shut -> Open;";
//! let machine = vsm::Machine::from_files([("door.vsm", door)])?;
//! let toolbox = Toolbox::builder().machine(machine, ()).open("memory").await?;
//!
//! let ann = Caller::agent("ann");
//! let started = toolbox.call(&ann, Call::start("Door")).await?;
//! let opened = toolbox.call(&ann, Call::after(&started, "open")).await?;
//! assert_eq!(opened.state(), Some("Open"));
//! # Ok(()) }
//! ```

mod answerable;
mod ask;
mod builder;
mod call;
pub mod channel;
mod choices;
mod client;
mod conversation;
mod failures;
mod gate;
mod host;
mod notes;
mod operating;
mod relayed;
mod relaying;
mod report;
mod tool_sets;
mod toolbox;
mod type_tools;
#[cfg(feature = "web")]
mod web;

pub use answerable::Answerable;
pub use ask::Ask;
pub use builder::Builder;
pub use call::Call;
pub use choices::ChoiceSet;
pub use conversation::Conversation;
pub use gate::Gate;
pub use host::{Host, HostCall};
pub use operating::{Event, Events, Instances, Journal};
pub use report::Report;
pub use tool_sets::{ToolSet, ToolSets};
pub use toolbox::Toolbox;
pub use vsm_engine::driver::{Pending, PendingKind};
use vsm_engine::engine;
pub use vsm_engine::engine::{EntryKind, LogEntry, Mapping, Migrated, OutcomeKind};
pub use vsm_engine::operations::{EffectStatus, Selection, Summary};
pub use vsm_server::mcp::PrivateSessions;
#[cfg(feature = "web")]
pub use web::Routes;

pub use crate::Caller;
use crate::{Error, ErrorKind};

/// Prompts of other types may have styles that `declared` lacks, so only a near miss is an error.
fn check_style<'d>(style: Option<&str>, declared: impl IntoIterator<Item = &'d str>) -> Result<(), Error> {
    let Some((style, meant)) =
        style.and_then(|it| Some((it, vsm_core::spelling::meant_style(it, declared)?)))
    else {
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::Setup,
        format!("no prompt has the style `{style}`\nhelp: did you mean `{meant}`?"),
    ))
}

/// Not a `From`, which would put the engine's type into the public interface.
fn failure(error: engine::Error) -> Error {
    let kind = match error.kind() {
        engine::ErrorKind::Unconfirmed => ErrorKind::Unconfirmed,
        engine::ErrorKind::BadInput => ErrorKind::BadInput,
        engine::ErrorKind::Setup => ErrorKind::Setup,
        engine::ErrorKind::Unavailable | engine::ErrorKind::Damaged => ErrorKind::Store,
    };
    Error::new(kind, error)
}
