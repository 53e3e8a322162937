//! When the connection to the team's server uses TLS, and what is verified.

use super::client::{Client, started};
use crate::support::postgres::Postgres;
use crate::support::{Finish, Value};

/// This address leads to the test's own server on 127.0.0.1, but marshal does not count it as loopback.
const REMOTE: &str = "0.0.0.0";
const ONLY_TLS: &str = "hostssl all all 127.0.0.1/32 scram-sha-256";
const NEVER_TLS: &str = "hostnossl all all 127.0.0.1/32 scram-sha-256";
const EITHER: &str = "host all all 127.0.0.1/32 scram-sha-256";

/// Makes the authorities `ca` and `other`, the certificates `db` and `team` that `ca` issues, the self-signed
/// `own` and `expired`, and two revocation lists of which `db.crl` names `db`.
const CERTIFICATES: &str = r#"
set -e
cat > ca.cnf <<END
[ca]
default_ca = main
[main]
database = index
serial = serial
crlnumber = crlnumber
new_certs_dir = .
default_md = sha256
default_days = 2
default_crl_days = 2
policy = policy
x509_extensions = names
[policy]
commonName = supplied
[names]
subjectAltName = IP:127.0.0.1, IP:0.0.0.0
[authority]
basicConstraints = critical, CA:true
END
touch index; echo 01 > serial; echo 01 > crlnumber
ca() { openssl ca -batch -notext -config ca.cnf "$@"; }
issue() {
    name=$1; shift
    openssl req -new -newkey rsa:2048 -nodes -keyout $name.key -subj /CN=$name -out $name.csr
    ca -in $name.csr -out $name.crt "$@"
}
for name in ca other; do issue $name -selfsign -keyfile $name.key -extensions authority; done
for name in db team; do issue $name -cert ca.crt -keyfile ca.key; done
issue own -selfsign -keyfile own.key
issue expired -selfsign -keyfile expired.key -startdate 200101000000Z -enddate 200102000000Z
ca -cert ca.crt -keyfile ca.key -gencrl -out empty.crl
ca -cert ca.crt -keyfile ca.key -revoke db.crt
ca -cert ca.crt -keyfile ca.key -gencrl -out db.crl"#;

/// Returns a server that has no TLS yet, a client that has all the certificates, and the server's URL.
fn server_and_client() -> (Postgres, Client, String) {
    let server = started(Postgres::new("scram-sha-256").unwrap());
    let client = Client::of(&server);
    client.world.sh(CERTIFICATES).finish().passes();
    let url = server.url(server.port);
    (server, client, url)
}

/// Restarts the server with the certificate `name`, and with `rules` as its `pg_hba.conf`.
fn serve_tls(server: &mut Postgres, client: &Client, name: &str, rules: &str) {
    server.stop();
    for (setting, name) in [
        ("ssl_cert_file", &*format!("{name}.crt")),
        ("ssl_key_file", &format!("{name}.key")),
        ("ssl_ca_file", "ca.crt"),
    ] {
        let file = server.add_file(name, client.world.read(name).as_bytes()).unwrap();
        server.set(&format!("{setting}={}", file.display()));
    }
    server.add_file("data/pg_hba.conf", format!("{rules}\n").as_bytes()).unwrap();
    server.set("ssl=on");
    server.start().unwrap();
}

/// Copies one of the client's files to `~/.postgresql`.
fn install(client: &Client, file: &str, name: &str) {
    client.world.write(format!("../home/.postgresql/{name}"), client.world.read(file));
}

fn doctors_verdict(client: &Client, url: &str) -> Value {
    let findings = client.marshal("doctor --json", url).json();
    findings.as_array().unwrap().iter().find(|finding| finding["check"] == "team").unwrap()["verdict"].clone()
}

#[test]
fn with_no_sslmode_a_server_on_another_machine_must_be_verified() {
    let (mut server, client, local) = server_and_client();
    let remote = local.replace("127.0.0.1", REMOTE);
    let socket = server.folder().display().to_string();
    for url in [
        remote.clone(),
        format!("{local}?host={REMOTE}"),
        format!("{local}?hostaddr={REMOTE}"),
        format!("{local}?host=&hostaddr={REMOTE}"),
        format!("{local}?host={socket}&hostaddr={REMOTE}"),
        format!("{local}?host={socket}/none,{REMOTE}"),
    ] {
        client.run(&url).exits(1).says("does not offer TLS").says("`sslmode=disable`");
    }
    for url in [
        local.replace("127.0.0.1", "localhost"),
        format!("{remote}?hostaddr=127.0.0.1"),
        format!("{local}?host=127.0.0.1,{REMOTE}"),
        format!("{remote}?host={socket}"),
        format!("{remote}?sslmode=disable"),
        format!("{remote}?sslmode=prefer"),
    ] {
        client.run(&url).passes();
    }

    serve_tls(&mut server, &client, "db", EITHER);
    client.run(&remote).exits(1).says("UnknownIssuer").says("`sslrootcert=FILE`").says("`sslmode=require`");
    client
        .run(&format!("{remote}?sslrootcert=ca.crt&host=localhost&hostaddr={REMOTE}"))
        .exits(1)
        .says("not valid for name");
    for (query, verdict) in [
        ("sslrootcert=ca.crt", "ok"),
        ("sslmode=require&sslrootcert=ca.crt", "ok"),
        ("sslmode=prefer&sslrootcert=ca.crt", "warning"),
        ("sslmode=require", "warning"),
        ("sslmode=disable", "warning"),
    ] {
        assert_eq!(doctors_verdict(&client, &format!("{remote}?{query}")), verdict, "{query}");
    }
    assert_eq!(doctors_verdict(&client, &local), "ok");
}

#[test]
fn tls_verifies_what_the_url_asks_it_to() {
    let (mut server, client, url) = server_and_client();
    client.fails_as_psql_does(&format!("{url}?sslmode=require")).exits(1).says("does not offer TLS");
    serve_tls(&mut server, &client, "db", &format!("hostssl template1 all 127.0.0.1/32 cert\n{ONLY_TLS}"));

    let by_name = url.replace("127.0.0.1", "localhost");
    let by_certificate = url.replace("/postgres", "/template1");
    for (url, query, error) in [
        (&url, "sslmode=verify-full&sslrootcert=ca.crt&channel_binding=require", None),
        (&url, "sslmode=verify-full&sslrootcert=db.crt", None),
        (&url, "sslmode=require", None),
        (&url, "", None),
        (&by_name, "sslmode=verify-ca&sslrootcert=ca.crt&hostaddr=127.0.0.1", None),
        (&by_certificate, "sslcert=team.crt&sslkey=team.key", None),
        (&by_certificate, "", Some("client certificate")),
        (&by_name, "sslmode=verify-full&sslrootcert=ca.crt&hostaddr=127.0.0.1", Some("not valid for name")),
        (&url, "sslmode=verify-full&sslrootcert=other.crt", Some("UnknownIssuer")),
        (&url, "sslmode=require&sslrootcert=other.crt", Some("UnknownIssuer")),
        (&url, "sslmode=verify-full", Some("UnknownIssuer")),
        (&url, "sslmode=verify-full&sslrootcert=none.crt", Some("cannot read `none.crt`")),
        (&url, "sslmode=prefer&sslrootcert=system", Some("needs `sslmode=verify-full`")),
        (&url, "sslmode=disable", Some("no encryption")),
    ] {
        let done = client.marshal("team init", &format!("{url}?{query}"));
        match error {
            Some(words) => done.exits(1).says(words),
            None => done.passes(),
        };
    }
    let mut init = client.world.marshal("team init");
    init.env("MARSHAL_TEAM_URL", format!("{url}?sslrootcert=system"));
    init.env("SSL_CERT_FILE", client.world.path("ca.crt")).finish().passes();
    for mode in ["prefer", "require"] {
        client.connects_as_psql_does(&format!("{url}?host=&hostaddr=127.0.0.1&sslmode={mode}"));
    }
}

#[test]
fn the_users_authorities_and_revocations_count_as_they_do_for_psql() {
    let (mut server, client, url) = server_and_client();
    serve_tls(&mut server, &client, "db", ONLY_TLS);
    let urls = ["prefer", "require", "verify-ca", "verify-full"].map(|mode| format!("{url}?sslmode={mode}"));
    for (file, name, error) in [
        ("other.crt", "root.crt", Some("UnknownIssuer")),
        ("ca.crt", "root.crt", None),
        ("db.crl", "root.crl", Some("Revoked")),
        ("empty.crl", "root.crl", None),
    ] {
        install(&client, file, name);
        for url in &urls {
            match error {
                Some(words) => _ = client.fails_as_psql_does(url).exits(1).says(words),
                None => client.connects_as_psql_does(url),
            }
        }
    }
    client.connects_as_psql_does(&format!("{url}?sslmode=verify-ca&host=localhost&hostaddr=127.0.0.1"));
}

#[test]
fn a_self_signed_certificate_is_trusted_only_until_it_expires() {
    let (mut server, client, url) = server_and_client();
    serve_tls(&mut server, &client, "own", ONLY_TLS);
    client.connects_as_psql_does(&format!("{url}?sslmode=verify-full&sslrootcert=own.crt"));
    serve_tls(&mut server, &client, "expired", ONLY_TLS);
    client
        .fails_as_psql_does(&format!("{url}?sslmode=verify-full&sslrootcert=expired.crt"))
        .says("certificate expired");
}

#[test]
fn prefer_goes_on_without_tls_where_the_server_refuses_it() {
    let (mut server, client, url) = server_and_client();
    let remote = url.replace("127.0.0.1", REMOTE);
    serve_tls(&mut server, &client, "db", NEVER_TLS);
    for url in [url.clone(), format!("{remote}?sslmode=prefer"), format!("{remote}?sslmode=allow")] {
        client.connects_as_psql_does(&url);
    }
    client.fails_as_psql_does(&format!("{url}?sslmode=require")).exits(1).says("pg_hba.conf");
    client.fails_as_psql_does(&url.replace(&server.password, "wrong")).says("password authentication failed");
    client.run(&format!("{remote}?sslrootcert=ca.crt")).exits(1).says("pg_hba.conf");

    serve_tls(&mut server, &client, "db", EITHER);
    let refused_logins = || server.log().matches("password authentication failed").count();
    let before = refused_logins();
    client.run(&url.replace(&server.password, "wrong")).exits(1);
    assert_eq!(refused_logins(), before + 1);
    install(&client, "other.crt", "root.crt");
    client.connects_as_psql_does(&url);
    client.run(&format!("{remote}?sslmode=prefer")).exits(1).says("UnknownIssuer").says("sslmode");
}
