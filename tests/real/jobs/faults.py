"""A small torch job on the CPU, with the fault that its argument names. It prints `ready` once the fault has set in."""

import os
import select
import signal
import socketserver
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset
from torch.utils.file_baton import FileBaton

NEVER_READY, _ = os.pipe()
FAULT = sys.argv[1]
RANK = int(os.environ.get("RANK", "0"))
HELD = threading.Lock()
torch.set_num_threads(1)


def ready():
    print("ready", flush=True)


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def wait_for_checkpoint():
    time.sleep(600)


def augment():
    spin(0.05)


def read_from_storage():
    select.select([NEVER_READY], [], [], 0.2)


def preprocess():
    time.sleep(0.3)


class Samples(Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if FAULT in ("loader-cpu", "loader-none", "loader-pinned"):
            augment()
        elif FAULT == "loader-io":
            read_from_storage()
        elif FAULT == "loader-frozen":
            HELD.acquire()
        return torch.ones(4)


def load():
    if FAULT == "loader-frozen":
        HELD.acquire()
    if FAULT == "loader-pinned":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    workers = {"loader-none": 0, "loader-cpu": 1, "loader-pinned": 3}.get(FAULT, 2)
    batches = iter(DataLoader(Samples(), batch_size=2, num_workers=workers))
    ready()
    for _ in batches:
        # It stands for the GPU's work.
        time.sleep(0.02 if FAULT != "loader" else 0.1)


def train():
    if FAULT == "world":
        ready()
    dist.init_process_group("gloo")
    tensor = torch.ones(1000)
    dist.all_reduce(tensor)
    ready()
    if RANK == 1 and FAULT == "skip":
        wait_for_checkpoint()
    if RANK == 1 and FAULT == "mismatch":
        dist.recv(tensor, src=0)
    if RANK == 1 and FAULT == "stopped":
        os.kill(os.getpid(), signal.SIGSTOP)
    if RANK == 1 and FAULT == "died":
        if os.fork():
            os._exit(1)
        time.sleep(600)
    while RANK == 0 and FAULT == "checkpoint":
        torch.save(torch.ones(10**5), "checkpoint.pt")
        time.sleep(0.05)
    while RANK == 0 and FAULT == "compile":
        os.system("echo 'int main() {}' | c++ -include regex -x c++ -o built -")
    if FAULT == "flight":
        if RANK != 1:
            dist.all_reduce(tensor, async_op=True)
        with open(f"trace_rank_{RANK}", "wb") as dump:
            dump.write(torch._C._distributed_c10d._dump_fr_trace())
        ready()
        time.sleep(600)
    while True:
        if RANK == 1 and FAULT == "straggler":
            preprocess()
        time.sleep(0.02)
        dist.all_reduce(tensor)


def main():
    if FAULT.startswith("loader"):
        load()
    elif FAULT == "lock":
        os.makedirs("extensions/op")
        open("extensions/op/lock", "w").close()
        ready()
        FileBaton("extensions/op/lock").wait()
    elif FAULT == "server":
        with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            ready()
            threading.Event().wait()
    elif FAULT in ("threads", "cpu"):
        torch.set_num_threads(8 * os.cpu_count() if FAULT == "threads" else 1)
        matrix = torch.ones(2000, 2000)
        ready()
        while True:
            torch.sin(matrix)
    else:
        train()


main()
