//! A call, and the checks that come before its body.

use std::sync::Arc;

use super::{Configuration, Refusal, RefusalCode};
use crate::json::{Json, Reader};
use crate::model::{Machine, RoleId, TransitionId};
use crate::show::visible;
use crate::time::{LAST_NOW, format_time};
use crate::types::TextType;
use crate::value::Value;

/// A call as it arrives: names and JSON, none of it checked.
#[derive(Clone, Copy, Debug)]
pub struct Request<'r> {
    pub call: &'r str,
    pub arguments: &'r Json,
    /// `None` for the transition's first role.
    pub role: Option<&'r str>,
    pub caller: &'r str,
    /// Milliseconds since 1970.
    pub now: i64,
}

/// A call whose arguments fit their types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub transition: TransitionId,
    pub arguments: Vec<Value>,
    pub role: RoleId,
    pub caller: Arc<str>,
    /// Milliseconds since 1970. A time before the instance's last step is raised to it.
    pub now: i64,
}

impl Request<'_> {
    /// Checks, in this order: the transition, the source state, the role, a timer's time, the arguments.
    pub fn read(&self, machine: &Machine, from: Option<&Configuration>) -> Result<Call, Refusal> {
        let mut call = self.read_header(machine, from)?;
        let fields = machine[call.transition].parameters.iter().map(|parameter| &parameter.field);
        call.arguments = Reader::for_caller(machine)
            .fields("args", self.arguments, fields)
            .map_err(|problems| Refusal::new(RefusalCode::BadInput, problems.to_string()))?;
        Ok(call)
    }

    /// [`Request::read`] up to the arguments, which are left empty, for when they have yet to be asked for.
    pub fn read_header(&self, machine: &Machine, from: Option<&Configuration>) -> Result<Call, Refusal> {
        let transition =
            machine.transition_named(self.call).ok_or_else(|| unknown_call(machine, self.call))?;
        let from = from.filter(|_| transition != TransitionId::START);
        check_source(machine, transition, from)?;
        let role = match self.role {
            Some(name) => machine.role_named(name),
            None => machine[transition].roles.first().copied(),
        };
        let role = role.ok_or_else(|| wrong_role(machine, transition))?;
        let call =
            Call { transition, arguments: Vec::new(), role, caller: self.caller.into(), now: self.now };
        call.admit(machine, from)?;
        Ok(call)
    }
}

impl Call {
    pub fn is_start(&self) -> bool {
        self.transition == TransitionId::START
    }

    /// What `now()` gives during this call.
    pub fn time(&self, machine: &Machine, from: Option<&Configuration>) -> i64 {
        let from = from.filter(|_| !self.is_start() || machine.has_shared_variables());
        self.now.max(from.map_or(0, |configuration| configuration.now))
    }

    pub(super) fn admit(&self, machine: &Machine, from: Option<&Configuration>) -> Result<(), Refusal> {
        let transition = &machine[self.transition];
        check_source(machine, self.transition, from)?;
        if !transition.roles.contains(&self.role) {
            return Err(wrong_role(machine, self.transition));
        }
        if let (Some(delay), Some(configuration)) = (transition.after, from) {
            let due = configuration.entered.saturating_add(delay);
            if self.time(machine, from) < due {
                let message =
                    format!("`{}` is not due until {}", transition.json_name, format_time(due.into()));
                return Err(Refusal::new(RefusalCode::NotDue, message));
            }
        }
        // The proofs assume both of these.
        if self.now > LAST_NOW {
            return Err(Refusal::new(RefusalCode::BadInput, "now: expected a time before the year 9000"));
        }
        if !TextType::ANY.allows(&self.caller) {
            return Err(Refusal::new(RefusalCode::BadInput, "caller: expected at most 65536 characters"));
        }
        Ok(())
    }
}

fn check_source(machine: &Machine, id: TransitionId, from: Option<&Configuration>) -> Result<(), Refusal> {
    let transition = &machine[id];
    let state = match from {
        None if id == TransitionId::START => return Ok(()),
        None => {
            return Err(Refusal::new(
                RefusalCode::UnknownInstance,
                "nothing has started; call `start` first",
            ));
        }
        Some(configuration) if transition.sources.contains(&configuration.state) => return Ok(()),
        Some(configuration) => &machine[configuration.state],
    };
    let (call, here) = (&transition.json_name, &state.name);
    let message = if state.is_final {
        format!("`{call}` cannot be called: the instance has ended in `{here}`")
    } else {
        let sources = either(transition.sources.iter().map(|&source| machine[source].name.as_str()));
        ["`", call, "` cannot be called in `", here, "`, only in ", &sources].concat()
    };
    Err(Refusal::new(RefusalCode::WrongState, message))
}

fn unknown_call(machine: &Machine, name: &str) -> Refusal {
    let known = either(machine.transitions.iter().map(|transition| transition.json_name.as_str()));
    Refusal::new(
        RefusalCode::UnknownCall,
        format!("there is no transition `{}`; expected {known}", visible(name)),
    )
}

fn wrong_role(machine: &Machine, id: TransitionId) -> Refusal {
    let roles = either(machine.role_names(&machine[id].roles).into_iter());
    Refusal::new(RefusalCode::WrongRole, format!("only {roles} may call `{}`", machine[id].json_name))
}

fn either<'n>(names: impl ExactSizeIterator<Item = &'n str>) -> String {
    crate::show::alternatives(names.map(|name| ["`", name, "`"].concat()))
}
