//! A connection's options, gathered as libpq does: from the URL, then a service file, then the environment.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use tokio_postgres::Config;

use super::password_file;
use crate::postgres_url::{OPTIONS, PostgresUrl};

/// Where Linux distributions keep the server's socket. PostgreSQL's own default is `/tmp`.
const SOCKET_FOLDER: &str = "/var/run/postgresql";

pub(super) struct Settings {
    options: BTreeMap<&'static str, String>,
    /// Where certificates are looked for when no option names them.
    certificate_folder: Option<PathBuf>,
}

impl Settings {
    /// `variable` reads the environment.
    pub fn gather(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let own_file = |unix: &str, windows: &str| match cfg!(windows) {
            true => Some(Path::new(&variable("APPDATA")?).join("postgresql").join(windows)),
            false => Some(Path::new(&variable("HOME")?).join(unix)),
        };
        let options = PostgresUrl::parse(url)?.options.into_iter().collect();
        let mut settings = Self { options, certificate_folder: own_file(".postgresql", "") };
        if let Some(service) = settings.get("service").map(str::to_owned).or_else(|| variable("PGSERVICE")) {
            let path = variable("PGSERVICEFILE").map(PathBuf::from);
            let path = path.or_else(|| own_file(".pg_service.conf", ".pg_service.conf"));
            settings.read_service(&service, &path.unwrap_or_default())?;
        }
        for (name, source) in OPTIONS {
            settings.fall_back(name, source.and_then(variable));
        }
        settings.fall_back("host", Some(settings.get("hostaddr").unwrap_or(default_host()).to_owned()));
        settings.fall_back("user", whoami::username().ok());
        settings.fall_back("dbname", settings.get("user").map(str::to_owned));
        let name = settings.get("fallback_application_name").unwrap_or("vsm").to_owned();
        settings.fall_back("application_name", Some(name));
        settings.fall_back("connect_timeout", Some("5".to_owned()));
        settings.fall_back("keepalives_idle", Some("15".to_owned()));
        let passwords =
            settings.get("passfile").map(PathBuf::from).or_else(|| own_file(".pgpass", "pgpass.conf"));
        if let (None, Some(path)) = (settings.get("password"), passwords) {
            settings.fall_back("password", settings.password_in(&path)?);
        }
        Ok(settings)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// The file that the option `name` gives, or else the user's file `default` if there is one.
    pub fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        let usual = || Some(self.certificate_folder.as_ref()?.join(default)).filter(|path| path.is_file());
        self.get(name).map(PathBuf::from).or_else(usual)
    }

    pub fn uses_only_sockets(&self) -> bool {
        self.targets().all(|target| target.starts_with('/'))
    }

    /// Whether no connection can leave this computer.
    pub fn is_local(&self) -> bool {
        self.targets().all(|target| {
            let is_loopback =
                target.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback());
            is_loopback || target.starts_with('/') || target.eq_ignore_ascii_case("localhost")
        })
    }

    /// Everything but TLS.
    pub fn config(&self) -> Result<Config, String> {
        let mut words = Vec::new();
        for (&name, value) in &self.options {
            let (name, value) = match (name, value.as_str()) {
                // Going on without one of these would be less safe than what was asked for.
                ("require_auth" | "requirepeer" | "sslcrl" | "sslcrldir" | "sslpassword", _)
                | ("gssencmode", "require") => {
                    return Err(format!("vsm does not support PostgreSQL's `{name}`; unset it"));
                }
                ("keepalives_count", count) => ("keepalives_retries", count),
                ("target_session_attrs", "primary") => (name, "read-write"),
                ("target_session_attrs", "standby") => (name, "read-only"),
                ("target_session_attrs", "prefer-standby") => (name, "any"),
                (
                    "client_encoding" | "fallback_application_name" | "gssencmode" | "passfile" | "service",
                    _,
                ) => continue,
                _ if name.starts_with("ssl") && name != "sslnegotiation" => continue,
                other => other,
            };
            words.push(format!("{name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'")));
        }
        words.join(" ").parse().map_err(|error| super::describe(&error))
    }

    /// What is connected to. With a `hostaddr`, the host is only a name to check.
    fn targets(&self) -> impl Iterator<Item = &str> {
        self.get("hostaddr").or(self.get("host")).unwrap_or_default().split(',')
    }

    fn fall_back(&mut self, name: &'static str, value: Option<String>) {
        if let Some(value) = value {
            self.options.entry(name).or_insert(value);
        }
    }

    fn read_service(&mut self, service: &str, path: &Path) -> Result<(), String> {
        let shown = path.display();
        let text = fs::read_to_string(path)
            .map_err(|error| format!("cannot read the service file `{shown}`: {error}"))?;
        let mut lines = (1..).zip(text.lines().map(str::trim));
        if !lines.any(|(_, line)| line == format!("[{service}]")) {
            return Err(format!("`{shown}` has no service `{service}`"));
        }
        let section = lines.take_while(|(_, line)| !line.starts_with('['));
        for (number, line) in section.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            let (name, value) = line.split_once('=').unwrap_or_default();
            let known = OPTIONS.iter().find(|(known, _)| *known == name);
            let (name, _) =
                known.ok_or_else(|| format!("line {number} of `{shown}` sets no known option"))?;
            self.fall_back(name, Some(value.to_owned()).filter(|value| !value.is_empty()));
        }
        Ok(())
    }

    fn password_in(&self, path: &Path) -> Result<Option<String>, String> {
        let Some(text) = password_file::read(path) else { return Ok(None) };
        let option = |name| self.get(name).unwrap_or_default();
        let servers = option("host").split(',').zip(option("port").split(',').cycle());
        let mut passwords = servers.map(|(host, port)| {
            let host = if host == default_host() { "localhost" } else { host };
            let port = if port.is_empty() { "5432" } else { port };
            password_file::find(&text, [host, port, option("dbname"), option("user")])
        });
        // The driver takes one password for all hosts, and none of them may be sent another's.
        let first = passwords.next().flatten();
        if passwords.any(|password| password != first) {
            return Err(format!("`{}` must give all of the hosts the same password", path.display()));
        }
        Ok(first)
    }
}

fn default_host() -> &'static str {
    match cfg!(unix) {
        true if Path::new(SOCKET_FOLDER).is_dir() => SOCKET_FOLDER,
        true => "/tmp",
        false => "localhost",
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::time::Duration;

    use tokio_postgres::config::Host;

    use super::*;

    /// `variables` are words like `PGPORT=1`.
    pub fn gather(url: &str, variables: &str) -> Result<Settings, String> {
        let value =
            |name: &str| variables.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        Settings::gather(url, |name| value(name).map(str::to_owned))
    }

    #[test]
    fn the_environment_fills_in_what_the_url_leaves_out() {
        let variables = r"PGHOST=db.test PGPORT=6432 PGUSER=bob PGDATABASE=shop PGPASSWORD=it's\ PGAPPNAME=till PGOPTIONS=-cx=y PGCONNECT_TIMEOUT=9";
        let config = gather("postgres://ann@?keepalives_count=2&client_encoding=UTF8", variables);
        let config = config.unwrap().config().unwrap();
        assert_eq!(
            (config.get_hosts(), config.get_ports()),
            (&[Host::Tcp("db.test".into())][..], &[6432][..])
        );
        assert_eq!(
            [config.get_user(), config.get_dbname(), config.get_application_name(), config.get_options()],
            ["ann", "shop", "till", "-cx=y"].map(Some)
        );
        assert_eq!(config.get_password(), Some(&br"it's\"[..]));
        assert_eq!(config.get_connect_timeout(), Some(&Duration::from_secs(9)));
        assert_eq!(config.get_keepalives_retries(), Some(2));
    }

    #[test]
    fn a_safeguard_that_cannot_be_kept_is_an_error() {
        for variable in ["PGGSSENCMODE=require", "PGREQUIREAUTH=scram-sha-256", "PGSSLCRL=revoked.pem"] {
            assert!(
                gather("postgres://db.test", variable).unwrap().config().unwrap_err().contains("not support")
            );
        }
    }

    #[cfg(unix)]
    #[test]
    fn the_users_files_give_services_and_passwords() {
        use std::os::unix::fs::PermissionsExt;

        let home = tempfile::tempdir().unwrap();
        let services = "[other]\nport=1\n[shop]\n# The till.\nhost=a.test\nuser=ann\n[last]\nport=2";
        fs::write(home.path().join(".pg_service.conf"), services).unwrap();
        let passwords = home.path().join(".pgpass");
        fs::write(&passwords, "a.test:5432:ann:ann:first\n*:*:*:ann:second").unwrap();
        let variables = format!("HOME={} PGUSER=bob PGSERVICE=shop", home.path().display());
        let password = |url, mode| {
            fs::set_permissions(&passwords, fs::Permissions::from_mode(mode)).unwrap();
            gather(url, &variables).map(|settings| settings.get("password").unwrap_or("none").to_owned())
        };
        assert_eq!(password("postgres://", 0o600).unwrap(), "first");
        assert_eq!(password("postgres://b.test", 0o600).unwrap(), "second");
        assert_eq!(password("postgres://:own@", 0o600).unwrap(), "own");
        assert_eq!(password("postgres://", 0o644).unwrap(), "none");
        assert!(password("postgres://a.test,b.test", 0o600).unwrap_err().contains("the same password"));
        assert!(password("postgres://?service=shops", 0o600).unwrap_err().contains("no service `shops`"));
    }
}
