//! Finds the stanza for each query and effect of some machines.

use std::path::Path;
use std::sync::Arc;

use vsm_core::types::Field;
use vsm_core::{Machine, Span, Type};
use vsm_engine::host::BoundHost;

use super::connect::Connector;
use super::environment::Text;
use super::mistake::{Mistake, Mistakes};
use super::stanza::{HostStanza, Kind};
use super::{Config, ConfigError};
use crate::credentials::Credentials;
use crate::mcp::Server;
use crate::{Binding, Bindings, closest};

/// A query or effect, as a machine declares it.
pub(super) struct Declaration<'m> {
    pub machine: &'m Machine,
    pub name: &'m str,
    pub span: Span,
    pub parameters: Vec<&'m Field>,
    pub result: Option<&'m Type>,
    pub is_effect: bool,
}

/// An engine's [`Bind`](vsm_engine::host::Bind).
pub fn bind_file(path: &Path, machine: &Machine) -> Result<BoundHost, String> {
    let config = Config::find(Some(path), path).and_then(|source| Config::parse(&source));
    let config = config.map_err(|error| error.to_string())?;
    Ok(BoundHost { host: Arc::new(config.bind_leniently(&[machine])), file: Some(config.source.file()) })
}

impl Config {
    /// Binds every query and effect of `machines`. Nothing is started or connected until it is called.
    pub fn bind(&self, machines: &[&Machine]) -> Result<Bindings, ConfigError> {
        let mistakes = Mistakes::default();
        let bindings = self.bind_noting(machines, &mistakes);
        mistakes.into_result(&self.source).map(|()| bindings)
    }

    /// Binds what can be bound. A call to anything else is not sent, and says why.
    pub fn bind_leniently(&self, machines: &[&Machine]) -> Bindings {
        self.bind_noting(machines, &Mistakes::default())
    }

    /// The server of the stanza `[mcp.NAME]`, or what is wrong with it, for a text that is in no file yet.
    pub fn server(&self, name: &str) -> Result<Arc<Server>, String> {
        let server = Connector::default().server(self, &Text::new(name, 0..0));
        server.map_err(|mistake| mistake.message().to_owned())
    }

    /// The MCP server that the query or effect `name` is bound to, if it is bound to one.
    pub fn server_of(&self, machine: &Machine, name: &str) -> Result<Option<Arc<Server>>, String> {
        let declared = Declaration::all(machine).find(|declared| declared.name == name);
        match declared.and_then(|declared| self.stanza_for(&declared, &[]).ok()).map(|stanza| &stanza.kind) {
            Some(Kind::Mcp { server, .. }) => self.server(&server.written).map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn credentials(&self) -> Credentials {
        let expand = |written: &str| Text::new(written, 0..0).expand().ok();
        Credentials::in_config(&self.source.text, expand).with(self.secrets.values())
    }

    fn bind_noting(&self, machines: &[&Machine], mistakes: &Mistakes) -> Bindings {
        let declarations: Vec<_> = machines.iter().flat_map(|machine| Declaration::all(machine)).collect();
        let is_used = |stanza: &&HostStanza| {
            declarations.iter().any(|declared| declared.stanza_names().contains(&stanza.name.written))
        };
        let unused: Vec<_> = self.hosts.iter().filter(|stanza| !is_used(stanza)).collect();
        let mut bindings = Bindings::default();
        bindings.credentials = Arc::new(self.credentials());
        let mut connector = Connector::default();
        connector.credentials = bindings.credentials.clone();
        for declared in &declarations {
            let stanza = self.stanza_for(declared, &unused);
            let policy = stanza.as_ref().map(|stanza| stanza.policy).unwrap_or_default();
            let binding = stanza.and_then(|stanza| connector.connect(self, stanza, declared));
            let binding = binding.unwrap_or_else(|mistake| {
                let binding = Binding::broken(mistake.message(), policy);
                mistakes.add(mistake);
                binding
            });
            bindings.insert(&declared.machine.name, declared.name, binding);
        }
        bindings.servers = connector.servers.into_values().collect();
        bindings
    }

    fn stanza_for(&self, declared: &Declaration, unused: &[&HostStanza]) -> Result<&HostStanza, Mistake> {
        let names = declared.stanza_names();
        let named = |name: &String| self.hosts.iter().find(|stanza| stanza.name.written == *name);
        let misspelt = unused.iter().find(|stanza| declared.resembles(&stanza.name.written));
        let (kind, name) = (declared.kind(), declared.name);
        match (names.iter().find_map(named), misspelt) {
            (Some(stanza), misspelt) => {
                // The other stanza may belong to a machine that is served apart, so this is no error.
                if let Some(other) = misspelt.filter(|_| stanza.name.written.ends_with('*')) {
                    let (used, other) = (&stanza.name.written, &other.name.written);
                    tracing::warn!("the {kind} `{name}` is bound by `{used}`: is `{other}` misspelt?");
                }
                Ok(stanza)
            }
            (None, Some(other)) => {
                let mistake = other.name.mistake(format!("the {kind} `{name}` has no binding"));
                Err(mistake.help(format!("did you mean `{name}`? If not, add:\n{}", declared.example())))
            }
            (None, None) => {
                let message = format!("the {kind} `{name}` has no binding");
                let help = format!("add this to `{}`:\n{}", self.source.path.display(), declared.example());
                Err(Mistake::in_machine(&declared.machine.sources, declared.span, message).help(help))
            }
        }
    }
}

impl<'m> Declaration<'m> {
    pub fn all(machine: &'m Machine) -> impl Iterator<Item = Self> {
        let queries = machine.queries.iter().map(move |query| Self {
            machine,
            name: &query.name,
            span: query.span,
            parameters: query.parameters.iter().collect(),
            result: Some(&query.result),
            is_effect: false,
        });
        queries.chain(machine.effects.iter().map(move |effect| Self {
            machine,
            name: &effect.name,
            span: effect.span,
            parameters: effect.parameters.iter().map(|parameter| &parameter.field).collect(),
            result: effect.result.as_ref(),
            is_effect: true,
        }))
    }

    fn kind(&self) -> &'static str {
        if self.is_effect { "effect" } else { "query" }
    }

    /// The stanzas that would bind this, the most particular first.
    pub fn stanza_names(&self) -> Vec<String> {
        let libraries = self.name.rmatch_indices("::").map(|(end, _)| format!("{}::*", &self.name[..end]));
        let names = [self.name.to_owned()].into_iter().chain(libraries).chain(["*".to_owned()]);
        names.flat_map(|name| [format!("{}.{name}", self.machine.name), name]).collect()
    }

    fn resembles(&self, stanza_name: &str) -> bool {
        // A library's name is the same for all its declarations, so it says nothing of how near two are.
        let is_near = |written: &str, name: &str| match (written.rsplit_once("::"), name.rsplit_once("::")) {
            (Some((one, written)), Some((other, name))) if one == other => closest(written, [name]).is_some(),
            (Some((one, "*")), Some((other, _))) => closest(one, [other]).is_some(),
            (None, Some((_, name))) => written == name,
            _ => closest(written, [name]).is_some(),
        };
        match stanza_name.split_once('.') {
            Some((machine, name)) => is_near(machine, self.machine.name.as_str()) && is_near(name, self.name),
            None => is_near(stanza_name, self.name),
        }
    }

    fn example(&self) -> String {
        let name = self.name;
        let members: Vec<_> =
            self.parameters.iter().map(|field| format!("\"{}\": …", field.json_name)).collect();
        let answer = self.result.map(|result| format!(" and prints the `{result}`")).unwrap_or_default();
        let header = if name.is_ascii() && !name.contains(':') {
            format!("[host.{name}]")
        } else {
            format!("[host.\"{name}\"]")
        };
        format!(
            "{header}\n\
             # The program reads {{{}}} on its standard input{answer}.\n\
             # Other kinds of binding are `http`, `sql`, `mcp` and `file`.\n\
             command = [\"./{name}\"]",
            members.join(", ")
        )
    }
}
