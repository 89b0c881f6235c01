//! Where `[notify]` sends a notice: to a program's standard input, or to a webhook that is signed as Standard Webhooks are.

use std::time::Duration;

use async_trait::async_trait;
use vsm_core::Json;
use vsm_engine::inbox::Notifier;

use crate::command::CommandHost;
use crate::credentials::Credentials;
use crate::{Answer, Host, HostRequest};

pub(crate) struct Command {
    pub host: CommandHost,
    pub credentials: Credentials,
}

#[cfg(feature = "http")]
pub(crate) struct Webhook {
    pub endpoint: crate::http::Endpoint,
    pub url: reqwest::Url,
    pub key: ring::hmac::Key,
    pub timeout: Duration,
}

#[async_trait]
impl Notifier for Command {
    async fn send(&self, id: &str, notice: &Json) -> Result<(), String> {
        let text = |name| notice.get(name).and_then(Json::as_str);
        let request = HostRequest {
            machine: text("machine").unwrap_or_default(),
            name: "notify",
            arguments: notice,
            secrets: &[],
            result: None,
            check: None,
            idempotency_key: Some(id),
            session: "",
            caller: text("owner").unwrap_or_default(),
            instance: text("instance"),
            original: None,
            relay: None,
        };
        match self.credentials.mask(self.host.call(&request).await) {
            Answer::Value(_) => Ok(()),
            Answer::Rejected(words) | Answer::Failed(words) => Err(words),
            Answer::NotSent(cause) | Answer::Unknown(cause) => Err(cause.to_string()),
        }
    }

    fn timeout(&self) -> Duration {
        self.host.limits.timeout
    }
}

#[cfg(feature = "http")]
#[async_trait]
impl Notifier for Webhook {
    async fn send(&self, id: &str, notice: &Json) -> Result<(), String> {
        use base64::Engine as _;

        let (body, time) = (notice.to_string(), vsm_engine::wall_clock() / 1000);
        let signature = ring::hmac::sign(&self.key, format!("{id}.{time}.{body}").as_bytes());
        let request = (self.endpoint.client.post(self.url.clone()).timeout(self.timeout))
            .headers(self.endpoint.headers.clone())
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header(
                "webhook-signature",
                format!("v1,{}", base64::engine::general_purpose::STANDARD.encode(signature)),
            );
        match request.body(body).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("the server answered {}", response.status())),
            Err(error) => Err(crate::http::root_cause(&error.without_url())),
        }
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }
}
