"""Brings src/packaging/published.txt up to date. What it already holds of a release is not read again."""

import argparse
import re
import sys
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version
from pip._internal.exceptions import NetworkConnectionError

import conda
import matrix
import outlived
import survey
import table
from index import Index
from releases import Package, Reader
from table import Row

HERE = Path(__file__).resolve().parent
Rows = dict[str, list[Row]]
COMPANIONS = ("torchvision", "torchaudio")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python tools/published", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="PACKAGE", help="read only these, and keep the table's date")
    parser.add_argument("--table", type=Path, default=HERE.parents[1] / "src/packaging/published.txt")
    parser.add_argument("--packages", type=Path, default=HERE / "packages.toml")
    parser.add_argument("--gpucheck", help="the binary that reads libraries; without it, none is read")
    parser.add_argument("--torch-index", metavar="URL", help="read PyTorch's index in place of its release matrix")
    parser.add_argument("--conda", action="store_true", help="ask micromamba for conda-forge's builds")
    parser.add_argument("--survey", type=Path, nargs="*", metavar="NAMES", help="survey again, these files' names too")
    parser.add_argument("--every-release", type=Path, metavar="NAMES", help="with --survey, read all releases of these")
    parser.add_argument("--jobs", type=int, default=6, help="how many releases are read at once")
    return parser.parse_args()


def statements(stated: dict[str, Any]) -> Iterator[str]:
    for key, value in stated.items():
        if isinstance(value, str):
            yield f"{key}: {' '.join(value.split())}"
        elif isinstance(value, dict):
            yield from (f"{key} {subject}: {' '.join(words.split())}" for subject, words in value.items())


def of_torch_index(reader: Reader, url: str, package: Package, folders: set[str], old: list[Row]) -> list[Row]:
    found = []
    for folder in sorted(folders):
        try:
            files = reader.index.files(package.name, f"{url.rstrip('/')}/{folder}")
        except (NetworkConnectionError, OSError) as error:
            reader.failures.append(f"{package.name} in {folder}: {error}")
            found += [row for row in old if row.origin == folder]
            continue
        found += reader.rows(package, folder, [it for it in files if it.version >= Version(package.since)], old)
    return found


def names_in(lines: list[str], files: list[Path]) -> set[str]:
    texts = [re.sub(r"[<[]\S*", "", line.partition(":")[2]) for line in lines] + [path.read_text() for path in files]
    return {str(canonicalize_name(name)) for name in " ".join(texts).split()}


def surveyed(reader: Reader, before: str, options: argparse.Namespace, stated: dict[str, Any], rows: Rows) -> list[str]:
    """The header's lines on the packages that are not listed. Without `--survey`, they stay as they are."""
    lines = [line for line in before.splitlines() if line.startswith((*survey.KEYS, *survey.KEYS_OF_FLAWS, outlived.KEY))]
    if options.survey is None:
        return lines
    read_whole = [line for line in lines if line.startswith(survey.READ_WHOLE)]
    in_full = names_in(read_whole, [options.every_release] if options.every_release else [])
    harmless = set(stated["harmless"].split())
    vouched = harmless | set(" ".join(stated["brings"].values()).split())
    # SciPy and the like are listed only for what they ask of NumPy.
    is_decisive = {name: name == survey.NUMPY or name not in harmless for name in rows}
    newest = {name: max(Version(it.version) for it in own) for name, own in rows.items() if own and is_decisive[name]}
    names = names_in(lines, options.survey).union(vouched, in_full).difference(rows)
    neutral, hard = (set(stated[key].split()) for key in ("neutral", "hard-to-compile"))
    found = survey.Survey(reader.index, reader.pool, newest, neutral, harmless, hard)
    found.read(names)
    in_full |= vouched | found.neutral
    once_flawed = names_in([line for line in lines if line.startswith(survey.KEYS_OF_FLAWS)], [])
    return [
        *found.statements(names, vouched),
        *found.numpy_statement(in_full),
        *found.flaw_statements(names, in_full | once_flawed),
        *outlived.statements({name: found.pythons[name] for name in names}, newest_python(rows).minor),
    ]


def newest_python(rows: Rows) -> Version:
    lasts = (row.pythons.replace("-", " ").split()[-1] for row in rows.get("torch", []))
    return max(map(Version, lasts), default=Version("3.0"))


def main() -> int:
    options = arguments()
    packages = [Package(name, **it) for name, it in tomllib.loads(options.packages.read_text()).items()]
    stated = tomllib.loads((HERE / "stated.toml").read_text())
    before = options.table.read_text() if options.table.exists() else ""
    rows = table.parse(before)
    names = {package.name for package in packages} | set(" ".join(stated["brings"].values()).split())
    pypi_names = {package.conda: package.name for package in packages if package.conda}

    def matters(name: str) -> bool:
        return name in names or name.startswith(("nvidia-", "cuda-toolkit"))

    reader = Reader(Index(), ThreadPoolExecutor(options.jobs), matters, options.gpucheck)
    for package in packages:
        if options.only and package.name not in options.only:
            continue
        print(package.name, file=sys.stderr)
        old = rows.get(package.name, [])
        files = reader.index.files(package.name)
        newest = max(file.version for file in files if not file.is_yanked)
        since = newest if package.since == "newest" else Version(package.since)
        on_pypi = reader.rows(package, "pypi", [file for file in files if file.version >= since], old)
        on_conda = [row for row in old if row.origin == "conda-forge"]
        if options.conda and package.conda:
            on_conda = conda.rows(package.conda, since, pypi_names)
        on_torch = [row for row in old if row.origin not in ("pypi", "conda-forge") and "matrix" not in row.marks]
        if options.torch_index and package.name in ("torch", *COMPANIONS):
            folders = {entry["folder"] for entry in stated["matrix"]}
            defaults = [row.contents.cuda for row in on_pypi if Version(row.version) == newest]
            folders |= {"cu" + cuda.replace(".", "") for cuda in defaults if "." in cuda}
            on_torch = of_torch_index(reader, options.torch_index, package, folders, on_torch)
        read = {row.origin for row in on_torch}
        if package.name == "torch":
            on_torch += [row for row in matrix.torch_rows(stated["matrix"], on_pypi) if row.origin not in read]
            on_conda = matrix.forge_rows(stated["forge-matrix"], on_pypi, on_conda)
        if package.name in COMPANIONS:
            on_torch += [row for row in matrix.companion_rows(on_pypi, rows["torch"]) if row.origin not in read]
        on_jax = matrix.jaxlib_rows(stated["jax-matrix"], rows["jax"]) if package.name == "jaxlib" else []
        rows[package.name] = on_pypi + on_torch + on_jax + on_conda

    listed = sorted((package for package in packages if rows.get(package.name)), key=lambda package: package.name)
    last_date = re.search(r"^date: (.*)", before, re.MULTILINE)
    lines = [
        "# Written by tools/published. Do not edit: see docs/published.md.",
        f"date: {last_date[1] if options.only and last_date else datetime.now(UTC).date()}",
        f"newest-python: {newest_python(rows)}",
        f"listed: {' '.join(package.name for package in listed)}",
        *statements(stated),
        *surveyed(reader, before, options, stated, rows),
        "",
    ]
    for package in listed:
        own = rows[package.name]
        since = min(Version(row.version) for row in own) if package.since == "newest" else Version(package.since)
        lines.append(table.section(package.name, since, own))
    options.table.write_text("\n".join(lines))
    for failure in reader.failures:
        print(f"not read: {failure}", file=sys.stderr)
    return 1 if reader.failures else 0


if __name__ == "__main__":
    sys.exit(main())
