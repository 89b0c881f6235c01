//! Keeps a secret out of refusals, replies and instances when a host repeats it.

use vsm_core::masking::Masker;
use vsm_core::value::Secret;

use super::encoding::{Decode, Encode};
use super::{EffectError, QueryError, Source};

/// The error of a query or an effect.
pub trait HostError {
    /// An error that promises nothing about what happened.
    fn unknown(message: String) -> Self;

    fn message(&mut self) -> &mut String;
}

/// Masks `secrets` in what the query or effect `name` gave. Each comes after the name of its parameter.
pub fn without_secrets<T: Encode + Decode, E: HostError>(
    outcome: Result<T, E>,
    source: &Source,
    name: &str,
    secrets: &[(&str, Secret)],
) -> Result<T, E> {
    let masker = Masker::new(secrets.iter().map(|(parameter, secret)| (*parameter, secret.expose())));
    let result = outcome.map_err(|mut error| {
        let message = error.message();
        *message = masker.message(message);
        error
    })?;
    let machine = source.model();
    let of_query = machine.queries.iter().find(|query| query.name == name).map(|query| &query.result);
    let ty = of_query.or_else(|| machine.effects.iter().find(|effect| effect.name == name)?.result.as_ref());
    // A result that cannot be encoded is outside its type, and the step refuses it without quoting it.
    let Some((value, ty)) = ty.and_then(|ty| Some((result.encode(ty)?, ty))) else { return Ok(result) };
    masker.value(machine, &value, ty).and_then(|masked| T::decode(&masked, ty)).ok_or_else(|| {
        E::unknown(format!("the result of `{name}` repeats a secret, and `{ty}` allows nothing in its place"))
    })
}

impl HostError for QueryError {
    fn unknown(message: String) -> Self {
        Self::new(message)
    }

    fn message(&mut self) -> &mut String {
        &mut self.0
    }
}

impl HostError for EffectError {
    fn unknown(message: String) -> Self {
        Self::Unknown(message)
    }

    fn message(&mut self) -> &mut String {
        let (Self::Rejected(reason) | Self::Unknown(reason)) = self;
        reason
    }
}
