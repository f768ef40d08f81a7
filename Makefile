# Needs Python 3.11 or later, Rust and a C compiler. Everything else goes into $(VENV).
PYTHON ?= python3
VENV ?= .venv
# A version that uv finds or fetches, or the path of an interpreter.
FREE_THREADED ?= 3.14t

BIN := $(abspath $(VENV))/bin
# With the default shell, make 3.81 looks for commands on the PATH that it started with.
SHELL := bash
export PATH := $(BIN):$(PATH)
export VIRTUAL_ENV := $(abspath $(VENV))
export PYO3_PYTHON := $(BIN)/python
# maturin refuses to choose between two environments, and PYTHONPATH could hide the fresh build.
unexport CONDA_PREFIX PYTHONPATH

# A group is installed again only when the project's requirements or their locks change.
REQUIREMENTS := $(firstword $(shell cat pyproject.toml locks/*.txt | cksum))
group = $(VENV)/.$(1)-$(REQUIREMENTS)
# Stamps of other requirements go, or a return to those would install nothing.
stamp = rm -f $(VENV)/.$(1)-[0-9]* && touch $@
LOCK := locks/current.txt
INSTALL := uv pip install --quiet --requirements pyproject.toml
RESOLVE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
OLDEST := $(abspath $(VENV))/oldest
# The recipes, which cross every layer, and a file for each route and main part.
QUICK_TESTS := tests/test_recipes.py tests/loader/test_like_torch.py tests/collate/test_pad.py \
	tests/adapters/pillow/test_deferring.py tests/adapters/tracing/test_generated.py \
	tests/datasets/test_loading.py
# A file's tests share costly fixtures, and many start workers of their own.
IN_PARALLEL := --numprocesses logical --maxprocesses 4 --dist loadfile

# Zig links against an old glibc, whichever this machine has.
ifeq ($(shell uname),Linux)
PORTABLE := --zig --compatibility manylinux2014 --auditwheel check
# Zig's clang cannot compile libdeflate's AVX-512 checksums.
WHEEL_ENV := CFLAGS="$(CFLAGS) -DLIBDEFLATE_ASSEMBLER_DOES_NOT_SUPPORT_AVX512VNNI -DLIBDEFLATE_ASSEMBLER_DOES_NOT_SUPPORT_VPCLMULQDQ"
endif
BUILD_WHEEL := $(WHEEL_ENV) maturin build --release --locked --strip $(PORTABLE)

.PHONY: demo build quick test lint docs wheel test-installs test-oldest test-free-threaded bench soak lock
.NOTPARALLEL:

demo: build
	python examples/demo.py

build: $(call group,build) $(BIN)/nasm
	maturin develop --release --locked --uv

quick: $(call group,lint) $(call group,test) build
	cargo fmt --check
	ruff check
	ruff format --check
	pytest $(QUICK_TESTS) $(ARGS)

test: lint
	cargo test --locked
	pytest $(IN_PARALLEL) $(ARGS)

lint: $(call group,lint) $(call group,test) build
	cargo fmt --check
	cargo clippy --locked --all-targets --features python -- -D warnings
	ruff check
	ruff format --check
	lint-imports --no-cache
	mypy
	python -m mypy.stubtest stoker._core
	python scripts/notices.py --check

docs: $(call group,docs)
	mkdocs build $(ARGS)

wheel: $(call group,wheel) $(BIN)/nasm
	rm -f dist/stoker-*
	$(BUILD_WHEEL) --out dist
	maturin sdist --out dist

test-installs: $(call group,test) build wheel
	pytest tests/installs $(ARGS)

# The extension is abi3 and links to no NumPy, so the one that `build` leaves in python/ serves.
test-oldest: $(call group,oldest) build
	PYTHONPATH="$(CURDIR)/python" $(OLDEST)/bin/pytest $(or $(ARGS),--ignore=tests/adapters/frameworks)

test-free-threaded: OTHER := $(abspath $(VENV))/free-threaded
test-free-threaded: $(call group,wheel) $(BIN)/nasm
	uv venv --quiet --clear --python $(FREE_THREADED) $(OTHER)
	$(BUILD_WHEEL) --interpreter $(OTHER)/bin/python --out $(OTHER)
	$(INSTALL) --constraints $(LOCK) --python $(OTHER) --group test $(OTHER)/*.whl
	$(OTHER)/bin/python -W error::RuntimeWarning tests/installs/main_job.py
	$(OTHER)/bin/pytest $(or $(ARGS),tests/loader/*.py tests/plan tests/execution)

bench: $(call group,bench) build
	python benches/run.py $(ARGS)

soak: $(call group,test) build
	python scripts/soak.py $(ARGS)

# Keeps the locked versions that still fit. ARGS=--upgrade takes the newest.
lock: $(call group,installer)
	$(RESOLVE) $(addprefix --group ,installer wheel lint docs test bench bench-pillow-simd) --output-file $(LOCK) $(ARGS)
	$(RESOLVE) --group oldest --output-file locks/oldest.txt $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(call group,installer): | $(BIN)/python
	python -m pip install --quiet --constraint $(LOCK) uv
	$(call stamp,installer)

$(call group,oldest): | $(call group,installer)
	uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(INSTALL) --compile-bytecode --constraints locks/oldest.txt --python $(OLDEST) --group oldest
	$(call stamp,oldest)

# Cargo would keep a libjpeg-turbo that was built before nasm came.
$(BIN)/nasm: | $(BIN)/python
	scripts/fetch-nasm.sh $(BIN)
	if [ -x $@ ]; then cargo clean --quiet --release --package turbojpeg-sys; fi

$(VENV)/.%-$(REQUIREMENTS): | $(call group,installer)
	$(INSTALL) --compile-bytecode --constraints $(LOCK) --group $*
	$(call stamp,$*)
