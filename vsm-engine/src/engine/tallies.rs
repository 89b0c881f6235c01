//! Long tallies, of which a row or item holds only the latest additions.
//!
//! The earlier ones are in pages: the items of a collection that each such tally has to itself. A page is written in
//! the commit that fills it, and never changes, so a process keeps those that it has read. In memory a tally is always whole.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use hashlink::LinkedHashMap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use vsm_core::eval::Configuration;
use vsm_core::json::Reader;
use vsm_core::model::Variable;
use vsm_core::result::Members;
use vsm_core::tally::{self, TallyValue};
use vsm_core::{Json, Machine, Type, Value};

use super::collections::ItemWrites;
use super::{Engine, Error};
use crate::format::{from_stored, to_stored};
use crate::lock;
use crate::store::{Item, StoreError};

/// Part of the stored format.
const ADDITIONS_IN_A_PAGE: usize = 32;
/// Over all the tallies that a process keeps: about 50 MB.
const MOST_KEPT_ADDITIONS: usize = 1_000_000;

/// The tallies of one row or item that have pages, by the ids of their collections.
pub(crate) type PagedTallies = BTreeMap<String, PagedTally>;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PagedTally {
    variable: String,
    /// The position of its key in each finite map that it is within.
    keys: Vec<usize>,
    /// The numbers of the additions to read from its pages. They end with a page.
    additions: Range<usize>,
}

#[derive(Serialize, Deserialize)]
struct Page {
    additions: Json,
}

/// The pages that have been read, as a tally for each collection, with the one last used at the back.
#[derive(Default)]
pub(super) struct KeptPages(Mutex<(LinkedHashMap<String, TallyValue>, usize)>);

/// The row that a tally was read with, and its sequence.
pub(crate) type Holder<'h> = (&'h str, i64);

impl PagedTally {
    fn of(variable: &Variable, keys: &[usize], tally: &TallyValue) -> Self {
        let Range { start, end } = tally.numbers();
        let additions = start..end - end % ADDITIONS_IN_A_PAGE;
        Self { variable: variable.field.json_name.clone(), keys: keys.to_vec(), additions }
    }

    fn pages(&self) -> Range<usize> {
        self.additions.start / ADDITIONS_IN_A_PAGE..self.additions.end / ADDITIONS_IN_A_PAGE
    }
}

impl KeptPages {
    fn get(&self, id: &str) -> Option<TallyValue> {
        lock(&self.0).0.to_back(id).cloned()
    }

    fn put(&self, id: &str, pages: TallyValue) {
        let (kept, count) = &mut *lock(&self.0);
        *count += pages.numbers().len();
        *count -= kept.insert(id.to_owned(), pages).map_or(0, |old| old.numbers().len());
        while *count > MOST_KEPT_ADDITIONS && kept.len() > 1 {
            *count -= kept.pop_front().map_or(0, |(_, old)| old.numbers().len());
        }
    }
}

/// They sort by number.
fn page_name(number: usize) -> String {
    format!("{number:016}")
}

/// The type of a variable's tallies.
fn tally_type(ty: &Type) -> &Type {
    match ty.base() {
        Type::Map { value, .. } => tally_type(value),
        Type::Open(open) => tally_type(&open.value),
        _ => ty,
    }
}

/// Visits each tally that is not empty in a value of `variable`, or of one of its keys.
fn edit_tallies(variable: &Variable, value: &mut Value, mut edit: impl FnMut(&[usize], &mut TallyValue)) {
    fn descend(value: &mut Value, keys: &mut Vec<usize>, edit: &mut impl FnMut(&[usize], &mut TallyValue)) {
        match value {
            Value::Tally(tally) => {
                let mut tally = TallyValue::clone(tally);
                edit(keys, &mut tally);
                *value = tally.into();
            }
            Value::Items(parts) if !parts.is_empty() => parts.edit(|parts| {
                for (position, part) in parts.iter_mut().enumerate() {
                    keys.push(position);
                    descend(part, keys, edit);
                    keys.pop();
                }
            }),
            _ => {}
        }
    }
    if variable.field.ty.tally().is_some() {
        descend(value, &mut Vec::new(), &mut edit);
    }
}

/// `value` without the additions that are in pages, which `paged` is given.
pub(super) fn without_pages(variable: &Variable, value: &Value, paged: &mut PagedTallies) -> Value {
    let mut value = value.clone();
    edit_tallies(variable, &mut value, |keys, tally| {
        let Some(id) = &tally.stored_as else { return };
        let stored = PagedTally::of(variable, keys, tally);
        let latest = tally.between(stored.additions.end..tally.numbers().end).collect();
        paged.insert(id.to_string(), stored);
        *tally = latest;
    });
    value
}

/// Puts `earlier` before the additions of the tally at `keys`. `None` if there is no such place.
fn prepend(value: &mut Value, keys: &[usize], mut earlier: TallyValue) -> Option<()> {
    match (keys, value) {
        ([], value) => {
            earlier.extend(tally::additions(value));
            *value = earlier.into();
            Some(())
        }
        ([key, rest @ ..], Value::Items(parts)) => parts.edit(|it| prepend(it.get_mut(*key)?, rest, earlier)),
        _ => None,
    }
}

fn part_of(json: &mut Json, position: usize) -> Option<&mut Json> {
    let Json::Object(members) = json else { return None };
    members.get_mut(position).map(|(_, part)| part)
}

fn damaged((holder, _): Holder<'_>) -> Error {
    StoreError::Damaged(format!("the pages of a tally of `{holder}` are missing or wrong")).into()
}

impl ItemWrites {
    /// Writes the pages that have been filled in the tallies of `value`. `old` is what was stored of those.
    pub(super) fn write_pages(
        &mut self,
        variable: &Variable,
        value: &mut Value,
        old: &PagedTallies,
    ) -> Result<(), StoreError> {
        let mut pages = Vec::new();
        edit_tallies(variable, value, |keys, tally| {
            let stored = tally.stored_as.as_deref().and_then(|id| old.get(id));
            let written = match stored.filter(|it| it.additions.contains(&tally.numbers().start)) {
                Some(stored) => stored.pages().end,
                None if tally.stored_as.is_none() && tally.numbers().len() < ADDITIONS_IN_A_PAGE => return,
                None => {
                    *tally = tally.iter().collect();
                    let is_long = tally.numbers().len() >= ADDITIONS_IN_A_PAGE;
                    tally.stored_as = is_long.then(|| Uuid::new_v4().simple().to_string().into());
                    0
                }
            };
            let Some(id) = &tally.stored_as else { return };
            for number in written..PagedTally::of(variable, keys, tally).pages().end {
                let page = tally.between(number * ADDITIONS_IN_A_PAGE..(number + 1) * ADDITIONS_IN_A_PAGE);
                pages.push((id.to_string(), number, tally::of(page)));
            }
        });
        for (collection, number, page) in pages {
            let body = to_stored(&Page { additions: page.to_json(tally_type(&variable.field.ty)) })?;
            self.items.push(Item { collection, key: page_name(number), body: Some(body) });
        }
        Ok(())
    }

    /// Deletes the pages that `old` has and `new` has not.
    pub(super) fn delete_pages(&mut self, old: PagedTallies, new: &PagedTallies) {
        for (id, old) in old {
            let Some(new) = new.get(&id) else {
                self.drop_collection(id);
                continue;
            };
            let lapsed = (old.pages().start..new.pages().start).map(page_name);
            self.items.extend(lapsed.map(|key| Item { collection: id.clone(), key, body: None }));
        }
    }

    /// What a row holds of the shared variables, or else of the instance's own. Its `paged` is brought up to date.
    pub(super) fn data_for_row(
        &mut self,
        (machine, configuration): (&Machine, &mut Configuration),
        is_shared: bool,
        paged: &mut PagedTallies,
    ) -> Result<Members, StoreError> {
        let (old, mut data) = (std::mem::take(paged), Members::new());
        for (variable, value) in machine.variables.iter().zip(&mut configuration.variables) {
            let field = &variable.field;
            if variable.is_shared == is_shared && field.ty.as_open().is_none() {
                self.write_pages(variable, value, &old)?;
                data.push((
                    field.json_name.clone(),
                    without_pages(variable, value, paged).to_json(&field.ty),
                ));
            }
        }
        self.delete_pages(old, paged);
        Ok(data)
    }
}

impl Engine {
    /// Makes the tallies of a row whole, in the configuration that was read from it.
    pub(super) async fn load_tallies(
        &self,
        holder: Holder<'_>,
        paged: &PagedTallies,
        (machine, configuration): (&Machine, &mut Configuration),
    ) -> Result<(), Error> {
        for (id, stored) in paged {
            let mut variables = machine.variables.iter().zip(&mut configuration.variables);
            let found = variables.find(|(it, _)| it.field.json_name == stored.variable);
            let (variable, value) = found.ok_or_else(|| damaged(holder))?;
            Box::pin(self.load_tally(holder, (id, stored), (machine, variable), value)).await?;
        }
        Ok(())
    }

    pub(super) async fn load_tally(
        &self,
        holder: Holder<'_>,
        (id, stored): (&str, &PagedTally),
        (machine, variable): (&Machine, &Variable),
        value: &mut Value,
    ) -> Result<(), Error> {
        let (first, end) = (stored.pages().start * ADDITIONS_IN_A_PAGE, stored.additions.end);
        let mut kept = self.kept_pages.get(id);
        if kept.take_if(|kept| kept.numbers().start > first || kept.numbers().end > end).is_some() {
            self.check_unchanged(holder.0, holder.1).await?;
        }
        let mut tally = kept.filter(|it| it.numbers().end > first).unwrap_or(TallyValue::beginning_at(first));
        if tally.numbers() != (first..end) {
            let wanted = tally.numbers().end / ADDITIONS_IN_A_PAGE..stored.pages().end;
            for page in self.pages(holder, id, wanted).await? {
                let page = Reader::for_caller(machine).value(id, &page, tally_type(&variable.field.ty));
                tally.extend(tally::additions(&page.map_err(|_| damaged(holder))?));
            }
            if tally.numbers().end != end {
                return Err(damaged(holder));
            }
            tally.drop_before(first);
            tally.clear_away_dropped();
            self.kept_pages.put(id, tally.clone());
        }
        tally.drop_before(stored.additions.start);
        tally.stored_as = Some(id.into());
        prepend(value, &stored.keys, tally).ok_or_else(|| damaged(holder))
    }

    /// For showing a row's data without its machine.
    pub(crate) async fn add_pages_to_data(
        &self,
        holder: Holder<'_>,
        data: &mut Json,
        paged: &PagedTallies,
    ) -> Result<(), Error> {
        let Json::Object(members) = data else { return Ok(()) };
        for (name, value) in members {
            self.add_pages(holder, value, paged.iter().filter(|(_, it)| it.variable == *name).collect())
                .await?;
        }
        Ok(())
    }

    /// Makes the tallies in a value's JSON whole.
    pub(crate) async fn add_pages(
        &self,
        holder: Holder<'_>,
        value: &mut Json,
        paged: Vec<(&String, &PagedTally)>,
    ) -> Result<(), Error> {
        for (id, stored) in paged {
            let pages = self.pages(holder, id, stored.pages()).await?;
            let earlier = pages.iter().flat_map(|page| page.as_array().unwrap_or_default());
            let found = stored.keys.iter().try_fold(&mut *value, |map, &position| part_of(map, position));
            let Some(Json::Array(latest)) = found else { return Err(damaged(holder)) };
            latest.splice(..0, earlier.skip(stored.additions.start % ADDITIONS_IN_A_PAGE).cloned());
        }
        Ok(())
    }

    /// All of the `wanted` pages. One that is missing has been deleted by a later commit, or else is damage.
    async fn pages(&self, holder: Holder<'_>, id: &str, wanted: Range<usize>) -> Result<Vec<Json>, Error> {
        let mut pages = Vec::new();
        while pages.len() < wanted.len() {
            let next = wanted.start + pages.len();
            let found = self.store.items(id, &next.checked_sub(1).map(page_name).unwrap_or_default()).await?;
            let numbered = found.iter().zip(next..wanted.end);
            for ((_, body), _) in numbered.take_while(|((name, _), number)| *name == page_name(*number)) {
                pages.push(from_stored::<Page>(holder.0, body)?.additions);
            }
            if wanted.start + pages.len() == next {
                self.check_unchanged(holder.0, holder.1).await?;
                return Err(damaged(holder));
            }
        }
        Ok(pages)
    }
}
