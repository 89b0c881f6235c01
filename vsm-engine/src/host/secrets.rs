//! Keeps a secret argument out of journals and replies when a host echoes it.

use vsm_core::json::{ReadOptions, Reader};
use vsm_core::masking::Masker;
use vsm_core::{Json, Machine, Type};

use super::{Answer, Cause, HostRequest};

const MAX_MESSAGE_CHARS: usize = 2000;

impl Answer {
    /// Masks the request's secrets wherever the host repeated them. A value that fits its declared type is
    /// masked within that type, so that the step can still be committed.
    pub fn without_secrets(self, request: &HostRequest<'_>, machine: &Machine, options: ReadOptions) -> Self {
        let parameter = |secret: &str| {
            let found = request.arguments.members().iter().find(|(_, value)| value.as_str() == Some(secret));
            found.map_or("", |(name, _)| name.as_str())
        };
        let masker = Masker::new(request.secrets.iter().map(|secret| (parameter(secret), secret.as_str())));
        let within = |json: &Json, ty: &Type| {
            let value = Reader::for_host(machine, options).value(request.name, json, ty).ok()?;
            Some(masker.value(machine, &value, ty)?.to_json(ty))
        };
        // In the other order, the cut could leave half a secret behind.
        let clean = |message: String| shortened(masker.message(&message));
        let clean_cause =
            |cause: Cause| Cause { summary: clean(cause.summary), quote: cause.quote.map(clean) };
        match self {
            Self::Value(_) if request.secrets.is_empty() => self,
            Self::Value(json) => Self::Value(
                request.result.and_then(|ty| within(&json, ty)).unwrap_or_else(|| masker.json(&json)),
            ),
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
    use vsm_core::masking;

    use super::*;

    fn masked(answer: Answer, secrets: &[&str]) -> Answer {
        let secrets: Vec<_> = secrets.iter().map(|&secret| secret.to_owned()).collect();
        let request = HostRequest {
            machine: "Shop",
            name: "pay",
            arguments: &Json::Null,
            secrets: &secrets,
            result: None,
            check: None,
            idempotency_key: None,
            session: "",
            caller: "",
            instance: None,
            original: None,
            relay: None,
        };
        answer.without_secrets(&request, &Machine::default(), ReadOptions::default())
    }

    fn shown(message: &str, secret: &str) -> String {
        match masked(Answer::Rejected(message.to_owned()), &[secret]) {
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
        assert_eq!(masked(answer, &["hunter22", "a"]), Answer::Value(expected));
    }

    #[test]
    fn a_short_secret_is_masked_where_it_stands_alone() {
        let answer = Answer::Value("pin=2468, order 124680, 2468".into());
        let expected = Answer::Value("pin=[secret], order 124680, [secret]".into());
        assert_eq!(masked(answer, &["2468"]), expected);
    }

    #[test]
    fn a_long_message_keeps_its_ends() {
        let message = shown(&format!("first {} last", "é".repeat(9000)), "");
        assert_eq!(message.chars().count(), MAX_MESSAGE_CHARS + 1);
        assert!(message.starts_with("first") && message.ends_with("last"));
    }
}
