//! What `vsm serve` says once it is ready, with the lines for a client's settings.

use std::io::{IsTerminal, stderr};
use std::path::{self, Path};

use vsm_core::Json;
use vsm_core::time::format_time;
use vsm_engine::engine::Engine;
use vsm_engine::store::StoreAddress;

use super::Arguments;
use super::web::Web;
use crate::cli::output;

/// `instance` is the only one, if a gate has just one.
pub fn announce(
    arguments: &Arguments,
    engine: &Engine,
    (tools, instance): (usize, Option<&str>),
    address: &StoreAddress,
    web: Option<&Web>,
) {
    let names: Vec<_> = engine.machines().map(|machine| machine.name.as_str()).collect();
    let (machines, site) = (names.join(", "), web.filter(|web| web.has_mcp).map(|web| &web.site));
    if let Some(site) = site {
        output::print_exactly(format_args!("{}\n", site.local_mcp_url()));
    }
    let url = site.map(|site| site.mcp_url());
    for rollout in engine.rollouts().filter(|rollout| rollout.is_news()) {
        match arguments.log.is_json() {
            true => tracing::warn!(rollout.machine, rollout.moved, rollout.left, "{rollout}"),
            false => output::eprint(format_args!("{rollout}.\n")),
        }
    }
    if arguments.report_only {
        warn_of_report_only(arguments, address);
    }
    let sign_in = web.map(|web| web.invite(engine, matches!(address, StoreAddress::Memory)));
    if arguments.log.is_json() {
        let inbox = web.map(|web| web.site.inbox_url());
        return tracing::info!(machines, tools, instance, url, inbox, sign_in, store = %address, "serving");
    }
    if let Some(line) = sign_in {
        output::eprint(format_args!("{line}\n"));
    }
    let (place, settings) = match (&url, site) {
        (Some(url), Some(site)) => {
            let header =
                if site.has_auth() { ",\n  \"headers\": {\"Authorization\": \"Bearer TOKEN\"}" } else { "" };
            let whole = match site.secret_segment() {
                segment if segment.is_empty() || stderr().is_terminal() => format!("{url}{segment}"),
                // Standard error may be a log, which other people read.
                _ => "THE FIRST LINE OF STANDARD OUTPUT".to_owned(),
            };
            (format!("at {url}"), format!("\"type\": \"http\",\n  \"url\": {}{header}", Json::from(whole)))
        }
        _ => {
            let program =
                std::env::current_exe().map_or_else(|_| "vsm".to_owned(), |program| absolute(&program));
            let words: Vec<_> =
                arguments.words().into_iter().map(|word| Json::from(word).to_string()).collect();
            let settings =
                format!("\"command\": {},\n  \"args\": [{}]", Json::from(program), words.join(", "));
            ("on standard input and output".to_owned(), settings)
        }
    };
    let name = Json::from(if let [only] = names[..] { only.to_lowercase() } else { "vsm".to_owned() });
    let instances = instance.map_or_else(|| "instances".to_owned(), |id| format!("the instance {id}"));
    let tools = output::counted(tools, "tool", "tools");
    output::eprint(format_args!(
        "Serving {machines} {place}: {tools}, with {instances} in {address}\n\
         For an MCP client's settings:\n\
         {{\"mcpServers\": {{{name}: {{\n  {settings}\n}}}}}}\n"
    ));
}

fn warn_of_report_only(arguments: &Arguments, address: &StoreAddress) {
    let warning = "REPORT ONLY: NO RULE IS ENFORCED. Every call is passed on, and nobody is asked.";
    let advice = match address {
        StoreAddress::Memory => {
            "The store is in memory, so only this log tells what the rules would have done."
        }
        _ => "`vsm report` sums up what the rules would have done.",
    };
    match arguments.log.is_json() {
        true => tracing::warn!(report_only = true, "{warning} {advice}"),
        false => output::eprint(format_args!("warning: {warning}\n{advice}\n")),
    }
}

impl Arguments {
    /// The same command, fit to be run from any folder.
    fn words(&self) -> Vec<String> {
        let store = self.store.store.as_ref().map(|address| match address {
            StoreAddress::Sqlite(path) => format!("sqlite:{}", absolute(path)),
            other => other.without_password(),
        });
        let config = self.config.as_deref().map(absolute);
        let clock = self.clock.map(|time| format_time(time.into()));
        let mut words = vec!["serve".to_owned()];
        words.extend(self.paths.iter().map(|path| absolute(path)));
        let answer_within = self.answer_within.map(|time| time.as_secs_f64().to_string());
        let flags = [
            ("--store", store),
            ("--config", config),
            ("--clock", clock),
            ("--instance", self.instance.clone()),
            ("--project", self.project.clone()),
            ("--inbox", self.inbox.clone()),
            ("--style", self.style.clone()),
            ("--answer-within", answer_within),
        ];
        for (flag, value) in flags {
            words.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        words.extend(self.gate.then(|| "--gate".to_owned()));
        words.extend(self.report_only.then(|| "--report-only".to_owned()));
        words.extend(self.keep_old_versions.then(|| "--keep-old-versions".to_owned()));
        words.extend(self.allow_unproved.then(|| "--allow-unproved".to_owned()));
        words.extend(self.no_elicitation.then(|| "--no-elicitation".to_owned()));
        words.extend(self.no_url_secret.then(|| "--no-url-secret".to_owned()));
        words
    }
}

fn absolute(path: &Path) -> String {
    path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}
