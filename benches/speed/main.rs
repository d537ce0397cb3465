//! `cargo bench`: whole-process costs of `turnspec check`, and of peers that only parse.
//!
//! It needs jq and GNU time, and 1.2 GB of room under `target/`. It prints Markdown tables.

mod workloads;

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use workloads::Round;

const TURNSPEC: &str = env!("CARGO_BIN_EXE_turnspec");
const ONE_JOB: &[&str] = &[TURNSPEC, "check", "--jobs=1"];
const TWO_JOBS: &[&str] = &[TURNSPEC, "check", "--jobs=2"];
const JQ: &[&str] = &["jq", "-c", ".type"];
const MB: usize = 1_000_000;
const RUNS: usize = 9;

struct Cost {
    cpu: f64,
    wall: f64,
    megabytes: f64,
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("speed").join(name)
}

fn run_once(command: &[&str], logs: &[PathBuf]) -> Cost {
    let mut time = Command::new("time");
    let started = Instant::now();
    time.args(["-q", "-f", "%U %S %M", "-o"]).arg(scratch("cost")).args(command).args(logs);
    let status = time.stdout(Stdio::null()).status().expect("GNU time");
    assert!(matches!(status.code(), Some(0 | 1)), "{command:?} could not read its input");
    let wall = started.elapsed().as_secs_f64();
    let figures: Vec<f64> = fs::read_to_string(scratch("cost"))
        .unwrap()
        .split_whitespace()
        .map(|figure| figure.parse().unwrap())
        .collect();
    Cost { cpu: (figures[0] + figures[1]).max(0.01), wall, megabytes: figures[2] / 1000.0 }
}

/// The median cost of each command. They take turns, so that a busy spell slows them all alike.
fn compare<const N: usize>(runs: [(&[&str], &[PathBuf]); N]) -> [Cost; N] {
    let rounds: Vec<_> =
        (0..RUNS).map(|_| runs.map(|(command, logs)| run_once(command, logs))).collect();
    std::array::from_fn(|run| {
        let median = |figure: fn(&Cost) -> f64| {
            let mut all: Vec<_> = rounds.iter().map(|round| figure(&round[run])).collect();
            all.sort_by(f64::total_cmp);
            all[RUNS / 2]
        };
        Cost {
            cpu: median(|cost| cost.cpu),
            wall: median(|cost| cost.wall),
            megabytes: median(|cost| cost.megabytes),
        }
    })
}

/// Writes rounds until `is_enough` of them or of bytes, as JSON Lines or as one array.
fn write(
    name: &str,
    round: &Round,
    as_array: bool,
    is_enough: impl Fn(usize, usize) -> bool,
) -> Vec<PathBuf> {
    let mut file = BufWriter::new(File::create(scratch(name)).unwrap());
    let mut bytes = 0;
    for number in 0.. {
        let text = round.numbered(number);
        let text = if as_array {
            format!("{}{}", if number == 0 { '[' } else { ',' }, text.trim_end().replace('\n', ","))
        } else {
            text
        };
        file.write_all(text.as_bytes()).unwrap();
        bytes += text.len();
        if is_enough(number + 1, bytes) {
            break;
        }
    }
    file.write_all(if as_array { b"]" } else { b"" }).unwrap();
    vec![scratch(name)]
}

fn sized(round: &Round, megabytes: usize, as_array: bool) -> Vec<PathBuf> {
    write(&format!("{megabytes}.jsonl"), round, as_array, |_, bytes| bytes >= megabytes * MB)
}

fn build_peers() -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--quiet", "--release", "--manifest-path"])
        .arg(root.join("benches/peers/Cargo.toml"))
        .arg("--target-dir")
        .arg(&target);
    assert!(cargo.status().unwrap().success());
    target.join("release/peers").display().to_string()
}

fn throughput(name: &str, logs: &[PathBuf], peers: &[&[&str]]) {
    let verdict =
        Command::new(TURNSPEC).args(["check", "--deny=warnings"]).args(logs).output().unwrap();
    assert!(verdict.status.success(), "{name} is not a legal log");
    let megabytes =
        logs.iter().map(|log| log.metadata().unwrap().len()).sum::<u64>() as f64 / MB as f64;
    let [alone, together, jq] = compare([(ONE_JOB, logs), (TWO_JOBS, logs), (JQ, logs)]);
    let ratios = (0..3).map(|peer| {
        peers.get(peer).map_or(String::new(), |peer| {
            let [ours, theirs] = compare([(ONE_JOB, logs), (peer, logs)]);
            format!("{:.2}", theirs.cpu / ours.cpu)
        })
    });
    println!(
        "| {name} | {:.0} | {:.1} | {:.1} | {:.1} | {:.0} | {} |",
        megabytes / alone.cpu,
        jq.cpu / alone.cpu,
        jq.cpu / together.cpu,
        jq.wall / together.wall,
        together.megabytes,
        ratios.collect::<Vec<_>>().join(" | ")
    );
}

/// What a baseline with an entry for each of 20,000 failing logs adds to their check, in percent.
fn cost_of_baseline() -> f64 {
    let folder = [scratch("failing")];
    let baseline = scratch("known.json").display().to_string();
    fs::create_dir_all(&folder[0]).unwrap();
    for number in 0..20_000 {
        let log = include_str!("../../cases/stream-json/preempt/late-notice.jsonl");
        fs::write(folder[0].join(format!("{number}.jsonl")), log).unwrap();
    }
    let mut write = Command::new(TURNSPEC);
    assert!(
        write
            .args(["check", "--write-baseline", &baseline])
            .args(&folder)
            .output()
            .unwrap()
            .status
            .success()
    );
    // In JSON, known errors are printed like any other, so both runs write the same.
    let plain = [ONE_JOB, &["--format=json"]].concat();
    let known = [&plain[..], &["--baseline", &baseline]].concat();
    let [without, with] = compare([(&plain, &folder), (&known, &folder)]);
    100.0 * (with.cpu / without.cpu - 1.0)
}

/// The peak memory of `add --shrink` on a log of 100 MB that ends in a fault, over that size.
fn room_to_shrink(round: &Round) -> f64 {
    let log = sized(round, 100, false);
    let cases = scratch("cases").display().to_string();
    let mut file = File::options().append(true).open(&log[0]).unwrap();
    writeln!(file, r#"{{"type":"result","result_index":1}}"#).unwrap();
    let add = [TURNSPEC, "add", "--name=shrunk", "--cases", &cases, "--shrink=turn/result-index"];
    run_once(&add, &log).megabytes / 100.0
}

fn main() {
    // `cargo test --all-targets` also starts benchmarks, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    fs::create_dir_all(scratch("small")).unwrap();
    let program = build_peers();
    let mixed = workloads::stream_json(2);
    let peers: [&[&str]; 3] =
        [&[&program, "skip"], &[&program, "json-text"], &[&program, "claude-codes"]];
    println!(
        "| Workload | MB/s | × jq, one job | × jq, two jobs | × jq, two jobs, wall | Peak MB | × serde_json | × JsonText | × claude-codes |\n|---|---|---|---|---|---|---|---|---|"
    );
    throughput("Mixed, 100 MB", &sized(&mixed, 100, false), &peers);
    throughput("Delta-heavy, 100 MB", &sized(&workloads::stream_json(400), 100, false), &peers);
    throughput(
        "Managed Agents, 100 MB",
        &sized(&workloads::managed_agents(), 100, false),
        &peers[..2],
    );
    let small: Vec<_> = (0..4000)
        .flat_map(|number| {
            write(&format!("small/{number}.jsonl"), &mixed, false, |rounds, _| rounds == 4)
        })
        .collect();
    throughput("4,000 small files", &small, &[]);

    println!("\n| Parse and validate | The tape, against `JsonText` |\n|---|---|");
    for (name, round) in [
        ("Mixed", &mixed),
        ("Delta-heavy", &workloads::stream_json(400)),
        ("Managed Agents", &workloads::managed_agents()),
    ] {
        let log = sized(round, 100, false);
        let [tape, json_text] = compare([
            (&[&program, "validate-on-tape"], &log),
            (&[&program, "validate-on-json-text"], &log),
        ]);
        println!("| {name} | {:.2} times as fast |", json_text.cpu / tape.cpu);
    }

    println!("\n| Scale | Result |\n|---|---|");
    let folder = [scratch("small")];
    let [file, one, two] =
        compare([(ONE_JOB, &small[..1]), (ONE_JOB, &folder), (TWO_JOBS, &folder)]);
    println!("| One small file | {:.1} ms |", file.wall * 1000.0);
    println!(
        "| The small files, on two cores | {:.2} times as fast as on one |",
        one.wall / two.wall
    );
    println!("| `add --shrink` | {:.1} times its log's size in memory |", room_to_shrink(&mixed));
    println!("| A baseline of 20,000 entries | Adds {:.0}% |", cost_of_baseline());
    for (name, round, as_array) in [
        ("Mixed, 1 GB", &mixed, false),
        ("The same as one array", &mixed, true),
        ("Managed Agents, 1 GB", &workloads::managed_agents(), false),
    ] {
        let logs = [100, 1000].map(|megabytes| sized(round, megabytes, as_array));
        let [tenth, whole] = compare([(TWO_JOBS, &logs[0]), (TWO_JOBS, &logs[1])]);
        println!(
            "| {name} | {:.1} times the time of 100 MB, in {:.0} MB |",
            whole.cpu / tenth.cpu,
            whole.megabytes
        );
    }
    for (name, round) in workloads::pileups() {
        let logs = [10_000, 100_000].map(|count| {
            write(&format!("{count}.jsonl"), &round, false, |rounds, _| rounds == count)
        });
        let complete = [ONE_JOB, &["--complete"]].concat();
        let [tenth, whole] = compare([(&complete, &logs[0]), (&complete, &logs[1])]);
        println!(
            "| 100,000 {name} | {:.2} s, {:.1} times the time of 10,000 |",
            whole.wall,
            whole.wall / tenth.wall
        );
    }
    fs::remove_dir_all(scratch("")).unwrap();
}
