//! What waits for people and what they have decided, a page at a time; and telling them of it.

mod filling;
mod notices;
mod reading;

pub(crate) use filling::fill_lists;
pub use notices::Notifier;
pub use reading::Order;

use self::reading::{Found, Reader};
use crate::driver::stored::StoredQuestion;
use crate::driver::{Pending, is_question_id};
use crate::engine::{Caller, Decision, Engine, Error, ErrorKind, Tab, is_handle};
use crate::format::read_record;

pub const ITEMS_ON_A_PAGE: usize = 25;

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub tab: Tab,
    /// Words that an item must all have.
    pub search: String,
    pub machine: Option<String>,
    /// Only instances that wait in this state.
    pub state: Option<String>,
    pub order: Order,
    /// The `next` or `previous` of another page of the same query.
    pub from: Option<String>,
    pub is_going_back: bool,
}

#[derive(Default)]
pub struct Page {
    pub items: Vec<Item>,
    pub previous: Option<String>,
    pub next: Option<String>,
}

pub enum Item {
    /// For an instance, the first of the viewer's steps.
    Waiting(Pending),
    Decided(Decision),
}

impl Engine {
    /// It costs the same however much is waiting, unless the query searches or sorts by sum.
    pub async fn inbox(&self, viewer: &Caller, query: &Query) -> Result<Page, Error> {
        let machines =
            self.machines().filter(|it| query.machine.as_ref().is_none_or(|name| *name == it.name));
        let mut roles: Vec<_> = viewer.roles.iter().map(String::as_str).chain(["user"]).collect();
        roles.sort_unstable();
        roles.dedup();
        let scopes: Vec<_> = machines.map(|machine| self.scope_of(&machine.name)).collect();
        let lists: Vec<_> = scopes
            .iter()
            .flat_map(|scope| roles.iter().map(move |role| query.tab.list(scope, role, &viewer.name)))
            .collect();
        let (mut reader, mut found) = (Reader::open(self, &lists, query).await?, Vec::new());
        while found.len() <= ITEMS_ON_A_PAGE
            && let Some(entry) = reader.next().await?
        {
            match self.item(viewer, &entry, &lists).await {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    tracing::warn!(%error, "an item is left out of the inbox")
                }
                item => found.extend(item?.map(|item| (entry.place, item))),
            }
        }
        let has_more = found.len() > ITEMS_ON_A_PAGE;
        found.truncate(ITEMS_ON_A_PAGE);
        let end = |entry: Option<&(String, Item)>| entry.map(|(place, _)| place.clone());
        let (mut previous, mut next) =
            (end(found.first()).filter(|_| query.from.is_some()), end(found.last()).filter(|_| has_more));
        if query.is_going_back {
            found.reverse();
            std::mem::swap(&mut previous, &mut next);
        }
        Ok(Page { items: found.into_iter().map(|(_, item)| item).collect(), previous, next })
    }

    /// How the stored question `id` was answered, if that is for `viewer` to know.
    pub async fn decision_on(&self, viewer: &Caller, id: &str) -> Result<Option<Decision>, Error> {
        if !is_handle(id) {
            return Ok(None);
        }
        let decision: Option<Decision> = read_record(&*self.store, &Decision::name_for(id)).await?;
        Ok(decision.filter(|it| {
            self.machine_named(&it.machine).is_some() && it.answer.may_be_read_by(viewer, &it.owner, false)
        }))
    }

    /// The id of the question that is now open for `viewer` about the same call as the question `id`.
    pub async fn question_in_place_of(&self, viewer: &Caller, id: &str) -> Result<Option<String>, Error> {
        let Some(asked) = StoredQuestion::successor_of(self, id).await?.filter(|it| it.is_for(viewer)) else {
            return Ok(None);
        };
        Ok(self.if_open(&asked).await?.map(|pending| pending.id))
    }

    /// `None` if the entry is not for the viewer, or is stale.
    async fn item(&self, viewer: &Caller, found: &Found, lists: &[String]) -> Result<Option<Item>, Error> {
        let id = &found.entry.id;
        if let Some(decision) = &found.entry.decision {
            return Ok(decision
                .answer
                .may_be_read_by(viewer, &decision.owner, false)
                .then(|| Item::Decided(decision.clone())));
        }
        if is_question_id(id) {
            return Ok(match self.listed_question(id, &found.name).await? {
                Some(asked) if asked.is_for(viewer) => self.if_open(&asked).await?.map(Item::Waiting),
                Some(_) => None,
                None => self.drop_entry(found),
            });
        }
        let Some(instance) = self.load(id).await? else { return Ok(self.drop_entry(found)) };
        let mut places = instance.lists();
        if places.iter().all(|it| it.name != found.name) {
            return Ok(self.drop_entry(found));
        }
        // Someone with several roles sees it once.
        places.retain(|it| lists.iter().any(|list| it.name.starts_with(list)));
        if places.iter().min_by_key(|it| it.since).is_some_and(|first| first.name != found.name) {
            return Ok(None);
        }
        Ok(self.listed_steps(viewer, &instance).await?.into_iter().next().map(Item::Waiting))
    }

    /// The question behind the entry called `name`; `None` once it can never be open again.
    async fn listed_question(&self, id: &str, name: &str) -> Result<Option<StoredQuestion>, Error> {
        Ok(match StoredQuestion::successor_of(self, id).await? {
            Some(asked)
                if !asked.is_answered && asked.entry_name() == name && !asked.has_result(self).await? =>
            {
                Some(asked)
            }
            _ => None,
        })
    }

    /// No commit closes a question, so its entry goes when it is next met. A failure only leaves it for the next reader.
    fn drop_entry(&self, found: &Found) -> Option<Item> {
        let (store, name, body) = (self.store.clone(), found.name.clone(), found.body.clone());
        self.tasks.spawn(async move { store.swap(&name, &body, None).await.ok() });
        None
    }
}
