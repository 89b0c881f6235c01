//! Keeps a secret out of refusals and instances when a host's error repeats it.

use std::collections::HashSet;

use vsm_core::value::Secret;

use super::{EffectError, QueryError};

const WITHHELD: &str = "the host's message is withheld, since it repeats part of a secret";
/// A shorter run of bytes is too likely to match by chance.
const TELLING_LENGTH: usize = 6;

/// The error of a query or an effect.
pub trait HostError: Sized {
    fn message(&mut self) -> &mut String;

    /// A host may cut a secret short or escape it, so any telling part counts.
    #[must_use]
    fn without(mut self, secrets: &[Secret]) -> Self {
        let message = self.message();
        let secrets = secrets.iter().map(|secret| secret.expose().as_bytes()).filter(|it| !it.is_empty());
        let parts: HashSet<_> = secrets.flat_map(|it| it.windows(it.len().min(TELLING_LENGTH))).collect();
        let repeats = |length| message.as_bytes().windows(length).any(|part| parts.contains(part));
        if (1..=TELLING_LENGTH).any(repeats) {
            WITHHELD.clone_into(message);
        }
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
