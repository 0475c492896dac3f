# The short way in. Meson does the building; docs/internals/development.md describes each target.
PREFIX ?= /usr/local
DEBDIR ?= build
# Debian installs pytest for its own interpreter, which need not be the first on PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)

QUICK_UNIT_TESTS = cfi profile_model report selection steal_filter unwind_x86
QUICK_TESTS = tests/test_golden.py tests/test_stored_recording.py tests/test_smoke.py \
	tests/test_manual.py

.PHONY: all demo check test test-unit test-threads test-system lint fuzz bench install deb clean
# Two targets at once would race for apt's lock. Ninja and pytest use every core anyway.
.NOTPARALLEL:

all:
	@scripts/setup build
	@test -e build/build.ninja || meson setup build
	@ninja -C build

demo: all
	@scripts/setup demo
	@qemu=$$(scripts/plugin-qemu) && PATH="$$qemu:$$PATH" demo/profile

# For every change: a build without optimization, and the tests that are quick and download nothing.
check:
	@test -e build/check/build.ninja || \
		meson setup build/check -Doptimization=0 -Ddebug=false -Dunit_tests=true
	@ninja -C build/check qprof qprofiler qprof-plugin.so
	meson test -C build/check --print-errorlogs $(QUICK_UNIT_TESTS)
	$(PYTHON) scripts/check_layers.py
	QPROF_BUILD=build/check $(PYTHON) -m pytest -q -n auto $(QUICK_TESTS)

test: test-unit test-threads test-system

test-unit:
	@scripts/setup build test
	@test -e build/sanitized/build.ninja || \
		meson setup build/sanitized -Dunit_tests=true -Db_sanitize=address,undefined \
			-Doptimization=0
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 meson test -C build/sanitized --print-errorlogs

# QEMU cannot load a plugin that was built with ThreadSanitizer, so this qprof gets the usual one.
test-threads: all
	@scripts/setup demo test
	@scripts/fetch-all
	@test -e build/threads/build.ninja || \
		meson setup build/threads -Db_sanitize=thread -Doptimization=0
	@ninja -C build/threads qprof tests/threads/racer
	@ln -sf ../qprof-plugin.so build/threads/qprof-plugin.so
	$(PYTHON) -m pytest -n auto --junitxml=build/threads/pytest.xml tests/threads

test-system: all
	@scripts/setup demo test
	@scripts/fetch-all
	$(PYTHON) -m pytest -n auto --junitxml=build/pytest.xml $(TESTS)

lint:
	@scripts/setup build test lint
	@PYTHON=$(PYTHON) scripts/lint $(FILES)

fuzz: all
	@scripts/setup demo test
	$(PYTHON) -m harness.fuzz $(or $(SECONDS),600) $(FUZZ)

bench: all
	@scripts/setup demo test
	$(PYTHON) -m bench $(BENCH)

install: all
	packaging/install "$(PREFIX)" "$(DESTDIR)"

deb: all
	@scripts/setup deb
	packaging/deb "$(DEBDIR)"

clean:
	rm -rf build
