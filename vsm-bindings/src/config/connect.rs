//! Turns a stanza into a binding for one declaration, with the environment read and the paths checked.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rmcp::model::Tool;
use vsm_core::{Machine, Type};

use super::Config;
use super::bind::Declaration;
use super::callers::PerCaller;
use super::environment::Text;
use super::mistake::Mistake;
use super::stanza::{Address, CommandLine, HostStanza, Kind, ServerKind, ServerStanza};
use crate::callers::CallerValues;
use crate::command::CommandHost;
use crate::credentials::Credentials;
use crate::file::{FileHost, JsonFile};
#[cfg(feature = "http")]
use crate::http::{Endpoint, HttpHost, UrlTemplate};
use crate::mcp::pinned::{self, Target, Targets};
use crate::mcp::{McpHost, Server, Transport, whole};
use crate::process::Program;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
use crate::sql::{Database, SqlHost, Statement};
use crate::template::{Placeholder, Template};
use crate::{Binding, Host, Limits, Statuses};

/// Remembers what several bindings of one `Config` share.
#[derive(Default)]
pub(super) struct Connector {
    pub credentials: Arc<Credentials>,
    pins: HashMap<PathBuf, Targets>,
    pub servers: HashMap<String, Arc<Server>>,
    files: HashMap<String, Arc<JsonFile>>,
    machines: HashMap<String, Arc<Machine>>,
    /// By scheme, host and port.
    #[cfg(feature = "http")]
    pauses: HashMap<String, Arc<crate::RetryAfter>>,
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    databases: HashMap<String, Database>,
}

type Connected = Result<Box<dyn Host>, Mistake>;

impl Connector {
    fn machine_for_mcp(&mut self, declared: &Declaration) -> Result<Arc<Machine>, Mistake> {
        let machine = declared.machine;
        if let Some(old) = declared.result.and_then(whole::old_struct) {
            let message = format!("the struct `{}` is the old form of the built-in `ToolResult`", old.name);
            return Err(
                Mistake::in_machine(&machine.sources, old.span, message).help(whole::upgrade_advice(machine))
            );
        }
        Ok(self.machines.entry(machine.name.clone()).or_insert_with(|| Arc::new(machine.clone())).clone())
    }

    /// Without a pin, it is the tool of the same name.
    fn target(&mut self, config: &Config, declared: &Declaration) -> Result<Target, Mistake> {
        let mistake = |reason| Mistake::in_machine(&declared.machine.sources, declared.span, reason);
        for path in pinned::paths(declared.machine, declared.span, config.folder()) {
            if !self.pins.contains_key(&path) {
                let help = "restore the file, or copy it from a new `vsm import` of the server";
                let targets = Targets::read(&path).map_err(|reason| {
                    mistake(format!("cannot read the pinned tools in `{}`: {reason}", path.display()))
                        .help(help)
                })?;
                self.pins.insert(path.clone(), targets);
            }
            if let Some(target) = self.pins.get(&path).and_then(|targets| targets.find(declared.name)) {
                return Ok(target);
            }
        }
        Ok(Target::Tool(pinned::bare_name(declared.name).to_owned()))
    }

    /// The pinned definition of `tool`, if the query or effect was imported for it.
    fn pin(&mut self, config: &Config, declared: &Declaration, tool: &str) -> Result<Option<Tool>, Mistake> {
        // This reads the files that are needed.
        self.target(config, declared)?;
        let paths = pinned::paths(declared.machine, declared.span, config.folder());
        let pin = paths.iter().find_map(|path| self.pins.get(path)?.definition(declared.name));
        Ok(pin.filter(|pin| pin.name == tool))
    }

    pub fn connect(
        &mut self,
        config: &Config,
        stanza: &HostStanza,
        declared: &Declaration,
    ) -> Result<Binding, Mistake> {
        let limits = Limits { timeout: stanza.policy.timeout, max_answer_bytes: stanza.max_answer_bytes };
        let mut policy = stanza.policy;
        let host: Box<dyn Host> = match &stanza.kind {
            Kind::Command(command, statuses) => Box::new(CommandHost {
                program: program(command, config, &self.credentials)?,
                statuses: statuses.clone(),
                limits,
            }),
            Kind::Http { address, method, statuses } => {
                self.http(address, method.as_ref(), statuses, declared, limits)?
            }
            Kind::Sql { statements, database, must_change_rows } => {
                self.sql(config, statements, database, *must_change_rows, declared, limits)?
            }
            Kind::Mcp { server, tool, rejected } => {
                let target = match tool {
                    Some(tool) => Target::Tool(tool.expand()?),
                    None => self.target(config, declared)?,
                };
                // A server computes in floating point, and the type of its output was only made from a schema.
                policy.read_options.round |= matches!(target, Target::TypedOutput(_));
                let server = self.server(config, server)?;
                if let Target::Tool(tool) | Target::TypedOutput(tool) = &target
                    && let Some(definition) = self.pin(config, declared, tool)?
                {
                    server.pins.add(definition, &config.secrets);
                }
                Box::new(McpHost {
                    server,
                    target,
                    machine: self.machine_for_mcp(declared)?,
                    rejected: rejected.clone(),
                    limits,
                })
            }
            Kind::File { path, keys } => self.file(config, path, keys.as_deref(), declared, limits)?,
        };
        let error_prefix = stanza.error_prefix.as_ref().map(prefix).transpose()?;
        let absent_prefix = stanza.absent_prefix.as_ref().map(prefix).transpose()?;
        Ok(Binding { host: Ok(host), policy, error_prefix, absent_prefix })
    }

    pub fn server(&mut self, config: &Config, name: &Text) -> Result<Arc<Server>, Mistake> {
        shared(&mut self.servers, &name.written, || {
            let stanza = ServerStanza::named(name, &config.servers)?;
            let transport = match &stanza.kind {
                ServerKind::Command(command) => {
                    Transport::Stdio(program(command, config, &self.credentials)?)
                }
                ServerKind::Url(address) => remote_server(address, &self.credentials)?,
            };
            Ok(Arc::new(Server::new(
                &name.written,
                transport,
                (stanza.sessions, stanza.options),
                self.credentials.clone(),
            )))
        })
    }

    #[cfg(feature = "http")]
    fn http(
        &mut self,
        address: &Address,
        method: Option<&Text>,
        statuses: &Statuses,
        declared: &Declaration,
        limits: Limits,
    ) -> Connected {
        use reqwest::Method;

        let url = UrlTemplate::new(template(&address.url, declared)?)
            .map_err(|reason| address.url.mistake(reason))?;
        let method = method.map_or(Ok(Method::POST), |text| {
            let (known, name) =
                (["GET", "POST", "PUT", "PATCH", "DELETE"], text.expand()?.to_ascii_uppercase());
            let method = name.parse().ok().filter(|_| known.contains(&name.as_str()));
            method.ok_or_else(|| text.mistake("unknown method").suggest(&name, &known, "methods"))
        })?;
        // A kept connection that the other end has just closed would leave an effect in doubt for nothing.
        let endpoint = endpoint(address, url.origin(), !declared.is_effect, limits.timeout)?;
        let retry_after =
            Arc::clone(self.pauses.entry(url.origin().origin().ascii_serialization()).or_default());
        let per_caller = per_caller(&address.per_caller, &self.credentials)?;
        Ok(Box::new(HttpHost {
            endpoint,
            per_caller,
            url,
            method,
            statuses: statuses.clone(),
            retry_after,
            limits,
        }))
    }

    #[cfg(not(feature = "http"))]
    fn http(
        &mut self,
        address: &Address,
        _: Option<&Text>,
        _: &Statuses,
        _: &Declaration,
        _: Limits,
    ) -> Connected {
        Err(without_http(address))
    }

    fn file(
        &mut self,
        config: &Config,
        path: &Text,
        keys: Option<&[Text]>,
        declared: &Declaration,
        limits: Limits,
    ) -> Connected {
        if declared.is_effect {
            let mistake = path.mistake(format!("a file cannot perform the effect `{}`", declared.name));
            return Err(mistake.help("bind it with `command`, `http`, `sql` or `mcp`"));
        }
        let keys = match keys {
            Some(keys) => keys.iter().map(|key| template(key, declared)).collect::<Result<_, _>>()?,
            None => declared.parameters.iter().map(|field| Template::argument(&field.json_name)).collect(),
        };
        let file = shared(&mut self.files, &path.written, || {
            let file = JsonFile::open(&path.written, config.folder().join(path.expand()?));
            file.map(Arc::new).map_err(|cause| match cause.quote {
                Some(quote) => path.mistake(cause.summary).help(quote),
                None => path.mistake(cause.summary),
            })
        })?;
        Ok(Box::new(FileHost { file, keys, limits }))
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    fn sql(
        &mut self,
        config: &Config,
        statements: &[Text],
        url: &Text,
        must_change_rows: bool,
        declared: &Declaration,
        limits: Limits,
    ) -> Connected {
        let database = shared(&mut self.databases, &url.written, || {
            Database::new(&url.expand()?, config.folder()).map_err(|reason| url.mistake(reason))
        })?;
        let statements = statements.iter().map(|text| {
            let statement = Statement::parse(&text.expand()?, database.dialect())
                .map_err(|error| text.mistake(error.to_string()).help(error.advice()))?;
            statement.parameters.iter().try_for_each(|parameter| check(parameter, text, declared))?;
            Ok(statement)
        });
        let statements = statements.collect::<Result<_, _>>()?;
        Ok(Box::new(SqlHost { database, statements, must_change_rows, limits }))
    }

    #[cfg(not(any(feature = "sqlite", feature = "postgres")))]
    fn sql(&mut self, _: &Config, _: &[Text], url: &Text, _: bool, _: &Declaration, _: Limits) -> Connected {
        Err(url.mistake("this build of vsm has neither the `sqlite` nor the `postgres` feature"))
    }
}

fn shared<T: Clone>(
    made: &mut HashMap<String, T>,
    name: &str,
    make: impl FnOnce() -> Result<T, Mistake>,
) -> Result<T, Mistake> {
    let value = made.get(name).cloned().map_or_else(make, Ok)?;
    made.insert(name.to_owned(), value.clone());
    Ok(value)
}

fn per_caller(written: &PerCaller, credentials: &Credentials) -> Result<CallerValues, Mistake> {
    written.expand().inspect(|values| values.add_to(credentials))
}

pub(super) fn program(
    command: &CommandLine,
    config: &Config,
    credentials: &Credentials,
) -> Result<Program, Mistake> {
    let arguments = command.arguments.iter().map(Text::expand).collect::<Result<_, _>>()?;
    let environment =
        command.environment.iter().map(|(name, value)| Ok((name.written.clone(), value.expand()?)));
    let environment = environment.collect::<Result<_, _>>()?;
    let name = &command.program.written;
    let folder = command.folder.as_ref().map_or(Ok(config.folder().to_owned()), |text| {
        let folder = config.folder().join(text.expand()?);
        if folder.is_dir() { Ok(folder) } else { Err(text.mistake("there is no such folder")) }
    })?;
    let mut program = Program::find(name, &command.program.expand()?, arguments, environment, &folder)
        .map_err(|missing| command.program.mistake(missing.to_string()).help(missing.advice()))?;
    program.per_caller = per_caller(&command.per_caller, credentials)?;
    Ok(program)
}

fn prefix(text: &Text) -> Result<String, Mistake> {
    let prefix = text.expand()?;
    if prefix.is_empty() { Err(text.mistake("an empty prefix would fit every answer")) } else { Ok(prefix) }
}

#[cfg(feature = "http")]
fn remote_server(address: &Address, credentials: &Credentials) -> Result<Transport, Mistake> {
    let url = crate::http::parse_url(&address.url.expand()?).map_err(|reason| address.url.mistake(reason))?;
    let endpoint = endpoint(address, &url, true, crate::Policy::default().timeout)?;
    Ok(Transport::Http(crate::mcp::Remote::new(endpoint, url, per_caller(&address.per_caller, credentials)?)))
}

#[cfg(not(feature = "http"))]
fn remote_server(address: &Address, _: &Credentials) -> Result<Transport, Mistake> {
    Err(without_http(address))
}

#[cfg(not(feature = "http"))]
pub(super) fn without_http(address: &Address) -> Mistake {
    address.url.mistake("this build of vsm lacks the `http` feature")
}

#[cfg(feature = "http")]
pub(super) fn endpoint(
    address: &Address,
    url: &reqwest::Url,
    keeps_connections: bool,
    timeout: std::time::Duration,
) -> Result<Endpoint, Mistake> {
    use reqwest::header::{HeaderName, HeaderValue};

    let header = |name: &Text| {
        HeaderName::try_from(&name.written).map_err(|_| name.mistake("this cannot name a header"))
    };
    address.per_caller.values.iter().try_for_each(|(name, _)| header(name).map(drop))?;
    let headers = address.headers.iter().map(|(name, value)| {
        let header = header(name)?;
        let mut value = HeaderValue::try_from(value.expand()?.trim())
            .map_err(|_| value.mistake("a header cannot hold a line break or other control character"))?;
        value.set_sensitive(true);
        Ok((header, value))
    });
    Endpoint::new(url, headers.collect::<Result<_, _>>()?, keeps_connections, timeout)
        .map_err(|reason| address.url.mistake(reason))
}

fn template(text: &Text, declared: &Declaration) -> Result<Template, Mistake> {
    let template = Template::parse(&text.expand()?).ok_or_else(|| {
        text.mistake("a brace has no partner")
            .help("write `{name}` for an argument, `{{` or `}}` for a brace")
    })?;
    template.placeholders().try_for_each(|placeholder| check(placeholder, text, declared))?;
    Ok(template)
}

/// Makes sure that `placeholder` names a parameter, or a field within one.
fn check(placeholder: &Placeholder, text: &Text, declared: &Declaration) -> Result<(), Mistake> {
    let Placeholder::Argument(path) = placeholder else { return Ok(()) };
    let mut fields = declared.parameters.clone();
    let (mut owner, mut noun) = (declared.name, "parameter");
    for name in path {
        let field = fields.iter().copied().find(|field| field.json_name == *name).ok_or_else(|| {
            let known: Vec<_> = fields.iter().map(|field| field.json_name.as_str()).collect();
            let mistake = text.mistake(format!("`{owner}` has no {noun} `{name}`"));
            mistake.suggest(name, &known, &format!("{noun}s"))
        })?;
        fields = match crate::required(&field.ty) {
            Type::Struct(inner) => inner.fields.iter().collect(),
            // Which members these have is known only from a value.
            Type::Json | Type::Map { .. } | Type::Enum(_) => return Ok(()),
            _ => Vec::new(),
        };
        (owner, noun) = (name, "field");
    }
    Ok(())
}
