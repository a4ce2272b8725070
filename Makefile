ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
LOWEST := .venv-lowest

# Without a display, windows open on a virtual one.
ifeq ($(shell uname -s)$(DISPLAY)$(WAYLAND_DISPLAY),Linux)
ON_SCREEN := xvfb-run --auto-servernum --server-args="-screen 0 1600x1000x24"
CLOSE := --close
endif

ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
TESTS ?= --numprocesses=2 --dist=loadgroup --no-loadscope-reorder -m "not slow"
# These open no window and download nothing.
QUICK_TESTS := tests/cohorts tests/features tests/metrics tests/nn tests/regions tests/test_pins.py tests/test_progress.py \
	tests/slides/test_opening.py tests/slides/test_pyramid.py tests/slides/test_stain.py tests/slides/test_tissue.py \
	tests/models/test_methods.py

.PHONY: demo test test-slow test-quick test-lowest test-windows check lint docs pythons windows-folder pin setup

demo: setup
	$(ON_SCREEN) $(BIN)/napari-mvh demo --out demo-output $(CLOSE)

# The tests start many processes, each of which would otherwise compile the source if Python may not cache it.
test: setup
	$(BIN)/python -m compileall -q src
	$(ONE_THREAD) $(BIN)/pytest $(TESTS)

test-slow: setup
	$(ONE_THREAD) $(BIN)/pytest --numprocesses=2 -m slow

test-quick: .venv/installed
	$(ONE_THREAD) $(BIN)/pytest --quiet $(QUICK_TESTS)

test-lowest: $(LOWEST)/installed
	@sh scripts/system_libraries.sh
	$(ONE_THREAD) $(LOWEST)/$(SCRIPTS)/pytest $(TESTS)

# Windows's own Python and wheels, under Wine. The script says what it needs.
test-windows: setup
	$(ONE_THREAD) scripts/windows_python.sh -m pytest $(WINDOWS_TESTS)

check: .venv/installed
	@$(MAKE) --no-print-directory --jobs=2 lint test-quick

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed
	$(BIN)/mkdocs build --strict

pythons: .venv/installed
	$(BIN)/python -m scripts.check_pythons

windows-folder: .venv/installed
	$(BIN)/python -m scripts.windows_folder

# It does not set up first, because the old pins may contradict a changed pyproject.toml.
pin:
	$(BIN)/uv pip compile pyproject.toml constraints.in --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make pin" --quiet --output-file constraints.txt $(UPGRADE)

setup: .venv/installed
	@sh scripts/system_libraries.sh

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[all,dev]"
	@# On all cores, where pip would use one. Some packages hold files for other versions of Python.
	$(BIN)/python -m compileall -qq -j0 .venv || true
	touch $@

# Made anew each time, since uv would keep any installed version that is new enough.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/$(SCRIPTS)/python -m pip install --quiet --constraint constraints.txt uv hypothesis pypdf pytest pytest-qt pytest-xdist pytest-xvfb
	$(LOWEST)/$(SCRIPTS)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[all]"
	touch $@
