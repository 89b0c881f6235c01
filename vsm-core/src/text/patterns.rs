//! The pattern for each test of a text against a constant. An error says what is wrong with the constant.

use regex_syntax::escape;

/// Every date of the years 0000 to 9999.
pub const DATE: &str = concat!(
    r"[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)",
    r"|(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-02-29",
);

pub fn starts_with(start: &str) -> String {
    format!("(?s){}.*", escape(start))
}

pub fn ends_with(end: &str) -> String {
    format!("(?s).*{}", escape(end))
}

pub fn contains(part: &str) -> String {
    format!("(?s).*{}.*", escape(part))
}

/// As in a `.gitignore`, anchored at both ends. One trailing `/` of the text is ignored.
pub fn glob(glob: &str) -> Result<String, String> {
    let segments: Vec<&str> = glob.strip_suffix('/').unwrap_or(glob).split('/').collect();
    let mut pattern = "(?s)".to_owned();
    for (position, &segment) in segments.iter().enumerate() {
        let is_last = position + 1 == segments.len();
        let is_all_stars = !segment.is_empty() && segment.bytes().all(|byte| byte == b'*');
        pattern += &match (segment, is_last) {
            ("**", false) => "(?:.*/)?".to_owned(),
            ("**", true) => "(?:.*[^/]|.+/)".to_owned(),
            // `docs/*` must not match `docs/`, which stands for `docs`.
            (_, true) if is_all_stars => "(?:[^/]+/?|/)".to_owned(),
            (_, true) => glob_segment(segment)? + "/?",
            (_, false) => glob_segment(segment)? + "/",
        };
    }
    Ok(pattern)
}

fn glob_segment(segment: &str) -> Result<String, String> {
    let (mut pattern, mut rest) = (String::new(), segment.chars().peekable());
    let plain = |character: char| escape(&character.to_string());
    while let Some(character) = rest.next() {
        match character {
            '*' => pattern += "[^/]*",
            '?' => pattern += "[^/]",
            '\\' => pattern += &plain(rest.next().ok_or("a `\\` has nothing after it")?),
            '[' => {
                let negation =
                    if rest.next_if(|next| matches!(next, '!' | '^')).is_some() { "^" } else { "" };
                let mut members = String::new();
                loop {
                    match rest.next().ok_or("a `[` has no `]`")? {
                        ']' if !members.is_empty() => break,
                        '[' if rest.peek() == Some(&':') => {
                            return Err("a named class such as `[:alpha:]` is not supported".to_owned());
                        }
                        '-' if !members.is_empty() && rest.peek() != Some(&']') => members.push('-'),
                        '\\' => members += &plain(rest.next().ok_or("a `\\` has nothing after it")?),
                        member => members += &plain(member),
                    }
                }
                pattern += &format!("[[{negation}{members}]&&[^/]]");
            }
            _ => pattern += &plain(character),
        }
    }
    Ok(pattern)
}

pub fn is_under(folder: &str) -> Result<String, String> {
    let Some(folder) = plain_folder(folder) else {
        return Err("a folder has no `.`, `..` or empty segment, backslash or control character".to_owned());
    };
    let (any, no_dot) = (r"[^/\\\p{Cc}]", r"[^./\\\p{Cc}]");
    let below = format!(r"(?:/(?:\.?{no_dot}{any}*|\.\.{any}+))");
    Ok(if folder.is_empty() { format!("/|{below}+") } else { format!("{}{below}*", escape(folder)) })
}

/// What [`is_under`] matches, for a folder that is known only at run time. Nothing is under one that it refuses.
pub fn lies_under(path: &str, folder: &str) -> bool {
    let Some(below) = plain_folder(folder).and_then(|folder| path.strip_prefix(folder)) else { return false };
    match below.strip_prefix('/') {
        Some(segments) => path == "/" || segments.split('/').all(is_plain_segment),
        None => below.is_empty() && !path.is_empty(),
    }
}

/// The folder without its trailing `/`, so the root is empty.
fn plain_folder(folder: &str) -> Option<&str> {
    let trimmed = folder.strip_suffix('/').unwrap_or(folder);
    let is_plain = trimmed.strip_prefix('/').unwrap_or(trimmed).split('/').all(is_plain_segment);
    (is_plain || folder == "/").then_some(trimmed)
}

fn is_plain_segment(segment: &str) -> bool {
    !matches!(segment, "" | "." | "..") && !segment.contains(|c: char| c == '\\' || c.is_control())
}

pub fn has_host(host: &str) -> Result<String, String> {
    // Where no path comes first, some parsers take an `@` in the query to end a user's name.
    let rest = r"(?:/[^\p{Cc}]*|[?#][^@\\\s\p{Cc}]*)?";
    Ok(format!("{}{}?://{}(?::[0-9]{{1,5}})?{rest}", any_case("http"), any_case("s"), name(host)?))
}

pub fn has_domain(domain: &str) -> Result<String, String> {
    // Mail servers can route on `%` and `!`, and decode `=?`, so those are left out. A leading `-` can pass for an option.
    let word = "[A-Za-z0-9_][A-Za-z0-9_+'-]*";
    Ok(format!(r"{word}(?:\.{word})*@{}", name(domain)?))
}

/// A name such as `example.com`. `*.example.com` stands for every name below it.
fn name(written: &str) -> Result<String, String> {
    let (below, name) =
        written.strip_prefix("*.").map_or(("", written), |name| (r"(?:[A-Za-z0-9-]+\.)+", name));
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !name.split('.').all(is_label) {
        return Err("a name is ASCII letters, digits, `-` and `.`, and may begin with `*.`".to_owned());
    }
    Ok(format!("{below}{}", any_case(name)))
}

/// `(?i)` would also take `K`, the Kelvin sign, for `k`.
fn any_case(text: &str) -> String {
    let each = text.chars().map(|c| match c.is_ascii_alphabetic() {
        true => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        false => escape(&c.to_string()),
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::TextPattern;

    fn check(pattern: Result<String, String>, good: &[&str], bad: &[&str]) {
        let pattern = TextPattern::new(&pattern.unwrap()).unwrap();
        good.iter().for_each(|text| assert!(pattern.matches(text), "{text:?} in {pattern:?}"));
        bad.iter().for_each(|text| assert!(!pattern.matches(text), "{text:?} in {pattern:?}"));
    }

    #[test]
    fn globs_go_by_segments() {
        check(glob("**/*.env"), &[".env", "a/b/c.env", "/a/.env/", "a\n/b.env"], &["a.env/b", "a.envy"]);
        check(glob("docs/*"), &["docs/a", "docs/a/"], &["docs", "docs/", "docs/a/b"]);
        check(glob("a/**/b"), &["a/b", "a/x/y/b"], &["ab", "a/xb"]);
        check(glob("a/**"), &["a/b", "a/b/c/"], &["a", "a/"]);
        check(glob(r"[!a-c]?\*[]-]"), &["dx*]", "zz*-"], &["ax*]", "/x*]", "dxx]"]);
        assert!(glob("[a").is_err() && glob("a\\").is_err());
    }

    #[test]
    fn a_folder_means_the_same_as_a_constant_and_at_run_time() {
        let good = ["/srv", "/srv/a", "/srv/.a/...", "/srv/..a/é b"];
        let bad = [
            "",
            "/",
            "/srvx",
            "/srv/",
            "/srv//a",
            "/srv/.",
            "/srv/../etc",
            "/srv/a\\b",
            "/srv/\u{85}",
            "srv",
        ];
        check(is_under("/srv/"), &good, &bad);
        for folder in ["/srv", "/", "srv", "/srv/a", "/srv/..", "", "//"] {
            let pattern = is_under(folder).ok().map(|pattern| TextPattern::new(&pattern).unwrap());
            for path in good.iter().chain(&bad) {
                let expected = pattern.as_ref().is_some_and(|pattern| pattern.matches(path));
                assert_eq!(lies_under(path, folder), expected, "{path:?} under {folder:?}");
            }
        }
    }

    #[test]
    fn hosts_and_domains_say_no_when_in_doubt() {
        check(
            has_host("*.bank.example"),
            &["https://a.bank.example", "HTTP://A.b.BANK.example:8443/x@y?z", "https://a.bank.example?q=1"],
            &[
                "https://bank.example",
                "https://a.bank.example.evil.example",
                "https://a.bank.example@evil.example",
                "https://a.bank.example:1@evil.example",
                "https://a.bank.example\\@evil.example",
                "https://a.bank.example#@evil.example",
                "https://evil.example/.bank.example",
                "https://a.ban\u{212a}.example",
                "https://a%2e.bank.example",
                "ftp://a.bank.example",
            ],
        );
        check(
            has_domain("example.com"),
            &["a.b+c@Example.COM"],
            &[
                "a@evil.example,b@example.com",
                "A <a@example.com>",
                "a%evil@example.com",
                "-oQx@example.com",
                "a@b.example.com",
            ],
        );
        assert!(has_host("https://example.com").is_err() && has_domain("@example.com").is_err());
    }

    #[test]
    fn the_date_pattern_agrees_with_the_calendar() {
        let pattern = TextPattern::new(DATE).unwrap();
        let leap_days = (0..10_000).map(|year| format!("{year:04}-02-29"));
        let days = (0..14 * 33).map(|n| format!("2025-{:02}-{:02}", n / 33, n % 33));
        for text in leap_days.chain(days) {
            assert_eq!(pattern.matches(&text), crate::time::parse_date(&text).is_some(), "{text}");
        }
    }
}
