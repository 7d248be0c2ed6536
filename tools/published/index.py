"""A package index, reached through pip's own client, and so with pip's address, certificates and retries."""

import io
import re
from dataclasses import dataclass
from functools import cache
from typing import IO, Any, cast

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pip._internal.commands.index import IndexCommand
from pip._internal.exceptions import NetworkConnectionError
from pip._internal.index.collector import _get_simple_response, _make_index_content, parse_links
from pip._internal.models.link import Link

from table import MINORS, NONE

# A source release has to be fetched whole, and some hold a dictionary or a model.
LARGEST_SMALL_FILE = 40 << 20
OLD_MANYLINUX = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}


@dataclass(frozen=True)
class File:
    """One file, for one platform. `platform` is `any` or `source` where it serves them all."""

    url: str
    version: Version
    platform: str
    glibc: str
    minors: frozenset[int]
    is_yanked: bool


class Index:
    def __init__(self) -> None:
        command = IndexCommand("index", "")
        options, _ = command.parse_args([])
        options.cache_dir = None
        self.session = command._build_session(options)
        self.url: str = options.index_url

    def files(self, name: str, url: str | None = None) -> list[File]:
        """Of final releases only."""
        return [file for file in self.all_files(name, url) if not file.version.is_prerelease]

    def all_files(self, name: str, url: str | None = None) -> list[File]:
        response = _get_simple_response(f"{(url or self.url).rstrip('/')}/{name}/", self.session)
        links = parse_links(_make_index_content(response, cache_link_parsing=False))
        return [file for link in links for file in described(link, name)]

    def all_files_if_any(self, name: str) -> list[File] | None:
        """`None` if the index will not say."""
        try:
            return self.all_files(name)
        except NetworkConnectionError as error:
            if error.response is None or error.response.status_code not in (403, 404):
                raise
            return [] if error.response.status_code == 404 else None

    def small_file(self, url: str) -> bytes:
        with self.session.get(url, stream=True) as response:
            response.raise_for_status()
            if int(response.headers.get("Content-Length", 0)) > LARGEST_SMALL_FILE:
                raise OSError(f"{url.rpartition('/')[2]} is too large")
            return bytes(response.content)

    def open(self, file: File) -> IO[bytes]:
        return cast(IO[bytes], Ranges(self, file.url))


@cache
def minors_in(requires_python: str) -> frozenset[int]:
    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:
        allowed = SpecifierSet()
    return frozenset(minor for minor in MINORS if f"3.{minor}.99" in allowed)


def version_of_source(filename: str, name: str) -> Version:
    """All that follows the name, since `celery-3.1.26-1.tar.gz` is not release 1."""
    own = "[-_.]+".join(name.split("-"))
    found = re.fullmatch(rf"{own}-(.+)\.(?:tar\.gz|zip)", filename, re.IGNORECASE)
    return Version(found[1] if found else "")


def described(link: Link, name: str) -> list[File]:
    minors = minors_in(link.requires_python or "")
    url = link.url_without_fragment
    try:
        if not link.is_wheel:
            return [File(url, version_of_source(link.filename, name), "source", NONE, minors, link.is_yanked)]
        _, version, _, tags = parse_wheel_filename(link.filename)
    except ValueError:
        # An egg or an installer, which pip passes over too.
        return []
    return [
        File(url, Version(version.public), *place, minors & pythons_of(tag.interpreter, tag.abi), link.is_yanked)
        for tag in sorted(tags, key=str)
        if (place := platform_of(tag.platform))
    ]


@cache
def platform_of(tag: str) -> tuple[str, str] | None:
    """With the oldest glibc."""
    if tag in ("any", "win_amd64"):
        return ("any" if tag == "any" else "windows-x86_64", NONE)
    match = re.fullmatch(r"(linux|manylinux\d+|manylinux_(\d+)_(\d+))_(x86_64|aarch64)", tag)
    if not match:
        return None
    return (f"linux-{match[4]}", f"{match[2]}.{match[3]}" if match[2] else OLD_MANYLINUX.get(match[1], NONE))


def pythons_of(interpreter: str, abi: str) -> set[int]:
    match = re.fullmatch(r"(cp|py)3(\d*)", interpreter)
    # A wheel for the free-threaded build does not install on the usual one.
    if not match or abi.endswith("t"):
        return set()
    first = int(match[2] or 0)
    return {minor for minor in MINORS if minor >= first} if match[1] == "py" or abi == "abi3" else {first}


class Ranges(io.RawIOBase):
    """A remote file, of which only what is read is fetched."""

    # Enough for the directory of a small wheel, or for its METADATA.
    LEAST = 1 << 17

    def __init__(self, index: Index, url: str) -> None:
        self.index, self.url, self.position = index, url, 0
        self.size = 0
        self.held = self.fetch(f"-{self.LEAST}")
        self.start = self.size - len(self.held)

    def fetch(self, span: str) -> bytes:
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        with self.index.session.get(self.url, headers=headers, stream=True) as response:
            # A 200 would be the whole wheel, which may be gigabytes.
            if response.status_code != 206:
                raise OSError(f"{self.url.rpartition('/')[2]}: status {response.status_code} for a range")
            self.size = int(response.headers["Content-Range"].rpartition("/")[2])
            return bytes(response.raw.read())

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def read(self, size: Any = -1) -> bytes:
        end = self.size if size is None or size < 0 else min(self.size, self.position + size)
        if end <= self.position:
            return b""
        if self.position < self.start or end > self.start + len(self.held):
            last = min(self.size, max(end, self.position + self.LEAST)) - 1
            self.start, self.held = self.position, self.fetch(f"{self.position}-{last}")
        data = self.held[self.position - self.start : end - self.start]
        self.position += len(data)
        return data
