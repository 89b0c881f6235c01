//! Finds the `:name` parameters of a statement, outside its strings and comments, and numbers them.

use std::sync::Arc;

use crate::template::Placeholder;

pub(crate) struct Statement {
    /// With the database's own numbered parameters, and no comments.
    pub sql: Arc<str>,
    pub parameters: Vec<Placeholder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StatementError {
    #[error("the statement is empty")]
    Empty,
    #[error("a string or comment in the statement is never closed")]
    Unclosed,
    #[error("this is more than one statement")]
    Several,
    #[error("a statement cannot begin or end a transaction")]
    Transaction,
    #[error("`{0}` does not stand for an argument")]
    ForeignParameter(char),
}

impl Statement {
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self, StatementError> {
        let (mut sql, mut parameters, mut has_ended) = (String::new(), Vec::new(), false);
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            let (token, after) = rest.split_at(token_length(rest, dialect).ok_or(StatementError::Unclosed)?);
            rest = after;
            match first {
                _ if token.starts_with("--") || token.starts_with("/*") => sql.push(' '),
                _ if first.is_whitespace() => sql.push(first),
                ';' => has_ended = true,
                _ if has_ended => return Err(StatementError::Several),
                ':' if token.len() > 1 && token != "::" => {
                    // Each use has a number of its own, so that PostgreSQL infers each one's type apart.
                    parameters.push(Placeholder::named(token.trim_start_matches(':')));
                    sql.push(if dialect == Dialect::Postgres { '$' } else { '?' });
                    sql.push_str(&parameters.len().to_string());
                }
                '{' | '$' if token.len() == 1 => return Err(StatementError::ForeignParameter(first)),
                '?' | '@' if dialect == Dialect::Sqlite => {
                    return Err(StatementError::ForeignParameter(first));
                }
                _ => sql.push_str(token),
            }
        }
        let sql = sql.trim();
        match sql.split(|letter| !is_in_word(letter)).next().map(str::to_ascii_uppercase).as_deref() {
            _ if sql.is_empty() => Err(StatementError::Empty),
            Some("BEGIN" | "START" | "COMMIT" | "END" | "ROLLBACK" | "ABORT" | "PREPARE") => {
                Err(StatementError::Transaction)
            }
            _ => Ok(Self { sql: sql.into(), parameters }),
        }
    }
}

impl StatementError {
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Empty => "write one, such as `SELECT paid FROM orders WHERE id = :id`",
            Self::Unclosed => "look for a stray quote",
            Self::Several => "give `sql` an array of statements, which run in one transaction",
            Self::Transaction => "vsm runs the statements of each call in a transaction of its own",
            Self::ForeignParameter(_) => "write `:name` for the argument `name`",
        }
    }
}

/// The length of the word, string, comment, parameter or single character that `text` begins with.
fn token_length(text: &str, dialect: Dialect) -> Option<usize> {
    let is_postgres = dialect == Dialect::Postgres;
    let through = |start: usize, close: &str| Some(start + text.get(start..)?.find(close)? + close.len());
    let word_end = |start: usize, also: char| {
        let end = text[start..].find(|letter| !is_in_word(letter) && letter != also);
        end.map_or(text.len(), |length| start + length)
    };
    let mut letters = text.chars();
    match (letters.next()?, letters.next()) {
        ('-', Some('-')) => through(2, "\n").or(Some(text.len())),
        ('/', Some('*')) if is_postgres => nested_comment_length(text),
        ('/', Some('*')) => through(2, "*/"),
        // A doubled quote reads as two strings side by side, which comes to the same.
        ('\'', _) => through(1, "'"),
        ('"', _) => through(1, "\""),
        ('`', _) if !is_postgres => through(1, "`"),
        ('[', _) if !is_postgres => through(1, "]"),
        ('E' | 'e', Some('\'')) if is_postgres => escaped_string_length(text),
        ('$', Some(second)) if is_postgres && !second.is_ascii_digit() => {
            let tag = text.get(..=word_end(1, '_')).filter(|tag| tag.ends_with('$'));
            tag.map_or(Some(1), |tag| through(tag.len(), tag))
        }
        (':', Some(':')) => Some(2),
        (':', Some(second)) if is_in_word(second) && !second.is_ascii_digit() => Some(word_end(1, '.')),
        (first, _) if is_in_word(first) => Some(word_end(0, '$')),
        (first, _) => Some(first.len_utf8()),
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn nested_comment_length(text: &str) -> Option<usize> {
    let (mut depth, mut end) = (0, 0);
    loop {
        let (change, step) = match text.as_bytes().get(end..end + 2)? {
            b"/*" => (1, 2),
            b"*/" => (-1, 2),
            _ => (0, 1),
        };
        (depth, end) = (depth + change, end + step);
        if depth == 0 {
            return Some(end);
        }
    }
}

/// PostgreSQL's `E'…'`, in which a backslash can hide a quote.
fn escaped_string_length(text: &str) -> Option<usize> {
    let mut end = 2;
    loop {
        match text.as_bytes().get(end..)? {
            [b'\\', _, ..] | [b'\'', b'\'', ..] => end += 2,
            [b'\'', ..] => return Some(end + 1),
            _ => end += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(text: &str, dialect: Dialect) -> Result<String, StatementError> {
        Statement::parse(text, dialect).map(|statement| statement.sql.to_string())
    }

    #[test]
    fn only_parameters_outside_strings_and_comments_are_numbered() {
        let text = "SELECT ':a;''é', \":b\", [:c] /* :d */ FROM t WHERE x = :e.f OR y = :é; -- :g";
        let expected = "SELECT ':a;''é', \":b\", [:c]   FROM t WHERE x = ?1 OR y = ?2";
        assert_eq!(numbered(text, Dialect::Sqlite).unwrap(), expected);
    }

    #[test]
    fn postgresql_has_casts_and_more_kinds_of_string() {
        let text = r"SELECT :a::int, E'\':b''\'', $$:c$$, $q$ $$ :d $q$, a$b[1:2], j ? :e /* /* :f */ :g */";
        let expected = r"SELECT $1::int, E'\':b''\'', $$:c$$, $q$ $$ :d $q$, a$b[1:2], j ? $2";
        assert_eq!(numbered(text, Dialect::Postgres).unwrap(), expected);
    }

    #[test]
    fn what_would_escape_the_transaction_or_the_binding_is_refused() {
        let error = |text, dialect| numbered(text, dialect).unwrap_err();
        assert_eq!(error("UPDATE t SET a = 1; COMMIT", Dialect::Sqlite), StatementError::Several);
        assert_eq!(error("/**/ commit;", Dialect::Postgres), StatementError::Transaction);
        assert_eq!(error("SELECT 'a", Dialect::Sqlite), StatementError::Unclosed);
        assert_eq!(error(" -- nothing", Dialect::Sqlite), StatementError::Empty);
        assert_eq!(error("SELECT ?", Dialect::Sqlite), StatementError::ForeignParameter('?'));
        assert_eq!(error("SELECT $1", Dialect::Postgres), StatementError::ForeignParameter('$'));
        assert_eq!(error("SELECT {id}", Dialect::Postgres), StatementError::ForeignParameter('{'));
    }
}
