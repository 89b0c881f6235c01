//! `vsm explain`.

use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use vsm_dsl::Code;

use super::Failure;
use super::output::{self, BAD, GOOD, STRONG};

/// Say what an error or a warning means, and how to mend it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm explain refusal_after_run")]
pub struct Arguments {
    /// The word in brackets after `error` or `warning` [default: list them all].
    #[arg(value_parser = PossibleValuesParser::new(Code::ALL.iter().map(|code| code.as_str())))]
    #[arg(hide_possible_values = true)]
    code: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let heading = |code: Code| format!("{}[{}]", code.severity().as_str(), code.as_str());
    let Some(code) = arguments.code.as_deref().and_then(Code::from_name) else {
        output::print(Code::ALL.iter().map(|&code| heading(code) + "\n").collect::<String>());
        return Ok(ExitCode::SUCCESS);
    };
    let (meaning, example) = code.explanation();
    let mut text = format!("{STRONG}{}{STRONG:#}\n\n{meaning}\n", heading(code));
    if !example.is_empty() {
        text += "\nAn example, with its cure:\n\n";
    }
    for line in example.lines() {
        let style = match line.chars().next() {
            Some('-') => BAD,
            Some('+') => GOOD,
            _ => Default::default(),
        };
        text += &format!("  {style}{line}{style:#}\n");
    }
    if code.can_be_allowed() {
        text += &format!("\nWhere it is intended, `#[allow({})]` silences it.\n", code.as_str());
    }
    output::print(text);
    Ok(ExitCode::SUCCESS)
}
