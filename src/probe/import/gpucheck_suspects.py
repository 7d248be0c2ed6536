"""Which installed packages a failed import runs through, and which of their requirements it lacks."""

from __future__ import annotations

import glob
import os
import re
import sys
import traceback
from importlib import metadata
from typing import Any

MOST_SUSPECTS = 5
MOST_WANTED = 2
INSTALLERS = ("pip", "uv", "conda")


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Package:
    def __init__(self, distribution: metadata.Distribution) -> None:
        self.distribution = distribution
        self.name = normalised(distribution.metadata["Name"] or "")
        self.record = "\n" + (distribution.read_text("RECORD") or "")

    def has_module(self, module: str) -> bool:
        path = module.replace(".", "/")
        return f"\n{path}/" in self.record or f"\n{path}." in self.record

    def top_files(self) -> set[str]:
        """Many packages share an empty `__init__.py` on purpose, so only a file with some code in it counts."""
        return set(re.findall(r"\n(\w+/__init__\.py),[^,\n]*,\d{4}", self.record))

    def has_lost_code(self) -> bool:
        paths = [line.rsplit(",", 2)[0] for line in self.record.splitlines()]
        code = [path for path in paths if path.endswith((".py", ".so")) and not path.startswith("..")]
        return not all(os.path.exists(str(self.distribution.locate_file(path))) for path in code)

    def conda_name(self) -> str | None:
        """conda has names of its own, such as pytorch for torch."""
        own = re.search(r"\n([^/\n]+\.dist-info)/", self.record)
        if not own or (self.distribution.read_text("INSTALLER") or "").strip() != "conda":
            return None
        for path in glob.glob(os.path.join(glob.escape(sys.prefix), "conda-meta", "*.json")):
            with open(path, errors="replace") as listing:
                if own[1] in listing.read():
                    return os.path.basename(path).rsplit("-", 2)[0]
        return None

    def described(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "version": self.distribution.version,
            "conda_name": self.conda_name(),
            "has_lost_code": self.has_lost_code(),
        }


def causes(error: BaseException) -> list[BaseException]:
    """The first cause comes first. Lazy packages wrap the error that matters in one of their own."""
    chain = [error]
    while chain[0].__cause__ is not None and chain[0].__cause__ not in chain:
        chain.insert(0, chain[0].__cause__)
    return chain


def module_that_lacks(error: BaseException) -> str | None:
    if isinstance(error, ImportError):
        return error.name
    found = re.match(r"(?:partially initialized )?module '([\w.]+)'", str(error))
    return found[1] if found else None


def owner(module: str, packages: list[Package]) -> Package | None:
    """A module that is gone belongs to the package that has the folder above it."""
    while module:
        owners = [package for package in packages if package.has_module(module)]
        if owners:
            # Several may own a folder that only gathers them, such as `google`.
            return owners[0] if len(owners) == 1 or owners[0].top_files() & owners[1].top_files() else None
        module = module.rpartition(".")[0]
    return None


def of(error: BaseException) -> dict[str, Any]:
    """The suspects go from the package that lacked something, through those that asked for it."""
    packages = [Package(distribution) for distribution in metadata.distributions()]
    chain = causes(error)
    text = " ".join(str(link) for link in chain)
    lacking = module_that_lacks(chain[0]) or ""
    frames = [frame for link in chain for frame, _ in reversed(list(traceback.walk_tb(link.__traceback__)))]
    modules = dict.fromkeys(str(frame.f_globals.get("__name__", "")) for frame in frames)
    callers = [package for package in (owner(module, packages) for module in modules) if package]

    words = {normalised(word) for word in re.findall(r"(?<![/\w.-])[A-Za-z][\w-]+", text)}.difference(INSTALLERS)
    named = [package for package in packages if package.name in words and package not in callers]
    ranked = [owner(lacking, packages), *named[:2], *callers]
    suspects = list({package.name: package for package in ranked if package}.values())

    own_files = suspects[0].top_files() if suspects else set()
    overlapping = [package for package in packages if package.top_files() & own_files]

    # A requirement that only an extra brings may be needed all the same. Nothing else is taken from the error's
    # words, since anyone may publish a package under one of those.
    advised = re.findall(r"[\w.-]*\w", text.partition("pip install ")[2])
    asked = {normalised(name) for name in [lacking.partition(".")[0], *advised]}
    declared = [line.partition(";")[0].replace(" ", "") for it in callers for line in it.distribution.requires or []]
    wanted = [line for line in declared if "@" not in line and normalised(re.split(r"[^\w.-]", line)[0]) in asked]
    return {
        "suspects": [package.described() for package in suspects[:MOST_SUSPECTS]],
        "overlapping": [package.described() for package in overlapping] if len(overlapping) > 1 else [],
        "wanted": list(dict.fromkeys(wanted))[:MOST_WANTED],
    }
