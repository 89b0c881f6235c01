//! What a channel is asked, and what it may say.

use vsm_core::Json;
use vsm_core::form::{Choice, Form, FormField, Input};

use super::Watch;

pub const CALL: &str = "call";
pub const CONFIRM: &str = "confirm";

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    pub kind: Kind,
    pub form: Form,
    /// Whether it is the agent's to answer. If not, only the person's word will do.
    pub is_for_agent: bool,
    /// An earlier form came back empty, so this one should keep to the fields that any client can draw.
    pub is_plain: bool,
    /// For a link: how to tell that the person is done there.
    #[doc(hidden)]
    pub watch: Option<Watch>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Which transition to take, in the field `call`.
    Select,
    /// A transition's parameters, or some of them.
    Survey,
    /// Whether to go ahead, in the flag `confirm`.
    Affirm,
    /// Whether the person will open `url`. The form has no fields, and the outcome arrives another way.
    Link { url: String, id: String },
}

#[derive(Clone)]
#[non_exhaustive]
pub enum Answer {
    /// An object with a member for each field that was filled in. An empty one is never consent.
    Accept(Json),
    /// They said no.
    Decline,
    /// They dismissed the question without a choice.
    Cancel,
    /// They were asked, and no answer came.
    Silence,
    /// This channel cannot ask them this.
    Unreachable,
}

impl Question {
    pub(super) fn new(kind: Kind, form: Form) -> Self {
        Self { kind, form, is_for_agent: false, is_plain: false, watch: None }
    }

    pub(super) fn select(message: String, choices: Vec<Choice>) -> Self {
        let field = FormField::new(CALL, "Next step", Input::One(choices));
        Self::new(Kind::Select, Form::new(message, vec![field]))
    }

    /// A question of yes or no.
    pub fn affirm(message: String) -> Self {
        Self::new(Kind::Affirm, Form::new(message, vec![FormField::new(CONFIRM, "Confirm", Input::Flag)]))
    }

    #[doc(hidden)]
    pub fn link(message: String, url: String, watch: Watch) -> Self {
        let kind = Kind::Link { url, id: uuid::Uuid::new_v4().simple().to_string() };
        Self { watch: Some(watch), ..Self::new(kind, Form::new(message, Vec::new())) }
    }
}

impl Answer {
    /// The yes to a confirmation or a link.
    pub fn yes() -> Self {
        Self::Accept(Json::object([(CONFIRM, Json::Bool(true))]))
    }

    /// The choice of a transition.
    pub fn call(name: &str) -> Self {
        Self::Accept(Json::object([(CALL, name.into())]))
    }
}
