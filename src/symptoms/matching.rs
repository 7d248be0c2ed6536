//! What one line says: a message of the catalogue, a failure that is not in it, or a sign of the run's course.

use super::catalogue::KINDS;
use super::kind::MessageKind;
use super::patterns::{capture, group, is_match};
use super::phrases::{Phrases, Role, Sign};
use super::tracebacks::has_exception;

/// The rest of a sentence that has one of these is advice or a command, and tells of nothing that happened.
const ASIDES: &[&str] =
    &["if you", "to avoid", "to prevent", "in case of", "search for `", "to enable ", "grep ", "echo ", "e.g. "];

#[derive(Clone)]
pub struct Message {
    pub kind: &'static MessageKind,
    /// What it was recognised by.
    pub phrase: String,
    /// Where that begins in the line.
    pub at: usize,
}

/// The most specific message in a line, and all of its signs.
pub fn of(phrases: &Phrases, line: &str) -> (Option<Message>, Vec<Sign>) {
    // A phrase may begin or end with a line break, to match only at that end of a line.
    let lower = format!("\n{}\n", line.to_ascii_lowercase());
    let (mut best, mut signs): (Option<Message>, Vec<Sign>) = (None, Vec::new());
    // gpucheck's own report quotes the errors that its reader may have seen.
    if lower.contains("you may see") {
        return (best, signs);
    }
    let mut place_of_best = KINDS.len();
    for found in phrases.find(lower.as_bytes()) {
        let is_meant = || !is_mere_mention(&lower[..found.start], &lower[found.end..]);
        match phrases.role(found.phrase) {
            Role::Message(index, phrase) => {
                let is_better = index < place_of_best;
                if is_better && KINDS[index].accepts(&lower) && is_meant() {
                    let (phrase, at) = (phrase.trim().to_owned(), found.start.saturating_sub(1));
                    (best, place_of_best) = (Some(Message { kind: KINDS[index], phrase, at }), index);
                }
            }
            Role::Sign(sign) if is_meant() => signs.push(sign),
            _ => {}
        }
    }
    // A number counts only where no words do.
    (best.or_else(|| by_code(line, &lower)), signs)
}

/// Whether the phrase between `before` and `after` is in an aside, is denied, names a setting, or is counted as none.
fn is_mere_mention(before: &str, after: &str) -> bool {
    let sentence = before.rsplit(". ").next().unwrap_or(before);
    let last_word = before.trim_end_matches(' ').rsplit([' ', '\n']).next();
    ASIDES.iter().any(|aside| sentence.contains(aside))
        || (before.ends_with(' ') && matches!(last_word, Some("no" | "without")))
        // The name of one of pytest's cases.
        || is_match!(before, r"::[a-z0-9_]+\[[^\]]*$")
        || (last_word == Some("0") && after.starts_with('s'))
        || is_match!(
            after,
            r#"^[a-z0-9_]*(?:["']? *(?:[:=]|\.{3,}) *(?:false|true|none|null)|(?:s|s? count|s detected)["']? *: *(?:0|n/a)| *= *0)[^a-z0-9.:]"#
        )
}

/// A CUDA result in a program's own words, as in `cuInit failed with error code 999` or `CUDA error (209)`.
fn by_code(line: &str, lower: &str) -> Option<Message> {
    if !lower.contains("cu") && !lower.contains("(error-code") {
        return None;
    }
    let names_call = is_match!(line, r"(?:^|[^A-Za-z])cu(?:da)?(?:Init|[A-Z][a-z]+[A-Z]|Malloc|Mem|Free)");
    let direct = group!(
        lower,
        r#"(?:cuda[ _]?(?:runtime |driver )?(?:api ?)?(?:error|failure)(?:_t| driver)?|cuda(?:rt)? init failure|\(error-code|cuinit(?: ?\([^)1-9]{0,40}\))?)(?:[ :=(\['"_#]+(?:returned|returns|failed|with|error|err|code|status|result))*[ :=(\['"_#]+([0-9]{1,3})\.?[^0-9a-z.%]"#
    );
    let in_sentence = || {
        let code = group!(
            lower,
            r#"[^a-z]cu[a-z][^\n]{0,80}?(?:fail(?:ed|ure)[^\n]{0,40}?(?:error|err|code|status|result)|returned|failed|error code)[ :=(\['#"]+([0-9]{1,3})\.?[^0-9a-z.%]"#
        )?;
        // Small numbers are every program's exit statuses.
        let is_cudas = names_call || (lower.contains("cuda") && code.len() > 1);
        // CUPTI and the like number their results for themselves.
        let is_others = is_match!(lower, r"exit|cu(?:pti|blas|dnn|fft|sparse|solver|rand|vid)");
        if is_cudas && !is_others { Some(code) } else { None }
    };
    // As hashcat prints it: `cuDriverGetVersion(): 34`.
    let after_call = || group!(line, r"(?:^|[^A-Za-z])cu[A-Z][A-Za-z]+\(\): ([0-9]{2,3})$");
    // `lower` begins with a line break, and so has each byte one place later.
    let (code, at) = match direct.or_else(in_sentence) {
        Some(found) => (found.as_str(), found.start()),
        None => after_call().map(|found| (found.as_str(), found.start() + 1))?,
    };
    if is_mere_mention(&lower[..at], "") {
        return None;
    }
    let kind = MessageKind::of_code(code.parse().ok()?)?;
    Some(Message { kind, phrase: format!("cuda error {code}"), at: at - 1 })
}

/// How surely a line that is not in the catalogue tells of a failure. Ordered from most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unknown {
    Exception,
    ErrorLine,
}

pub fn unknown_failure(line: &str) -> Option<Unknown> {
    let lower = line.to_ascii_lowercase();
    let has_words = ["error", "exception", "fatal", "panic", "core dumped", "failed", "not found", "what()"];
    if !has_words.iter().any(|word| lower.contains(word)) {
        return None;
    }
    // "Mean error: 0.1" is a measurement, and every boot has errors of other hardware.
    if is_of_kernel(line)
        || is_match!(&lower, r"error *: *(?:[-+]?[0-9]*\.[0-9]|nan|none|null|false|success|no error|0 *$)")
    {
        return None;
    }
    if has_exception(line) {
        return Some(Unknown::Exception);
    }
    let is_error = is_match!(
        &lower,
        r#"(?:^|[^a-z_"'])(?:error|fatal|panic|exception)(?:\[[a-z0-9]+\])? *: *[^ 0-9]|\[(?:error|fatal)\]|cmake error|panicked at|fatal error|\(core dumped\)|check failed|: command not found|what\(\): |assertion .* failed"#
    );
    is_error.then_some(Unknown::ErrorLine)
}

/// Whether a logger's level, before the byte at `at`, says that the program meant to go on.
pub fn is_warning(line: &str, at: usize) -> bool {
    let lower = line.to_ascii_lowercase();
    // NCCL has no level above this one.
    if lower.contains("nccl warn") {
        return false;
    }
    let level = capture!(
        &lower[..lower.floor_char_boundary(at + 1)],
        r"(warning)|(?:^|[^a-z_/.-])(warn|info|debug|error|fatal|critical)[^a-z_/.-]|(?:^|: |\[)([wief])(?:[0-9]{3,4})? "
    );
    matches!(level, Some("warning" | "warn" | "info" | "debug" | "w" | "i"))
        || ["proceeding without", "falling back", "retrying", "already been registered"]
            .iter()
            .any(|words| lower.contains(words))
}

pub fn is_of_kernel(line: &str) -> bool {
    is_match!(line, r"NVRM| kernel: |^\[ *[0-9]+\.[0-9]{6}\]")
}

/// Whether a line may have to do with the GPU at all.
pub fn mentions_gpu(line: &str) -> bool {
    is_match!(
        &line.to_ascii_lowercase().replace("left on device", ""),
        r"cu(?:da|dnn|blas|sparse|solver|fft|pti|init|py)|gpu|nv|nccl|device|torch|numpy|jax|ptx"
    )
}
