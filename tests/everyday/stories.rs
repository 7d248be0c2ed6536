//! A log as a story: what ended the run, what the program survived, and what only looks like an error.

use insta::assert_snapshot;

use crate::NONE;
use crate::explain::{elsewhere, first_cause};
use crate::messages::{elsewhere_as_text, summary};
use crate::support::{Outcome, Sandbox, write};

const AUTOTUNING: &str = "W0306 14:40:15.990000 1719866 torch/_inductor/select_algorithm.py:1517] [2/0] out of resource: \
    shared memory, Required: 131072, Hardware limit: 101376. Reducing block sizes or `num_stages` may help.";
const TIME_LIMIT: &str = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T03:00:01 DUE TO TIME LIMIT ***";
const TIMEOUT: &str = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)";

fn steps() -> String {
    (0..10_000).map(|step| format!("INFO step {step} loss 0.5\n")).collect()
}

fn traceback(exception: &str) -> String {
    format!("Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\n    main()\n{exception}\n")
}

fn out_of_memory(own: &str, allocated: &str) -> String {
    traceback(&format!(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.15 GiB \
         of which 1.20 GiB is free. Including non-PyTorch memory, this process has {own} GiB memory in use. Of the \
         allocated memory {allocated} GiB is allocated by PyTorch, and 90.00 MiB is reserved by PyTorch but unallocated."
    ))
}

fn problems(outcome: &Outcome) -> Vec<String> {
    outcome.findings().into_iter().filter(|finding| !finding.starts_with("note")).collect()
}

#[test]
fn a_numpy_that_torch_went_on_without_is_not_what_ended_the_run() {
    let notice = "A module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.4.6 as it may crash.\n\n\
        Traceback (most recent call last):  File \"<string>\", line 1, in <module>\n\
        /env/torch/nn/modules/transformer.py:20: UserWarning: Failed to initialize NumPy: _ARRAY_API not found\n  \
        device: torch.device = torch.device(torch._C._get_default_device()),\n";
    let ended_by = |exception| elsewhere(format!("{notice}{}", traceback(exception)));
    let stale = ended_by("ImportError: cannot import name 'EncoderDecoderCache' from 'transformers'");
    assert_eq!(problems(&stale), ["warning symptom-unexplained"]);
    assert!(stale.stdout.contains("EncoderDecoderCache"), "{}", stale.stdout);
    for own in ["RuntimeError: Numpy is not available", "ImportError: numpy.core.multiarray failed to import"] {
        assert_eq!(problems(&ended_by(own)), ["error numpy-mismatch"], "{own}");
    }
    assert_eq!(problems(&elsewhere(notice)), ["error numpy-mismatch"]);
}

#[test]
fn torchs_footer_is_not_the_error() {
    let log = "RuntimeError: CUDA error: out of memory\n\
        CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.\n\
        For debugging consider passing CUDA_LAUNCH_BLOCKING=1.\n\
        Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n";
    for log in [log.to_owned(), log.replace('\n', " ")] {
        assert_eq!(elsewhere(log).causes(), [["program-out-of-memory possible", "gpu-memory-held possible"]]);
    }
}

#[test]
fn quoted_source_and_a_notebooks_cells_are_not_messages() {
    let log = "File /opt/env/lib/python3.11/site-packages/torch/cuda/__init__.py:293, in _lazy_init()\n\
        \x20   288     raise RuntimeError(\n\
        \x20   289         \"Cannot re-initialize CUDA in forked subprocess. To use CUDA with \"\n\
        \x20   291     )\n\
        --> 293     raise AssertionError(\"Torch not compiled with CUDA enabled\")\n\n\
        AssertionError: Torch not compiled with CUDA enabled\n";
    let outcome = elsewhere(log);
    assert_eq!((outcome.findings(), outcome.causes().len()), (vec!["error cpu-only-build".to_owned()], 1));
    let cell =
        serde_json::json!({ "cell_type": "markdown", "source": ["On `device-side assert triggered`\n", "read on"] });
    let notebook = serde_json::json!({ "cells": [cell], "nbformat": 4 });
    for text in [notebook.to_string(), serde_json::to_string_pretty(&notebook).unwrap()] {
        assert_eq!(elsewhere(text).findings(), NONE);
    }
}

#[test]
fn a_notebooks_cells_are_read_in_the_order_in_which_they_ran() {
    let notebook = |[failing, training]: [u32; 2]| {
        let cell = |count: u32, text: Vec<String>| serde_json::json!({ "cell_type": "code", "execution_count": count, "outputs": [{ "text": text }] });
        let error = vec!["RuntimeError: CUDA error: out of memory\n".to_owned()];
        let mut steps: Vec<String> = (0..300).map(|step| format!("INFO step {step} loss 0.{step}\n")).collect();
        steps.push("Training complete\n".to_owned());
        let cells = [cell(failing, error), cell(training, steps)];
        elsewhere(serde_json::to_string_pretty(&serde_json::json!({ "cells": cells })).unwrap())
    };
    assert_eq!(notebook([1, 2]).findings(), ["note error-survived"]);
    assert_eq!(notebook([2, 2]).findings(), ["note error-survived"]);
    let failed_last = notebook([3, 2]);
    assert_eq!(failed_last.causes()[0][0], "program-out-of-memory possible");
    assert_eq!(failed_last.report()["facts"]["log"]["sightings"][0]["line"], 9);
}

#[test]
fn what_the_program_survived_is_a_note_and_the_fatal_error_leads() {
    let absent = "cannot open shared object file: No such file or directory";
    for survived in [
        AUTOTUNING.to_owned(),
        "Runtime error during autotuning:\nout of resource: shared memory, Required: 131072.\nIgnoring this choice."
            .into(),
        format!(
            "libibverbs: Warning: couldn't load driver 'libvmw_pvrdma-rdmav34.so': libvmw_pvrdma-rdmav34.so: {absent}"
        ),
        format!(
            "DEBUG:torio._extension.utils:Failed to load FFmpeg6 extension.\n{}DEBUG:torio:Successfully loaded FFmpeg4",
            traceback(&format!("OSError: libavutil.so.58: {absent}"))
        ),
        out_of_memory("77.90", "77.00"),
    ] {
        let healthy = elsewhere(format!("{survived}\n{}Training completed.\n", steps()));
        assert_eq!((healthy.findings(), healthy.status), (vec!["note error-survived".to_owned()], 0), "{survived}");
        for between in [steps(), String::new()] {
            let failed = elsewhere(format!("{survived}\n{between}{}", out_of_memory("20.00", "19.00")));
            let summary = failed.report()["summary"].as_str().unwrap().to_owned();
            assert!(summary.starts_with("Other processes hold 58 GiB"), "{survived}: {summary}");
        }
    }
    assert_snapshot!(elsewhere_as_text(&format!("{AUTOTUNING}\n{}Training completed.\n", steps())));
}

#[test]
fn output_that_was_only_flushed_after_the_error_is_no_sign_of_life() {
    let flushed: String = steps().lines().take(150).map(|line| format!("{}\n", &line["INFO ".len()..])).collect();
    assert_eq!(elsewhere(out_of_memory("77.90", "77.00") + &flushed).findings(), ["error program-out-of-memory"]);
    let compiled: String =
        (0..900).map(|n| format!("[{n}/900] Building CUDA object CMakeFiles/ops.dir/k{n}.cu.o\n")).collect();
    let build = format!("nvcc fatal : Unsupported gpu architecture 'compute_120'\n{compiled}ninja: build stopped.\n");
    assert_eq!(elsewhere(build).findings(), ["error toolkit-lacks-arch"]);
}

#[test]
fn what_others_print_after_an_error_is_no_sign_of_life() {
    let lines = |line: &str| (0..400).map(|n| line.replace('#', &n.to_string()) + "\n").collect::<String>();
    let (served, failure) = (lines("INFO: 10.0.0.# - POST /v1/completions 200 OK"), out_of_memory("77.90", "77.00"));
    let monitor = lines("2025/03/01 10:00:#, NVIDIA A100, 0 %, 4 MiB");
    for log in [
        format!("{monitor}{}{failure}{monitor}", lines("step # loss 0.5")),
        format!("{served}{failure}{}", served.replace("200 OK", "500 Internal Server Error")),
        format!("{served}{failure}trainer-1 exited with code 1\n{served}"),
        format!("{failure}{}srun: error: n2: task 3: Exited with exit code 1", steps()),
    ] {
        assert_eq!(elsewhere(&log).findings(), ["error program-out-of-memory"], "{}", &log[log.len() - 200..]);
    }
    let resumed: String = served.lines().take(30).map(|line| format!("{line}\n")).collect();
    assert_eq!(elsewhere(format!("{served}{failure}{resumed}")).findings(), ["note error-survived"]);
}

#[test]
fn a_short_run_that_ends_well_has_no_problem() {
    let lines = |line: &str| (0..30).map(|n| line.replace('#', &n.to_string()) + "\n").collect::<String>();
    for log in [
        "test_io.py::test_retry[No space left on device] PASSED [100%]\n1 passed in 0.07s".to_owned(),
        format!("job.sh: line 1: conda: command not found\n{}", lines("Epoch #/30 loss 0.5")),
        format!("{}INFO Received prompt: 'CUDA error: device-side assert triggered'", lines("INFO request # done")),
        "[W301 socket.cpp:464] failed to bind (errno: 98 - Address already in use).\nLoading\nscore: 9\nSaved"
            .to_owned(),
        "E0000 cuda_dnn.cc:8310] Unable to register cuDNN factory: one has already been registered\ncat".to_owned(),
    ] {
        assert_eq!(problems(&elsewhere(&log)), NONE, "{log}");
    }
}

#[test]
fn a_password_is_hidden_wherever_its_line_is_cut() {
    for padding in [40, 55, 250, 262, 400] {
        let line = format!(
            "OSError: {} https://ada:hunter2pw@hub.example/x?token=hunter3 {}",
            "x".repeat(padding),
            "y".repeat(40)
        );
        for ending in ["", " CUDA error: invalid device ordinal"] {
            let screen = elsewhere_as_text(&traceback(&format!("{line}{ending}")));
            assert!(!screen.contains("hunt") && !screen.contains("2pw"), "{screen}");
        }
    }
}

#[test]
fn error_words_in_a_healthy_log_are_no_finding() {
    for line in [
        "Uncorrectable ECC errors: 0",
        "found 0 uncorrectable ECC errors",
        "loss: 0.5 - mean_absolute_error: 0.52",
        "val_error: 0.2",
        "  catch_cuda_out_of_memory ......... False",
        "+ nvidia-smi || echo 'No GPU found'",
        "I0000 cudart_stub.cc:31] Could not find cuda drivers on your machine, GPU will not be used.\n\
         I0000 gpu_device.cc:2019] Created device /job:localhost/replica:0/task:0/device:GPU:0 with 22168 MB memory",
    ] {
        for after in [format!("{}Training completed.\n", steps()), "starting\n".to_owned()] {
            assert_eq!(elsewhere(format!("{line}\n{after}")).findings(), NONE, "{line}");
        }
    }
}

#[test]
fn a_launchers_own_kill_is_not_blamed_on_memory() {
    let kill = "W0304 10:00:30 api.py:916] Unable to shutdown process 12 via Signals.SIGTERM, forcefully exiting via \
        Signals.SIGKILL\n  exitcode  : -9 (pid: 12)";
    let outcome = elsewhere(format!("{TIME_LIMIT}\n{kill}"));
    assert_eq!(outcome.causes(), [["job-ended-by-scheduler confirmed"]]);
    assert_eq!(
        summary(&format!("[rank1]: KeyError: 'x'\n{kill}")),
        "Rank 1 failed first, with an error that gpucheck does not know: `KeyError: 'x'`."
    );
}

#[test]
fn endings_that_are_not_the_gpus_are_named() {
    let cancelled = |why: &str| TIME_LIMIT.replace("TIME LIMIT", why);
    for (log, finding, advice) in [
        (TIME_LIMIT.to_owned(), "error job-ended-by-scheduler", "`--time`"),
        (cancelled("NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"), "error job-ended-by-scheduler", "`--exclude`"),
        (cancelled("PREEMPTION"), "error job-ended-by-scheduler", "`--requeue`"),
        ("7.batch   batch   lab   8 OUT_OF_ME+    0:125".into(), "error memory-limit-hit", "`--mem`"),
        (
            "train.sh: line 9: 4242 Killed   python train.py\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.".into(),
            "error memory-limit-hit",
            "`--mem`",
        ),
        (traceback("OSError: [Errno 122] Disk quota exceeded"), "error disk-full", "HF_HOME"),
        ("port: 29500, code: -98, name: EADDRINUSE, message: address already in use".into(), "error port-in-use", "port"),
        (
            traceback("torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined"),
            "warning symptom-unexplained",
            "MASTER_ADDR",
        ),
    ] {
        let outcome = elsewhere(format!("{}{log}", steps()));
        assert_eq!(outcome.findings(), [finding], "{log}");
        assert!(outcome.advice(finding.split(' ').nth(1).unwrap()).contains(advice), "{log}");
    }
}

#[test]
fn only_the_last_attempt_of_a_requeued_job_counts() {
    let preempted = TIME_LIMIT.replace("TIME LIMIT", "PREEMPTION");
    for between in [steps(), String::new()] {
        let outcome = elsewhere(format!("{}{preempted}\n{between}{}", steps(), out_of_memory("77.90", "77.00")));
        assert_eq!(outcome.findings(), ["error program-out-of-memory", "note error-survived"]);
    }
    assert_eq!(problems(&elsewhere(format!("{preempted}\n{}Training completed.", steps()))), NONE);
}

#[test]
fn the_first_failure_leads_over_what_follows_from_it() {
    let no_torch = traceback("ModuleNotFoundError: No module named 'torch'");
    assert_eq!(summary(&no_torch), "This Python has no torch, so its environment is probably not active.");
    let unactivated = format!(
        "Lmod has detected the following error: The following module(s) are unknown: \"cuda/12.9\"\n\
         CondaError: Run 'conda init' before 'conda activate'\n{no_torch}"
    );
    assert_eq!(elsewhere(&unactivated).findings(), ["error environment-not-active"]);
    assert_snapshot!(elsewhere_as_text(&unactivated));

    let quota = format!("{}[rank1]: {TIMEOUT}\n{TIME_LIMIT}", traceback("OSError: [Errno 122] Disk quota exceeded"));
    assert_eq!(elsewhere(quota).findings(), ["error disk-full", "warning job-ended-by-scheduler"]);
    let unknown = format!("{}[rank1]: {TIMEOUT}\n", traceback("ValueError: a sample has no label"));
    assert_snapshot!(elsewhere_as_text(&unknown));

    let idled = elsewhere(format!("[rank1]: {TIMEOUT}\n{TIME_LIMIT}"));
    assert_eq!(first_cause(&idled), "program-ranks-diverge possible");
    let uncached = "WARNING: could not write cache: [Errno 28] No space left on device";
    let two_devices = traceback("RuntimeError: Expected all tensors to be on the same device");
    assert_eq!(problems(&elsewhere(format!("{uncached}\n{two_devices}"))), ["error program-bug"]);

    let waiting: String = (1..4).map(|rank| format!("[rank{rank}]: {TIMEOUT}\n")).collect();
    assert!(summary(&waiting).starts_with("Rank 0 reported no time-out"), "{}", summary(&waiting));
}

#[test]
fn an_unknown_line_is_left_out_of_a_redacted_report() {
    let sandbox = Sandbox::new("no-gpu", "");
    write(&sandbox.path("log"), traceback("KeyError: 'acme'") + &steps() + &traceback("ValueError: acme has no label"));
    assert!(sandbox.run("explain --no-probe log").stdout.matches("acme").count() > 1);
    for format in ["text", "json", "markdown"] {
        let report = sandbox.run(&format!("explain --no-probe log --redact --format {format}")).stdout;
        assert!(!report.contains("acme") && report.contains("does not know"), "{report}");
    }
}

#[test]
fn a_report_that_only_noted_an_unknown_failure_still_says_so() {
    let sandbox = Sandbox::new("no-gpu", "");
    write(&sandbox.path("log"), format!("[rank1]: {TIMEOUT}\n"));
    let mut report = sandbox.json("explain --no-probe log").report();
    let log = report["facts"]["log"].as_object_mut().unwrap();
    log.retain(|field, _| !field.starts_with("failure"));
    log.extend([
        ("looks_like_failure".to_owned(), true.into()),
        ("failed_rank".to_owned(), serde_json::json!([3, 17])),
    ]);
    write(&sandbox.path("saved.json"), report.to_string());
    let screen = sandbox.run("--from saved.json").stdout;
    assert!(screen.starts_with("Rank 3 failed first") && screen.contains("line 17"), "{screen}");
}

#[test]
fn a_wrapped_error_is_found_at_the_end_of_a_log_of_any_size() {
    let long = steps().repeat(10);
    let wrapped = "RuntimeError: CUDA error: no kernel image is\navailable for execution on the device\n";
    assert_eq!(elsewhere(format!("{long}{wrapped}")).findings(), ["error arch-unsupported"]);
    let whole = out_of_memory("20.00", "19.00");
    let folded =
        |line: &str| line.as_bytes().chunks(80).map(|it| String::from_utf8_lossy(it) + "\n").collect::<String>();
    for wrapped in [textwrap::fill(&whole, 80), whole.lines().map(folded).collect()] {
        assert_eq!(summary(&format!("{long}{wrapped}")), summary(&whole));
    }
}

#[test]
fn carriage_returns_alone_count_as_lines() {
    let log = "step 1\rstep 2\rRuntimeError: CUDA error: no kernel image is available for execution on the device\r";
    assert_eq!(elsewhere(log).report()["symptoms"][0]["line"], 3);
}

#[test]
fn words_without_an_error_get_their_usual_causes_and_a_command() {
    for (words, cause, command) in [
        ("training hangs at the first step", "peer-copy-failed", "gpucheck doctor"),
        ("the GPU stays at 0%", "gpu-unused", "gpucheck run"),
        ("it runs on the CPU", "cpu-only-build", "gpucheck doctor"),
        ("out of memory", "program-out-of-memory", "gpucheck run"),
        ("torch only sees one GPU", "gpus-hidden", "gpucheck devices"),
        ("every rank lands on GPU 0", "device-order-differs", "gpucheck devices"),
        ("inference is very slow", "gpu-unused", "gpucheck stress"),
    ] {
        let outcome = elsewhere(words);
        assert_eq!(first_cause(&outcome), format!("{cause} possible"), "{words}");
        assert!(outcome.advice("symptom-unexplained").contains(command), "{words}");
        assert_eq!(elsewhere(format!("{words}\n{}", steps())).findings(), NONE, "{words}");
    }
}
