use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// Noisy, yet each reply depends only on its request, so that any two runs with one seed must end alike.
fn repeatable() -> Server {
    Server::start(|call| {
        let seed = call.body["seed"].as_u64();
        if call.model == "writer" {
            return say(insert(&format!(
                "{} {}",
                ["GOOD", "BAD", "Idle"][(luck(seed) * 3.0) as usize],
                seed.unwrap() % 1000
            )));
        }
        let passes = |check: &str, rate: f64| {
            if luck((seed, &call.system, check)) < rate {
                "ok"
            } else {
                "no"
            }
        };
        let (good, bad) = (
            call.system.matches("GOOD").count() as f64,
            call.system.matches("BAD").count() as f64,
        );
        say(format!(
            "base={} extra={}",
            passes("base", 0.9 - 0.5 * bad),
            passes("extra", 0.1 + 0.35 * good)
        ))
        .after_ms(1)
    })
}

fn signal(child: &std::process::Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn two_hundred_kills_at_random_moments_change_nothing_in_the_result() {
    let (mut rng, mut kills) = (SmallRng::seed_from_u64(1), 0);
    for seed in 0.. {
        assert!(seed < 200, "too few runs were killed");
        let command = format!(
            "run demo --seed {seed} --max-iterations 8 --target 95 --max-growth 9 --concurrency 2 --budget 50 --json"
        );
        let (calm_server, server) = (repeatable(), repeatable());
        let (calm, project) = (Project::priced(&calm_server), Project::priced(&server));
        let (expected, kills_before) = (calm.run(&command).exits(0).skill(), kills);
        while project.run("report demo --json").skill()["verdict"].is_null() {
            assert!(kills - kills_before < 500, "the run makes no headway");
            let (mut child, goal) = (
                project.spawn(&command),
                server.count() + rng.random_range(0..16),
            );
            while server.count() < goal && child.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_micros(200));
            }
            std::thread::sleep(Duration::from_micros(rng.random_range(0..12_000)));
            if child.try_wait().unwrap().is_none() {
                signal(
                    &child,
                    [Signal::KILL, Signal::KILL, Signal::TERM, Signal::INT][rng.random_range(0..4)],
                );
            }
            let done = Done::from(child.wait_with_output().unwrap());
            assert!([-1, 0, 130].contains(&done.code), "{}", done.err);
            kills += usize::from(done.code != 0);
        }
        let result = project.skill("report demo");
        let scores = |project: &Project| {
            project
                .rows()
                .into_iter()
                .map(|row| row[..9].to_vec())
                .collect::<Vec<_>>()
        };
        assert_eq!(
            (scores(&project), project.tip(), &result["gain"]),
            (scores(&calm), calm.tip(), &expected["gain"])
        );
        assert_eq!(
            json!(
                project
                    .git("log --format=%s main..autoresearch/demo")
                    .lines()
                    .count()
            ),
            result["kept"]
        );
        assert_eq!(
            (
                project.git("branch").lines().count(),
                project.read("demo/SKILL.md.backup")
            ),
            (2, SKILL.into())
        );
        assert!(
            server.count() <= calm_server.count() + 2 * (kills - kills_before),
            "only calls in flight may be repeated"
        );
        assert!(
            result["spent_usd"].as_f64().unwrap() + 1e-9 >= server.count() as f64 * CALL_USD,
            "the ledger misses a call"
        );
        project.git("fsck");
        if kills >= 200 {
            break;
        }
    }
}

/// A run that is stuck in its first race until it is ended.
fn stuck() -> (Server, Project, std::process::Child) {
    let server = proposing(&[insert("STUCK")], |call| {
        toy_answer(call).after_ms(if call.system.contains("STUCK") && call.number < 60 {
            600_000
        } else {
            0
        })
    });
    let project = Project::priced(&server);
    let child = project.spawn("run demo -n 5");
    wait_until(|| {
        server
            .calls()
            .iter()
            .filter(|call| call.system.contains("STUCK"))
            .count()
            == 5
    });
    (server, project, child)
}

#[test]
fn ctrl_c_exits_130_and_takes_the_undecided_commit_off_the_branch() {
    let (_server, project, child) = stuck();
    assert_has(&project.tip(), "STUCK");
    assert_has(&project.run("run demo").exits(2).err, "another skillrace");
    project.git("worktree add -q ../linked");
    assert_has(
        &project.run("run ../linked/demo").exits(2).err,
        "another skillrace",
    );
    assert_eq!(project.skill("status")["run"], "live");
    assert_has(
        &project.read(project.run("report demo --html").exits(0).out.trim()),
        "is going on",
    );
    signal(&child, Signal::INT);
    Done::from(child.wait_with_output().unwrap()).exits(130);
    assert_eq!(
        (project.tip(), &project.skill("status")["run"]),
        (SKILL.into(), &json!("interrupted"))
    );
    assert_has(&project.run("merge demo").exits(2).err, "final test");
}

#[test]
fn a_resume_after_a_change_says_so_and_mixes_nothing() {
    let (server, project, mut child) = stuck();
    child.kill().and_then(|()| child.wait()).unwrap();
    let calls = server.count();
    assert_has(
        &project.run("run demo --model mock:other").exits(2).err,
        "the model changed",
    );
    project.append("demo/evals/cases.csv", "one more\n");
    project.append("demo/SKILL.md", "GOOD\n");
    assert_has(
        &project.run("run demo").exits(2).err,
        "the skill and the suite changed",
    );
    assert_eq!(server.count(), calls);
    assert_eq!(project.skill("run demo --fresh")["baseline"], 100.0);
    assert!(
        !project
            .git("show autoresearch/demo.1:demo/SKILL.md")
            .contains("STUCK"),
        "an undecided edit survived"
    );
}

#[test]
fn the_budget_is_the_total_across_restarts_and_skills() {
    let server = proposing(&[], |call| toy_answer(call).after_ms(2));
    let project = Project::priced(&server);
    project.add_skill("done", &format!("{SKILL}GOOD\n"));
    for calls in [90, 130, 170] {
        let mut child = project.spawn("run demo done --budget 0.4");
        wait_until(|| server.count() >= calls);
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    let result = project
        .run("run demo done --budget 0.4 --json")
        .exits(0)
        .json();
    assert!(
        server.count() as f64 * CALL_USD <= result["spent_usd"].as_f64().unwrap()
            && result["spent_usd"].as_f64() <= Some(0.4),
        "{result}"
    );
    assert!(
        !project.has("done/autoresearch-results.1.tsv"),
        "a finished skill was run again"
    );
}

#[test]
fn a_run_resumes_after_the_disk_was_full() {
    let server = repeatable();
    let (project, mut failures) = (Project::priced(&server), 0);
    let command = "run demo --seed 1 --max-iterations 6 --max-growth 9";
    for blocks in (1..).map(|step| 100 * step * step) {
        let script = format!(
            "-c 'trap \"\" XFSZ; ulimit -f {blocks}; exec {} {command}'",
            env!("CARGO_BIN_EXE_skillrace")
        );
        let done = Done::from(project.program("sh", &script).output().unwrap());
        if done.code == 0 {
            break;
        }
        assert_has(&done.exits(3).err, "store");
        failures += 1;
    }
    let numbers: Vec<String> = project
        .rows()
        .into_iter()
        .map(|row| row[0].clone())
        .collect();
    assert!(
        failures > 3
            && numbers.iter().collect::<HashSet<_>>().len() == numbers.len()
            && !project.has("demo/autoresearch-results.1.tsv")
    );
}

/// The first letter of a process's state, or `None` if it has ended.
fn state_of(project: &Project, id: &str) -> Option<char> {
    let ps = project.program("ps", &format!("-o stat= -p {id}")).output();
    let state = Done::from(ps.unwrap()).out.trim().chars().next();
    state.filter(|&state| state != 'Z')
}

/// Starts skillrace from a shell, which first runs `setup`.
fn spawn_after(project: &Project, setup: &str, arguments: &str) -> Child {
    let program = env!("CARGO_BIN_EXE_skillrace");
    let mut shell = project.program("sh", "-c");
    shell.arg(format!("{setup}; exec {program} {arguments}"));
    shell.stdout(Stdio::piped()).stderr(Stdio::piped());
    shell.spawn().unwrap()
}

/// A project whose one case is answered once the file `go` exists. Its model starts descendants
/// that are hard to find, and they all write their ids to `ids`.
fn project_with_a_waiting_model() -> Project {
    let mut project = Project::new(&toy(&[]));
    project.write("demo/evals/cases.csv", cases(1));
    project.write("ids", "");
    project.write("../temp/keep", "");
    let dir = project.dir.display().to_string();
    project.variables.push(("TMPDIR", format!("{dir}/../temp")));
    let setsid = if cfg!(target_os = "linux") {
        "setsid"
    } else {
        ""
    };
    let sleeper = format!("/bin/sh -c 'echo $$ >> {dir}/ids; exec sleep 600'");
    let script = [
        format!("({setsid} {sleeper} &)"),
        format!("(env -i {sleeper} &)"),
        format!("env -i {setsid} {sleeper} &"),
        format!("echo $$ >> {dir}/ids"),
        format!("until test -e {dir}/go; do sleep 0.05; done; kill $!; echo base=ok"),
    ];
    project.write("agent.sh", script.join("\n"));
    project
}

const EVAL_WAITING_MODEL: &str = "eval demo --json --model 'command:sh ./agent.sh'";

fn wait_for_the_model(project: &Project) {
    wait_until(|| project.read("ids").lines().count() == 4);
}

#[test]
fn no_signal_leaves_a_descendant_or_a_temporary_folder() {
    for ending in [Signal::TERM, Signal::KILL] {
        let project = project_with_a_waiting_model();
        let mut child = project.spawn(EVAL_WAITING_MODEL);
        wait_for_the_model(&project);
        signal(&child, ending);
        child.wait().unwrap();
        for id in project.read("ids").lines() {
            wait_until(|| state_of(&project, id).is_none());
        }
        wait_until(|| project.dir.join("../temp").read_dir().unwrap().count() == 1);
    }
}

#[test]
fn a_later_command_removes_only_the_scratch_folders_that_were_abandoned() {
    let project = project_with_a_waiting_model();
    let running = project.spawn(EVAL_WAITING_MODEL);
    wait_for_the_model(&project);
    project.write("../temp/skillrace-scratch-old/.locked-by-skillrace", "");
    project.run("eval demo --model command:cat").exits(0);
    assert!(!project.has("../temp/skillrace-scratch-old"));
    assert_eq!(project.dir.join("../temp").read_dir().unwrap().count(), 2);
    project.write("go", "");
    Done::from(running.wait_with_output().unwrap()).exits(0);
}

#[test]
fn a_hangup_that_was_ignored_at_the_start_stays_ignored() {
    let project = project_with_a_waiting_model();
    let child = spawn_after(&project, "trap '' HUP", EVAL_WAITING_MODEL);
    wait_for_the_model(&project);
    signal(&child, Signal::HUP);
    project.write("go", "");
    Done::from(child.wait_with_output().unwrap()).exits(0);
}

#[test]
fn time_spent_stopped_does_not_count_toward_a_time_limit() {
    let project = project_with_a_waiting_model();
    project.set("timeout = \"4s\"");
    let child = project.spawn(EVAL_WAITING_MODEL);
    wait_for_the_model(&project);
    signal(&child, Signal::STOP);
    std::thread::sleep(Duration::from_secs(5));
    signal(&child, Signal::CONT);
    project.write("go", "");
    let done = Done::from(child.wait_with_output().unwrap()).exits(0);
    assert_eq!(done.skill()["errors"], 0);
}

#[test]
fn a_command_that_waits_for_the_store_names_the_process_that_has_it() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.skill("eval demo");
    let store = rusqlite::Connection::open(project.home.join(".skillrace/store.sqlite")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut child = project.spawn("eval demo");
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    let mut notice = String::new();
    stderr.read_line(&mut notice).unwrap();
    store.execute_batch("COMMIT").unwrap();
    assert_has(&notice, &format!("process {}", std::process::id()));
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_limit_on_open_files_is_raised_or_else_explained() {
    let server = toy(&[]);
    let project = Project::new(&server);
    for number in 0..40 {
        project.add_skill(&format!("many/s{number}"), &format!("{SKILL}GOOD\n"));
        project.write(&format!("many/s{number}/evals/cases.csv"), cases(2));
    }
    let soft = spawn_after(&project, "ulimit -Sn 40", "run many");
    Done::from(soft.wait_with_output().unwrap()).exits(0);
    let hard = spawn_after(&project, "ulimit -n 40", "run many");
    let done = Done::from(hard.wait_with_output().unwrap());
    assert_has(&done.err, "allows 40 open files");
}

#[test]
fn a_kill_while_git_is_locked_does_not_leave_it_locked() {
    let server = proposing(&[], toy_answer);
    let project = Project::new(&server);
    let lock = ".git/refs/heads/autoresearch/demo.lock";
    for _ in 0..5 {
        let mut child = project.spawn("run demo --max-iterations 9999 --patience 9999");
        let last_call = server.count() + 500;
        while !project.has(lock) && server.count() < last_call {
            if child.try_wait().unwrap().is_some() {
                break;
            }
        }
        child.kill().unwrap();
        child.wait().unwrap();
        wait_until(|| !project.has(lock));
    }
}

#[test]
fn skills_of_one_name_in_several_processes_each_get_a_branch() {
    let server = toy(&["GOOD"; 4]);
    let project = Project::new(&server);
    let folders = ["a/demo", "b/demo", "c/demo", "d/demo"];
    for folder in folders {
        project.add_skill(folder, SKILL);
    }
    project.commit();
    for child in folders.map(|folder| project.spawn(&format!("run {folder}"))) {
        Done::from(child.wait_with_output().unwrap()).exits(0);
    }
    let branches = project.git("branch --list autoresearch/*");
    assert_eq!(branches.lines().count(), 4, "{branches}");
}

#[test]
fn a_template_that_never_ends_is_refused() {
    let project = Project::new(&toy(&[]));
    std::fs::remove_dir_all(project.dir.join("demo/evals")).unwrap();
    let loops = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    let test = json!({"vars": {"x": "y"}, "assert": [{"type": "contains", "value": "z"}]});
    let suite = json!({"prompts": [format!("{loops}{{{{x}}}}")], "tests": [test]});
    project.write("demo/evals/promptfooconfig.yaml", suite.to_string());
    assert_has(&project.run("eval demo").exits(2).err, "limit of 2 seconds");
}
