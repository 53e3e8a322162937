//! A service counts as ready only when it is itself ready, and is not kept from becoming so.

use crate::support::*;

const DEPENDENT: &str = "steps.use = { run = 'touch used', after = 'api' }";

#[test]
fn a_probe_that_passes_before_the_service_starts_is_an_error() {
    for ready in ["run = 'test -e answer'", "shell = 'sleep 0.2; test -e answer'"] {
        let world = World::with(&format!(
            "steps.api = {{ shell = 'touch answer; hold api', service = true, ready.{ready} }}\n{DEPENDENT}"
        ));
        world.run("run use").passes();
        world.sh("rm used").finish().passes();
        world.run("run use").exits(1).says("passed before the service started");
        assert!(!world.has("used"));
    }
}

#[test]
fn a_probe_that_waits_for_the_service_does_not_keep_it_from_starting() {
    let world = World::with(
        "[steps.api]\nshell = 'touch answer; hold api'\nservice = true
         ready.shell = 'until test -e answer; do sleep 0.05; done'\n[steps.use]\nrun = 'true'\nafter = 'api'",
    );
    world.run("run use").passes();
}

#[test]
fn a_service_that_does_not_compile_is_never_ready() {
    for ready in ["", ", ready.log = 'listening'", ", ready.run = 'test -e target'"] {
        let world =
            World::with(&format!("steps.api = {{ cargo = 'run', service = true{ready} }}\n{DEPENDENT}"));
        world.package("", r#"fn main() { let _: u8 = "listening"; }"#);
        world.run("run use").exits(101).says("ended before it was ready").never_mentions("Ready");
        assert!(!world.has("used"), "{ready}");

        let serve =
            r#"println!("listening"); std::process::Command::new("hold").arg("api").status().unwrap();"#;
        world.package("", &format!("fn main() {{ {serve} }}"));
        world.sh("rm -r target && marshal run use").finish().passes();
    }
}

#[test]
fn a_services_stdin_stays_open() {
    let watcher =
        "use IO::Select; $| = 1; exit 1 if IO::Select->new(\\*STDIN)->can_read(0.3); print 'up'; sleep 60";
    let world = World::with(&format!(
        "steps.api = {{ run = ['perl', 'watcher'], service = true, ready.log = 'up' }}\n{DEPENDENT}"
    ));
    world.write("watcher", watcher);
    world.run("run use").passes();
    world.run("run --durable use").passes();
    world.start("run api").until_it_says("Ready");
}

#[test]
fn a_line_that_the_service_holds_back_off_a_terminal_is_seen() {
    let world = World::with(&format!(
        r#"steps.api = {{ run = ['perl', '-e', 'print "up on $ENV{{TERM}}\n"; sleep 600'], service = true, ready.log = 'up' }}
        {DEPENDENT}"#
    ));
    for line in ["marshal run use", "marshal run use | cat", "marshal run --durable use"] {
        world.sh(line).env("TERM", "xterm").finish().passes().shows("up on dumb\n");
    }
}

/// A server whose `/health` answers 503 twice and then redirects, and which is slow to answer anything else.
const WEB_SERVER: &str = r#"
let asked = 0;
require("http").createServer((request, response) => {
    if (request.url != "/health") return;
    require("fs").writeFileSync("asked", `${++asked}`);
    response.writeHead(asked > 2 ? 302 : 503, { location: "/hang" }).end();
}).listen(process.env.MARSHAL_PORT_WEB, "127.0.0.1");
"#;

fn world_with_web_server(path: &str, timeout: &str) -> World {
    let world = World::with(&format!(
        "resources.web.ports = '21000-21999'\n{DEPENDENT}
         [steps.api]\nrun = 'node server.js'\nservice = true\nneeds = 'web'
         ready = {{ url.expand = 'http://localhost:${{MARSHAL_PORT_WEB}}{path}', timeout = '{timeout}' }}"
    ));
    world.write("server.js", WEB_SERVER);
    world
}

#[test]
fn an_address_is_ready_once_it_answers_well() {
    let world = world_with_web_server("/health", "1m");
    world.marshal("run use").env("http_proxy", "http://proxy.invalid").finish().passes();
    assert_eq!(world.read("asked"), "3");

    let world = world_with_web_server("/hang", "2s");
    world.run("run use").exits(1).says("its `ready.url` did not answer");
    assert!(!world.has("used"));
}

#[test]
fn an_address_that_a_stranger_answers_or_that_is_none_is_an_error() {
    use std::io::{BufRead, BufReader, Write};

    let stranger = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", stranger.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = stranger.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
    });
    for (url, message) in [
        (url.as_str(), "passed before the service started"),
        ("https://localhost/", "does not support https"),
        ("localhost:3000", "this is not a URL"),
    ] {
        let world = World::with(&format!(
            "steps.api = {{ run = 'hold api', service = true, ready.url = '{url}' }}\n{DEPENDENT}"
        ));
        world.run("run use").exits(1).says(message);
    }
}
