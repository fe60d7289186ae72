# Every target sets up .venv first. To use an environment of your own: make test BIN=/path/to/its/bin
PYTHON ?= python3
BIN ?= .venv/bin
DEVICE ?= cuda
READY := $(if $(filter .venv/bin,$(BIN)),.venv/.installed)

.PHONY: install demo test test-install test-lowest test-use lint gpu-check

install: $(READY)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt torch
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@# pip would compile on one core. A few of the files are for other Python versions, and fail.
	.venv/bin/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib hf_vlaug || true
	touch $@

demo: $(READY)
	$(BIN)/hf-vlaug demo

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# Installs the last commit as users do, and runs the demo outside the checkout.
test-install:
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; git clone -q . $$folder/clone; cd $$folder; \
	$(PYTHON) -m venv env; env/bin/pip wheel --quiet --no-deps --wheel-dir dist ./clone; \
	for source in dist/*.whl git+file://$$folder/clone; do \
		$(PYTHON) -m venv --clear env; \
		env/bin/pip install --quiet --no-compile --constraint clone/constraints.txt torch; \
		env/bin/pip install --quiet --no-compile $$source; \
		env/bin/hf-vlaug demo; \
	done

test-lowest:
	$(PYTHON) -m venv .venv-lowest
	sed -n 's/^    "\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/constraints.txt --editable '.[dev]'
	$(MAKE) test BIN=.venv-lowest/bin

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
	$(BIN)/python -m benchmarks.device_jobs --device $(DEVICE)
