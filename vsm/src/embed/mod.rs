//! Machines and derived types inside your own program or rmcp server.
//!
//! A [`Toolbox`] proves machines, keeps their instances in a store, and offers them as tools. An [`Ask`] puts
//! questions to a person from inside a tool of your own, or over a [`channel`] of your own.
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

mod ask;
mod builder;
mod call;
pub mod channel;
mod choices;
mod conversation;
mod failures;
mod host;
mod notes;
mod report;
mod toolbox;
mod type_tools;

pub use ask::Ask;
pub use builder::Builder;
pub use call::{Call, Caller};
pub use choices::ChoiceSet;
pub use conversation::Conversation;
pub use host::{Host, HostCall};
pub use report::Report;
pub use toolbox::Toolbox;
pub use vsm_engine::driver::{Pending, PendingKind};
use vsm_engine::engine;
pub use vsm_server::mcp::PrivateSessions;

use crate::{Error, ErrorKind};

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
