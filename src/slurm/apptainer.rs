//! Apptainer's command line, as job scripts write it.

#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "-B", "--bind", "-H", "--home", "-S", "--scratch", "-W", "--workdir", "-o", "--overlay", "--app", "--cwd", "--pwd",
    "--env", "--env-file", "--fusemount", "--hostname", "--mount", "--network", "--no-mount", "--security",
];

/// `None` unless these arguments start a container; `Some(None)` if a variable may hold the option.
pub fn has_nv(arguments: &[String]) -> Option<Option<bool>> {
    let words = arguments.iter().take(200).map(String::as_str);
    let mut words = words.skip_while(|word| word.starts_with('-') || *word == "instance");
    if !["exec", "run", "shell", "start"].contains(&words.next()?) {
        return None;
    }
    let mut may_be_in_variable = false;
    while let Some(word) = words.next() {
        let has = |parts: &[&str]| parts.iter().any(|part| word.to_lowercase().contains(part));
        let is_named_as_image = has(&["/", "sif", "img", "image", "container"]) && !has(&["arg", "opt", "flag"]);
        match word {
            "--nv" | "--nvccli" | "--rocm" => return Some(Some(true)),
            _ if word.starts_with("instance://") => return Some(Some(true)),
            _ if WITH_VALUE.contains(&word) => drop(words.next()),
            _ if word.starts_with('$') && !is_named_as_image => may_be_in_variable = true,
            _ if word.contains("://") || word.ends_with(".sif") || word.ends_with(".simg") => break,
            _ => {}
        }
    }
    Some((!may_be_in_variable).then_some(false))
}
