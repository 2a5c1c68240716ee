PYTHON ?= python3
BIN := .venv/bin
OLDEST := build/oldest
EVERY_CORE := --numprocesses logical --maxprocesses 4 --dist worksteal
# A guest of about 1.3 GB for each group. More than three on two cores starve each other, and miss their timeouts.
GUESTS := --numprocesses 3 --dist loadgroup --no-loadscope-reorder
SOURCE := learner daemon admin analysis cli systemd

.PHONY: demo install uninstall test test-release test-newest test-oldest test-slow test-year test-deb guests test-vm test-vm-slow lint bench deb deb-system clean

demo: .venv/.run
	@mkdir -p build
	$(BIN)/spinwise demo --html build/demo.html

# KIND=system, bundled or private overrides its choice, and SPINWISE_DRY_RUN=1 starts the service in a dry run.
install:
	@packaging/install $(KIND)

# PURGE=1 deletes the log and the settings too.
uninstall:
	@packaging/install $(if $(filter 1,$(PURGE)),--purge,--remove)

test: .venv/.test
	$(BIN)/pytest $(EVERY_CORE)

# What is too slow for CI, and is run before a release.
test-release: test-oldest test-slow test-vm-slow

# The quick tests again, on the oldest version of each library that pyproject.toml allows. Those need Python 3.11.
# It leaves out the long simulations of disks and of the log, which use no library that the other tests do not.
test-oldest: $(OLDEST)/.test
	$(OLDEST)/bin/pytest $(EVERY_CORE) -p no:cacheprovider -m 'not (vm or slow or deb or year or realtime)' \
		--ignore tests/daemon/core --ignore tests/daemon/log \
		--ignore tests/daemon/test_guarantees.py

test-slow: .venv/.test
	$(BIN)/pytest -m 'slow and not vm' $(EVERY_CORE)

test-year: .venv/.test
	$(BIN)/pytest -m year

test-deb: .venv/.test guests
	$(BIN)/pytest -m deb tests/packaging $(EVERY_CORE)

# The guests' disk images and the chroots, with these packages and with the releases that they upgrade from. It needs root.
guests: .venv/.test deb deb-system
	$(BIN)/python tests/helpers/artefacts.py

test-vm: .venv/.test guests
	$(BIN)/pytest -m 'vm and not slow' tests/vm $(GUESTS)

# The guests that apply doctor's fixes, and name wakers among containers and file servers.
test-vm-slow: .venv/.test guests
	$(BIN)/pytest -m 'vm and slow' tests/vm $(GUESTS)

# The installation and the main guest tests on Debian unstable, with the newest kernel, systemd and Python.
test-newest: export NEWEST = 1
test-newest: .venv/.test deb-system
	$(BIN)/python tests/helpers/artefacts.py
	$(BIN)/pytest -m deb tests/packaging/test_in_a_chroot.py $(EVERY_CORE)
	$(BIN)/pytest -m vm tests/vm --ignore tests/vm/test_install_command.py -k 'not bookworm' $(GUESTS)

# mypy does not follow setuptools' package-dir mapping, so it gets a link named after the package.
lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing && ln -sfn ../.. build/typing/spinwise
	cd build/typing && ../../$(BIN)/mypy --strict --config-file ../../pyproject.toml $(SOURCE:%=-p spinwise.%)
	cd build/typing && ../../$(BIN)/mypy --strict --config-file ../../pyproject.toml ../../packaging/as_root.py

# make bench ONLY=footprint runs one of bench/*.py. Every one runs, even after another has missed a target.
bench: .venv/.test
	@missed=0; for name in $(or $(ONLY),$(filter-out common,$(basename $(notdir $(wildcard bench/*.py))))); do \
		PYTHONPATH=tests/helpers $(BIN)/python -m bench.$$name || missed=1; done; exit $$missed

# With the Python libraries inside, for a system whose own are too old, such as Debian 12.
deb:
	@packaging/build-deb bundled

# For Debian 13 and any processor, on the system's own libraries.
deb-system: .venv/.run
	@packaging/build-deb system $(BIN)/python

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e . && touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e '.[$*]' && touch $@ .venv/.run

$(OLDEST)/.test: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(PYTHON) packaging/depends.py oldest > $(OLDEST)/pins.txt
	$(OLDEST)/bin/pip install --quiet --constraint $(OLDEST)/pins.txt -e '.[test]' && touch $@
