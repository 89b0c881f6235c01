//! The checks that expressions and constructors make.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use vsm_core::types::{TextFormat, TextPattern};

use super::Invalid;

/// A line of the machine, and what went wrong there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site(pub u32, pub &'static str);

/// `Email`, `Url`, `Uuid`, `Date` or a pattern.
pub enum Format {
    Email,
    Url,
    Uuid,
    LowerCaseUuid,
    Date,
    Pattern(&'static str, OnceLock<Option<TextFormat>>),
}

impl Format {
    pub const fn pattern(written: &'static str) -> Self {
        Self::Pattern(written, OnceLock::new())
    }

    pub fn allows(&self, text: &str) -> bool {
        match self {
            Self::Email => TextFormat::Email.allows(text),
            Self::Url => TextFormat::Url.allows(text),
            Self::Uuid => TextFormat::Uuid.allows(text),
            Self::LowerCaseUuid => TextFormat::LowerCaseUuid.allows(text),
            Self::Date => TextFormat::Date.allows(text),
            Self::Pattern(written, compiled) => compiled
                .get_or_init(|| TextPattern::new(written).ok().map(Arc::new).map(TextFormat::Pattern))
                .as_ref()
                .is_some_and(|format| format.allows(text)),
        }
    }
}

#[inline]
pub const fn invalid(message: &'static str) -> Invalid {
    Invalid(std::borrow::Cow::Borrowed(message))
}

/// In Unicode scalar values.
#[inline]
pub fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

#[inline]
pub fn ensure<E>(holds: bool, error: E) -> Result<(), E> {
    if holds { Ok(()) } else { Err(error) }
}

#[inline]
pub fn within<N: PartialOrd>(number: N, range: RangeInclusive<N>, site: Site) -> Result<N, Site> {
    if range.contains(&number) { Ok(number) } else { Err(site) }
}

#[inline]
pub fn nonzero<N: PartialEq + Default>(divisor: N, site: Site) -> Result<N, Site> {
    if divisor == N::default() { Err(site) } else { Ok(divisor) }
}

/// Takes what is looked for as an argument, so that it is worked out once, and after the items.
#[inline]
pub fn any<Item, T>(
    mut items: impl Iterator<Item = Item>,
    wanted: &T,
    is: impl Fn(Item, &T) -> bool,
) -> bool {
    items.any(|item| is(item, wanted))
}

#[inline]
pub fn item<T>(list: &[T], index: impl TryInto<usize>) -> Option<&T> {
    list.get(index.try_into().ok()?)
}

#[inline]
pub fn item_mut<T>(list: &mut [T], index: impl TryInto<usize>) -> Option<&mut T> {
    list.get_mut(index.try_into().ok()?)
}

/// Takes the key by value, as [`item`] takes its index.
#[inline]
pub fn entry<K: Ord, V>(map: &BTreeMap<K, V>, key: K) -> Option<&V> {
    map.get(&key)
}

#[inline]
pub fn entry_mut<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K) -> Option<&mut V> {
    map.get_mut(&key)
}
