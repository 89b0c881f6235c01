//! Tokens that an authorization server has signed.

mod keys;
mod signatures;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Validation, decode, decode_header};
pub(crate) use keys::KeySet;
use serde_json::Value;
use vsm_engine::engine::Caller;

use super::Credential;

const LONGEST_NAME: usize = 256;
/// For clocks that differ, in seconds.
const LEEWAY: u64 = 30;

pub(crate) struct Issuer {
    pub name: String,
    pub keys: KeySet,
    /// By default, the URL of the MCP endpoint.
    pub audience: Option<String>,
    pub caller_claim: String,
    pub roles_claim: String,
    /// Each value of the claim, with the role that it gives. Without any, every token is an agent's.
    pub roles: Option<Vec<(String, String)>>,
}

pub(super) enum Rejection {
    Invalid(&'static str),
    NoRole,
    NoKeys,
}

impl Issuer {
    pub(super) async fn verify(&self, token: &str, resource: &str) -> Result<Credential, Rejection> {
        let header = decode_header(token).map_err(|_| Rejection::Invalid("the token is not known here"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.name]);
        validation.set_audience(&[self.audience.as_deref().unwrap_or(resource)]);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY);
        for key in self.keys.candidates(&header).await.ok_or(Rejection::NoKeys)? {
            let why = match decode::<Value>(token, &key, &validation).map_err(|error| error.into_kind()) {
                Ok(verified) => return self.credential(&verified.claims),
                Err(ErrorKind::InvalidSignature) => continue,
                Err(ErrorKind::ExpiredSignature) => "the token has expired",
                Err(ErrorKind::ImmatureSignature) => "the token is not valid yet",
                Err(ErrorKind::InvalidAudience) => "the token is for another audience",
                Err(ErrorKind::InvalidIssuer) => "the token is from another issuer",
                Err(ErrorKind::MissingRequiredClaim(_)) => "the token lacks `exp`, `iss` or `aud`",
                Err(_) => "the token is malformed",
            };
            return Err(Rejection::Invalid(why));
        }
        Err(Rejection::Invalid("no key of the issuer signed the token"))
    }

    /// The scope that a client should ask for.
    pub(super) fn agent_scope(&self) -> Option<&str> {
        let roles = self.roles.as_ref().filter(|_| ["scope", "scp"].contains(&self.roles_claim.as_str()))?;
        roles.iter().find(|(_, role)| role == "agent").map(|(scope, _)| scope.as_str())
    }

    fn credential(&self, claims: &Value) -> Result<Credential, Rejection> {
        let is_name =
            |name: &&str| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
        let name = claim(claims, &self.caller_claim).as_str().filter(is_name);
        let name = name.ok_or(Rejection::Invalid("the token names no caller"))?;
        let values: Vec<&str> = match claim(claims, &self.roles_claim) {
            Value::String(words) => words.split_whitespace().collect(),
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        };
        let given = self.roles.iter().flatten().filter(|(value, _)| values.contains(&value.as_str()));
        let mut roles: Vec<String> = given.map(|(_, role)| role.clone()).collect();
        // A manager's agent is handed a token that names the manager's groups, and must not approve with it.
        if self.roles.is_none() || roles.iter().any(|role| role == "agent") {
            roles = vec!["agent".to_owned()];
        }
        if roles.is_empty() {
            return Err(Rejection::NoRole);
        }
        roles.sort();
        roles.dedup();
        let expires_at = claims["exp"].as_f64().map_or(0, |seconds| (seconds * 1000.0) as i64);
        Ok(Credential { caller: Caller::new(name, roles), expires_at: Some(expires_at), fingerprint: None })
    }
}

/// A claim's own name may have dots. Failing that, they lead into objects, as in `realm_access.roles`.
fn claim<'c>(claims: &'c Value, name: &str) -> &'c Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |object, member| &object[member]))
}
