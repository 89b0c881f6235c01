//! Reads JSON by a declared type: lenient about spelling, and never rounding, cutting or guessing.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::Json;
use crate::eval::broken_refinement;
use crate::model::{Assumed, Machine};
use crate::show::{alternatives, visible};
use crate::time::{self, TimeError};
use crate::types::{Decimal, DecimalError, EnumType, Field, NumberType, TextFormat, TextType, Type, Unit};
use crate::value::{Secret, Value};

const MAX_PROBLEMS_SHOWN: usize = 50;
const MAX_QUOTED_CHARACTERS: usize = 60;

/// Allowances that a host's binding can ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadOptions {
    /// Seconds east of UTC, for times that have no offset.
    pub assumed_offset: Option<i32>,
    /// Rounds numbers and times that are finer than their type.
    pub round: bool,
}

/// Everything wrong with some input. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Such as `args.legs[0].from`.
    pub path: String,
    pub message: String,
}

pub struct Reader<'m> {
    machine: &'m Machine,
    /// `None` for a caller, who is held to the declared fields.
    host: Option<ReadOptions>,
    /// Within an argument that is only carried, the bounds that do not apply at this point.
    lifted: Option<Assumed>,
    path: String,
    problems: Vec<Problem>,
}

impl<'m> Reader<'m> {
    pub fn for_caller(machine: &'m Machine) -> Self {
        Self { machine, host: None, lifted: None, path: String::new(), problems: Vec::new() }
    }

    /// Ignores unknown fields, and takes an object's values for a list.
    pub fn for_host(machine: &'m Machine, options: ReadOptions) -> Self {
        Self { host: Some(options), ..Self::for_caller(machine) }
    }

    /// Reads one value. `name` begins the path of each problem.
    pub fn value(mut self, name: &str, json: &Json, ty: &Type) -> Result<Value, Problems> {
        self.at(name, |this| this.read(json, ty)).ok_or(Problems(self.problems))
    }

    /// Reads an object that has a member for each field. `null` stands for an empty one.
    pub fn fields<'f>(
        mut self,
        name: &str,
        json: &Json,
        fields: impl IntoIterator<Item = &'f Field>,
    ) -> Result<Vec<Value>, Problems> {
        let fields: Vec<&Field> = fields.into_iter().collect();
        let values = self.at(name, |this| match &*unwrapped(json) {
            Json::Null => this.record(&Json::Null, &fields, None),
            object @ Json::Object(_) => this.record(object, &fields, None),
            // Not quoted, since a secret may be anywhere in it.
            _ => this.fail("expected an object".to_owned()),
        });
        values.ok_or(Problems(self.problems))
    }

    fn read(&mut self, json: &Json, ty: &Type) -> Option<Value> {
        let Some(lifted) = self.lifted else { return self.read_base(json, ty) };
        let lifted = ty.aliases().last().map_or(lifted, |alias| self.machine.carried.assumed_at(alias.span));
        // A `where` reads the value.
        self.lifting(ty.refinements().is_empty().then_some(lifted), |this| this.read_base(json, ty))
    }

    fn lifting<T>(&mut self, lifted: Option<Assumed>, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.lifted, lifted);
        let result = read(self);
        self.lifted = outer;
        result
    }

    fn read_base(&mut self, json: &Json, ty: &Type) -> Option<Value> {
        let value = match (ty.base(), json) {
            (Type::Json, _) => Value::Json(Arc::new(json.clone())),
            _ if self.lifted.is_some_and(|lifted| only_passes(lifted, json, ty)) => {
                Value::Json(Arc::new(json.clone()))
            }
            (Type::Option(_), Json::Null) => Value::NONE,
            (Type::Option(item), _) => Value::option(Some(self.read(json, item)?)),
            (Type::Bool, Json::Bool(truth)) => Value::Bool(*truth),
            (Type::Bool, Json::String(text)) if text.eq_ignore_ascii_case("true") => Value::Bool(true),
            (Type::Bool, Json::String(text)) if text.eq_ignore_ascii_case("false") => Value::Bool(false),
            (Type::Text(allowed), Json::String(text)) if allowed.allows(text) => Value::text(text.as_str()),
            (Type::Text(TextType { format: Some(TextFormat::LowerCaseUuid), .. }), Json::String(text))
                if TextFormat::Uuid.allows(text) =>
            {
                Value::text(text.to_ascii_lowercase())
            }
            (Type::Secret, Json::String(text)) if TextType::ANY.allows(text) => {
                Value::Secret(Secret::new(text.as_str()))
            }
            (Type::Secret, _) => return self.fail(format!("expected {}", describe(ty))),
            (Type::Number(number), _) => Value::Number(self.number(json, number, ty)?),
            (Type::Enum(declared), _) => self.variant(&unwrapped(json), declared, ty)?,
            _ => self.composite(&unwrapped(json), ty)?,
        };
        match broken_refinement(self.machine, &value, ty) {
            Some(reason) => self.fail(format!("{} {reason}", quote(json))),
            None => Some(value),
        }
    }

    fn number(&mut self, json: &Json, allowed: &NumberType, ty: &Type) -> Option<i128> {
        let options = self.host.unwrap_or_default();
        let count = match (allowed.unit, json) {
            (Unit::Decimals(_), Json::Number(number)) if number.is_suspect && !options.round => {
                let advice = "has more digits than survive as a JSON number; send it as a string";
                return self.fail(format!("expected {}, but {} {advice}", describe(ty), number.text));
            }
            (Unit::Decimals(decimals), Json::Number(super::JsonNumber { text, .. }) | Json::String(text)) => {
                match Decimal::count_of(text.trim(), decimals) {
                    Err(DecimalError::TooPrecise { rounded }) if options.round => Some(rounded),
                    exact => exact.ok(),
                }
            }
            (Unit::Time, Json::String(text)) => match time::parse_time(text.trim(), options.assumed_offset) {
                Ok(time) => Some(time.into()),
                Err(TimeError::TooPrecise { rounded }) if options.round => Some(rounded.into()),
                Err(error) => return self.fail(format!("{error}, got {}", quote(json))),
            },
            (Unit::Duration, Json::String(text)) => time::parse_duration(text),
            _ => None,
        };
        count.filter(|&count| allowed.contains(count)).or_else(|| self.mismatch(json, ty))
    }

    fn variant(&mut self, json: &Json, declared: &EnumType, ty: &Type) -> Option<Value> {
        let position = match json {
            Json::String(name) => variant_named(declared, name).or_else(|| self.mismatch(json, ty))?,
            Json::Object(_) if declared.has_fields() => {
                let tag = json.get(&declared.tag);
                tag.and_then(Json::as_str).and_then(|name| variant_named(declared, name)).or_else(|| {
                    let got = tag.map_or_else(|| "nothing".to_owned(), quote);
                    let message = format!("expected {}, got {got}", variant_names(declared));
                    self.member(&declared.tag, |this| this.fail(message))
                })?
            }
            _ => return self.mismatch(json, ty),
        };
        let fields: Vec<&Field> = declared.variants[position].fields.iter().collect();
        Some(Value::Variant(position, self.record(json, &fields, Some(&declared.tag))?.into()))
    }

    fn composite(&mut self, json: &Json, ty: &Type) -> Option<Value> {
        let listed: Option<Vec<&Json>> = match json {
            Json::Array(items) => Some(items.iter().collect()),
            Json::Object(members) if self.host.is_some() => {
                Some(members.iter().map(|(_, value)| value).collect())
            }
            _ => None,
        };
        match (ty.base(), json, listed) {
            (Type::Struct(declared), Json::Object(_), _) => {
                self.record(json, &declared.fields.iter().collect::<Vec<_>>(), None).map(Value::items)
            }
            (Type::Map { key, value }, Json::Object(members), _) => self.map(members, key, value),
            (Type::Set(key), Json::Array(_), Some(items)) => self.items(&items, key).map(Value::set),
            (Type::List { item, min, max }, _, Some(items))
                if *min <= items.len()
                    && (items.len() <= *max || self.lifted.is_some_and(Assumed::has_any_length)) =>
            {
                let lifted = self.lifted.map(Assumed::of_items);
                self.lifting(lifted, |this| this.items(&items, item)).map(Value::items)
            }
            (Type::Tally(tally), Json::Array(items), _) => self.tally(items, &tally.amount),
            (Type::List { .. }, _, Some(items)) => {
                self.fail(format!("expected {}, got {} items", describe(ty), items.len()))
            }
            _ => self.mismatch(json, ty),
        }
    }

    fn tally(&mut self, additions: &[Json], amount: &Type) -> Option<Value> {
        let addition = |(index, json): (usize, &Json)| {
            let [time, amount] =
                [("at", &Type::Number(NumberType::TIME)), ("amount", amount)].map(|(name, ty)| {
                    self.at(&format!("[{index}].{name}"), |this| {
                        this.read(json.get(name).unwrap_or(&Json::Null), ty)
                    })
                });
            time?.as_number().zip(amount?.as_number())
        };
        let mut additions = all_of(additions.iter().enumerate().map(addition))?;
        additions.sort_by_key(|(time, _)| *time);
        Some(crate::tally::of(additions))
    }

    fn items(&mut self, items: &[&Json], ty: &Type) -> Option<Vec<Value>> {
        let read =
            |(index, json): (usize, &&Json)| self.at(&format!("[{index}]"), |this| this.read(json, ty));
        all_of(items.iter().enumerate().map(read))
    }

    fn record(&mut self, json: &Json, fields: &[&Field], tag: Option<&str>) -> Option<Vec<Value>> {
        let known = self.problems.len();
        for (name, _) in json.members() {
            if self.host.is_none() && tag != Some(name) && fields.iter().all(|field| field.json_name != *name)
            {
                let names = alternatives(fields.iter().map(|field| format!("`{}`", field.json_name)));
                let allowed = if fields.is_empty() { "none".to_owned() } else { names };
                self.member(name, |this| this.fail::<()>(format!("unknown field, expected {allowed}")));
            }
        }
        let values = all_of(fields.iter().map(|field| {
            self.member(&field.json_name, |this| match json.get(&field.json_name) {
                Some(member) => {
                    let carried = &this.machine.carried;
                    let is_carried = this.lifted.is_some() || carried.parameters.contains(&field.span);
                    let lifted = is_carried.then(|| carried.assumed_at(field.span));
                    this.lifting(lifted, |this| this.read(member, &field.ty))
                }
                None => field.default.clone().or_else(|| this.absent(&field.ty)),
            })
        }));
        values.filter(|_| self.problems.len() == known)
    }

    fn map(&mut self, members: &[(String, Json)], key: &Type, item: &Type) -> Option<Value> {
        let known = self.problems.len();
        let mut given: Vec<Option<&Json>> = vec![None; key.key_count()?];
        for (name, member) in members {
            let read = Reader::for_caller(self.machine).value("", &name.as_str().into(), key);
            let problem = match read.ok().and_then(|read| key.key_position(&read)) {
                Some(position) if given[position].replace(member).is_some() => {
                    "this key is given twice".to_owned()
                }
                None if self.host.is_none() => format!("unknown key, expected {}", describe(key)),
                _ => continue,
            };
            self.member(name, |this| this.fail::<()>(problem));
        }
        let values = all_of(key.keys().zip(given).map(|(name, member)| {
            self.member(&name.to_json_key(key), |this| match member {
                Some(member) => this.read(member, item),
                None => this.absent(item),
            })
        }));
        values.filter(|_| self.problems.len() == known).map(Value::items)
    }

    fn absent(&mut self, ty: &Type) -> Option<Value> {
        match ty.base() {
            Type::Option(_) => self.read(&Json::Null, ty),
            _ => self.fail(format!("missing, expected {}", describe(ty))),
        }
    }

    fn member<T>(&mut self, name: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        self.at(".", |this| this.at(name, read))
    }

    fn at<T>(&mut self, segment: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.path.len();
        self.path.push_str(segment);
        let result = read(self);
        self.path.truncate(length);
        result
    }

    fn mismatch<T>(&mut self, json: &Json, ty: &Type) -> Option<T> {
        self.fail(format!("expected {}, got {}", describe(ty), quote(json)))
    }

    fn fail<T>(&mut self, message: String) -> Option<T> {
        self.problems.push(Problem { path: shorten(&self.path, 4 * MAX_QUOTED_CHARACTERS), message });
        None
    }
}

/// Whether a text or number is outside its type, but only by the `lifted` bounds.
fn only_passes(lifted: Assumed, json: &Json, ty: &Type) -> bool {
    match (ty.base(), json) {
        (Type::Text(TextType { max, format: None, .. }), Json::String(text)) => {
            lifted.max && text.len() > *max && text.chars().count() > *max
        }
        (Type::Number(allowed), Json::Number(number)) if lifted.min || lifted.max => {
            let is_within =
                |count| (lifted.min || allowed.min <= count) && (lifted.max || count <= allowed.max);
            let decimals = allowed.unit.decimals();
            match Decimal::count_of(&number.text, decimals) {
                Ok(count) => is_within(count) && (number.is_suspect || !allowed.contains(count)),
                // The decimals come from the constant, so they are assumed too.
                Err(DecimalError::TooPrecise { rounded }) => decimals > 0 && is_within(rounded),
                Err(_) => is_within(if number.text.starts_with('-') { i128::MIN } else { i128::MAX }),
            }
        }
        _ => false,
    }
}

/// Unlike `collect`, goes on after a failure, so that every problem is found.
fn all_of<T>(values: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    values.collect::<Vec<_>>().into_iter().collect()
}

/// Clients often send an object or array as a string of JSON.
fn unwrapped(json: &Json) -> Cow<'_, Json> {
    let text = json.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    text.and_then(|text| Json::parse(text).ok()).map_or(Cow::Borrowed(json), Cow::Owned)
}

/// The variant spelt exactly so, or else the only one that differs in letter case and word separators.
fn variant_named(declared: &EnumType, name: &str) -> Option<usize> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '_' | '-' | '.' | ' ')).flat_map(char::to_lowercase)
    }
    let names = || declared.variants.iter().map(|variant| variant.json_name.as_str());
    names().position(|exact| exact == name).or_else(|| {
        let mut near = names().enumerate().filter(|(_, exact)| letters(exact).eq(letters(name)));
        near.next().filter(|_| near.next().is_none()).map(|(position, _)| position)
    })
}

fn variant_names(declared: &EnumType) -> String {
    alternatives(declared.variants.iter().map(|variant| Json::from(variant.json_name.as_str()).to_string()))
}

/// What a type allows, for someone who has not seen the machine.
fn describe(ty: &Type) -> String {
    match ty.base() {
        Type::Bool => "true or false".to_owned(),
        Type::Number(number) => match number.unit {
            Unit::INTEGER => format!("an integer in {}..={}", number.min, number.max),
            Unit::Decimals(decimals) => format!("a number in {number} with at most {decimals} decimals"),
            Unit::Time => "a time such as \"2026-01-31T09:00:00Z\"".to_owned(),
            Unit::Duration => "a duration such as \"90s\" or \"24h\"".to_owned(),
        },
        Type::Text(text) => match &text.format {
            Some(TextFormat::Email) => "an email address".to_owned(),
            Some(TextFormat::Url) => "a URL with its scheme".to_owned(),
            Some(TextFormat::Uuid | TextFormat::LowerCaseUuid) => "a UUID with its hyphens".to_owned(),
            Some(TextFormat::Date) => "a date such as \"2026-01-31\"".to_owned(),
            Some(TextFormat::Pattern(pattern)) => {
                format!("text of {}..={} characters matching `{}`", text.min, text.max, pattern.as_str())
            }
            None => format!("text of {}..={} characters", text.min, text.max),
        },
        Type::Secret => describe(&Type::Text(TextType::ANY)),
        Type::Enum(declared) if declared.has_fields() => {
            format!("an object whose `{}` is {}", declared.tag, variant_names(declared))
        }
        Type::Enum(declared) => variant_names(declared),
        Type::Struct(declared) => {
            let names: Vec<_> =
                declared.fields.iter().map(|field| format!("`{}`", field.json_name)).collect();
            format!(
                "an object with {}",
                if names.is_empty() { "no fields".to_owned() } else { names.join(", ") }
            )
        }
        Type::Option(item) => format!("{}, or null", describe(item)),
        Type::List { item, min, max } => format!("an array of {min}..={max} items, each {}", describe(item)),
        Type::Set(key) => format!("an array whose items are each {}", describe(key)),
        Type::Map { key, .. } => format!("an object with a member for every key, which is {}", describe(key)),
        Type::Tally(_) => "an array of objects with `at` and `amount`".to_owned(),
        Type::Open(_) => "nothing, since an open collection is read key by key".to_owned(),
        Type::Json | Type::Alias(_) | Type::Never => "any JSON".to_owned(),
    }
}

fn quote(json: &Json) -> String {
    match json.as_str().map(|text| text.chars().count()) {
        Some(length) if length > MAX_QUOTED_CHARACTERS => format!("text of {length} characters"),
        _ => shorten(&json.to_string(), MAX_QUOTED_CHARACTERS + 2),
    }
}

fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", visible(&text[..end])),
        None => visible(text),
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.0.iter().take(MAX_PROBLEMS_SHOWN).enumerate() {
            write!(f, "{}{}: {}", if index == 0 { "" } else { "; " }, problem.path, problem.message)?;
        }
        match self.0.len().saturating_sub(MAX_PROBLEMS_SHOWN) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

impl std::error::Error for Problems {}
