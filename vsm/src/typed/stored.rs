//! What the typed calls on stored instances are built on.
//!
//! They meet the engine in JSON, as a tool's calls do, so an instance of an earlier version means the same to them.
#![cfg_attr(not(feature = "server"), expect(dead_code, reason = "only a toolbox makes a client"))]

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use vsm_core::json::{Reader, Secrets, fields_to_json};
use vsm_core::types::Field;
use vsm_core::{Json, Type};

use super::Source;
use super::encoding::{Decode, Encode, encode_fields};
use crate::{Caller, Error, ErrorKind, Refusal, RefusalKind};

/// A toolbox and a caller, for the functions of a generated machine's module `stored`. `Toolbox::client` makes one.
#[derive(Clone)]
pub struct Client {
    pub(crate) keeper: Arc<dyn Keeper>,
    pub(crate) caller: Caller,
}

/// Whatever keeps the instances.
pub(crate) trait Keeper: Send + Sync {
    /// `viewer` is whose token will show the instance. `None` if there is none to show.
    fn perform<'k>(
        &'k self,
        source: &'static Source,
        viewer: &'k Caller,
        operation: Operation,
    ) -> Performing<'k>;
}

pub(crate) type Performing<'k> = Pin<Box<dyn Future<Output = Result<Option<View>, Error>> + Send + 'k>>;

pub(crate) enum Operation {
    Load(String),
    Find(Json),
    /// `at` is the handle and the revision, unless it is `start`.
    Call {
        caller: Caller,
        at: Option<(String, i64)>,
        transition: usize,
        arguments: Json,
    },
}

/// An instance at one revision.
pub(crate) struct View {
    pub handle: String,
    pub revision: i64,
    pub state: String,
    pub data: Json,
    pub established: Json,
    pub reply: Json,
    pub caught: Option<String>,
    pub shows_hidden: bool,
}

/// What a token needs to make its calls.
#[derive(Clone)]
pub struct Place {
    client: Client,
    source: &'static Source,
    handle: String,
    revision: i64,
    caught: Option<String>,
}

/// An instance, to be read into generated types. Each method gives `None` for what does not fit them.
pub struct Found {
    place: Place,
    view: View,
}

pub trait Stored: Sized {
    fn of(found: &Found) -> Option<Self>;
}

pub fn arguments(source: &Source, transition: usize, given: &[&dyn Encode]) -> Result<Json, Error> {
    let parameters = source.model().transitions.get(transition).into_iter().flat_map(|it| &it.parameters);
    written(parameters.map(|it| &it.field), given)
}

pub fn key(source: &Source, given: &[&dyn Encode]) -> Result<Json, Error> {
    written(source.model().variables.iter().filter(|it| it.is_key).map(|it| &it.field), given)
}

fn written<'f>(
    fields: impl Iterator<Item = &'f Field> + Clone,
    given: &[&dyn Encode],
) -> Result<Json, Error> {
    let values = encode_fields(fields.clone(), given);
    let values = values.ok_or_else(|| Refusal::new(RefusalKind::BadInput, "a map lacks one of its keys"))?;
    Ok(fields_to_json(fields, &values, Secrets::Expose))
}

pub async fn load(client: &Client, source: &'static Source, handle: &str) -> Result<Option<Found>, Error> {
    client.perform(source, Operation::Load(handle.to_owned())).await
}

pub async fn find(client: &Client, source: &'static Source, key: Json) -> Result<Option<Found>, Error> {
    client.perform(source, Operation::Find(key)).await
}

pub async fn start(
    client: &Client,
    source: &'static Source,
    role: Option<&Caller>,
    arguments: Json,
) -> Result<Found, Error> {
    let caller = role.unwrap_or(&client.caller).clone();
    client
        .perform(source, Operation::Call { caller, at: None, transition: 0, arguments })
        .await?
        .ok_or_else(unreadable)
}

impl Client {
    /// Who its calls are made for.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    async fn perform(&self, source: &'static Source, operation: Operation) -> Result<Option<Found>, Error> {
        let view = self.keeper.perform(source, &self.caller, operation).await?;
        Ok(view.map(|view| {
            let place = Place {
                client: self.clone(),
                source,
                handle: view.handle.clone(),
                revision: view.revision,
                caught: view.caught.clone(),
            };
            Found { place, view }
        }))
    }
}

impl Place {
    pub fn handle(&self) -> &str {
        &self.handle
    }

    pub fn caught(&self) -> Option<&str> {
        self.caught.as_deref()
    }

    pub fn revision(&self) -> i64 {
        self.revision
    }

    pub async fn call(
        self,
        transition: usize,
        role: Option<&Caller>,
        arguments: Json,
    ) -> Result<Found, Error> {
        let (caller, at) = (role.unwrap_or(&self.client.caller).clone(), Some((self.handle, self.revision)));
        self.client
            .perform(self.source, Operation::Call { caller, at, transition, arguments })
            .await?
            .ok_or_else(unreadable)
    }
}

impl Found {
    pub fn read<T: Stored>(&self) -> Option<T> {
        T::of(self)
    }

    pub fn loaded<T: Stored>(&self) -> Result<T, Error> {
        let message =
            "the instance runs an earlier version of the machine, whose data is of other types; migrate it";
        Ok(self.read().ok_or_else(|| Refusal::new(RefusalKind::NeedsMigration, message))?)
    }

    pub fn taken<T>(&self, next: Option<T>) -> Result<T, Error> {
        next.ok_or_else(unreadable)
    }

    pub fn place(&self) -> Place {
        self.place.clone()
    }

    pub fn in_state(&self, state: usize) -> Option<()> {
        (self.place.source.model().states.get(state)?.name == self.view.state).then_some(())
    }

    /// The inner option, here and below, is `None` for what is hidden from the token's caller.
    pub fn field<T: Decode>(&self, state: usize, position: usize) -> Option<Option<T>> {
        self.member(
            &self.view.data,
            &self.place.source.model().states.get(state)?.fields.get(position)?.field,
        )
    }

    pub fn variable<T: Decode>(&self, position: usize) -> Option<Option<T>> {
        self.member(&self.view.data, &self.place.source.model().variables.get(position)?.field)
    }

    pub fn parameter<T: Decode>(&self, prop: usize, position: usize) -> Option<Option<T>> {
        let prop = self.place.source.model().props.get(prop)?;
        self.member(self.view.established.get(&prop.name)?, prop.parameters.get(position)?)
    }

    /// The inner option is `None` unless it is established.
    pub fn prop<T: Stored>(&self, prop: usize) -> Option<Option<T>> {
        let held = self.view.established.get(&self.place.source.model().props.get(prop)?.name);
        if held.is_some() { self.read().map(Some) } else { Some(None) }
    }

    pub fn reply<T: Decode>(&self, transition: usize) -> Option<T> {
        self.decode(&self.view.reply, self.place.source.model().transitions.get(transition)?.reply.as_ref()?)
    }

    /// For a transition that need not reply. A result does not tell that from a reply of `null`.
    pub fn optional_reply<T: Decode>(&self, transition: usize) -> Option<Option<T>> {
        if self.view.reply.is_null() { Some(None) } else { self.reply(transition).map(Some) }
    }

    fn member<T: Decode>(&self, object: &Json, field: &Field) -> Option<Option<T>> {
        match object.get(&field.json_name) {
            Some(json) if self.view.shows_hidden || !field.is_hidden => {
                self.decode(json, &field.ty).map(Some)
            }
            _ => field.is_hidden.then_some(None),
        }
    }

    fn decode<T: Decode>(&self, json: &Json, ty: &Type) -> Option<T> {
        T::decode(
            &Reader::for_host(self.place.source.model(), Default::default()).value("", json, ty).ok()?,
            ty,
        )
    }
}

/// Another step came at the same time, or the instance runs another version.
fn unreadable() -> Error {
    Error::new(
        ErrorKind::Unconfirmed,
        "the step was taken, but its result is not of the expected type; load the instance again",
    )
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("caller", &self.caller).finish_non_exhaustive()
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at revision {}", self.handle, self.revision)
    }
}
