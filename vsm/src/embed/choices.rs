//! Choices that are known only at run time.

use std::collections::HashSet;
use std::fmt;

use vsm_core::show::visible;

use crate::{Error, ErrorKind};

/// Values to choose one of, each under a label. [`Ask::choose`](super::Ask::choose) gives the value itself,
/// so no answer can be anything that was not offered.
#[derive(Clone, Debug)]
pub struct ChoiceSet<T> {
    pub(super) prompt: String,
    choices: Vec<(String, T)>,
}

impl<T> ChoiceSet<T> {
    /// Labels each value as it is displayed.
    pub fn new(prompt: impl Into<String>, values: impl IntoIterator<Item = T>) -> Self
    where
        T: fmt::Display,
    {
        Self::labelled(prompt, values.into_iter().map(|value| (value.to_string(), value)))
    }

    /// Each label must differ from the others, since it is what the person chooses by.
    pub fn labelled(
        prompt: impl Into<String>,
        choices: impl IntoIterator<Item = (impl AsRef<str>, T)>,
    ) -> Self {
        let choices = choices.into_iter().map(|(label, value)| (visible(label.as_ref().trim()), value));
        Self { prompt: prompt.into(), choices: choices.collect() }
    }

    pub(super) fn labels(&self) -> Result<Vec<String>, Error> {
        let (labels, mut seen) = (self.choices.iter().map(|(label, _)| label), HashSet::new());
        let problem = match labels.clone().find(|label| label.is_empty() || !seen.insert(*label)) {
            _ if self.choices.is_empty() => "there is nothing to choose from".to_owned(),
            Some(label) if label.is_empty() => "a choice has no label".to_owned(),
            Some(label) => format!("two choices are labelled `{label}`"),
            None => return Ok(labels.cloned().collect()),
        };
        Err(Error::new(ErrorKind::BadInput, problem))
    }

    pub(super) fn take(self, chosen: &str) -> Option<T> {
        self.choices.into_iter().find(|(label, _)| label == chosen).map(|(_, value)| value)
    }
}
