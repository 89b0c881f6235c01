//! Keeps the credentials of `vsm.toml` out of errors, which are stored and shown. Hosts often repeat a bad one.

use std::sync::LazyLock;

use regex::Regex;

use crate::{Answer, Cause};

/// A shorter value would be masked where it only occurs by chance.
const SHORTEST: usize = 6;

/// A name that suggests a credential, and the value that it is given as a header, a variable or in an address.
static NAMED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = r"(?i)[\w-]*(?:auth|cookie|credential|key|pass|secret|sig|token)[\w-]*";
    Regex::new(&format!(
        r#"{name}["']?\s*=\s*(?:"([^"]+)"|'([^']+)'|([^"'&\s\[{{]+))|://[^/:@\s]*:([^/@\s]+)@|\$\{{({name})"#
    ))
    .ok()
});

#[derive(Default)]
pub(crate) struct Credentials(Vec<String>);

impl Credentials {
    /// `expand` reads the environment into a value.
    pub fn in_config(text: &str, expand: impl Fn(&str) -> Option<String>) -> Self {
        let mut all = Vec::new();
        for found in NAMED.iter().flat_map(|regex| regex.captures_iter(text)) {
            let variable = found.get(5).map(|name| format!("${{{}}}", name.as_str()));
            let written =
                variable.or_else(|| Some(found.iter().skip(1).flatten().next()?.as_str().to_owned()));
            let Some(value) = written.and_then(|written| expand(&written)) else { continue };
            // Also without the `Bearer` before it.
            all.extend(value.rsplit(' ').next().map(str::to_owned));
            all.push(value);
        }
        all.retain(|value| value.len() >= SHORTEST);
        all.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(all)
    }

    pub fn mask(&self, answer: Answer) -> Answer {
        let text = |text: String| self.0.iter().fold(text, |text, value| text.replace(value, "[secret]"));
        let cause = |cause: Cause| Cause { quote: cause.quote.map(text), ..cause };
        match answer {
            Answer::Value(_) => answer,
            Answer::Rejected(error) => Answer::Rejected(text(error)),
            Answer::Failed(error) => Answer::Failed(text(error)),
            Answer::NotSent(it) => Answer::NotSent(cause(it)),
            Answer::Unknown(it) => Answer::Unknown(cause(it)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_masked_wherever_it_was_written_and_nothing_else_is() {
        let config = r#"
            http = "https://ann:in-userinfo@shop.example/x?api_key=in-query&region=europe-west"
            headers = { Authorization = "Bearer in-header", "X-Api-Key" = '${OTHER}', Accept = "text/plain" }
            command = ["run", "${SHOP_TOKEN}", "${FOLDER}"]
            keys = ["orders"]"#;
        let expand = |written: &str| Some(written.replace("${", "value-of-").replace('}', ""));
        let error = "in-userinfo in-query in-header value-of-OTHER value-of-SHOP_TOKEN europe-west text/plain orders value-of-FOLDER";
        let Answer::Failed(masked) =
            Credentials::in_config(config, expand).mask(Answer::Failed(error.into()))
        else {
            panic!()
        };
        assert_eq!(masked, "[secret] ".repeat(5) + "europe-west text/plain orders value-of-FOLDER");
    }
}
