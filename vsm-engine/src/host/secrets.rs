//! Keeps a secret argument out of journals and replies when a host echoes it.

use vsm_core::masking;

use super::{Answer, Cause};

const MAX_MESSAGE_CHARS: usize = 2000;

impl Answer {
    /// Masks each of `secrets` wherever the host repeated it, then shortens a long message. In the other
    /// order, the cut could leave half a secret behind.
    pub fn without_secrets(self, secrets: &[String]) -> Self {
        let secrets = || secrets.iter().map(String::as_str);
        let clean = |message| shortened(masking::in_message(message, secrets()));
        let clean_cause =
            |cause: Cause| Cause { summary: clean(cause.summary), quote: cause.quote.map(clean) };
        match self {
            Self::Value(mut value) => {
                masking::in_value(&mut value, secrets());
                Self::Value(value)
            }
            Self::Rejected(message) => Self::Rejected(clean(message)),
            Self::Failed(message) => Self::Failed(clean(message)),
            Self::NotSent(cause) => Self::NotSent(clean_cause(cause)),
            Self::Unknown(cause) => Self::Unknown(clean_cause(cause)),
        }
    }
}

/// Keeps both ends, since a stack trace ends with its cause.
fn shortened(message: String) -> String {
    let half = MAX_MESSAGE_CHARS / 2;
    let mut starts = message.char_indices().map(|(start, _)| start);
    match (starts.nth(half), starts.nth_back(half - 1)) {
        (Some(head), Some(tail)) => format!("{}…{}", &message[..head], &message[tail..]),
        _ => message,
    }
}

#[cfg(test)]
mod tests {
    use vsm_core::Json;

    use super::*;

    fn shown(message: &str, secret: &str) -> String {
        match Answer::Rejected(message.to_owned()).without_secrets(&[secret.to_owned()]) {
            Answer::Rejected(message) => message,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn an_echo_is_masked_in_each_spelling() {
        for echo in ["pä\"ss w0rd", "pä\\\"ss w0rd", "p\\u00e4\\\"ss w0rd", "p%C3%A4%22ss%20w0rd"] {
            assert_eq!(shown(&format!("bad: {echo}."), "pä\"ss w0rd"), "bad: [secret].");
        }
        assert_eq!(shown("pin 123, secret", "123"), "pin [secret], secret");
        assert_eq!(shown("top secret", "secret"), "top [secret]");
    }

    #[test]
    fn a_message_with_part_of_a_secret_is_withheld() {
        assert_eq!(shown("row (1, correct horse b...)", "correct horse battery"), masking::WITHHELD);
    }

    #[test]
    fn a_value_that_repeats_a_secret_is_masked() {
        let answer = Answer::Value(Json::parse(r#"{"id":"a1","echo":["with hunter22"]}"#).unwrap());
        let expected = Json::parse(r#"{"id":"a1","echo":["with [secret]"]}"#).unwrap();
        assert_eq!(answer.without_secrets(&["hunter22".into(), "a".into()]), Answer::Value(expected));
    }

    #[test]
    fn a_short_secret_is_masked_where_it_stands_alone() {
        let answer = Answer::Value("pin=2468, order 124680, 2468".into());
        let expected = Answer::Value("pin=[secret], order 124680, [secret]".into());
        assert_eq!(answer.without_secrets(&["2468".into()]), expected);
    }

    #[test]
    fn a_long_message_keeps_its_ends() {
        let message = shown(&format!("first {} last", "é".repeat(9000)), "");
        assert_eq!(message.chars().count(), MAX_MESSAGE_CHARS + 1);
        assert!(message.starts_with("first") && message.ends_with("last"));
    }
}
