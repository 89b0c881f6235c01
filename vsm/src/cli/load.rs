//! Finds, reads and compiles `.vsm` files.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use vsm_core::source::SourceFile;
use vsm_core::{Machine, Sources, Span};
use vsm_dsl::{Code, Compilation, Diagnostic, MAX_FILE_BYTES};

use super::{Failure, output};

/// One file, valid or not.
pub struct Source {
    pub path: String,
    pub compilation: Compilation,
}

/// Compiles each file, and each machine in each folder and below it.
pub fn sources(paths: &[PathBuf]) -> Result<Vec<Source>, Failure> {
    let mut sources = Vec::new();
    for path in paths {
        if !path.is_dir() {
            sources.push(Source::read(path));
            continue;
        }
        let files = files(path)?;
        let before = sources.len();
        let is_wanted = |source: &Source| !source.compilation.is_library || source.compilation.has_errors();
        sources.extend(files.iter().map(|file| Source::read(file)).filter(is_wanted));
        if sources.len() == before {
            return Err(Failure::new(format!("there is no machine in `{}`", path.display()))
                .help("a machine is a `.vsm` file with a `machine Name;` line"));
        }
    }
    Ok(sources)
}

/// The file at `path`, or the `.vsm` files in that folder and below it.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    files_under(path).map_err(|error| Failure::new(format!("cannot list `{}`: {error}", path.display())))
}

/// Replaces a file's text in one step, so that a full disk or a crash leaves it as it was. A byte-order mark and
/// `\r\n` line ends stay, so that only the changed lines differ.
pub fn rewrite(path: &Path, text: &str) -> Result<(), Failure> {
    let replace = || {
        // A link keeps pointing at the file, and a file that may not be written is not replaced either.
        let path = path.canonicalize()?;
        let permissions = std::fs::OpenOptions::new().write(true).open(&path)?.metadata()?.permissions();
        let text = saved_like(&std::fs::read(&path)?, text);
        let draft = path.with_file_name(format!(".vsm-draft-{}", std::process::id()));
        let mut file = std::fs::File::create_new(&draft)?;
        file.set_permissions(permissions)
            .and_then(|()| file.write_all(text.as_bytes()))
            .and_then(|()| file.sync_all())
            .and_then(|()| std::fs::rename(&draft, &path))
            .inspect_err(|_| drop(std::fs::remove_file(&draft)))
    };
    replace().map_err(|error| Failure::new(format!("cannot write `{}`: {error}", path.display())))
}

fn saved_like(old: &[u8], text: &str) -> String {
    let mark = if old.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
    let has_returns =
        old.split_inclusive(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r\n"));
    let text = text.trim_start_matches('\u{feff}');
    mark.to_owned()
        + &if has_returns { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.to_owned() }
}

/// The one valid machine at `path`. Its diagnostics go to standard error.
pub fn machine(path: &Path) -> Result<Machine, Failure> {
    one(path)?.machine().cloned()
}

/// The one file at `path`, valid or not. Its diagnostics go to standard error.
pub fn one(path: &Path) -> Result<Source, Failure> {
    let Ok([source]) = <[Source; 1]>::try_from(sources(&[path.to_owned()])?) else {
        return Err(
            Failure::new(format!("`{}` holds several machines", path.display())).help("name one file")
        );
    };
    for diagnostic in &source.compilation.diagnostics {
        output::eprint(format_args!("{}\n\n", diagnostic.render(&source.compilation.sources, true)));
    }
    Ok(source)
}

impl Source {
    fn read(path: &Path) -> Self {
        let name = path.to_string_lossy().into_owned();
        // An empty file would pass as a library, though it is more likely what a failed export left.
        let is_blank = |text: &str| text.trim_start_matches('\u{feff}').trim().is_empty();
        let text = read_text(path)
            .and_then(|text| if is_blank(&text) { Err("it is empty".to_owned()) } else { Ok(text) });
        let compilation = match text {
            Ok(text) => vsm_dsl::compile(&name, &text, &mut |used| read_text(Path::new(used))),
            Err(reason) => Compilation {
                sources: Sources { files: vec![SourceFile { path: name.clone(), text: String::new() }] },
                diagnostics: vec![Diagnostic::new(
                    Code::UnreadableFile,
                    Span::default(),
                    format!("cannot read `{name}`: {reason}"),
                )],
                ..Compilation::default()
            },
        };
        Self { path: name, compilation }
    }

    pub fn machine(&self) -> Result<&Machine, Failure> {
        match &self.compilation.machine {
            _ if self.compilation.has_errors() => Err(Failure::new(format!("`{}` is invalid", self.path))),
            Some(machine) => Ok(machine),
            None => Err(Failure::new(format!("`{}` is a library, not a machine", self.path))
                .help("name a file that has a `machine Name;` line")),
        }
    }
}

/// Reads just enough of an oversized file for the compiler to refuse it.
pub fn read_text(path: &Path) -> Result<String, String> {
    read_text_from(std::fs::File::open(path).map_err(|error| error.to_string())?)
}

pub fn read_text_from(reader: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > MAX_FILE_BYTES {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err("it is UTF-16; save it as UTF-8".to_owned());
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = 1 + error.as_bytes()[..error.utf8_error().valid_up_to()]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
        format!("line {line} is not UTF-8; save the file as UTF-8")
    })
}

/// In order of name. Hidden entries, such as editors' lock files, and links to folders are passed over.
fn files_under(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let (mut pending, mut files) = (vec![folder.to_owned()], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if entry.file_type()?.is_dir() {
                pending.push(entry.path());
            } else if entry.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("vsm"))
            {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    Ok(files)
}

/// A style that no prompt has would change nothing.
pub fn check_style<'m>(
    style: Option<&str>,
    machines: impl IntoIterator<Item = &'m Machine>,
) -> Result<(), Failure> {
    let declared = machines.into_iter().flat_map(|machine| &machine.styles).map(String::as_str);
    let known: std::collections::BTreeSet<_> = declared.chain(vsm_core::spelling::OWN_STYLES).collect();
    let Some(style) = style.filter(|style| !known.contains(style)) else { return Ok(()) };
    let known = vsm_core::show::alternatives(known.iter().map(|name| format!("`{name}`")));
    let failure = Failure::new(format!("no prompt has the style `{}`", vsm_core::show::visible(style)));
    Err(failure.help(format!("name {known}")).status(2))
}
