"""What a source release tells without being built."""

import ast
import configparser
import io
import re
import tarfile
import tomllib
import warnings
import zipfile
from dataclasses import dataclass
from email.parser import HeaderParser
from enum import StrEnum

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".pyx", ".rs", ".so")
# https://setuptools.pypa.io/en/latest/history.html#v82-0-0
FIRST_WITHOUT_PKG_RESOURCES = "82.0.0"
# None of these brings another module that a build may lack.
PLAIN_TOOLS = {"setuptools", "wheel", "setuptools-scm", "cython", "pybind11"}


class Flaw(StrEnum):
    """Why an isolated build with the newest setuptools fails. Each begins a line of the table."""

    INVALID_REQUIREMENT = "gives-invalid-requirement"
    PKG_RESOURCES = "build-imports pkg_resources"
    TORCH = "build-imports torch"
    NUMPY = "build-imports numpy"
    CYTHON = "build-imports Cython"
    PIP = "build-imports pip"


@dataclass
class Archive:
    is_pure: bool
    # As a wheel's metadata has them. `None` if only a build would tell.
    requirements: list[str] | None
    # Every GPU target that its setup.py may give to nvcc. Empty if it names none, or works some out.
    targets: list[str]
    flaw: Flaw | None = None


def read(contents: bytes) -> Archive:
    try:
        files = unpacked(contents)
        is_pure = not any(name.lower().endswith(COMPILED) for name in files)
        script = min((it for it in files if it.endswith("/setup.py")), key=len, default="")
        return Archive(is_pure, requirements(files), targets(files.get(script, "")), flaw(files, script))
    except (tarfile.TarError, zipfile.BadZipFile, configparser.Error):
        return Archive(False, None, [])


def unpacked(contents: bytes) -> dict[str, str]:
    """Every file's path, and the text of those that hold metadata."""
    wanted = ("/PKG-INFO", "/requires.txt", "/setup.py", "/pyproject.toml")
    if zipfile.is_zipfile(io.BytesIO(contents)):
        with zipfile.ZipFile(io.BytesIO(contents)) as archive:
            files = {it: archive.read(it) if it.endswith(wanted) else b"" for it in archive.namelist()}
    else:
        with tarfile.open(fileobj=io.BytesIO(contents)) as tar:
            members = {it.name: tar.extractfile(it) for it in tar if it.isfile()}
            files = {name: it.read() if it and name.endswith(wanted) else b"" for name, it in members.items()}
    return {name: text.decode(errors="replace") for name, text in files.items()}


def targets(script: str) -> list[str]:
    options = re.findall(r"""arch=compute_([^"']*)""", re.sub(r"#.*", "", script))
    found = [re.fullmatch(r"\d+[af]?,code=((?:sm|compute)_\d+[af]?)", it) for it in options]
    return list(dict.fromkeys(it[1] for it in found if it)) if all(found) else []


def flaw(files: dict[str, str], script: str) -> Flaw | None:
    tools = plain_tools(files.get(script.replace("setup.py", "pyproject.toml"), ""))
    if script.count("/") != 1 or tools is None:
        return None
    try:
        # A marker that was added after an address would be read as part of it.
        for line in requirements(files) or []:
            Requirement(line.partition("@")[0])
    except InvalidRequirement:
        return Flaw.INVALID_REQUIREMENT
    own = {path.split("/")[1].removesuffix(".py") for path in files if "/" in path}
    lacking = {f"build-imports {it}" for it in always_imported(files[script]) - own if it.lower() not in tools}
    return next((it for it in Flaw if it in lacking), None)


def plain_tools(manifest: str) -> set[str] | None:
    """What its build asks for. `None` unless that is the newest setuptools and little else."""
    try:
        system = tomllib.loads(manifest).get("build-system", {})
        tools = {str(canonicalize_name(it.name)): it.specifier for it in map(Requirement, system.get("requires", []))}
    except ValueError:
        return None
    is_newest = "setuptools" not in tools or FIRST_WITHOUT_PKG_RESOURCES in tools["setuptools"]
    is_plain = tools.keys() <= PLAIN_TOOLS and system.get("build-backend", "setuptools").startswith("setuptools")
    return set(tools) if is_newest and is_plain else None


def always_imported(script: str) -> set[str]:
    """The top-level modules that it imports outside any function, condition or `try`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(script).body
    except (SyntaxError, ValueError):
        return set()
    names = [alias.name for it in body if isinstance(it, ast.Import) for alias in it.names]
    names += [it.module for it in body if isinstance(it, ast.ImportFrom) and it.module]
    return {name.partition(".")[0] for name in names}


def requirements(files: dict[str, str]) -> list[str] | None:
    paths = sorted((it for it in files if it.endswith("/PKG-INFO")), key=len)
    for path in paths:
        if path.endswith(".egg-info/PKG-INFO"):
            return of_setuptools(files.get(path.replace("PKG-INFO", "requires.txt"), ""))
    if not paths:
        return None
    if has_none_by_distutils(files, paths[0].removesuffix("PKG-INFO")):
        return []
    # Other builders list them as a wheel does.
    return HeaderParser().parsestr(files[paths[0]]).get_all("Requires-Dist")


def has_none_by_distutils(files: dict[str, str], root: str) -> bool:
    """distutils records no requirements, but pip builds with setuptools, which would heed any that `setup` is given."""
    script = files.get(f"{root}setup.py", "")
    is_alone = not {f"{root}setup.cfg", f"{root}pyproject.toml"} & files.keys()
    return is_alone and "distutils" in script and not any(it in script for it in ("_require", "**"))


def of_setuptools(text: str) -> list[str]:
    """From `requires.txt`, whose headings are `[EXTRA:MARKER]`. There is no such file if nothing is required."""
    sections = configparser.ConfigParser(allow_no_value=True, delimiters=["\0"], strict=False, interpolation=None)
    sections.read_string(f"[:]\n{text}")
    lines = []
    for section in sections.sections():
        extra, _, marker = section.partition(":")
        conditions = " and ".join([f"({marker})"] * bool(marker) + [f'extra == "{extra}"'] * bool(extra))
        lines += [f"{line}; {conditions}" if conditions else line for line in sections[section]]
    return lines
