//! The `pick` command. The expected outputs come from the npm package `@opcheese/marshal` 0.1.0.

use crate::support::*;

fn pick(world: &World, input: &str) -> Done {
    world.write("input", input);
    world.sh("marshal pick < input").finish()
}

#[test]
fn every_recorded_case_gives_the_same_answer() {
    let world = World::new();
    let cases = include_str!("../../fixtures/pick-cases.jsonl").lines();
    for case in cases.map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let done = pick(&world, &case["input"].to_string());
        if case["output"] == "error" {
            done.exits(1).prints("");
        } else {
            assert_eq!(done.passes().json(), case["output"], "{}", case["input"]);
        }
    }
    assert!(!world.has("../state"));
}

#[test]
fn bad_input_is_exit_1_with_its_place() {
    let world = World::new();
    pick(&world, "{\n\"now\": 0, \"jobs\": [{").exits(1).says("line 2");
    pick(&world, r#"{"jobs": []}"#).exits(1).says("now");
    pick(&world, "\u{feff}{\"now\": 0, \"jobs\": []}\r\n")
        .passes()
        .prints("{\"granted\":[],\"refused\":[]}\n");
}
