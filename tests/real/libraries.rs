//! The loader's search on real wheels, with a real `import torch` as the referee.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::part;
use crate::support::{Outcome, Sandbox};

const LIST_MAPPED: &str = "import torch, importlib.util as u; u.find_spec('torchvision') and __import__('torchvision'); print(open('/proc/self/maps').read())";

fn with(variable: &str, path: &str) -> Sandbox {
    Sandbox::new("no-gpu", "").env(variable, part(path).to_str().unwrap())
}

fn libs(sandbox: &Sandbox, environment: &str) -> Outcome {
    sandbox.json(&format!("libs '{}'", part(environment).display()))
}

fn import(sandbox: &Sandbox, environment: &str, fix: &str) -> Outcome {
    sandbox.shell(&format!("{fix}'{}/bin/python' -B -c \"{LIST_MAPPED}\"", part(environment).display()))
}

fn assert_we_list_what_is_mapped(sandbox: &Sandbox, environment: &str) {
    let maps = import(sandbox, environment, "").stdout;
    let is_cuda = |path: &&str| ["/libcu", "/libnv", "/libnccl"].iter().any(|start| path.contains(start));
    let mapped: BTreeSet<PathBuf> = maps
        .lines()
        .filter_map(|line| line.find('/').map(|start| &line[start..]))
        .filter(is_cuda)
        .map(PathBuf::from)
        .collect();
    let report = libs(sandbox, environment).report();
    let at_import = report["libraries"].as_array().unwrap().iter().filter(|library| library["on_demand"] == false);
    let listed: BTreeSet<PathBuf> =
        at_import.map(|it| PathBuf::from(it["path"].as_str().unwrap()).canonicalize().unwrap()).collect();
    assert!(mapped.len() > 10);
    assert_eq!(listed, mapped, "{environment}");
}

#[test]
fn clean_environments_give_no_finding_and_our_list_is_what_is_mapped() {
    for environment in ["torch-2.2", "torch-2.16"] {
        let sandbox = Sandbox::new("no-gpu", "");
        assert_eq!(libs(&sandbox, environment).findings(), [""; 0]);
        assert_we_list_what_is_mapped(&sandbox, environment);
    }
    assert_eq!(libs(&Sandbox::new("no-gpu", ""), "torch-1.12").findings(), [""; 0]);
}

fn assert_broken_then_fixed(sandbox: &Sandbox, environment: &str) -> String {
    let outcome = libs(sandbox, environment);
    assert_eq!(outcome.findings(), ["error library-shadowed"]);
    let broken = import(sandbox, environment, "");
    let symptom = outcome.finding("library-shadowed")["symptom"].as_str().unwrap().to_owned();
    assert!(broken.status == 1 && broken.stderr.contains(&symptom), "{symptom} is not in {}", broken.stderr);
    assert_eq!(import(sandbox, environment, &outcome.fix_script("library-shadowed")).status, 0);
    symptom
}

#[test]
fn an_older_nvjitlink_on_the_path_breaks_torch_2_2() {
    let sandbox = with("LD_LIBRARY_PATH", "older-libraries/nvidia/nvjitlink/lib");
    assert!(assert_broken_then_fixed(&sandbox, "torch-2.2").contains("__nvJitLinkAddData_12_1"));
}

#[test]
fn an_older_nccl_breaks_torch_2_16_only_when_preloaded() {
    let on_path = with("LD_LIBRARY_PATH", "older-libraries/nvidia/nccl/lib");
    assert_eq!(libs(&on_path, "torch-2.16").findings(), [""; 0]);
    assert_we_list_what_is_mapped(&on_path, "torch-2.16");
    assert_broken_then_fixed(&with("LD_PRELOAD", "older-libraries/nvidia/nccl/lib/libnccl.so.2"), "torch-2.16");
}

#[test]
fn frameworks_without_nvidias_wheels_are_told_what_to_install() {
    let report = libs(&Sandbox::new("no-gpu", ""), "frameworks-13").report();
    let fixes: String = report["findings"].as_array().unwrap().iter().map(|it| it["fix"].to_string()).collect();
    for requirement in ["jax[cuda13]==0.10.2", "cupy-cuda13x[ctk]==14.3.0"] {
        assert!(fixes.contains(requirement), "{requirement} is not in {fixes}");
    }
}

#[test]
fn a_real_extension_is_resolved_after_its_torch() {
    let torchvision = part("torch-2.16").join(crate::SITE_PACKAGES).join("torchvision");
    let files = torchvision.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let extensions: Vec<PathBuf> = files.filter(|path| path.extension().is_some_and(|it| it == "so")).collect();
    assert!(!extensions.is_empty());
    for extension in extensions {
        let outcome = Sandbox::new("no-gpu", "").json(&format!("libs '{}'", extension.display()));
        assert_eq!((outcome.findings(), outcome.libraries().len() > 10), (vec![], true), "{}", extension.display());
    }
}
