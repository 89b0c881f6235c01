//! Turns `[http]` and `[auth]` into a site's settings, with the environment read and the paths checked.

use std::num::NonZeroU32;

use url::Url;
use vsm_bindings::config::environment::Text;
use vsm_bindings::config::mistake::{Mistake, Mistakes};
use vsm_bindings::config::site::{AuthStanza, HttpStanza, JwtStanza, TokenStanza};
use vsm_bindings::config::{Config, ConfigError};
use vsm_bindings::http::{leads_to_this_computer, parse_url};
use vsm_engine::engine::Caller;

use crate::web::jwt::{Issuer, KeySet};
use crate::web::{Auth, Settings};

const SHORTEST_TOKEN: usize = 16;

impl Settings {
    /// `None` if the file has neither `[http]` nor `[auth]`.
    pub fn of(config: &Config) -> Result<Option<Settings>, ConfigError> {
        if config.http.is_none() && config.auth.is_none() {
            return Ok(None);
        }
        let (mistakes, unwritten) = (Mistakes::default(), HttpStanza::default());
        let (http, default) = (config.http.as_ref().unwrap_or(&unwritten), Settings::default());
        let origins = http.allowed_origins.iter().filter_map(|text| mistakes.note(origin(text)));
        let settings = Settings {
            sign_in: None,
            url: http.url.as_ref().and_then(|text| mistakes.note(origin(text))),
            allowed_hosts: http.allowed_hosts.iter().filter_map(|text| mistakes.note(host(text))).collect(),
            allowed_origins: origins.map(|url| url.origin().ascii_serialization()).collect(),
            max_body_bytes: http.max_body_bytes.map_or(default.max_body_bytes, |bytes| bytes as usize),
            requests_per_minute: (http.requests_per_minute.and_then(NonZeroU32::new))
                .unwrap_or(default.requests_per_minute),
            max_open_instances: http.max_open_instances.map_or(default.max_open_instances, u64::from),
            auth: config.auth.as_ref().map(|stanza| auth(config, stanza, &mistakes)),
            needs_url_secret: default.needs_url_secret,
        };
        mistakes.into_result(&config.source)?;
        Ok(Some(settings))
    }
}

fn auth(config: &Config, stanza: &AuthStanza, mistakes: &Mistakes) -> Auth {
    let mut auth = Auth::default();
    for entry in &stanza.tokens {
        if let (Some(token), Some(caller)) =
            (mistakes.note(token(&entry.token)), mistakes.note(caller(entry)))
            && !auth.add_token(&token, caller)
        {
            mistakes
                .add(entry.token.mistake("an earlier entry has the same token").help("give each its own"));
        }
    }
    auth.issuer = stanza.jwt.as_ref().and_then(|jwt| mistakes.note(issuer(config, jwt)));
    auth
}

fn issuer(config: &Config, stanza: &JwtStanza) -> Result<Issuer, Mistake> {
    let place = stanza.keys.expand()?;
    let keys = match parse_url(&place) {
        Ok(url) if url.scheme() == "http" && !leads_to_this_computer(&url) => {
            Err("keys that come over plain HTTP could be anyone's; use `https://`".to_owned())
        }
        Ok(url) => KeySet::at(url),
        Err(reason) if place.contains("://") => Err(reason),
        Err(_) => KeySet::in_file(config.folder().join(place)),
    };
    let claim = |text: &Option<Text>, default: &str| text.as_ref().map_or(Ok(default.to_owned()), non_empty);
    let role = |(value, role): &(Text, Text)| Ok((value.written.clone(), non_empty(role)?));
    Ok(Issuer {
        name: non_empty(&stanza.issuer)?,
        keys: keys.map_err(|reason| stanza.keys.mistake(reason))?,
        audience: stanza.audience.as_ref().map(non_empty).transpose()?,
        caller_claim: claim(&stanza.caller_claim, "sub")?,
        roles_claim: claim(&stanza.roles_claim, "scope")?,
        roles: stanza.roles.as_ref().map(|roles| roles.iter().map(role).collect()).transpose()?,
    })
}

fn non_empty(text: &Text) -> Result<String, Mistake> {
    let value = text.expand()?;
    if value.is_empty() { Err(text.mistake("this is empty")) } else { Ok(value) }
}

fn origin(text: &Text) -> Result<Url, Mistake> {
    let url = parse_url(&text.expand()?).map_err(|reason| text.mistake(reason))?;
    let is_bare = url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
    if is_bare && !url.as_str().contains('*') {
        return Ok(url);
    }
    Err(text.mistake("expected only a scheme, a host and a port, such as `https://vsm.example.com`"))
}

fn host(text: &Text) -> Result<String, Mistake> {
    let name = url::Host::parse(&text.expand()?).ok().map(|host| host.to_string());
    name.filter(|name| !name.contains('*'))
        .ok_or_else(|| text.mistake("expected a host's name without a port, such as `vsm.example.com`"))
}

fn token(text: &Text) -> Result<String, Mistake> {
    // A secret that was read from a file often ends in a line break.
    let token = text.expand()?.trim().to_owned();
    if token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(token);
    }
    let message = format!("a token needs at least {SHORTEST_TOKEN} ASCII characters, and no spaces");
    Err(text.mistake(message).help("`openssl rand -hex 32` makes a good one"))
}

fn caller(entry: &TokenStanza) -> Result<Caller, Mistake> {
    let roles = entry.roles.iter().map(non_empty).collect::<Result<Vec<_>, _>>()?;
    if let Some(user) = roles.iter().position(|role| role == "user")
        && roles.iter().any(|role| role == "agent")
    {
        return Err((entry.roles[user].mistake("an agent with this token could answer for its person"))
            .help("give the person a token of their own, with the same `caller` and `roles = [\"user\"]`"));
    }
    Ok(Caller::new(non_empty(&entry.caller)?, roles))
}
