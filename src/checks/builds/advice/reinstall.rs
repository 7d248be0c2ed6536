//! Installing the same build again, in place of one whose files are damaged.

use crate::checks::Fix;
use crate::checks::install::{Commands, Install};
use crate::checks::view::Judged;
use crate::facts::Framework;
use crate::packaging::Origin;

pub fn reinstall(judged: &Judged) -> Fix {
    let commands = Commands(judged.target.python.as_ref());
    // Without an interpreter, there is no telling where a command would install.
    let can_install = judged.target.python.is_some() && !judged.build.from_conda;
    match requirement(judged) {
        Some(install) if can_install => Fix::by_user("Install it again:").run_all(commands.install(&install)),
        _ => Fix::by_user(format!("Install {} again, from where it came.", judged.name())),
    }
}

/// `None` for a nightly or a private build, which no index is known to have.
fn requirement(judged: &Judged) -> Option<Install> {
    // PyPI's torch calls itself `2.2.1+cu121`, but is recorded without the label, which tells where it came from.
    let version = match judged.installed() {
        Some(recorded) if judged.build.is_published_wheel => &recorded.version,
        _ => judged.build.version.as_ref()?,
    };
    let name = judged.build.distribution.as_ref()?;
    let is_number = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let pinned = format!("{name}=={version}");
    match version.split_once('+') {
        // JAX is several packages, and llama-cpp-python would be compiled without CUDA.
        _ if judged.is(Framework::Jax) || judged.is(Framework::LlamaCpp) || !is_number(judged.version()?) => None,
        None => Some(Install::again([pinned])),
        Some((_, variant)) if judged.is(Framework::Torch) && variant.strip_prefix("cu").is_some_and(is_number) => {
            Some(Install { origin: Origin::named(variant)?, ..Install::again([pinned]) })
        }
        Some(_) => None,
    }
}
