//! The place of each key variable in a key's digest. It is stored, so that renaming one frees no key.

use serde::{Deserialize, Serialize};
use vsm_core::Machine;

use crate::format::{from_stored, to_stored};
use crate::store::{Record, Store, StoreError};

#[derive(Serialize, Deserialize)]
pub(super) struct KeyOrder {
    /// Each key variable's name and place, as they are declared.
    places: Vec<(String, usize)>,
}

impl KeyOrder {
    /// The first order of a machine goes by name, and each later one follows from the one before.
    pub async fn of(machine: &Machine, store: &dyn Store, is_kept: bool) -> Result<Self, StoreError> {
        let keys = machine.variables.iter().filter(|variable| variable.is_key);
        let names: Vec<_> = keys.map(|key| key.field.name.as_str()).collect();
        let rank = |name: &str| names.iter().filter(|other| **other < name).count();
        let places = names.iter().map(|&name| (name.to_owned(), rank(name))).collect();
        let (mut order, mut generation) = (Self { places }, 0_u64);
        if names.len() < 2 {
            return Ok(order);
        }
        loop {
            let record = format!("key-order/{}/{}/{generation}", machine.name, names.len());
            let Some(stored) = store.record(&record).await? else {
                if !is_kept || store.keep(Record::permanent(record, to_stored(&order)?)).await? {
                    return Ok(order);
                }
                continue;
            };
            let earlier: Self = from_stored(&record, &stored)?;
            if earlier.places.iter().map(|(name, _)| name.as_str()).eq(names.iter().copied()) {
                return Ok(earlier);
            }
            (order, generation) = (earlier.renamed(&names), generation + 1);
        }
    }

    pub(super) fn place(&self, name: &str) -> Option<usize> {
        self.places.iter().find(|(known, _)| known == name).map(|&(_, place)| place)
    }

    /// New names take the places of those that are gone, in order of declaration.
    fn renamed(&self, names: &[&str]) -> Self {
        let gone = self.places.iter().filter(|(name, _)| !names.contains(&name.as_str()));
        let mut vacant = gone.map(|&(_, place)| place);
        let places = names
            .iter()
            .filter_map(|&name| Some((name.to_owned(), self.place(name).or_else(|| vacant.next())?)));
        Self { places: places.collect() }
    }
}
