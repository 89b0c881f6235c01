//! Rust names for a machine's names.
//!
//! A machine has a namespace for each kind of item and few reserved words; Rust has fewer of the one and more
//! of the other. A keyword becomes a raw identifier, and a name that would clash gets a suffix.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use heck::{ToSnakeCase as _, ToUpperCamelCase as _};
use proc_macro2::{Ident, Span};
use vsm_core::model::{RoleId, Transition, flat_name, split_name};
use vsm_core::{Machine, Type};

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return static struct \
    trait true try type typeof unsafe unsized use virtual where while yield";
/// Keywords that cannot be raw.
const PATH_KEYWORDS: &str = "Self crate self super";
/// What the generated module defines, or uses from the prelude, among types and modules.
const OWN_TYPES: &str = "Arc AsyncHost BTreeMap BTreeSet Default EarlyExit EffectResult Err Established Fn From \
    Future Host HostQuestion InFlight Into None Ok Option Permit QueryAnswers Result SOURCE Send Snapshot Some \
    SourceState State StateName StepResult String Sync Variables Vec attempts bodies bool effects functions i128 i64 \
    invariants predicates queries refinements rt str usize";
const OWN_FUNCTIONS: &str = "bind bind_async drive drive_async start start_async";
/// The generated code's own variables, some of which are numbered.
const OWN_LOCALS: &str = "at attempt before checked drive drive_async element ended entry_key exit folded host initial \
    key literal next operand outcome permit reply request saved secrets slot state step stop stopped subject token ty variables";
/// More of each kind, which only a machine with shared variables, open collections or tallies has.
const STORAGE_NAMES: &str = "Shared SharedVariables checks earlier entry_value footprint handle instances keys locked shared step_time totals";

fn lists(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| word == name)
}

fn identifier(name: &str) -> Ident {
    if lists(KEYWORDS, name) {
        Ident::new_raw(name, Span::call_site())
    } else {
        Ident::new(name, Span::call_site())
    }
}

/// Adds an underscore to a reserved name, and to any that a reserved name could become, so that none meet.
fn escape(name: &str, is_reserved: impl Fn(&str) -> bool) -> Ident {
    let stem = name.trim_end_matches('_');
    if stem.is_empty() || lists(PATH_KEYWORDS, stem) || is_reserved(stem) {
        return identifier(&format!("{name}_"));
    }
    identifier(name)
}

/// A field, a variant or a module.
pub fn member(name: &str) -> Ident {
    escape(name, |_| false)
}

/// A public method or parameter, which gives way only to the few names in `taken`.
pub fn beside(taken: &str, name: &str) -> Ident {
    escape(name, |stem| lists(taken, stem))
}

/// A variable of a private function.
pub fn local(name: &str) -> Ident {
    let is_own = |stem: &str| lists(OWN_LOCALS, stem) || lists(STORAGE_NAMES, stem);
    escape(name, |stem| is_own(stem.trim_end_matches(|c: char| c.is_ascii_digit())))
}

/// `name` in snake case, or `fallback` if that leaves no identifier.
pub fn snake(name: &str, fallback: &str) -> String {
    let converted = name.to_snake_case();
    if converted.starts_with(char::is_alphabetic) { converted } else { format!("{fallback}{converted}") }
}

fn camel(name: &str) -> String {
    let converted = name.to_upper_camel_case();
    if converted.starts_with(char::is_alphabetic) { converted } else { format!("The{converted}") }
}

/// `crm::Contact` is `CrmContact`.
fn type_name(name: &str) -> String {
    match split_name(name) {
        ("", own) => own.to_owned(),
        (library, own) => camel(library) + own,
    }
}

/// `crm::LIMIT` is `CRM_LIMIT`.
fn constant_name(name: &str) -> String {
    let (library, own) = split_name(name);
    library.to_uppercase() + own
}

/// One Rust namespace.
#[derive(Default)]
pub struct Namespace(HashSet<String>);

impl Namespace {
    pub fn without(reserved: &str) -> Self {
        Self(reserved.split(' ').map(str::to_owned).collect())
    }

    /// `wanted`, or else the first free name that begins with it and `suffix`.
    pub fn claim(&mut self, wanted: &str, suffix: &str) -> Ident {
        let mut name = flat_name(wanted);
        let mut suffixes = std::iter::once(suffix).chain(std::iter::repeat("_"));
        while name == "_" || lists(PATH_KEYWORDS, &name) || !self.0.insert(name.clone()) {
            name.extend(suffixes.next());
        }
        identifier(&name)
    }

    fn claim_all<N: AsRef<str>>(&mut self, wanted: impl IntoIterator<Item = N>, suffix: &str) -> Vec<Ident> {
        wanted.into_iter().map(|name| self.claim(name.as_ref(), suffix)).collect()
    }
}

/// The name of each item, in the order of the model's tables.
pub struct Names {
    pub types: HashMap<String, Ident>,
    pub states: Vec<Ident>,
    pub props: Vec<Ident>,
    pub constants: Vec<Ident>,
    /// The type that marks an effect's permit, and its variant among questions and results.
    pub effect_types: Vec<Ident>,
    pub query_variants: Vec<Ident>,
    /// For a transition with several targets, the enum of their tokens and the enum of their states.
    pub outcomes: Vec<Ident>,
    pub exits: Vec<Ident>,
    pub transitions: Vec<Ident>,
    pub async_transitions: Vec<Ident>,
    pub predicates: Vec<Ident>,
    /// The methods of the host traits.
    pub queries: Vec<Ident>,
    pub effects: Vec<Ident>,
    /// The fields and methods of `Variables` and `Snapshot`.
    pub variables: Vec<Ident>,
    pub held_props: Vec<Ident>,
    pub last_step: Ident,
    pub entered: Ident,
    pub at: Ident,
    pub position: Ident,
    /// The variant of a transition's enums for `self`.
    pub stay: Ident,
    /// The fact that a caller has one of these roles.
    pub roles: BTreeMap<Vec<RoleId>, Ident>,
    pub served_host: Ident,
    pub async_served_host: Ident,
    pub email: Ident,
    pub uuid: Ident,
    /// The methods of a stored instance's token.
    pub handle: Ident,
    pub revision: Ident,
    pub caught: Ident,
}

pub fn declared_name(ty: &Type) -> Option<&str> {
    ty.declaration().map(|(name, _)| name)
}

/// The roles of which a transition demands evidence: all of its own, if the machine declares each of them.
pub fn demanded_roles(transition: &Transition) -> Option<Vec<RoleId>> {
    let mut roles = transition.roles.clone();
    roles.sort();
    roles.iter().all(|role| ![RoleId::AGENT, RoleId::USER, RoleId::HOST].contains(role)).then_some(roles)
}

/// The methods that every token of the machine has.
pub fn token_methods(machine: &Machine) -> &'static str {
    if machine.has_shared_variables() { "shared state variables" } else { "state variables" }
}

impl Names {
    pub fn new(machine: &Machine) -> Self {
        let has_storage = machine.variables.iter().any(|it| it.is_shared || it.field.ty.is_for_variables());
        let storage = if has_storage { STORAGE_NAMES } else { "" };
        let mut items = Namespace::without(&[OWN_TYPES, OWN_FUNCTIONS, OWN_LOCALS, storage].join(" "));
        let mut methods = Namespace::without(token_methods(machine));
        let for_roles = if machine.confirming_roles().is_empty() { "" } else { "confirm_by" };
        let mut host = Namespace::without(&["caller confirm now", for_roles].join(" "));
        let mut data = Namespace::without("sealed");
        let transitions = || machine.transitions.iter().map(|transition| &transition.name);
        let declared = machine.types.iter().filter_map(declared_name);
        let role_sets: BTreeSet<_> = machine.transitions.iter().filter_map(demanded_roles).collect();
        let beside_fields = |name: &str| {
            let is_taken =
                machine.states.iter().flat_map(|state| &state.fields).any(|it| it.field.name == name);
            format!("{name}{}", if is_taken { "_" } else { "" })
        };
        // The fields are claimed in the order written here, so the author's names come before derived ones.
        Self {
            types: declared.map(|name| (name.to_owned(), items.claim(&type_name(name), "Type"))).collect(),
            states: items.claim_all(machine.states.iter().map(|state| &state.name), "State"),
            props: items.claim_all(machine.props.iter().map(|prop| &prop.name), "Prop"),
            constants: items
                .claim_all(machine.constants.iter().map(|constant| constant_name(&constant.name)), "_"),
            effect_types: items.claim_all(machine.effects.iter().map(|effect| camel(&effect.name)), "Effect"),
            outcomes: items.claim_all(transitions().map(|name| format!("After{}", camel(name))), "_"),
            exits: items.claim_all(transitions().map(|name| format!("ExitOf{}", camel(name))), "_"),
            query_variants: items.claim_all(machine.queries.iter().map(|query| camel(&query.name)), "Query"),
            stay: items.claim("Stayed", "_"),
            roles: (role_sets.into_iter())
                .map(|roles| {
                    let words: Vec<_> = roles.iter().map(|&role| camel(&machine[role].name)).collect();
                    (roles, items.claim(&words.join("Or"), "Role"))
                })
                .collect(),
            served_host: items.claim("ServedHost", "_"),
            async_served_host: items.claim("AsyncServedHost", "_"),
            email: items.claim("Email", "_"),
            uuid: items.claim("Uuid", "_"),
            transitions: methods.claim_all(transitions(), "_"),
            async_transitions: methods.claim_all(transitions().map(|name| format!("{name}_async")), "_"),
            handle: methods.claim(&beside_fields("handle"), "_"),
            revision: methods.claim(&beside_fields("revision"), "_"),
            caught: methods.claim(&beside_fields("caught"), "_"),
            predicates: items.claim_all(machine.predicates.iter().map(|predicate| &predicate.name), "_"),
            queries: host.claim_all(machine.queries.iter().map(|query| &query.name), "_"),
            effects: host.claim_all(machine.effects.iter().map(|effect| &effect.name), "_"),
            variables: data.claim_all(machine.variables.iter().map(|variable| &variable.field.name), "_"),
            held_props: data.claim_all(machine.props.iter().map(|prop| snake(&prop.name, "prop")), "_prop"),
            last_step: data.claim("last_step", "_"),
            entered: data.claim("entered", "_"),
            at: data.claim("at", "_"),
            position: data.claim("position", "_"),
        }
    }

    /// The Rust name of the declared type `name`.
    pub fn of_type(&self, name: &str) -> Ident {
        self.types.get(name).cloned().unwrap_or_else(|| member(&type_name(name)))
    }
}
