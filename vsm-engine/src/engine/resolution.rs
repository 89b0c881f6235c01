//! An operator's word on an effect that is in doubt.

use vsm_core::Json;
use vsm_core::json::ReadOptions;

use super::completion::Reporter;
use super::hosting::{FailureKind, HostFailure, read_answer, write_answer};
use super::{Engine, Error, Instance, Report};
use crate::host::Cause;

/// What an operator has found out about an effect that is in doubt.
#[derive(Clone, Debug)]
pub struct Resolution {
    /// The effect's idempotency key. It may be left out if the instance has only one such effect.
    pub key: Option<String>,
    /// The effect's result if it happened, or why it did not.
    pub outcome: Result<Json, String>,
    pub operator: String,
    /// Whether to go ahead although the process that is sending the effect seems to be alive.
    pub is_forced: bool,
}

impl Engine {
    /// Settles an effect that is in doubt, and gives the result of the step that ran it.
    pub async fn resolve(&self, id: &str, resolution: &Resolution) -> Result<Report, Error> {
        let shared = self.load_known(id).await?.shared_id().map(str::to_owned);
        let attempt = || async {
            let mut instance = self.load_known(id).await?;
            let effect = instance.effects.remove(self.effect_to_resolve(&instance, resolution).await?);
            let (version, name) = (instance.version.clone(), &effect.name);
            let outcome = match &resolution.outcome {
                Ok(result) => match read_answer(&version.machine, name, result, ReadOptions::default()) {
                    Ok(value) => Ok(write_answer(&version.machine, name, value.as_ref())),
                    Err(problems) => return Err(Error::Impossible(problems.to_string())),
                },
                Err(why) => {
                    Err(HostFailure::new(FailureKind::Rejected, Cause::quoting("it did not happen", why)))
                }
            };
            let completion =
                self.complete(instance, effect, &outcome, Reporter::Operator(&resolution.operator)).await?;
            self.commit_or_retry(&completion.change).await.map(|()| completion.report)
        };
        self.until_it_wins(shared.as_deref(), attempt).await
    }

    async fn effect_to_resolve(&self, instance: &Instance, resolution: &Resolution) -> Result<usize, Error> {
        let (mut in_doubt, mut under_way) = (Vec::new(), Vec::new());
        for (position, effect) in instance.effects.iter().enumerate() {
            if resolution.key.as_ref().is_none_or(|key| *key == effect.key) {
                let list = if self.doubt(effect).await?.is_some() { &mut in_doubt } else { &mut under_way };
                list.push((position, effect));
            }
        }
        let id = &instance.id;
        let candidates = if resolution.is_forced && in_doubt.is_empty() { &under_way } else { &in_doubt };
        let problem = match (&candidates[..], under_way.first()) {
            ([(position, _)], _) => return Ok(*position),
            ([], Some((_, effect))) => format!(
                "a live server is still waiting for `{}`\n\
                 help: wait for its time-out, or pass `--force` if that server is stuck",
                effect.name
            ),
            ([], None) if resolution.key.is_some() => format!(
                "`{id}` has no effect in doubt with that key\nhelp: `vsm instances --in-doubt` shows the keys"
            ),
            ([], None) => format!("`{id}` has no effect in doubt; it is in `{}`", instance.state()),
            (several, _) => {
                let keys = several.iter().map(|(_, it)| format!("{} for `{}`", it.key, it.name));
                let keys = keys.collect::<Vec<_>>().join(", ");
                format!("`{id}` has several effects in doubt\nhelp: name one with `--key`: {keys}")
            }
        };
        Err(Error::Impossible(problem))
    }
}
