//! The `[host.NAME]` and `[mcp.NAME]` stanzas, as written.

use std::ops::RangeInclusive;
use std::time::Duration;

use regex::Regex;
use toml::de::DeValue;
use vsm_core::time::{parse_duration, parse_offset};

use super::callers::PerCaller;
use super::environment::Text;
use super::mistake::{Mistake, Mistakes};
use super::table::{Table, Value, expected, flag, integer, list, named_texts, text};
use crate::mcp::{ServerOptions, SessionSettings};
use crate::{Policy, Rejections, Statuses, closest};

const DEFAULT_MAX_ANSWER_BYTES: u32 = 4 << 20;
const MAX_ANSWER_BYTES: u32 = 256 << 20;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const EXIT_STATUSES: RangeInclusive<i32> = 1..=255;
const HTTP_STATUSES: RangeInclusive<i32> = 200..=599;
/// `EX_DATAERR`, which neither a crash nor a shell gives by accident.
const DEFAULT_REJECTING_EXIT: i32 = 65;
/// After a 408, 409 or 499, the request or an earlier copy may still be at work. The others mean "not sent".
const CLIENT_ERRORS_THAT_DO_NOT_REJECT: [i32; 7] = [401, 407, 408, 409, 413, 429, 499];

#[derive(Debug)]
pub(super) struct HostStanza {
    /// `name`, `Machine.name`, `library::*`, `Machine.*` or `*`.
    pub name: Text,
    pub kind: Kind,
    pub policy: Policy,
    pub max_answer_bytes: usize,
    pub error_prefix: Option<Text>,
    pub absent_prefix: Option<Text>,
}

#[derive(Debug)]
pub(super) enum Kind {
    Command(CommandLine, Statuses),
    Http { address: Address, method: Option<Text>, statuses: Statuses },
    Sql { statements: Vec<Text>, database: Text, must_change_rows: bool },
    Mcp { server: Text, tool: Option<Text>, rejected: Rejections },
    File { path: Text, keys: Option<Vec<Text>> },
}

/// A session costs a process on this computer, but little on a remote server.
const DEFAULT_MAX_PROCESSES: u32 = 32;
const DEFAULT_MAX_REMOTE_SESSIONS: u32 = 256;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Debug)]
pub(super) struct ServerStanza {
    pub name: Text,
    pub kind: ServerKind,
    pub sessions: SessionSettings,
    pub options: ServerOptions,
}

#[derive(Debug)]
pub(super) enum ServerKind {
    Command(CommandLine),
    Url(Address),
}

#[derive(Debug)]
pub(super) struct CommandLine {
    pub program: Text,
    pub arguments: Vec<Text>,
    pub environment: Vec<(Text, Text)>,
    pub per_caller: PerCaller,
    pub folder: Option<Text>,
}

#[derive(Debug)]
#[cfg_attr(not(feature = "http"), expect(dead_code, reason = "every build checks the whole file"))]
pub(super) struct Address {
    pub url: Text,
    pub headers: Vec<(Text, Text)>,
    pub per_caller: PerCaller,
}

impl HostStanza {
    pub fn read(mut table: Table) -> Option<Self> {
        let kind = match kind_of(&table, "host", &["command", "http", "sql", "mcp", "file"])? {
            "command" => {
                let command = CommandLine::read(&mut table);
                let statuses = read_statuses(&mut table, &EXIT_STATUSES, [DEFAULT_REJECTING_EXIT]);
                command.map(|command| Kind::Command(command, statuses))
            }
            "http" => {
                let (address, method) = (Address::read(&mut table, "http"), table.get("method", text));
                let rejected = (400..500).filter(|status| !CLIENT_ERRORS_THAT_DO_NOT_REJECT.contains(status));
                let statuses = read_statuses(&mut table, &HTTP_STATUSES, rejected);
                address.map(|address| Kind::Http { address, method, statuses })
            }
            "sql" => read_sql(&mut table),
            "mcp" => {
                let tool = table.get("tool", text);
                let rejected = table.get("rejected", |value| rejections(value, &(i32::MIN..=i32::MAX)));
                table.get("mcp", text).map(|server| Kind::Mcp {
                    server,
                    tool,
                    rejected: rejected.unwrap_or_default(),
                })
            }
            _ => {
                let keys = table.get("keys", |keys| list(keys, text));
                table.get("file", text).map(|path| Kind::File { path, keys })
            }
        };
        let policy = read_policy(&mut table);
        let max_answer_bytes = table.get("max_answer_bytes", |value| integer(value, 1..=MAX_ANSWER_BYTES));
        let max_answer_bytes = max_answer_bytes.unwrap_or(DEFAULT_MAX_ANSWER_BYTES) as usize;
        let error_prefix = table.get("error_prefix", text);
        let absent_prefix = table.get("absent_prefix", text);
        let name = table.name.clone();
        table.finish();
        Some(Self { name, kind: kind?, policy, max_answer_bytes, error_prefix, absent_prefix })
    }

    pub fn check_server(&self, servers: &[ServerStanza], mistakes: &Mistakes) {
        if let Kind::Mcp { server, .. } = &self.kind {
            mistakes.note(ServerStanza::named(server, servers));
        }
    }
}

impl ServerStanza {
    pub fn read(mut table: Table) -> Option<Self> {
        let kind = match kind_of(&table, "mcp", &["command", "url"])? {
            "command" => CommandLine::read(&mut table).map(ServerKind::Command),
            _ => Address::read(&mut table, "url").map(ServerKind::Url),
        };
        let is_remote = matches!(kind, Some(ServerKind::Url(_)));
        let default_max = if is_remote { DEFAULT_MAX_REMOTE_SESSIONS } else { DEFAULT_MAX_PROCESSES };
        let max_sessions = table.get("max_sessions", |value| integer(value, 1..=100_000));
        let sessions = SessionSettings {
            is_shared: table.get("shared", flag).unwrap_or(false),
            max_sessions: max_sessions.unwrap_or(default_max) as usize,
            idle_timeout: table.get("idle_timeout", timeout).unwrap_or(DEFAULT_IDLE_TIMEOUT),
        };
        let options = ServerOptions {
            passes_roots: table.get("roots", flag),
            sends_caller: table.get("send_caller", flag).unwrap_or(false),
        };
        if sessions.is_shared {
            let per_caller = match &kind {
                Some(ServerKind::Command(command)) => command.per_caller.values.first(),
                Some(ServerKind::Url(address)) => address.per_caller.values.first(),
                None => None,
            };
            if let Some((_, value)) = per_caller {
                let help = "take out `shared`, or name the caller in each request with `send_caller = true`";
                table
                    .mistakes
                    .add(value.mistake("a `shared` session cannot differ from caller to caller").help(help));
            }
            if options.passes_roots == Some(true) {
                let mistake = table.name.mistake("a `shared` session cannot have each caller's roots");
                table.mistakes.add(mistake.help("take out `shared` or `roots`"));
            }
        }
        let name = table.name.clone();
        table.finish();
        Some(Self { name, kind: kind?, sessions, options })
    }

    pub fn named<'s>(wanted: &Text, servers: &'s [Self]) -> Result<&'s Self, Mistake> {
        let name = &wanted.written;
        servers.iter().find(|server| server.name.written == *name).ok_or_else(|| {
            let help = match closest(name, servers.iter().map(|server| server.name.written.as_str())) {
                Some(similar) => format!("did you mean `{similar}`?"),
                None => {
                    format!("add it, with a `command` or a `url`:\n[mcp.{name}]\ncommand = [\"./server\"]")
                }
            };
            wanted.mistake(format!("there is no MCP server `{name}`")).help(help)
        })
    }
}

impl CommandLine {
    pub fn read(table: &mut Table) -> Option<Self> {
        let mut environment = table.get("env", named_texts).unwrap_or_default();
        let per_caller = PerCaller::read(table, "env", &mut environment);
        let folder = table.get("cwd", text);
        table.get("command", |value| {
            if let Some(line) = value.get_ref().as_str() {
                let help = if line.contains(['<', '>', '|', '&', ';', '\'', '"', '*']) {
                    format!("no shell reads the command, so ask for one: `{:?}`", ["sh", "-c", line])
                } else {
                    let words: Vec<_> = line.split_whitespace().collect();
                    format!("no shell reads the command, so give its words apart: `{words:?}`")
                };
                return Err(expected("an array", value).help(help));
            }
            let mut words = list(value, text)?.into_iter();
            let program = words.next().ok_or_else(|| Mistake::at(value.span(), "the command is empty"))?;
            Ok(Self { program, arguments: words.collect(), environment, per_caller, folder })
        })
    }
}

impl Address {
    pub fn read(table: &mut Table, key: &'static str) -> Option<Self> {
        let mut headers = table.get("headers", named_texts).unwrap_or_default();
        let per_caller = PerCaller::read(table, "headers", &mut headers);
        Some(Self { url: table.get(key, text)?, headers, per_caller })
    }
}

/// The one of `kinds` that the table has as a key.
pub(super) fn kind_of<'d>(table: &Table<'d>, section: &str, kinds: &[&str]) -> Option<&'d str> {
    let keys = table.keys();
    let mut given = keys.iter().filter(|(key, _, value)| kinds.contains(key) && !value.get_ref().is_table());
    let name = &table.name.written;
    let misspelt = keys.iter().find(|(key, ..)| closest(key, kinds.iter().copied()).is_some());
    let mistake = match (given.next(), given.next(), keys.first(), misspelt) {
        (Some((kind, ..)), None, ..) => return Some(kind),
        (Some((first, ..)), Some((second, span, _)), ..) => {
            Mistake::at(span.clone(), format!("`{name}` has both `{first}` and `{second}`")).help("keep one")
        }
        (_, _, Some((inner, span, _)), _) if keys.iter().all(|(.., value)| value.get_ref().is_table()) => {
            Mistake::at(span.clone(), "a name with a dot needs quotes")
                .help(format!("write `[{section}.\"{name}.{inner}\"]`"))
        }
        (.., Some((key, span, _))) => {
            Mistake::at(span.clone(), format!("unknown key `{key}`")).suggest(key, kinds, "kinds")
        }
        _ => (table.name.mistake(format!("nothing stands behind `{name}`")))
            .help(format!("add one of `{}`", kinds.join("`, `"))),
    };
    table.mistakes.add(mistake);
    None
}

fn read_statuses(
    table: &mut Table,
    allowed: &RangeInclusive<i32>,
    default_rejected: impl IntoIterator<Item = i32>,
) -> Statuses {
    let rejected = table.get("rejected", |value| rejections(value, allowed));
    let absent = table.get("absent", |value| list(value, |status| integer(status, allowed.clone())));
    Statuses {
        rejected: rejected.unwrap_or_else(|| Rejections::of_codes(default_rejected)),
        absent: absent.unwrap_or_default(),
    }
}

/// `"all"`, or a list of codes and patterns.
fn rejections(value: &Value, codes: &RangeInclusive<i32>) -> Result<Rejections, Mistake> {
    let mut rejected = Rejections::default();
    match value.get_ref() {
        DeValue::String(word) if word == "all" => rejected.is_all = true,
        DeValue::Array(items) => {
            for item in items {
                match item.get_ref() {
                    DeValue::String(_) => rejected.patterns.push(pattern(&text(item)?)?),
                    DeValue::Integer(_) => rejected.codes.push(integer(item, codes.clone())?),
                    _ => return Err(expected("a code or a pattern", item)),
                }
            }
        }
        _ => {
            let mistake = Mistake::at(value.span(), "expected `\"all\"` or an array of codes and patterns");
            return Err(mistake.help("a pattern goes in square brackets: `[\"^Not found\"]`"));
        }
    }
    Ok(rejected)
}

fn pattern(text: &Text) -> Result<Regex, Mistake> {
    let pattern = Regex::new(&text.written).map_err(|error| {
        // The lines before the last only draw the pattern again.
        let report = error.to_string();
        let reason = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        text.mistake(format!("this is not a regular expression: {reason}"))
    })?;
    let help = "if no error ever comes after the host has acted, write `rejected = \"all\"`";
    match text.written.as_str() {
        "all" => Err(text.mistake("in an array, `all` would be a pattern").help(help)),
        _ if pattern.is_match("") => Err(text.mistake("this pattern fits even an empty error").help(help)),
        _ => Ok(pattern),
    }
}

fn read_sql(table: &mut Table) -> Option<Kind> {
    let statements = table.get("sql", |value| match value.get_ref() {
        DeValue::Array(items) if !items.is_empty() => list(value, text),
        _ => Ok(vec![text(value)?]),
    });
    let must_change_rows = table.get("must_change_rows", flag).unwrap_or(false);
    if !table.keys().iter().any(|(key, ..)| *key == "database") {
        let mistake = table.name.mistake(format!("`{}` has `sql` but no `database`", table.name.written));
        table
            .mistakes
            .add(mistake.help("add `database = \"sqlite:shop.db\"` or `database = \"postgres://…\"`"));
    }
    let database = table.get("database", text)?;
    Some(Kind::Sql { statements: statements?, database, must_change_rows })
}

fn read_policy(table: &mut Table) -> Policy {
    let mut policy = Policy::default();
    policy.is_idempotent = table.get("idempotent", flag).unwrap_or(policy.is_idempotent);
    policy.counts_unknown_as_done = table.get("unknown", counts_as_done).unwrap_or(false);
    policy.timeout = table.get("timeout", timeout).unwrap_or(policy.timeout);
    policy.read_options.round = table.get("round", flag).unwrap_or(false);
    policy.read_options.assumed_offset = table.get("assume_offset", |value| {
        let offset = text(value)?;
        parse_offset(&offset.written)
            .ok_or_else(|| offset.mistake("expected an offset such as `-05:00` or `Z`"))
    });
    policy
}

fn counts_as_done(value: &Value) -> Result<bool, Mistake> {
    match value.get_ref().as_str() {
        Some("done") => Ok(true),
        Some("doubt") => Ok(false),
        _ => Err(Mistake::at(value.span(), "expected `\"doubt\"` or `\"done\"`")),
    }
}

/// A duration such as `"500ms"`, or a number of seconds.
pub(super) fn timeout(value: &Value) -> Result<Duration, Mistake> {
    let milliseconds = match value.get_ref() {
        DeValue::String(text) => parse_duration(text),
        DeValue::Integer(seconds) => parse_duration(&format!("{seconds}s")),
        DeValue::Float(seconds) => parse_duration(&format!("{seconds}s")),
        _ => None,
    };
    let duration = milliseconds.and_then(|count| u64::try_from(count).ok()).map(Duration::from_millis);
    duration.filter(|duration| !duration.is_zero() && *duration <= MAX_TIMEOUT).ok_or_else(|| {
        Mistake::at(value.span(), "expected a time-out from `\"1ms\"` to `\"24h\"`, such as `\"30s\"`")
    })
}
