"""What is inside a wheel: its requirements, its CUDA and its GPU code."""

import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from email.parser import HeaderParser
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from zipfile import ZipFile

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from table import INVALID, NONE, NOT_READ

MARKER_KEYS = ("os_name", "platform_system", "sys_platform", "platform_machine")
MARKER_VALUES = {
    "linux-x86_64": ("posix", "Linux", "linux", "x86_64"),
    "linux-aarch64": ("posix", "Linux", "linux", "aarch64"),
    "windows-x86_64": ("nt", "Windows", "win32", "AMD64"),
}


def text_of(wheel: ZipFile, path: str) -> str:
    return wheel.read(path).decode(errors="replace") if path in wheel.NameToInfo else ""


def metadata(wheel: ZipFile) -> str:
    # A package that it carries inside has one too, further down.
    paths = [path for path in wheel.namelist() if re.search(r"dist.info/METADATA$", path)]
    return text_of(wheel, min(paths, key=len))


def agreed(metadata: str, other: str, matters: Callable[[str], bool]) -> str:
    """Without the lesser requirements that the wheel for another Python lacks. TensorFlow's differ on h5py."""
    theirs = [parsed(line) for line in HeaderParser().parsestr(other).get_all("Requires-Dist", [])]

    def stays(line: str) -> bool:
        key, _, requirement = line.partition(": ")
        return key != "Requires-Dist" or parsed(requirement) in theirs or matters(name_in(requirement))

    return "\n".join(filter(stays, metadata.splitlines()))


def name_in(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement)[0])


def declared(metadata: str, platform: str, matters: Callable[[str], bool], only: list[str] | None) -> tuple[str, str]:
    """Its extras, and its requirements on this platform. Of the extras, `only` those, unless that is `None`.

    A requirement on a package that does not matter by itself is kept if it has a bound, which a project's pin can break.
    """
    headers = HeaderParser().parsestr(metadata.partition("\n\n")[0])
    extras = sorted({canonicalize_name(extra) for extra in headers.get_all("Provides-Extra", [])})
    extras = [extra for extra in extras if only is None or extra in only]
    lines: list[str] = []
    for line in headers.get_all("Requires-Dist", []):
        requirement = parsed(line)
        if requirement is None:
            lines.insert(0, INVALID)
            # uv, and pip before 24.1, read `>=1.9.*` as `>=1.9`.
            requirement = parsed(re.sub(r"([<>]=?[\d.]+)\.\*", r"\1", line))
        if requirement is None:
            if matters(name_in(line)):
                return " ".join(extras) or NONE, f"{INVALID} & {NOT_READ}"
            continue
        is_bound = bool(requirement.specifier) and not extras_in(str(requirement.marker))
        if not is_bound and not matters(canonicalize_name(requirement.name)):
            continue
        marker = shortened(str(requirement.marker), platform) if requirement.marker else ""
        if marker is not None and (only is None or set(extras_in(marker)) <= set(only)):
            requirement.name, requirement.marker = (canonicalize_name(requirement.name), None)
            lines.append(f"{requirement}{marker}")
    return " ".join(extras) or NONE, " & ".join(dict.fromkeys(lines)) or NONE


def parsed(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def extras_in(marker: str) -> list[str]:
    return re.findall(r'extra == "(.*?)"', marker)


@cache
def shortened(text: str, platform: str) -> str | None:
    """What is left of a marker once the platform is known. `None` if it never holds there."""
    marker = Marker(text)

    def holds(extra: str) -> list[bool]:
        place = dict(zip(MARKER_KEYS, MARKER_VALUES[platform], strict=True))
        pythons = ({"python_version": f"3.{it}", "python_full_version": f"3.{it}.99"} for it in range(5, 25))
        return [marker.evaluate({**place, **python, "extra": extra}) for python in pythons]

    by_extra = {extra: holds(extra) for extra in ["", *extras_in(text)]}
    possible = [extra for extra, answers in by_extra.items() if any(answers)]
    if not possible:
        return None
    if all(by_extra[""]):
        return ""
    if len(possible) == 1 and all(by_extra[possible[0]]):
        return f'; extra == "{possible[0]}"'
    return f"; {text}"


def stated_cuda(wheel: ZipFile, path: str) -> str:
    """From a file such as torch/version.py, which names a CUDA only in a CUDA build."""
    text = text_of(wheel, path)
    if match := re.search(r"""\bcuda(?:_version['"],|: Optional\[str\] =| =) ['"](\d+\.\d+)""", text):
        return match[1]
    if match := re.search(r"\+cu(\d+)(\d)\b|\bcuda = (\d+)0(\d)0\b", text):
        return f"{match[1] or match[3]}.{match[2] or match[4]}"
    return NOT_READ if re.search(r"""is_cuda_build['"], True""", text) else NONE


def stated_code(wheel: ZipFile, path: str) -> str:
    """From a header that records nvcc's options."""
    targets = re.findall(r"code=((?:sm|compute)_\d+[af]?)", text_of(wheel, path))
    return " ".join(dict.fromkeys(targets)) or NOT_READ


def measured(wheel: ZipFile, patterns: list[str], gpucheck: str) -> tuple[str, str]:
    """The CUDA and the code of the libraries that match, as gpucheck reads them."""
    groups: Counter[str] = Counter()
    cudas = []
    for member in wheel.infolist():
        if not any(fnmatch(member.filename, pattern) for pattern in patterns):
            continue
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "library.so")
            with wheel.open(member) as source, library.open("wb") as copy:
                shutil.copyfileobj(source, copy, 1 << 24)
            command = [gpucheck, "compat", "--json", "--timeout", "900", "--assume-gpu", "h100", str(library)]
            report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
        [target] = report["facts"]["targets"]
        if target["unread"] or not target["complete"]:
            return NOT_READ, NOT_READ
        for build in target["builds"]:
            for fatbins in (it for file in build["files"] for it in file["fatbins"] if it["role"] != "link-stub"):
                role = ["relocatable"] if fatbins["role"] == "relocatable" else []
                groups[" ".join(role + fatbins["code"])] += fatbins["count"]
                cudas += [build["cuda"]] if build["cuda"] else []
    if not groups or not cudas:
        return NOT_READ, NOT_READ
    return max(cudas, key=Version), "; ".join(f"{count}x {code}" for code, count in groups.most_common())
