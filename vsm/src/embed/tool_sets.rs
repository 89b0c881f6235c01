//! `impl` blocks as tools, behind a machine that nobody has to write.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use vsm_engine::host::{self, Answer, HostRequest, Policy};

use super::HostCall;
use crate::elicit::support::Signature;
use crate::elicit::{Declarations, doc_lines};
use crate::{EffectError, Error, ErrorKind, Json, Machine};

/// Methods that are tools. [`#[vsm::tools]`](macro@crate::tools) implements it.
pub trait ToolSet: Send + Sync + 'static {
    #[doc(hidden)]
    const __TOOLS: &'static [Signature];

    #[doc(hidden)]
    fn __call(
        &self,
        name: &str,
        call: &HostCall<'_>,
    ) -> impl Future<Output = Result<Json, EffectError>> + Send;

    /// The `.vsm` library that declares each method as a query or an effect, with its types.
    fn library() -> String {
        let mut types = Declarations::new();
        let declared = Self::__TOOLS.iter().map(|Signature { name, arguments, result, is_query, .. }| {
            let owner = heck::AsUpperCamelCase(name).to_string();
            let fields = types.fields(arguments.fields(), &owner, "");
            let result =
                result.map(|shape| format!(" -> {}", types.written(&shape, &format!("{owner}Result"))));
            let (doc, keyword) = (doc_lines(arguments.doc(), ""), if *is_query { "query" } else { "effect" });
            format!(
                "{doc}{keyword} {name}({}){};\n",
                &fields[1..fields.len() - 1],
                result.unwrap_or_default()
            )
        });
        let declared = declared.collect::<Vec<_>>().join("\n");
        format!("{types}\n{declared}").trim_start().to_owned()
    }
}

impl<Set: ToolSet> ToolSet for Arc<Set> {
    const __TOOLS: &'static [Signature] = Set::__TOOLS;

    fn __call(
        &self,
        name: &str,
        call: &HostCall<'_>,
    ) -> impl Future<Output = Result<Json, EffectError>> + Send {
        Set::__call(self, name, call)
    }
}

/// Sets of tools, each under its own prefix, and the rules over them. Give it to [`Builder::tools`](super::Builder::tools).
#[must_use]
pub struct ToolSets {
    name: String,
    sets: Vec<Prefixed>,
    rules: String,
    machine: Option<Machine>,
}

struct Prefixed {
    prefix: String,
    library: String,
    tools: &'static [Signature],
    set: Box<dyn AnySet>,
}

#[async_trait]
trait AnySet: Send + Sync {
    async fn call(&self, name: &str, call: &HostCall<'_>) -> Result<Json, EffectError>;
}

struct Served(Vec<Prefixed>);

impl ToolSets {
    /// `name` is that of their machine, under which the store keeps its data and journals.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), sets: Vec::new(), rules: String::new(), machine: None }
    }

    /// Offers the methods of `set`. Under the prefix `notes`, `add` is the tool `notes_add`, and `notes::add` in rules.
    pub fn with<Set: ToolSet>(mut self, prefix: impl Into<String>, set: Set) -> Self {
        self.sets.push(Prefixed {
            prefix: prefix.into(),
            library: Set::library(),
            tools: Set::__TOOLS,
            set: Box::new(set),
        });
        self
    }

    /// Adds `.vsm` text to their machine: rules, variables, invariants and the like.
    pub fn rules(mut self, text: &str) -> Self {
        self.rules.extend([text, "\n"]);
        self
    }

    /// Puts them behind a machine that you have written, which has each one's [library](ToolSet::library) in a `use … as` its prefix.
    pub fn behind(self, machine: impl Into<Machine>) -> Self {
        Self { machine: Some(machine.into()), ..self }
    }

    pub(super) fn into_parts(self) -> Result<(Machine, Arc<dyn host::Host>), Error> {
        let (Self { name, sets, rules, machine }, mistake) =
            (self, |message: String| Err(Error::new(ErrorKind::Setup, message)));
        let machine = match machine {
            Some(_) if !rules.is_empty() => {
                return mistake("with `behind`, the rules belong in that machine".to_owned());
            }
            Some(machine) => machine,
            None => {
                let uses = sets.iter().map(|Prefixed { prefix, .. }| {
                    format!("use \"{prefix}.vsm\" as {prefix};\noffer {prefix}::*;\n")
                });
                let own = format!(
                    "machine {name};\n{}state Open;\nstart -> Open;\n{rules}",
                    String::from_iter(uses)
                );
                let libraries = sets.iter().map(|it| (format!("{}.vsm", it.prefix), it.library.clone()));
                Machine::from_files(std::iter::once((format!("machine {name}"), own)).chain(libraries))?
            }
        };
        let (served, model) = (Served(sets), &machine.model);
        let mut declared = model
            .queries
            .iter()
            .map(|it| (&it.name, true))
            .chain(model.effects.iter().map(|it| (&it.name, false)));
        // A query may be asked any number of times, so no method that has effects can stand for one.
        match declared
            .find(|&(name, is_query)| served.find(name).is_none_or(|(_, tool)| is_query && !tool.is_query))
        {
            Some((name, is_query)) => {
                mistake(format!("no set has the {} `{name}`", if is_query { "query" } else { "effect" }))
            }
            None => Ok((machine, Arc::new(served))),
        }
    }
}

impl Served {
    fn find(&self, name: &str) -> Option<(&Prefixed, &'static Signature)> {
        let (prefix, own) = name.rsplit_once("::")?;
        let mut sets = self.0.iter().filter(|set| set.prefix == prefix);
        sets.find_map(|set| Some((set, set.tools.iter().find(|tool| tool.name == own)?)))
    }
}

#[async_trait]
impl<Set: ToolSet> AnySet for Set {
    async fn call(&self, name: &str, call: &HostCall<'_>) -> Result<Json, EffectError> {
        self.__call(name, call).await
    }
}

#[async_trait]
impl host::Host for Served {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        let Some((prefixed, tool)) = self.find(request.name) else {
            return Answer::not_sent("no set has it".to_owned());
        };
        let limit = self.policy(request.machine, request.name).timeout;
        match tokio::time::timeout(limit, prefixed.set.call(tool.name, &HostCall(request))).await {
            Ok(Ok(value)) => Answer::Value(value),
            Ok(Err(EffectError::Rejected(reason))) => Answer::Rejected(reason),
            // As a tool's error does, it goes to the caller, and does not say whether the method acted first.
            Ok(Err(EffectError::Unknown(reason))) => Answer::Failed(reason),
            Err(_) => Answer::unknown(format!("no answer in {limit:?}")),
        }
    }

    fn policy(&self, _machine: &str, name: &str) -> Policy {
        let (default, tool) = (Policy::default(), self.find(name).map(|(_, tool)| tool));
        let timeout = tool.and_then(|tool| tool.timeout).unwrap_or(default.timeout);
        Policy { is_idempotent: tool.is_some_and(|tool| tool.is_idempotent), timeout, ..default }
    }
}

impl fmt::Debug for ToolSets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolSets").field("name", &self.name).finish_non_exhaustive()
    }
}
