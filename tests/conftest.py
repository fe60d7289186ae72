import gc
import os
import signal
from importlib.util import find_spec

import pytest

# `make gpu-check` must run on a machine that has little more than torch and transformers.
_NEEDS = {
    "datasets": [
        "augment",
        "cli",
        "data",
        "auditing",
        "edits/test_languages.py",
        "pushes",
        "runtime/test_cores.py",
        "runtime/test_fresh_process.py",
        "runtime/test_internals.py",
        "runtime/test_shards.py",
        "reports",
        "stored",
        "training",
        "test_docs.py",
        "test_examples.py",
        "test_hub.py",
    ],
    "evaluate": ["reports/test_metrics.py"],
    "accelerate": ["training"],
    "peft": ["attacks/test_adapters.py", "training/callback/test_lora.py", "training/callback/test_steps.py"],
    "hypothesis": ["data/test_fuzzing.py", "text/test_properties.py", "edits/test_kinds.py"],
}
collect_ignore = [path for package, paths in _NEEDS.items() if not find_spec(package) for path in paths]
gc.set_threshold(50_000)  # Each full collection walks all that the libraries have loaded.
if hasattr(os, "fork"):  # A fork that hung would hold the pipe of its xdist worker, and so outlast any timeout.
    os.register_at_fork(after_in_child=lambda: signal.alarm(300))


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the victims run")
    parser.addoption("--dtype", default="float32", choices=["float32", "bfloat16"], help="of the victims' weights")


def pytest_configure(config):
    if config.getoption("numprocesses", None):  # The workers fill the cores. They and their subprocesses inherit this.
        os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
        os.environ.update(MALLOC_MMAP_THRESHOLD_="33554432", MALLOC_TRIM_THRESHOLD_="268435456")  # Fewer page faults.
    else:  # The process that only hands out tests need not wait for torch.
        config.pluginmanager.import_plugin("tests.fixtures")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def survivors_frozen():
    """Each training starts with a full collection, which would walk all that earlier tests have loaded."""
    gc.collect()
    gc.freeze()


def pytest_report_header():
    return [f"left out, for want of a package: {', '.join(collect_ignore)}"] if collect_ignore else []


def pytest_runtest_setup(item):
    device, dtype = item.config.getoption("device"), item.config.getoption("dtype")
    if item.get_closest_marker("full_precision") and (device.startswith("cuda") or dtype != "float32"):
        pytest.skip("half-precision rounding may reorder near ties")
    if item.get_closest_marker("cpu") and device != "cpu":
        pytest.skip("forked workers cannot use an accelerator")
