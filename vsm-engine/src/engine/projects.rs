//! Telling apart machines that have one name in one store, and knowing a machine again after its folder has moved.
//!
//! Instances, keys and limits belong to a project. Whoever names a store means its machines of one name to be
//! replicas of each other. In the default store, each folder is a project.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::instance::Body;
use super::versions::Version;
use super::{Engine, Error, is_report_only};
use crate::digest::short_digest;
use crate::format::{from_stored, read_record, to_stored};
use crate::host::BindingsFile;
use crate::store::{Filter, Record, Rows};

/// The first project of each machine's name.
pub(crate) const DEFAULT_PROJECT: &str = "default";

/// How many earlier folders a project is still known by.
const MOST_FOLDERS: usize = 15;

/// A machine of a project, as it was last served.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Project {
    pub name: String,
    pub machine: String,
    pub version: String,
    /// Its folder is the project's. `None` for a host written in Rust.
    pub bindings: Option<BindingsFile>,
    /// What the file system knows its folders by, whatever they are called. The latest is the last.
    folder_ids: Vec<String>,
    machine_file: Option<PathBuf>,
    /// The same as it was named, before any link was followed.
    named_file: Option<PathBuf>,
    /// Whether it is used only when it is named, as a trial beside its folder's own project is.
    needs_naming: bool,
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
        let all = records.iter().map(|(name, body)| from_stored(name, body));
        let mut all: Vec<Project> = all.collect::<Result<_, _>>()?;
        // No other server may take a report-only gate's project for its own.
        all.retain(|project| !is_report_only(&project.name));
        Ok(all)
    }

    pub(super) async fn find_project(
        &self,
        version: &Version,
        bindings: Option<&BindingsFile>,
        known: &[Project],
    ) -> Result<Project, Error> {
        self.check_project_name()?;
        let file = version.machine.sources.files.first().filter(|_| bindings.is_some());
        let own = Project {
            machine_file: file.and_then(|file| Path::new(&file.path).canonicalize().ok()),
            named_file: file.and_then(|file| std::path::absolute(&file.path).ok()),
            ..Project::new(DEFAULT_PROJECT, &version.machine.name, &version.id, bindings.cloned())
        };
        let name = match &self.named_project {
            Some(name) => name.clone(),
            None if bindings.is_none() => DEFAULT_PROJECT.to_owned(),
            None => self.project_by_folder(&own, known).await?,
        };
        let stored = known.iter().find(|it| it.machine == own.machine && it.name == name);
        let is_folders_own = known.iter().any(|it| it.name == name && !it.needs_naming);
        let mut folder_ids = stored.map_or(&[][..], |it| &it.folder_ids).to_vec();
        folder_ids.retain(|id| !own.folder_ids.contains(id));
        folder_ids.drain(..folder_ids.len().saturating_sub(MOST_FOLDERS));
        folder_ids.extend(own.folder_ids.iter().cloned());
        let needs_naming = self.named_project.is_some() && name != DEFAULT_PROJECT && !is_folders_own;
        Ok(Project { name, folder_ids, needs_naming, ..own })
    }

    /// Refuses to guess, since a wrong guess would reset a limit or mix two projects.
    async fn project_by_folder(&self, own: &Project, known: &[Project]) -> Result<String, Error> {
        let is_taken = self.is_default_store
            && known.iter().any(|it| it.machine == own.machine && it.name == DEFAULT_PROJECT);
        let known: Vec<_> = known.iter().filter(|other| !other.is_beside(own)).collect();
        let namesakes = || known.iter().filter(|other| other.machine == own.machine && !other.needs_naming);
        let in_folder = namesakes().filter(|other| other.has_folder_of(own));
        if let Some(same) = in_folder.max_by_key(|other| other.bindings_name() == own.bindings_name()) {
            return Ok(same.name.clone());
        }
        for other in &known {
            if let Some(problem) = other.why_it_may_be(own, self.is_default_store)
                && self.has_instances(other).await?
            {
                let help = match other.machine == own.machine {
                    true => format!(
                        "pass `--project {}` to go on with those, or `--project NAME` to begin afresh",
                        other.name
                    ),
                    false => format!(
                        "call it `{}` again, or pass `--project {}` once to leave those behind",
                        other.machine, other.name
                    ),
                };
                return Err(Error::Setup(format!("{problem}\nhelp: {help}")));
            }
        }
        let mut namesakes = namesakes().filter(|_| self.is_default_store);
        let moved =
            namesakes.find(|other| other.has_place_of(own) || (other.is_gone() && other.is_copy_of(own)));
        Ok(match (moved, own.folder()) {
            (Some(moved), _) => moved.name.clone(),
            (None, Some(folder)) if is_taken => name_for(folder),
            (None, _) => DEFAULT_PROJECT.to_owned(),
        })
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
        let folder_ids = Vec::from_iter(bindings.as_ref().and_then(|file| folder_id(file.path.parent()?)));
        let (name, machine, version) = (name.to_owned(), machine.to_owned(), version.to_owned());
        Self { name, machine, version, bindings, folder_ids, ..Self::default() }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.bindings.as_ref()?.path.parent()
    }

    pub fn to_record(&self) -> Result<Record, Error> {
        Ok(Record::permanent(record_name(&self.machine, &self.name), to_stored(self)?))
    }

    /// Why `new`, which no project knows by its folder, may be this one under another name or in another place.
    fn why_it_may_be(&self, new: &Self, is_default_store: bool) -> Option<String> {
        let (machine, name, place) = (&self.machine, &self.name, self.folder()?.display());
        if *machine != new.machine {
            let file = new.folder()?.join(self.machine_file.as_ref()?.file_name()?);
            let is_replaced = self.has_folder_of(new) && !file.exists() && self.is_gone();
            let is_same_file = self.machine_file == new.machine_file
                || (self.has_folder_of(new) && file.canonicalize().ok() == new.machine_file);
            return (is_same_file || is_replaced).then(|| {
                format!(
                    "this folder's machine was called `{machine}`, which has instances; as `{}` its limits would begin \
                     afresh, and their timers would never fire",
                    new.machine
                )
            });
        }
        if self.needs_naming {
            return self
                .has_folder_of(new)
                .then(|| format!("`{machine}` has instances that were served from here as `{name}`"));
        }
        if !is_default_store {
            let is_another = self.version != new.version
                && self.text() != new.text()
                && !self.is_gone()
                && !self.has_place_of(new);
            return (is_another && name == DEFAULT_PROJECT)
                .then(|| format!("the store has instances of another `{machine}`, from `{place}`"));
        }
        let is_related = self.is_gone()
            || self.has_place_of(new)
            || (self.machine_file.is_some() && self.machine_file == new.machine_file);
        let is_moved = self.is_copy_of(new) && (self.is_gone() || self.has_place_of(new));
        (is_related && !is_moved).then(|| format!("`{machine}` has instances that were served from `{place}`, which has since been moved or replaced"))
    }

    /// Whether `new` has its folder, and other bindings beside its own, as a sandbox has.
    fn is_beside(&self, new: &Self) -> bool {
        let own_file = self.bindings_name().zip(new.folder()).map(|(name, folder)| folder.join(name));
        self.has_folder_of(new)
            && self.bindings_name() != new.bindings_name()
            && own_file.is_some_and(|file| file.exists())
    }

    fn bindings_name(&self) -> Option<&OsStr> {
        self.bindings.as_ref()?.path.file_name()
    }

    fn has_folder_of(&self, new: &Self) -> bool {
        match new.folder_ids.last().filter(|_| !self.folder_ids.is_empty()) {
            Some(id) => self.folder_ids.contains(id),
            None => self.folder() == new.folder(),
        }
    }

    /// Whether `new` is served from the same path, though that may lead to another folder.
    fn has_place_of(&self, new: &Self) -> bool {
        self.folder() == new.folder()
            || (self.named_file.is_some() && self.named_file == new.named_file && self.text() == new.text())
    }

    fn is_copy_of(&self, new: &Self) -> bool {
        self.version == new.version && self.text() == new.text()
    }

    fn is_gone(&self) -> bool {
        self.machine_file.as_deref().or(self.folder()).is_some_and(|path| !path.exists())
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
