//! `vsm answer`: answer what `vsm pending` lists.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use async_trait::async_trait;
use vsm_core::Json;
use vsm_core::form::Choice;
use vsm_core::script::DEFAULT_CALLER;
use vsm_core::show::{alternatives, visible};
use vsm_engine::driver::{
    Answer, AnswerInterview, CallInterview, Channel, Kind, Pending, PromptOptions, Question, conduct,
};
use vsm_engine::engine::{Caller, Engine, NoAnswer, Report, Request, Via};

use super::Failure;
use super::logging::LogFlags;
use super::stored::{Overrides, StoreFlag, exit_code, print_report, read_arguments};
use super::terminal::{Terminal, prompts, show_message};

/// Answer a waiting question, or take a waiting step; in the terminal, unless flags give the answer
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vsm answer ID\n  vsm answer ID --yes\n  \
                        vsm answer ID --role manager --caller mia\n  \
                        vsm answer INSTANCE --call sign_off --args '{\"agree\": true}'")]
pub struct Arguments {
    /// A question's id or an instance, from `vsm pending`
    id: String,
    /// The transition, where several are waiting
    #[arg(long, value_name = "NAME")]
    call: Option<String>,
    /// The form's answers, as an object; `-` reads them from standard input, which suits secrets
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// Agree to the confirmation
    #[arg(long, short)]
    yes: bool,
    /// Decline
    #[arg(long, conflicts_with_all = ["yes", "args"])]
    no: bool,
    /// Why, for the history
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
    /// The role to act in [default: the transition's first]
    #[arg(long)]
    role: Option<String>,
    /// Who answers, for the journal. A waiting call keeps its own caller, who cannot answer a `confirm by`
    #[arg(long, value_name = "NAME", default_value = DEFAULT_CALLER)]
    caller: String,
    #[command(flatten)]
    store: StoreFlag,
    /// Other bindings than those that the instance was served with
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    log: LogFlags,
}

/// Answers from the command line, and in the terminal what that leaves open.
struct Flags {
    arguments: Option<Json>,
    /// It is used once, so a confirmation that has changed meanwhile is not agreed to unseen.
    is_agreed: bool,
    is_declined: bool,
    terminal: Option<Terminal>,
    /// Why the flags were no answer. The question then stays open.
    failure: Option<Failure>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.log.install();
    let given = arguments.args.as_deref().map(read_arguments).transpose()?;
    let has_answers = given.is_some() || arguments.yes || arguments.no;
    let terminal = (io::stdin().is_terminal() || !has_answers).then(Terminal::default);
    let mut flags = Flags {
        arguments: given,
        is_agreed: arguments.yes,
        is_declined: arguments.no,
        terminal,
        failure: None,
    };
    let person = Caller::operator(&arguments.caller, arguments.role.clone());
    let overrides = Overrides { config: arguments.config.clone(), ..Overrides::default() };
    arguments.store.operate_with(overrides, async |engine| {
        let pending = arguments.pick(engine.pending_on(&person, &arguments.id).await?, has_answers)?;
        flags.check_against(&pending)?;
        if pending.is_approval() {
            introduce(&pending, &person)?;
        }
        let report = answer(engine, &person, &pending, arguments.reason.clone(), &mut flags).await?;
        if flags.failure.is_some() && arguments.yes && !flags.is_agreed {
            let open = engine.pending(&person).await?;
            let is_renewed = |it: &&Pending| {
                it.id != pending.id
                    && (&it.instance, &it.call, &it.arguments)
                        == (&pending.instance, &pending.call, &pending.arguments)
            };
            if let Some(renewed) = open.iter().find(is_renewed) {
                return Err(Failure::new(
                    "the question has changed since it was listed, so nothing was done",
                )
                .help(format!("to agree to it as it now stands, run `vsm answer {} --yes`", renewed.id)));
            }
        }
        flags.failure.map_or(Ok(()), Err)?;
        let is_answered = report.is_ok()
            || matches!(report.person(), Some(NoAnswer::Declined | NoAnswer::AwaitingApproval));
        print_report(report);
        Ok(exit_code(is_answered))
    })
}

/// Shows the call that is to be approved, unless `person` made it.
fn introduce(pending: &Pending, person: &Caller) -> Result<(), Failure> {
    let Pending { id, call, arguments, .. } = pending;
    let (owner, role) = (visible(&pending.owner), pending.by.join(", "));
    if pending.owner == person.name {
        return Err(Failure::new(format!("`{owner}` made this call, and so cannot answer for `{role}`"))
            .help(format!(
                "someone else can, under their own name: `vsm answer {id} --role {role} --caller NAME`"
            )));
    }
    show_message(&format!("{owner} calls `{call}` with {arguments}"));
    Ok(())
}

async fn answer(
    engine: &Arc<Engine>,
    person: &Caller,
    pending: &Pending,
    reason: Option<String>,
    channel: &mut Flags,
) -> Result<Report, Failure> {
    let options = PromptOptions { takes_secrets: true, via: Some(Via::Command), ..PromptOptions::default() };
    if pending.is_question() {
        let options = PromptOptions { reason, ..options };
        return Ok(conduct(&mut AnswerInterview::new(engine, person, &pending.id, options), channel).await?);
    }
    let request = Request {
        revision: pending.revision,
        reason,
        asks_arguments: true,
        ..Request::on(person.clone(), &pending.id, &pending.call)
    };
    Ok(conduct(&mut CallInterview::new(engine, request, options), channel).await?)
}

impl Arguments {
    /// A step is never taken merely for being the only one: it is named, agreed to, or chosen.
    fn pick(&self, mut all: Vec<Pending>, has_answers: bool) -> Result<Pending, Failure> {
        let id = visible(&self.id);
        let calls = alternatives(all.iter().map(|it| format!("`{}`", it.call)));
        if all.is_empty() {
            return Err(Failure::new(format!("nothing is waiting under `{id}`")).help(
                "it may have been answered, or have changed or expired; `vsm pending` lists what is open",
            ));
        }
        match &self.call {
            Some(call) => all.retain(|it| it.call == *call),
            None if all.iter().any(Pending::is_question) => all.retain(Pending::is_question),
            None => {}
        }
        let key = |it: &Pending| if it.is_question() { it.id.clone() } else { it.call.clone() };
        let is_meant = |only: &Pending| only.is_question() || has_answers || self.call.is_some();
        let position = match &all[..] {
            [only] if is_meant(only) => Some(0),
            [first, ..] if !has_answers => {
                show_message(&format!(
                    "{} is in {}.",
                    first.machine,
                    first.state.as_deref().unwrap_or_default()
                ));
                let choices: Vec<_> = all.iter().map(|it| Choice::new(key(it).into(), &it.prompt)).collect();
                prompts::one("Your step", &choices, None)
                    .and_then(|chosen| all.iter().position(|it| key(it) == chosen))
            }
            _ => None,
        };
        position.map(|position| all.swap_remove(position)).ok_or_else(|| {
            Failure::new(format!("no waiting step of `{id}` was chosen")).help(
                match all.iter().filter(|it| it.is_question()).count() {
                    0 | 1 => format!("pass `--call` with {calls}"),
                    _ => "several questions are waiting; name one by its id, from `vsm pending`".to_owned(),
                },
            )
        })
    }
}

impl Flags {
    fn check_against(&self, pending: &Pending) -> Result<(), Failure> {
        if self.is_declined && !pending.is_question() {
            return Err(Failure::new(format!(
                "nobody has asked for `{}`, so there is nothing to decline",
                pending.call
            ))
            .help("leave it untaken, or take another step with `--call`"));
        }
        let Some(given) = &self.arguments else { return Ok(()) };
        let Json::Object(members) = given else {
            return Err(Failure::new("`--args` is not an object")
                .help(r#"name each answer, as in '{"agree": true}'"#));
        };
        let is_known = |name: &str| pending.parameters.iter().any(|it| Some(&**it) == name.split('.').next());
        match members.iter().find(|(name, _)| !is_known(name)) {
            None => Ok(()),
            Some((name, _)) => {
                Err(Failure::new(format!("`{}` does not ask for `{}`", pending.call, visible(name))).help(
                    match alternatives(pending.parameters.iter().map(|name| format!("`{name}`"))) {
                        known if known.is_empty() => {
                            "leave out `--args`; `--yes` agrees to a confirmation".to_owned()
                        }
                        known => format!("expected {known}"),
                    },
                ))
            }
        }
    }
}

#[async_trait]
impl Channel for Flags {
    async fn ask(&mut self, question: &Question) -> Answer {
        let form = &question.form;
        match (&question.kind, &self.arguments) {
            _ if self.is_declined => Answer::Decline,
            (Kind::Affirm, _) if self.is_agreed => {
                self.is_agreed = false;
                show_message(&format!("{} Yes.", form.message));
                Answer::yes()
            }
            (Kind::Survey, Some(_)) if form.problems().is_some() => {
                let failure = Failure::new(visible(&form.problems().unwrap_or_default()));
                self.failure = Some(failure.help("nothing has changed; answer again with other `--args`"));
                Answer::Cancel
            }
            (Kind::Survey, Some(given)) => {
                // What is left out is `null`, so that the driver does not take it for a client's empty form.
                let is_given =
                    |name: &str| given.get(name).or(name.split('.').next().and_then(|it| given.get(it)));
                let absent = form.fields.iter().filter(|field| is_given(&field.name).is_none());
                let absent = absent.map(|field| (field.name.clone(), Json::Null));
                Answer::Accept(Json::object(given.members().iter().cloned().chain(absent)))
            }
            (kind, _) => match &mut self.terminal {
                Some(terminal) => terminal.ask(question).await,
                None => {
                    show_message(&form.message);
                    let flag = if *kind == Kind::Affirm { "--yes" } else { "--args" };
                    let failure = Failure::new("there is no terminal to ask on, so nothing has changed");
                    self.failure = Some(failure.help(format!("pass `{flag}`")));
                    Answer::Cancel
                }
            },
        }
    }
}
