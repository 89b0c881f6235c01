//! What `vsm data` shows: shared variables, and the keys of open collections.

use vsm_core::Json;
use vsm_core::model::VariableId;
use vsm_core::show::{alternatives, visible};

use crate::engine::collections::{StoredItem, empty, item_name, open_variables, read_key};
use crate::engine::shared::Shared;
use crate::engine::tallies::Holder;
use crate::engine::{Engine, Error, Instance, is_handle};
use crate::format::from_stored;
use crate::store::{Filter, NO_MACHINE, Rows};

#[derive(Clone, Debug)]
pub struct SharedSummary {
    pub id: String,
    pub machine: String,
    pub project: String,
    pub version: String,
    /// The shared variables that are not open collections.
    pub data: Json,
    /// How many keys each open collection has in use, if any.
    pub keys: Vec<(String, u64)>,
}

#[derive(Clone, Debug)]
pub struct StoredKey {
    pub key: Json,
    pub value: Json,
    /// `None` if it has its initial value, and so is not stored.
    pub changed_at: Option<i64>,
}

pub struct KeyPage {
    pub keys: Vec<StoredKey>,
    /// Where the next page begins; `None` after the last.
    pub next: Option<String>,
}

impl Engine {
    pub async fn shared_data(&self, machine: Option<&str>) -> Result<Vec<SharedSummary>, Error> {
        self.until_it_wins(None, || self.read_shared_data(machine)).await
    }

    async fn read_shared_data(&self, machine: Option<&str>) -> Result<Vec<SharedSummary>, Error> {
        let mut rows = Rows::new(&*self.store, Filter { machine: Some(NO_MACHINE), ..Filter::default() });
        let mut all = Vec::new();
        while let Some(row) = rows.next().await? {
            let Shared { id, sequence, mut body, .. } = Shared::of(row)?;
            // After a migration to a version that shares nothing, only the journal is left.
            let is_shared =
                self.versions.get(&body.version).await.map_or(true, |it| it.machine.has_shared_variables());
            if is_shared && machine.is_none_or(|name| name == body.machine) {
                let keys = body.collections.into_iter().map(|(name, it)| (name, it.keys)).collect();
                self.add_pages_to_data((&id, sequence), &mut body.data, &body.paged).await?;
                let (machine, project, version, data) = (body.machine, body.project, body.version, body.data);
                all.push(SharedSummary { id, machine, project, version, data, keys });
            }
        }
        Ok(all)
    }

    /// One page of the keys that are in use, in no useful order. `holder` is the id of an instance or of shared data.
    pub async fn keys(&self, holder: &str, variable: &str, after: &str) -> Result<KeyPage, Error> {
        self.until_it_wins(None, || self.read_keys(holder, variable, after)).await
    }

    async fn read_keys(&self, holder: &str, variable: &str, after: &str) -> Result<KeyPage, Error> {
        let (instance, id) = self.open_variable(holder, variable).await?;
        let (holder, sequence, collection) = instance.holder_of(id);
        let page = match collection {
            Some(collection) => self.store.items(&collection.id, after).await?,
            None => Vec::new(),
        };
        let mut keys = Vec::new();
        for (name, body) in &page {
            keys.push(self.stored_key((holder, sequence), name, body).await?);
        }
        Ok(KeyPage { keys, next: page.last().map(|(name, _)| name.clone()) })
    }

    pub async fn key(&self, holder: &str, variable: &str, key: &Json) -> Result<StoredKey, Error> {
        self.until_it_wins(None, || self.read_one_key(holder, variable, key)).await
    }

    async fn read_one_key(&self, holder: &str, variable: &str, key: &Json) -> Result<StoredKey, Error> {
        let (instance, id) = self.open_variable(holder, variable).await?;
        let (machine, (holder, sequence, collection)) = (instance.machine(), instance.holder_of(id));
        let key = read_key(machine, id, key).map_err(Error::Impossible)?;
        let ty = &machine[id].field.ty;
        let (key_type, value_type) = ty.as_open().map_or((ty, ty), |ty| (&ty.key, &ty.value));
        let key = key.to_json(key_type);
        if let Some(collection) = collection
            && let (_, Some(body)) = self.store.item(holder, &collection.id, &item_name(&key)).await?
        {
            return self.stored_key((holder, sequence), variable, &body).await;
        }
        Ok(StoredKey { key, value: empty(machine, id).initial().to_json(value_type), changed_at: None })
    }

    /// For the id of shared data, a blank instance that has that data.
    pub(super) async fn holder(&self, id: &str) -> Result<Instance, Error> {
        self.until_it_wins(None, || self.read_holder(id)).await
    }

    async fn read_holder(&self, id: &str) -> Result<Instance, Error> {
        let row = if is_handle(id) { self.store.load(id).await? } else { None };
        let Some(row) = row.filter(|row| row.machine == NO_MACHINE) else { return self.load_known(id).await };
        let shared = Shared::of(row)?;
        let version = self.sharing_version(&shared).await?;
        let version =
            version.ok_or_else(|| Error::Impossible(format!("no instance shares `{id}` any more")))?;
        self.blank_sharing(version, shared).await
    }

    pub(super) async fn open_variable(
        &self,
        holder: &str,
        name: &str,
    ) -> Result<(Instance, VariableId), Error> {
        let instance = self.holder(holder).await?;
        let machine = instance.machine();
        let held = open_variables(machine)
            .map(|(id, _)| id)
            .filter(|&id| instance.sequence > 0 || machine[id].is_shared);
        let held: Vec<_> = held.collect();
        let Some(&id) = held.iter().find(|&&id| machine[id].field.name == name) else {
            let help = match &held[..] {
                [] => "it has none".to_owned(),
                _ => format!(
                    "it has {}",
                    alternatives(held.iter().map(|&id| format!("`{}`", machine[id].field.name)))
                ),
            };
            return Err(Error::Impossible(format!(
                "`{holder}` has no open collection `{}`\nhelp: {help}",
                visible(name)
            )));
        };
        Ok((instance, id))
    }

    async fn stored_key(&self, holder: Holder<'_>, name: &str, body: &str) -> Result<StoredKey, Error> {
        let StoredItem { key, mut value, at, paged } = from_stored(name, body)?;
        self.add_pages(holder, &mut value, paged.iter().collect()).await?;
        Ok(StoredKey { key, value, changed_at: Some(at) })
    }
}
