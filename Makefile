# Every target sets up .venv first. To use an environment of your own: make test BIN=/path/to/its/bin
PYTHON ?= python3
BIN ?= .venv/bin
DEVICE ?= cuda
READY := $(if $(filter .venv/bin,$(BIN)),.venv/.installed)

.PHONY: install demo test test-use lint gpu-check

install: $(READY)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt torch
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@# pip would compile on one core. A few of the files are for other Python versions, and fail.
	.venv/bin/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib || true
	touch $@

demo: $(READY)
	$(BIN)/hf-vlaug demo

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# TensorFlow is over 2 GB, so it gets an environment of its own.
test-use:
	$(PYTHON) -m venv .venv-use
	.venv-use/bin/pip install --quiet --constraint constraints.txt torch
	.venv-use/bin/pip install --quiet --constraint constraints.txt '.[use]' pytest
	.venv-use/bin/python -m pytest tests/guards/with_tensorflow.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Downloads nothing, and runs from the checkout without installing it.
gpu-check: $(READY)
	$(BIN)/python -c "import torch; print(torch.ones(1, device='$(DEVICE)'))"
	$(BIN)/python -m pytest -q -m "not hub" --device $(DEVICE) --dtype float32
	$(BIN)/python -m pytest -q -m "not hub" --device $(DEVICE) --dtype bfloat16
	$(BIN)/python -m benchmarks.throughput --device $(DEVICE) $(THROUGHPUT_FLAGS)
