PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
WORKERS ?= 4
BENCH ?= *
QUICK := tests/unit tests/contract/test_coding.py tests/contract/test_scheme.py \
  $(foreach name,fidelity link codings dropouts,tests/system/test_$(name).py) \
  $(foreach name,batched baselines medium standard_schemes,tests/theory/test_$(name).py)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# Tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick lint bench docs reference install radio-stack test-tools

demo: $(INSTALLED)
	$(BIN)/testbed run biased-ota

# glibc keeps freed memory, which saves the kernel from clearing the same pages again and again.
test test-quick: export MALLOC_TRIM_THRESHOLD_ := 268435456
test test-quick: export MALLOC_MMAP_THRESHOLD_ := 33554432
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadgroup --no-loadscope-reorder $(ARGS)

test-quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m "not radio_stack" $(QUICK) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/pytest -s tests/benchmarks/bench_$(BENCH).py $(ARGS)

# The manual as a site, in build/site.
docs: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# What the manual takes from the code: docs/reference, and two diagrams.
reference: $(INSTALLED)
	$(BIN)/python -m docs.generate

install: $(INSTALLED)

# System packages, on Debian or Ubuntu: GNU Radio, libiio and UHD, and what only tests use.
radio-stack: PACKAGES := gnuradio python3-zmq libiio-utils uhd-host usbutils iproute2 gcc libc6-dev
test-tools: PACKAGES := chromium nftables
radio-stack test-tools:
	dpkg -s $(PACKAGES) >/dev/null 2>&1 || { $(SUDO) apt-get update && \
	  $(SUDO) env DEBIAN_FRONTEND=noninteractive \
	  apt-get install --yes --no-install-recommends $(PACKAGES); }

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
