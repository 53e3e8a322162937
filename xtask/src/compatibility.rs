//! This code and the release in use, on one state folder. Each reads what the other has stored.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::release;
use crate::repository::{Profile, binary, read, run};
use crate::sandbox::{Sandbox, wait_until};

const CONFIG: &str = r#"
resources.slot.capacity = 2
resources.db = { exclusive = true, scope = "checkout" }
resources.api.windows = [{ limit = 10, every = "7d" }, { limit = 20, every = "9d", from = 2026-01-05T09:00:00Z }]
steps.hold = { shell = "while [ -e marshal.toml ]; do sleep 0.05; done", needs = { slot = 2, api = 2 }, jobserver = true }
steps.next = { run = "true", needs = ["slot", "db"], description = "Waits" }
steps.fail = { shell = "exit 3", needs = { api = 1.5 } }
steps.all.after = ["next", "fail"]
"#;

/// `JOB` stands for a finished job's id.
const REPLIES: [&str; 13] = [
    "status --json",
    "jobs --json",
    "wait --json JOB",
    "history --json",
    "report --json",
    "clean --json --older-than 7d",
    "list --json",
    "check --json",
    "why --json next",
    "why --json fail",
    "why --json --resource api=9",
    "run --json --no-wait --resource closed -- true",
    "run --json --no-wait --resource slot -- true",
];
/// A cycle, when it is run inside the holder.
const NESTED_REPLY: &str = "run --json --durable --resource slot -- true";

pub fn check() -> Result<()> {
    let (current, released) = (binary(Profile::Debug)?, release::binary(Profile::Debug)?);
    for (writer, other) in [(&current, &released), (&released, &current)] {
        let sandbox = Sandbox::new(writer)?;
        fill(&sandbox)?;
        a_retry_joins_the_queued_job(&sandbox, other)?;
        let finished = sandbox.json("jobs")?[3]["id"].as_str().context("a job is missing")?.to_owned();
        let status = sandbox.json("status --resource slot")?;
        let holder = status["resources"][0]["holders"][0]["id"].as_str().context("nobody holds `slot`")?;
        for (line, ancestors) in REPLIES.map(|line| (line, "")).into_iter().chain([(NESTED_REPLY, holder)]) {
            let line = line.replace("JOB", &finished);
            let reply_of = |marshal| reply(sandbox.command(marshal).env("MARSHAL_TICKETS", ancestors), &line);
            // A heartbeat may fall between the two, but not twice in a row.
            let compare = || keeps(&reply_of(&released)?, &reply_of(&current)?);
            compare().or_else(|_| compare()).with_context(|| format!("`{line}` has changed"))?;
        }
        for job in sandbox.json("status")?["jobs"].as_array().context("no jobs are listed")?.iter().rev() {
            run(sandbox.command(other).args(["--quiet", "cancel"]).args(job["id"].as_str()))?;
        }
    }
    println!("{} and this code read each other's state, and give the same JSON", release::NAME);
    Ok(())
}

/// Leaves a record of every format.
fn fill(sandbox: &Sandbox) -> Result<()> {
    fs::write(sandbox.join("marshal.toml"), CONFIG)?;
    run(&mut sandbox.marshal("--quiet close closed --reason maintenance"))?;
    for (line, code) in [("fail", 3), ("--no-wait --resource closed -- true", 4)] {
        let status = sandbox.marshal(&format!("run --durable {line}")).stderr(Stdio::null()).status()?;
        ensure!(status.code() == Some(code), "`{line}` ended with {status}");
    }
    for step in ["hold", "next"] {
        read(sandbox.marshal("run --detach").arg(step))?;
    }
    wait_until("one job borrows CPUs and one waits", Duration::from_millis(10), || {
        let status = sandbox.json("status")?;
        Ok(status["cpus"]["loans"][0].is_object() && status["jobs"][1]["state"] == "queued")
    })
}

/// With `--no-wait`, a retry that finds the job is refused, and one that does not starts another.
fn a_retry_joins_the_queued_job(sandbox: &Sandbox, marshal: &Path) -> Result<()> {
    let before = sandbox.json("jobs")?.as_array().map(Vec::len);
    let refusal = reply(&mut sandbox.command(marshal), "run --json --durable --no-wait next")?;
    let after = sandbox.json("jobs")?.as_array().map(Vec::len);
    ensure!(
        refusal["stdout"]["kind"] == "no-capacity" && before == after,
        "a retry missed the other release's job"
    );
    Ok(())
}

/// Its exit code, and the JSON that it prints.
fn reply(marshal: &mut Command, line: &str) -> Result<Value> {
    let output = marshal.args(line.split(' ')).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(!said.contains("warning"), "{marshal:?} said: {said}");
    let printed: Value =
        serde_json::from_slice(&output.stdout).with_context(|| format!("{marshal:?} said: {said}"))?;
    Ok(json!({ "exit code": output.status.code(), "stdout": printed }))
}

/// A later release may add fields, and never change one.
fn keeps(released: &Value, current: &Value) -> Result<()> {
    match (released, current) {
        (Value::Object(released), Value::Object(current)) => released.iter().try_for_each(|(name, value)| {
            let found = current.get(name).with_context(|| format!("`{name}` is gone"))?;
            keeps(value, found).with_context(|| format!("in `{name}`"))
        }),
        (Value::Array(released), Value::Array(current)) if released.len() == current.len() => {
            released.iter().zip(current).try_for_each(|(released, current)| keeps(released, current))
        }
        _ => {
            ensure!(released == current, "{released} is now {current}");
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::keeps;

    #[test]
    fn only_a_new_field_is_allowed() {
        let released = json!({ "runs": [{ "id": 1, "job": null }] });
        assert!(keeps(&released, &json!({ "runs": [{ "id": 1, "job": null, "new": 2 }] })).is_ok());
        for runs in [json!([{ "id": 2, "job": null }]), json!([{ "id": 1 }]), json!([])] {
            assert!(keeps(&released, &json!({ "runs": runs })).is_err(), "{runs}");
        }
    }
}
