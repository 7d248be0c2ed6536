//! What to install, for people. No command is wrapped, so that each can be pasted.

use super::markdown::escaped;
use super::screen::{WIDTH, heading, wrapped};
use crate::cuda::fit::{Fit, KEEP_COMPILED_CODE};
use crate::report::recommendation::{PackageAdvice, Recommendation};
use crate::text::english;
use crate::text::shell::assignment;
use crate::text::terminal::printable;

/// A sentence, and the lines to paste beneath it.
pub(super) type Block = (String, Vec<String>);

pub struct Page {
    pub(super) headline: String,
    pub(super) groups: Vec<Vec<Block>>,
}

pub fn page(recommendation: &Recommendation, is_full: bool) -> Page {
    Page { headline: headline(recommendation), groups: groups(recommendation, is_full) }
}

pub fn line(page: &Page) -> String {
    printable(&page.headline)
}

fn headline(recommendation: &Recommendation) -> String {
    let found: Vec<&str> = recommendation.packages.iter().filter(|it| it.install.is_some()).map(|it| it.name).collect();
    let hardware = &recommendation.hardware;
    match found[..] {
        [] if recommendation.packages.iter().any(|it| it.is_unknown) => format!("What suits {hardware} is not known."),
        [] => format!("No current build suits {hardware}."),
        _ => format!("This is how to install {} for {hardware}.", english::list(found)),
    }
}

fn of_package(package: &PackageAdvice, recommendation: &Recommendation, is_full: bool) -> Vec<Block> {
    let Some(install) = &package.install else {
        return vec![(package.obstacle.clone().unwrap_or_default(), Vec::new())];
    };
    let mut heading = format!("{}, for CUDA {}", package.name, install.cuda_version);
    if recommendation.python_version.is_none() {
        heading += &format!(" and Python {}", install.pythons);
    }
    if !recommendation.knows_driver
        && let Some(version) = &install.min_driver
    {
        heading += &format!(", on driver {version} or newer");
    }
    let mut blocks = vec![(heading + ":", vec![install.pip.clone()])];
    if install.fit == Fit::Jit {
        let sentence = "It has no machine code for a GPU here, so the driver compiles its kernels. With this, only the first start is slow:";
        blocks.push((sentence.to_owned(), vec![KEEP_COMPILED_CODE.to_owned()]));
    }
    let major = install.cuda_version.major;
    if install.is_compiled {
        let sentence = format!(
            "It has no wheel, so this compiles it. That takes g++ and the nvcc of CUDA {major}. Judge the result with `gpucheck compat`."
        );
        blocks.push((sentence, Vec::new()));
    } else if install.needs_toolkit {
        blocks.push((
            format!("This release does not bring CUDA's libraries. It takes those of a CUDA {major} toolkit."),
            Vec::new(),
        ));
    }
    if is_full {
        blocks.push(("With uv:".to_owned(), vec![install.uv.clone()]));
        if !install.is_compiled {
            blocks.push(("In uv's pyproject.toml, beneath [project]:".to_owned(), install.pyproject.clone()));
        }
        blocks.push(("With conda:".to_owned(), install.conda.clone()));
    }
    blocks
}

fn groups(recommendation: &Recommendation, is_full: bool) -> Vec<Vec<Block>> {
    let Recommendation { packages, toolkit, base_image, torch_cuda_arch_list, knows_driver, tables_date, .. } =
        recommendation;
    let mut groups: Vec<Vec<Block>> = packages.iter().map(|it| of_package(it, recommendation, is_full)).collect();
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
    let platform = recommendation.platform.label();
    let more = if is_full { "" } else { " Name a package for the lines of uv and conda." };
    groups.push(vec![(format!("From tables of {tables_date}, for {platform}.{more}"), Vec::new())]);
    groups
}

pub fn text(page: Page) -> String {
    let mut text: String = heading(&line(&page)).into_iter().map(|line| line + "\n").collect();
    for group in page.groups {
        text.push('\n');
        for (sentence, commands) in group {
            let commands = commands.iter().map(|command| format!("  {}", printable(command)));
            text.extend(wrapped(&printable(&sentence), WIDTH).into_iter().chain(commands).map(|line| line + "\n"));
        }
    }
    text
}

pub fn markdown(page: Page) -> String {
    let block = |(sentence, commands): Block| {
        let code = if commands.is_empty() {
            String::new()
        } else {
            format!("\n```\n{}\n```\n", Vec::from_iter(commands.iter().map(|it| printable(it))).join("\n"))
        };
        format!("\n{}\n{code}", escaped(&sentence))
    };
    let headline = escaped(&line(&page));
    let body: String = page.groups.into_iter().flatten().map(block).collect();
    format!("**{headline}**\n{body}")
}
