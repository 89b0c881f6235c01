//! The entries of several lists that a query matches, in its order.

use std::collections::VecDeque;

use super::Query;
use crate::engine::lists::ListEntry;
use crate::engine::{Engine, Error};
use crate::format::from_stored;
use crate::store::RecordFilter;

const FIRST_READ: u32 = 32;
const LATER_READS: u32 = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Oldest,
    Newest,
    /// By each item's first sum.
    Largest,
}

pub(super) struct Found {
    /// Text that sorts as the entry does.
    pub place: String,
    pub name: String,
    pub body: String,
    pub entry: ListEntry,
}

pub(super) struct Reader<'r> {
    engine: &'r Engine,
    words: Vec<String>,
    state: Option<&'r str>,
    is_reversed: bool,
    cursors: Vec<Cursor<'r>>,
}

#[derive(Default)]
struct Cursor<'r> {
    list: &'r str,
    after: Option<String>,
    ahead: VecDeque<Found>,
    /// 0 once the list has been read to its end.
    next_read: u32,
}

impl<'r> Reader<'r> {
    pub async fn open(engine: &'r Engine, lists: &'r [String], query: &'r Query) -> Result<Self, Error> {
        let from = query.from.as_ref().filter(|place| place.bytes().all(|byte| byte.is_ascii_graphic()));
        let after = from.filter(|_| query.order != Order::Largest);
        let cursor = |list: &'r String| Cursor {
            list,
            after: after.cloned(),
            next_read: FIRST_READ,
            ..Cursor::default()
        };
        let mut reader = Self {
            engine,
            words: query
                .search
                .split_whitespace()
                .map(|word| word.chars().flat_map(char::to_lowercase).collect())
                .collect(),
            state: query.state.as_deref(),
            is_reversed: (query.order == Order::Newest) != query.is_going_back,
            cursors: lists.iter().map(cursor).collect(),
        };
        if query.order == Order::Largest {
            let mut all = Vec::new();
            while let Some(mut found) = reader.next().await? {
                found.place = format!("{:016x}/{}", largest_first(found.entry.sum), found.place);
                found.entry.text = String::new();
                let is_ahead = |from: &String| {
                    if query.is_going_back { found.place < *from } else { found.place > *from }
                };
                if from.is_none_or(is_ahead) {
                    all.push(found);
                }
            }
            all.sort_by(|one, other| one.place.cmp(&other.place));
            if query.is_going_back {
                all.reverse();
            }
            reader.cursors = vec![Cursor { ahead: all.into(), ..Cursor::default() }];
        }
        Ok(reader)
    }

    pub async fn next(&mut self) -> Result<Option<Found>, Error> {
        for cursor in &mut self.cursors {
            while cursor.ahead.is_empty() && cursor.next_read > 0 {
                let (after, limit) = (cursor.after.as_deref(), cursor.next_read);
                let filter = RecordFilter {
                    after,
                    limit,
                    is_reversed: self.is_reversed,
                    ..RecordFilter::new(cursor.list)
                };
                let records = self.engine.store.find_records(&filter).await?;
                cursor.next_read = if records.len() < limit as usize { 0 } else { LATER_READS };
                for (name, body) in records {
                    let place = name.strip_prefix(cursor.list).unwrap_or_default().to_owned();
                    let entry: ListEntry = from_stored(&name, &body)?;
                    cursor.after = Some(place.clone());
                    // Within a handle, an order's number would be found by chance.
                    if self.words.iter().all(|word| entry.text.contains(word) || entry.id.starts_with(word))
                        && self.state.is_none_or(|state| entry.state.as_deref() == Some(state))
                    {
                        cursor.ahead.push_back(Found { place, name, body, entry });
                    }
                }
            }
        }
        let heads =
            self.cursors.iter().enumerate().filter_map(|(index, it)| Some((&it.ahead.front()?.place, index)));
        let first = if self.is_reversed { heads.max() } else { heads.min() }.map(|(_, index)| index);
        Ok(first.and_then(|index| self.cursors[index].ahead.pop_front()))
    }
}

/// A number that is the smaller, the larger the sum is.
fn largest_first(sum: Option<f64>) -> u64 {
    let bits = sum.unwrap_or(f64::NEG_INFINITY).to_bits();
    if bits >> 63 == 0 { !bits ^ (1 << 63) } else { bits }
}
