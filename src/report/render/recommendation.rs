//! What to install, for people. No command is wrapped, so that each can be pasted.

use super::markdown::escaped;
use super::screen::{BOLD, WIDTH, wrapped};
use crate::cuda::fit::{Fit, KEEP_COMPILED_CODE};
use crate::report::recommendation::{PackageAdvice, Recommendation};
use crate::text::english;
use crate::text::shell::assignment;
use crate::text::terminal::printable;

/// A sentence, and the lines to paste beneath it.
type Block = (String, Vec<String>);

pub fn line(recommendation: &Recommendation) -> String {
    let found: Vec<&str> = recommendation.packages.iter().filter(|it| it.install.is_some()).map(|it| it.name).collect();
    let hardware = &recommendation.hardware;
    printable(&match found[..] {
        [] => format!("No current build suits {hardware}."),
        _ => format!("This is how to install {} for {hardware}.", english::list(found)),
    })
}

fn of_package(package: &PackageAdvice, knows_driver: bool, is_full: bool) -> Vec<Block> {
    let Some(install) = &package.install else {
        return vec![(package.obstacle.clone().unwrap_or_default(), Vec::new())];
    };
    let driver =
        install.min_driver.as_ref().filter(|_| !knows_driver).map(|version| format!(", on driver {version} or newer"));
    let mut blocks = vec![(
        format!("{}, for CUDA {}{}:", package.name, install.cuda_version, driver.unwrap_or_default()),
        vec![install.pip.clone()],
    )];
    if install.fit == Fit::Jit {
        let sentence = "It has no machine code for a GPU here, so the driver compiles its kernels. With this, only the first start is slow:";
        blocks.push((sentence.to_owned(), vec![KEEP_COMPILED_CODE.to_owned()]));
    }
    if is_full {
        blocks.push(("With uv:".to_owned(), vec![install.uv.clone()]));
        blocks.push(("In uv's pyproject.toml, beneath [project]:".to_owned(), install.pyproject.clone()));
        blocks.push(("With conda:".to_owned(), install.conda.clone()));
    }
    blocks
}

fn groups(recommendation: &Recommendation, is_full: bool) -> Vec<Vec<Block>> {
    let Recommendation { packages, toolkit, base_image, torch_cuda_arch_list, knows_driver, tables_date, .. } =
        recommendation;
    let mut groups: Vec<Vec<Block>> = packages.iter().map(|it| of_package(it, *knows_driver, is_full)).collect();
    groups.dedup();
    if let Some(toolkit) = toolkit {
        let base = base_image.as_ref().map(|image| format!(", as in the image {image}")).unwrap_or_default();
        let whom = if *knows_driver { "" } else { " the GPUs, if the driver does," };
        let list = torch_cuda_arch_list.as_deref().map(|list| assignment("TORCH_CUDA_ARCH_LIST", Some(list)));
        groups.push(vec![(
            format!("To compile, the newest toolkit that suits{whom} is CUDA {toolkit}{base}."),
            Vec::from_iter(list),
        )]);
    }
    let more = if is_full { "" } else { " Name a package for the lines of uv and conda." };
    groups.push(vec![(format!("From tables of {tables_date}, for Linux on x86-64.{more}"), Vec::new())]);
    groups
}

pub fn text(recommendation: &Recommendation, is_full: bool) -> String {
    let mut text: String =
        wrapped(&line(recommendation), WIDTH).iter().map(|line| format!("{BOLD}{line}{BOLD:#}\n")).collect();
    for group in groups(recommendation, is_full) {
        text.push('\n');
        for (sentence, commands) in group {
            let commands = commands.iter().map(|command| format!("  {command}"));
            text.extend(wrapped(&printable(&sentence), WIDTH).into_iter().chain(commands).map(|line| line + "\n"));
        }
    }
    text
}

pub fn markdown(recommendation: &Recommendation, is_full: bool) -> String {
    let block = |(sentence, commands): Block| {
        let code = if commands.is_empty() { String::new() } else { format!("\n```\n{}\n```\n", commands.join("\n")) };
        format!("\n{}\n{code}", escaped(&sentence))
    };
    let body: String = groups(recommendation, is_full).into_iter().flatten().map(block).collect();
    format!("**{}**\n{body}", escaped(&line(recommendation)))
}
