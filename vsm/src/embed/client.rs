//! A toolbox as the keeper of typed tokens' instances.

use std::sync::Arc;

use vsm_core::eval::RefusalCode;
use vsm_engine::driver::{CallInterview, PromptOptions};
use vsm_engine::engine::{Outcome, Report, Request};

use super::notes::Notes;
use super::{Toolbox, failure};
use crate::typed::stored::{Keeper, Operation, Performing, View};
use crate::{Caller, Client, Error, ErrorKind, Refusal, RefusalKind, Source};

impl Toolbox {
    /// For typed calls as `caller`, through the module `stored` of a generated machine.
    pub fn client(&self, caller: Caller) -> Client {
        Client { keeper: Arc::new(self.clone()), caller }
    }

    /// A call that a person has answered since gets the result of that. For a token it would be of another revision.
    async fn take_step(&self, request: Request) -> Result<Report, Error> {
        let attempt = || async {
            let step =
                CallInterview::new(self.engine()?, request.clone(), self.styled(PromptOptions::default()));
            Box::pin(step.unattended()).await.map_err(failure)
        };
        let report = attempt().await?;
        let is_its_own = request.revision.is_none_or(|own| report.revision == Some(own) && !report.is_ok());
        if report.is_answered_elsewhere && !is_its_own { attempt().await } else { Ok(report) }
    }

    async fn view(
        &self,
        source: &'static Source,
        viewer: &Caller,
        operation: Operation,
    ) -> Result<Option<View>, Error> {
        let (engine, machine, viewer) = (self.engine()?, source.model(), viewer.for_engine());
        let served = engine.machine_named(&machine.name);
        if !served.is_some_and(|served| Arc::ptr_eq(served, machine) || served.essence == machine.essence) {
            let help = "give the builder the `bind` or the `SOURCE` of this module";
            return Err(Error::new(
                ErrorKind::Setup,
                format!("the toolbox does not serve this `{}`\nhelp: {help}", machine.name),
            ));
        }
        let shows_hidden = viewer.sees_hidden(machine);
        let handle = match operation {
            Operation::Load(handle) => Some(handle),
            Operation::Find(key) => engine.holder_of_key(&machine.name, &key).await.map_err(failure)?,
            Operation::Call { caller, at, transition, arguments } => {
                let (instance, revision) = at.unzip();
                let call =
                    machine.transitions.get(transition).map(|it| it.json_name.clone()).unwrap_or_default();
                let start = Request::start(caller.for_engine(), &machine.name);
                let request = Request { instance, revision, call, arguments, is_exclusive: true, ..start };
                let report = self.take_step(request).await?;
                // With a key, a second `start` finds the same instance.
                let is_repeatable = revision.is_none() && machine.variables.iter().any(|it| it.is_key);
                let may_have_acted = report.is_ok() || report.code() == Some(RefusalCode::InDoubt);
                if let Some(instance) =
                    report.instance.as_deref().filter(|_| may_have_acted && !is_repeatable)
                {
                    Notes::note_typed_step(instance);
                }
                return view_of(report, source, shows_hidden);
            }
        };
        let Some(handle) = handle else { return Ok(None) };
        match engine.look(&viewer, &handle).await.map_err(failure)? {
            Some(instance) if instance.machine().name == machine.name => {
                view_of(Report::for_caller(&instance, Outcome::STATUS, &viewer), source, shows_hidden)
            }
            _ => Ok(None),
        }
    }
}

impl Keeper for Toolbox {
    fn perform<'k>(
        &'k self,
        source: &'static Source,
        viewer: &'k Caller,
        operation: Operation,
    ) -> Performing<'k> {
        Box::pin(self.view(source, viewer, operation))
    }
}

fn view_of(report: Report, source: &'static Source, shows_hidden: bool) -> Result<Option<View>, Error> {
    let (reply, caught) = match report.outcome {
        Outcome::Ok { reply, failed } => (reply.unwrap_or_default(), failed),
        Outcome::Refused(refused) => {
            let kind = RefusalKind::of(refused.code);
            let rule = source.model().rules.iter().find(|rule| refused.rule.as_ref() == Some(&rule.name));
            return Err(match rule.filter(|_| kind == RefusalKind::Guard) {
                Some(rule) => Refusal::of_rule(&rule.name, refused.message.into()).into(),
                None => Refusal::new(kind, refused.message).into(),
            });
        }
        Outcome::Fault { message, .. } => return Err(Refusal::new(RefusalKind::Fault, message).into()),
        Outcome::Unconfirmed { message } => return Err(Error::new(ErrorKind::Unconfirmed, message)),
    };
    let (Some(handle), Some(revision), Some(state)) = (report.instance, report.revision, report.state) else {
        return Ok(None);
    };
    Ok(Some(View {
        handle,
        revision,
        state,
        data: report.data,
        established: report.established,
        reply,
        caught,
        shows_hidden,
    }))
}
