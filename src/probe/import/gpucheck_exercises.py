"""What each package is asked once it has been imported. The name keeps this module apart from the user's own.

Frameworks do what programs do with them, on a few kilobytes of ones. Applications say which device they chose.
"""

from __future__ import annotations

import contextlib
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Callable, NamedTuple, Tuple

# Given a device's number, it returns what it computed there and what that should be.
Step = Callable[[int], Tuple[float, float]]

SIDE = 64
MATRIX = (SIDE, SIDE)
PRODUCT_SUM = SIDE**3
# Batch, channels, height and width; and four filters of 3 by 3.
IMAGE = (1, 4, 16, 16)
FILTERS = (4, 4, 3, 3)
CONVOLUTION_SUM = (4 * 14 * 14) * (4 * 3 * 3)
DOUBLED_SUM = 2 * SIDE


class Setting(NamedTuple):
    offered: int
    uses_triton: bool
    scratch: str


class Exercise(NamedTuple):
    # The package's own count. None if it has chosen the GPU, and cannot compute without a model.
    devices: int | None
    steps: dict[str, Step]


CHOSE_GPU = Exercise(None, {})


class ChoseOtherDeviceError(Exception):
    """The package would run, but not with CUDA. The argument is what it chose."""


def load_entry_point(module: Any, entry_point: str) -> None:
    first, _, second = entry_point.partition(".")
    # The last is torch's list of what it loads when it is first used.
    if first in [*getattr(module, "__all__", ()), *vars(module), *vars(module).get("_lazy_modules", ())]:
        # Where torch does not suit the package, the first is a stand-in that raises when it is touched.
        getattr(getattr(module, first), second or "__name__")


def with_torch(torch: Any, setting: Setting) -> Exercise:
    def ones(shape: tuple[int, ...], n: int) -> Any:
        return torch.ones(shape, device=f"cuda:{n}")

    def product(n: int) -> tuple[float, float]:
        return (ones(MATRIX, n) @ ones(MATRIX, n)).sum().item(), PRODUCT_SUM

    def convolution(n: int) -> tuple[float, float]:
        return torch.nn.functional.conv2d(ones(IMAGE, n), ones(FILTERS, n)).sum().item(), CONVOLUTION_SUM

    def kernel(n: int) -> tuple[float, float]:
        # Were it absent, the failure would be in our module, and look like a fault.
        import_module("triton")
        values = ones((SIDE,), n)
        # Triton launches on the current device.
        with torch.cuda.device(n):
            import_module("gpucheck_kernel").double[(1,)](values, SIZE=SIDE)
        return values.sum().item(), DOUBLED_SUM

    steps: dict[str, Step] = {"product": product, "convolution": convolution}
    if setting.uses_triton:
        steps["kernel"] = kernel
    # It raises the reason that is_available() keeps to itself.
    torch.cuda.init()
    return Exercise(torch.cuda.device_count(), steps)


def with_jax(jax: Any, setting: Setting) -> Exercise:
    numpy = import_module("numpy")
    devices = [device for device in jax.devices() if device.platform in ("gpu", "cuda")]
    if not devices:
        raise ChoseOtherDeviceError(jax.default_backend())

    def total(function: Any, n: int, *shapes: tuple[int, ...]) -> float:
        arrays = [jax.device_put(numpy.ones(shape, "float32"), devices[n]) for shape in shapes]
        return float(numpy.asarray(jax.jit(function)(*arrays)).sum())

    def convolve(image: Any, filters: Any) -> Any:
        return jax.lax.conv(image, filters, (1, 1), "VALID")

    return Exercise(
        len(devices),
        {
            "product": lambda n: (total(lambda a, b: a @ b, n, MATRIX, MATRIX), PRODUCT_SUM),
            "convolution": lambda n: (total(convolve, n, IMAGE, FILTERS), CONVOLUTION_SUM),
            # A logarithm needs libdevice as well as the compiler.
            "kernel": lambda n: (total(lambda x: jax.numpy.log(x) + 2, n, (SIDE,)), DOUBLED_SUM),
        },
    )


def with_tensorflow(tf: Any, setting: Setting) -> Exercise:
    count = len(tf.config.list_physical_devices("GPU"))
    if count == 0:
        raise ChoseOtherDeviceError("cpu")
    tf.config.set_soft_device_placement(False)

    def total(function: Any, n: int, *shapes: tuple[int, ...]) -> float:
        with tf.device(f"/GPU:{n}"):
            return float(tf.reduce_sum(function(*[tf.ones(shape) for shape in shapes])))

    def convolve(image: Any, filters: Any) -> Any:
        return tf.nn.conv2d(image, filters, 1, "VALID")

    def kernel(n: int) -> tuple[float, float]:
        # Keras compiles with XLA by default, and a logarithm needs libdevice as well as the compiler.
        compiled = tf.function(lambda x: tf.math.log(x) + 2, jit_compile=True, autograph=False)
        return total(compiled, n, (SIDE,)), DOUBLED_SUM

    return Exercise(
        count,
        {
            "product": lambda n: (total(tf.matmul, n, MATRIX, MATRIX), PRODUCT_SUM),
            # Here the channels come last.
            "convolution": lambda n: (total(convolve, n, (1, 16, 16, 4), (3, 3, 4, 4)), CONVOLUTION_SUM),
            "kernel": kernel,
        },
    )


def with_cupy(cupy: Any, setting: Setting) -> Exercise:
    def kernel(n: int) -> tuple[float, float]:
        with cupy.cuda.Device(n):
            return float((cupy.ones(SIDE, "float32") * 2).sum()), DOUBLED_SUM

    def product(n: int) -> tuple[float, float]:
        with cupy.cuda.Device(n):
            return float((cupy.ones(MATRIX, "float32") @ cupy.ones(MATRIX, "float32")).sum()), PRODUCT_SUM

    # Even filling an array takes a compiled kernel, so that comes first.
    return Exercise(cupy.cuda.runtime.getDeviceCount(), {"kernel": kernel, "product": product})


def with_numba(cuda: Any, setting: Setting) -> Exercise:
    def double(values: Any) -> None:
        for place in range(SIDE):
            values[place] *= 2

    def kernel(n: int) -> tuple[float, float]:
        with cuda.gpus[n]:
            values = cuda.to_device(import_module("numpy").ones(SIDE, "float32"))
            cuda.jit(double)[1, 1](values)
            return float(values.copy_to_host().sum()), DOUBLED_SUM

    return Exercise(len(cuda.gpus), {"kernel": kernel})


def onnx_model(operator: str) -> bytes:
    """y = operator(a, b) on floats, with the field numbers of onnx.proto. Each field is under 128 bytes."""

    def field(number: int, *parts: bytes) -> bytes:
        body = b"".join(parts)
        return bytes([number << 3 | 2, len(body)]) + body

    def tensor(number: int, name: bytes) -> bytes:
        return field(number, field(1, name), field(2, field(1, b"\x08\x01")))

    node = field(1, field(1, b"a"), field(1, b"b"), field(2, b"y"), field(4, operator.encode()))
    graph = field(7, node, field(2, b"g"), tensor(11, b"a"), tensor(11, b"b"), tensor(12, b"y"))
    # Format 7, and operator set 13.
    return b"\x08\x07" + graph + field(8, b"\x10\x0d")


def with_onnxruntime(runtime: Any, setting: Setting) -> Exercise:
    numpy = import_module("numpy")
    provider = "CUDAExecutionProvider"
    if provider not in runtime.get_available_providers():
        raise ChoseOtherDeviceError("CPUExecutionProvider")
    if hasattr(runtime, "preload_dlls"):
        runtime.preload_dlls()

    def total(operator: str, n: int, a: tuple[int, ...], b: tuple[int, ...]) -> float:
        session = runtime.InferenceSession(onnx_model(operator), providers=[(provider, {"device_id": n})])
        if provider not in session.get_providers():
            raise ChoseOtherDeviceError(session.get_providers()[0])
        # Or a failure would be run again on the CPU.
        session.disable_fallback()
        return float(session.run(None, {"a": numpy.ones(a, "float32"), "b": numpy.ones(b, "float32")})[0].sum())

    # It has no count of its own.
    return Exercise(
        setting.offered,
        {
            "product": lambda n: (total("MatMul", n, MATRIX, MATRIX), PRODUCT_SUM),
            "convolution": lambda n: (total("Conv", n, IMAGE, FILTERS), CONVOLUTION_SUM),
        },
    )


def save_ctranslate2_model(spec: Any, folder: str) -> None:
    """Every weight is one, so that each layer norm gives ones."""
    numpy = import_module("numpy")

    def fill(layer: Any, path: str, value: Any) -> None:
        if value is not None and not path.endswith("encodings"):
            return
        name = path.split("/")[-1]
        shape: tuple[int, ...] = MATRIX
        if name not in ("weight", "encodings"):
            shape = (SIDE,)
        elif "conv" in path:
            shape = (SIDE, SIDE, 3)
        elif "self_attention/linear_0" in path:
            # The query, key and value together.
            shape = (3 * SIDE, SIDE)
        setattr(layer, name, numpy.ones(shape, "float32"))

    import_module("ctranslate2.specs.model_spec").visit_spec(spec, fill)
    spec.register_vocabulary(["<unk>", "<s>", "</s>"] + [str(token) for token in range(SIDE - 3)])
    spec.validate()
    os.makedirs(folder)
    spec.save(folder)


def with_ctranslate2(ct2: Any, setting: Setting) -> Exercise:
    numpy = import_module("numpy")
    count = ct2.get_cuda_device_count()
    if count == 0:
        raise ChoseOtherDeviceError("cpu")

    def load(kind: Any, spec: Any, n: int) -> Any:
        folder = os.path.join(setting.scratch, f"{spec.name}-{n}")
        try:
            save_ctranslate2_model(spec, folder)
            kind(folder, device="cpu")
        except Exception as error:
            # What fails on the CPU too is a fault of our model.
            raise TypeError(f"this release wants another kind of model: {error}") from error
        return kind(folder, device="cuda", device_index=n)

    def product(n: int) -> tuple[float, float]:
        spec = ct2.specs.TransformerEncoderModelSpec(ct2.specs.TransformerEncoderSpec(1, 1))
        states = load(ct2.Encoder, spec, n).forward_batch([[3, 4]]).last_hidden_state
        return float(numpy.array(states.to_device(ct2.Device.cpu)).sum()), 2 * SIDE

    def convolution(n: int) -> tuple[float, float]:
        features = numpy.ones((1, SIDE, 4), "float32")
        model = load(ct2.models.Whisper, ct2.specs.WhisperSpec(1, 1, 1, 1), n)
        return float(numpy.array(model.encode(ct2.StorageView.from_array(features), to_cpu=True)).sum()), 2 * SIDE

    # Only speech models convolve, and so only they need cuDNN.
    if find_spec("faster_whisper") is None:
        return Exercise(count, {"product": product})
    return Exercise(count, {"product": product, "convolution": convolution})


def with_openmm(openmm: Any, setting: Setting) -> Exercise:
    platforms = [openmm.Platform.getPlatform(n) for n in range(openmm.Platform.getNumPlatforms())]
    wanted = [platform for platform in platforms if platform.getName() == "CUDA"]
    if not wanted:
        for failure in openmm.Platform.getPluginLoadFailures():
            if "CUDA" in failure:
                print(failure, file=sys.stderr)
        raise ChoseOtherDeviceError(max(platforms, key=lambda platform: platform.getSpeed()).getName())

    def kernel(n: int) -> tuple[float, float]:
        """The energy of a spring of stiffness 4, stretched by 1."""
        system, spring = openmm.System(), openmm.HarmonicBondForce()
        system.addParticle(1)
        system.addParticle(1)
        spring.addBond(0, 1, 1, 4)
        system.addForce(spring)
        context = openmm.Context(system, openmm.VerletIntegrator(0.001), wanted[0], {"DeviceIndex": str(n)})
        context.setPositions([openmm.Vec3(0, 0, 0), openmm.Vec3(2, 0, 0)])
        energy = context.getState(getEnergy=True).getPotentialEnergy()
        return energy / energy.unit, 2

    return Exercise(setting.offered, {"kernel": kernel})


def with_vllm(vllm: Any, setting: Setting) -> Exercise:
    platform = import_module("vllm.platforms").current_platform
    if not platform.is_cuda():
        raise ChoseOtherDeviceError(type(platform).__name__)
    return CHOSE_GPU


def with_bitsandbytes(bitsandbytes: Any, setting: Setting) -> Exercise:
    loader = import_module("bitsandbytes.cextension")
    # Before 0.43 the module had the flag, and since then the library's wrapper has.
    if hasattr(loader, "COMPILED_WITH_CUDA"):
        has_cuda = loader.COMPILED_WITH_CUDA
    else:
        has_cuda = loader.lib is not None and loader.lib.compiled_with_cuda is True
    if not has_cuda:
        raise ChoseOtherDeviceError("cpu")
    return CHOSE_GPU


def with_llama_cpp(llama: Any, setting: Setting) -> Exercise:
    # Old releases want an argument, and have no back ends to load.
    with contextlib.suppress(TypeError):
        llama.llama_backend_init()
    if not llama.llama_supports_gpu_offload():
        raise ChoseOtherDeviceError("cpu")
    return CHOSE_GPU


EXERCISES: dict[str, Callable[[Any, Setting], Exercise]] = {
    "bitsandbytes": with_bitsandbytes,
    "ctranslate2": with_ctranslate2,
    "cupy": with_cupy,
    "jax": with_jax,
    "llama_cpp": with_llama_cpp,
    "numba.cuda": with_numba,
    "onnxruntime": with_onnxruntime,
    "openmm": with_openmm,
    "tensorflow": with_tensorflow,
    "torch": with_torch,
    "vllm": with_vllm,
}
