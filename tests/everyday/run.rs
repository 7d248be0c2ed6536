//! A watched command, and a running process.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use insta::assert_snapshot;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use crate::situations::*;
use crate::support::builds::compile;
use crate::support::{GPUCHECK, Outcome, Sandbox, write};

/// Its exit status, and the report.
fn watch(sandbox: &Sandbox, options: &str, command: &str) -> (i32, Outcome) {
    let status = sandbox.run(&format!("run {options} --json -o report.json -- {command}")).status;
    (status, sandbox.outcome(sandbox.command("/bin/cat").arg("report.json")))
}

/// A script's words for waiting until NVML has been sampled twice more.
const UNTIL_SAMPLED: &str = "count() { /bin/grep -c 'GetUtilizationRates 0' calls.log; }; n=$(count); until [ $(($(count) + 0)) -gt $((n + 1)) ]; do /bin/sleep 0.02; done 2>/dev/null";

#[test]
fn the_streams_descriptors_and_status_are_the_commands_own() {
    let sandbox = machine("rtx-4090", &[]);
    for trace in ["", "--trace"] {
        let script = format!(
            "echo in | \"$0\" run --sysroot root {trace} -- /bin/sh -c '/bin/cat; echo err >&2; echo more >&5; exit 7' --json 5>&1"
        );
        let outcome = sandbox.shell(&script);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (7, "in\nmore\n"));
        assert!(
            outcome.stderr.starts_with("err\n\n")
                && outcome.stderr.rsplit("\n\n").next().unwrap().starts_with("sh exited with status 7"),
            "{}",
            outcome.stderr
        );
        assert_eq!(sandbox.run(&format!("run {trace} -- /bin/sh -c 'kill -USR1 $$'")).status, -libc::SIGUSR1);
    }
}

#[test]
fn its_own_failures_have_their_own_statuses_and_run_nothing() {
    let sandbox = machine("rtx-4090", &[]);
    write(&sandbox.path("notes"), "");
    for (arguments, status) in [
        ("-- nowhere", 127),
        ("-- ./notes", 126),
        ("--json -- /bin/echo ran", 125),
        ("-o no/such.txt -- /bin/echo ran", 125),
        ("--bad -- /bin/echo ran", 125),
    ] {
        let outcome = sandbox.run(&format!("run {arguments}"));
        assert_eq!((outcome.status, outcome.stdout.as_str()), (status, ""), "{arguments}");
    }
}

#[test]
fn it_reports_what_was_used_and_what_was_not() {
    let sandbox = machine("four-l40s", &["gpu.1.utilisation = 93"]).mask("1,2");
    let preload = "LD_PRELOAD=$PWD/driver/libcuda.so.1";
    write(&sandbox.path("child"), format!("echo $$ > gpu1.user; {UNTIL_SAMPLED}; /bin/sleep 2"));
    write(&sandbox.path("train"), format!("{preload} /bin/sh child; true"));
    let (status, outcome) = watch(&sandbox, "", "/bin/sh train");
    assert_eq!((status, outcome.findings()), (0, vec!["warning gpu-unused".into()]));
    let filters = vec![(r"\d+\.\d s; (.*) \d+ MiB", "[time]; $1 [size]"), (r"sh\n|sleep\n|grep\n", "[program]\n")];
    insta::with_settings!({filters => filters}, { assert_snapshot!(sandbox.run("--from report.json").screen()) });
    assert_eq!(sandbox.contexts(), crate::NONE);
}

#[test]
fn a_silent_fall_back_to_the_processor_is_a_warning_with_its_cause() {
    let (status, outcome) = watch(&machine("rtx-4090", &[]).mask(""), "--trace", "/bin/true");
    assert_eq!(
        (status, outcome.findings()),
        (0, vec!["error visible-devices-empty".into(), "warning gpu-unused".into()])
    );
}

#[test]
fn a_kill_for_memory_is_named_and_an_earlier_one_is_not() {
    let sandbox = machine(
        "rtx-4090",
        &["files.'/proc/self/cgroup' = '0::/'\nfiles.'/sys/fs/cgroup/memory.events' = 'oom_kill 3'"],
    );
    assert_eq!(watch(&sandbox, "", "/bin/sh -c 'exit 1'").1.findings(), crate::NONE);
    let (status, outcome) =
        watch(&sandbox, "", "/bin/sh -c 'echo oom_kill 4 > root/sys/fs/cgroup/memory.events; kill -9 $$'");
    assert_eq!((status, outcome.findings()), (-9, vec!["error memory-limit-hit".into()]));
}

#[test]
fn output_that_goes_to_a_file_is_read_for_the_cause() {
    let sandbox = machine("rtx-4090", &[SMALL_SHM]);
    let script = "echo 'earlier: invalid device ordinal' > job.out
        \"$0\" run --sysroot root -o report.json --json -- /bin/sh -c 'echo killed by signal: Bus error >&2; exit 1' >> job.out 2>&1
        /bin/cat report.json";
    let outcome = sandbox.shell(script);
    assert_eq!((outcome.findings(), outcome.causes().len()), (vec!["error shm-small".into()], 1));
}

/// As a DataLoader worker does, the child catches the fault, in a thread, and raises it again.
const WORKER: &str = r#"
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
void *decode_frame(void *);
static void again(int signal_number) { signal(signal_number, SIG_DFL); raise(signal_number); }
int main(void) {
    setenv("CUDA_VISIBLE_DEVICES", "3", 1);
    if (fork() == 0) {
        pthread_t thread;
        signal(SIGSEGV, again);
        pthread_create(&thread, 0, decode_frame, (void *)24);
        pthread_join(thread, 0);
    }
    wait(0);
    return 1;
}"#;

#[test]
fn a_trace_finds_the_crash_in_a_child_and_the_programs_own_mask() {
    let sandbox = machine("four-l40s", &[]).mask("0");
    let library = sandbox.text_path("libdecode.so");
    compile(
        library.as_ref(),
        "void *decode_frame(void *at) { *(volatile int *)at = 1; return 0; }",
        &[],
        &["-shared", "-fPIC"],
    );
    compile(&sandbox.path("train"), WORKER, &[], &["-pthread", "-Wl,--no-as-needed", &library]);
    let (status, outcome) = watch(&sandbox, "--trace", "./train");
    assert_eq!(
        (status, outcome.findings()),
        (1, vec!["error process-crashed".into(), "warning mask-changed-by-program".into(), "note gpus-hidden".into()])
    );
    assert_eq!(
        outcome.finding("process-crashed")["summary"],
        "a child process, train, crashed with SIGSEGV in decode_frame of libdecode.so"
    );
    assert_eq!(outcome.report()["command"]["crashes"][0]["address"], 24);
    assert_eq!(watch(&sandbox, "", "./train").1.check_status("process-crashed"), "not-checked");
}

#[test]
fn a_fault_that_is_survived_is_no_crash() {
    let sandbox = machine("no-gpu", &[]);
    let source = "#include <setjmp.h>\n#include <signal.h>\nstatic sigjmp_buf back; static void go(int s) { siglongjmp(back, s); }
        int main(void) { signal(SIGSEGV, go); if (!sigsetjmp(back, 1)) *(volatile int *)8 = 1; return 1; }";
    compile(&sandbox.path("runtime"), source, &[], &[]);
    assert_eq!(watch(&sandbox, "--trace", "./runtime").1.check_status("process-crashed"), "passed");
}

#[test]
fn where_ptrace_is_forbidden_it_says_so_and_runs_the_command() {
    // A process can have only one tracer, so the outer one forbids the inner.
    let outcome = machine("rtx-4090", &[])
        .shell("\"$0\" run --sysroot root --trace -o outer -- \"$0\" run --sysroot root --trace -- /bin/echo ran");
    assert_eq!((outcome.status, outcome.stdout.as_str()), (0, "ran\n"));
    assert!(outcome.stderr.contains("ptrace is forbidden"));
}

fn first_line(child: &mut Child) -> String {
    BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
}

fn wait_for_state(pid: &str, states: &str) {
    let state = || {
        std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .map_or('X', |it| it.rsplit_once(") ").unwrap().1.chars().next().unwrap())
    };
    assert!(
        (0..2000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            states.contains(state())
        }),
        "process {pid} is in state {}",
        state()
    );
}

#[test]
fn signals_reach_the_command_and_nothing_is_left_behind() {
    let sandbox = machine("rtx-4090", &[]);
    for trace in ["", "--trace"] {
        for (signal, status) in [(Signal::TERM, Some(15)), (Signal::INT, Some(2)), (Signal::KILL, None)] {
            let script = "trap \"exit 15\" TERM; trap \"exit 2\" INT; echo $$; while :; do /bin/sleep 0.02; done";
            // A shell starts background jobs, and so perhaps these tests, with SIGINT ignored.
            let mut command = sandbox.command("/usr/bin/env");
            command.args(["--default-signal", GPUCHECK, "run", "--sysroot=root", "-o", "report"]);
            command.args(trace.split_whitespace()).args(["--", "/bin/sh", "-c", script]);
            let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
            let command = first_line(&mut child);
            for (signal, states) in [(Signal::STOP, "Tt"), (Signal::CONT, "SR")] {
                kill_process(Pid::from_raw(command.parse().unwrap()).unwrap(), signal).unwrap();
                wait_for_state(&command, states);
            }
            kill_process(Pid::from_child(&child), signal).unwrap();
            assert_eq!(child.wait().unwrap().code(), status, "{trace} {signal:?}");
            wait_for_state(&command, "XZ");
        }
    }
}

#[test]
fn what_a_shell_has_started_ends_with_it() {
    let sandbox = machine("no-gpu", &[]);
    for signal in [Signal::TERM, Signal::KILL] {
        let mut command = sandbox.gpucheck("run -o report -- /bin/sh -c '/bin/sleep 600 & echo $!; wait'");
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let grandchild = first_line(&mut child);
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        wait_for_state(&grandchild, "XZ");
    }
}

#[test]
fn a_process_is_judged_by_its_own_environment_and_libraries() {
    let sandbox = machine("four-l40s", &[]);
    compile(&sandbox.path("elsewhere/libcudart.so.1"), "int cudaFree(void) { return 0; }", &[], &["-shared"]);
    let mut notebook = sandbox.command("/bin/sh");
    notebook
        .args(["-c", "echo ready; read line"])
        .env("CUDA_VISIBLE_DEVICES", "2,x")
        .env("LD_PRELOAD", sandbox.path("elsewhere/libcudart.so.1"));
    let mut notebook = notebook.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    first_line(&mut notebook);
    let ask = |command: &str| {
        sandbox.outcome(
            sandbox.gpucheck(&format!("{command} --json --pid {}", notebook.id())).env("CUDA_VISIBLE_DEVICES", "0"),
        )
    };
    for command in ["doctor", "devices"] {
        assert_eq!(
            (ask(command).findings(), ask(command).devices("cuda_ordinal")),
            (vec!["warning visible-devices-invalid".into()], "- - 0 -".into())
        );
    }
    let library = ask("libs").report()["libraries"][0].clone();
    assert!(
        library["mapped"] == Value::Bool(true) && library["path"].as_str().unwrap().contains("elsewhere/libcudart.so"),
        "{library}"
    );
    drop(notebook.stdin.take());
    notebook.wait().unwrap();
    let gone = sandbox.run(&format!("doctor --pid {}", notebook.id()));
    assert!(gone.status == 2 && gone.stderr.contains("there is no process"));
}

#[test]
fn a_signal_to_the_whole_group_arrives_once() {
    let sandbox = machine("no-gpu", &[]);
    let script = "trap \"echo got\" USR1; trap \"exit\" TERM; echo ready; while :; do /bin/sleep 0.02; done";
    let mut command = sandbox.gpucheck(&format!("run -o report -- /bin/sh -c '{script}'"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).spawn().unwrap();
    first_line(&mut child);
    kill_process_group(Pid::from_child(&child), Signal::USR1).unwrap();
    assert_eq!(first_line(&mut child), "got");
    // Signals are dealt with in order, so a second USR1 would come before this one.
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"");
}

#[test]
fn the_command_starts_with_the_signal_settings_that_it_would_have_had() {
    let show = "/bin/grep -E 'Sig(Blk|Ign)' /proc/self/status";
    let outcome = machine("no-gpu", &[])
        .shell(&format!("trap '' PIPE HUP; {show}; \"$0\" run --sysroot root -o report -- {show}"));
    // The C library keeps two signals above these for itself.
    let lines: Vec<u64> =
        outcome.stdout.lines().map(|line| u64::from_str_radix(&line[8..], 16).unwrap() & 0x7fff_ffff).collect();
    assert_eq!(lines[..2], lines[2..]);
}

#[test]
fn a_failure_is_judged_in_the_environment_that_a_wrapper_made() {
    let sandbox = machine("rtx-4090", &[]).mask("");
    write(&sandbox.path("job"), "export CUDA_VISIBLE_DEVICES=0; exec /bin/false");
    assert_eq!(watch(&sandbox, "--trace", "/bin/sh job").1.findings(), ["warning mask-changed-by-program"]);
}

#[test]
fn many_libraries_do_not_push_the_answer_down_the_screen() {
    let sandbox = machine("rtx-4090", &[]);
    let names = "cublas cublasLt cudart cudnn cufft cupti curand cusolver cusparse nccl nvJitLink nvrtc";
    compile(&sandbox.path("empty.so"), "", &[], &["-shared"]);
    let place = |name| {
        let path = sandbox.path(&format!("nvidia/{name}/lib/lib{name}.so.12"));
        write(&path, std::fs::read(sandbox.path("empty.so")).unwrap());
        path.display().to_string()
    };
    let preload = names.split(' ').map(place).collect::<Vec<_>>().join(":");
    write(&sandbox.path("train"), format!("LD_PRELOAD={preload} exec /bin/sh -c 'kill -TERM $$'"));
    let brief = sandbox.run("run --trace -- /bin/sh train");
    assert!(brief.status == -libc::SIGTERM && brief.stderr.lines().count() <= 12, "{}", brief.screen());
    assert!(names.split(' ').all(|name| brief.stderr.contains(name)), "{}", brief.screen());
    assert!(brief.stderr.lines().last().unwrap().starts_with("sh was ended by SIGTERM"), "{}", brief.screen());
    assert!(sandbox.run("run -v --trace -- /bin/sh train").stderr.contains("nvidia/cusolver/lib\n"));
}
