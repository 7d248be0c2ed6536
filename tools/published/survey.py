"""Sorts the packages whose releases the table does not list by what they bring, after their own metadata."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from email.parser import HeaderParser
from zipfile import BadZipFile, ZipFile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import outlived
import source
import wheel
from index import File, Index
from table import spans

PLATFORM = "linux-x86_64"
USUAL_PYTHON = {"python_version": "3.11", "python_full_version": "3.11.9"}
NUMPY = "numpy"
PYTHONS_OF_NUMPY_2 = [{"python_version": f"3.{it}", "python_full_version": f"3.{it}.9"} for it in range(9, 14)]
# How its lines in the table begin.
READ_WHOLE = "numpy-1-only-in"
KEYS = ("surveyed", "absent", "plain-extras", "holds-back", "once-held-back", "needs-numpy-1", "on-numpy", READ_WHOLE)
KEYS_OF_FLAWS = tuple(source.Flaw)
# Of a package that brings a framework, this many releases are read, evenly spread.
SAMPLES = 8
# Only a package's own developers install these extras.
FOR_DEVELOPERS = re.compile(r"\b(dev|devel\w*|test\w*|docs?|documentation|lint\w*|quality|typ\w+|mypy|build|release|ci)\b")
# How the names begin of frameworks that the table does not list, and of the wheels that frameworks pin.
VARIANTS = ("tensorflow-cpu", "tensorflow-gpu", "tf-nightly", "onnxruntime-", "cupy", "cuda-", "nvidia-cu", "nvidia-n")
# A package, one of its extras or the empty one, and how many of its newest releases count. `None` for all.
Node = tuple[str, str, int | None]


@dataclass
class Release:
    version: Version
    is_pure: bool
    # By extra. `None` if only a build would tell.
    needs: dict[str, list[Requirement]] | None
    flaw: source.Flaw | None = None


@dataclass
class Reach:
    """What a package requires of the table's, itself or through others."""

    brought: set[str] = field(default_factory=set)
    held_back: set[str] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)
    is_known: bool = True

    def add(self, name: str, need: Requirement, extra: str, newest: Version) -> None:
        self.brought.add(name)
        # An extra such as jax[cuda12] decides which build it is.
        self.is_known &= not need.extras or name == "transformers"
        # Many keep an old release for an old Python.
        applies = not need.marker or need.marker.evaluate({**USUAL_PYTHON, "extra": extra})
        if applies and is_held_back(need, newest):
            self.held_back.add(name)

    def adds_nothing_to(self, other: "Reach") -> bool:
        is_within = self.brought - {NUMPY} <= other.brought and self.held_back <= other.held_back
        return is_within and self.is_known and not self.unread


def by_extra(lines: Iterable[str]) -> dict[str, list[Requirement]]:
    needs = defaultdict(list)
    for requirement in map(Requirement, lines):
        left = wheel.shortened(str(requirement.marker), PLATFORM) if requirement.marker else ""
        if left is not None:
            for extra in wheel.extras_in(left) or [""]:
                needs[str(canonicalize_name(extra))].append(requirement)
    return dict(needs)


@dataclass
class Survey:
    index: Index
    pool: Executor
    # The newest release of each package that the table lists.
    listed: dict[str, Version]
    # Those of them whose release has no say in which framework is taken.
    neutral: set[str]
    # They are stated to bring no framework, which holds even where their metadata cannot be read.
    harmless: set[str]
    hard_to_compile: set[str]
    # One file for each release, oldest first.
    files: dict[str, list[File]] = field(default_factory=dict)
    # Newest first. Empty if the index has none.
    releases: dict[str, list[Release]] = field(default_factory=dict)
    # The index has no file of these for the platform, not even a yanked one.
    absent: set[str] = field(default_factory=set)
    pythons: dict[str, outlived.Pythons] = field(default_factory=dict)

    def release(self, file: File) -> Release:
        flaw = None
        try:
            if file.platform == "source":
                archive = source.read(self.index.small_file(file.url))
                lines, is_pure, flaw = archive.requirements, archive.is_pure, archive.flaw
            else:
                metadata = wheel.metadata(ZipFile(self.index.open(file)))
                lines = HeaderParser().parsestr(metadata.partition("\n\n")[0]).get_all("Requires-Dist", [])
                is_pure = file.platform == "any"
            return Release(file.version, is_pure, None if lines is None else by_extra(lines), flaw)
        except (OSError, ValueError, BadZipFile):
            return Release(file.version, False, None, flaw)

    def read_newest(self, name: str) -> None:
        preference = ["source", PLATFORM, "any"]
        published = self.index.all_files_if_any(name)
        if published is not None and not any(it.platform in preference for it in published):
            self.absent.add(name)
        self.pythons[name] = outlived.pythons(published or [], name in self.hard_to_compile)
        files = [it for it in published or [] if it.platform in preference and not it.is_yanked]
        files = [it for it in files if not it.version.is_prerelease] or files
        files.sort(key=lambda it: (it.version, preference.index(it.platform)))
        self.files[name] = list({it.version: it for it in files}.values())
        self.releases[name] = [self.release(file) for file in self.files[name][-1:]]

    def read_older(self, name: str) -> None:
        # The first third are mostly from before anyone used it.
        files = self.files[name][len(self.files[name]) // 3 : -1]
        self.releases[name] += map(self.release, files[:: -max(1, len(files) // (SAMPLES - 1))])

    def extras(self, name: str) -> list[str]:
        declared = (extra for release in self.releases[name][:1] for extra in release.needs or {})
        return sorted(it for it in declared if re.fullmatch(r"[\w-]+", it) and not FOR_DEVELOPERS.search(it))

    def rules_out_newest(self, name: str, need: Requirement) -> bool:
        return any(it.version not in need.specifier for it in self.files.get(name, [])[-1:])

    def reach(self, name: str, count: int = 1, with_extra: str = "") -> Reach:
        """Through the newest release of each package, or all that were read where an older one is asked for."""
        found = Reach()
        seen: set[Node] = {(name, "", count), (name, with_extra, count)}
        pending = list(seen)
        while pending:
            package, extra, most = pending.pop()
            if package not in self.releases:
                found.unread.add(package)
                continue
            releases = self.releases[package]
            is_read = bool(releases) and (releases[0].needs is not None or package in self.harmless)
            found.is_known &= is_read and not package.startswith(VARIANTS)
            for need in (it for own in releases[:most] for it in (own.needs or {}).get(extra, [])):
                needed = str(canonicalize_name(need.name))
                if needed in self.listed:
                    found.add(needed, need, extra, self.listed[needed])
                    continue
                is_older = self.rules_out_newest(needed, need)
                extras = (str(canonicalize_name(it)) for it in ["", *need.extras])
                nodes = {(needed, it, None if is_older else 1) for it in extras} - seen
                seen |= nodes
                pending += nodes
        return found

    def read(self, names: set[str]) -> None:
        """Older releases are read only of those that bring more than NumPy."""
        list(self.pool.map(self.read_newest, sorted(names)))
        pending = [(name, extra) for name in names for extra in ["", *self.extras(name)]]
        while pending:
            unread = {(name, extra): self.reach(name, with_extra=extra).unread for name, extra in pending}
            list(self.pool.map(self.read_newest, sorted(set().union(*unread.values()))))
            pending = [key for key in pending if unread[key]]
        list(self.pool.map(self.read_older, [name for name in names if self.reach(name).brought - {NUMPY}]))

    def statements(self, names: set[str], stated: set[str]) -> Iterator[str]:
        """A package is left out, and so stays unknown, if its newest release may hold a framework back."""
        lists = defaultdict(list, absent=sorted(names & self.absent))
        for name in sorted(names):
            newest = self.reach(name)
            brought = newest.brought - {NUMPY}
            # Compiled code would be for one release of its framework.
            is_plain = newest.is_known and not newest.unread and (not brought or self.releases[name][0].is_pure)
            if name not in stated:
                if not is_plain or newest.held_back - {NUMPY} - self.neutral:
                    continue
                lists[" ".join(["surveyed", *sorted(brought)])].append(name)
                if extras := [it for it in self.extras(name) if self.reach(name, with_extra=it).adds_nothing_to(newest)]:
                    lists["plain-extras"].append(f"{name}[{','.join(extras)}]")
            told = {NUMPY}
            if newest.held_back & self.neutral:
                lists["holds-back"].append(name)
                told |= self.neutral
            lists["once-held-back"] += self.in_doubt(name, told)
            if NUMPY in newest.brought:
                lists["needs-numpy-1" if NUMPY in newest.held_back else "on-numpy"].append(name)
        yield from (f"{key}: {' '.join(own)}" for key, own in sorted(lists.items()) if own)

    def in_doubt(self, name: str, told: set[str]) -> list[str]:
        """The releases that may hold back more than was told, as a requirement. They end at one that does not."""
        releases = self.releases[name]
        for newer in range(len(releases)):
            if self.reach(name, newer + 1).held_back - told:
                return [f"{name}<{releases[newer - 1].version.public}" if newer else name]
        return []

    def numpy_statement(self, names: set[str]) -> Iterator[str]:
        """Every release of these is read, since many kept NumPy below 2 for a few months only."""
        list(self.pool.map(self.read_newest, sorted(names - self.releases.keys())))
        words = []
        for name in sorted(it for it in names if NUMPY in self.reach(it).brought or it in self.listed):
            versions = (it.version.public for it in self.pool.map(self.release, self.files[name]) if self.may_cap(it))
            if self.files[name]:
                words.append(f"{name}[{','.join(versions)}]")
        if words:
            yield f"{READ_WHOLE}: {' '.join(words)}"

    def flaw_statements(self, names: set[str], in_full: set[str]) -> Iterator[str]:
        """Of `names` only the newest release is read, unless that one has a flaw."""
        list(self.pool.map(self.read_newest, sorted(in_full - self.releases.keys())))
        flawed = {name for name in names if any(it.flaw for it in self.releases[name][:1])}
        lists = defaultdict(list)
        for name in sorted(flawed | in_full):
            files = self.files[name]
            flaws = self.pool.map(lambda it: self.release(it).flaw if it.platform == "source" else None, files)
            releases = [(file.version, flaw) for file, flaw in zip(files, flaws, strict=True)]
            for flaw in source.Flaw:
                if found := spans((version, own == flaw) for version, own in releases):
                    lists[flaw].append(f"{name}[{','.join(found)}]")
        yield from (f"{key}: {' '.join(words)}" for key, words in sorted(lists.items()))

    def may_cap(self, release: Release) -> bool:
        """Whether it may keep NumPy below 2, itself or through another package."""
        if release.needs is None:
            return True
        for need in release.needs.get("", []):
            needed = str(canonicalize_name(need.name))
            if need.marker and not any(need.marker.evaluate(it) for it in PYTHONS_OF_NUMPY_2):
                continue
            if needed in self.listed:
                may_cap = is_held_back(need, self.listed[needed])
            else:
                is_older = self.rules_out_newest(needed, need)
                reaches = [self.reach(needed, with_extra=canonicalize_name(it)) for it in need.extras or [""]]
                may_cap = any(it.unread or not it.is_known or it.held_back or (is_older and it.brought) for it in reaches)
            if may_cap:
                return True
        return False


def is_held_back(need: Requirement, newest: Version) -> bool:
    """Of NumPy, only the step to 2 matters."""
    if canonicalize_name(need.name) == NUMPY:
        return not any(
            f"2.{minor}.{patch}" in need.specifier for minor in range(newest.minor + 1) for patch in range(7)
        )
    return newest not in need.specifier
