//! Maps and sets with any number of keys.

use std::borrow::Borrow;
use std::fmt;

use rpds::RedBlackTreeMapSync;
use vsm_core::open::OpenValue;
use vsm_core::show::Outline;
use vsm_core::{Type, Value};

use super::encoding::{Decode, Encode};

/// A machine's map whose key type is not finite. Every key has a value, and only the keys *in use*, which do not
/// have the initial value, take room. A copy shares its entries with the original, so it is cheap at any size.
#[derive(Clone)]
pub struct OpenMap<K: Ord, V> {
    initial: V,
    entries: RedBlackTreeMapSync<K, V>,
    /// The sums over all keys that the machine's properties read.
    totals: Vec<i128>,
    /// What the step under way has done, so that its checks need not visit the other keys.
    changed: Vec<K>,
    was_cleared: bool,
}

/// A machine's set whose member type is not finite. Its members are its [keys](OpenMap::keys).
pub type OpenSet<K> = OpenMap<K, bool>;

impl<K: Ord, V> OpenMap<K, V> {
    /// The value of any key.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> &V
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).unwrap_or(&self.initial)
    }

    /// The keys in use with their values, in key order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.entries.iter()
    }

    /// The keys in use, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &K> {
        self.entries.keys()
    }

    /// How many keys are in use.
    pub fn len(&self) -> usize {
        self.entries.size()
    }

    /// Whether no key is in use.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl<K: Ord> OpenSet<K> {
    /// Whether `key` is a member.
    pub fn contains<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        *self.get(key)
    }
}

/// For generated code. A program only ever gets `&` to a map that a machine holds.
#[doc(hidden)]
impl<K: Ord + Clone, V: PartialEq> OpenMap<K, V> {
    pub fn new(initial: V) -> Self {
        let entries = RedBlackTreeMapSync::new_sync();
        Self { initial, entries, totals: Vec::new(), changed: Vec::new(), was_cleared: false }
    }

    /// `shares` gives what one entry adds to each of the totals.
    pub fn put<const N: usize>(&mut self, key: K, value: V, shares: impl Fn(&K, &V) -> [i128; N]) {
        let old = self.get(&key);
        // This also keeps out a key that is outside its type, which a set can be asked to remove.
        if *old == value {
            return;
        }
        let changes = shares(&key, &value).into_iter().zip(shares(&key, old));
        self.totals.resize(N, 0);
        for (total, (added, removed)) in self.totals.iter_mut().zip(changes) {
            *total = total.saturating_add(added - removed);
        }
        self.changed.push(key.clone());
        if value == self.initial {
            self.entries.remove_mut(&key);
        } else {
            self.entries.insert_mut(key, value);
        }
    }

    pub fn clear(&mut self) {
        (self.entries, self.was_cleared) = (RedBlackTreeMapSync::new_sync(), true);
        self.totals.clear();
    }

    pub fn total(&self, position: usize) -> i128 {
        self.totals.get(position).copied().unwrap_or(0)
    }

    pub fn changed_keys(&self) -> impl Iterator<Item = &K> {
        self.changed.iter()
    }

    pub fn was_cleared(&self) -> bool {
        self.was_cleared
    }

    pub fn end_step(&mut self) {
        self.changed.clear();
        self.was_cleared = false;
    }
}

impl<K: Ord + fmt::Debug, V: fmt::Debug> fmt::Debug for OpenMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// The value has no totals, since only the machine knows them.
impl<K: Ord + Encode, V: Encode> Encode for OpenMap<K, V> {
    fn encode(&self, ty: &Type) -> Option<Value> {
        let ty = ty.as_open()?;
        let mut open = OpenValue::new(self.initial.encode(&ty.value)?);
        for (key, value) in self.iter() {
            open.load(key.encode(&ty.key)?, value.encode(&ty.value)?);
        }
        Some(Value::Open(open.into()))
    }

    fn outline(&self) -> Outline {
        Outline::Map(self.iter().map(|(key, value)| (key.outline(), value.outline())).collect())
    }
}

/// The map has no totals, and is only for reading.
impl<K: Ord + Clone + Decode, V: PartialEq + Decode> Decode for OpenMap<K, V> {
    fn decode(value: &Value, ty: &Type) -> Option<Self> {
        let (open, ty) = value.as_open().zip(ty.as_open())?;
        let mut map = Self::new(V::decode(open.initial(), &ty.value)?);
        for (key, value) in open.entries() {
            map.entries.insert_mut(K::decode(key, &ty.key)?, V::decode(value, &ty.value)?);
        }
        Some(map)
    }
}
