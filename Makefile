# Each target sets up what it needs in $(VENV). The dependency groups are in pyproject.toml.

PYTHON ?= python3
VENV ?= .venv
TORCH ?= newest

BIN := $(VENV)/bin
SANITIZED := $(VENV)/sanitized
OLDER := $(VENV)/older-torch
EXTENSION_SOURCES := pyproject.toml CMakeLists.txt $(shell find native -type f)
NATIVE_TESTS := tests/native tests/casting tests/images/test_files.py
TORCH_TESTS := $(addprefix tests/,casting classes images loading needs explain)

# Editable, and without build isolation, so that only the files that changed are compiled again.
INSTALL := -m pip install --quiet --no-build-isolation --editable .
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: test older-torch soak lint demo bench pictures sanitize packaging clean
.NOTPARALLEL:

test: lint
	$(BIN)/python -m pytest $(ARGS)

older-torch: $(OLDER)/has-torch
	$(OLDER)/bin/python -m pytest $(TORCH_TESTS) $(ARGS)

soak: $(VENV)/has-test $(VENV)/has-castwise
	$(BIN)/python -m pytest -m soak $(ARGS)

lint: $(VENV)/has-test $(VENV)/has-castwise
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: $(VENV)/has-demo $(VENV)/has-castwise
	$(BIN)/python examples/demo.py

bench: $(VENV)/has-bench $(VENV)/has-castwise
	$(BIN)/python -m benchmarks $(ARGS)

pictures: $(VENV)/has-bench $(VENV)/has-castwise
	$(BIN)/python docs/pictures.py

packaging: $(VENV)/has-packaging $(VENV)/has-castwise
	$(BIN)/python -m pytest tests/packaging $(ARGS)

# Python is not instrumented, so the sanitizer must be preloaded, and with it the C++ library whose
# exceptions it intercepts. Python's own allocator would hide small objects from it, and pytest's
# usual capture would swallow its report. Python and torch never free their globals.
sanitize: $(SANITIZED)/has-castwise
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	PYTHONMALLOC=malloc CASTWISE_SANITIZED=1 \
	$(SANITIZED)/bin/python -m pytest --capture=sys $(NATIVE_TESTS) $(ARGS)

clean:
	rm -rf build dist wheelhouse $(SANITIZED) $(VENV)/has-castwise

$(VENV)/ready:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "castwise needs Python 3.11 or newer, as in: make test PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	@touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/ready
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

$(VENV)/has-test $(VENV)/has-bench: | $(VENV)/has-torch-$(TORCH)

$(VENV)/has-castwise: $(EXTENSION_SOURCES) $(VENV)/has-build
	$(BIN)/python $(INSTALL) -C 'build-dir=build/{wheel_tag}'
	@touch $@

# An environment of its own, which borrows every library but castwise from $(VENV).
$(SANITIZED)/has-castwise: $(EXTENSION_SOURCES) $(VENV)/has-sanitize | $(VENV)/has-castwise
	$(BIN)/python -m venv --without-pip $(SANITIZED)
	$(BIN)/python $(SITE_PACKAGES) > "$$($(SANITIZED)/bin/python $(SITE_PACKAGES))/borrowed.pth"
	$(SANITIZED)/bin/python $(INSTALL) -C 'build-dir=build/sanitized-{wheel_tag}' \
		-C cmake.build-type=RelWithDebInfo -C cmake.define.CASTWISE_SANITIZE=ON
	@touch $@

# It borrows every library from $(VENV), castwise too, apart from torch and what torch needs.
$(OLDER)/has-torch: pyproject.toml | $(VENV)/has-test $(VENV)/has-castwise
	rm -rf $(OLDER)
	$(BIN)/python -m venv --without-pip $(OLDER)
	$(BIN)/python -m pip --python $(OLDER) install --quiet --group torch-2.14
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" \
		> "$$($(OLDER)/bin/python $(SITE_PACKAGES))/borrowed.pth"
	@touch $@
