//! The first pass: every item's name goes into its namespace.

use std::collections::HashMap;

use vsm_core::Span;
use vsm_core::model::{Role, RoleId, StateId, split_name};

use super::Checker;
use super::attributes::Subject;
use super::types::BUILT_IN_TYPES;
use crate::diagnostic::{Code, Diagnostic};
use crate::libraries::Library;
use crate::syntax::ast::{File, Item, ItemKind, Name};

pub type Namespace<'a, T> = HashMap<&'a str, (T, Span)>;

pub const BUILT_IN_ROLES: [&str; 3] = ["agent", "user", "host"];

/// An item that has a name, as a member of one library.
pub struct Declaration<'a> {
    /// With its library, as in `crm::get`.
    name: Name,
    item: &'a Item,
}

pub fn declarations<'a>(files: &'a [File], libraries: &[Library]) -> Vec<Declaration<'a>> {
    let mut declarations = Vec::new();
    for library in libraries {
        for item in library.files.iter().flat_map(|&file| &files[file].items) {
            declarations.extend(signature(&item.kind).map(|(name, ..)| Declaration {
                name: Name { text: format!("{}{}", library.prefix, name.text), span: name.span },
                item,
            }));
        }
    }
    declarations
}

impl<'a> Checker<'a> {
    pub(super) fn declare(&mut self, items: &[&'a Item], declarations: &'a [Declaration<'a>]) {
        BUILT_IN_ROLES.into_iter().for_each(|name| self.add_role(name, None));
        self.placement(items);
        for item in items {
            if let ItemKind::Use(_, Some(name)) = &item.kind {
                self.capitalisation(name, "a library", false);
            }
        }
        let (mut taken, mut first_names) = (HashMap::new(), HashMap::new());
        for &Declaration { ref name, item } in declarations {
            let Some((written, noun, namespaces, is_capitalised)) = signature(&item.kind) else { continue };
            self.capitalisation(written, noun, is_capitalised);
            let earlier =
                namespaces.iter().find_map(|space| taken.insert((*space, name.text.as_str()), name.span));
            if let Some(earlier) = earlier {
                self.duplicate(written, earlier);
                continue;
            }
            // A file that has several names has one set of types and constants. Its queries and effects are apart,
            // since each name may be bound to another host, and so are the functions that may ask those queries.
            let first: &Name = first_names.entry(name.span).or_insert(name);
            let is_again = first.text != name.text;
            let text = written.text.as_str();
            if let ItemKind::Enum(declared) = &item.kind {
                for variant in &declared.variants {
                    let variant = format!("{}{}", split_name(&name.text).0, variant.name.text);
                    self.enums_with_variant.entry(variant).or_default().push(name);
                }
            }
            match &item.kind {
                ItemKind::Alias(_) | ItemKind::Enum(_) | ItemKind::Struct(_) => match is_again {
                    _ if BUILT_IN_TYPES.contains(&text) => self.reserved(written, "a built-in type"),
                    true => self.types.declare_again(name, &first.text),
                    false => self.types.declare(name, item),
                },
                ItemKind::Role(_) if BUILT_IN_ROLES.contains(&text) => {
                    self.reserved(written, "a built-in role")
                }
                ItemKind::Function(_) | ItemKind::Query(_)
                    if matches!(text, "at" | "old" | "now" | "caller" | "confirmed") =>
                {
                    self.reserved(written, "a built-in function")
                }
                ItemKind::Const(_) | ItemKind::Prop(_) if text == "Some" || text == "None" => {
                    self.reserved(written, "a variant of `Option`");
                }
                ItemKind::Const(_) if is_again => self.constants.declare_again(name, &first.text),
                ItemKind::Const(_) => self.constants.declare(name, item),
                ItemKind::Var { .. } => self.variables.declare(name, item),
                ItemKind::Prop(_) => self.props.declare(name, item),
                ItemKind::Query(_) => self.queries.declare(name, item),
                ItemKind::Effect(_) => self.effects.declare(name, item),
                ItemKind::Function(_) => self.functions.declare(name, item),
                ItemKind::Role(_) => self.add_role(text, item.notes.doc.clone()),
                // It has been reported as misplaced.
                ItemKind::State(_) if text != name.text => {}
                ItemKind::State(_) => {
                    self.states.insert(text, (StateId::new(self.states.len()), name.span));
                }
                _ => {}
            }
        }
    }

    fn add_role(&mut self, name: &'a str, doc: Option<String>) {
        self.roles.insert(name, RoleId::new(self.machine.roles.len()));
        self.machine.roles.push(Role { name: name.to_owned(), doc });
    }

    /// One `machine`, one `start` and at most one `setup`, in the first file; in a library, only what a library may hold.
    fn placement(&mut self, items: &[&'a Item]) {
        let (mut machine, mut start, mut setup) = (None, None, None);
        for item in items.iter().filter(|item| item.span.file == 0) {
            let (earlier, what) = match &item.kind {
                ItemKind::Machine(name) => (machine.replace(name.span), "machine"),
                ItemKind::Start(declared) => (start.replace(declared.name.span), "start"),
                ItemKind::Setup(declared) => (setup.replace(declared.name.span), "setup"),
                _ => continue,
            };
            if let Some(earlier) = earlier {
                let error =
                    Diagnostic::new(Code::MisplacedItem, item.span, format!("a file has only one `{what}`"));
                self.report(
                    error.with_secondary(earlier, "the first is here").with_help("remove one of them"),
                );
            } else if let ItemKind::Machine(name) = &item.kind {
                let attributes = self.attributes(&item.notes, Subject::Machine);
                (self.machine.allowed, self.per_session) = (attributes.allowed, attributes.per_session);
                self.machine.is_per_session = self.per_session.is_some();
                (self.machine.name, self.machine.span) = (name.text.clone(), name.span);
                self.machine.doc = item.notes.doc.clone();
            }
        }
        if let (Some(name), None) = (machine, start) {
            self.complain(
                Code::MissingStart,
                name,
                "this machine has no `start`",
                "add `start -> FirstState;`",
            );
        }
        for file in items.chunk_by(|a, b| a.span.file == b.span.file) {
            let Some(item) = file.iter().find(|item| !item.kind.belongs_in_library()) else { continue };
            if item.span.file != 0 {
                let help =
                    "a file named by `use` holds only types, constants, functions, queries and effects";
                self.complain(Code::MisplacedItem, item.span, "a library cannot have this item", help);
            } else if machine.is_none() {
                let help = "add `machine Name;` at the top of the file";
                self.complain(
                    Code::MisplacedItem,
                    item.span,
                    "this item needs a machine, and the file has none",
                    help,
                );
            }
        }
    }

    pub(super) fn capitalisation(&mut self, name: &Name, noun: &str, is_capitalised: bool) {
        if name.is_capitalised() == is_capitalised {
            return;
        }
        let mut letters = name.text.trim_start_matches('_').chars();
        let first = letters.next().unwrap_or('x');
        let (verb, first) = if is_capitalised {
            ("begins", first.to_uppercase().to_string())
        } else {
            ("does not begin", first.to_lowercase().to_string())
        };
        let message = format!("the name of {noun} {verb} with a capital");
        self.complain(
            Code::Capitalisation,
            name.span,
            message,
            format!("write `{first}{}`", letters.as_str()),
        );
    }

    pub(super) fn duplicate(&mut self, name: &Name, earlier: Span) {
        let error = Diagnostic::new(Code::DuplicateName, name.span, format!("`{}` appears twice", name.text));
        self.report(
            error.with_secondary(earlier, "the first is here").with_help("rename or remove one of them"),
        );
    }

    /// Reports each name that is the same as an earlier one.
    pub(super) fn distinct<'n>(&mut self, names: impl IntoIterator<Item = &'n Name>) -> Option<()> {
        let mut seen = HashMap::new();
        let repeated: Vec<_> =
            names.into_iter().filter_map(|name| Some((name, seen.insert(&name.text, name.span)?))).collect();
        repeated.iter().for_each(|&(name, earlier)| self.duplicate(name, earlier));
        repeated.is_empty().then_some(())
    }

    pub(super) fn reserved(&mut self, name: &Name, by: &str) {
        self.complain(
            Code::ReservedName,
            name.span,
            format!("`{}` is {by}", name.text),
            "choose another name",
        );
    }
}

/// An item's name, what it is called, its namespaces, and whether it begins with a capital.
fn signature(item: &ItemKind) -> Option<(&Name, &'static str, &'static [&'static str], bool)> {
    Some(match item {
        ItemKind::Machine(_)
        | ItemKind::Use(..)
        | ItemKind::Offer(_)
        | ItemKind::Start(_)
        | ItemKind::Test(_)
        | ItemKind::Setup(_) => return None,
        ItemKind::Const(it) => (&it.name, "a constant", &["value"], true),
        ItemKind::Var { field: it, .. } => (&it.name, "a variable", &["value"], false),
        ItemKind::Prop(it) => (&it.name, "a prop", &["value"], true),
        ItemKind::Alias(it) => (&it.name, "a type", &["type"], true),
        ItemKind::Enum(it) => (&it.name, "a type", &["type"], true),
        ItemKind::Struct(it) => (&it.name, "a type", &["type"], true),
        ItemKind::State(it) => (&it.name, "a state", &["state"], true),
        ItemKind::Role(name) => (name, "a role", &["role"], false),
        // A query is called just as a function is, so the two cannot share a name.
        ItemKind::Query(it) => (&it.name, "a query", &["host call", "function"], false),
        ItemKind::Effect(it) => (&it.name, "an effect", &["host call"], false),
        ItemKind::Function(it) => (&it.name, "a function", &["function"], false),
        ItemKind::Transition(it) => (&it.name, "a transition", &["transition"], false),
        ItemKind::Rule(it) => (&it.name, "a rule", &["rule"], false),
        ItemKind::Invariant(it) => (&it.name, "an invariant", &["property"], false),
        ItemKind::Reachable(it) | ItemKind::AlwaysReachable(it) | ItemKind::Eventually(it, _) => {
            (&it.name, "a goal", &["property"], false)
        }
    })
}
