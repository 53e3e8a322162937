//! Imports run one way, and `pick` touches nothing outside itself.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

/// Each part of the source, and the others that it may use.
const LAYERS: [(&str, &[&str]); 10] = [
    ("cli", &["ui", "run", "config", "job", "problem", "queue", "process", "permit", "pick"]),
    ("ui", &["run", "config", "job", "problem", "queue", "pick"]),
    ("run", &["config", "job", "problem", "queue", "process", "permit", "pick"]),
    ("config", &["problem", "queue", "process", "pick"]),
    ("job", &["problem", "queue", "pick"]),
    ("problem.rs", &["queue"]),
    ("queue", &["permit", "pick"]),
    ("process", &[]),
    ("permit.rs", &[]),
    ("pick", &[]),
];

fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            let text = fs::read_to_string(path).unwrap();
            vec![(path.into(), text.lines().filter(|line| !line.trim_start().starts_with("//")).collect())]
        }
    }
}

/// The word after each `start`.
fn words_after<'a>(code: &'a str, start: &str) -> Vec<&'a str> {
    let word =
        |rest: &'a str| rest.split(|sign: char| !sign.is_alphanumeric() && sign != '_').next().unwrap();
    code.split(start).skip(1).map(word).collect()
}

#[test]
fn imports_run_one_way() {
    for (part, allowed) in LAYERS {
        for (path, code) in sources(&repository().join("marshal").join(part)) {
            for used in words_after(&code, "crate::") {
                assert!(used == part || allowed.contains(&used), "{path:?} uses `crate::{used}`");
            }
        }
    }
}

#[test]
fn pick_uses_no_clock_file_process_or_sibling() {
    let manifest = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let crates = manifest.lines().filter_map(|line| Some(line.split_once(" = ")?.0.replace('-', "_")));
    let mut forbidden: Vec<String> = crates
        .filter(|name| !["serde", "serde_json", "thiserror"].contains(&name.as_str()))
        .map(|name| format!(" {name}::"))
        .collect();
    forbidden.extend(
        [
            "super::super",
            "core::",
            "unsafe",
            "extern",
            "static mut",
            "print!",
            "println!",
            "dbg!",
            "env!",
            "include",
        ]
        .map(String::from),
    );

    for (path, code) in sources(&repository().join("marshal/pick")) {
        for used in words_after(&code, "std::") {
            assert!(
                ["cmp", "collections", "fmt", "iter", "mem", "ops", "str"].contains(&used),
                "{path:?} uses `std::{used}`"
            );
        }
        let code = code.replace(['(', '<', '&', '{', '['], " ");
        assert_eq!(forbidden.iter().find(|word| code.contains(*word)), None, "{path:?}");
        assert!(!path.ends_with("mod.rs") || !code.contains("super::"), "{path:?}");
    }
}
