//! Every key of `marshal.toml`. The parser accepts these and no others, and the schema lists them.

pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) form: Form,
    pub(super) about: &'static str,
    /// What people write when they mean this key.
    pub(super) mistaken_as: &'static [&'static str],
}

/// The shape of a key's value.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Text,
    Flag,
    Integer,
    Count,
    Amount,
    Duration,
    DateTime,
    Capacity,
    Quantity,
    Size,
    Scope,
    Words,
    Needs,
    Variables,
    Port,
    Table(&'static [Key]),
    /// True, false or a table.
    Switch(&'static [Key]),
    ListOf(&'static [Key]),
    NamedTables(&'static [Key]),
    /// Each is true, false or a table.
    NamedSwitches(&'static [Key]),
}

const fn key(
    name: &'static str,
    form: Form,
    about: &'static str,
    mistaken_as: &'static [&'static str],
) -> Key {
    Key { name, form, about, mistaken_as }
}

pub(super) const TOP: &[Key] = &[
    key(
        "cpus",
        Form::Count,
        "How many compilers run at once, and how many CPUs there are to lend. The default is the machine's.",
        &["jobs", "cores"],
    ),
    key("env", Form::Variables, "Environment variables to set for every step.", &["environment", "vars"]),
    key(
        "dotenv",
        Form::Words,
        "Files of variables for every step. A missing one is fine.",
        &["env-file", "env_file"],
    ),
    key("resources", Form::NamedTables(RESOURCE), "What steps take turns on.", &[]),
    key("steps", Form::NamedTables(STEP), "What `cargo marshal run` can run.", &["tasks", "scripts"]),
    key(
        "shim",
        Form::Table(SHIM),
        "Which typed commands take turns, beside or in place of the usual ones.",
        &["shims"],
    ),
    key(
        "team",
        Form::Table(TEAM),
        "The server of resources with the scope \"team\". Only in your own file.",
        &[],
    ),
    key(
        "warm-start",
        Form::Switch(WARM_START),
        "Whether a cold cargo build first takes compiled dependencies from another worktree.",
        &["warm", "cache"],
    ),
];

pub(super) const WARM_START: &[Key] = &[key(
    "except",
    Form::Words,
    "Packages that every worktree compiles for itself, with all that is built on them.",
    &["exclude", "skip", "ignore"],
)];

pub(super) const TEAM: &[Key] = &[
    key(
        "url",
        Form::Text,
        "A PostgreSQL connection URL. MARSHAL_TEAM_URL wins over it.",
        &["server", "host"],
    ),
    key(
        "lease",
        Form::Duration,
        "How long a turn outlasts a machine that has gone silent. The default is 30 s.",
        &["timeout", "ttl"],
    ),
];

pub(super) const SHIM: &[Key] = &[
    key("cargo", Form::NamedSwitches(CAUGHT), "By cargo's command or alias.", &[]),
    key(
        "npm",
        Form::NamedSwitches(CAUGHT),
        "By script, for npm, pnpm, yarn and bun.",
        &["pnpm", "yarn", "bun"],
    ),
];

pub(super) const CAUGHT: &[Key] = &[
    key(
        "needs",
        Form::Needs,
        "Resources to hold or spend while it runs. The default is `build`.",
        &["resources"],
    ),
    key("priority", Form::Integer, "Each point is a minute's head start in line.", &[]),
];

pub(super) const RESOURCE: &[Key] = &[
    key(
        "capacity",
        Form::Capacity,
        "A count, a size such as \"16GiB\", \"cpus\", \"cpus/4\" or \"auto\".",
        &["limit", "slots", "max", "count"],
    ),
    key("exclusive", Form::Flag, "One holder at most.", &["mutex", "lock"]),
    key("windows", Form::ListOf(WINDOW), "Budgets: a run's amount must fit every one.", &["budget"]),
    key(
        "tolerance",
        Form::Amount,
        "Drift between estimate and actual cost that earns a warning. The default is 0.5.",
        &[],
    ),
    key("scope", Form::Scope, "Who shares the resource. The default is the machine.", &[]),
    key(
        "min-free-memory",
        Form::Size,
        "It is closed while the machine has less memory free.",
        &["min-memory"],
    ),
    key(
        "min-free-disk",
        Form::Size,
        "It is closed while the disk that a step builds on has less free.",
        &["min-disk"],
    ),
];

pub(super) const WINDOW: &[Key] = &[
    key("limit", Form::Amount, "The most that may be spent in one window.", &["max", "amount"]),
    key("every", Form::Duration, "The window's length.", &["per", "period"]),
    key(
        "from",
        Form::DateTime,
        "A date and time that windows keep to. Without it, a window opens at its first debit.",
        &["start"],
    ),
];

pub(super) const STEP: &[Key] = &[
    key("cargo", Form::Words, "Arguments for cargo.", &[]),
    key(
        "npm",
        Form::Text,
        "A script of package.json, run by the project's package manager.",
        &["pnpm", "yarn", "bun"],
    ),
    key("run", Form::Words, "A program and its arguments, with no shell.", &["command", "cmd"]),
    key(
        "shell",
        Form::Words,
        "A script for `sh -c`, or a list of them that stops at the first failure. Extra arguments are \"$@\".",
        &["script", "sh", "bash", "cmds", "commands"],
    ),
    key(
        "sequence",
        Form::Words,
        "Steps to run in this order, up to the first failure.",
        &["steps", "series"],
    ),
    key(
        "needs",
        Form::Needs,
        "Resources to hold or spend while it runs.",
        &["resources", "resource", "uses"],
    ),
    key(
        "after",
        Form::Words,
        "Steps that must succeed first.",
        &["deps", "depends", "depends-on", "depends_on", "dependencies"],
    ),
    key(
        "finally",
        Form::Words,
        "Steps that clean up once it has started, however it ends.",
        &["defer", "cleanup", "clean-up", "always"],
    ),
    key(
        "service",
        Form::Flag,
        "It runs for as long as the steps `after` it do.",
        &["background", "daemon", "persistent"],
    ),
    key("ready", Form::Table(READY), "How to tell that a service is ready.", &["wait-for", "healthcheck"]),
    key(
        "sources",
        Form::Words,
        "Globs of the files that it reads. It is skipped while they are unchanged.",
        &["inputs", "files"],
    ),
    key(
        "outputs",
        Form::Words,
        "Globs of the files that it makes. It runs again if they change.",
        &["generates", "output"],
    ),
    key(
        "cwd",
        Form::Text,
        "The folder to run in, relative to this file.",
        &["dir", "folder", "working-directory"],
    ),
    key("env", Form::Variables, "Environment variables to set.", &["environment"]),
    key(
        "dotenv",
        Form::Words,
        "Files of variables, in the step's folder. A missing one is fine.",
        &["env-file", "env_file"],
    ),
    key("description", Form::Text, "What `cargo marshal list` says of it.", &["desc", "help"]),
    key("priority", Form::Integer, "Each point is a minute's head start in line.", &[]),
    key("max-wait", Form::Duration, "The longest wait in line. The default is an hour.", &["timeout"]),
    key("max-run", Form::Duration, "The longest run, not counting the wait.", &["timeout"]),
    key("interactive", Form::Flag, "The command gets the terminal itself.", &["tty"]),
    key("jobserver", Form::Flag, "Borrow spare CPUs. True by default for cargo steps other than `run`.", &[]),
];

pub(super) const NEED: &[Key] = &[
    key("units", Form::Quantity, "How much of the capacity to hold.", &[]),
    key("amount", Form::Amount, "The estimate to debit from each window.", &["cost"]),
];

pub(super) const READY: &[Key] = &[
    key("port", Form::Port, "A TCP port of this machine that it opens.", &["tcp"]),
    key("log", Form::Text, "Text that it prints.", &["output", "line"]),
    key("run", Form::Words, "A program and its arguments, tried until it passes.", &["command", "cmd"]),
    key("shell", Form::Text, "A script for `sh -c`, tried until it passes.", &["script"]),
    key("timeout", Form::Duration, "The longest wait for that. The default is 60 s.", &["max-wait"]),
];

pub(super) const EXPANDED: &[Key] = &[key(
    "expand",
    Form::Text,
    "Text in which ${NAME} and ${NAME:-default} stand for variables.",
    &["value"],
)];
