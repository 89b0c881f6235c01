//! Mistakes in `vsm.toml`, gathered so that one run reports them all.

use std::cell::RefCell;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::{ConfigError, ConfigSource};
use crate::closest;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    message: String,
    place: Place,
    help: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    Config(Range<usize>),
    Machine { path: String, text: String, span: Range<usize> },
}

#[derive(Default)]
pub struct Mistakes(RefCell<Vec<Mistake>>);

impl Mistake {
    pub fn at(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { message: message.into(), place: Place::Config(span), help: None }
    }

    /// Something that the configuration lacks, shown where a machine asks for it.
    pub fn in_machine(sources: &vsm_core::Sources, span: vsm_core::Span, message: String) -> Self {
        let (path, text) =
            sources.file(span).map(|file| (file.path.clone(), file.text.clone())).unwrap_or_default();
        let span = span.start as usize..span.end as usize;
        Self { message, place: Place::Machine { path, text, span }, help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Suggests the one of `known` that `written` resembles, or else lists them all as `plural`.
    pub fn suggest(self, written: &str, known: &[&str], plural: &str) -> Self {
        match closest(written, known.iter().copied()) {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None if known.is_empty() => self.help(format!("there are no {plural}")),
            None => self.help(format!("the {plural} are `{}`", known.join("`, `"))),
        }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    fn render(&self, config: &ConfigSource) -> String {
        let config_path = config.path.display().to_string();
        let (path, text, span) = match &self.place {
            Place::Config(span) => (&config_path, &config.text, span),
            Place::Machine { path, text, span } => (path, text, span),
        };
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        if text.get(span.clone()).is_some() {
            let underline = AnnotationKind::Primary.span(span.clone());
            group = group.element(Snippet::source(text).path(path).annotation(underline));
        }
        // What follows a help's first line is text to paste, so it is not indented.
        let help = self.help.as_deref().map(|help| help.split_once('\n').unwrap_or((help, "")));
        let group = group.elements(help.map(|(advice, _)| Level::HELP.message(advice)));
        let report = Renderer::plain().render(&[group]);
        match help {
            Some((_, to_paste)) if !to_paste.is_empty() => format!("{report}\n\n{to_paste}"),
            _ => report,
        }
    }
}

impl Mistakes {
    pub fn add(&self, mistake: Mistake) {
        let mut all = self.0.borrow_mut();
        if !all.contains(&mistake) {
            all.push(mistake);
        }
    }

    /// The value, or `None` once the mistake is noted.
    pub fn note<T>(&self, result: Result<T, Mistake>) -> Option<T> {
        result.map_err(|mistake| self.add(mistake)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn into_result(self, config: &ConfigSource) -> Result<(), ConfigError> {
        let mut all = self.0.into_inner();
        all.sort_by_key(|mistake| match &mistake.place {
            Place::Config(span) => span.start,
            Place::Machine { .. } => usize::MAX,
        });
        let reports: Vec<_> = all.iter().map(|mistake| mistake.render(config)).collect();
        if reports.is_empty() { Ok(()) } else { Err(ConfigError::Mistakes(reports.join("\n\n"))) }
    }
}
