//! What the parts of the server's URL mean, compared with psql.

use std::net::{Ipv4Addr, TcpListener};

use super::client::{Client, started};
use crate::support::postgres::Postgres;

#[test]
fn a_url_leads_to_the_server_that_psql_reaches() {
    // Only `ours` has the tables, so a client that reaches `other` fails.
    let (ours, other) = (started(Postgres::new("trust").unwrap()), started(Postgres::new("trust").unwrap()));
    let client = Client::of(&ours);
    let (port, other_port) = (ours.port, other.port);
    let (socket, other_socket) = (ours.folder().display(), other.folder().display());
    for rest in [
        format!("127.0.0.1:{other_port}/postgres?port={port}"),
        format!("127.0.0.1:{other_port}/postgres?host={socket}&port={port}"),
        format!("/postgres?host={other_socket}&port={other_port}&host=127.0.0.1&port={port}"),
        format!("127.0.0.1:{port}/template1?dbname=postgres"),
        format!("/postgres?hostaddr=127.0.0.1&port={port}"),
        format!("/postgres?host={other_socket}&hostaddr=127.0.0.1&port={port}"),
        format!("/postgres?host={other_socket},{socket}&port={port}"),
        format!("/postgres?host={other_socket},{socket}&hostaddr=,&port={port}"),
        format!("/postgres?host=127.0.0.1,127.0.0.1&port={port},{other_port}"),
        format!("/postgres?host={socket}&port={port}&sslmode=require"),
        format!("/postgres?host={socket}&port={port}&sslmode=verify-full&sslrootcert=none.crt"),
        format!("127.0.0.1:{port}/postgres?keepalives_count=3&keepalives_idle=30&gssencmode=disable"),
        format!("127.0.0.1:{port}/postgres?client_encoding=LATIN1&ssl%6dode=disable"),
    ] {
        client.connects_as_psql_does(&format!("postgres://team@{rest}"));
    }
    for (rest, words) in [
        (format!("127.0.0.1:{port}/postgres?host={other_socket}&port={other_port}"), "has no tables"),
        (format!("127.0.0.1:{port}/postgres?host={other_socket}"), "does not answer"),
        (format!("127.0.0.1:{port},127.0.0.1:{port}/postgres?host=127.0.0.1"), "`port`"),
        (format!("127.0.0.1:{port}/postgres?hostaddr=127.0.0.1,127.0.0.1"), "`hostaddr`"),
        (format!("127.0.0.1:{port}/postgres?keepalives_retries=3"), "`keepalives_retries`"),
        (format!("127.0.0.1:{port}/postgres?connect_timeout=soon"), "`connect_timeout`"),
        (format!("127.0.0.1:{port}/postgres?sslnegotiation=direct"), "`sslnegotiation"),
    ] {
        client.fails_as_psql_does(&format!("postgres://team@{rest}")).says(words);
    }
    for (name, value) in [("passfile", "none"), ("target_session_attrs", "prefer-standby")] {
        let url = format!("{}?{name}={value}", ours.url(port));
        client.psql(&url).passes();
        client.run(&url).exits(1).says(&format!("`{name}`"));
    }
}

#[test]
fn pgpassword_stands_in_for_an_empty_password_only() {
    let server = started(Postgres::new("scram-sha-256").unwrap());
    let mut client = Client::of(&server);
    let with_login = |login: &str| format!("postgres://{login}@127.0.0.1:{}/postgres", server.port);
    client.fails_as_psql_does(&with_login("team:")).says("cannot log in");
    client.password = server.password.clone();
    client.connects_as_psql_does(&with_login("team:"));
    client.connects_as_psql_does(&with_login("team"));
    client.fails_as_psql_does(&with_login("team:wrong")).says("cannot log in");
}

#[test]
fn a_list_of_hosts_is_searched_past_an_outage_but_not_past_a_refused_login() {
    let server = started(Postgres::new("scram-sha-256").unwrap());
    let client = Client::of(&server);
    // This listener accepts connections, and never answers.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (live, silent) = (server.port, listener.local_addr().unwrap().port());
    let url = |password: &str, first: u16, second: u16| {
        format!("postgres://team:{password}@127.0.0.1:{first},127.0.0.1:{second}/postgres?connect_timeout=2")
    };
    client.connects_as_psql_does(&url(&server.password, silent, live));
    client.fails_as_psql_does(&url("wrong", live, silent)).exits(1).says("cannot log in");
}

#[test]
fn target_session_attrs_passes_over_a_standby() {
    let primary = started(Postgres::new("trust").unwrap());
    let standby = Postgres::new("trust").unwrap();
    standby.add_file("data/standby.signal", b"").unwrap();
    let standby = started(standby);
    let client = Client::of(&primary);
    let alone = format!("postgres://team@127.0.0.1:{}", standby.port);
    let both = format!("{alone},127.0.0.1:{}", primary.port);
    for target in ["primary", "read-write"] {
        client.connects_as_psql_does(&format!("{both}/postgres?target_session_attrs={target}"));
        client
            .fails_as_psql_does(&format!("{alone}/postgres?target_session_attrs={target}"))
            .exits(4)
            .says("`target_session_attrs`");
    }
    client.fails_as_psql_does(&format!("{both}/postgres?target_session_attrs=any")).says("during recovery");
}
