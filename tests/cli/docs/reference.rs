//! The reference pages are complete, and every page's examples and links are valid.

use std::fs;

use super::{blocks, page, pages};
use crate::support::*;

/// Returns the text between each `opening` and the next `closing`.
fn between<'a>(text: &'a str, opening: &str, closing: &str) -> Vec<&'a str> {
    text.split(opening).skip(1).map(|rest| rest.split_once(closing).unwrap().0).collect()
}

#[test]
fn every_config_example_loads() {
    let world = World::new();
    let pages = pages();
    // A block that is added to a file is not a whole file. The tests of the guides load those.
    let examples = pages.iter().flat_map(|(_, text)| blocks(text));
    let examples: Vec<_> =
        examples.filter(|block| block.language == "toml" && !block.tag.starts_with("append=")).collect();
    assert!(examples.len() > 10);
    for example in examples {
        world.write("marshal.toml", example.text);
        world.run("list").passes();
    }
    world.marshal("check --config").arg(repository().join("marshal.toml")).finish().passes();
}

#[test]
fn the_example_of_pick_gives_the_answer_shown() {
    let world = World::new();
    let page = page("reference/library.md");
    let [input, output] = between(&page, "```json\n", "```").try_into().unwrap();
    world.write("input", input);
    assert_eq!(
        world.sh("marshal pick < input").finish().json(),
        serde_json::from_str::<Value>(output).unwrap()
    );
}

#[test]
fn every_config_key_is_described() {
    let world = World::new();
    let configuration = page("reference/config.md");
    let mut schemas = vec![world.run("schema").json()];
    while let Some(schema) = schemas.pop() {
        for key in schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys()) {
            assert!(configuration.contains(&format!("`{key}`")), "{key}");
        }
        schemas.extend(schema.as_object().into_iter().flat_map(|fields| fields.values().cloned()));
        schemas.extend(schema.as_array().into_iter().flatten().cloned());
    }
}

#[test]
fn every_command_is_described_with_each_of_its_own_flags() {
    let world = World::new();
    let json_page = page("reference/json.md");
    let page = page("reference/commands.md");
    let help = world.run("--help").passes().stdout;
    let global_flags = flags_in_help(&help);
    let introduction = page.split("\n## ").next().unwrap();
    for flag in &global_flags {
        assert!(["--help", "--version"].contains(flag) || mentions_flag(introduction, flag), "{flag}");
    }

    let commands = between(&help, "Everyday:\n", "Options:\n")[0].lines();
    let names = commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut undocumented = Vec::new();
    for name in names {
        let mut description = description_of(name, &page);
        assert!(!description.is_empty(), "{name}");
        if !description_of(name, &json_page).is_empty() {
            description += "--json";
        }
        let help = world.run(&format!("{name} --help")).passes().stdout;
        for flag in flags_in_help(&help) {
            if !global_flags.contains(&flag) && !mentions_flag(&description, flag) {
                undocumented.push(format!("{name} {flag}"));
            }
        }
    }
    assert!(undocumented.is_empty(), "commands.md lacks {undocumented:?}");
}

/// Returns the long flags that a help page defines, but not those that its text only refers to.
fn flags_in_help(help: &str) -> Vec<&str> {
    let definitions = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    definitions
        .filter_map(|line| line.split_whitespace().take(2).find(|word| word.starts_with("--")))
        .filter_map(|flag| flag.split('[').next())
        .collect()
}

/// Returns the first cell of each table row that is about `command`.
///
/// Such a row names the command, or is in the table of its flags.
fn description_of(command: &str, page: &str) -> String {
    let mut description = String::new();
    for table in page.split("\n\n") {
        let lists_its_flags = table.starts_with(&format!("| Flag of `{command}` |"));
        for cell in table.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next()) {
            let names_it = cell.contains(&format!("`{command}`")) || cell.contains(&format!("`{command} "));
            if names_it || lists_its_flags {
                description += &format!("{cell}\n");
            }
        }
    }
    description
}

/// Compares whole words, so that `--force` does not pass for `--for`.
fn mentions_flag(text: &str, flag: &str) -> bool {
    text.split(|character: char| !character.is_alphanumeric() && character != '-').any(|word| word == flag)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, text) in pages() {
        for link in between(&text, "](", ")") {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let target = fs::read_to_string(target).unwrap_or_else(|_| panic!("{path:?} links to {link}"));
            let slug = |heading: &str| {
                heading
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(['`', '\''], "")
                    .replace(' ', "-")
            };
            assert!(
                anchor.is_empty() || target.lines().any(|line| line.starts_with('#') && slug(line) == anchor),
                "{link}"
            );
        }
    }
}
