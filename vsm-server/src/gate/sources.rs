//! The servers whose resources and prompts a machine offers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use vsm_bindings::mcp::pinned::{self, Method, Target, Targets};
use vsm_core::Machine;
use vsm_core::model::TransitionId;

use crate::pins::PinError;

/// One imported library.
pub(super) struct Source {
    /// Before the names of its prompts, as before those of its tools.
    pub prefix: String,
    /// Those of its resources at the time of the import.
    pub schemes: Vec<String>,
    pub steps: BTreeMap<Method, TransitionId>,
}

/// A transition stands for a request if it has the name of the query that the pins give for it.
pub(super) fn of_machine(machine: &Machine) -> Result<Vec<Source>, PinError> {
    let mut pins: BTreeMap<PathBuf, Targets> = BTreeMap::new();
    let mut sources: Vec<(PathBuf, Source)> = Vec::new();
    for query in &machine.queries {
        let name = query.name.replace("::", "_");
        let Some(step) = machine.transition_ids().find(|&id| machine[id].name == name) else { continue };
        for path in pinned::paths(machine, query.span, Path::new(".")) {
            if !pins.contains_key(&path) {
                let targets = Targets::read(&path)
                    .map_err(|reason| PinError::Unreadable { path: path.clone(), reason })?;
                pins.insert(path.clone(), targets);
            }
            let method = match pins[&path].find(&query.name) {
                Some(Target::Request(method)) => method,
                Some(_) => break,
                None => continue,
            };
            let prefix = &name[..name.len() - pinned::bare_name(&query.name).len()];
            let position = sources.iter().position(|(own, source)| *own == path && source.prefix == prefix);
            let position = position.unwrap_or_else(|| {
                let source = Source {
                    prefix: prefix.to_owned(),
                    schemes: pins[&path].schemes.clone(),
                    steps: BTreeMap::new(),
                };
                sources.push((path.clone(), source));
                sources.len() - 1
            });
            sources[position].1.steps.insert(method, step);
            break;
        }
    }
    Ok(sources.into_iter().map(|(_, source)| source).collect())
}
