//! What `[http]` and `[auth]` decide.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroU32;

use url::Url;
use vsm_engine::digest::digest;
use vsm_engine::engine::Caller;

use super::guard::is_loopback;
use super::jwt::Issuer;

/// Says who has made a request.
pub type SignIn = dyn Fn(&http::request::Parts) -> Option<Caller> + Send + Sync;

/// The default has no credentials, and so is good only for loopback.
pub struct Settings {
    /// Where others reach the server, if that is not where it listens.
    pub(crate) url: Option<Url>,
    pub(crate) allowed_hosts: Vec<String>,
    pub(crate) allowed_origins: Vec<String>,
    pub(crate) max_body_bytes: usize,
    pub(crate) requests_per_minute: NonZeroU32,
    pub(crate) max_open_instances: u64,
    pub(crate) auth: Option<Auth>,
    /// In a program of someone else's, it stands for `[auth]` and the page for signing in.
    pub(crate) sign_in: Option<Box<SignIn>>,
    /// Whether, without `[auth]`, a request needs the secret that is in the printed address.
    pub needs_url_secret: bool,
}

#[derive(Default)]
pub(crate) struct Auth {
    /// By digest, so that the time of a look-up says nothing about any token.
    tokens: HashMap<String, Caller>,
    pub issuer: Option<Issuer>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            max_body_bytes: 4 << 20,
            requests_per_minute: NonZeroU32::new(30_000).unwrap_or(NonZeroU32::MAX),
            max_open_instances: 10_000,
            auth: None,
            sign_in: None,
            needs_url_secret: true,
        }
    }
}

impl Settings {
    pub(super) fn issuer(&self) -> Option<&Issuer> {
        self.auth.as_ref()?.issuer.as_ref()
    }

    pub(super) fn holder_of(&self, fingerprint: &str) -> Option<&Caller> {
        self.auth.as_ref()?.tokens.get(fingerprint)
    }

    /// The names, beside those of loopback, that the server goes by.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let names =
            self.url.iter().filter_map(Url::host_str).chain(self.allowed_hosts.iter().map(String::as_str));
        names.filter(|name| !is_loopback(name))
    }
}

impl Auth {
    /// `false` if the token is taken.
    pub fn add_token(&mut self, token: &str, caller: Caller) -> bool {
        self.tokens.insert(digest([token]), caller).is_none()
    }

    pub(super) fn roles(&self) -> BTreeSet<&str> {
        let mapped =
            self.issuer.iter().flat_map(|issuer| issuer.roles.iter().flatten().map(|(_, role)| role));
        self.tokens.values().flat_map(|caller| &caller.roles).chain(mapped).map(String::as_str).collect()
    }
}
