//! Which processes are alive. Each locks a file beside the store, and the system unlocks it at the moment
//! that the process dies, so there is no lease to wait out and no clock to trust.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::lock;
use crate::store::{StoreError, new_runner};

pub(super) struct Runners {
    folder: PathBuf,
    own: Mutex<Option<(i64, File)>>,
}

impl Runners {
    pub(super) fn beside(store: &Path) -> Self {
        let mut folder = store.as_os_str().to_owned();
        folder.push("-runners");
        Self { folder: folder.into(), own: Mutex::new(None) }
    }

    pub(super) fn register(&self) -> Result<i64, StoreError> {
        let mut own = lock(&self.own);
        let runner = match &*own {
            Some((runner, _)) if self.path(*runner).exists() => return Ok(*runner),
            Some((runner, _)) => *runner,
            None => new_runner(),
        };
        *own = Some((runner, self.create_locked(runner).map_err(|error| self.unavailable(&error))?));
        self.remove_unlocked_files().map_err(|error| self.unavailable(&error))?;
        Ok(runner)
    }

    pub(super) fn is_running(&self, runner: i64) -> Result<bool, StoreError> {
        is_locked(&self.path(runner)).map_err(|error| self.unavailable(&error))
    }

    /// The file gets its name only once it is locked, so that nobody takes it for a dead process's.
    fn create_locked(&self, runner: i64) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let unnamed = self.path(runner).with_extension("new");
        let file = File::create(&unnamed)?;
        file.lock()?;
        fs::rename(unnamed, self.path(runner))?;
        Ok(file)
    }

    fn remove_unlocked_files(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.extension().is_none() && is_locked(&path).is_ok_and(|is_locked| !is_locked) {
                // Another process may have been quicker.
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }

    fn path(&self, runner: i64) -> PathBuf {
        self.folder.join(runner.to_string())
    }

    fn unavailable(&self, error: &io::Error) -> StoreError {
        StoreError::Unavailable(format!("`{}`: {error}", self.folder.display()))
    }
}

impl Drop for Runners {
    fn drop(&mut self) {
        if let Some((runner, _)) = lock(&self.own).take() {
            // A file that stays is removed by the next process.
            fs::remove_file(self.path(runner)).ok();
        }
    }
}

fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
    }
}
