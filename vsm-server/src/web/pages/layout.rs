//! The frame of every page, and the pieces that they share. `maud` escapes all that is put into them.

use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use vsm_core::Json;
use vsm_core::form::label;
use vsm_core::show::visible;
use vsm_core::time::format_time;
use vsm_engine::engine::Error;

use super::INBOX;
use super::session::Session;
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
    Bad,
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

pub(super) fn token(session: &Session) -> Markup {
    html! { input type="hidden" name="csrf" value=(session.form_token); }
}

pub(super) fn notice(tone: Tone, message: &str) -> Markup {
    let (class, role) = match tone {
        Tone::Good => ("notice good", "status"),
        Tone::Plain => ("notice", "status"),
        Tone::Bad => ("notice bad", "alert"),
    };
    html! { p class=(class) role=(role) { (text(message)) } }
}

pub(super) fn back_link() -> Markup {
    html! { p { a href=(INBOX) { "Back to the inbox" } } }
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

/// `time` is as [`format_time`] writes it. Without a script, the page cannot know the reader's zone.
pub(super) fn moment(time: &str) -> Markup {
    html! { time datetime=(time) { (time.get(..16).unwrap_or(time).replace('T', " ")) " UTC" } }
}

pub(super) fn moment_at(milliseconds: i64) -> Markup {
    moment(&format_time(milliseconds.into()))
}

pub(super) fn value(json: &Json) -> Markup {
    html! {
        @match json {
            Json::Object(members) if !members.is_empty() => dl {
                @for (name, member) in members { div { dt { (label(&visible(name))) } dd { (value(member)) } } }
            },
            Json::Array(items) if !items.is_empty() => ul.items { @for item in items { li { (value(item)) } } },
            Json::Object(_) | Json::Array(_) | Json::Null => span.faint { "none" },
            Json::Bool(truth) => @if *truth { "yes" } @else { "no" },
            other => (text(&vsm_core::form::key_of(other))),
        }
    }
}
