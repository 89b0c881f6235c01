//! What came of a form. It is kept in the store, so that a second click, a reload and Back all show the same, on any server.
//!
//! It may hold what was typed, so it is encrypted with a key that only the address of its page gives.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Redirect;
use maud::{Markup, PreEscaped};
use serde::{Deserialize, Serialize};
use vsm_engine::digest::digest;
use vsm_engine::format::{read_record, to_stored};
use vsm_engine::store::Record;
use vsm_engine::wall_clock;

use super::Visit;
use super::layout::{Tone, notice, sentence};
use crate::cipher::{decrypt, encrypt};
use crate::web::{Problem, Site, keyed_digest};

/// In milliseconds.
const KEPT_FOR: i64 = 12 * 3_600_000;
/// After this, the person is shown that the work goes on.
const PATIENCE: Duration = Duration::from_secs(2);

/// The head of the page that follows a form.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Shown {
    html: String,
    /// If it is another form, the call that this is for.
    pub asks_about: Option<String>,
    pub instance: Option<String>,
    /// What they gave as their reason for a step that was not taken.
    pub reason: Option<String>,
}

pub(super) enum Sent {
    Nothing,
    UnderWay,
    Done(Shown),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    runner: i64,
    sealed: Option<String>,
}

/// Names one sending of one form, in one session.
struct Receipt {
    name: String,
    key: String,
}

/// Does `work` unless this very form has been sent before, and goes on with it even if the browser leaves.
pub(super) async fn once<Work: Future<Output = Result<Shown, Problem>> + Send>(
    site: Arc<Site>,
    visit: Visit,
    path: &str,
    work: impl FnOnce(Arc<Site>, Visit) -> Work + Send + 'static,
) -> Result<Redirect, Problem> {
    let mut id = keyed_digest(&site.engine, ["sent", path].into_iter().chain(visit.submitted.parts()));
    id.truncate(32);
    let receipt = Receipt::new(&visit, &id);
    let (began, has_begun) = tokio::sync::oneshot::channel();
    let task = tokio::spawn(async move {
        let store = site.engine.store.clone();
        let begin = async {
            let runner = store.runner().await?;
            Ok::<_, Problem>(store.keep(receipt.record(runner, None)?).await?.then_some(runner))
        };
        let begun = begin.await;
        let runner = begun.as_ref().ok().copied().flatten();
        began.send(begun).ok();
        let Some(runner) = runner else { return };
        let shown = work(site, visit)
            .await
            .unwrap_or_else(|problem| Shown::new(notice(Tone::Bad, &sentence(&problem.message))));
        while let Ok(record) = receipt.record(runner, Some(&shown))
            && store.put(record).await.is_err()
        {
            tokio::time::sleep(PATIENCE).await;
        }
    });
    has_begun.await.unwrap_or(Ok(None))?;
    tokio::time::timeout(PATIENCE, task).await.ok();
    Ok(Redirect::to(&format!("{path}?sent={id}")))
}

impl Sent {
    /// That of the form which the page's address names.
    pub async fn of(site: &Site, visit: &Visit) -> Result<Self, Problem> {
        let Some(receipt) = visit.query.get("sent").map(|id| Receipt::new(visit, id)) else {
            return Ok(Self::Nothing);
        };
        let store = &*site.engine.store;
        Ok(match read_record(store, &receipt.name).await? {
            None => Self::Nothing,
            Some(Stored { sealed: Some(sealed), .. }) => {
                decrypt(&receipt.key, &receipt.name, &sealed).map_or(Self::Nothing, Self::Done)
            }
            Some(Stored { runner, .. }) if store.is_running(runner).await? => Self::UnderWay,
            Some(_) => Self::Done(Shown::new(notice(
                Tone::Bad,
                "The server stopped while it had your form. This is how things stand now.",
            ))),
        })
    }
}

impl Shown {
    pub fn new(html: Markup) -> Self {
        Self { html: html.into_string(), ..Self::default() }
    }

    pub fn about(self, instance: Option<String>) -> Self {
        Self { instance, ..self }
    }

    pub fn asking_about(self, call: &str) -> Self {
        Self { asks_about: Some(call.to_owned()), ..self }
    }

    pub fn after(self, notice: Markup) -> Self {
        Self { html: notice.into_string() + &self.html, ..self }
    }

    pub fn html(&self) -> Markup {
        PreEscaped(self.html.clone())
    }
}

impl Receipt {
    fn new(visit: &Visit, id: &str) -> Self {
        let [name, key] = ["name", "key"].map(|purpose| digest([purpose, &visit.session.form_token, id]));
        Self { name: format!("sent/{name}"), key }
    }

    fn record(&self, runner: i64, shown: Option<&Shown>) -> Result<Record, Problem> {
        let body = to_stored(&Stored {
            runner,
            sealed: shown.map(|shown| encrypt(&self.key, &self.name, shown).unwrap_or_default()),
        })?;
        Ok(Record { expires_at: Some(wall_clock() + KEPT_FOR), ..Record::permanent(self.name.clone(), body) })
    }
}
