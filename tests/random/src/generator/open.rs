//! Open collections, tallies and shared counters: their declarations, and what a body does with them.

use vsm_core::Type;
use vsm_core::types::{TextType, Unit};

use super::types::has_literals;
use super::{Generator, Reach, Typed, typed};

/// A run can use every value of all but the first three.
const KEY_TYPES: [&str; 11] = [
    "Text",
    "Text(1..=3)",
    "Int",
    "Text(0..=2)",
    "0..=2000",
    "0..=9 where self % 3 == 0",
    "0.0..=0.2",
    r#"Text matching "EUR|USD""#,
    r#"Text(1..=6) where self.starts_with("a")"#,
    "Option<Key>",
    "Date",
];
/// The waits of random runs land on both sides of each.
const WINDOWS: [&str; 4] = ["1ms", "2ms", "30s", "24h"];
const AMOUNTS: [(i128, i128); 4] = [(0, 2), (1, 2), (1, 3), (-1, 2)];
pub const COUNTER_LIMIT: i128 = 5;

/// A variable that steps add to and take from.
#[derive(Clone)]
pub struct Account {
    pub name: String,
    /// `None` unless it is a map or set.
    pub key: Option<Type>,
    pub content: Content,
    /// A variable that most changes keep equal to the sum of this one.
    pub counter: Option<String>,
}

#[derive(Clone)]
pub enum Content {
    Member,
    /// The constant that it begins as, with the type of its values.
    Value(Typed),
    /// With the type of its amounts.
    Tally(Type),
}

impl Account {
    pub fn is_open(&self) -> bool {
        self.key.as_ref().is_some_and(|key| key.key_count().is_none())
    }

    /// What it has for a key, in a collection that is written `whole`.
    pub fn at(&self, whole: &str, key: &str) -> String {
        match (&self.key, &self.content) {
            (None, _) => whole.to_owned(),
            (_, Content::Member) => format!("{whole}.contains({key})"),
            _ => format!("{whole}[{key}]"),
        }
    }
}

impl Generator {
    pub(super) fn declare_key_type(&mut self) -> Type {
        let name = self.name("K");
        let item = match self.random.pick(&[3, KEY_TYPES.len(), KEY_TYPES.len() + 2]) {
            count if count > KEY_TYPES.len() && self.chance(40) => {
                format!("struct {name} {{ a: Key, b: 0..=1 }}")
            }
            count => format!("type {name} = {};", self.random.pick(&KEY_TYPES[..count.min(KEY_TYPES.len())])),
        };
        self.declare(&item);
        self.model.types.iter().find(|ty| ty.to_string() == name).unwrap().clone()
    }

    /// What goes before `var`.
    pub(super) fn sharing(&mut self) -> &'static str {
        if self.shares && self.chance(50) { "shared " } else { "" }
    }

    /// Gives the plain variables among them.
    pub(super) fn declare_accounts(&mut self) -> Vec<Typed> {
        let mut plain = Vec::new();
        self.accounts = self.several(1, 3, |this| this.declare_account(&mut plain));
        // Any statement may change these, which spoils their sums.
        let exposed: Vec<_> = plain.iter().filter(|_| self.chance(15)).cloned().collect();
        self.scope.places.extend(exposed);
        plain
    }

    fn declare_account(&mut self, plain: &mut Vec<Typed>) -> Account {
        let (name, open_key, mut shared) =
            (self.name("v"), self.random.one_of(&self.key_types), self.sharing());
        let (key, content, ty, initial) = match self.random.below(if self.shares { 13 } else { 10 }) {
            0..=2 => {
                (open_key.clone(), Content::Member, format!("Set<{}>", open_key.unwrap()), "[]".to_owned())
            }
            3..=6 => {
                let initial = self.declare_initial_value();
                (open_key, Content::Value(initial.clone()), initial.ty.to_string(), initial.text)
            }
            7..=9 => {
                let (min, max) = self.random.pick(&AMOUNTS);
                let key = [None, None, open_key.clone(), open_key, Some(self.key_type())];
                let ty = format!("Tally<{min}..={max}, {}>", self.random.pick(&WINDOWS));
                (
                    self.random.one_of(&key).unwrap(),
                    Content::Tally(Type::integer(min, max)),
                    ty,
                    "[]".to_owned(),
                )
            }
            // Each instance has its own, and a shared counter has their sum.
            _ => {
                let ty = Type::integer(0, 3);
                shared = "";
                plain.push(typed(name.clone(), &ty));
                (None, Content::Value(typed("0".to_owned(), &ty)), ty.to_string(), "0".to_owned())
            }
        };
        self.emit(&match key.as_ref().filter(|_| !matches!(content, Content::Member)) {
            Some(key) => format!("{shared}var {name}: Map<{key}, {ty}> = [{initial}; {key}];"),
            None => format!("{shared}var {name}: {ty} = {initial};"),
        });
        let is_summed = match &content {
            Content::Value(initial) => is_integer(&initial.ty) && (key.is_none() || self.chance(70)),
            _ => self.chance(50),
        };
        let counter = is_summed.then(|| {
            let (counter, ty) = (self.name("v"), Type::integer(0, COUNTER_LIMIT));
            let shared = if key.is_none() && self.shares {
                "shared "
            } else if self.chance(70) {
                shared
            } else {
                self.sharing()
            };
            self.emit(&format!("{shared}var {counter}: {ty} = 0;"));
            plain.push(typed(counter.clone(), &ty));
            counter
        });
        Account { name, key, content, counter }
    }

    fn declare_initial_value(&mut self) -> Typed {
        let ty = match self.random.below(10) {
            0..=4 => Type::integer(0, 3),
            5 => Type::Option(
                self.random
                    .one_of(&self.key_types)
                    .filter(|it| it.item().is_none())
                    .unwrap_or(Type::Bool)
                    .into(),
            ),
            _ => self.insist(|this| Some(this.ty(16.0)).filter(has_literals)),
        };
        let value = if is_integer(&ty) && ty.as_number().unwrap().contains(0) && self.chance(70) {
            "0".to_owned()
        } else {
            self.literal(&ty).unwrap()
        };
        let name = self.name("C");
        self.emit(&format!("const {name}: {ty} = {value};"));
        typed(name, &ty)
    }

    /// Often the type of a parameter, so that steps have keys to use.
    pub(super) fn key_or_amount(&mut self) -> Option<Type> {
        match self.random.one_of(&self.accounts)? {
            Account { key: Some(key), .. } if self.chance(65) => Some(key),
            _ => self.chance(40).then(|| Type::integer(1, 2)),
        }
    }

    /// It binds no name, so it may be written twice. With `may_stray` it may be outside the key type.
    fn key_of(&mut self, account: &Account, may_stray: bool) -> Option<String> {
        let Some(ty) = &account.key else { return Some(String::new()) };
        let is_alike = |other: &Type| match (other.base(), ty.base()) {
            (Type::Number(a), Type::Number(b)) => a.unit == b.unit,
            (a, b) => matches!((a, b), (Type::Text(_), Type::Text(_))),
        };
        let named = match self.random.below(10) {
            0..=2 if may_stray => self.named(is_alike),
            3 | 4 if self.reach() >= Reach::Step && Type::Text(TextType::ANY).fits_in(ty) => {
                return Some("caller()".to_owned());
            }
            9 => None,
            _ => self.named(|other| other.fits_in(ty)),
        };
        named.map(|it| it.text).or_else(|| self.try_expression(ty, 0))
    }

    pub(super) fn read_account(&mut self) -> Option<Typed> {
        let account = self.random.one_of(&self.accounts)?;
        let key = self.key_of(&account, matches!(account.content, Content::Member))?;
        Some(self.reading(&account, account.at(&account.name, &key)))
    }

    /// A value that expressions can use, for what an account has at one key.
    pub(super) fn reading(&mut self, account: &Account, entry: String) -> Typed {
        let most = vsm_core::types::MAX_ENTRIES;
        match &account.content {
            Content::Member => typed(entry, &Type::Bool),
            Content::Value(initial) => typed(entry, &initial.ty),
            Content::Tally(_) if self.chance(35) => {
                typed(format!("{entry}.count()"), &Type::integer(0, most))
            }
            Content::Tally(amount) => {
                let range = amount.as_number().unwrap();
                typed(format!("{entry}.sum()"), &Type::integer(range.min.min(0) * most, range.max * most))
            }
        }
    }

    pub(super) fn change_account(&mut self) -> Option<String> {
        let account = self.random.one_of(&self.accounts)?;
        let Account { name, content, .. } = &account;
        let (roll, is_sloppy) = (self.random.below(20), self.chance(if self.is_careful { 4 } else { 15 }));
        let key = self.key_of(&account, matches!(content, Content::Member) && roll >= 13)?;
        let (entry, counter) = (account.at(name, &key), account.counter.clone().filter(|_| !is_sloppy));
        // The counter's guard, and its change.
        let counted = |sign: &str, amount: &str| match &counter {
            Some(it) => (
                format!(" && {it} {sign} {amount} >= 0 && {it} {sign} {amount} <= {COUNTER_LIMIT}"),
                format!(" {it} {sign}= {amount};"),
            ),
            None => Default::default(),
        };
        let amount = self.named(|ty| ty.fits_in(&Type::integer(1, 2))).map_or("1".to_owned(), |it| it.text);
        let reset = counter.as_ref().map_or(String::new(), |counter| format!(" {counter} = 0;"));
        Some(match (content, roll) {
            (Content::Member | Content::Tally(_), 0) => format!("{name}.clear();{reset}"),
            (Content::Value(_), 0) if account.is_open() => format!("{name}.clear();{reset}"),
            (Content::Member, _) => {
                let (test, method, sign) = if roll < 13 { ("!", "insert", "+") } else { ("", "remove", "-") };
                let (guard, count) = counted(sign, "1");
                // The counter changes last, since the key may read it.
                let change = format!("{name}.{method}({key});{count}");
                if counter.is_none() {
                    change
                } else {
                    self.guarded(&format!("{test}{entry}{guard}"), change)
                }
            }
            (Content::Value(_), 1 | 2) if account.is_open() && counter.is_none() => {
                format!("{name}.remove({key});")
            }
            (Content::Value(initial), _) if is_integer(&initial.ty) && (counter.is_some() || roll < 10) => {
                let (range, sign) = (initial.ty.as_number()?, if roll % 3 == 0 { "-" } else { "+" });
                let (result, (guard, count)) = (format!("{entry} {sign} {amount}"), counted(sign, &amount));
                let guard = format!("{} <= {result} && {result} <= {}{guard}", range.min, range.max);
                self.guarded(&guard, format!("{entry} {sign}= {amount};{count}"))
            }
            (Content::Value(initial), _) => self.change_within(typed(entry, &initial.ty))?,
            (Content::Tally(_), 1) => format!("{entry}.clear();"),
            (Content::Tally(_), 2) if account.is_open() => format!("{name}.remove({key});"),
            (Content::Tally(ty), 3..=6) => format!("{entry}.add({});", self.try_expression(ty, 1)?),
            (Content::Tally(_), _) => {
                let (guard, count) = counted("+", &amount);
                self.guarded(
                    &format!("{entry}.sum() + {amount} <= 3{guard}"),
                    format!("{entry}.add({amount});{count}"),
                )
            }
        })
    }
}

pub fn is_integer(ty: &Type) -> bool {
    ty.refinements().is_empty() && ty.as_number().is_some_and(|range| range.unit == Unit::INTEGER)
}
