//! The package managers' own options. An option's value must not be taken for the name of a script.

use super::package::Manager;

/// The options that take a value in npm. pnpm accepts them too, and none is a plain flag in yarn or bun.
const COMMON_WITH_VALUE: &str = "--allow-directory --allow-file --allow-git --allow-remote --allow-scripts \
    --audit-level --auth-type --before --ca --cache --cafile --cert --cpu --depth --fetch-retries \
    --fetch-retry-factor --fetch-retry-maxtimeout --fetch-retry-mintimeout --fetch-timeout --git \
    --globalconfig --heading --https-proxy --include --install-strategy --key --libc --local-address \
    --location --lockfile-version --loglevel --logs-dir --logs-max --maxsockets --min-release-age \
    --min-release-age-exclude --node-gyp --node-options --noproxy --omit --only --os --otp --package --proxy \
    --reg --registry --replace-registry-host --scope --script-shell --shell --tag --umask --user-agent \
    --userconfig";
const PNPM_WITH_VALUE: &str = "--allow-build --changed-files-ignore-pattern --child-concurrency --config \
    --global-dir --lockfile-dir --modules-dir --network-concurrency --package-import-method --reporter \
    --resume-from --state-dir --store-dir --test-pattern --use-node-version --virtual-store-dir \
    --workspace-concurrency";
const YARN_WITH_VALUE: &str = "-j --cache-folder --exclude --from --global-folder --jobs --link-folder \
    --modules-folder --mutex --network-concurrency --network-timeout --preferred-cache-folder --require \
    --use-yarnrc";
const BUN_WITH_VALUE: &str = "-c -d -e -l -p -r --conditions --config --define --elide-lines --env-file \
    --eval --import --install --loader --main-fields --port --preload --print --require --title \
    --tsconfig-override";

/// What an option means for finding the script or the program that runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OptionKind {
    /// The manager prints its help or its version, and runs nothing.
    Help,
    /// The value is the folder to run in.
    Folder,
    /// The value selects packages of the workspace.
    Packages,
    AllPackages,
    /// The value is shell text to run.
    ShellText,
    /// The command that follows is shell text.
    ShellMode,
    /// The manager itself keeps restarting what it runs.
    Watch,
    OtherWithValue,
    OtherFlag,
}

/// The part of a command line that an option is in. A few short options mean something else in each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// The options of `npx`, `bunx` or `yarn dlx`.
    Executor,
    /// The options of `yarn workspaces foreach`.
    Foreach,
    Elsewhere,
}

pub(super) fn kind_of(option: &str, manager: Manager, place: Place) -> OptionKind {
    use Manager::{Bun, Npm, Pnpm, Yarn};
    match (manager, option) {
        (_, "-v") if place == Place::Foreach => OptionKind::OtherFlag,
        (_, "-p") if place == Place::Executor => OptionKind::OtherWithValue,
        (_, "-h" | "--help" | "-v" | "--version") => OptionKind::Help,
        (_, "--prefix" | "-C" | "--dir" | "--cwd") => OptionKind::Folder,
        (_, "--workspace" | "--filter" | "--filter-prod" | "-F") | (Npm, "-w") | (Yarn, "--include") => {
            OptionKind::Packages
        }
        (_, "--workspaces" | "-ws" | "--ws" | "--recursive") | (Pnpm, "-r") => OptionKind::AllPackages,
        (Npm, "-c" | "--call") => OptionKind::ShellText,
        (Pnpm, "-c" | "-rc" | "--shell-mode") => OptionKind::ShellMode,
        (Bun, "--watch" | "--hot") => OptionKind::Watch,
        _ if takes_value(option, manager) => OptionKind::OtherWithValue,
        _ => OptionKind::OtherFlag,
    }
}

fn takes_value(option: &str, manager: Manager) -> bool {
    let own = match manager {
        Manager::Npm => "",
        Manager::Pnpm => PNPM_WITH_VALUE,
        Manager::Yarn => YARN_WITH_VALUE,
        Manager::Bun => BUN_WITH_VALUE,
    };
    COMMON_WITH_VALUE.split_whitespace().chain(own.split_whitespace()).any(|known| known == option)
}
