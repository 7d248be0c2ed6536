"""The rows of src/packaging/published.txt, and their text. docs/published.md describes the format."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from packaging.version import Version

PLATFORMS = ("linux-x86_64", "linux-aarch64", "windows-x86_64")
NONE = "-"
NOT_READ = "?"
# It comes first among the requirements of a release that has one which breaks PEP 508.
INVALID = "!"
# Minor releases of Python 3. A wheel that admits the last is taken to admit every later one.
MINORS = range(5, 41)


@dataclass(frozen=True, order=True)
class Contents:
    """What takes a look inside a wheel. A published file never changes, so this is read only once."""

    cuda: str = NOT_READ
    code: str = NOT_READ
    extras: str = NOT_READ
    requirements: str = NOT_READ


@dataclass(frozen=True, order=True)
class Row:
    version: str
    origin: str
    platform: str
    pythons: str
    glibc: str
    marks: str
    contents: Contents


def pythons_text(minors: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for minor in sorted(set(minors)):
        if runs and runs[-1][1] == minor - 1:
            runs[-1][1] = minor
        else:
            runs.append([minor, minor])

    def text(first: int, last: int) -> str:
        if last == MINORS[-1]:
            return f"3.{first}-"
        return f"3.{first}" if first == last else f"3.{first}-3.{last}"

    return " ".join(text(first, last) for first, last in runs)


def spans(releases: Iterable[tuple[Version, bool]]) -> list[str]:
    """Each run of marked releases, as its first and the one after its last: `1.2-1.5`, or `1.2-` if none is."""
    runs = [(is_marked, next(run)[0].public) for is_marked, run in groupby(releases, lambda it: it[1])]
    return [f"{first}-{end}" for (is_marked, first), (_, end) in pairwise([*runs, (False, "")]) if is_marked]


def parse(text: str) -> dict[str, list[Row]]:
    packages: dict[str, list[Row]] = {}
    rows: list[Row] = []
    for line in text.splitlines():
        if line.startswith("["):
            rows = packages.setdefault(line[1 : line.index("]")], [])
        elif line and packages:
            versions, origin, platforms, pythons, glibc, marks, *contents = line.split(" | ")
            rows += [
                Row(version, origin, platform, pythons, glibc, marks, Contents(*contents))
                for version in versions.split()
                for platform in platforms.split()
            ]
    return packages


def section(name: str, since: Version, rows: Iterable[Row]) -> str:
    """Rows that differ only in platform share a line, and then so do those that differ only in version."""
    platforms: dict[Row, list[str]] = defaultdict(list)
    for row in sorted(set(rows), key=lambda row: (Version(row.version), PLATFORMS.index(row.platform), row)):
        platforms[replace(row, platform="")].append(row.platform)
    versions: dict[Row, list[str]] = defaultdict(list)
    for row, names in platforms.items():
        versions[replace(row, version="", platform=" ".join(names))].append(row.version)
    lines = [f"[{name}] since {since}"]
    for row, numbers in versions.items():
        fields = [" ".join(numbers), row.origin, row.platform, row.pythons, row.glibc, row.marks]
        lines.append(" | ".join(fields + list(vars(row.contents).values())))
    return "\n".join(lines) + "\n"
