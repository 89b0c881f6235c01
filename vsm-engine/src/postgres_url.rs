//! Takes a `postgres://` URL apart. No error repeats anything that may be part of a password.

use std::fmt;

use percent_encoding::percent_decode_str;

/// The options of libpq, each with its environment variable if it has one.
pub(crate) const OPTIONS: &[(&str, Option<&str>)] = &[
    ("application_name", Some("PGAPPNAME")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("client_encoding", None),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("dbname", Some("PGDATABASE")),
    ("fallback_application_name", None),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("keepalives", None),
    ("keepalives_count", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_retries", None),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("options", Some("PGOPTIONS")),
    ("passfile", Some("PGPASSFILE")),
    ("password", Some("PGPASSWORD")),
    ("port", Some("PGPORT")),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("service", Some("PGSERVICE")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslcompression", None),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslpassword", None),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslsni", Some("PGSSLSNI")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("tcp_user_timeout", None),
    ("user", Some("PGUSER")),
];

const HOW_TO_ESCAPE: &str = "in a name or a password, write `@` as `%40`, `?` as `%3F` and `&` as `%26`";

/// It is displayed without its password and its query.
pub(crate) struct PostgresUrl<'u> {
    user: &'u str,
    /// The hosts and the database, as written.
    place: &'u str,
    query: &'u str,
    /// Every part, decoded, as the option that it stands for. Of two with one name, the later counts.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "only a connection needs them"))]
    pub options: Vec<(&'static str, String)>,
}

impl<'u> PostgresUrl<'u> {
    /// A password may hold `@`, `?`, `/` and `#` as they are.
    pub fn parse(url: &'u str) -> Result<Self, String> {
        let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.strip_prefix(scheme));
        let (address, query) = split_off_query(rest.ok_or("expected `postgres://…`")?);
        let (credentials, place) = address.rsplit_once('@').unwrap_or(("", address));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        if user.contains(['/', '?']) {
            return Err(format!("the URL has an `@` after its host; {HOW_TO_ESCAPE}"));
        }
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        let servers = servers.split(',').map(host_and_port).collect::<Option<Vec<_>>>();
        let servers = servers.ok_or_else(|| format!("the URL's port is not a number; {HOW_TO_ESCAPE}"))?;
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.into_iter().unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let ports = if ports.contains(|letter| letter != ',') { ports.as_str() } else { "" };

        let mut options = vec![
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", ports),
            ("dbname", database),
        ];
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            options.push(option_in(pair).ok_or_else(|| match pair.split_once('=') {
                Some((name, _)) if !query.contains("password") && !query.contains('@') => {
                    format!("the URL has the unknown option `{name}`")
                }
                _ => format!("the URL has an unknown option; {HOW_TO_ESCAPE}"),
            })?);
        }
        let decoded = options.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| {
            let value = percent_decode_str(value).decode_utf8();
            let value = value.map_err(|_| format!("the URL's `{name}` is not UTF-8; write `%` as `%25`"))?;
            Ok((name, value.into_owned()))
        });
        Ok(Self { user, place, query, options: decoded.collect::<Result<_, String>>()? })
    }

    /// As it is displayed, but with the options that a connection needs.
    pub fn without_password(&self) -> String {
        let is_kept = |pair: &&str| option_in(pair).is_some_and(|(name, _)| !name.ends_with("password"));
        let kept: Vec<_> = self.query.split('&').filter(is_kept).collect();
        if kept.is_empty() || self.is_ambiguous() {
            self.to_string()
        } else {
            format!("{self}?{}", kept.join("&"))
        }
    }

    /// Whether all that comes before some `@` in the query could have been meant as a password.
    fn is_ambiguous(&self) -> bool {
        self.query.contains('@')
    }
}

impl fmt::Display for PostgresUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.user {
            _ if self.is_ambiguous() => f.write_str("postgres://…"),
            "" => write!(f, "postgres://{}", self.place),
            user => write!(f, "postgres://{user}@{}", self.place),
        }
    }
}

/// A `?` that has an `@` after it is part of the password, unless an option stands between the two.
fn split_off_query(rest: &str) -> (&str, &str) {
    let mut splits = rest.match_indices('?').map(|(at, _)| (&rest[..at], &rest[at + 1..]));
    let is_query = |after: &str| {
        after.split_once('@').is_none_or(|(between, _)| {
            let up_to_next_mark = between.split('?').next().unwrap_or_default();
            up_to_next_mark.split('&').any(|pair| option_in(pair).is_some())
        })
    };
    splits.find(|(_, after)| is_query(after)).unwrap_or((rest, ""))
}

/// The known option that `name=value` sets.
fn option_in(pair: &str) -> Option<(&'static str, &str)> {
    let (name, value) = pair.split_once('=')?;
    OPTIONS.iter().find(|(known, _)| *known == name).map(|(known, _)| (*known, value))
}

/// Either may be empty. `None` if the port is not a number.
fn host_and_port(server: &str) -> Option<(&str, &str)> {
    let (host, port) = match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    };
    (port.is_empty() || port.parse::<u16>().is_ok()).then_some((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(url: &str) -> String {
        let options = PostgresUrl::parse(url).unwrap().options;
        options.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_password_may_hold_any_mark() {
        let marks = ["", "?", "@", "#", "/", ":", "&", "=", "%", "+", "12", "?x=y"];
        for (a, b, c) in marks.iter().flat_map(|a| marks.iter().flat_map(move |b| marks.map(|c| (a, b, c)))) {
            let password = format!("{a}q{b}z{c}");
            for (query, rest) in [("", ""), ("?sslmode=require&port=1", " sslmode=require port=1")] {
                let url = format!("postgres://ann:{password}@db/vsm{query}");
                assert_eq!(options(&url), format!("user=ann password={password} host=db dbname=vsm{rest}"));
                let pasted = PostgresUrl::parse(&url).unwrap().without_password();
                assert_eq!(pasted, format!("postgres://ann@db/vsm{query}"));
            }
        }
    }

    #[test]
    fn the_forms_of_libpq_are_read() {
        for (url, expected) in [
            ("postgresql://", ""),
            ("postgres://a,b/vsm", "host=a,b dbname=vsm"),
            ("postgres://[::1]:5433,b", "host=::1,b port=5433,"),
            ("postgres://%2Frun%2Fpg/vsm", "host=/run/pg dbname=vsm"),
            ("postgres://ann@corp:a%40b@db", "user=ann@corp password=a@b host=db"),
            ("postgres://db:1/vsm?password=a@b?c+d", "host=db port=1 dbname=vsm password=a@b?c+d"),
        ] {
            assert_eq!(options(url), expected);
        }
    }

    #[test]
    fn no_error_repeats_part_of_a_password() {
        for url in [
            "postgres://ann:hunter2/vsm",
            "postgres://ann:hunter2?user=x@db",
            "postgres://db/vsm?password=a&hunter2=b",
            "postgres://db/vsm?pasword=a@hunter2",
            "postgres://ann:hunter2%ff@db",
        ] {
            let error = PostgresUrl::parse(url).err().unwrap();
            assert!(!error.contains("hunter2"), "{error}");
        }
        assert!(PostgresUrl::parse("postgres://db?sslmod=require").err().unwrap().contains("`sslmod`"));
    }
}
