//! Signing in, with a token from `[auth]` or a code from whoever has the store.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use vsm_engine::digest::digest;
use vsm_engine::engine::{Caller, Engine, is_handle};
use vsm_engine::store::Record;
use vsm_engine::wall_clock;

use super::fields::FormData;
use super::layout::{Page, Tone, address, notice, sentence, serial_number};
use super::session::Session;
use super::{INBOX, Visit};
use crate::cipher::{decrypt, encrypt};
use crate::sealer::{Sealer, TIME_TO_ANSWER, Unsealed};
use crate::web::access::Account;
use crate::web::{Credential, Problem, Site};

const PURPOSE: &str = "sign-in";
const PATH: &str = "/inbox/sign-in";
/// In milliseconds: how long a second click on the same form may use its code again.
const TIME_FOR_SECOND_CLICK: i64 = 60_000;
/// Room for the largest of JWTs.
const MOST_BYTES: usize = 64 << 10;

/// A code with which `person` can sign in once, at any server on the engine's store.
pub fn sign_in_code(engine: &Engine, person: &Caller, good_for: Duration) -> String {
    Sealer::new(engine, good_for).seal(&(&person.name, &person.roles), PURPOSE)
}

/// A link's code is used only by the button, since programs open links to preview them.
pub(super) async fn show(State(site): State<Arc<Site>>, uri: Uri) -> Page {
    let query = FormData::read(uri.query().unwrap_or_default().as_bytes());
    // It is sealed, so that no link can put words on this page.
    let problem =
        query.get("problem").and_then(|sealed| decrypt::<String>(site.engine.sealing_key(), PATH, sealed));
    let status = if problem.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
    Page { status, ..page(&site, query.get("next").unwrap_or(INBOX), query.get("code"), problem) }
}

pub(super) async fn sign_in(State(site): State<Arc<Site>>, request: Request) -> Result<Response, Page> {
    let (parts, body) = request.into_parts();
    site.limiter.charge(Account::stranger(&parts))?;
    let submitted = FormData::read(&site.read_body(body, MOST_BYTES).await?);
    let (given, next) =
        (submitted.get("credential").unwrap_or_default(), submitted.get("next").unwrap_or_default());
    let identified = identify(&site, given.trim(), submitted.get("serial")).await;
    match identified.and_then(|credential| Session::begin(&site, credential)) {
        Ok(cookie) => Ok(([(header::SET_COOKIE, cookie)], Redirect::to(destination(next))).into_response()),
        Err(problem) => {
            let sealed = encrypt(site.engine.sealing_key(), PATH, &problem.message);
            Ok(Redirect::to(&address(
                PATH,
                [("problem", sealed.as_deref()), ("next", Some(destination(next)))],
            ))
            .into_response())
        }
    }
}

pub(super) async fn sign_out(
    State(site): State<Arc<Site>>,
    Extension(visit): Extension<Visit>,
) -> Result<Response, Page> {
    Ok(([(header::SET_COOKIE, visit.session.end(&site).await?)], Redirect::to(PATH)).into_response())
}

/// `serial` tells the form from every other.
async fn identify(site: &Site, given: &str, serial: Option<&str>) -> Result<Credential, Problem> {
    let refused = |message| Err(Problem::new(StatusCode::UNAUTHORIZED, message));
    let credential = |(name, roles): (String, Vec<String>)| {
        Ok(Credential { caller: Caller::new(name, roles), expires_at: None, fingerprint: None })
    };
    let (store, sending) =
        (&site.engine.store, format!("signed-in/{}", digest([given, serial.unwrap_or_default()])));
    let is_recent =
        |until: String| serial.is_some() && until.parse().is_ok_and(|until: i64| wall_clock() < until);
    match Sealer::new(&site.engine, TIME_TO_ANSWER).unseal(given, PURPOSE).await? {
        Unsealed::Fresh(person) => {
            let until = wall_clock() + TIME_FOR_SECOND_CLICK;
            store
                .put(Record { expires_at: Some(until), ..Record::permanent(sending, until.to_string()) })
                .await?;
            credential(person)
        }
        Unsealed::Replayed(person) if store.record(&sending).await?.is_some_and(is_recent) => {
            credential(person)
        }
        Unsealed::Expired(_) => refused("that code has expired"),
        Unsealed::Replayed(_) => refused("that code has been used already"),
        Unsealed::Forged if site.has_auth() => site.identify(given).await,
        Unsealed::Forged => refused("that code is not for this server's store"),
    }
}

/// The form, which leads on to `next`.
pub(super) fn page(site: &Site, next: &str, code: Option<&str>, problem: Option<String>) -> Page {
    let content = html! {
        h1 { "Sign in" }
        @if let Some(problem) = &problem { (notice(Tone::Bad, &sentence(problem))) }
        form.card method="post" action=(PATH) {
            (serial_number())
            input type="hidden" name="next" value=(destination(next));
            .field {
                label for="credential" { @if site.has_auth() { "Your token" } @else { "Your code" } }
                input #credential type="password" name="credential" value=[code] required autofocus
                    autocomplete="current-password" aria-describedby="about";
                p.hint #about {
                    @if site.has_auth() {
                        "Use your own token, not your agent's, or a code from " code { "vsm login" } "."
                    } @else {
                        "Run " code { "vsm login" } " in a terminal, with this server's " code { "--store" }
                        " if it has one, and paste what it prints."
                    }
                    " Never give it to an agent."
                }
            }
            .actions { button.primary { "Sign in" } }
        }
    };
    Page { status: StatusCode::UNAUTHORIZED, ..Page::new("Sign in", None, content) }
}

/// Only ever a page of the inbox.
fn destination(next: &str) -> &str {
    if next.strip_prefix("/inbox/").is_some_and(is_handle) { next } else { INBOX }
}
