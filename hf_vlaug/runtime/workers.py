"""What a `datasets.map` worker must do before it runs a model."""

import multiprocessing

import multiprocess
import torch


def keep_worker_to_one_thread() -> None:
    """A process forked after multi-threaded torch work hangs when it starts threads of its own."""
    if multiprocess.parent_process() or multiprocessing.parent_process():
        torch.set_num_threads(1)
