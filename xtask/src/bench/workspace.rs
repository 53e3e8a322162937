//! Writes the workspace that `bench worktrees` builds unless it is given another.
//!
//! It has three layers of four libraries and a program on top. Each library uses two of the layer below it.

use std::fmt::Write;

use anyhow::Result;

use super::builder::{Builder, DEPENDENCIES};

const LAYERS: [&str; 3] = ["low", "middle", "high"];
const WIDTH: usize = 4;
/// This makes the workspace's own crates more than half of a cold build. The benchmark shows their share.
const RECORDS_PER_LIBRARY: usize = 32;

/// A record as an application would have it, with derived code and generic code. `NAME` is replaced.
const RECORD: &str = r#"
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct NAME {
    pub id: u64,
    pub title: String,
    pub tags: Vec<String>,
    pub parent: Option<Box<NAME>>,
}

impl NAME {
    pub fn normalize(text: &str) -> Option<String> {
        let mut record: Self = toml::from_str(text).ok()?;
        record.tags.sort_by_key(|tag| tag.len());
        toml::to_string(&record).ok()
    }
}
"#;
const MAIN: &str = r#"
use clap::Parser;

#[derive(Parser)]
struct Search {
    pattern: String,
}

fn main() {
    let pattern = Search::parse().pattern;
    let total = high0::count(&pattern) + high1::count(&pattern) + high2::count(&pattern) + high3::count(&pattern);
    println!("{total} {:?} {:?}", regex::Regex::new(&pattern), zstd::encode_all(pattern.as_bytes(), 0));
}
"#;

pub fn write(builder: &Builder, folder: &str) -> Result<()> {
    let package = |name: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n[dependencies]\n");
    for (depth, layer) in LAYERS.iter().enumerate() {
        for index in 0..WIDTH {
            let name = format!("{layer}{index}");
            let mut manifest =
                package(&name) + "serde = { version = '1', features = ['derive'] }\ntoml = '1'\n";
            let (mut source, mut count) = (String::new(), "0".to_owned());
            for below in LAYERS[..depth]
                .last()
                .iter()
                .flat_map(|below| [index, (index + 1) % WIDTH].map(|index| format!("{below}{index}")))
            {
                writeln!(manifest, "{below}.path = '../{below}'")?;
                write!(count, " + {below}::count(text)")?;
            }
            for record in (0..RECORDS_PER_LIBRARY).map(|number| format!("Record{number}")) {
                source += &RECORD.replace("NAME", &record);
                write!(count, " + {record}::normalize(text).iter().len()")?;
            }
            writeln!(source, "\npub fn count(text: &str) -> usize {{ {count} }}")?;
            builder.write(&format!("{folder}/{name}/Cargo.toml"), &manifest)?;
            builder.write(&format!("{folder}/{name}/src/lib.rs"), &source)?;
        }
    }
    let mut manifest = format!("[workspace]\n{}{DEPENDENCIES}zstd = '0.13'\n", package("app"));
    (0..WIDTH).try_for_each(|index| writeln!(manifest, "high{index}.path = 'high{index}'"))?;
    builder.write(&format!("{folder}/Cargo.toml"), &manifest)?;
    builder.write(&format!("{folder}/src/main.rs"), MAIN)?;
    builder.write(&format!("{folder}/.gitignore"), "/target\n")?;
    ["cargo generate-lockfile -q", "git init -q", "git add .", "git commit -qm start"]
        .iter()
        .try_for_each(|line| builder.run_in(folder, line))
}
