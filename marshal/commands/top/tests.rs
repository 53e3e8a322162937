//! Snapshots of the screens, the keys, and the split of the machine's load.

use std::collections::HashSet;
use std::time::Duration;

use nix::unistd::Pid;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::{Buffer, Cell};
use ratatui::crossterm::event::KeyCode;

use super::dashboard::{Action, Dashboard, Request};
use super::details::{Details, Fact};
use super::load::{Load, Scan, ScannedProcess, Split};
use super::reader::{Runs, Update};
use super::row::{Progress, RunRow};
use super::screen;
use crate::model::{Moment, Problem};
use crate::sys::process_info::{CpuTicks, ProcessLoad};
use crate::ui::Tone;

const MIB: u64 = 1 << 20;

fn run(number: u64, label: &str, worktree: &str, state: &str) -> RunRow {
    RunRow {
        key: format!("ticket-{number}"),
        id: format!("{number:08x}ffff"),
        label: label.to_owned(),
        worktree: worktree.to_owned(),
        agent: String::new(),
        state: (Tone::Good, state.to_owned()),
        age: Duration::from_secs(75),
        progress: None,
        cpus: None,
        memory_bytes: None,
    }
}

fn set_runs(dashboard: &mut Dashboard, rows: Vec<RunRow>) {
    let summary =
        format!("{} runs: 1 compiling, 1 waiting for a CPU, and the rest waiting for db", rows.len());
    dashboard.update(Update::Runs(Runs { rows, summary }));
}

/// Returns a dashboard of twenty runs, on a machine that has been getting busier.
fn crowded(has_colour: bool) -> Dashboard {
    let mut dashboard = Dashboard::new(has_colour);
    let build = |row: RunRow, done, seconds, cpus, mebibytes| RunRow {
        agent: "claude:9f3c".to_owned(),
        progress: Some(Progress { done, left: Duration::from_secs(seconds) }),
        cpus: Some(cpus),
        memory_bytes: Some(mebibytes * MIB),
        ..row
    };
    let mut rows = vec![
        build(run(1, "cargo build --release", "fix-login", "compiling"), 0.42, 38, 5.9, 2400),
        build(run(2, "test", "dark-mode", "waiting for a CPU"), 0.05, 250, 0.0, 104),
    ];
    rows.extend((3..=20).map(|number| run(number, "e2e", &format!("agent-{number}"), "waiting for db")));
    set_runs(&mut dashboard, rows);
    for step in 1..=6 {
        dashboard.update(Update::Load(Load {
            cpus: Split { marshal: f64::from(step), other: 2.0 },
            total_cpus: 8,
            memory_bytes: Split { marshal: f64::from(step) * 400.0 * MIB as f64, other: 9000.0 * MIB as f64 },
            total_memory_bytes: 16_384 * MIB,
            disk_bytes: Split { marshal: f64::from(step % 4) * 20.0 * MIB as f64, other: 0.0 },
            free_disk_bytes: Some(41_984 * MIB),
            busiest: vec![("firefox".to_owned(), 1.6), ("node".to_owned(), 0.3)],
            largest: vec![("firefox".to_owned(), 6144 * MIB), ("rust-analyzer".to_owned(), 2100 * MIB)],
        }));
    }
    let fact = |name, text: &str| Fact { name, tone: Tone::Plain, text: text.to_owned() };
    dashboard.update(Update::Details(Details {
        key: "ticket-1".to_owned(),
        facts: vec![
            fact("Compiling", "regex-automata, serde"),
            fact(
                "Reused",
                "71 crates, saving 1m 12s of CPU time: syn, quote, proc-macro2, memchr, libc, log",
            ),
            fact("Needs", "build"),
        ],
        log: ["   Compiling memchr", "   Compiling serde", "   Compiling regex-automata"]
            .map(String::from)
            .to_vec(),
    }));
    dashboard
}

fn draw(dashboard: &mut Dashboard, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| screen::draw(frame, dashboard)).unwrap();
    terminal.backend().buffer().clone()
}

fn screen(dashboard: &mut Dashboard, width: u16, height: u16) -> String {
    let row =
        |cells: &[Cell]| cells.iter().map(Cell::symbol).collect::<String>().trim_end().to_owned() + "\n";
    draw(dashboard, width, height).content.chunks(width.into()).map(row).collect()
}

#[track_caller]
fn assert_screen(dashboard: &mut Dashboard, width: u16, height: u16, expected: &str) {
    let found = screen(dashboard, width, height);
    assert!(found == expected, "the screen is:\n{found}<end>");
}

fn press(dashboard: &mut Dashboard, keys: &str) -> Vec<Request> {
    keys.chars().filter_map(|key| dashboard.press(KeyCode::Char(key).into())).collect()
}

#[test]
fn twenty_runs_in_80_by_24() {
    assert_screen(&mut crowded(false), 80, 24, include_str!("snapshots/runs-80.txt"));
}

#[test]
fn a_wide_window_adds_ids_times_and_bars() {
    assert_screen(&mut crowded(false), 160, 36, include_str!("snapshots/runs-160.txt"));
}

#[test]
fn the_list_scrolls_to_the_selected_run_and_a_cancel_asks_first() {
    let mut dashboard = crowded(false);
    dashboard.press(KeyCode::End.into());
    assert_eq!(press(&mut dashboard, "c"), []);
    assert_screen(&mut dashboard, 80, 24, include_str!("snapshots/cancel-80.txt"));
}

#[test]
fn a_question_mark_lists_the_keys() {
    let mut dashboard = crowded(false);
    press(&mut dashboard, "?");
    assert_screen(&mut dashboard, 80, 24, include_str!("snapshots/keys-80.txt"));
}

#[test]
fn a_small_window_keeps_the_list() {
    let mut dashboard = crowded(false);
    dashboard.update(Update::Warning(Some(Problem::new("the team's server does not answer"))));
    assert_screen(&mut dashboard, 36, 7, include_str!("snapshots/runs-36.txt"));
}

#[test]
fn every_screen_can_be_drawn_at_every_size() {
    for keys in ["", "jjjjjjjjjjjj", "?", "c", "2", "3", "4"] {
        let mut dashboard = crowded(true);
        press(&mut dashboard, keys);
        for width in [1, 2, 3, 9, 12, 15, 30, 45, 64, 76, 130, 400] {
            for height in [1, 2, 3, 4, 5, 13, 14, 20, 21, 90] {
                assert_eq!(screen(&mut dashboard, width, height).lines().count(), usize::from(height));
            }
        }
    }
}

#[test]
fn without_colour_no_cell_has_a_style() {
    let is_styled = |cell: &Cell| cell.style() != Cell::EMPTY.style();
    assert!(draw(&mut crowded(true), 80, 24).content.iter().any(is_styled));
    assert!(!draw(&mut crowded(false), 80, 24).content.iter().any(is_styled));
}

#[test]
fn labels_logs_and_names_are_only_text() {
    const HOSTILE: &str = "\x1b[2J\u{202e}\n名前";
    let mut dashboard = Dashboard::new(false);
    set_runs(&mut dashboard, vec![RunRow { agent: HOSTILE.to_owned(), ..run(1, HOSTILE, HOSTILE, HOSTILE) }]);
    let facts = vec![Fact { name: "Needs", tone: Tone::Plain, text: HOSTILE.to_owned() }];
    dashboard.update(Update::Details(Details {
        key: "ticket-1".to_owned(),
        facts,
        log: vec![HOSTILE.to_owned()],
    }));
    dashboard.update(Update::Load(Load { busiest: vec![(HOSTILE.to_owned(), 1.0)], ..Load::default() }));
    dashboard.report(Err(Problem::new(HOSTILE)));
    let shown = screen(&mut dashboard, 200, 24);
    assert_eq!(shown.matches(r"\u{1b}[2J\u{202e}\n名").count(), 9, "{shown}");
}

#[test]
fn a_cancel_is_of_the_run_that_was_asked_about() {
    let mut dashboard = crowded(false);
    assert_eq!(press(&mut dashboard, "cnjc"), []);
    set_runs(&mut dashboard, vec![run(7, "other", "", ""), run(8, "another", "", "")]);
    assert_eq!(press(&mut dashboard, "y"), [Request::Act(Action::Cancel, "00000002ffff".to_owned())]);
}

#[test]
fn the_selection_follows_its_run_and_only_the_list_of_runs_takes_actions() {
    let mut dashboard = crowded(false);
    press(&mut dashboard, "jj");
    set_runs(&mut dashboard, vec![run(3, "e2e", "", ""), run(1, "build", "", ""), run(2, "test", "", "")]);
    let on_third = |action| Request::Act(action, "00000003ffff".to_owned());
    assert_eq!(
        press(&mut dashboard, "bpr2bprcyq"),
        [on_third(Action::Bump), on_third(Action::Pause), on_third(Action::Resume), Request::Quit]
    );
}

/// A process's pid, parent, name, own CPU seconds, its children's, and its mebibytes of memory and of disk traffic.
type Listed = (i32, i32, &'static str, u64, u64, u64, u64);

fn scan(second: u64, busy: u64, listed: &[Listed]) -> Scan {
    let process = |&(pid, parent, name, own, children, memory, disk): &Listed| {
        let [own_cpu, children_cpu] = [own, children].map(Duration::from_secs);
        let load = ProcessLoad {
            parent: Pid::from_raw(parent),
            started: 0,
            name: name.into(),
            own_cpu,
            children_cpu,
        };
        (Pid::from_raw(pid), ScannedProcess { load, bytes: memory * MIB, disk_bytes: disk * MIB })
    };
    Scan {
        at: Moment::from_nanos(0) + Duration::from_secs(second),
        ticks: Some(CpuTicks { busy, idle: second * 8 - busy, cpus: 8 }),
        total_memory_bytes: 8000 * MIB,
        used_memory_bytes: 3000 * MIB,
        processes: listed.iter().map(process).collect(),
    }
}

#[test]
fn a_run_is_charged_with_its_whole_tree_once_and_the_rest_is_named() {
    let before = scan(
        100,
        500,
        &[
            (10, 1, "marshal", 0, 0, 10, 0),
            (11, 10, "cargo", 1, 0, 90, 0),
            (12, 11, "rustc", 30, 0, 700, 50),
            (20, 1, "firefox", 900, 0, 500, 1000),
        ],
    );
    // The first compiler has ended, and cargo has taken over its figures.
    let after = scan(
        102,
        512,
        &[
            (10, 1, "marshal", 0, 0, 10, 0),
            (11, 10, "cargo", 1, 32, 90, 70),
            (13, 11, "rustc", 4, 0, 400, 0),
            (20, 1, "firefox", 903, 0, 500, 1008),
            (21, 20, "firefox", 1, 0, 300, 0),
            (30, 1, "sshd", 0, 0, 4, 0),
        ],
    );
    let load = after.load_since(&before, &HashSet::from([10, 11].map(Pid::from_raw)));
    let in_mebibytes = |split: Split| (split.marshal / MIB as f64, split.other / MIB as f64);
    assert_eq!((load.cpus.marshal, load.cpus.other), (3.0, 3.0));
    assert_eq!(
        (in_mebibytes(load.memory_bytes), in_mebibytes(load.disk_bytes)),
        ((500.0, 2500.0), (10.0, 4.0))
    );
    assert_eq!(
        (load.busiest, load.largest),
        (vec![("firefox".into(), 2.0)], vec![("firefox".into(), 800 * MIB)])
    );
}

#[test]
fn an_idle_machine_shows_no_negative_zero() {
    let load = scan(102, 500, &[]).load_since(&scan(100, 500, &[]), &HashSet::new());
    assert_eq!(format!("{:.1} {:.1}", load.cpus.marshal, load.cpus.other), "0.0 0.0");
}
