//! The source is laid out as the architecture page says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

/// Each part may use only those after it.
const LAYERS: [&str; 22] = [
    "cli", "ui", "ops", "setup", "shim", "jobs", "exec", "cache", "pace", "plan", "config", "files", "tools",
    "history", "team", "queue", "permit", "process", "sys", "policy", "model", "pick",
];

struct SourceFile {
    path: PathBuf,
    /// Without comments and unit tests.
    code: String,
}

fn sources(path: &Path) -> Vec<SourceFile> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return entries.filter(|entry| !entry.ends_with("tests")).flat_map(|entry| sources(&entry)).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Vec::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    vec![SourceFile { path: path.into(), code }]
}

fn part(name: &str) -> Vec<SourceFile> {
    let folder = repository().join("marshal").join(name);
    sources(&if folder.exists() { folder } else { folder.with_extension("rs") })
}

fn first_word(text: &str) -> &str {
    text.split(|sign: char| !sign.is_alphanumeric() && sign != '_').next().unwrap()
}

impl SourceFile {
    /// The first segment of each path under `root`: `a` and `c` of `root::{a::b, c}`.
    fn uses(&self, root: &str) -> Vec<&str> {
        let mut used = Vec::new();
        for rest in self.code.split(root).skip(1) {
            used.push(first_word(rest));
            let mut depth = 0;
            for (index, sign) in rest.char_indices() {
                depth += i32::from(sign == '{') - i32::from(sign == '}');
                match (depth, sign) {
                    (0, _) => break,
                    (1, '{' | ',') => used.push(first_word(rest[index + 1..].trim_start())),
                    _ => {}
                }
            }
        }
        used.retain(|word| !["", "self"].contains(word));
        used
    }

    /// The names of its items of these kinds, at any depth.
    fn declares(&self, kinds: &[&str]) -> Vec<&str> {
        let declared = |line| {
            let mut words = str::split_whitespace(line).skip_while(|word| word.starts_with("pub"));
            kinds.contains(&words.next()?).then(|| words.next().map(first_word))?
        };
        self.code.lines().filter_map(declared).collect()
    }

    fn module(&self) -> &Path {
        if self.path.ends_with("mod.rs") { self.path.parent().unwrap() } else { &self.path }
    }

    fn is_named(&self, name: &str) -> bool {
        let stem = self.module().file_stem().unwrap();
        stem == name || (name == "platform" && stem == std::env::consts::OS)
    }

    /// Whether it has a top-level item of that name for other files to use.
    fn shares(&self, name: &str) -> bool {
        let shared = self.code.lines().filter(|line| line.starts_with("pub")).collect::<Vec<_>>().join("\n");
        let items = SourceFile { path: PathBuf::new(), code: shared };
        items.declares(&["struct", "enum", "trait", "type", "fn", "const", "mod"]).contains(&name)
    }
}

#[test]
fn every_part_is_a_layer_and_on_the_architecture_page_in_order() {
    let entries = fs::read_dir(repository().join("marshal")).unwrap().map(|entry| entry.unwrap().path());
    let found: BTreeSet<_> =
        entries.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()).collect();
    assert_eq!(found, LAYERS.into_iter().chain(["lib", "main"]).map(String::from).collect());

    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `marshal/"));
    assert_eq!(rows.map(first_word).collect::<Vec<_>>(), LAYERS);
}

#[test]
fn imports_run_down_the_layers() {
    for (index, layer) in LAYERS.iter().enumerate() {
        for file in part(layer) {
            for used in file.uses("crate::") {
                assert!(LAYERS[index..].contains(&used), "{:?} uses `crate::{used}`", file.path);
            }
            assert!(!file.code.contains("super::super::"), "{:?}", file.path);
        }
    }
}

#[test]
fn no_files_of_a_folder_import_each_other_in_a_ring() {
    let root = repository().join("marshal");
    let files = sources(&root);
    let mut imports: BTreeMap<PathBuf, Vec<&Path>> = BTreeMap::new();
    for file in &files {
        let mut add_imports = |importer: &Path, names: Vec<&str>| {
            let siblings = files.iter().filter(|other| other.module().parent() == importer.parent());
            for name in names {
                let module = siblings.clone().find(|other| other.is_named(name));
                let used = module.or_else(|| siblings.clone().find(|other| other.shares(name)));
                let used = used.unwrap_or_else(|| panic!("{:?} takes `{name}` from a mod.rs", file.path));
                imports.entry(importer.to_owned()).or_default().push(used.module());
            }
        };
        add_imports(file.module(), file.uses("super::"));
        // A file in a subfolder names its layer's files from the crate's root.
        let mut below_root = file.path.strip_prefix(&root).unwrap().iter();
        if let (Some(layer), Some(child)) = (below_root.next(), below_root.next()) {
            add_imports(&root.join(layer).join(child), file.uses(&format!("crate::{}::", layer.display())));
        }
    }
    // Take away the files that import none of those left, until only rings remain.
    loop {
        let left: BTreeSet<PathBuf> = imports.keys().cloned().collect();
        imports.retain(|_, used| used.iter().any(|used| left.contains(*used)));
        if imports.len() == left.len() {
            break;
        }
    }
    assert!(imports.is_empty(), "{imports:#?}");
}

#[test]
fn pick_model_and_policy_use_no_clock_file_or_process() {
    const PURE_STD: [&str; 13] = [
        "array",
        "borrow",
        "cmp",
        "collections",
        "fmt",
        "iter",
        "mem",
        "num",
        "ops",
        "rc",
        "result",
        "slice",
        "str",
    ];
    const PURE_CRATES: [&str; 8] =
        ["blake3", "bytesize", "jiff", "serde", "serde_json", "strsim", "thiserror", "uuid"];
    const IMPURE: [&str; 14] = [
        "::now",
        "elapsed(",
        "poll_timeout",
        "new_v4",
        "Instant",
        "SystemTime",
        "TimeZone",
        "HashMap",
        "unsafe",
        "static mut",
        "print!",
        "println!",
        "dbg!",
        "env!",
    ];

    let manifest = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let crates = manifest.lines().filter_map(|line| Some(line.split_once(" = ")?.0.replace('-', "_")));
    let other_crates: Vec<String> = crates.filter(|name| !PURE_CRATES.contains(&name.as_str())).collect();
    for file in ["pick", "model", "policy"].into_iter().flat_map(part) {
        let path = &file.path;
        // An error's location is a path that is only shown.
        let also = if path.ends_with("problem.rs") { "path" } else { "time" };
        for used in file.uses("std::") {
            assert!(PURE_STD.contains(&used) || used == also, "{path:?} uses `std::{used}`");
        }
        let code = file.code.replace(['(', '<', '&', '{', '[', '\n'], " ");
        assert_eq!(other_crates.iter().find(|name| code.contains(&format!(" {name}::"))), None, "{path:?}");
        assert_eq!(IMPURE.iter().find(|word| file.code.contains(*word)), None, "{path:?}");
    }
    assert!(part("pick").iter().all(|file| file.uses("crate::").is_empty()));
}

#[test]
fn replies_are_typed() {
    for file in ["cli", "ui", "ops"].into_iter().flat_map(part) {
        assert!(!file.code.contains("json!"), "{:?} builds JSON by hand", file.path);
    }
}
