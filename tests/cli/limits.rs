//! turnspec under tight limits of the system's, and under many connections.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{CLEAN, support::*};

fn limited(limits: &str, arguments: &str) -> Command {
    let mut shell = Command::new("bash");
    let script = format!(r#"{limits}; exec "$0" {arguments}"#);
    shell.current_dir(root()).args(["-c", &script, env!("CARGO_BIN_EXE_turnspec")]);
    shell
}

struct Service(Child, String);

impl Service {
    fn start(limits: &str) -> Self {
        let mut command = limited(limits, "stand-in --protocol=managed-agents");
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, url.replace("http://", ""))
    }

    fn ask_for_stream(&self) -> TcpStream {
        let mut socket = TcpStream::connect(&self.1).unwrap();
        let headers = "x-api-key: k\r\nanthropic-version: 2023-06-01\r\nanthropic-beta: managed-agents-2026-04-01";
        let request =
            format!("GET /v1/sessions/sesn_turnspec/events/stream HTTP/1.1\r\n{headers}\r\n\r\n");
        socket.write_all(request.as_bytes()).unwrap();
        socket
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn status_line(socket: &TcpStream) -> String {
    BufReader::new(socket).lines().next().and_then(Result::ok).unwrap_or_default()
}

#[test]
fn the_service_holds_a_thousand_streams_in_little_memory() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let service = Service::start("ulimit -d 1000000; ulimit -S -n 256");
    let streams: Vec<_> = (0..1000).map(|_| service.ask_for_stream()).collect();
    assert!(streams.iter().all(|socket| status_line(socket).contains("200")));
}

#[test]
fn past_its_limit_the_service_says_so_and_then_recovers() {
    let service = Service::start("ulimit -n 64");
    // There are more of these than it has descriptors, so `accept` fails too.
    let streams: Vec<_> = (0..100).map(|_| service.ask_for_stream()).collect();
    let statuses: Vec<_> = streams[..50].iter().map(status_line).collect();
    drop(streams);
    assert!(statuses[0].contains("200") && statuses[49].contains("503"), "{statuses:?}");
    let is_served = |_| status_line(&service.ask_for_stream()).contains("200");
    assert!((0..200).any(is_served));
}

#[test]
fn many_jobs_fit_in_a_small_address_space() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..64 {
        std::fs::write(folder.path().join(format!("{number}.jsonl")), read(CLEAN).repeat(20))
            .unwrap();
    }
    let arguments = format!("check -j 32 {}", folder.path().display());
    let output = limited("ulimit -v 1000000", &arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
