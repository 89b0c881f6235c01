//! A stanza's `credentials`, and the headers or variables that use them.

use super::environment::Text;
use super::mistake::Mistake;
use super::table::{Table, named_texts};
use crate::callers::{CALLER, CREDENTIAL, CallerValues, Piece};

/// As written.
#[derive(Debug, Default)]
pub(super) struct PerCaller {
    pub values: Vec<(Text, Text)>,
    credentials: Vec<(Text, Text)>,
}

impl PerCaller {
    /// Takes out of `values`, which are those of `key`, the ones that depend on the caller.
    pub fn read(table: &mut Table, key: &str, values: &mut Vec<(Text, Text)>) -> Self {
        let is_per_caller =
            |(_, value): &mut (Text, Text)| [CALLER, CREDENTIAL].iter().any(|it| value.written.contains(it));
        let values: Vec<_> = values.extract_if(.., is_per_caller).collect();
        let credentials = table.get("credentials", |value| Ok((value.span(), named_texts(value)?)));
        let user = values.iter().map(|(_, value)| value).find(|value| value.written.contains(CREDENTIAL));
        match (user, &credentials) {
            (Some(value), None) if !table.keys().iter().any(|(key, ..)| *key == "credentials") => {
                let help = "give one for each caller: `credentials = { ann = \"${ANN_TOKEN}\" }`";
                table.mistakes.add(value.mistake("this stanza has no `credentials`").help(help));
            }
            (None, Some((span, _))) => {
                let help = format!("put `{CREDENTIAL}` in a value of `{key}`");
                table.mistakes.add(Mistake::at(span.clone(), "nothing sends these credentials").help(help));
            }
            _ => {}
        }
        Self { values, credentials: credentials.map(|(_, credentials)| credentials).unwrap_or_default() }
    }

    pub fn expand(&self) -> Result<CallerValues, Mistake> {
        let values = self.values.iter().map(|(name, value)| Ok((name.written.clone(), pieces(value)?)));
        let credentials = self
            .credentials
            .iter()
            .map(|(name, value)| Ok((name.written.clone(), value.expand()?.trim().to_owned())));
        Ok(CallerValues {
            values: values.collect::<Result<_, _>>()?,
            credentials: credentials.collect::<Result<_, _>>()?,
        })
    }
}

/// The text is split first, so that neither a variable nor a caller's name is searched for placeholders.
fn pieces(value: &Text) -> Result<Vec<Piece>, Mistake> {
    let mut pieces = Vec::new();
    for (position, part) in value.written.split(CREDENTIAL).enumerate() {
        pieces.extend((position > 0).then_some(Piece::Credential));
        for (position, literal) in part.split(CALLER).enumerate() {
            pieces.extend((position > 0).then_some(Piece::Caller));
            if literal.ends_with('$') {
                return Err(value
                    .mistake("a placeholder is not a variable")
                    .help("leave out the `$` before it"));
            }
            pieces.push(Piece::Literal(Text { written: literal.to_owned(), ..value.clone() }.expand()?));
        }
    }
    Ok(pieces)
}
