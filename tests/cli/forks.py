"""Run work in several processes. Forks need not import torch again."""

import multiprocessing
import os
import socket
import sys
from functools import partial

import torch
from accelerate.state import AcceleratorState


def in_forks(*works):
    """Return their exit codes."""

    def start(work):
        torch.set_num_threads(1)
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        sys.exit(work())

    forks = [multiprocessing.get_context("fork").Process(target=start, args=[work]) for work in works]
    for fork in forks:
        fork.start()
    for fork in forks:
        fork.join()
    return [fork.exitcode for fork in forks]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def as_two_ranks(work):
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}

    def as_launched(rank):
        os.environ.update(shared, RANK=rank, LOCAL_RANK=rank)
        AcceleratorState._reset_state(True)  # An earlier test may have made one.
        return work()

    return in_forks(partial(as_launched, "0"), partial(as_launched, "1"))
