//! No argument of a wrapped command reaches the team's server.

use crate::support::*;

#[test]
fn the_server_gets_a_programs_name_and_none_of_its_arguments() {
    let team = Team::with("");
    let start = |flags: &str, name: &str| {
        team.on("a", &format!("run {flags} -- env API_KEY=hunter1 hold {name} --token=hunter2")).start()
    };
    // This run is what another one waits for, and the server is told of that wait.
    let _local = start("--resource local", "local");
    team.began("local");
    let _holder = start("--resource staging", "holder");
    team.began("holder");
    let _blocked = start("--resource pool --resource local --label 'my label'", "blocked");
    until("the server knows why it waits", || team.tickets().contains("no-capacity"));

    let tickets = team.tickets();
    assert!(!tickets.contains("hunter"), "{tickets}");
    assert!(tickets.contains(r#""label":"env""#) && tickets.contains(r#""label":"my label""#), "{tickets}");
    team.run_on("a", "status --json").passes().shows("API_KEY=hunter1");
}
