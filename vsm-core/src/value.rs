//! Values. A value means nothing without its type, which holds its decimals and its names.

use std::fmt;
use std::sync::Arc;

use crate::json::Json;
use crate::open::OpenValue;
use crate::tally::TallyValue;

/// A value of some [`Type`](crate::Type). Cloning is cheap. The order is key order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    Bool(bool),
    /// A count of the type's last decimal, or of milliseconds.
    Number(i128),
    Text(Arc<str>),
    Json(Arc<Json>),
    Secret(Secret),
    /// An enum's variant by position, with its fields.
    Variant(usize, Items),
    Option(Option<Arc<Value>>),
    /// A struct's fields as declared, a list's items, a set's members in key order, or a map's values in
    /// key order.
    Items(Items),
    Open(Arc<OpenValue>),
    /// Never empty: an empty tally is `[]`, with no items.
    Tally(Arc<TallyValue>),
}

/// A shared sequence of values, copied when it is changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Items(
    // INVARIANT: `None` exactly when empty, so that the derived comparisons hold and a variant without
    // fields allocates nothing.
    Option<Arc<Vec<Value>>>,
);

/// Text that only a host binding may see.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Secret(Arc<str>);

impl Value {
    pub const NONE: Self = Self::Option(None);

    pub fn text(text: impl Into<Arc<str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn option(value: Option<Value>) -> Self {
        Self::Option(value.map(Arc::new))
    }

    /// A variant without fields.
    pub fn variant(position: usize) -> Self {
        Self::Variant(position, Items::default())
    }

    pub fn items(items: impl IntoIterator<Item = Value>) -> Self {
        Self::Items(items.into_iter().collect())
    }

    /// The set of `members`, which may repeat and come in any order.
    pub fn set(mut members: Vec<Value>) -> Self {
        members.sort();
        members.dedup();
        Self::Items(members.into())
    }

    pub fn as_number(&self) -> Option<i128> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_open(&self) -> Option<&OpenValue> {
        if let Self::Open(open) = self { Some(open) } else { None }
    }

    pub fn as_tally(&self) -> Option<&TallyValue> {
        if let Self::Tally(tally) = self { Some(tally) } else { None }
    }

    /// The parts of a struct, variant or collection; nothing for any other value.
    pub fn parts(&self) -> &[Value] {
        match self {
            Self::Items(items) | Self::Variant(_, items) => items,
            _ => &[],
        }
    }
}

impl Items {
    /// Changes the sequence in place, after copying it if it is shared.
    pub fn edit<T>(&mut self, edit: impl FnOnce(&mut Vec<Value>) -> T) -> T {
        let items = Arc::make_mut(self.0.get_or_insert_default());
        let result = edit(items);
        if items.is_empty() {
            self.0 = None;
        }
        result
    }
}

impl std::ops::Deref for Items {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl From<Vec<Value>> for Items {
    fn from(items: Vec<Value>) -> Self {
        Self((!items.is_empty()).then(|| Arc::new(items)))
    }
}

impl FromIterator<Value> for Items {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl Secret {
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
