//! Reads the command line that cargo gives the compiler.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

const SHORT_OPTIONS: [&str; 8] = ["-A", "-C", "-D", "-F", "-L", "-W", "-Z", "-l"];
const LONG_OPTIONS: [&str; 22] = [
    "--allow",
    "--cap-lints",
    "--cfg",
    "--check-cfg",
    "--color",
    "--crate-name",
    "--crate-type",
    "--deny",
    "--diagnostic-width",
    "--edition",
    "--emit",
    "--error-format",
    "--extern",
    "--forbid",
    "--force-warn",
    "--json",
    "--out-dir",
    "--remap-path-prefix",
    "--remap-path-scope",
    "--sysroot",
    "--target",
    "--warn",
];
const SWITCHES: [&str; 5] = ["--test", "--verbose", "-O", "-g", "-v"];
/// These change only how warnings are shown. Cargo too replays warnings at the width that they were made for.
const DISPLAY_OPTIONS: [&str; 4] = ["--color", "--diagnostic-width", "--json", "--verbose"];
/// The unstable options that are known to read and write no files of their own.
const PLAIN_UNSTABLE_OPTIONS: [&str; 7] = [
    "allow-features",
    "force-unstable-if-unmarked",
    "macro-backtrace",
    "next-solver",
    "share-generics",
    "threads",
    "unstable-options",
];
/// Parts of linker arguments that ask for more output files.
const LINKER_OUTPUTS: [&str; 5] = ["-Map", "-map", "dependency-file", "out-implib", "save-temps"];

/// One compile that cargo asks for.
pub(super) struct RustcCall {
    /// The program between marshal and `rustc`, such as clippy.
    pub(super) workspace_wrapper: Option<PathBuf>,
    pub(super) rustc: PathBuf,
    pub(super) cwd: PathBuf,
    /// The crate's root file. Its path is relative if, and only if, it lies in the workspace.
    pub(super) source: PathBuf,
    pub(super) crate_name: String,
    pub(super) out_dir: PathBuf,
    /// Each option with its value, which is empty for a switch.
    options: Vec<(&'static str, String)>,
}

impl RustcCall {
    /// Returns `None` for a call that is not a compile as cargo makes them, or has an option that is not known here.
    pub(super) fn parse(compiler: &OsStr, args: &[OsString], cwd: PathBuf) -> Option<Self> {
        let words: Vec<&str> = args.iter().map(|arg| arg.to_str()).collect::<Option<_>>()?;
        let mut words = words.into_iter().peekable();
        let (workspace_wrapper, rustc) = match words.next_if(|first| !first.starts_with(['-', '@'])) {
            Some(rustc) => (Some(compiler.into()), rustc.into()),
            None => (None, compiler.into()),
        };
        let (mut options, mut sources) = (Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            let word = if word == "--codegen" { "-C" } else { word };
            let (long_name, long_value) =
                word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            if let Some(&switch) = SWITCHES.iter().find(|switch| **switch == word) {
                options.push((switch, String::new()));
            } else if let Some(&name) = LONG_OPTIONS.iter().find(|name| **name == long_name) {
                options.push((name, long_value.or_else(|| words.next())?.to_owned()));
            } else if let Some(&name) = SHORT_OPTIONS.iter().find(|name| word.starts_with(**name)) {
                options
                    .push((name, if word == name { words.next()? } else { &word[name.len()..] }.to_owned()));
            } else if word.starts_with(['-', '@']) {
                return None;
            } else {
                sources.push(word);
            }
        }
        let [source] = sources[..] else { return None };
        let only_value =
            |wanted| options.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.clone());
        let (crate_name, out_dir) = (only_value("--crate-name")?, only_value("--out-dir")?.into());
        let call =
            Self { workspace_wrapper, rustc, cwd, source: source.into(), crate_name, out_dir, options };
        // The outputs are found from the compiler's own announcements of them.
        let announces_outputs =
            call.listed("--json").any(|item| item == "artifacts") && call.emits("dep-info");
        announces_outputs.then_some(call)
    }

    pub(super) fn values(&self, option: &'static str) -> impl DoubleEndedIterator<Item = &str> {
        self.options.iter().filter(move |(name, _)| *name == option).map(|(_, value)| value.as_str())
    }

    pub(super) fn has(&self, option: &'static str) -> bool {
        self.values(option).next().is_some()
    }

    /// Returns each value of a `-C` option. One that is given without a value has an empty one.
    pub(super) fn codegen<'a>(&'a self, wanted: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
        let settings = self.values("-C").map(|setting| setting.split_once('=').unwrap_or((setting, "")));
        settings.filter(move |(name, _)| name.replace('_', "-") == wanted).map(|(_, value)| value)
    }

    /// Whether a `-C` option is given, and its last value does not turn it off.
    pub(super) fn is_on(&self, option: &str) -> bool {
        self.codegen(option).next_back().is_some_and(|value| !["off", "no", "n", "false"].contains(&value))
    }

    /// Returns the options that decide what is compiled, in order.
    pub(super) fn options_for_key(&self) -> impl Iterator<Item = &str> {
        let deciding = self.options.iter().filter(|(name, _)| !DISPLAY_OPTIONS.contains(name));
        deciding.flat_map(|(name, value)| [*name, value.as_str()])
    }

    /// Returns the arguments without those that ask for output files.
    pub(super) fn arguments_without_outputs(&self) -> impl Iterator<Item = &OsStr> {
        let is_output =
            |name: &str, value: &str| name == "--emit" || (name == "-C" && value.starts_with("incremental"));
        let options = self.options.iter().filter(move |(name, value)| !is_output(name, value));
        let words = options
            .flat_map(|(name, value)| [Some(*name), (!SWITCHES.contains(name)).then_some(value.as_str())]);
        words.flatten().map(OsStr::new).chain([self.source.as_os_str()])
    }

    pub(super) fn message_format(&self) -> String {
        Vec::from_iter(self.values("--json").chain(self.values("--color"))).join(" ")
    }

    pub(super) fn emits(&self, kind: &str) -> bool {
        self.listed("--emit").any(|item| item == kind)
    }

    pub(super) fn crate_types(&self) -> impl Iterator<Item = &str> {
        self.listed("--crate-type")
    }

    /// Whether the output takes in the code of the crate's dependencies.
    pub(super) fn links(&self) -> bool {
        let is_library = |kind: &str| kind == "lib" || kind == "rlib";
        self.emits("link") && (self.has("--test") || !self.crate_types().all(is_library))
    }

    pub(super) fn is_macro(&self) -> bool {
        !self.has("--test") && self.crate_types().any(|kind| kind == "proc-macro")
    }

    pub(super) fn is_build_script(&self) -> bool {
        // A package's own program may have such a name too, and cargo then sets this variable.
        std::env::var_os("CARGO_BIN_NAME").is_none()
            && self.crate_name.starts_with("build_script_")
            && self.crate_types().eq(["bin"])
            && self.links()
    }

    /// Returns the workspace's root if the crate is a member, since cargo compiles those there.
    pub(super) fn workspace(&self) -> Option<&str> {
        if self.source.is_relative() { self.cwd.to_str() } else { None }
    }

    /// Returns the compiled crates that this one names.
    pub(super) fn dependencies(&self) -> impl Iterator<Item = &Path> {
        self.values("--extern").filter_map(|value| Some(Path::new(value.split_once('=')?.1)))
    }

    /// Returns the folders of `-L`: those of compiled crates, or else those of native libraries.
    pub(super) fn search_folders(&self, of_crates: bool) -> impl Iterator<Item = PathBuf> {
        let kinds_and_paths = self.values("-L").map(|value| value.split_once('=').unwrap_or(("all", value)));
        let wanted = kinds_and_paths.filter(move |(kind, _)| (*kind == "dependency") == of_crates);
        wanted.map(|(_, path)| self.cwd.join(path))
    }

    pub(super) fn linker_arguments(&self) -> impl Iterator<Item = &str> {
        self.codegen("link-arg").chain(self.codegen("link-args").flat_map(str::split_whitespace))
    }

    pub(super) fn dep_info_path(&self) -> PathBuf {
        let suffix = self.codegen("extra-filename").next_back().unwrap_or_default();
        self.out_dir.join(format!("{}{suffix}.d", self.crate_name))
    }

    /// Returns an option that makes the compiler use files which marshal would not know of, if there is one.
    pub(super) fn unsupported_option(&self) -> Option<String> {
        let is_plain = |setting: &&str| PLAIN_UNSTABLE_OPTIONS.iter().any(|known| setting.starts_with(known));
        let emit = self.listed("--emit").find(|kind| !["dep-info", "metadata", "link"].contains(kind));
        let linker_output = self
            .linker_arguments()
            .find(|argument| LINKER_OUTPUTS.iter().any(|part| argument.contains(part)));
        let candidates = [
            emit.map(|kind| format!("--emit={kind}")),
            self.values("-Z").find(|setting| !is_plain(setting)).map(|setting| format!("-Z{setting}")),
            self.values("--sysroot").next().map(|_| "--sysroot".to_owned()),
            self.is_on("save-temps").then(|| "-Csave-temps".to_owned()),
            linker_output.filter(|_| self.links()).map(|argument| format!("-Clink-arg={argument}")),
        ];
        candidates.into_iter().flatten().next()
    }

    fn listed(&self, option: &'static str) -> impl Iterator<Item = &str> {
        self.values(option).flat_map(|list| list.split(','))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(extra: &str) -> Option<RustcCall> {
        let line = format!("--crate-name a a.rs --json=artifacts --emit=dep-info,link --out-dir /o {extra}");
        RustcCall::parse(
            "rustc".as_ref(),
            &Vec::from_iter(line.split_whitespace().map(OsString::from)),
            "/w".into(),
        )
    }

    #[test]
    fn each_way_to_spell_an_option_gives_the_same_key() {
        let key = |extra| Vec::from_iter(parse(extra).unwrap().options_for_key().map(str::to_owned));
        assert_eq!(key("-Copt-level=1 --cfg=x --diagnostic-width=80"), key("--codegen opt-level=1 --cfg x"));
        assert_ne!(key("--cfg x"), key("--cfg y"));
    }

    #[test]
    fn a_call_that_is_not_understood_is_left_alone() {
        for extra in ["@arguments", "-o out", "--print=cfg", "b.rs", "--cfg"] {
            assert!(parse(extra).is_none(), "{extra}");
        }
    }

    #[test]
    fn options_with_files_of_their_own_are_named() {
        let unsupported = |extra| parse(extra).unwrap().unsupported_option();
        assert_eq!(unsupported("--emit=asm").unwrap(), "--emit=asm");
        assert_eq!(unsupported("-Z self-profile").unwrap(), "-Zself-profile");
        assert_eq!(unsupported("--test -Clink-arg=-Wl,-Map=m").unwrap(), "-Clink-arg=-Wl,-Map=m");
        assert_eq!(unsupported("--crate-type lib -Clink-arg=-Wl,-Map=m -Zthreads=4 -Csave-temps=no"), None);
    }
}
