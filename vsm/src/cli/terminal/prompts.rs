//! Single prompts: drawn with a cursor on a terminal, and read line by line from anything else.
//!
//! Each gives `None` once the person has left, by Escape, Ctrl-C or the end of the input.

use std::io::{self, IsTerminal};

use inquire::{MultiSelect, Password, Select, Text};
use vsm_core::form::Choice;
use vsm_core::show::visible;

use crate::cli::output;

fn is_interactive() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    io::stdin().is_terminal() && io::stderr().is_terminal() && !is_dumb
}

pub fn text(title: &str, hint: &str) -> Option<String> {
    if !is_interactive() {
        return line(&if hint.is_empty() { title.to_owned() } else { format!("{title} ({hint})") });
    }
    let (title, hint) = (labelled(title), visible(hint));
    Text { help_message: Some(hint.as_str()).filter(|it| !it.is_empty()), ..Text::new(&title) }.prompt().ok()
}

pub fn secret(title: &str) -> Option<String> {
    match io::stdin().is_terminal() {
        true => Password::new(&labelled(title)).without_confirmation().prompt().ok(),
        false => line(title),
    }
}

/// An empty line gives `default`, if there is one.
pub fn flag(title: &str, default: Option<bool>) -> Option<bool> {
    let letters = default.map_or("y/n", |is_yes| if is_yes { "Y/n" } else { "y/N" });
    loop {
        match (text(&format!("{title} [{letters}]"), "")?.trim().to_lowercase().as_str(), default) {
            ("y" | "yes" | "true", _) => return Some(true),
            ("n" | "no" | "false", _) => return Some(false),
            ("", Some(default)) => return Some(default),
            _ => output::eprint("Answer `y` or `n`.\n"),
        }
    }
}

/// The key of a choice, or whatever else was typed, which the driver will judge.
pub fn one(title: &str, choices: &[Choice], default: Option<usize>) -> Option<String> {
    if !is_interactive() {
        list(choices);
        let default = default.and_then(|index| choices.get(index)).filter(|it| !it.key.is_empty());
        let typed = text(title, &default.map(|it| format!("default {}", it.key)).unwrap_or_default())?;
        return Some(key_for(typed.trim(), choices));
    }
    let title = labelled(title);
    let prompt = Select::new(&title, titles(choices)).with_starting_cursor(default.unwrap_or(0));
    let picked = prompt.with_page_size(12).with_help_message("↑↓ to move, Enter to choose, Esc to leave");
    Some(choices.get(picked.raw_prompt().ok()?.index)?.key.clone())
}

pub fn many(title: &str, choices: &[Choice], defaults: &[usize]) -> Option<Vec<String>> {
    if !is_interactive() || choices.is_empty() {
        list(choices);
        let typed = text(title, "any of these, with commas between them")?;
        let words = typed.split(',').map(str::trim).filter(|word| !word.is_empty());
        return Some(words.map(|word| key_for(word, choices)).collect());
    }
    let picked =
        MultiSelect::new(&labelled(title), titles(choices)).with_default(defaults).raw_prompt().ok()?;
    picked.iter().map(|option| Some(choices.get(option.index)?.key.clone())).collect()
}

fn line(title: &str) -> Option<String> {
    output::eprint(format_args!("{} ", labelled(title)));
    let typed = io::stdin().lines().next().and_then(Result::ok);
    if !io::stdin().is_terminal() {
        output::eprint("\n");
    }
    typed.map(|line| line.trim_start_matches('\u{feff}').to_owned())
}

fn labelled(title: &str) -> String {
    let title = visible(title);
    if title.ends_with(['?', ':', '.', ']']) { title } else { title + ":" }
}

fn titles(choices: &[Choice]) -> Vec<String> {
    choices.iter().map(|choice| visible(&choice.title)).collect()
}

fn list(choices: &[Choice]) {
    for (index, Choice { key, title, .. }) in choices.iter().enumerate() {
        let number = if is_numbered(choices) { format!("{}. ", index + 1) } else { String::new() };
        let text = if key == title || key.is_empty() { title.clone() } else { format!("{key}: {title}") };
        output::eprint(format_args!("  {number}{}\n", visible(&text)));
    }
}

/// Among choices that are themselves numbers, a position would be mistaken for a value.
fn is_numbered(choices: &[Choice]) -> bool {
    choices.iter().all(|choice| choice.key.parse::<f64>().is_err())
}

fn key_for(typed: &str, choices: &[Choice]) -> String {
    let position = typed.parse::<usize>().ok().filter(|_| is_numbered(choices));
    let chosen = position.and_then(|position| choices.get(position.checked_sub(1)?));
    chosen.map_or(typed, |choice| &choice.key).to_owned()
}
