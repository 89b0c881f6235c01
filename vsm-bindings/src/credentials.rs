//! Keeps the credentials of `vsm.toml` out of errors, which are stored and shown. Hosts often repeat a bad one.

use std::sync::{LazyLock, Mutex};

use regex::Regex;
use vsm_core::Json;
use vsm_engine::lock;

use crate::{Answer, Cause};

/// A shorter value would be masked where it only occurs by chance.
pub(crate) const SHORTEST: usize = 6;
/// A pattern for the names that suggest a credential.
pub(crate) const NAME: &str = r"(?i)[\w-]*(?:auth|cookie|credential|key|pass|pwd|secret|sig|token)[\w-]*";

/// A name that suggests a credential, and the value that it is given as a header, a variable or in an address.
static NAMED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(&format!(
        r#"{NAME}["']?\s*=\s*(?:"([^"]+)"|'([^']+)'|([^"'&\s\[{{]+))|://[^/:@\s]*:([^/@\s]+)@|\$\{{({NAME})"#
    ))
    .ok()
});

#[derive(Default)]
pub(crate) struct Credentials {
    /// Those that are only known by their names, the longest first.
    guessed: Vec<String>,
    /// Those of a stanza's `credentials`, the longest first. They are masked in answers too.
    of_callers: Mutex<Vec<String>>,
}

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
        Self { guessed: all, of_callers: Mutex::default() }
    }

    pub fn add_callers(&self, value: &str) {
        let mut all = lock(&self.of_callers);
        for value in value.rsplit(' ').take(1).chain([value]) {
            if value.len() >= SHORTEST && all.iter().all(|known| known != value) {
                all.push(value.to_owned());
            }
        }
        all.sort_by_key(|value| std::cmp::Reverse(value.len()));
    }

    /// For whatever a host says besides its answer.
    pub fn mask_json(&self, json: Json) -> Json {
        masked_json(masked_json(json, &lock(&self.of_callers)), &self.guessed)
    }

    pub fn with<'v>(mut self, values: impl Iterator<Item = &'v str>) -> Self {
        self.guessed.extend(values.map(str::to_owned));
        self.guessed.sort_by_key(|value| std::cmp::Reverse(value.len()));
        self
    }

    pub fn mask(&self, answer: Answer) -> Answer {
        let text = |text: String| masked(masked(text, &lock(&self.of_callers)), &self.guessed);
        let cause = |cause: Cause| Cause { quote: cause.quote.map(text), ..cause };
        match answer {
            Answer::Value(value) => Answer::Value(masked_json(value, &lock(&self.of_callers))),
            Answer::Rejected(error) => Answer::Rejected(text(error)),
            Answer::Failed(error) => Answer::Failed(text(error)),
            Answer::NotSent(it) => Answer::NotSent(cause(it)),
            Answer::Unknown(it) => Answer::Unknown(cause(it)),
        }
    }
}

fn masked(text: String, credentials: &[String]) -> String {
    let mask = |text: String, value: &String| {
        if text.contains(value) { text.replace(value, "[secret]") } else { text }
    };
    credentials.iter().fold(text, mask)
}

fn masked_json(json: Json, credentials: &[String]) -> Json {
    match json {
        _ if credentials.is_empty() => json,
        Json::String(text) => Json::String(masked(text, credentials)),
        Json::Array(items) => Json::array(items.into_iter().map(|item| masked_json(item, credentials))),
        Json::Object(members) => Json::object(
            members
                .into_iter()
                .map(|(name, value)| (masked(name, credentials), masked_json(value, credentials))),
        ),
        other => other,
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
