//! Finds the script or the program that a package manager's command line runs.

use super::options::{self, OptionKind, Place};
use super::package::Manager;
use crate::tools::shell;

/// A flag such as `--color` may be followed by one of these, which is then its value.
const FLAG_VALUES: [&str; 3] = ["true", "false", "always"];

/// A program that runs a package's scripts or programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Launcher {
    Manager(Manager),
    Npx,
    Bunx,
}

impl Launcher {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Manager::ALL.into_iter().rev().map(Self::Manager).chain([Self::Npx, Self::Bunx])
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|launcher| launcher.program() == name)
    }

    pub(crate) fn program(self) -> &'static str {
        match self {
            Self::Manager(manager) => manager.program(),
            Self::Npx => "npx",
            Self::Bunx => "bunx",
        }
    }
}

/// What the name in a command line refers to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Target {
    #[default]
    Script,
    /// A program or the package that has it, as in `npx vitest@4` and `pnpm exec tsc`.
    Program,
    /// The script of that name if there is one, and otherwise the program, as in `yarn vitest`.
    ScriptOrProgram,
    /// Shell text, as in `npx -c 'tsc && jest'`.
    ShellText,
}

/// A command line that runs a script or a program, such as `pnpm --filter web test` or `npx tsc`.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct PackageCall<'a> {
    pub(crate) target: Target,
    pub(crate) name: &'a str,
    /// The arguments of the script or the program, and any `--watch` that bun takes for itself.
    pub(crate) args: Vec<&'a str>,
    pub(super) folder: Option<&'a str>,
    /// The selected packages. This is `None` for just the nearest package, and empty for the whole workspace.
    pub(super) packages: Option<Vec<&'a str>>,
}

impl<'a> PackageCall<'a> {
    /// Returns `None` if the command line runs nothing, or only asks for the manager's help or version.
    pub(crate) fn parse(launcher: Launcher, words: &[&'a str]) -> Option<Self> {
        let (manager, expected, place) = match launcher {
            Launcher::Manager(manager) => (manager, None, Place::Elsewhere),
            Launcher::Npx => (Manager::Npm, Some(Target::Program), Place::Executor),
            Launcher::Bunx => (Manager::Bun, Some(Target::Program), Place::Executor),
        };
        let call = Self::default();
        Parser { launcher, manager, place, expected, is_shell_mode: false, words: words.iter(), call }.parse()
    }

    /// Returns the words of each program that the call may run without going through a script.
    pub(crate) fn programs(&self) -> Vec<Vec<String>> {
        let words = std::iter::once(self.name).chain(self.args.iter().copied());
        match self.target {
            Target::Script => Vec::new(),
            Target::Program | Target::ScriptOrProgram => vec![words.map(str::to_owned).collect()],
            Target::ShellText => {
                let tokens = shell::tokenize(&Vec::from_iter(words).join(" ")).unwrap_or_default();
                let commands = shell::simple_commands(&tokens).into_iter();
                commands.map(|command| command.into_iter().map(str::to_owned).collect()).collect()
            }
        }
    }

    /// Returns the name of the script that the call may run.
    pub(crate) fn script(&self) -> Option<&'a str> {
        match self.target {
            Target::Script | Target::ScriptOrProgram => Some(self.name),
            Target::Program | Target::ShellText => None,
        }
    }
}

struct Parser<'a, 'words> {
    launcher: Launcher,
    manager: Manager,
    place: Place,
    /// What the next operand names. This is `None` until a subcommand such as `run` or `exec` has said so.
    expected: Option<Target>,
    is_shell_mode: bool,
    words: std::slice::Iter<'words, &'a str>,
    call: PackageCall<'a>,
}

impl<'a> Parser<'a, '_> {
    fn parse(mut self) -> Option<PackageCall<'a>> {
        let mut follows_flag = false;
        let mut have_options_ended = false;
        while let Some(&word) = self.words.next() {
            let may_be_a_value = std::mem::take(&mut follows_flag);
            let has_name = !self.call.name.is_empty();
            // Only npm reads its own options after the name, and `npx` does not.
            let is_for_manager = !has_name || self.launcher == Launcher::Manager(Manager::Npm);
            if word == "--" && !have_options_ended {
                have_options_ended = true;
            } else if word.starts_with('-') && is_for_manager && !have_options_ended {
                follows_flag = self.read_option(word)? == OptionKind::OtherFlag && !word.contains('=');
            } else if has_name {
                self.call.args.push(word);
            } else if !(may_be_a_value && FLAG_VALUES.contains(&word)) {
                self.read_operand(word, may_be_a_value)?;
            }
        }
        if self.is_shell_mode && self.call.target == Target::Program {
            self.call.target = Target::ShellText;
        }
        if self.call.name.is_empty() { None } else { Some(self.call) }
    }

    /// Reads an option and its value. Returns `None` if the manager will then run nothing.
    fn read_option(&mut self, word: &'a str) -> Option<OptionKind> {
        let (option, attached_value) = match word.split_once('=') {
            Some((option, value)) => (option, Some(value)),
            None => (word, None),
        };
        let mut take_value = || attached_value.or_else(|| self.words.next().copied());
        let kind = options::kind_of(option, self.manager, self.place);
        match kind {
            OptionKind::Help => return None,
            OptionKind::Folder => self.call.folder = take_value(),
            OptionKind::Packages => self.call.packages.get_or_insert_default().extend(take_value()),
            OptionKind::AllPackages => self.select_workspace(),
            OptionKind::ShellText if self.expected == Some(Target::Program) => {
                let text = take_value()?;
                self.set_name(Target::ShellText, text);
            }
            OptionKind::ShellText | OptionKind::OtherWithValue => drop(take_value()),
            OptionKind::ShellMode => self.is_shell_mode = true,
            OptionKind::Watch => self.call.args.push(word),
            OptionKind::OtherFlag => {}
        }
        Some(kind)
    }

    /// Reads a subcommand or the name. Returns `None` for a subcommand that runs nothing.
    fn read_operand(&mut self, word: &'a str, may_be_a_value: bool) -> Option<()> {
        use Manager::{Bun, Npm, Pnpm, Yarn};
        if let Some(target) = self.expected {
            self.set_name(target, word);
            return Some(());
        }
        match (self.manager, word) {
            (Yarn, "workspace") => self.call.packages.get_or_insert_default().extend(self.words.next()),
            (Yarn, "workspaces") | (Pnpm, "recursive" | "multi" | "m") => self.select_workspace(),
            (Yarn, "foreach") => self.place = Place::Foreach,
            (Npm | Pnpm, "run" | "run-script") | (Npm, "rum" | "urn") => self.expected = Some(Target::Script),
            (Yarn | Bun, "run") => self.expected = Some(Target::ScriptOrProgram),
            (Npm, "exec" | "x") | (Pnpm, "exec" | "dlx") => self.expected = Some(Target::Program),
            (Yarn, "dlx") | (Bun, "x") => {
                (self.expected, self.place) = (Some(Target::Program), Place::Executor)
            }
            (Yarn | Bun, "exec") => self.expected = Some(Target::ShellText),
            (Npm | Pnpm, "test" | "t" | "tst" | "install-test" | "it")
            | (Npm, "install-ci-test" | "clean-install-test" | "cit" | "sit") => {
                self.set_name(Target::Script, "test");
            }
            // npm has no script without `run`, so this may be the value of an option that is newer than marshal.
            (Npm, _) if may_be_a_value => {}
            (Npm, _) => return None,
            _ => self.set_name(Target::ScriptOrProgram, word),
        }
        Some(())
    }

    fn set_name(&mut self, target: Target, name: &'a str) {
        (self.call.target, self.call.name) = (target, name);
    }

    fn select_workspace(&mut self) {
        self.call.packages.get_or_insert_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<PackageCall<'_>> {
        let words: Vec<&str> = line.split(' ').collect();
        PackageCall::parse(Launcher::from_name(words[0]).unwrap(), &words[1..])
    }

    fn script(line: &str) -> Option<&str> {
        parse(line)?.script()
    }

    #[test]
    fn the_script_is_found_among_each_managers_options() {
        for line in [
            "npm t",
            "npm it",
            "npm cit",
            "npm --color always test",
            "npm --option-of-the-future value test",
            "npm --prefix web test",
            "npm run --omit dev --if-present true test",
            "npm run -- test",
            "npm -w lint run --silent test -- --help",
            "npm run-script test build",
            "pnpm --filter build -r test",
            "pnpm --filter-prod x test",
            "pnpm -r --resume-from x --test-pattern y test",
            "pnpm -w run test",
            "pnpm recursive tst",
            "pnpm install-test",
            "yarn workspace lint run test",
            "yarn --cwd=web test --help",
            "yarn --mutex network test",
            "yarn workspaces foreach -A -j 2 run test",
            "yarn workspaces foreach -A -v -p run test",
            "bun test a",
            "bun -r ./setup.ts test",
            "bun run --filter * --elide-lines 0 test",
        ] {
            assert_eq!(script(line), Some("test"), "{line}");
        }
        for line in [
            "npm install test",
            "npm build",
            "npm run",
            "npm test --help",
            "pnpm --help test",
            "yarn -v",
            "npx test",
        ] {
            assert_eq!(script(line), None, "{line}");
        }
        assert_eq!(["yarn add test", "pnpm run t"].map(script), [Some("add"), Some("t")]);
    }

    #[test]
    fn the_program_and_its_arguments_are_found_in_each_form() {
        for line in [
            "npx tsc -v",
            "npx -y -p typescript@5 --package=b tsc -v",
            "npx --no-install -w web -- tsc -v",
            "npm exec -- tsc -v",
            "npm x --package typescript tsc --silent -- -v",
            "pnpm tsc -v",
            "pnpm -r exec tsc -v",
            "pnpm --package typescript dlx tsc -v",
            "pnpm -c exec tsc -v",
            "yarn run tsc -v",
            "yarn exec tsc -v",
            "yarn dlx -q -p typescript tsc -v",
            "yarn workspaces foreach -Ap exec tsc -v",
            "bunx --bun -p typescript tsc -v",
            "bun x tsc -v",
        ] {
            assert_eq!(parse(line).unwrap().programs(), [["tsc", "-v"]], "{line}");
        }
        assert_eq!(parse("npx -c a&&b").unwrap().programs(), [["a"], ["b"]]);
        assert!(parse("pnpm run tsc").unwrap().programs().is_empty());
        for line in ["npx", "npx -c", "npx -p", "npx --version", "npm exec tsc --help", "bunx --"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
