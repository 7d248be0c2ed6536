"""One package's rows, from its files on an index."""

import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from zipfile import ZipFile

from packaging.version import Version

import source
import wheel
from index import File, Index
from table import NONE, NOT_READ, PLATFORMS, Contents, Row, pythons_text


@dataclass
class Package:
    """An entry of packages.toml, which says what each field means."""

    name: str
    since: str = "newest"
    conda: str | None = None
    code: str = NONE
    cuda: str | None = None
    cuda_in: str | None = None
    code_in: str | None = None
    libraries: list[str] = field(default_factory=list)
    also: list[str] = field(default_factory=list)
    extras: list[str] | None = None
    requires: list[str] | None = None
    in_source: bool = False


@dataclass
class Reader:
    index: Index
    pool: Executor
    matters: Callable[[str], bool]
    gpucheck: str | None
    failures: list[str] = field(default_factory=list)

    def rows(self, package: Package, origin: str, files: list[File], old: list[Row]) -> list[Row]:
        known = {
            (Version(row.version), row.platform): row.contents
            for row in old
            if row.origin == origin and "matrix" not in row.marks and "binary" in row.marks
        }
        releases: dict[Version, list[File]] = defaultdict(list)
        for file in files:
            if file.minors:
                releases[file.version].append(file)
        to_measure = selection(package, files, known) if self.gpucheck else set()

        def of_release(version: Version) -> list[Row]:
            metadata: dict[str, str] = {}
            sources = [file for file in releases[version] if file.platform == "source"]
            is_only_source = bool(sources) and sources == releases[version]
            archive = self.of_source(package, sources[0]) if is_only_source else None
            found = []
            for platform in PLATFORMS:
                wheels = [file for file in releases[version] if file.platform in (platform, "any")]
                if wheels:
                    contents = known.get((version, platform), Contents())
                    measure = (version, platform) in to_measure
                    try:
                        contents = self.completed(package, wheels, platform, contents, metadata, measure)
                    # Whatever it was, the rest is worth keeping, and the next run tries this one again.
                    except Exception as error:  # noqa: BLE001
                        self.failures.append(f"{package.name} {version} for {platform}: {error}")
                    found += wheel_rows(origin, platform, wheels, bool(sources), contents)
                elif sources:
                    row = source_row(package, platform, sources[0])
                    found.append(self.with_archive(package, row, archive) if archive else row)
            return found

        return [row for rows in self.pool.map(of_release, releases) for row in rows]

    def of_source(self, package: Package, file: File) -> source.Archive | None:
        """Where anything is compiled, what it requires may depend on the machine."""
        if package.requires is not None:
            return None
        try:
            archive = source.read(self.index.small_file(file.url))
        except OSError as error:
            if package.in_source:
                self.failures.append(f"{package.name} {file.version}: {error}")
            return None
        return archive if archive.is_pure or package.in_source else None

    def with_archive(self, package: Package, row: Row, archive: source.Archive) -> Row:
        if archive.requirements is None:
            return row
        extras = {extra for line in archive.requirements for extra in wheel.extras_in(line)}
        headers = [f"Provides-Extra: {it}" for it in extras] + [f"Requires-Dist: {it}" for it in archive.requirements]
        own, requirements = wheel.declared("\n".join(headers) + "\n", row.platform, self.matters, package.extras)
        contents = replace(row.contents, extras=own, requirements=requirements)
        if package.in_source:
            return replace(row, contents=replace(contents, code=" ".join(archive.targets) or NOT_READ))
        return replace(row, marks=f"{row.marks} pure", contents=contents)

    def completed(
        self,
        package: Package,
        wheels: list[File],
        platform: str,
        known: Contents,
        metadata: dict[str, str],
        measure: bool,
    ) -> Contents:
        """`metadata` holds what was read of this release for another platform."""
        file = wheels[-1]
        if known.code == NOT_READ and not (package.cuda_in or package.libraries):
            known = replace(known, code=package.code, cuda=package.cuda or (NONE if package.code == NONE else NOT_READ))
        # A wheel for any platform holds no library.
        if package.libraries and file.platform == "any":
            known = replace(known, cuda=NONE, code=NONE)
        if package.requires == []:
            return replace(known, extras=NONE, requirements=NONE)
        if known.extras == NOT_READ:
            # Where only some platforms have CUDA, their requirements differ too.
            key = platform if package.cuda_in or package.libraries else ""
            if key not in metadata:
                archive = ZipFile(self.index.open(file))
                metadata[key] = wheel.metadata(archive)
                furthest = max(wheels, key=lambda it: abs(min(it.minors) - min(file.minors)))
                if furthest.minors != file.minors:
                    other = wheel.metadata(ZipFile(self.index.open(furthest)))
                    metadata[key] = wheel.agreed(metadata[key], other, self.matters)
                if package.cuda_in and known.code == NOT_READ:
                    cuda = wheel.stated_cuda(archive, package.cuda_in)
                    code = NONE if cuda == NONE else wheel.stated_code(archive, package.code_in or "")
                    known = replace(known, cuda=cuda, code=code)
            extras, requirements = wheel.declared(metadata[key], platform, self.matters, package.extras)
            known = replace(known, extras=extras, requirements=requirements)
        if measure and self.gpucheck and known.code == NOT_READ:
            print(f"reading the libraries of {package.name} {file.version} for {platform}", file=sys.stderr)
            cuda, code = wheel.measured(ZipFile(self.index.open(file)), package.libraries, self.gpucheck)
            known = replace(known, code=code, cuda=cuda if known.cuda == NOT_READ else known.cuda)
        return known


def selection(
    package: Package, files: list[File], known: dict[tuple[Version, str], Contents]
) -> set[tuple[Version, str]]:
    """Libraries are large, so only these are read: the newest release, those since the last one read, and `also`."""
    chosen: set[tuple[Version, str]] = set()
    # gpucheck does not read Windows' libraries.
    for platform in PLATFORMS[:2] if package.libraries else ():
        versions = {file.version for file in files if file.platform == platform and not file.is_yanked}
        read = [version for (version, place), it in known.items() if place == platform and it.code != NOT_READ]
        newer = {version for version in versions if read and version > max(read)}
        wanted = newer | set(sorted(versions)[-1:]) | {Version(version) for version in package.also}
        chosen |= {(version, platform) for version in wanted}
    return chosen


def wheel_rows(origin: str, platform: str, wheels: list[File], has_source: bool, contents: Contents) -> list[Row]:
    """A row for each glibc that is the oldest for some Python."""
    offered = [file for file in wheels if not file.is_yanked]
    marks = ["binary"] + ["source"] * has_source + ["yanked"] * (not offered)
    minors: dict[str, set[int]] = defaultdict(set)
    seen: set[int] = set()
    for file in sorted(offered or wheels, key=lambda file: Version("0" if file.glibc == NONE else file.glibc)):
        minors[file.glibc] |= file.minors - seen
        seen |= file.minors
    return [
        Row(str(wheels[0].version), origin, platform, pythons_text(own), glibc, " ".join(marks), contents)
        for glibc, own in minors.items()
        if own
    ]


def source_row(package: Package, platform: str, file: File) -> Row:
    requirements = NOT_READ if package.requires is None else " & ".join(package.requires) or NONE
    has_code = package.code != NONE or package.cuda_in or package.libraries
    contents = Contents(requirements=requirements) if has_code else Contents(NONE, NONE, NOT_READ, requirements)
    marks = "source yanked" if file.is_yanked else "source"
    return Row(str(file.version), "pypi", platform, pythons_text(file.minors), NONE, marks, contents)
