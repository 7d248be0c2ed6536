//! Limits on shared memory, host memory, open files and locked memory.

use super::reading;
use crate::checks::{
    AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source, not_applicable,
};
use crate::facts::{Container, Host, Place, Scheduler};
use crate::question::Topic;
use crate::text::english;

/// What the checks below have in common.
const LIMIT: Check = Check {
    topic: Topic::Host,
    cause: "",
    found_when: "",
    advice: "",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, ..AsCause::USUAL },
    detector: Detector::Message,
};

pub const SHM_SMALL: Check = Check {
    cause: "There is too little shared memory in /dev/shm.",
    found_when: "Note: `/dev/shm` has under 1 GiB, or under 256 MiB free, which is too little for data-loading workers or NCCL",
    advice: "Start the container with `--shm-size=8g` or `--ipc=host`, or use fewer data-loading workers.",
    notes: Notes::Shown,
    as_cause: AsCause { note_confirms: true, likelier_in: Some(Place::Container), ..AsCause::USUAL },
    detector: Detector::Facts(shm_small),
    ..LIMIT
};

pub const MEMORY_LIMIT: Check = Check {
    cause: "A process was killed for exceeding the limit on host memory.",
    found_when: "Note: the memory cgroup has killed a process. Error if that was during a watched command that failed",
    advice: "Ask for more host memory, as with `--mem`, or use fewer data-loading workers.",
    notes: Notes::Shown,
    as_cause: AsCause { note_confirms: true, likelier_in: Some(Place::Job), ..AsCause::USUAL },
    detector: Detector::Facts(memory_limit),
    ..LIMIT
};

pub const OPEN_FILES: Check = Check {
    cause: "The limit on open files is too low.",
    found_when: "Note: the soft limit on open files is 1024 or less",
    advice: "Run `ulimit -n 65536` in the shell that starts the program.",
    notes: Notes::Commonplace,
    detector: Detector::Facts(open_files),
    ..LIMIT
};

pub const MEMLOCK: Check = Check {
    cause: "The limit on locked memory is too low for RDMA.",
    found_when: "Note: there is an RDMA device, and under 1 GiB of memory may be locked",
    advice: "Run `ulimit -l unlimited`, or start the container with `--ulimit memlock=-1`.",
    detector: Detector::Facts(memlock),
    ..LIMIT
};

pub const REMOVED_ON_LOGOUT: Check = Check {
    cause: "Logging out deletes the shared memory of programs that are still running.",
    found_when: "Note: logind's `RemoveIPC` deletes this user's shared memory when the last login ends",
    advice: "Run `loginctl enable-linger`, or have an admin set RemoveIPC=no in logind.conf.",
    notes: Notes::Commonplace,
    detector: Detector::Facts(removed_on_logout),
    ..LIMIT
};

const GIBIBYTE: u64 = 1 << 30;

fn shm_small(case: &Case) -> Outcome {
    let (host, shm) = reading(case, "/dev/shm", |it| &it.shared_memory)?;
    let (state, fix) = match host.container {
        _ if shm.total_bytes >= GIBIBYTE && shm.free_bytes >= GIBIBYTE / 4 => return PASSED,
        _ if shm.total_bytes >= GIBIBYTE => (
            format!("has only {} free", english::size(shm.free_bytes)),
            Fix::by_user("Remove what dead jobs left there:").run("ls -lhS /dev/shm"),
        ),
        container => (
            format!("is only {}", english::size(shm.total_bytes)),
            match container {
                Some(Container::Docker | Container::Podman) => {
                    Fix::by_user("Start the container with `--shm-size=8g`.")
                }
                Some(Container::Kubernetes) => {
                    Fix::by_user("Mount an emptyDir volume with `medium: Memory` at /dev/shm.")
                }
                _ => Fix::by_admin("Enlarge it:").run("sudo mount -o remount,size=8G /dev/shm"),
            },
        ),
    };
    let finding =
        Finding::new(Severity::Note, format!("/dev/shm {state}, too little for data-loading workers or NCCL"))
            .you_may_see("DataLoader worker is killed by signal: Bus error");
    Ok(vec![finding.fix(fix)])
}

fn ask_for_memory(host: &Host) -> Fix {
    Fix::by_user(match (host.job.as_ref().map(|job| job.scheduler), host.container) {
        (Some(Scheduler::Slurm), _) => "Ask for more with --mem, or use fewer data-loading workers.",
        (Some(_), _) => "Ask the scheduler for more memory, or use fewer data-loading workers.",
        (_, Some(Container::Kubernetes)) => "Raise resources.limits.memory, or use fewer data-loading workers.",
        (_, Some(Container::Docker | Container::Podman)) => {
            "Raise the container's --memory, or use fewer data-loading workers."
        }
        _ => "Use less of the host's memory, for example with fewer data-loading workers.",
    })
}

fn memory_limit(case: &Case) -> Outcome {
    let (host, group) = reading(case, "the memory cgroup", |it| &it.memory_group)?;
    if group.kills == 0 {
        return PASSED;
    }
    let watch = case.facts.watch.as_ref();
    // An earlier kill says nothing about a watched command.
    if watch.is_some_and(|watch| watch.memory_kills == 0) {
        return PASSED;
    }
    let kills = watch.map_or(group.kills, |watch| watch.memory_kills);
    let victims = if kills == 1 { "a process here was".to_owned() } else { format!("{kills} processes here were") };
    let severity = if watch.is_some_and(|watch| watch.has_failed()) { Severity::Error } else { Severity::Note };
    let finding =
        Finding::new(severity, format!("{victims} killed for lack of host memory")).you_may_see("Killed").evidence_of(
            "Limit",
            group.limit_bytes.map(|limit| format!("{}, shared memory included", english::size(limit))),
            "memory cgroup",
        );
    Ok(vec![finding.fix(ask_for_memory(host))])
}

fn open_files(case: &Case) -> Outcome {
    let (host, limit) = reading(case, "the limits", |it| &it.open_files)?;
    let Some(soft) = limit.soft.filter(|&soft| soft <= 1024) else { return PASSED };
    let fix = match limit.hard.unwrap_or(u64::MAX).min(65_536) {
        most if most > soft => {
            Fix::by_user("Raise it in the shell that starts the program:").run(format!("ulimit -n {most}"))
        }
        _ if host.container.is_some() => Fix::by_user("Start the container with `--ulimit nofile=65536`."),
        _ => Fix::by_admin("Raise nofile in /etc/security/limits.conf."),
    };
    let finding = Finding::new(
        Severity::Note,
        format!("a process may have only {soft} files open, and shared tensors take one each"),
    );
    Ok(vec![finding.you_may_see("received 0 items of ancdata").fix(fix)])
}

fn memlock(case: &Case) -> Outcome {
    if !case.machine()?.host.resources.has_rdma {
        return not_applicable("there is no RDMA device");
    }
    let (host, limit) = reading(case, "the limits", |it| &it.locked_memory)?;
    let Some(soft) = limit.soft.filter(|&soft| soft < GIBIBYTE) else { return PASSED };
    let fix = match (limit.hard, host.container) {
        (None, _) => Fix::by_user("Lift it in the shell that starts the program:").run("ulimit -l unlimited"),
        (_, Some(Container::Docker | Container::Podman)) => {
            Fix::by_user("Start the container with `--ulimit memlock=-1`.")
        }
        (_, Some(Container::Kubernetes)) => {
            Fix::by_user("Add IPC_LOCK to the container's securityContext.capabilities.")
        }
        _ => Fix::by_admin(
            "Set memlock to unlimited in /etc/security/limits.conf, and LimitMEMLOCK=infinity for the scheduler's daemon.",
        ),
    };
    let finding =
        Finding::new(Severity::Note, format!("only {} KiB of memory may be locked, too little for RDMA", soft >> 10));
    Ok(vec![finding.you_may_see("Call to ibv_reg_mr failed").fix(fix)])
}

fn removed_on_logout(case: &Case) -> Outcome {
    let (_, true) = reading(case, "logind's settings", |it| &it.removes_ipc)? else { return PASSED };
    let finding =
        Finding::new(Severity::Note, "logging out deletes the shared memory of your programs that are still running")
            .you_may_see("could not unlink the shared memory file")
            .evidence("Setting", "RemoveIPC=yes", "logind.conf");
    Ok(vec![finding.fix(Fix::by_user("Keep your session open after logout:").run("loginctl enable-linger"))])
}
