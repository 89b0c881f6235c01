//! Telling apart machines that have one name in one store, and knowing a machine again after its folder has moved.
//!
//! Instances, keys and limits belong to a project. Whoever names a store means its machines of one name to be
//! replicas of each other. In the default store, each folder is a project.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::instance::Body;
use super::versions::Version;
use super::{Engine, Error};
use crate::digest::short_digest;
use crate::format::{from_stored, read_record, to_stored};
use crate::host::BindingsFile;
use crate::store::{Filter, Record, Rows};

/// The first project of each machine's name.
pub(crate) const DEFAULT_PROJECT: &str = "default";

/// A machine of a project, as it was last served.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Project {
    pub name: String,
    pub machine: String,
    pub version: String,
    /// Its folder is the project's. `None` for a host written in Rust.
    pub bindings: Option<BindingsFile>,
    /// What the file system knows that folder by, whatever it is called.
    pub folder_id: Option<String>,
    pub machine_file: Option<PathBuf>,
}

/// The name that keys and other records go by.
pub(crate) fn scope(machine: &str, project: &str) -> String {
    if project == DEFAULT_PROJECT { machine.to_owned() } else { format!("{machine}@{project}") }
}

impl Engine {
    /// Finds the project that a machine belongs to, and notes that it is being served from here.
    pub(super) async fn claim_project(
        &self,
        version: &Version,
        bindings: Option<&BindingsFile>,
    ) -> Result<String, Error> {
        loop {
            let known = self.projects().await?;
            let project = self.find_project(version, bindings, &known).await?;
            let record = project.to_record()?;
            // Two new projects that start together must not both take the first name.
            match known.iter().find(|it| (&it.machine, &it.name) == (&project.machine, &project.name)) {
                Some(stored) if *stored == project => {}
                Some(_) => self.store.put(record).await?,
                None if self.store.keep(record).await? => {}
                None => continue,
            }
            return Ok(project.name);
        }
    }

    pub(super) async fn project_of(
        &self,
        version: &Version,
        bindings: &BindingsFile,
    ) -> Result<String, Error> {
        Ok(self.find_project(version, Some(bindings), &self.projects().await?).await?.name)
    }

    /// The `vsm.toml` that a project's machine was last served with.
    pub(super) async fn bindings_of(
        &self,
        machine: &str,
        project: &str,
    ) -> Result<Option<BindingsFile>, Error> {
        let project: Option<Project> = read_record(&*self.store, &record_name(machine, project)).await?;
        Ok(project.and_then(|project| project.bindings))
    }

    pub(crate) async fn projects(&self) -> Result<Vec<Project>, Error> {
        let records = self.store.records("project/").await?;
        Ok(records.iter().map(|(name, body)| from_stored(name, body)).collect::<Result<_, _>>()?)
    }

    async fn find_project(
        &self,
        version: &Version,
        bindings: Option<&BindingsFile>,
        known: &[Project],
    ) -> Result<Project, Error> {
        let file = version.machine.sources.files.first().filter(|_| bindings.is_some());
        let own = Project {
            machine_file: file.and_then(|file| Path::new(&file.path).canonicalize().ok()),
            ..Project::new(DEFAULT_PROJECT, &version.machine.name, &version.id, bindings.cloned())
        };
        let namesakes = || known.iter().filter(|other| other.machine == own.machine);
        let same_folder =
            namesakes().find(|other| own.folder_id.is_some() && other.folder_id == own.folder_id);
        let name = match (
            &self.named_project,
            same_folder.or_else(|| namesakes().find(|it| it.folder() == own.folder())),
        ) {
            (Some(name), _) | (None, Some(Project { name, .. })) => name.clone(),
            (None, None) if bindings.is_none() => DEFAULT_PROJECT.to_owned(),
            (None, None) => self.project_for_new_folder(&own, known).await?,
        };
        Ok(Project { name, ..own })
    }

    /// Refuses to guess, since a wrong guess would reset a limit or mix two projects.
    async fn project_for_new_folder(&self, own: &Project, known: &[Project]) -> Result<String, Error> {
        let (machine, folder) = (&own.machine, own.folder().unwrap_or(Path::new("")));
        let choose = |other: &Project, problem: String| {
            let help = format!(
                "pass `--project {}` to go on with those, or `--project NAME` to begin afresh",
                other.name
            );
            Error::Setup(format!("{problem}\nhelp: {help}"))
        };
        for other in known.iter().filter(|it| it.machine != *machine && it.machine_file.is_some()) {
            if other.machine_file == own.machine_file && self.has_instances(other).await? {
                return Err(Error::Setup(format!(
                    "this file's machine was called `{0}`, which has instances; as `{machine}` its limits would begin \
                     afresh, and their timers would never fire\n\
                     help: call it `{0}` again, or pass `--project NAME` to leave those instances behind",
                    other.machine
                )));
            }
        }
        let namesakes: Vec<_> = known.iter().filter(|other| other.machine == *machine).collect();
        for other in namesakes.iter().filter(|it| self.is_default_store || it.name == DEFAULT_PROJECT) {
            let Some(place) = other.folder() else { continue };
            let (is_same_version, has_same_bindings) =
                (other.version == own.version, other.text() == own.text());
            let place_name = place.display();
            match (self.is_default_store, place.exists()) {
                (true, false) if is_same_version && has_same_bindings => return Ok(other.name.clone()),
                (true, false) if self.has_instances(other).await? => {
                    let problem = format!(
                        "`{machine}` has instances that were served from `{place_name}`, which is gone"
                    );
                    return Err(choose(other, problem));
                }
                (false, true)
                    if !is_same_version && !has_same_bindings && self.has_instances(other).await? =>
                {
                    let problem =
                        format!("the store has instances of another `{machine}`, from `{place_name}`");
                    return Err(choose(other, problem));
                }
                _ => {}
            }
        }
        let is_taken = self.is_default_store && namesakes.iter().any(|other| other.name == DEFAULT_PROJECT);
        Ok(if is_taken { name_for(folder) } else { DEFAULT_PROJECT.to_owned() })
    }

    async fn has_instances(&self, project: &Project) -> Result<bool, Error> {
        let mut rows =
            Rows::new(&*self.store, Filter { machine: Some(&project.machine), ..Filter::default() });
        while let Some(row) = rows.next().await? {
            if Body::of(&row)?.project() == project.name {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Project {
    pub fn new(name: &str, machine: &str, version: &str, bindings: Option<BindingsFile>) -> Self {
        let folder_id = bindings.as_ref().and_then(|file| folder_id(file.path.parent()?));
        let (name, machine, version) = (name.to_owned(), machine.to_owned(), version.to_owned());
        Self { name, machine, version, bindings, folder_id, machine_file: None }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.bindings.as_ref()?.path.parent()
    }

    pub fn to_record(&self) -> Result<Record, Error> {
        Ok(Record::permanent(record_name(&self.machine, &self.name), to_stored(self)?))
    }

    fn text(&self) -> Option<&str> {
        self.bindings.as_ref().map(|file| file.text_digest.as_str())
    }
}

/// A name for a further project, such as `shop-3fa9`. The folder's may have been another project's before.
pub(crate) fn name_for(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name: String =
        name.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect();
    format!("{name}-{:.6}", uuid::Uuid::new_v4().simple().to_string())
}

/// A file system gives a deleted folder's number to the next, so the time of its making is needed too.
fn folder_id(folder: &Path) -> Option<String> {
    let about = folder.metadata().ok()?;
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(&about);
    #[cfg(not(unix))]
    let number = 0;
    let made = about.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    Some(format!("{number}-{}", made.as_nanos()))
}

fn record_name(machine: &str, project: &str) -> String {
    format!("project/{}", short_digest([machine, project]))
}
