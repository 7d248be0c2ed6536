//! The smoke kernel, against NVIDIA's PTX compilers.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::run;
use crate::{part, source};

#[test]
fn ptxas_accepts_the_kernel_for_every_target_that_it_knows() {
    let mut accepted = BTreeSet::new();
    for ptxas in
        ["ptxas-11/nvidia/cuda_nvcc/bin/ptxas", "ptxas-12/nvidia/cuda_nvcc/bin/ptxas", "cuda-13/nvidia/cu13/bin/ptxas"]
    {
        let help = run(Command::new(part(ptxas)).arg("--help"));
        let targets: BTreeSet<u32> =
            help.split('\'').filter_map(|word| word.strip_prefix("sm_")?.parse().ok()).collect();
        let output = tempfile::NamedTempFile::new().unwrap();
        for target in targets {
            let options = ["-arch", &format!("sm_{target}"), "-o"];
            run(Command::new(part(ptxas)).args(options).arg(output.path()).arg(source("src/probe/smoke/kernel.ptx")));
            accepted.insert(target);
        }
    }
    assert!(
        [35, 50, 70, 80, 89, 90, 100, 107, 110, 121].iter().all(|target| accepted.contains(target)),
        "{accepted:?}"
    );
}
