"""Tries the parts of a package that importing it has not loaded.

Importing them all would take long, and would run any that is a script. So their imports of other packages are read,
and only one that looks stale is carried out.
"""

from __future__ import annotations

import ast
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

MOST_SUBPACKAGES = 12
MOST_SOURCES = 150
NOT_FOR_USERS = (
    *("_", "test", "conftest", "setup", "example", "demo", "script", "tool", "bin", "cli", "doc", "bench"),
    *("contrib", "experimental", "deprecated", "legacy", "extern", "vendor", "compat"),
)
# One that is indented may be guarded, or never reached.
FROM_IMPORT = re.compile(r"^from (\w[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def parts_in(folders: Iterable[str], package: str) -> list[pkgutil.ModuleInfo]:
    found = pkgutil.iter_modules(list(folders), f"{package}.")
    return [it for it in found if not it.name.rpartition(".")[2].startswith(NOT_FOR_USERS)]


def import_subpackages(parts: list[pkgutil.ModuleInfo]) -> None:
    """A package whose `__init__.py` is empty has shown nothing by importing."""
    names = [it.name for it in parts if it.ispkg]
    if len(names) > MOST_SUBPACKAGES or any(name in sys.modules for name in names):
        return
    for name in names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            # A part may need a package that only an extra brings, even into a shared folder such as `google`.
            if getattr(sys.modules.get((error.name or "").partition(".")[0]), "__file__", None):
                raise


@lru_cache(maxsize=None)
def spec_of(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, it imports nothing."""
    parent, _, own = name.rpartition(".")
    if not parent:
        return PathFinder.find_spec(name)
    above = spec_of(parent)
    if above is None or above.submodule_search_locations is None:
        return None
    return PathFinder.find_spec(own, list(above.submodule_search_locations))


@lru_cache(maxsize=None)
def source_of(name: str) -> str | None:
    path = getattr(spec_of(name), "origin", None)
    if not path or not path.endswith(".py") or not os.access(path, os.R_OK):
        return None
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()


def is_installed(module: str) -> bool:
    """A folder without code of its own is shared by many packages, and shows nothing of any."""
    top = module.partition(".")[0]
    return top in sys.builtin_module_names or getattr(spec_of(top), "origin", None) not in (None, "namespace")


def seems_to_lack(module: str, name: str) -> bool:
    if module in sys.modules:
        return name not in dir(sys.modules[module]) and spec_of(f"{module}.{name}") is None
    if spec_of(module) is None:
        return is_installed(module)
    source = source_of(module)
    return source is not None and name not in source and "import *" not in source and not spec_of(f"{module}.{name}")


def looks_stale(part: str) -> bool:
    for module, listed in FROM_IMPORT.findall(source_of(part) or ""):
        names = re.findall(r"\w+", re.sub(r"#.*|\bas \w+", "", listed))
        if module.partition(".")[0] != part.partition(".")[0] and any(seems_to_lack(module, it) for it in names):
            return True
    return False


def carry_out_imports(part: str) -> None:
    """The rest of the part is not run. One that needs a package which is absent was never meant to be used here."""
    try:
        statements = ast.parse(source_of(part) or "").body
    except (SyntaxError, ValueError):
        return
    taken = [it for it in statements if isinstance(it, ast.ImportFrom) and it.level == 0]
    plain = [alias.name for it in statements if isinstance(it, ast.Import) for alias in it.names]
    if not all(is_installed(module) for module in [*plain, *(it.module or "" for it in taken)]):
        return
    for statement in taken:
        if any(seems_to_lack(statement.module or "", alias.name) for alias in statement.names if alias.name != "*"):
            code = compile(ast.Module(body=[statement], type_ignores=[]), getattr(spec_of(part), "origin", part), "exec")
            try:
                exec(code, {"__name__": part})  # noqa: S102 - one import statement of the package's own
            except ImportError as error:
                if is_installed(error.name or ""):
                    raise


def modules_of(parts: list[pkgutil.ModuleInfo]) -> Iterator[str]:
    """Those that users import lie near the top."""
    yield from (it.name for it in parts)
    for part in parts:
        folders = getattr(spec_of(part.name), "submodule_search_locations", None)
        yield from (it.name for it in parts_in(folders or [], part.name))


def make_trainer(transformers: Any) -> None:
    """It often drifts apart from accelerate, and that shows only when a Trainer is made."""
    trainer, variables = transformers.Trainer, dict(os.environ)
    # With a launcher's variables, accelerate would join the user's job.
    for name in variables:
        if name not in ("HOME", "PATH") and not name.startswith(("CUDA_", "LD_")):
            del os.environ[name]
    try:
        arguments = transformers.TrainingArguments(os.environ["HOME"], use_cpu=True, report_to=[])
        trainer(sys.modules["torch"].nn.Linear(1, 1), arguments)
    except ImportError:
        raise
    except Exception as error:
        # Any other complaint, or one about our own call, may be that this release wants a real model.
        if "unexpected keyword argument" in str(error) and getattr(error.__traceback__, "tb_next", None):
            raise RuntimeError(f"no Trainer can be made: {error}") from error
    finally:
        os.environ.clear()
        os.environ.update(variables)


@lru_cache(maxsize=None)
def run_model(transformers: Any) -> None:
    """A release may import with a torch that is older than its models need."""
    torch = sys.modules["torch"]
    try:
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=8, **sizes))
        tokens = torch.ones((1, 2)).long()
    except Exception:  # noqa: BLE001 - this release has no such model, or makes it in another way
        return
    try:
        model(tokens)
    except (AttributeError, TypeError) as error:
        raise RuntimeError(f"a model of transformers does not run: {error}") from error


def try_parts(package: Any) -> None:
    parts = parts_in(getattr(package, "__path__", []), package.__name__)
    # One that loads lazily may be huge.
    if type(package) is type(sys) and "__getattr__" not in vars(package):
        import_subpackages(parts)
    unloaded = [name for name in modules_of(parts) if name not in sys.modules]
    for part in filter(looks_stale, unloaded[:MOST_SOURCES]):
        carry_out_imports(part)
    if package.__name__ == "transformers" and "torch" in sys.modules and is_installed("accelerate"):
        make_trainer(package)
    if "transformers" in sys.modules and "torch" in sys.modules:
        run_model(sys.modules["transformers"])
