//! The frame of every page, and the pieces that they share. `maud` escapes all that is put into them.

use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use vsm_core::show::visible;
use vsm_core::time::format_time;
use vsm_engine::engine::Error;

use super::session::Session;
use super::{INBOX, operator};
use crate::web::Problem;

pub(super) struct Page {
    pub status: StatusCode,
    pub header: Option<(HeaderName, HeaderValue)>,
    pub html: Markup,
}

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Plain,
    /// The person has said no.
    No,
    Bad,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Waiting,
    Decided,
    Operations,
}

impl Page {
    pub fn new(title: &str, session: Option<&Session>, content: Markup) -> Self {
        let html = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · vsm" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="/inbox/style.css";
                }
                body {
                    header {
                        a.home href=(INBOX) { strong { "vsm" } " inbox" }
                        @if let Some(session) = session {
                            span.who { (visible(&session.person.name)) " · " (session.person.roles.join(", ")) }
                            @if session.can_end() {
                                form method="post" action="/inbox/sign-out" { (token(session)) button.quiet { "Sign out" } }
                            }
                        }
                    }
                    main { (content) }
                }
            }
        };
        Self { status: StatusCode::OK, header: None, html }
    }

    /// The same whether it is gone or is someone else's.
    pub fn missing(session: &Session) -> Self {
        let content = html! {
            h1 { "Nothing here for you" }
            p { "It has expired, or is for someone else." }
            (back_link())
        };
        Self { status: StatusCode::NOT_FOUND, ..Self::new("Not found", Some(session), content) }
    }

    /// It loads itself again, until it has become the page with the outcome.
    pub fn under_way(session: &Session) -> Self {
        let content = html! {
            h1 { "Working on it" }
            (notice(Tone::Plain, "Your form has arrived. This page will show what came of it, and the work goes on if you leave."))
            (back_link())
        };
        Self {
            header: Some((header::REFRESH, HeaderValue::from(1))),
            ..Self::new("Working on it", Some(session), content)
        }
    }
}

impl From<Problem> for Page {
    fn from(Problem { status, message, header }: Problem) -> Self {
        let title = status.canonical_reason().unwrap_or("Error");
        let content = html! { h1 { (title) } (notice(Tone::Bad, &sentence(&message))) (back_link()) };
        Self { status, header, ..Self::new(title, None, content) }
    }
}

impl From<Error> for Page {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        (self.status, self.header.map(|header| [header]), Html(self.html.into_string())).into_response()
    }
}

/// Ties a form to its session, and tells it from every other form.
pub(super) fn token(session: &Session) -> Markup {
    html! { input type="hidden" name="csrf" value=(session.form_token); (serial_number()) }
}

pub(super) fn serial_number() -> Markup {
    html! { input type="hidden" name="serial" value=(uuid::Uuid::new_v4().simple()); }
}

pub(super) fn tabs(session: &Session, current: Place) -> Markup {
    let operations =
        operator::is_one(&session.person).then_some((Place::Operations, operator::PATH, "Operations"));
    let all = [(Place::Waiting, INBOX, "Waiting"), (Place::Decided, "/inbox?tab=decided", "Decided")];
    html! {
        nav.tabs aria-label="Lists" {
            @for (place, path, title) in all.into_iter().chain(operations) { a href=(path) aria-current=[(place == current).then_some("page")] { (title) } }
        }
    }
}

/// With those members of `query` that have a value.
pub(super) fn address<'q>(path: &str, query: impl IntoIterator<Item = (&'q str, Option<&'q str>)>) -> String {
    let given =
        query.into_iter().filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?)));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub(super) fn notice(tone: Tone, message: &str) -> Markup {
    let (class, role) = match tone {
        Tone::Good => ("notice good", "status"),
        Tone::Plain => ("notice", "status"),
        Tone::No => ("notice no", "status"),
        Tone::Bad => ("notice bad", "alert"),
    };
    html! { p class=(class) role=(role) { (text(message)) } }
}

pub(super) fn back_link() -> Markup {
    html! { p.back { a href=(INBOX) { "Back to the inbox" } } }
}

/// Keeps line breaks, and spells out what could hide or reorder text that a person must judge.
pub(super) fn text(text: &str) -> Markup {
    html! { span.text { (text.lines().map(visible).collect::<Vec<_>>().join("\n")) } }
}

/// One of the runtime's messages, as a page would put it.
pub(super) fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    let stop = (!message.ends_with(['.', '?', '!'])).then_some('.');
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(stop).collect()
}

/// `time` is as [`format_time`] writes it. The server cannot know the reader's zone.
pub(super) fn moment(time: &str) -> Markup {
    html! { time datetime=(time) { (time.get(..16).unwrap_or(time).replace('T', " ")) " UTC" } }
}

pub(super) fn moment_at(milliseconds: i64) -> Markup {
    moment(&format_time(milliseconds.into()))
}
