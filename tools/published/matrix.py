"""Rows from the matrices in stated.toml: PyTorch's own index where it was not read, JAX's, and conda-forge's torch."""

import re
from dataclasses import replace
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from table import NONE, NOT_READ, PLATFORMS, Contents, Row

MARKS = "binary matrix"
# The CUDA that each of jaxlib's labels for CUDA 11 was built with.
CUDA_11 = {"cuda11.cudnn805": "11.1", "cuda11.cudnn82": "11.4", "cuda11.cudnn86": "11.8"}


def torch_rows(matrix: list[dict[str, Any]], on_pypi: list[Row]) -> list[Row]:
    found = []
    for entry in matrix:
        code = " ".join(f"sm_{sm}" for sm in entry.get("sm", [])) or NOT_READ
        for row in on_pypi:
            if row.platform in entry["platforms"] and row.version in SpecifierSet(entry["torch"]):
                glibc = entry.get("glibc", row.glibc)
                found.append(replace(moved(row, entry["folder"], code), glibc=glibc))
    return found


def with_ptx(targets: list[int]) -> str:
    return " ".join([*(f"sm_{sm}" for sm in targets), f"compute_{targets[-1]}"])


def jaxlib_rows(matrix: list[dict[str, Any]], jax: list[Row]) -> list[Row]:
    """One for each version with a label that an extra of jax asks for."""
    found = []
    for pin in {it for row in jax for it in re.findall(r"jaxlib==([\d.]+\+[\w.]+)", row.contents.requirements)}:
        version = Version(pin)
        entry = [it for it in matrix if Version(it["since"]) <= version][-1]
        contents = Contents(CUDA_11.get(str(version.local)) or entry["cuda12"], with_ptx(entry["sm"]), NONE, "numpy & scipy")
        found.append(Row(pin, "jax", PLATFORMS[0], entry["pythons"], "2.17", MARKS, contents))
    return found


def forge_rows(matrix: list[dict[str, Any]], on_pypi: list[Row], on_conda: list[Row]) -> list[Row]:
    """The channel's rows, with those of the matrix in place of any for the same release and CUDA."""
    stated = []
    for entry in matrix:
        contents = Contents(entry["cuda"], with_ptx(entry["sm"]), NONE, "numpy")
        own = (row for row in on_pypi if row.platform == PLATFORMS[0] and row.version in entry["torch"].split())
        stated += [Row(it.version, "conda-forge", it.platform, it.pythons, "2.17", MARKS, contents) for it in own]
    taken = {(row.version, row.platform, row.contents.cuda) for row in stated}
    read = (row for row in on_conda if "matrix" not in row.marks)
    return stated + [row for row in read if (row.version, row.platform, row.contents.cuda) not in taken]


def companion_rows(on_pypi: list[Row], torch: list[Row]) -> list[Row]:
    """A release is in the folders of the torch that it pins, or else of those with its CUDA on PyPI."""
    found = []
    for row in on_pypi:
        needed = re.search(r"\btorch([<>=][^ ;]*)", row.contents.requirements)
        admitted = [it for it in torch if it.version in SpecifierSet(needed[1] if needed else "")]
        if not needed or not needed[1].startswith("=="):
            cudas = {it.contents.cuda for it in on_pypi if it.version == row.version} - {NONE}
            admitted = [it for it in admitted if it.origin == "pypi" and it.contents.cuda in cudas]
        versions = {it.version for it in admitted}
        beside = [it for it in torch if it.platform == row.platform and it.version in versions]
        found += [moved(row, folder, NOT_READ) for folder in {it.origin for it in beside} - {"pypi", "conda-forge"}]
    return found


def moved(row: Row, folder: str, code: str) -> Row:
    """NVIDIA's wheels differ from one folder to the next, so PyPI's pins of them say nothing."""
    left_out = ("nvidia-", "cuda-", "triton") if folder == "cpu" else ("nvidia-", "cuda-")
    kept = [line for line in row.contents.requirements.split(" & ") if not line.startswith(left_out)]
    cuda, code = (NONE, NONE) if folder == "cpu" else (f"{folder[2:-1]}.{folder[-1]}", code)
    contents = replace(row.contents, cuda=cuda, code=code, requirements=" & ".join(kept) or NONE)
    return replace(row, origin=folder, marks=MARKS, contents=contents)
