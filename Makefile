PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
RADIO_STACK := gnuradio python3-zmq libiio-utils uhd-host iproute2
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# Tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench install radio-stack

demo: $(INSTALLED)
	$(BIN)/testbed run biased-ota

test: $(INSTALLED)
	$(BIN)/pytest $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/pytest -s tests/benchmarks/bench_*.py $(ARGS)

install: $(INSTALLED)

# GNU Radio, libiio and UHD, on Debian or Ubuntu.
radio-stack:
	dpkg -s $(RADIO_STACK) >/dev/null 2>&1 || { $(SUDO) apt-get update && \
	  $(SUDO) env DEBIAN_FRONTEND=noninteractive \
	  apt-get install --yes --no-install-recommends $(RADIO_STACK); }

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
