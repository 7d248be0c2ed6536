"""With this folder on PYTHONPATH, the real frameworks offer one CUDA device, which is really the CPU.

Only the choice of device is changed. Every other call, and all the arithmetic, is the framework's own.
"""

from __future__ import annotations

import contextlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import SimpleNamespace
from typing import Any


def of_torch(torch: Any) -> None:
    ones = torch.ones
    torch.ones = lambda *shape, device=None, **options: ones(*shape, **options)
    torch.cuda.init = lambda: None
    torch.cuda.device_count = lambda: 1
    # bitsandbytes chooses its library by these. Other packages would go on to start CUDA.
    torch.cuda.is_available = lambda: "bitsandbytes" in sys.modules
    torch.cuda.get_device_capability = lambda device=None: (8, 9)
    torch.cuda.current_device = lambda: 0
    # torch then takes the GPU for too old for Triton, which needs more of the driver than the simulator has.
    torch.cuda.get_device_properties = lambda device=None: SimpleNamespace(major=6, minor=0)
    torch.cuda.device = type("Device", (contextlib.nullcontext,), {})
    os.environ["TRITON_INTERPRET"] = "1"


def of_jax(jax: Any) -> None:
    devices, put = jax.devices, jax.device_put
    jax.devices = lambda: [SimpleNamespace(platform="gpu", real=devices("cpu")[0])]
    jax.device_put = lambda array, device: put(array, device.real)


def of_tensorflow(tf: Any) -> None:
    # Or it would start CUDA on the simulator, which lacks most of what it calls.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    listed, device = tf.config.list_physical_devices, tf.device
    tf.config.list_physical_devices = lambda kind: listed(kind.replace("GPU", "CPU"))
    tf.device = lambda name: device(name.replace("GPU", "CPU"))


def of_onnxruntime(runtime: Any) -> None:
    session, cuda = runtime.InferenceSession, ["CUDAExecutionProvider"]

    def start(model: bytes, providers: object) -> Any:
        started = session(model, providers=["CPUExecutionProvider"])
        started.get_providers = lambda: cuda
        return started

    runtime.get_available_providers = lambda: cuda
    runtime.InferenceSession = start


def of_ctranslate2(ct2: Any) -> None:
    def on_cpu(kind: Any) -> Any:
        return lambda folder, device, device_index=0: kind(folder, device="cpu", device_index=device_index)

    ct2.get_cuda_device_count = lambda: 1
    ct2.Encoder, ct2.models.Whisper = on_cpu(ct2.Encoder), on_cpu(ct2.models.Whisper)


def of_openmm(openmm: Any) -> None:
    name, context = openmm.Platform.getName, openmm.Context
    openmm.Platform.getName = lambda platform: name(platform).replace("CPU", "CUDA")
    openmm.Context = lambda system, integrator, platform, properties: context(system, integrator, platform)


class Finder:
    """Calls `of_NAME` as soon as NAME has been imported."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        adapt = globals().get(f"of_{name}")
        if adapt is None:
            return None
        spec = PathFinder.find_spec(name)
        if spec is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_adapt(module: Any) -> None:
            execute(module)
            adapt(sys.modules[name])

        loader.exec_module = execute_and_adapt
        return spec


sys.meta_path.insert(0, Finder)
