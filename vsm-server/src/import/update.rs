//! Compares an imported server with its pins, and works out the library and pins that take its changes.

use std::path::PathBuf;
use std::time::Duration;

use vsm_bindings::config::Config;
use vsm_bindings::mcp::drift;
use vsm_core::show::{excerpt, visible};
use vsm_core::{Machine, Sources, Span};

use super::library::{Library, names_in_use};
use super::merge::{merge, words};
use super::{ImportError, ServerInfo, describe};
use crate::pins::{self, PinFile};

/// One of a machine's files that has pins.
pub struct Imported<'m> {
    machine: &'m Machine,
    file: usize,
    pins: PinFile,
}

/// What has changed at a server.
#[derive(Default)]
pub struct Update {
    /// The changes, for a person to read. There are none if the server is as it was pinned.
    pub report: Vec<String>,
    pub pins: Option<(PathBuf, String)>,
}

impl<'m> Imported<'m> {
    pub fn all(machine: &'m Machine) -> Result<Vec<Self>, ImportError> {
        let mut all = Vec::new();
        for (file, source) in machine.sources.files.iter().enumerate() {
            let pins = PinFile::read(pins::path(&source.path))?;
            all.extend((pins.tools.len() + pins.requests.len() > 0).then_some(Self { machine, file, pins }));
        }
        Ok(all)
    }

    pub fn path(&self) -> &'m str {
        &self.machine.sources.files[self.file].path
    }

    /// Whether `--upgrade` made the pins, which then never were the server's own words.
    pub fn is_reconstructed(&self) -> bool {
        self.pins.tools.iter().any(|pin| pin.reconstructed)
    }

    /// Asks the server that the library is bound to. It calls no tool.
    pub async fn describe(&self, config: &Config, timeout: Duration) -> Result<ServerInfo, ImportError> {
        let server = self.calls().find_map(|name| config.server_of(self.machine, name).transpose());
        let unbound = || "none of its queries and effects is bound to an MCP server".to_owned();
        describe(server.unwrap_or_else(|| Err(unbound())), &config.secrets, timeout).await
    }

    /// The names in the model of the queries and effects that the file declares.
    fn calls(&self) -> impl Iterator<Item = &'m str> {
        let queries = self.machine.queries.iter().map(|it| (it.name.as_str(), it.span));
        let all = queries.chain(self.machine.effects.iter().map(|it| (it.name.as_str(), it.span)));
        all.filter(|(_, span): &(_, Span)| span.file as usize == self.file).map(|(name, _)| name)
    }

    /// Puts the library's new text in `sources`.
    pub fn update(&self, mut live: ServerInfo, sources: &mut Sources) -> Update {
        let pinned = |name: &str| self.pins.tools.iter().position(|pin| pin.definition.name == name);
        live.tools.retain(|tool| !tool.name.is_empty());
        // Types are named in the order of the tools, so the old ones keep their places.
        live.tools.sort_by_key(|tool| pinned(&tool.name).unwrap_or(usize::MAX));
        for tool in &mut live.tools {
            let pin = pinned(&tool.name).map(|position| &self.pins.tools[position].definition);
            *tool = drift::to_pin(tool, pin, &Default::default());
        }
        // An earlier vsm put the instructions in the machine's doc comment.
        if self.pins.instructions.is_none() && self.machine.doc.is_some() {
            live.instructions = None;
        }
        let alias = self.calls().find_map(|name| Some(name.split_once("::")?.0));
        let taken = names_in_use(self.machine, alias, Some(self.file));
        let new = Library::new(&live, &self.pins, &taken);
        let mut report = self.report(&new.pins);
        if report.is_empty() {
            return Update::default();
        }
        live.tools = self.pins.tools.iter().map(|pin| pin.definition.clone()).collect();
        live.requests = self.pins.requests.values().copied().collect();
        let old = Library::new(&live, &self.pins, &taken);

        let others = sources.files.iter().enumerate().filter(|(file, _)| *file != self.file);
        let is_used = |name: &str| others.clone().any(|(_, file)| words(&file.text).any(|word| word == name));
        let own = &sources.files[self.file].text;
        let merged = merge(&old.text, &new.text, own, is_used);
        let kept = merged.kept.iter();
        report.extend(kept.map(|name| format!("`{name}` is left as you wrote it; see that it still fits")));
        // A file that was laid out by hand stays so.
        let was_laid_out = vsm_dsl::format(own).is_ok_and(|laid_out| laid_out == *own);
        let laid_out = was_laid_out.then(|| vsm_dsl::format(&merged.text).ok()).flatten();
        sources.files[self.file].text = laid_out.unwrap_or(merged.text);
        Update { report, pins: Some((pins::path(self.path()), new.pins.text())) }
    }

    fn report(&self, new: &PinFile) -> Vec<String> {
        let mut report = Vec::new();
        for pin in &self.pins.tools {
            let name = excerpt(&pin.definition.name);
            let Some(live) = new.of_tool(&pin.definition.name) else {
                report.push(format!("`{name}` is gone"));
                continue;
            };
            let differences = drift::differences(&pin.definition, &live.definition);
            report.extend((!differences.is_empty()).then(|| format!("`{name}` has changed")));
            report.extend(differences.iter().map(|difference| format!("  {difference}")));
        }
        for pin in new.tools.iter().filter(|it| self.pins.of_tool(&it.definition.name).is_none()) {
            let description =
                visible(pin.definition.description.as_deref().unwrap_or("it has no description"));
            report.push(format!("`{}` is new: {description}", excerpt(&pin.definition.name)));
        }
        for (one, other, change) in [(&self.pins, new, "is gone"), (new, &self.pins, "is new")] {
            let only = one.requests.iter().filter(|(name, _)| !other.requests.contains_key(*name));
            report
                .extend(only.map(|(name, method)| format!("`{name}`, for `{}`, {change}", method.as_str())));
        }
        if new.instructions != self.pins.instructions {
            let now = visible(new.instructions.as_deref().unwrap_or("there are none"));
            report.push(format!("the server's instructions have changed: {now}"));
        }
        report
    }
}

/// The errors of a machine with these sources, rendered.
pub fn errors(sources: &Sources) -> Vec<String> {
    let text_of =
        |path: &str| sources.files.iter().find(|file| file.path == path).map(|file| file.text.clone());
    let Some(first) = sources.files.first() else { return Vec::new() };
    let compiled =
        vsm_dsl::compile(&first.path, &first.text, &mut |path| text_of(path).ok_or_else(String::new));
    let errors = compiled.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
    errors.map(|error| error.render(&compiled.sources, false)).collect()
}
