//! z3 or cvc5, spoken to in SMT-LIB over a pipe.

use std::fmt;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use vsm_logic::smtlib::{self, Printer};
use vsm_logic::{Assignment, Formula, Terms};

use super::Answer;
use crate::budget::Budget;

const PREAMBLE: &str = "(set-option :print-success false)\n(set-option :produce-models true)\n\
                        (set-option :produce-unsat-assumptions true)\n(set-logic ALL)\n";
/// Echoed after each request, to mark the end of its reply.
const END_OF_REPLY: &str = "vsm-end-of-reply";
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// Another program's work cannot be counted, so waiting for it is charged instead.
const MICROSECONDS_PER_UNIT: u128 = 16;

/// A solver that is a separate program, found on the `PATH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    Z3,
    Cvc5,
}

#[derive(Debug, thiserror::Error)]
pub enum OutsideError {
    #[error("the solver `{0}` is not on the PATH")]
    Absent(Outside),
    #[error("could not start the solver `{0}`: {1}")]
    Unstartable(Outside, io::Error),
    #[error("the program `{0}` on the PATH does not answer in SMT-LIB")]
    Unresponsive(Outside),
}

pub(super) struct Session {
    program: Outside,
    /// `None` after an interruption. The next check starts it again.
    process: Option<Process>,
    /// Every declaration and assertion so far, and how much of that the process has been sent.
    script: String,
    sent: usize,
    printer: Printer,
    /// The Boolean constant that switches on each formula that has been assumed.
    switches: FxHashMap<Formula, String>,
    pub assignment: Assignment,
    pub core: Vec<Formula>,
}

impl Session {
    pub fn start(program: Outside) -> Result<Session, OutsideError> {
        let mut process = Process::spawn(program).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => OutsideError::Absent(program),
            _ => OutsideError::Unstartable(program, error),
        })?;
        let patience = Budget::unlimited().with_deadline(Instant::now() + START_TIMEOUT);
        if process.ask("(check-sat)", &patience).as_deref() != Some("sat") {
            return Err(OutsideError::Unresponsive(program));
        }
        Ok(Session::with_process(program, Some(process)))
    }

    fn with_process(program: Outside, process: Option<Process>) -> Session {
        Session {
            program,
            process,
            script: String::new(),
            sent: 0,
            printer: Printer::new(),
            switches: FxHashMap::default(),
            assignment: Assignment::new(),
            core: Vec::new(),
        }
    }

    pub fn reset(&mut self) {
        let process = self.process.take().filter(|process| process.send(format!("(reset)\n{PREAMBLE}")));
        *self = Session::with_process(self.program, process);
    }

    pub fn assert(&mut self, terms: &Terms, formula: Formula) {
        let expression = self.printer.define(terms, formula, &mut self.script);
        self.script += &format!("(assert {expression})\n");
    }

    pub fn check(&mut self, terms: &Terms, assumptions: &[Formula], budget: &Budget) -> Answer {
        self.core.clear();
        if budget.is_exhausted() {
            return Answer::Unknown;
        }
        self.converse(terms, assumptions, budget).unwrap_or_else(|| {
            (self.process, self.sent) = (None, 0);
            Answer::Unknown
        })
    }

    /// `None` if the process was interrupted, died or reported an error.
    fn converse(&mut self, terms: &Terms, assumptions: &[Formula], budget: &Budget) -> Option<Answer> {
        let switches: Vec<String> = assumptions.iter().map(|formula| self.switch(terms, *formula)).collect();
        if self.process.is_none() {
            self.process = Process::spawn(self.program).ok();
        }
        let process = self.process.as_mut()?;
        let command = match switches.as_slice() {
            [] => "(check-sat)".to_owned(),
            _ => format!("(check-sat-assuming ({}))", switches.join(" ")),
        };
        let unsent = &self.script[std::mem::replace(&mut self.sent, self.script.len())..];
        match process.ask(&format!("{unsent}{command}"), budget)?.as_str() {
            "sat" => {
                self.assignment = process.assignment(terms, &self.printer, budget)?;
                Some(Answer::Sat)
            }
            "unsat" if assumptions.is_empty() => Some(Answer::Unsat),
            "unsat" => {
                let reply = process.ask("(get-unsat-assumptions)", budget)?;
                let used: FxHashSet<&str> = words(&reply).collect();
                let core =
                    assumptions.iter().zip(&switches).filter(|(_, switch)| used.contains(switch.as_str()));
                self.core = core.map(|(assumption, _)| *assumption).collect();
                Some(Answer::Unsat)
            }
            "unknown" => Some(Answer::Unknown),
            _ => None,
        }
    }

    fn switch(&mut self, terms: &Terms, formula: Formula) -> String {
        let name = format!("$assume{}", self.switches.len());
        let declare = || {
            let expression = self.printer.define(terms, formula, &mut self.script);
            self.script += &format!("(declare-const {name} Bool)\n(assert (=> {name} {expression}))\n");
            name
        };
        self.switches.entry(formula).or_insert_with(declare).clone()
    }
}

/// A running solver. Threads do its reading and writing, so that a wait can always be given up.
struct Process {
    child: Child,
    requests: Sender<String>,
    lines: Receiver<String>,
}

impl Process {
    fn spawn(program: Outside) -> io::Result<Process> {
        let arguments: &[&str] = match program {
            Outside::Z3 => &["-in", "-smt2"],
            Outside::Cvc5 => &["--lang=smt2", "--incremental"],
        };
        let mut command = Command::new(program.to_string());
        let child = command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let ((requests, unwritten), (read, lines)) = (channel::<String>(), channel());
        let mut process = Process { child, requests, lines };
        let (Some(mut input), Some(output)) = (process.child.stdin.take(), process.child.stdout.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        thread::Builder::new()
            .spawn(move || unwritten.iter().try_for_each(|text| input.write_all(text.as_bytes())))?;
        thread::Builder::new().spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| read.send(line))
        })?;
        process.send(PREAMBLE.to_owned());
        Ok(process)
    }

    fn send(&self, text: String) -> bool {
        self.requests.send(text).is_ok()
    }

    fn ask(&mut self, request: &str, budget: &Budget) -> Option<String> {
        self.send(format!("{request}\n(echo \"{END_OF_REPLY}\")\n"));
        let mut reply = String::new();
        loop {
            let started = Instant::now();
            let line = self.lines.recv_timeout(POLL_INTERVAL);
            budget.spend(1 + (started.elapsed().as_micros() / MICROSECONDS_PER_UNIT) as u64);
            match line {
                Ok(line) if line.contains(END_OF_REPLY) => return Some(reply.trim().to_owned()),
                Ok(line) if line.starts_with("(error") => return None,
                Ok(line) => reply.extend([&line, "\n"]),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return None,
            }
            if budget.is_exhausted() {
                return None;
            }
        }
    }

    fn assignment(&mut self, terms: &Terms, printer: &Printer, budget: &Budget) -> Option<Assignment> {
        let mut assignment = Assignment::new();
        let symbols: Vec<String> =
            printer.variables().iter().map(|each| smtlib::symbol(terms, *each)).collect();
        if symbols.is_empty() {
            return Some(assignment);
        }
        let reply = self.ask(&format!("(get-value ({}))", symbols.join(" ")), budget)?;
        let mut words = words(&reply);
        for (variable, symbol) in printer.variables().iter().zip(&symbols) {
            words.next().filter(|word| word == symbol)?;
            let value = match words.next()? {
                "false" => 0,
                "true" => 1,
                "-" => format!("-{}", words.next()?).parse().ok()?,
                digits => digits.parse().ok()?,
            };
            assignment.set(*variable, value);
        }
        Some(assignment)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn words(reply: &str) -> impl Iterator<Item = &str> {
    reply
        .split(|character: char| character.is_whitespace() || "()|".contains(character))
        .filter(|word| !word.is_empty())
}

impl OutsideError {
    pub fn help(&self) -> String {
        let (Self::Absent(program) | Self::Unstartable(program, _) | Self::Unresponsive(program)) = self;
        let releases = match program {
            Outside::Z3 => "https://github.com/Z3Prover/z3/releases",
            Outside::Cvc5 => "https://github.com/cvc5/cvc5/releases",
        };
        format!(
            "install it with `apt install {program}` or from {releases}, or leave out `--solver` to use the built-in one"
        )
    }
}

impl fmt::Display for Outside {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Outside::Z3 => "z3",
            Outside::Cvc5 => "cvc5",
        })
    }
}
