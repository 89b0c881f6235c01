//! Numbers that stand for texts and JSON values.
//!
//! The machine's patterns sort all texts into classes. Each class has a range of identities, so a test of a text is a
//! test of its identity. Within a class, the texts of one length are numbered from the start of that range.
//!
//! There are always more identities than a configuration and a step can hold at once, so every real run has
//! a counterpart among the flat system's runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use vsm_core::model::{Builtin, ExprKind};
use vsm_core::text::{Automaton, patterns};
use vsm_core::time::{EPOCH_DAY, LAST_DAY, format_date, parse_date};
use vsm_core::types::{Refinement, TextFormat, TextType};
use vsm_core::{Machine, Type, Value};

/// A date's identity is its day, so that identities are in calendar order. Counting from 1970 makes the solver's
/// favourite, zero, a plain example.
pub const DATES: (i128, i128) = (-EPOCH_DAY as i128, (LAST_DAY - EPOCH_DAY) as i128);
pub const ANY: (i128, i128) = (DATES.0, 1 << 48);
const IDENTITIES_PER_CLASS: i128 = 1 << 40;
const MAX_CLASSES: usize = 255;

/// The values that have been given identities: at first, the texts written in the machine.
#[derive(Clone, Default)]
pub struct Identities {
    pub(super) by_value: BTreeMap<Value, i128>,
    /// It says which lists have identities too.
    pub(super) extent: super::Extent,
    /// `None` if the machine has no pattern that can be decided.
    pub classes: Option<Arc<TextClasses>>,
    /// How many texts of each class and length have an identity.
    pub(super) taken: BTreeMap<(usize, usize), i128>,
}

pub struct TextClasses {
    pub automaton: Automaton,
    /// Those that the automaton decides. If dates are kept apart, the first is theirs.
    pub patterns: Vec<String>,
    has_dates: bool,
}

impl Identities {
    /// With classes for as many of the machines' patterns as one automaton can decide.
    pub fn for_machines(machines: &[&Machine]) -> Self {
        let mut wanted = Patterns::default();
        machines.iter().for_each(|machine| wanted.gather(machine));
        let (has_dates, wanted) =
            (wanted.has_dates, wanted.tested.iter().chain(wanted.of_types.difference(&wanted.tested)));
        let with_dates = |rest: &[&String]| -> Vec<String> {
            has_dates
                .then(|| patterns::DATE.to_owned())
                .into_iter()
                .chain(rest.iter().map(|&it| it.clone()))
                .collect()
        };
        let decide = |patterns: Vec<String>| {
            let automaton = Automaton::new(&patterns.iter().map(String::as_str).collect::<Vec<_>>()).ok()?;
            (automaton.classes.len() <= MAX_CLASSES).then_some(TextClasses { automaton, patterns, has_dates })
        };
        let wanted: Vec<&String> = wanted.collect();
        if wanted.is_empty() {
            return Self::default();
        }
        let classes = decide(with_dates(&wanted)).or_else(|| {
            // Each failure costs as much as the limit allows, so only a few are put up with.
            let (mut kept, mut classes, mut failures) = (Vec::new(), None, 0..8);
            for &pattern in &wanted {
                kept.push(pattern);
                match decide(with_dates(&kept)) {
                    Some(more) => classes = Some(more),
                    None if failures.next().is_some() => drop(kept.pop()),
                    None => break,
                }
            }
            classes
        });
        Self { classes: classes.map(Arc::new), ..Self::default() }
    }

    pub fn of(&mut self, value: &Value) -> i128 {
        if let Some(&known) = self.by_value.get(value) {
            return known;
        }
        let text = if let Value::Text(text) = value { Some(&**text) } else { None };
        let day = text.and_then(parse_date).filter(|_| self.classes.as_ref().is_none_or(|it| it.has_dates));
        let identity = match (day, text.zip(self.classes.as_ref())) {
            (Some(day), _) => i128::from(day - EPOCH_DAY),
            (None, Some((text, classes))) => {
                let class = classes.automaton.class_of(text);
                let taken = self.taken.entry((class, text.chars().count())).or_default();
                *taken += 1;
                TextClasses::identities(class).0 + *taken - 1
            }
            (None, None) => DATES.1 + 1 + self.by_value.len() as i128,
        };
        self.by_value.insert(value.clone(), identity);
        identity
    }

    pub fn has(&self, value: &Value) -> bool {
        self.by_value.contains_key(value)
    }

    pub fn values(&self) -> impl Iterator<Item = (&Value, i128)> {
        self.by_value.iter().map(|(value, identity)| (value, *identity))
    }

    pub fn texts(&self) -> impl Iterator<Item = (&str, i128)> {
        self.values().filter_map(|(value, identity)| match value {
            Value::Text(text) => Some((&**text, identity)),
            _ => None,
        })
    }

    pub fn date(identity: i128) -> Option<String> {
        format_date(i64::try_from(identity).ok()?.checked_add(EPOCH_DAY)?)
    }

    pub fn range(ty: &TextType) -> (i128, i128) {
        if ty.format == Some(TextFormat::Date) { DATES } else { ANY }
    }
}

impl std::fmt::Debug for Identities {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.by_value.fmt(f)
    }
}

impl TextClasses {
    /// The first and last identity of a class that is not one of dates.
    pub fn identities(class: usize) -> (i128, i128) {
        let first = DATES.1 + 1 + class as i128 * IDENTITIES_PER_CLASS;
        (first, first + IDENTITIES_PER_CLASS - 1)
    }

    pub fn class_of(&self, identity: i128) -> Option<usize> {
        let class = usize::try_from((identity - DATES.1 - 1).div_euclid(IDENTITIES_PER_CLASS)).ok()?;
        (class < self.automaton.classes.len() && !self.is_of_dates(class)).then_some(class)
    }

    /// Whether dates have their own identities, outside those of the classes.
    pub fn has_dates(&self) -> bool {
        self.has_dates
    }

    pub fn is_of_dates(&self, class: usize) -> bool {
        self.has_dates && self.automaton.classes[class].patterns.first() == Some(&0)
    }

    /// For each class, whether its texts match. `None` if the pattern is not decided.
    pub fn members(&self, pattern: &str) -> Option<Vec<bool>> {
        let position = self.patterns.iter().position(|known| known == pattern)?;
        Some(self.automaton.classes.iter().map(|class| class.patterns.contains(&position)).collect())
    }
}

#[derive(Default)]
struct Patterns {
    tested: BTreeSet<String>,
    of_types: BTreeSet<String>,
    has_dates: bool,
    /// The structs and enums that have been looked into.
    seen: BTreeSet<*const ()>,
    seen_refinements: BTreeSet<*const Refinement>,
}

impl Patterns {
    fn gather(&mut self, machine: &Machine) {
        let fields = (machine.variables.iter().map(|variable| &variable.field))
            .chain(machine.states.iter().flat_map(|state| &state.fields).map(|shared| &shared.field))
            .chain(machine.props.iter().flat_map(|prop| &prop.parameters));
        let types = (fields.map(|field| &field.ty))
            .chain(machine.locals.iter().map(|local| &local.ty))
            .chain(machine.queries.iter().map(|query| &query.result))
            .chain(machine.effects.iter().filter_map(|effect| effect.result.as_ref()));
        types.for_each(|ty| self.gather_type(ty));
        machine.walk_expressions(&mut |expr| self.gather_expression(expr));
    }

    fn gather_expression(&mut self, expr: &vsm_core::model::Expr) {
        self.gather_type(&expr.ty);
        match &expr.kind {
            ExprKind::Matches(_, pattern) => drop(self.tested.insert(pattern.as_str().to_owned())),
            ExprKind::Apply(Builtin::Format(pieces), arguments) => {
                self.of_types.extend(super::functions::shape_of(pieces, arguments));
            }
            _ => {}
        }
    }

    fn gather_type(&mut self, ty: &Type) {
        for refinement in ty.refinements() {
            if self.seen_refinements.insert(refinement) {
                refinement.condition.walk(&mut |expr| self.gather_expression(expr));
            }
        }
        match ty.base() {
            Type::Text(TextType { format: Some(format), .. }) => match format.pattern() {
                Some(pattern) => drop(self.of_types.insert(pattern.as_str().to_owned())),
                None => self.has_dates = true,
            },
            Type::Struct(declared) if self.seen.insert(Arc::as_ptr(declared).cast()) => {
                declared.fields.iter().for_each(|field| self.gather_type(&field.ty));
            }
            Type::Enum(declared) if self.seen.insert(Arc::as_ptr(declared).cast()) => {
                declared
                    .variants
                    .iter()
                    .flat_map(|it| &it.fields)
                    .for_each(|field| self.gather_type(&field.ty));
            }
            Type::Open(open) => [&open.key, &open.value].into_iter().for_each(|ty| self.gather_type(ty)),
            other => other.item().into_iter().for_each(|item| self.gather_type(item)),
        }
    }
}
