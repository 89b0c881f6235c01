//! Open maps and sets, which are stored with an item for each key that is in use.
//!
//! An instance's row, or the row of the shared data, names each collection and keeps its totals. Every write of an
//! item is part of a commit of that row. So an item that is read at the row's sequence belongs with the row.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use vsm_core::eval::{self, Configuration, Observer};
use vsm_core::json::Reader;
use vsm_core::model::{Expr, ExprKind, TotalId, Variable, VariableId};
use vsm_core::open::OpenValue;
use vsm_core::types::OpenType;
use vsm_core::{Json, Machine, Value};

use super::instance::Instance;
use super::tallies::{Holder, PagedTallies, without_pages};
use super::{Engine, Error};
use crate::digest::digest;
use crate::format::{from_stored, to_stored};
use crate::store::{Item, Record, StoreError};
use crate::wall_clock;

/// Each record with this prefix names a collection whose items are yet to be deleted.
const DROPPED: &str = "dropped/";

/// By the variable's name. One that has never had a key, or has been cleared since, is left out.
pub(crate) type Collections = BTreeMap<String, Collection>;

/// A key that must be loaded before a step can go on.
pub(crate) type MissingKey = (VariableId, Value);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Collection {
    /// A clear only gives the variable a new id, so it takes the same time at any size.
    pub id: String,
    pub keys: u64,
    totals: BTreeMap<String, String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredItem {
    pub key: Json,
    pub value: Json,
    /// When it last changed.
    pub at: i64,
    #[serde(default, skip_serializing_if = "PagedTallies::is_empty")]
    pub paged: PagedTallies,
}

/// What the next commit must write.
#[derive(Clone, Default)]
pub(crate) struct ItemWrites {
    pub items: Vec<Item>,
    dropped: BTreeSet<String>,
}

pub(crate) fn open_variables(machine: &Machine) -> impl Iterator<Item = (VariableId, &OpenType)> {
    machine.variable_ids().filter_map(|id| Some((id, machine[id].field.ty.as_open()?)))
}

/// A key may be too long for an index, so its item goes by a digest.
pub(crate) fn item_name(key: &Json) -> String {
    digest([key.canonical().as_str()])
}

/// A collection in which no key is in use.
pub(crate) fn empty(machine: &Machine, variable: VariableId) -> OpenValue {
    let default = machine[variable].field.default.as_ref().and_then(Value::as_open);
    // INVARIANT: every open collection has an initial value.
    default.cloned().unwrap_or_else(|| OpenValue::new(Value::NONE))
}

/// Reads a whole collection, as [`Value::to_json`] writes it.
pub(super) fn read_whole(machine: &Machine, variable: VariableId, json: &Json) -> Result<Value, String> {
    let (field, mut open) = (&machine[variable].field, empty(machine, variable));
    let is_set = field.ty.as_open().is_some_and(|ty| ty.is_set);
    let mut seen = BTreeSet::new();
    for item in json.as_array().ok_or_else(|| format!("`{}` is no open collection", field.name))? {
        let member = |name| item.get(name).unwrap_or(&Json::Null);
        let (key, value) = if is_set { (item, &Json::Bool(true)) } else { (member("key"), member("value")) };
        let (key, value) = read_pair(machine, variable, key, value)?;
        if !seen.insert(key.clone()) {
            return Err(format!("two keys of `{}` would become one", field.name));
        }
        eval::put(machine, variable, &mut open, key, value);
    }
    Ok(Value::Open(open.into()))
}

pub(crate) fn read_key(machine: &Machine, variable: VariableId, key: &Json) -> Result<Value, String> {
    let field = &machine[variable].field;
    let ty = field.ty.as_open().ok_or_else(|| format!("`{}` is no open collection", field.name))?;
    let read = Reader::for_caller(machine).value(&format!("a key of `{}`", field.name), key, &ty.key);
    read.map_err(|problems| problems.to_string())
}

fn read_pair(machine: &Machine, id: VariableId, key: &Json, value: &Json) -> Result<(Value, Value), String> {
    let (key, field) = (read_key(machine, id, key)?, &machine[id].field);
    let ty = field.ty.as_open().map_or(&field.ty, |ty| &ty.value);
    let value = Reader::for_caller(machine).value(&format!("a value of `{}`", field.name), value, ty);
    Ok((key, value.map_err(|problems| problems.to_string())?))
}

/// The names under which a collection's totals are stored. A change of layout makes no new version, so it must
/// change no name.
fn total_names(machine: &Machine, variable: VariableId) -> Vec<(TotalId, String)> {
    let mut names: Vec<(TotalId, String)> = Vec::new();
    for (id, total) in machine.totals_of(variable) {
        let mut name: String = total.text.split_whitespace().collect();
        while names.iter().any(|(_, taken)| *taken == name) {
            name.push('\'');
        }
        names.push((id, name));
    }
    names
}

impl Collection {
    /// `None` if one is missing, so that they must be added up again.
    fn totals(&self, machine: &Machine, variable: VariableId) -> Option<Vec<(TotalId, i128)>> {
        let names = total_names(machine, variable).into_iter();
        names.map(|(id, name)| Some((id, self.totals.get(&name)?.parse().ok()?))).collect()
    }
}

impl ItemWrites {
    /// Notes what turns the shared collections, or else the instance's own, from `before` into `after`.
    pub fn note(
        &mut self,
        collections: &mut Collections,
        is_shared: bool,
        (old_machine, before): (&Machine, &Configuration),
        (machine, after): (&Machine, &mut Configuration),
    ) -> Result<(), StoreError> {
        let mut old_collections = std::mem::take(collections);
        for (id, ty) in open_variables(machine).filter(|(id, _)| machine[*id].is_shared == is_shared) {
            let (name, Value::Open(new)) = (&machine[id].field.name, &mut after.variables[id.index()]) else {
                continue;
            };
            let old = open_variables(old_machine)
                .find(|(id, _)| {
                    old_machine[*id].field.name == *name && old_machine[*id].is_shared == is_shared
                })
                .and_then(|(id, ty)| Some((before.variables[id.index()].as_open()?, &old_machine[id], ty)))
                // A partial value that has become whole has been cleared.
                .filter(|(old, ..)| new.is_partial() || !old.is_partial());
            let mut old_items =
                old.map(|(old, variable, ty)| items_of(old, variable, ty)).unwrap_or_default();
            let old_paged = paged_in(&old_items);
            if ty.value.tally().is_some() {
                for (key, value) in OpenValue::clone(new).entries() {
                    // A migration makes each tally anew. If it is as it was, it keeps its pages, and its key's time.
                    let unchanged =
                        old.filter(|_| !std::ptr::eq(old_machine, machine)).and_then(|(old, _, old_ty)| {
                            old.get(key).filter(|it| {
                                *it == value && it.to_json(&old_ty.value) == value.to_json(&ty.value)
                            })
                        });
                    let mut value = unchanged.unwrap_or(value).clone();
                    self.write_pages(&machine[id], &mut value, &old_paged)?;
                    Arc::make_mut(new).load(key.clone(), value);
                }
            }
            let mut collection = old.and_then(|_| old_collections.remove(name)).unwrap_or_else(|| {
                Collection { id: Uuid::new_v4().simple().to_string(), keys: 0, totals: BTreeMap::new() }
            });
            let new_items = items_of(new, &machine[id], ty);
            self.delete_pages(old_paged, &paged_in(&new_items));
            collection.keys =
                (collection.keys + new_items.len() as u64).saturating_sub(old_items.len() as u64);
            let item = |key, body| Item { collection: collection.id.clone(), key, body };
            for (name, stored) in new_items {
                if old_items.remove(&name).as_ref() != Some(&stored) {
                    let body = to_stored(&StoredItem { at: wall_clock(), ..stored })?;
                    self.items.push(item(name, Some(body)));
                }
            }
            self.items.extend(old_items.into_keys().map(|name| item(name, None)));
            let totals = total_names(machine, id).into_iter();
            collection.totals = totals.map(|(id, name)| (name, new.total(id).to_string())).collect();
            collections.extend((collection.keys > 0).then(|| (name.clone(), collection)));
        }
        self.drop_all(old_collections);
        Ok(())
    }

    pub fn drop_all(&mut self, collections: Collections) {
        self.dropped.extend(collections.into_values().map(|collection| collection.id));
    }

    pub fn drop_collection(&mut self, id: String) {
        self.dropped.insert(id);
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.dropped.iter().map(|id| Record::permanent(format!("{DROPPED}{id}"), id.clone()))
    }
}

/// The known keys that are in use, as items that have no time yet, by their names.
fn items_of(open: &OpenValue, variable: &Variable, ty: &OpenType) -> BTreeMap<String, StoredItem> {
    let used = open.entries().filter(|(_, value)| *value != open.initial());
    let items = used.map(|(key, value)| {
        let (key, mut paged) = (key.to_json(&ty.key), PagedTallies::new());
        let value = without_pages(variable, value, &mut paged).to_json(&ty.value);
        (item_name(&key), StoredItem { key, value, at: 0, paged })
    });
    items.collect()
}

fn paged_in(items: &BTreeMap<String, StoredItem>) -> PagedTallies {
    items.values().flat_map(|item| item.paged.clone()).collect()
}

impl Instance {
    /// The row that holds a variable's collection, with its sequence, and that collection.
    pub(crate) fn holder_of(&self, variable: VariableId) -> (&str, i64, Option<&Collection>) {
        let variable = &self.machine()[variable];
        match self.shared.as_ref().filter(|_| variable.is_shared) {
            Some(shared) => (&shared.id, shared.sequence, shared.body.collections.get(&variable.field.name)),
            None => (&self.id, self.sequence, self.collections.get(&variable.field.name)),
        }
    }

    /// Makes the collections that are `wanted` partial, with no key known.
    pub(super) fn forget_keys(&mut self, is_wanted: impl Fn(VariableId) -> bool) {
        let version = self.version.clone();
        for (id, _) in open_variables(&version.machine).filter(|(id, _)| is_wanted(*id)) {
            let totals = self.holder_of(id).2.and_then(|collection| collection.totals(&version.machine, id));
            let open =
                OpenValue::partial(empty(&version.machine, id).initial().clone(), totals.unwrap_or_default());
            self.configuration.variables[id.index()] = Value::Open(open.into());
        }
    }

    /// Forgets all keys but the named ones, so that a copy that is kept does not grow.
    pub(super) fn keep_only_named_keys(&mut self) {
        let named = self.named_keys().into_iter();
        let known: Vec<_> = named.filter_map(|key| Some((self.known(&key)?.clone(), key))).collect();
        self.forget_keys(|_| true);
        known.into_iter().for_each(|(value, key)| self.learn(key, value));
    }

    /// The keys that the machine names without a call's arguments. Forms and `next` can read only these.
    fn named_keys(&self) -> Vec<MissingKey> {
        let (machine, configuration) = (self.machine(), Some(&self.configuration));
        let value = |key: &Expr| match &key.kind {
            ExprKind::Caller => Some(Value::text(self.owner.clone())),
            ExprKind::Fit(inner) if matches!(inner.kind, ExprKind::Caller) => {
                Some(Value::text(self.owner.clone()))
            }
            _ => {
                Observer { machine, configuration, now: self.configuration.now, locals: &[] }.value(key).ok()
            }
        };
        self.version.named_keys.iter().filter_map(|(variable, key)| Some((*variable, value(key)?))).collect()
    }

    fn known(&self, (variable, key): &MissingKey) -> Option<&Value> {
        self.configuration.variables[variable.index()].as_open()?.get(key)
    }

    fn learn(&mut self, (variable, key): MissingKey, value: Value) {
        if let Value::Open(open) = &mut self.configuration.variables[variable.index()] {
            Arc::make_mut(open).load(key, value);
        }
    }
}

impl Engine {
    async fn read_item(
        &self,
        holder: Holder<'_>,
        (machine, variable): (&Machine, VariableId),
        body: &str,
    ) -> Result<(Value, Value), Error> {
        let StoredItem { key, value, paged, .. } = from_stored(&machine[variable].field.name, body)?;
        let (key, mut value) = read_pair(machine, variable, &key, &value).map_err(StoreError::Damaged)?;
        for (id, stored) in &paged {
            Box::pin(self.load_tally(holder, (id, stored), (machine, &machine[variable]), &mut value))
                .await?;
        }
        Ok((key, value))
    }

    pub(crate) async fn load_key(&self, instance: &mut Instance, key: MissingKey) -> Result<(), Error> {
        let (machine, (holder, sequence, collection)) = (instance.machine(), instance.holder_of(key.0));
        let mut value = empty(machine, key.0).initial().clone();
        if let Some((collection, ty)) = collection.zip(machine[key.0].field.ty.as_open()) {
            match self.store.item(holder, &collection.id, &item_name(&key.1.to_json(&ty.key))).await? {
                (found, _) if found != Some(sequence) => return Err(Error::LostRace),
                (_, Some(body)) => {
                    value = self.read_item((holder, sequence), (machine, key.0), &body).await?.1
                }
                (_, None) => {}
            }
        }
        instance.learn(key, value);
        Ok(())
    }

    pub(super) async fn load_named_keys(&self, instance: &mut Instance) -> Result<(), Error> {
        // One key may be named by the value of another.
        while let Some(key) = instance.named_keys().into_iter().find(|key| instance.known(key).is_none()) {
            self.load_key(instance, key).await?;
        }
        Ok(())
    }

    /// Loads every key of each collection that is still partial.
    pub(crate) async fn load_whole(&self, instance: &mut Instance) -> Result<(), Error> {
        let version = instance.version.clone();
        for (id, _) in open_variables(&version.machine) {
            if !instance.configuration.variables[id.index()].as_open().is_some_and(OpenValue::is_partial) {
                continue;
            }
            let (mut open, mut after) = (empty(&version.machine, id), String::new());
            if let (holder, sequence, Some(collection)) = instance.holder_of(id) {
                while let page @ [.., (last, _)] = &self.store.items(&collection.id, &after).await?[..] {
                    after.clone_from(last);
                    for (_, body) in page {
                        let (key, value) =
                            self.read_item((holder, sequence), (&version.machine, id), body).await?;
                        eval::put(&version.machine, id, &mut open, key, value);
                    }
                }
                self.check_unchanged(holder, sequence).await?;
            }
            instance.configuration.variables[id.index()] = Value::Open(open.into());
        }
        Ok(())
    }

    pub(crate) async fn check_unchanged(&self, id: &str, sequence: i64) -> Result<(), Error> {
        let found = self.store.load(id).await?.map_or(0, |row| row.sequence);
        if found == sequence { Ok(()) } else { Err(Error::LostRace) }
    }

    /// Loads what a step needs whichever keys it asks for. The evaluator leaves to the proof all that it cannot
    /// see. So without a proof it is given every key, and the other instances too.
    pub(super) async fn load_for_step(&self, instance: &mut Instance) -> Result<(), Error> {
        let version = instance.version.clone();
        let lacks_totals = open_variables(&version.machine).any(|(id, _)| {
            instance.holder_of(id).2.is_some_and(|it| it.totals(&version.machine, id).is_none())
        });
        if lacks_totals || !version.is_proved {
            self.load_whole(instance).await?;
        }
        if !version.is_proved && version.machine.predicates.iter().any(|it| it.binds_others) {
            let others = self.members_beside(instance).await?;
            instance.others = others.into_iter().map(|other| other.configuration).collect();
        }
        self.load_named_keys(instance).await
    }

    /// Deletes the items of collections that have been cleared, or whose instances are gone.
    pub async fn delete_dropped_items(&self) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct AnyItem {
            #[serde(default)]
            paged: PagedTallies,
        }
        for (name, collection) in self.store.records(DROPPED).await? {
            // Its tallies' pages go first, since only its items name them.
            let mut after = String::new();
            while let items @ [.., (last, _)] = &self.store.items(&collection, &after).await?[..] {
                after.clone_from(last);
                for (_, body) in items {
                    for pages in
                        from_stored(&name, body).map(|it: AnyItem| it.paged).unwrap_or_default().keys()
                    {
                        self.delete_items(pages).await?;
                    }
                }
                tokio::task::yield_now().await;
            }
            self.delete_items(&collection).await?;
            self.store.forget(&name).await?;
        }
        Ok(())
    }

    async fn delete_items(&self, collection: &str) -> Result<(), StoreError> {
        while self.store.drop_items(collection).await? {
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
