//! What generated machines are built on.
//!
//! Generated code lives in the user's crate, so whatever it can call, the user can too. Nothing here can
//! therefore make a token, a permit or a bounded value: those have private fields in the generated module.

mod bound;
mod bounds;
mod encoding;
mod errors;
mod scalars;
mod secrets;
#[cfg(feature = "server")]
mod serving;
mod source;
mod step;

pub use bound::Bound;
pub use errors::{EffectError, InDoubt, Invalid, QueryError, Refusal, RefusalKind, Refused, StepError};
pub use scalars::{Decimal, Duration, Time};
pub use source::Source;

/// The part that generated code knows as `rt`.
pub mod support {
    pub use super::bound::{Reply, Request, bind, bind_async};
    pub use super::bounds::{
        Format, Site, any, ensure, entry, entry_mut, invalid, item, item_mut, length, nonzero, within,
    };
    pub use super::encoding::{Decode, Encode, Parts, outlines, parts, position, record, variant};
    pub use super::scalars::{LongDuration, LongTime, Never};
    pub use super::secrets::without_secrets;
    pub use super::source::{Declared, View, Viewed, deserialize, parse, schema, serialize, source};
    pub use super::step::{Key, Memo, StepContext, Stop};
    pub use crate::{__declared as declared, __viewed as viewed};
    pub use vsm_core::show::Outline;
    pub use vsm_core::{Type, Value};
}
