//! Sending the notices that commits have left in the store.
//!
//! A server takes a notice by putting off the time when it is due, and deletes it only once it has arrived. So after a crash,
//! any server sends it again.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;
use vsm_core::Json;
use vsm_core::show::{in_words, visible};
use vsm_core::time::format_time;

use crate::driver::is_question_id;
use crate::engine::lists::{About, Notice, entry_name};
use crate::engine::{Engine, Error, ErrorKind, Fact, Instance};
use crate::format::{from_stored, to_stored};
use crate::store::{Record, RecordFilter};
use crate::wall_clock;

/// These four are in milliseconds.
const FIRST_PAUSE: i64 = 1000;
const LONGEST_PAUSE: i64 = 600_000;
/// Between looks at an item that other instances' steps may open.
const PAUSE_WHILE_CLOSED: i64 = 5000;
const TIME_TO_DELETE: i64 = 2000;
/// A server on stdio may be stopped just after it has stored a question.
const TIME_WHILE_CLOSING: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Where notices go.
#[async_trait]
pub trait Notifier: Send + Sync {
    /// Makes one attempt, which ends within `timeout`. `id` is the same in each.
    async fn send(&self, id: &str, notice: &Json) -> Result<(), String>;

    fn timeout(&self) -> Duration;
}

struct Sender {
    engine: Arc<Engine>,
    machine: String,
    /// Of the machine's notices.
    list: String,
    notifier: Arc<dyn Notifier>,
    pages: Option<String>,
}

/// What a notice says. Nothing in it is hidden data, an argument or a host's words.
struct News {
    event: &'static str,
    /// That of the instance or the question.
    item: String,
    instance: Option<Instance>,
    owner: String,
    role: String,
    summary: String,
    since: i64,
}

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
enum Standing {
    Current(News),
    /// Something that may pass keeps it from being answered.
    NotYet,
    Over,
}

impl Engine {
    /// Tells `notifier` of all that waits in `machine`, until the engine closes. `pages` is the address of the inbox's server.
    pub fn notify_in_background(
        self: &Arc<Self>,
        machine: &str,
        notifier: Arc<dyn Notifier>,
        pages: Option<String>,
    ) {
        let list = Notice::list(&self.scope_of(machine));
        let sender = Sender { engine: self.clone(), machine: machine.to_owned(), list, notifier, pages };
        self.tasks.spawn(async move {
            let out_of_time = async {
                sender.engine.closing().await;
                sleep(TIME_WHILE_CLOSING).await;
            };
            tokio::select! {
                () = sender.run() => {}
                () = out_of_time => {}
            }
        });
    }
}

impl Sender {
    async fn run(&self) {
        let mut changes = self.engine.events.store_changes();
        loop {
            let is_last = self.engine.is_closing();
            // The sweeper reports a store that is down.
            let pause = self.send_due().await.unwrap_or(PAUSE_AFTER_FAILURE);
            if is_last {
                return;
            }
            tokio::select! {
                () = sleep(pause) => {}
                () = self.engine.closing() => {}
                _ = changes.changed() => {}
            }
        }
    }

    /// Says how long it is until the next is due.
    async fn send_due(&self) -> Result<Duration, Error> {
        loop {
            let first = self
                .engine
                .store
                .find_records(&RecordFilter { limit: 1, ..RecordFilter::new(&self.list) })
                .await?;
            let Some((name, body)) = first.first() else { return Ok(milliseconds(LONGEST_PAUSE)) };
            let due = name.split('/').nth(2).and_then(|time| time.parse::<i64>().ok()).unwrap_or(0);
            if due > wall_clock() {
                return Ok(milliseconds(due - wall_clock()));
            }
            self.send(name, body).await?;
        }
    }

    async fn send(&self, name: &str, body: &str) -> Result<(), Error> {
        let (store, notice) = (&self.engine.store, from_stored::<Notice>(name, body)?);
        let pause = FIRST_PAUSE.saturating_mul(1 << notice.attempts.min(20)).min(LONGEST_PAUSE);
        let standing = self.standing(&notice).await;
        let is_attempt = !matches!(standing, Ok(Standing::NotYet));
        let again = Notice { attempts: notice.attempts.saturating_add(is_attempt.into()), ..notice };
        let due_in = |time| {
            to_stored(&again)
                .map(|body| Record::permanent(entry_name(&self.list, wall_clock() + time, &again.id), body))
        };
        let news = match standing {
            Ok(Standing::Current(news)) => news,
            Ok(Standing::Over) => return Ok(store.swap(name, body, None).await.map(drop)?),
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            // One damaged instance must not hold up the notices of the others.
            Ok(Standing::NotYet) | Err(_) => {
                let pause = if is_attempt { pause } else { PAUSE_WHILE_CLOSED };
                return Ok(store.swap(name, body, Some(due_in(pause)?)).await.map(drop)?);
            }
        };
        let taken = due_in(
            i64::try_from(self.notifier.timeout().as_millis()).unwrap_or(LONGEST_PAUSE) + TIME_TO_DELETE,
        )?;
        if store.swap(name, body, Some(taken.clone())).await? {
            let sent = self.notifier.send(&again.id, &self.to_json(&again.id, news)).await;
            if let Err(cause) = &sent {
                tracing::warn!(notice = again.id, cause, "a notice did not arrive, and will be sent again");
            }
            store.swap(&taken.name, &taken.body, sent.is_err().then(|| due_in(pause)).transpose()?).await?;
        }
        Ok(())
    }

    async fn standing(&self, Notice { subject, about, .. }: &Notice) -> Result<Standing, Error> {
        let engine = &self.engine;
        if let (About::Waiting(entry), true) = (about, is_question_id(subject)) {
            let Some(asked) = engine.listed_question(subject, entry).await? else {
                return Ok(Standing::Over);
            };
            let Some(pending) = engine.if_open(&asked).await? else { return Ok(Standing::NotYet) };
            // The question's own text may hold hidden data.
            let instance = engine.load(pending.instance.as_deref().unwrap_or_default()).await?;
            let summary = format!(
                "{} asks to {} in {}",
                visible(&pending.owner),
                pending.call.replace('_', " "),
                self.subject(instance.as_ref())
            );
            let (item, owner, role, since) =
                (pending.id, pending.owner, asked.role().to_owned(), pending.since);
            return Ok(Standing::Current(News {
                event: "question",
                item,
                instance,
                owner,
                role,
                summary,
                since,
            }));
        }
        let Some(instance) = engine.load(subject).await? else { return Ok(Standing::Over) };
        let (host, within) = ("host".to_owned(), self.subject(Some(&instance)));
        let found = match about {
            About::Waiting(entry) => match instance.lists().into_iter().find(|it| it.name == *entry) {
                Some(listed) => match &instance.steps_of_role(&listed.role)[..] {
                    [] => return Ok(Standing::NotYet),
                    steps => Some(("step", listed.role, instance.summary_to_send(steps), listed.since)),
                },
                None => None,
            },
            About::Doubt(key) => {
                instance.effects.iter().find(|it| it.key == *key && it.is_in_doubt()).map(|effect| {
                    (
                        "doubt",
                        host,
                        format!("The outcome of {} is in doubt in {within}", effect.name),
                        effect.begun(),
                    )
                })
            }
            About::StrandedTimer(timer) => instance.timers.refused().contains(timer).then(|| {
                (
                    "stranded_timer",
                    host,
                    format!("The timer {timer} was refused in {within}"),
                    instance.stepped_at,
                )
            }),
        };
        Ok(found.map_or(Standing::Over, |(event, role, summary, since)| {
            let (item, owner) = (subject.clone(), instance.owner.to_string());
            Standing::Current(News { event, item, instance: Some(instance), owner, role, summary, since })
        }))
    }

    /// `Refund (order A1, amount 70.00)`.
    fn subject(&self, instance: Option<&Instance>) -> String {
        let facts = instance.map(|it| Fact::in_prose(&Fact::fit_to_send(it.machine(), &it.configuration)));
        let facts = facts.filter(|text| !text.is_empty()).map(|text| format!(" ({text})"));
        in_words(&self.machine) + &facts.unwrap_or_default()
    }

    fn to_json(&self, id: &str, news: News) -> Json {
        let page = if news.event == "doubt" { "operations" } else { &news.item };
        let url = self.pages.as_ref().map(|base| format!("{}/inbox/{page}", base.trim_end_matches('/')));
        Json::object([
            ("format", Json::number(1)),
            ("id", id.into()),
            ("event", news.event.into()),
            ("summary", news.summary.into()),
            ("url", url.into()),
            ("role", news.role.into()),
            ("owner", news.owner.into()),
            ("machine", self.machine.as_str().into()),
            ("item", news.item.into()),
            ("instance", news.instance.as_ref().map(|it| &*it.id).into()),
            ("state", news.instance.as_ref().map(Instance::state).into()),
            ("since", format_time(news.since.into()).into()),
        ])
    }
}

fn milliseconds(count: i64) -> Duration {
    Duration::from_millis(count.max(0).unsigned_abs())
}
