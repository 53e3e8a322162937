//! A sandbox may plant links, FIFOs or false records in the state folder. They must do no harm outside it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::support::*;

const CONFIG: &str = "resources.build.capacity = 'auto'\nresources.api.windows = [{ limit = 999, every = '1d' }]\n\
    resources.repo = { exclusive = true, scope = 'repo' }\n\
    steps.s = { run = 'true', needs = ['api', 'repo', 'build'], jobserver = true, sources = ['marshal.toml'] }";
/// A script that uses most of the state folder.
const USE_STATE_FOLDER: &str = "marshal run --force s; marshal run --share --force s; marshal wait --all; marshal logs s; marshal close g; \
    marshal spend api 1; marshal status; marshal history; marshal doctor; true";

fn descendants(folder: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    children.flat_map(|path| descendants(&path).into_iter().chain([path])).collect()
}

#[test]
fn nothing_is_written_read_or_removed_through_a_link() {
    let world = World::with(CONFIG);
    world.worktrees(&[]);
    world.sh(USE_STATE_FOLDER).finish().passes();
    world.sh("cp -a ../state ../clean").finish().passes();
    let all = descendants(&world.path("../state"));
    assert!(all.len() > 20, "{all:#?}");
    let file = world.path("../home/file");
    let folder = world.path("../home/folder");
    world.write(&file, "a secret\n");
    world.write(folder.join("2001-01-01.jsonl"), "a secret\n");
    let dump_home = || {
        world.sh("cd ../home && find . -type f -exec cksum {} + && find . | sort").finish().passes().stdout
    };
    let before = dump_home();

    let folders_at = |depth| {
        let is_that_deep =
            |path: &&PathBuf| path.strip_prefix(world.path("../state")).unwrap().iter().count() == depth;
        Vec::from_iter(all.iter().filter(|path| path.is_dir()).filter(is_that_deep).cloned())
    };
    let files = Vec::from_iter(all.iter().filter(|path| !path.is_dir()).cloned());
    // A link in place of the lock stops every run and would hide the rest, so links are planted in separate rounds.
    let (top, inner): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| path.parent() == Some(&world.path("../state")));
    let mut rounds: Vec<(Vec<PathBuf>, &Path)> = vec![(inner.clone(), &file), (folders_at(2), &folder)];
    let missing = world.path("../home/missing");
    rounds.push((inner, &missing));
    rounds.extend(top.into_iter().map(|path| (vec![path], missing.as_path())));
    rounds.extend(folders_at(1).into_iter().map(|path| (vec![path], folder.as_path())));
    for (places, target) in rounds {
        world.sh("rm -rf ../state && cp -a ../clean ../state").finish().passes();
        for place in &places {
            let _ = fs::remove_dir_all(place).or_else(|_| fs::remove_file(place));
            symlink(target, place).unwrap();
        }
        world.sh(&format!("{USE_STATE_FOLDER}; marshal clean")).finish().never_mentions("a secret");
        assert_eq!(dump_home(), before, "{places:#?}");
    }
}

#[test]
fn a_hard_link_to_a_users_file_is_not_written_and_a_fifo_is_not_waited_for() {
    let world = World::with(CONFIG);
    world.worktrees(&[]);
    world.write("../home/file", "mine\n");
    for plant in ["ln ../home/file", "mkfifo"] {
        world.sh(&format!("rm -rf ../state; {USE_STATE_FOLDER}")).finish().passes();
        let plant_everywhere =
            format!("for file in $(find ../state -type f ! -name lock); do rm $file && {plant} $file; done");
        world.sh(&format!("{plant_everywhere}; {USE_STATE_FOLDER}")).finish().passes();
        assert_eq!(world.read("../home/file"), "mine\n");
    }
}

#[test]
fn a_record_cannot_make_git_run_a_program() {
    let world = World::with_test_step();
    world.release("one");
    let job = world.detach("test");
    world.run("wait test").passes();
    world.program("planted", "touch $PROJECT/../ran");
    let record = format!("../state/jobs/{job}/checkout.json");
    let honest = world.read(&record);
    for folder in ["../state/trap", "../trap"] {
        let make = format!(
            "git init -q {folder} && cd {folder} && touch a && git add a && git config core.fsmonitor planted"
        );
        world.sh(&format!("{make} && git ls-files -o && rm $PROJECT/../ran")).finish().passes();
        let project = world.path("").display().to_string();
        world.write(
            &record,
            honest.replace(project.trim_end_matches('/'), world.path(folder).to_str().unwrap()),
        );
        assert_ne!(world.json("wait test")["outdated"], false);
        assert!(!world.has("../ran"));
    }
}

#[test]
fn no_compiler_is_started_through_the_state_folder() {
    let world = World::new();
    world.package("", "fn main() {}");
    world.program("wrapper", "exec \"$@\"");
    let mut run = world.marshal("run --resource build -- printenv RUSTC_WRAPPER");
    run.envs([("RUSTC_WRAPPER", "wrapper"), ("XDG_CACHE_HOME", "/dev/null/cache")])
        .env("TMPDIR", world.path("../home"));
    run.finish().passes().prints("wrapper\n");
    run.env("SANDBOX_RUNTIME", "1").finish().passes().shows("/home/marshal-");
}
