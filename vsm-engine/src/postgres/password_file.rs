//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::path::Path;

/// `None` if there is no such file, or if other users may read it.
pub(super) fn read(path: &Path) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).ok().filter(fs::Metadata::is_file)?) & 0o077
        != 0
    {
        tracing::warn!(
            "`{}` is ignored, since other users have access to it; run `chmod 600` on it",
            path.display()
        );
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim_start_matches('\u{feff}').to_owned())
}

/// The password on the first line that fits the host, port, database and user.
pub(super) fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let fits = |fields: &Vec<String>| {
        fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted)
    };
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(fields).filter(fits).find_map(|fields| fields.into_iter().nth(wanted.len()))
}

/// A backslash makes the next character plain.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => field.push(letters.next().unwrap_or(letter)),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn colons_and_backslashes_are_escaped() {
        let text = "#*:*:*:*:no\n*:*\n\\:\\:1:*:shop:*:a\\:b\\\\c\r\n*:*:*:*:later";
        assert_eq!(super::find(text, ["::1", "5432", "shop", "ann"]).unwrap(), r"a:b\c");
    }
}
