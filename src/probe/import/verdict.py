"""Imports packages in turn and exercises each, saying how it goes on the real standard output.

The one argument is an `Order` as JSON. The first failure ends the run, since it may have spoilt the process.
"""

from __future__ import annotations

import contextlib
import errno
import importlib
import json
import math
import os
import sys
import traceback
from typing import TYPE_CHECKING

from gpucheck_exercises import EXERCISES, ChoseOtherDeviceError, Exercise, Setting, load_entry_point
from gpucheck_parts import try_parts

if TYPE_CHECKING:
    from typing import TypedDict

    class Subject(TypedDict):
        module: str
        entry_point: str | None
        # The framework whose libraries it expects to find loaded.
        after: str | None
        # How many devices the driver offers it. With none, it is only imported.
        offered: int
        uses_triton: bool
        is_explored: bool

    class Order(TypedDict):
        # A folder that is removed afterwards.
        scratch: str
        # Root has given the run to another user, who may lack rights that root has.
        is_handed_over: bool
        subjects: list[Subject]


HERE = os.path.dirname(os.path.abspath(__file__))
# Convolutions by transform are not exact, even on small integers.
TOLERANCE = 0.01
LONGEST_MESSAGE = 400
# How CUDA, its libraries and the frameworks say that the GPU is full or taken, in lower case.
CROWDED = ("out of memory", "out_of_memory", "alloc_failed", "resource_exhausted", "failed to allocate")
TAKEN = ("busy or unavailable", "device_unavailable")
REFUSED_BY_MOUNT = ("failed to map segment", "Permission denied", "Operation not permitted", "Read-only file system")
# Whatever a package prints must not be taken for an answer.
ANSWERS = os.fdopen(os.dup(1), "w")


def say(kind: str, value: object) -> None:
    print(json.dumps({kind: value}), file=ANSWERS, flush=True)


def describe(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    text = f"{type(error).__name__}: {' '.join(lines[:2])}"
    if len(text) > LONGEST_MESSAGE:
        # Half of a URL would no longer show that it holds a password.
        text = text[:LONGEST_MESSAGE].rpartition(" ")[0]
    return text.encode(errors="replace").decode()


def is_misuse(error: BaseException) -> bool:
    """Whether we asked for something that this release does not have, or has in another form."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [it for it in frames if os.path.dirname(it.filename) != HERE and "importlib" not in it.filename]
    if isinstance(error, ModuleNotFoundError):
        return not theirs
    if any(frame.name == "<module>" for frame in theirs):
        return False
    # The last is Triton's complaint about a kernel's source.
    return isinstance(error, (AttributeError, TypeError)) or type(error).__name__ == "CompilationError"


def obstacle(error: BaseException, order: Order) -> str | None:
    """What kept the trial from its answer, if the package is not to blame."""
    text = str(error)
    if isinstance(error, MemoryError) or any(words in text.lower() for words in CROWDED + TAKEN):
        return "crowded"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "scratch"
    # A compiled kernel cannot be loaded from a noexec mount.
    if order["scratch"] in text and any(words in text for words in REFUSED_BY_MOUNT):
        return "scratch"
    if isinstance(error, PermissionError) and order["is_handed_over"]:
        return "rights"
    if is_misuse(error):
        return "interface"
    return None


def is_excused(error: BaseException, order: Order) -> bool:
    """Either way, the error is passed on: as an obstacle, or as a traceback."""
    found = obstacle(error, order)
    if found is None:
        traceback.print_exception(type(error), error, error.__traceback__)
        return False
    say("hindered", {"obstacle": found, "message": describe(error)})
    return True


def mapped_libraries() -> list[str]:
    try:
        with open("/proc/self/maps", errors="replace") as maps:
            return sorted({line.split(None, 5)[-1].strip() for line in maps if ".so" in line})
    except OSError:
        return []


def compute(exercise: Exercise, device: int, order: Order) -> bool:
    """Takes one device through the steps, and returns whether nothing failed."""
    done = []
    failure = None
    for work, step in exercise.steps.items():
        say("doing", work)
        try:
            found, expected = step(device)
        except ChoseOtherDeviceError:
            raise
        except Exception as error:  # noqa: BLE001 - any failure is this device's verdict
            if is_excused(error, order):
                continue
            failure = {"message": describe(error), "failed": work}
            break
        if not math.isclose(found, expected, rel_tol=TOLERANCE):
            failure = {"message": f"the sum came back wrong, as {found}", "failed": work}
            break
        done.append(work)
    say("computed", {"done": done, **(failure or {})})
    return failure is None


def examine(subject: Subject, order: Order) -> bool:
    """Returns whether nothing failed."""
    name, offered = subject["module"], subject["offered"]
    if subject["after"]:
        importlib.import_module(subject["after"])
    module = importlib.import_module(name)
    load_entry_point(module, subject["entry_point"] or "")
    say("imported", mapped_libraries())
    if subject["is_explored"]:
        try_parts(module)
    if offered == 0 or name not in EXERCISES:
        return True
    if order["is_handed_over"] and os.path.exists("/dev/nvidiactl") and not os.access("/dev/nvidiactl", os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), "/dev/nvidiactl")

    exercise = EXERCISES[name](module, Setting(offered, subject["uses_triton"], order["scratch"]))
    if exercise.devices is None:
        say("chose-gpu", True)
        return True
    say("counted", exercise.devices)
    results = [compute(exercise, device, order) for device in range(min(exercise.devices, offered))]
    return all(results) and exercise.devices == offered


def is_sound(subject: Subject, order: Order) -> bool:
    try:
        has_passed = examine(subject, order)
    except ChoseOtherDeviceError as choice:
        say("chose-other", str(choice)[:400])
        has_passed = False
    except BaseException as error:  # noqa: BLE001 - a package may even call sys.exit
        has_passed = is_excused(error, order)
        if not has_passed:
            say("raised", describe(error))
            # Python 3.7 has no importlib.metadata, and the metadata itself may be what is broken.
            with contextlib.suppress(Exception):
                say("blamed", importlib.import_module("gpucheck_suspects").of(error))
    say("finished", True)
    return has_passed


def main() -> None:
    order: Order = json.loads(sys.argv.pop())
    os.dup2(2, 1)
    # Most caches and settings go under it. Only now, since Python has found the user's own packages by it.
    os.environ["HOME"] = order["scratch"]
    # It would ask PyPI for a newer release of itself as it is imported.
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    for subject in order["subjects"]:
        if not is_sound(subject, order):
            break
    sys.stdout.flush()
    sys.stderr.flush()
    # Some frameworks hang or crash while shutting down, which is not what was asked.
    os._exit(0)


if __name__ == "__main__":
    main()
