//! Finds the program that a command really runs, and the subcommands or tasks among its arguments.

/// The words that only start the program that is named after them.
const WRAPPERS: [&str; 14] = [
    "npx",
    "bunx",
    "exec",
    "dlx",
    "env",
    "cross-env",
    "dotenv",
    "dotenv-cli",
    "c8",
    "nyc",
    "npm",
    "pnpm",
    "yarn",
    "bun",
];
/// The packages whose program has another name than the package itself.
const PROGRAMS_OF_PACKAGES: [(&str, &str); 7] = [
    ("@angular/cli", "ng"),
    ("@babel/cli", "babel"),
    ("@playwright/test", "playwright"),
    ("@rspack/cli", "rspack"),
    ("@swc/cli", "swc"),
    ("@typescript/native-preview", "tsgo"),
    ("webpack-cli", "webpack"),
];

/// Returns the name of the program that really runs, followed by its arguments.
pub(crate) fn without_wrappers(words: &[String]) -> Vec<&str> {
    let belongs_to_wrapper = |word: &&str| {
        WRAPPERS.contains(word) || word.starts_with('-') || word.starts_with(".env") || word.contains('=')
    };
    let mut words: Vec<&str> = words.iter().map(String::as_str).skip_while(belongs_to_wrapper).collect();
    if let Some(program) = words.first_mut() {
        *program = program_name(program);
    }
    words
}

/// Returns the program that a path or a package stands for, as `biome` for `@biomejs/biome@2`.
fn program_name(word: &str) -> &str {
    let name_start = word.rfind('/').map_or(0, |slash| slash + 1);
    let name_end = word[name_start..].find('@').map_or(word.len(), |at| name_start + at);
    let renamed = PROGRAMS_OF_PACKAGES.iter().find(|(package, _)| *package == &word[..name_end]);
    renamed.map_or(&word[name_start..name_end], |(_, program)| program)
}

/// Returns the arguments that are neither options nor their values, for a program whose options are unknown.
///
/// A word after an option is taken for its value, as in `dist --profile dev`. But a command needs something
/// to do, so such words count if there is no other, as in `--verbose dev`.
pub(crate) fn operands<'a>(args: &[&'a str]) -> Vec<&'a str> {
    let may_take_value = |word: &str| {
        let has_value = word.contains('=') || word.ends_with(|last: char| last.is_ascii_digit());
        word.starts_with('-') && word != "--" && !has_value
    };
    let (mut certain, mut possible) = (Vec::new(), Vec::new());
    for (index, &word) in args.iter().enumerate().filter(|(_, word)| !word.starts_with('-')) {
        if index > 0 && may_take_value(args[index - 1]) { possible.push(word) } else { certain.push(word) }
    }
    if certain.is_empty() { possible } else { certain }
}

/// Returns the tasks that a monorepo runner is asked for, or `None` if the program is no such runner.
pub(crate) fn monorepo_tasks<'a>(program: &str, args: &[&'a str]) -> Option<Vec<&'a str>> {
    // What follows `--` goes to the tasks.
    let args = args.split(|word| *word == "--").next().unwrap_or_default();
    // In `web:test`, the part before the first colon is a project.
    let without_project = |target: &'a str| target.split_once(':').map_or(target, |(_, task)| task);
    Some(match (program, operands(args).as_slice()) {
        ("nx", ["run-many" | "affected", ..]) => nx_targets(args),
        ("nx", ["run", target, ..]) => vec![without_project(target)],
        // The word after the task is a project, which may well be called `server`.
        ("nx", [task, ..]) => vec![task],
        ("turbo" | "lerna" | "lage", ["run"]) => operands(&Vec::from_iter(without_word(args, "run"))),
        ("turbo" | "lerna" | "lage", ["run", tasks @ ..]) | ("turbo" | "lage", tasks) => tasks.to_vec(),
        ("nx" | "lerna", _) => Vec::new(),
        _ => return None,
    })
}

fn without_word<'a>(args: &[&'a str], unwanted: &str) -> impl Iterator<Item = &'a str> {
    args.iter().copied().filter(move |word| *word != unwanted)
}

/// Returns the values of nx's `--targets`, which may be separated by spaces or by commas.
fn nx_targets<'a>(args: &[&'a str]) -> Vec<&'a str> {
    let mut targets = Vec::new();
    let mut is_in_list = false;
    for word in args.iter().flat_map(|word| word.split(['=', ','])) {
        if word.starts_with('-') {
            is_in_list = matches!(word, "-t" | "--target" | "--targets");
        } else if is_in_list {
            targets.push(word);
        }
    }
    targets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_named_without_its_folder_scope_or_version() {
        let words =
            ["tsc", "./node_modules/.bin/tsc", "vitest@^4", "@biomejs/biome@2", "@angular/cli@20", "@"];
        assert_eq!(words.map(program_name), ["tsc", "tsc", "vitest", "biome", "ng", ""]);
    }

    #[test]
    fn a_runners_tasks_are_told_from_its_projects_and_options() {
        for (line, tasks) in [
            ("turbo test --filter server -- dev", "test"),
            ("turbo --filter web run build dev", "build dev"),
            ("turbo run --parallel dev", "dev"),
            ("nx build server", "build"),
            ("nx run server:test:ci", "test:ci"),
            ("nx affected -t lint test -p server", "lint test"),
            ("nx run-many --targets=build,serve", "build serve"),
            ("lerna run test --scope server", "test"),
            ("lerna publish", ""),
        ] {
            let words: Vec<&str> = line.split(' ').collect();
            assert_eq!(monorepo_tasks(words[0], &words[1..]).unwrap().join(" "), tasks, "{line}");
        }
    }
}
