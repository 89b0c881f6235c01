//! A host that is played by the person at the terminal.

use std::time::Duration;

use async_trait::async_trait;
use vsm_core::json::Reader;
use vsm_core::show::visible;
use vsm_core::{Json, Machine, Type};
use vsm_engine::host::{Answer, Host, HostRequest, Policy};

use crate::cli::terminal::{prompts, show_message, show_problem};

pub struct Rehearsal(pub std::sync::Arc<Machine>);

#[async_trait]
impl Host for Rehearsal {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        let is_secret = |value: &Json| request.secrets.iter().any(|secret| Some(&**secret) == value.as_str());
        let shown = request.arguments.members().iter().map(|(name, value)| match is_secret(value) {
            true => format!("{name}: …"),
            false => format!("{name}: {value}"),
        });
        show_message(&format!("As the host: {}({})", request.name, shown.collect::<Vec<_>>().join(", ")));
        self.play(request).unwrap_or_else(|| Answer::not_sent("nobody answered for the host".to_owned()))
    }

    fn policy(&self, _: &str, _: &str) -> Policy {
        Policy { timeout: Duration::from_secs(24 * 3600), ..Policy::default() }
    }
}

impl Rehearsal {
    fn play(&self, request: &HostRequest<'_>) -> Option<Answer> {
        if request.idempotency_key.is_some() && !prompts::flag("Does it succeed?", Some(true))? {
            return prompts::text("The host's error", "").map(Answer::Rejected);
        }
        request.result.map_or(Some(Json::Null), |ty| self.value(ty)).map(Answer::Value)
    }

    /// Asks until the answer fits, since an effect's that did not would leave a doubt.
    fn value(&self, ty: &Type) -> Option<Json> {
        if matches!(ty.base(), Type::Bool) {
            return prompts::flag("Its answer", None).map(Json::Bool);
        }
        loop {
            let typed = prompts::text("Its answer", &visible(&format!("{ty}, as JSON")))?;
            let read =
                |answer: Json| Reader::for_caller(&self.0).value("answer", &answer, ty).map(|_| answer);
            let as_json = Json::parse(&typed).ok().map(read);
            match (as_json, read(typed.into())) {
                (Some(Ok(answer)), _) | (_, Ok(answer)) => return Some(answer),
                (Some(Err(problems)), _) | (None, Err(problems)) => show_problem(&problems.to_string()),
            }
        }
    }
}
