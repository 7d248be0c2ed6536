"""Asks the CUDA driver directly, sharing no code with gpucheck.

With no argument, prints cuInit's result and each visible device's UUID, as JSON.
With `context`, prints the seconds that loading, cuInit and one context's life take.
"""

import ctypes
import json
import sys
import time
import uuid

start = time.perf_counter()
cuda = ctypes.CDLL("libcuda.so.1")
code = cuda.cuInit(0)
count = ctypes.c_int(0)
if code == 0:
    cuda.cuDeviceGetCount(ctypes.byref(count))
devices = [ctypes.c_int() for _ in range(count.value)]
for ordinal, device in enumerate(devices):
    cuda.cuDeviceGet(ctypes.byref(device), ordinal)

if sys.argv[1:] == ["context"]:
    if cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), devices[0]) != 0:
        sys.exit("no context")
    cuda.cuDevicePrimaryCtxRelease_v2(devices[0])
    print(time.perf_counter() - start)
else:
    names = [ctypes.create_string_buffer(16) for _ in devices]
    for name, device in zip(names, devices):
        cuda.cuDeviceGetUuid_v2(name, device)
    print(json.dumps([code, *(str(uuid.UUID(bytes=name.raw)) for name in names)]))
