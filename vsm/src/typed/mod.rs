//! What generated machines are built on.
//!
//! Generated code lives in the user's crate, so whatever it can call, the user can too. Nothing here can
//! therefore make a token, a permit or a bounded value: those have private fields in the generated module.

mod arithmetic;
mod bound;
mod bounds;
mod builtins;
mod encoding;
mod errors;
mod formats;
mod holds;
mod open;
mod scalars;
mod secrets;
#[cfg(feature = "server")]
mod serving;
mod sharing;
mod source;
mod step;
pub(crate) mod stored;
mod tally;
mod view;

pub use bound::{Bound, Origin};
pub use errors::{EffectError, InDoubt, Invalid, QueryError, Refusal, RefusalKind, Refused, StepError};
pub use formats::{Email, Uuid};
pub use open::{OpenMap, OpenSet};
pub use scalars::{Decimal, Duration, Time};
pub use source::Source;
pub use stored::Client;
pub use tally::Tally;

/// The part that generated code knows as `rt`.
pub mod support {
    pub use super::bound::{Reply, Request, bind, bind_async};
    pub use super::bounds::{
        Format, Site, any, ensure, entry, entry_mut, invalid, item, item_mut, length, nonzero, within,
    };
    pub use super::builtins::{Lookup, Zone, date_of_day};
    pub use super::encoding::{
        Decode, Encode, Parts, outlines, parts, position, record, variant, variant_outline,
    };
    pub use super::holds::Access;
    pub use super::scalars::{LongDuration, LongTime, Never};
    pub use super::secrets::without_secrets;
    pub use super::sharing::{Check, Contents, Store};
    pub use super::source::{
        Declared, decode, deserialize, encode, model_of, parse, schema, serialize, source,
    };
    pub use super::step::{Key, Memo, StepContext, Stop};
    pub use super::stored::{Found, Place, Stored, arguments, find, key, load, start};
    pub use super::view::{SharedData, View, Viewed, deserialize_shared, serialize_shared};
    pub use crate::{__declared as declared, __shared_data as shared_data, __viewed as viewed};
    pub use vsm_core::show::Outline;
    pub use vsm_core::text::patterns::lies_under;
    pub use vsm_core::{Type, Value};
}
