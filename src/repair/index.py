"""Prints the files that the user's indexes have of some packages, as one JSON object by name.

The packages are the arguments. The indexes are in GPUCHECK_INDEXES, since their addresses may hold passwords.
"""

from __future__ import annotations

import base64
import json
import netrc
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

SECONDS = 20
# PEP 691. Only this form has sizes and dates.
ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"


def request_for(index: str, name: str) -> Request:
    parts = urlsplit(f"{index.rstrip('/')}/{name}/")
    login, _, host = parts.netloc.rpartition("@")
    if not login:
        try:
            known = netrc.netrc().authenticators(parts.hostname or "")
        except (OSError, netrc.NetrcParseError):
            known = None
        login = f"{known[0]}:{known[2]}" if known else ""
    url = parts._replace(netloc=host).geturl()
    request = Request(url + "index.html" if parts.scheme == "file" else url, headers={"Accept": ACCEPT})
    if login:
        pair = unquote(login if ":" in login else login + ":")
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(pair.encode()).decode())
    return request


def wheels(name: str) -> list[dict[str, Any]]:
    found = []
    for index in os.environ["GPUCHECK_INDEXES"].split():
        try:
            with urlopen(request_for(index, name), timeout=SECONDS) as reply:
                page = reply.read().decode(errors="replace")
            if page.lstrip().startswith("{"):
                found += json.loads(page)["files"]
            else:
                found += [{"filename": it} for it in re.findall(r">\s*([^<>\s]+\.whl)\s*</a>", page)]
        except (OSError, HTTPException, ValueError, KeyError):
            continue
    return [
        {
            "filename": it["filename"],
            "size": it.get("size"),
            "uploaded": it.get("upload-time"),
            "is_yanked": bool(it.get("yanked")),
        }
        for it in found
        if it["filename"].endswith((".whl", ".tar.gz"))
    ]


with ThreadPoolExecutor(8) as pool:
    print(json.dumps(dict(zip(sys.argv[1:], pool.map(wheels, sys.argv[1:])))))
