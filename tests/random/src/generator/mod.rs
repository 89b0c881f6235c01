//! Writes random well-typed machines, as source text, over the whole language.

mod chains;
mod conditions;
mod expressions;
mod items;
mod numbers;
mod open;
mod patterns;
mod predicates;
mod quantifiers;
mod statements;
mod text;
mod types;

use std::collections::HashSet;

use vsm_core::{Machine, Type};

pub(crate) use self::types::value_count;
use crate::world::World;
use crate::{Random, compile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Every input and every variable has only a few values.
    Finite,
    /// Also large numbers, text and its tests, times, JSON, secrets and a query's `catch`.
    Wide,
    /// Also open collections, tallies and shared variables. Most of the other data is small, so runs go deep.
    Open,
}

/// A machine that hardly moves is written again, up to this many times.
const ATTEMPTS: usize = 4;
const FEWEST_CONFIGURATIONS: usize = 10;

/// The same seed always gives the same text.
pub fn generate(seed: u64, profile: Profile) -> String {
    let mut random = Random(seed);
    let (is_open, is_careful) = (profile == Profile::Open, random.chance(55));
    let is_wide = profile == Profile::Wide || (is_open && random.chance(15));
    let shares = is_open && random.chance(55);
    let mut attempt = || {
        let fresh = Generator::new(random.below(usize::MAX) as u64);
        let mut generator = Generator { is_wide, is_open, shares, is_careful, ..fresh };
        generator.declare_types();
        generator.declare_items();
        generator
    };
    let mut generator = (1..ATTEMPTS).map(|_| attempt()).find(Generator::is_lively).unwrap_or_else(attempt);
    generator.declare_predicates();
    generator.source
}

struct Generator {
    random: Random,
    is_wide: bool,
    is_open: bool,
    /// Whether variables may be shared.
    shares: bool,
    /// Aims at a machine of which everything can be proved.
    is_careful: bool,
    source: String,
    names_used: usize,
    /// The declared types, compiled.
    model: Machine,
    functions: Vec<Callable>,
    effects: Vec<Effect>,
    props: Vec<Prop>,
    states: Vec<State>,
    key_types: Vec<Type>,
    accounts: Vec<open::Account>,
    scope: Scope,
    step: Transition,
}

/// An expression, with a type that covers its values and has its decimals.
#[derive(Clone)]
struct Typed {
    text: String,
    ty: Type,
}

/// What an expression may use. It is put back as it was when a block ends.
#[derive(Clone, Default)]
struct Scope {
    values: Vec<Typed>,
    /// Those of the values that may be changed.
    places: Vec<Typed>,
    /// Conditions that were true when they were last looked at.
    facts: Vec<String>,
    reach: Reach,
    /// What `old` may read; empty where there is no `old`.
    old_values: Vec<Typed>,
    /// The chance, in percent, that nothing guards an operation that can fault.
    risk: usize,
    is_in_loop: bool,
    is_in_then: bool,
    /// In a transition's choices or `needs`, where a query with clauses cannot be asked.
    is_in_header: bool,
    /// Whether a condition may depend on every key of an open collection.
    sees_all_keys: bool,
}

/// How much of the world an expression may depend on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    #[default]
    Constants,
    Data,
    Step,
    Queries,
}

/// The transition being written.
#[derive(Default)]
struct Transition {
    sources: Vec<usize>,
    /// `None` is `self`.
    targets: Vec<Option<usize>>,
    role: String,
    is_timer: bool,
    may_have_run: bool,
    reply: Option<Type>,
}

/// A function or query.
#[derive(Clone)]
struct Callable {
    name: String,
    parameters: Vec<Typed>,
    result: Type,
    reach: Reach,
    has_clauses: bool,
}

#[derive(Clone)]
struct Effect {
    name: String,
    parameters: Vec<Typed>,
    result: Option<Type>,
}

#[derive(Clone)]
struct Prop {
    name: String,
    parameters: Vec<Typed>,
    role: Option<&'static str>,
}

#[derive(Clone)]
struct State {
    /// Each with whether it has a default.
    fields: Vec<(Typed, bool)>,
    is_final: bool,
}

impl Generator {
    fn new(seed: u64) -> Self {
        Self {
            random: Random(seed),
            is_wide: false,
            is_open: false,
            shares: false,
            is_careful: false,
            source: "machine Random;\n".to_owned(),
            names_used: 0,
            model: Machine::default(),
            functions: Vec::new(),
            effects: Vec::new(),
            props: Vec::new(),
            states: Vec::new(),
            key_types: Vec::new(),
            accounts: Vec::new(),
            scope: Scope::default(),
            step: Transition::default(),
        }
    }

    fn is_lively(&self) -> bool {
        let steps = World::new(&compile(&self.source), 0).wander(60);
        let reached = steps.iter().filter_map(|(_, taken)| taken.reached());
        let distinct: HashSet<_> =
            reached.map(|each| (each.state, &each.fields, &each.variables, &each.props)).collect();
        distinct.len() >= FEWEST_CONFIGURATIONS
    }

    fn is_finite(&self) -> bool {
        !self.is_wide && !self.is_open
    }

    fn emit(&mut self, item: &str) {
        self.source.push_str(item);
        self.source.push('\n');
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names_used += 1;
        format!("{prefix}{}", self.names_used)
    }

    /// Brings a new name into scope.
    fn bind(&mut self, ty: &Type) -> String {
        let text = self.name("x");
        self.scope.values.push(Typed { text: text.clone(), ty: ty.clone() });
        text
    }

    fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let result = write(self);
        self.scope = outer;
        result
    }

    fn reach(&self) -> Reach {
        self.scope.reach.min(if self.step.may_have_run { Reach::Step } else { Reach::Queries })
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.random.chance(percent)
    }

    fn dares(&mut self) -> bool {
        self.random.chance(self.scope.risk)
    }

    /// From `least` to `most` things.
    fn several<T>(&mut self, least: usize, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..least + self.random.below(most - least + 1)).map(|_| make(self)).collect()
    }

    /// Repeats `make`, which gives up when the scope lacks what it drew, until it succeeds.
    fn insist<T>(&mut self, mut make: impl FnMut(&mut Self) -> Option<T>) -> T {
        (0..10_000).find_map(|_| make(self)).unwrap()
    }
}

fn typed(text: String, ty: &Type) -> Typed {
    Typed { text, ty: ty.clone() }
}
