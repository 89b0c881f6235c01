//! Keeps a secret out of refusals and instances when a host's error repeats it.

use vsm_core::masking;
use vsm_core::value::Secret;

use super::{EffectError, QueryError};

/// The error of a query or an effect.
pub trait HostError: Sized {
    fn message(&mut self) -> &mut String;

    #[must_use]
    fn without(mut self, secrets: &[Secret]) -> Self {
        let message = self.message();
        *message = masking::in_message(std::mem::take(message), secrets.iter().map(Secret::expose));
        self
    }
}

impl HostError for QueryError {
    fn message(&mut self) -> &mut String {
        &mut self.0
    }
}

impl HostError for EffectError {
    fn message(&mut self) -> &mut String {
        let (Self::Rejected(reason) | Self::Unknown(reason)) = self;
        reason
    }
}
