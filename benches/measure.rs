//! Timing commands in turns, and taking their memory.

use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Measured {
    pub name: &'static str,
    pub milliseconds: f64,
    /// The peak of its largest process.
    pub largest_mib: f64,
    /// The sum of all its processes' peaks, in which shared pages count more than once.
    pub all_mib: f64,
}

/// Runs it to success, and gives its time and the peak of each process that it left to us.
fn once(command: &mut Command) -> (f64, Vec<f64>) {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).unwrap();
    let start = Instant::now();
    let own = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(|child| child.id()).unwrap();
    let (mut milliseconds, mut peaks) = (0.0, Vec::new());
    loop {
        let mut status = 0;
        // SAFETY: `rusage` is plain integers, and both pointers outlive the call.
        let (pid, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(-1, &raw mut status, 0, &raw mut usage), usage)
        };
        let Ok(pid) = u32::try_from(pid) else { return (milliseconds, peaks) };
        peaks.push(usage.ru_maxrss as f64 / 1024.0);
        if pid == own {
            milliseconds = start.elapsed().as_secs_f64() * 1000.0;
            assert_eq!(status, 0, "{command:?} failed");
        }
    }
}

/// The commands take turns, after one round that warms the page cache. Times are medians.
pub fn side_by_side<const N: usize>(rounds: usize, mut commands: [(&'static str, Command); N]) -> [Measured; N] {
    let mut runs = [(); N].map(|()| Vec::new());
    for round in 0..=rounds {
        for ((_, command), runs) in commands.iter_mut().zip(&mut runs) {
            runs.extend(Some(once(command)).filter(|_| round > 0));
        }
    }
    std::array::from_fn(|index| {
        runs[index].sort_by(|one, other| one.0.total_cmp(&other.0));
        let (milliseconds, peaks) = &runs[index][rounds / 2];
        let largest_mib = peaks.iter().copied().fold(0.0, f64::max);
        Measured { name: commands[index].0, milliseconds: *milliseconds, largest_mib, all_mib: peaks.iter().sum() }
    })
}

/// Each is held against the first.
pub fn table(rows: &[Measured]) {
    println!("| Work | Time | Against the first | Largest process | All processes |\n|---|---|---|---|---|");
    for Measured { name, milliseconds, largest_mib, all_mib } in rows {
        let ratio = milliseconds / rows[0].milliseconds;
        let ratio = if ratio < 1.0 / 1.1 { format!("{:.1} × faster", 1.0 / ratio) } else { format!("{ratio:.3} ×") };
        println!("| {name} | {milliseconds:.1} ms | {ratio} | {largest_mib:.0} MiB | {all_mib:.0} MiB |");
    }
    println!();
}
