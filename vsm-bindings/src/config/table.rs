//! Reads a TOML table key by key, noting each value of the wrong kind and each key that nobody asked for.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::environment::Text;
use super::mistake::{Mistake, Mistakes};

pub(super) type Value<'d> = Spanned<DeValue<'d>>;

pub(super) struct Table<'d> {
    pub name: Text,
    pub mistakes: &'d Mistakes,
    entries: &'d DeTable<'d>,
    known_keys: Vec<&'static str>,
}

impl<'d> Table<'d> {
    pub fn root(entries: &'d DeTable<'d>, mistakes: &'d Mistakes) -> Self {
        Self { name: Text::new("", 0..0), mistakes, entries, known_keys: Vec::new() }
    }

    /// Each key with its place, in the order written.
    pub fn keys(&self) -> Vec<(&'d str, Range<usize>, &'d Value<'d>)> {
        let mut keys: Vec<_> =
            self.entries.iter().map(|(key, value)| (key.get_ref().as_ref(), key.span(), value)).collect();
        keys.sort_by_key(|(_, span, _)| span.start);
        keys
    }

    /// The value of `key` as `read` makes it; `None` if it is absent or mistaken.
    pub fn get<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&'d Value<'d>) -> Result<T, Mistake>,
    ) -> Option<T> {
        self.known_keys.push(key);
        self.mistakes.note(read(self.entries.get(key)?))
    }

    /// The same for a key that must be there, with an `example` of its value.
    pub fn require<T>(
        &mut self,
        key: &'static str,
        example: &str,
        read: impl FnOnce(&'d Value<'d>) -> Result<T, Mistake>,
    ) -> Option<T> {
        if self.entries.get(key).is_none() {
            let mistake = self.name.mistake(format!("`{key}` is missing here"));
            self.mistakes.add(mistake.help(format!("add a line such as `{key} = {example}`")));
        }
        self.get(key, read)
    }

    /// The table written as `[key]`.
    pub fn table(&mut self, key: &'static str) -> Option<Table<'d>> {
        let mistakes = self.mistakes;
        self.get(key, |value| Self::inner(key, value, mistakes))
    }

    /// The tables written as `[[key]]`.
    pub fn array_of_tables(&mut self, key: &'static str) -> Vec<Table<'d>> {
        let (mistakes, outer) = (self.mistakes, self.name.written.clone());
        let items = self.get(key, |value| {
            let help = format!("begin each entry with the line `[[{outer}.{key}]]`");
            value.get_ref().as_array().ok_or_else(|| expected("an array of tables", value).help(help))
        });
        items
            .into_iter()
            .flatten()
            .filter_map(|item| mistakes.note(Self::inner(key, item, mistakes)))
            .collect()
    }

    fn inner(name: &str, value: &'d Value<'d>, mistakes: &'d Mistakes) -> Result<Self, Mistake> {
        let entries = value.get_ref().as_table().ok_or_else(|| expected("a table", value))?;
        Ok(Self { name: Text::new(name, value.span()), mistakes, entries, known_keys: Vec::new() })
    }

    /// The tables written as `[key.NAME]`.
    pub fn tables(&mut self, key: &'static str) -> Vec<Table<'d>> {
        let mistakes = self.mistakes;
        let table = |value: &'d Value<'d>| {
            value.get_ref().as_table().ok_or_else(|| {
                expected("a table", value)
                    .help(format!("put the options under a line such as `[{key}.name]`"))
            })
        };
        let inner = self.get(key, table).into_iter().flatten().filter_map(|(name, value)| {
            let name = Text::new(name.get_ref(), name.span());
            Some(Table { name, mistakes, entries: mistakes.note(table(value))?, known_keys: Vec::new() })
        });
        inner.collect()
    }

    /// Notes every key that was not asked for.
    pub fn finish(self) {
        for (key, span, _) in self.keys().into_iter().filter(|(key, ..)| !self.known_keys.contains(key)) {
            let mistake = Mistake::at(span, format!("unknown key `{key}`"));
            self.mistakes.add(mistake.suggest(key, &self.known_keys, "keys allowed here"));
        }
    }
}

pub(super) fn expected(what: &str, found: &Value) -> Mistake {
    let kind = found.get_ref().type_str();
    let article = if kind.starts_with(['a', 'i']) { "an" } else { "a" };
    Mistake::at(found.span(), format!("expected {what}, found {article} {kind}"))
}

pub(super) fn text(value: &Value) -> Result<Text, Mistake> {
    let written = value.get_ref().as_str().ok_or_else(|| expected("a string", value))?;
    Ok(Text::new(written, value.span()))
}

pub(super) fn flag(value: &Value) -> Result<bool, Mistake> {
    value.get_ref().as_bool().ok_or_else(|| expected("`true` or `false`", value))
}

pub(super) fn integer<T>(value: &Value, allowed: std::ops::RangeInclusive<T>) -> Result<T, Mistake>
where
    T: TryFrom<i64> + PartialOrd + std::fmt::Display,
{
    let written = value.get_ref().as_integer().ok_or_else(|| expected("an integer", value))?;
    let number =
        i64::from_str_radix(written.as_str(), written.radix()).ok().and_then(|number| number.try_into().ok());
    number.filter(|number| allowed.contains(number)).ok_or_else(|| {
        Mistake::at(value.span(), format!("expected a number from {} to {}", allowed.start(), allowed.end()))
    })
}

pub(super) fn list<T>(
    value: &Value,
    read_item: impl Fn(&Value) -> Result<T, Mistake>,
) -> Result<Vec<T>, Mistake> {
    let items = value.get_ref().as_array().ok_or_else(|| expected("an array in square brackets", value))?;
    items.iter().map(read_item).collect()
}

/// A table of strings, such as headers.
pub(super) fn named_texts(value: &Value) -> Result<Vec<(Text, Text)>, Mistake> {
    let table = value.get_ref().as_table();
    let table = table.ok_or_else(|| expected("a table such as `{ NAME = \"value\" }`", value))?;
    table.iter().map(|(name, value)| Ok((Text::new(name.get_ref(), name.span()), text(value)?))).collect()
}
