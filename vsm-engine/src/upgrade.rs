//! Upgrading a store of format 1. No other file knows that format, except for the defaults in `instance.rs`.
//!
//! Every part can be done again, so a crash or a second process does no harm. The store is marked last of all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use serde::Deserialize;
use vsm_core::Json;
use vsm_core::model::TransitionId;

use crate::digest::digest;
use crate::driver::state::CallState;
use crate::driver::stored::{QUESTIONS, StoredQuestion};
use crate::engine::commit::Writes;
use crate::engine::instance::Body;
use crate::engine::journal::{Entry, EntryKind};
use crate::engine::projects::{DEFAULT_PROJECT, Project, name_for, scope};
use crate::engine::repeats::receipt_name;
use crate::engine::request::{Asked, CallContext};
use crate::engine::results::{DeliveryStatus, ResultPlan, last_result_record, read_report};
use crate::engine::start::gate_instance_name;
use crate::engine::{Caller, Engine, Error, ErrorKind, Request};
use crate::format::{format_of, from_stored};
use crate::host::BindingsFile;
use crate::store::{Filter, Record, Rows};
use crate::wall_clock;

#[derive(Deserialize)]
struct OldBindings {
    path: PathBuf,
    text: String,
}

#[derive(Deserialize)]
struct OldBody {
    bindings: Option<String>,
}

#[derive(Deserialize)]
struct OldQuestion {
    id: String,
    caller: String,
    roles: Vec<String>,
    is_operator: bool,
    machine: String,
    version: String,
    bindings: Option<String>,
    fixed_time: Option<i64>,
    instance: Option<String>,
    call: String,
    arguments: Json,
    asks_arguments: bool,
    request_id: Option<String>,
    step: CallState,
    is_paused: bool,
    asked_at: i64,
}

#[derive(Deserialize)]
struct OldAnswer {
    arguments: Json,
    report: Json,
}

/// By a machine's name and the id of the bindings that it was served with.
type ByBindings<T> = BTreeMap<(String, String), T>;

pub(crate) async fn from_format_1(engine: &Engine) -> Result<(), Error> {
    let store = &*engine.store;
    let mut files = HashMap::new();
    for (name, body) in store.records("bindings/").await? {
        let OldBindings { path, text } = from_stored(&name, &body)?;
        files.insert(name.trim_start_matches("bindings/").to_owned(), BindingsFile::new(&path, &text));
    }
    let mut questions = Vec::new();
    for (name, body) in store.records(QUESTIONS).await? {
        if format_of(&name, &body)? == 1 {
            questions.push((name.clone(), from_stored::<OldQuestion>(&name, &body)?));
        }
    }
    // When each was last used, and with which version.
    let mut uses: ByBindings<(i64, String)> = BTreeMap::new();
    let mut owners = BTreeSet::new();
    for (_, question) in &questions {
        if let Some(id) = question.bindings.clone() {
            uses.insert((question.machine.clone(), id), (0, question.version.clone()));
        }
    }
    let mut rows = Rows::new(store, Filter::default());
    while let Some(row) = rows.next().await? {
        let (Ok(body), Ok(OldBody { bindings: Some(id) })) =
            (Body::of(&row), from_stored(&row.id, &row.body))
        else {
            continue;
        };
        let latest = uses.entry((row.machine.clone(), id.clone())).or_default();
        *latest = latest.clone().max((body.configuration.now, body.version.clone()));
        owners.insert((row.machine, id, body.version, row.owner));
    }
    let projects = find_projects(engine, &files, uses).await?;
    let project_of = |machine: &str, bindings: Option<&String>| {
        let found = bindings.and_then(|id| projects.get(&(machine.to_owned(), id.clone())));
        found.map_or(DEFAULT_PROJECT, String::as_str)
    };
    for (machine, id, version, owner) in &owners {
        let scope = scope(machine, project_of(machine, Some(id)));
        skip_if_damaged(point_to_gate_instance(engine, (version, &scope), owner, files.get(id)).await)?;
    }
    if projects.values().any(|name| name != DEFAULT_PROJECT) {
        separate_projects(engine, project_of).await?;
    }
    for (name, body) in store.records("answer/").await? {
        skip_if_damaged(convert_answer(engine, &name, from_stored(&name, &body)?).await)?;
        store.forget(&name).await?;
    }
    for (name, question) in questions {
        let project = project_of(&question.machine, question.bindings.as_ref()).to_owned();
        match skip_if_damaged(convert_question(engine, question, project).await)?.flatten() {
            Some(question) => store.put(question.to_record()?).await?,
            None => drop(store.forget(&name).await?),
        }
    }
    // They hold the text of each `vsm.toml`, with any credential that was written into it.
    for id in files.keys() {
        store.forget(&format!("bindings/{id}")).await?;
    }
    Ok(store.finish_upgrade().await?)
}

/// In the default store, each folder that still exists is a project. One that is gone may have been renamed, so its
/// instances stay with the first project, as all did.
async fn find_projects(
    engine: &Engine,
    files: &HashMap<String, BindingsFile>,
    uses: ByBindings<(i64, String)>,
) -> Result<ByBindings<String>, Error> {
    let mut uses: Vec<_> =
        uses.into_iter().filter_map(|(key, used)| Some((files.get(&key.1)?, key, used))).collect();
    let exists = |file: &BindingsFile| file.path.parent().is_some_and(|folder| folder.exists());
    uses.sort_by_key(|(file, _, (time, _))| std::cmp::Reverse((exists(file), *time)));
    let mut found = BTreeMap::new();
    for (file, (machine, id), (_, version)) in uses {
        let name = loop {
            let known: Vec<_> =
                engine.projects().await?.into_iter().filter(|it| it.machine == machine).collect();
            let name = match (known.iter().find(|it| it.folder() == file.path.parent()), file.path.parent()) {
                (Some(same), _) => break same.name.clone(),
                _ if known.is_empty() => DEFAULT_PROJECT.to_owned(),
                (_, Some(folder)) if engine.is_default_store && exists(file) => name_for(folder),
                _ => break DEFAULT_PROJECT.to_owned(),
            };
            let project = Project::new(&name, &machine, &version, Some(file.clone()));
            engine.store.keep(project.to_record()?).await?;
        };
        found.insert((machine, id), name);
    }
    Ok(found)
}

/// Moves instances, and then their keys, out of the first project.
async fn separate_projects<'p>(
    engine: &Engine,
    project_of: impl Fn(&str, Option<&String>) -> &'p str,
) -> Result<(), Error> {
    let (mut rows, mut scopes) = (Rows::new(&*engine.store, Filter::default()), HashMap::new());
    while let Some(row) = rows.next().await? {
        let (Ok(body), Ok(OldBody { bindings })) = (Body::of(&row), from_stored(&row.id, &row.body)) else {
            continue;
        };
        let project =
            if bindings.is_some() { project_of(&row.machine, bindings.as_ref()) } else { body.project() };
        while let Some(Some(mut instance)) = skip_if_damaged(engine.load(&row.id).await)? {
            if *instance.project == *project {
                if project != DEFAULT_PROJECT {
                    scopes.insert(row.id.clone(), instance.scope());
                }
                break;
            }
            instance.project = project.into();
            let entry = Entry::checkpoint(EntryKind::Migration, &instance).with("project", project);
            engine.commit(&engine.change(instance, entry, Writes::default())?).await?;
        }
    }
    // A machine's name may begin with any letter, and a prefix finds only those that go on in ASCII.
    let machines: BTreeSet<_> = scopes.values().filter_map(|scope| scope.split('@').next()).collect();
    for prefix in machines.into_iter().map(|machine| format!("key/{machine}/")) {
        for (name, holder) in engine.store.records(&prefix).await? {
            let Some(scope) = scopes.get(&holder) else { continue };
            let new_name = name.replacen(&prefix, &format!("key/{scope}/"), 1);
            engine.store.keep(Record::permanent(new_name, holder)).await?;
            engine.store.forget(&name).await?;
        }
    }
    Ok(())
}

/// A gate over HTTP knew a caller's instance by the receipt of its `start`.
async fn point_to_gate_instance(
    engine: &Engine,
    (version, scope): (&str, &str),
    owner: &str,
    file: Option<&BindingsFile>,
) -> Result<(), Error> {
    let version = engine.versions.get(version).await?;
    let paths = [Some(String::new()), file.map(|file| file.path.display().to_string())];
    for (path, role) in paths.iter().flatten().flat_map(|path| [(path, "agent"), (path, "host")]) {
        let start = Request::start(Caller::operator(owner, Some(role.to_owned())), &version.machine.name);
        let start = Request { request_id: Some(format!("gate {path}")), ..start };
        let receipt =
            engine.receipt(receipt_name(&version, &version.machine.name, &start).as_deref()).await?;
        if let Some(id) = receipt.and_then(|report| report.instance) {
            let record = Record::permanent(gate_instance_name(scope, owner), id.clone());
            engine.store.keep(Record { instance: Some(id), ..record }).await?;
        }
    }
    Ok(())
}

/// `None` if it had lapsed, or holds a secret.
async fn convert_question(
    engine: &Engine,
    old: OldQuestion,
    project: String,
) -> Result<Option<StoredQuestion>, Error> {
    let instance = engine.load(old.instance.as_deref().unwrap_or_default()).await?;
    if instance.as_ref().map(|instance| instance.revision) != old.step.revision {
        return Ok(None);
    }
    let (version, project) = match &instance {
        Some(instance) => (instance.version.clone(), instance.project.to_string()),
        None => (engine.versions.get(&old.version).await?, project),
    };
    let caller = Caller { name: old.caller, roles: old.roles, is_operator: old.is_operator };
    let request = Request {
        instance: old.instance,
        call: old.call,
        arguments: old.arguments,
        asks_arguments: old.asks_arguments,
        request_id: old.request_id,
        ..Request::start(caller, &old.machine)
    };
    let transition = version.machine.transition_named(&request.call);
    let is_own = transition.is_some_and(|id| request.caller.acts_for_person(&version.machine, id));
    let data =
        instance.as_ref().filter(|_| is_own).map(|instance| engine.data_digest(instance, &request.call));
    let mut state = old.step;
    state.asked = Some(Asked { generation: 0, data });
    state.offered.iter_mut().for_each(|consent| consent.version.clone_from(&version.id));
    let call_id = engine.call_id(&version, &scope(&old.machine, &project), &request);
    let context =
        CallContext { project, version: version.id.clone(), fixed_time: old.fixed_time, server: None };
    Ok((!request.has_secret(&version.machine)).then_some(StoredQuestion {
        id: old.id,
        call_id,
        machine: old.machine,
        context,
        request,
        state,
        is_paused: old.is_paused,
        asked_at: old.asked_at,
        is_answered: false,
        is_news: false,
    }))
}

/// The record's name is a digest of the call, so each transition is tried.
async fn convert_answer(engine: &Engine, name: &str, old: OldAnswer) -> Result<(), Error> {
    let report = read_report(old.report)?;
    let Some(instance) = engine.load(report.instance.as_deref().unwrap_or_default()).await? else {
        return Ok(());
    };
    let (machine, key) = (instance.machine(), engine.sealing_key());
    for id in machine.transition_ids() {
        let mut request = Request::on(Caller::agent(&*instance.owner), &*instance.id, &machine[id].json_name);
        request.arguments = old.arguments.clone();
        request.instance.take_if(|_| id == TransitionId::START);
        let arguments =
            if old.arguments.members().is_empty() { String::new() } else { old.arguments.canonical() };
        let subject = request.instance.clone().unwrap_or_else(|| format!("{} {arguments}", machine.name));
        if digest([key, &instance.owner, &subject, &request.call])
            .starts_with(name.trim_start_matches("answer/"))
        {
            let call_id = engine.call_id(&instance.version, &instance.scope(), &request);
            let plan =
                ResultPlan { call_id, generation: wall_clock(), status: DeliveryStatus::Owed, may_ask: true };
            engine.store.put(last_result_record(plan, &report)?).await?;
        }
    }
    Ok(())
}

/// One damaged instance must not keep the others from being opened.
fn skip_if_damaged<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.kind() == ErrorKind::Damaged => {
            tracing::warn!(%error, "a part of the store cannot be upgraded");
            Ok(None)
        }
        result => result.map(Some),
    }
}
