//! Who is at the browser. A session is a sealed cookie, so every server on the store knows it.

use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use vsm_engine::digest::digest;
use vsm_engine::engine::Caller;
use vsm_engine::store::Record;
use vsm_engine::wall_clock;

use super::INBOX;
use crate::cipher::{decrypt, encrypt};
use crate::web::access::{bearer, has_role};
use crate::web::{Credential, Problem, Site, keyed_digest};

/// In milliseconds.
const LIFETIME: i64 = 12 * 3_600_000;
/// Sets a cookie apart from all else that the store's key seals, and from other formats.
const PURPOSE: &str = "session 1";

#[derive(Clone)]
pub(super) struct Session {
    pub person: Caller,
    /// `None` behind a proxy that sends a token with each request.
    id: Option<String>,
    /// What its forms must bring back. No other site can read or guess it.
    pub form_token: String,
}

#[derive(Serialize, Deserialize)]
struct Cookie {
    id: String,
    name: String,
    roles: Vec<String>,
    expires_at: i64,
    /// That of the token in `[auth]` that was used to sign in. The session ends if it is withdrawn.
    fingerprint: Option<String>,
}

impl Session {
    pub async fn of(site: &Site, request: &Parts) -> Result<Option<Self>, Problem> {
        if let Some(sign_in) = &site.settings.sign_in {
            let unknown = || Problem::new(StatusCode::UNAUTHORIZED, "sign in, and then open this page again");
            let caller = sign_in(request).ok_or_else(unknown)?;
            let person = as_person(Credential { caller, expires_at: None, fingerprint: None })?.caller;
            return Ok(Some(Self::new(site, person, None)));
        }
        if let Some((id, person)) = read_cookie(site, request)
            && site.engine.store.record(&ended(&id)).await?.is_none()
        {
            return Ok(Some(Self::new(site, person, Some(id))));
        }
        match bearer(request)?.filter(|_| site.has_auth()) {
            Some(token) => Ok(Some(Self::new(site, as_person(site.identify(token).await?)?.caller, None))),
            None => Ok(None),
        }
    }

    /// Gives the `Set-Cookie` that begins one.
    pub fn begin(site: &Site, credential: Credential) -> Result<String, Problem> {
        let Credential { caller, expires_at, fingerprint } = as_person(credential)?;
        let now = wall_clock();
        let expires_at = expires_at.unwrap_or(i64::MAX).min(now + LIFETIME);
        let id = Uuid::new_v4().simple().to_string();
        let cookie = Cookie { id, name: caller.name, roles: caller.roles, expires_at, fingerprint };
        let sealed = encrypt(site.engine.sealing_key(), PURPOSE, &cookie)
            .ok_or_else(|| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the store's key is damaged"))?;
        Ok(set_cookie(site, &sealed, (expires_at - now) / 1000))
    }

    /// Gives the `Set-Cookie` that clears the cookie. A copy of it is of no use either.
    pub async fn end(&self, site: &Site) -> Result<String, Problem> {
        if let Some(id) = &self.id {
            let expires_at = Some(wall_clock() + 2 * LIFETIME);
            site.engine
                .store
                .keep(Record { expires_at, ..Record::permanent(ended(id), String::new()) })
                .await?;
        }
        Ok(set_cookie(site, "", 0))
    }

    pub fn can_end(&self) -> bool {
        self.id.is_some()
    }

    /// Digests are compared, so that the time taken says nothing of the token.
    pub fn has_issued(&self, form_token: &str) -> bool {
        digest([form_token]) == digest([&*self.form_token])
    }

    fn new(site: &Site, person: Caller, id: Option<String>) -> Self {
        let form_token =
            keyed_digest(&site.engine, ["form", &person.name, id.as_deref().unwrap_or_default()]);
        Self { person, id, form_token }
    }
}

fn as_person(credential: Credential) -> Result<Credential, Problem> {
    let forbidden = |message| Err(Problem::new(StatusCode::FORBIDDEN, message));
    match &credential.caller {
        caller if has_role(caller, "agent") => forbidden("that token is an agent's; sign in with your own"),
        caller if caller.roles.is_empty() => forbidden("that token gives no role here"),
        _ => Ok(credential),
    }
}

fn read_cookie(site: &Site, request: &Parts) -> Option<(String, Caller)> {
    let prefix = format!("{}=", cookie_name(site));
    // Other programs on the same host may have set cookies that are not ASCII.
    let pairs = request
        .headers
        .get_all(header::COOKIE)
        .into_iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut values = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(&prefix));
    let cookie: Cookie = values.find_map(|sealed| decrypt(site.engine.sealing_key(), PURPOSE, sealed))?;
    let person = match &cookie.fingerprint {
        Some(fingerprint) => site.settings.holder_of(fingerprint)?.clone(),
        None => Caller::new(cookie.name, cookie.roles),
    };
    (wall_clock() < cookie.expires_at && !has_role(&person, "agent")).then_some((cookie.id, person))
}

/// `Lax`, because the person arrives by a link from their client.
fn set_cookie(site: &Site, value: &str, seconds: i64) -> String {
    let secure = if site.url.starts_with("https:") { "; Secure" } else { "" };
    format!("{}={value}; Path={INBOX}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", cookie_name(site))
}

/// Cookies know no ports, so servers on one host with different stores must not share a name.
fn cookie_name(site: &Site) -> String {
    format!("vsm_{:.8}", keyed_digest(&site.engine, ["cookie"]))
}

fn ended(id: &str) -> String {
    format!("signed-out/{id}")
}
