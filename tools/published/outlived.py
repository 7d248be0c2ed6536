"""The releases that a later Python has left behind, after the names of their files."""

from collections.abc import Iterable, Iterator

from packaging.version import Version

from index import File
from table import MINORS, spans

KEY = "no-wheel-for"
PLATFORM = "linux-x86_64"
# The Pythons that each final release installs on.
Pythons = dict[Version, set[int]]


def pythons(files: Iterable[File], is_hard_to_compile: bool) -> Pythons:
    """The source of any other package is taken to compile."""
    found: Pythons = {}
    for file in (it for it in files if not it.version.is_prerelease):
        minors = found.setdefault(file.version, set())
        if file.platform == PLATFORM:
            minors |= file.minors
        elif file.platform == "any" or (file.platform == "source" and not is_hard_to_compile):
            # uv heeds no upper bound in Requires-Python.
            minors |= set(range(min(file.minors, default=MINORS.stop), MINORS.stop))
    return found


def left_behind(releases: Pythons, minor: int) -> Iterator[tuple[Version, bool]]:
    """A run begins at a release for older Pythons, and goes on until one installs, since that one is the cure."""
    is_in_run = False
    for version, minors in sorted(releases.items()):
        is_in_run = minor not in minors and (is_in_run or max(minors, default=minor) < minor)
        yield version, is_in_run


def statements(packages: dict[str, Pythons], newest_minor: int) -> Iterator[str]:
    for minor in range(MINORS.start, newest_minor + 1):
        runs = {name: spans(left_behind(releases, minor)) for name, releases in sorted(packages.items())}
        if words := [f"{name}[{','.join(own)}]" for name, own in runs.items() if own]:
            yield f"{KEY} 3.{minor}: {' '.join(words)}"
