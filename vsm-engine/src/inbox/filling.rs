//! Putting on the lists what a store held before it had any.

use crate::driver::stored::{QUESTIONS, StoredQuestion};
use crate::engine::commit::Writes;
use crate::engine::journal::Entry;
use crate::engine::{Engine, EntryKind, Error, ErrorKind};
use crate::store::{Filter, PAGE_SIZE, Record, Rows};

/// It is done once for each machine that is served. Beside other servers it can only add stale entries, which readers drop.
pub(crate) async fn fill_lists(engine: &Engine) -> Result<(), Error> {
    for machine in engine.machines() {
        let (store, mark) = (&*engine.store, format!("listed/{}", engine.scope_of(&machine.name)));
        if store.record(&mark).await?.is_some() {
            continue;
        }
        let mut writes = Writes::default();
        let mut rows =
            Rows::new(store, Filter { machine: Some(&machine.name), only_open: true, ..Filter::default() });
        while let Some(row) = rows.next().await? {
            match engine.read(row).await {
                Ok(Some(mut instance)) => {
                    instance.update_lists(&Entry::new(EntryKind::Migration), &mut writes)?
                }
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                Err(error) => tracing::warn!(%error, "an instance is left out of the inbox"),
            }
            if writes.replacing.len() >= PAGE_SIZE {
                store.put_all(std::mem::take(&mut writes.replacing)).await?;
            }
        }
        for (name, body) in store.records(QUESTIONS).await? {
            let asked = StoredQuestion::read(engine, &name, &body).ok().flatten();
            if let Some(asked) = asked.filter(|it| it.machine == machine.name && it.state.listed.is_none()) {
                writes.replacing.extend(StoredQuestion { is_news: true, ..asked }.list_records()?);
            }
        }
        writes.replacing.push(Record::permanent(mark, String::new()));
        store.put_all(writes.replacing).await?;
    }
    Ok(())
}
