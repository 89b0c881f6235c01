//! The part of vsm's environment that a child process gets. The rest may hold credentials.

use std::ffi::OsString;

/// These say who and where the user is, and hold no secret.
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER",
    // Language and time zone
    "LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME", "TZ",
    // Folders
    "TEMP", "TMP", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME",
    // Certificate authorities
    "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE",
    // Hosts to reach without a proxy
    "NO_PROXY", "no_proxy",
    // Windows
    "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMDATA",
    "PROGRAMFILES", "PROGRAMFILES(X86)", "SYSTEMDRIVE", "SYSTEMROOT", "USERNAME", "USERPROFILE", "WINDIR",
];

/// These lose their user name and password. Leaving them out whole would send the child round the proxy.
const PROXIES: &[&str] =
    &["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "all_proxy", "http_proxy", "https_proxy"];

/// `variable` reads vsm's own environment.
pub(crate) fn environment(variable: impl Fn(&str) -> Option<OsString>) -> Vec<(&'static str, OsString)> {
    let plain = VARIABLES.iter().filter_map(|&name| Some((name, variable(name)?)));
    let proxies = PROXIES
        .iter()
        .filter_map(|&name| Some((name, without_credentials(variable(name)?.to_str()?).into())));
    plain.chain(proxies).collect()
}

fn without_credentials(proxy: &str) -> String {
    let Some((before, place)) = proxy.rsplit_once('@') else { return proxy.to_owned() };
    match before.split_once("://") {
        Some((scheme, _)) if !scheme.contains(':') => format!("{scheme}://{place}"),
        _ => place.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_passed_on_without_its_credentials() {
        for (proxy, expected) in [
            ("http://proxy.test:3128", "http://proxy.test:3128"),
            ("socks5://ann:hun@ter2@proxy.test", "socks5://proxy.test"),
            ("ann:hun://ter2@proxy.test:3128", "proxy.test:3128"),
        ] {
            let passed = environment(|name| (name == "https_proxy").then(|| proxy.into()));
            assert_eq!(passed, [("https_proxy", expected.into())]);
        }
    }
}
