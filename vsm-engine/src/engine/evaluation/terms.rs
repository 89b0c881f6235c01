//! What a yes stands for, and whether it still does.

use vsm_core::Json;
use vsm_core::eval::{Answers, Confirmation};
use vsm_core::json::Secrets;
use vsm_core::script::Step;

use super::{Evaluation, OrVerdict, QueryResults, ReadCall, effect_arguments};
use crate::digest::digest;
use crate::engine::claims::writes_tally;
use crate::engine::pause::{Pause, only_time_differs};

impl Evaluation<'_> {
    /// The texts that must be agreed to before going on, with a digest of all that they stand for.
    pub(super) fn terms(
        &self,
        read: &ReadCall<'_>,
        pause: &Pause,
        version: &str,
    ) -> Option<(Vec<Confirmation>, String)> {
        let (texts, subject) = self.subject(read, pause, version)?;
        // With the key in it, the digest lets nobody test guesses at an effect's hidden arguments.
        Some((texts, digest([self.engine.sealing_key.as_str(), &subject])))
    }

    fn subject(
        &self,
        read: &ReadCall<'_>,
        pause: &Pause,
        version: &str,
    ) -> Option<(Vec<Confirmation>, String)> {
        let is_asked = matches!(pause, Pause::Confirm(..)) || read.invitation.is_some();
        let (confirmations, effect) = pause.proposal().filter(|_| is_asked)?;
        let invitation = read.invitation.iter().map(|text| Confirmation::new(None, text));
        let texts: Vec<_> = invitation.chain(confirmations.iter().cloned()).collect();
        let machine = self.machine();
        let call = Step::record(machine, &read.call, &Answers::default(), None, Secrets::Expose);
        let effect = effect.map(|(id, arguments)| {
            Json::array([machine[id].name.as_str().into(), effect_arguments(machine, id, arguments)])
        });
        let subject = Json::array([
            version.into(),
            self.instance.map(|instance| &*instance.id).into(),
            Step { now: None, ..call }.to_json(),
            Json::array(texts.iter().map(|it| match &it.role {
                Some(role) => Json::array([role.as_str(), it.text.as_str()]),
                None => it.text.as_str().into(),
            })),
            effect.into(),
        ]);
        Some((texts, subject.to_string()))
    }

    /// The texts that the person has agreed to, if they have agreed to these very terms.
    ///
    /// Terms that read `now()` differ at every asking. The call has passed its guards at the present time,
    /// so if time is all that has changed, it goes ahead as of the time when the person was asked.
    /// A step that adds to a tally never goes back in time, so the times in its terms move on with the clock.
    pub(super) fn agreed_texts(
        &self,
        read: &mut ReadCall<'_>,
        pause: &Pause,
        results: &QueryResults,
    ) -> OrVerdict<Option<Vec<Confirmation>>> {
        let Some(consent) = &self.submission.dialogue.consent else { return Ok(None) };
        let agreed = |read: &ReadCall<'_>, pause: &Pause| {
            let terms = self.terms(read, pause, &consent.version);
            terms.filter(|(_, terms)| *terms == consent.terms).map(|(texts, _)| texts)
        };
        if let Some(texts) = agreed(read, pause) {
            return Ok(Some(texts));
        }
        let then = consent.time.max(self.from.earliest_time());
        let present = std::mem::replace(&mut read.call.now, then);
        let earlier = self.advance(read, results)?;
        let texts = agreed(read, &earlier);
        if texts.is_none() || writes_tally(self.machine(), self.version.footprint(read.call.transition)) {
            read.call.now = present;
            let [old, new] = [&earlier, pause].map(|pause| self.subject(read, pause, &consent.version));
            let moved_on = texts
                .and(old)
                .zip(new)
                .filter(|((_, old), (_, new))| only_time_differs(old, new, present - then));
            return Ok(moved_on.map(|(_, (texts, _))| texts));
        }
        Ok(texts)
    }
}
