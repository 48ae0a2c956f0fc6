# Needs only make and Python 3.12. `make help` lists the targets.

PYTHON ?= $(shell for p in python3.12 python3 python; do \
  $$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$p && break; done)
# The pins in jaxlib_build/ to install: cpu, cuda12 or cuda13. By default, what the driver supports.
BACKEND ?= $(or $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\(1[23]\).*/cuda\1/p'),cpu)
JOBS ?= 2
SUITES ?= optax numpyro flax blackjax

required = $(shell sed -n 's/.*"jax===\([^ ]*\) .*/\1/p' $(1)/pyproject.toml)
FIRST := $(call required,.)
NEWEST := $(call required,bases/newest)
# The upstream release that every target works on. Each has its own environment and pins.
BASE := $(FIRST)
override BASE := $(patsubst newest,$(NEWEST),$(BASE))
ifeq ($(filter $(BASE),$(FIRST) $(NEWEST)),)
  $(error BASE is "$(BASE)", but the fork is built on $(FIRST) or $(NEWEST). To try another release: make rebase VERSION=$(BASE))
endif
VENV := $(if $(filter $(BASE),$(FIRST)),.venv,.work/venv-$(BASE))
PINS := jaxlib_build$(if $(filter $(BASE),$(FIRST)),,/newest)
WHEEL := dist/jax-$(BASE)+*.whl
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# JAX is pure Python, so PYTHONPATH=$(STOCK) runs stock in the fork's environment.
STOCK := .work/stock-$(BASE)
ENV := $(VENV)/ready-$(BACKEND)
COMPARE := PYTHONPATH=build $(BIN)/python tests/upstream_suite/compare.py --jobs $(JOBS) $(STOCK)

.PHONY: help wheel install demo test test-edits test-install test-sweep test-numerics test-upstream test-ecosystem \
  test-differential test-libraries test-together test-distributed test-gpu benchmark figures lint lock rebase pins clean
.DELETE_ON_ERROR:
# Without bytecode, each of the many processes that import JAX would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "  %-17s %s\n", $$1, $$2}'

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "error: found no Python 3.12 or newer. Install one, or name it: make PYTHON=/path/to/python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(ENV): requirements-dev.txt $(PINS)/cpu.txt $(PINS)/$(BACKEND).txt pyproject.toml | $(BIN)/python
	$(PIP) install --no-deps --require-hashes -r $(PINS)/cpu.txt -r $(PINS)/$(BACKEND).txt
	$(PIP) install --no-compile -r requirements-dev.txt "jax[$(BACKEND)]==$(BASE)"
	$(BIN)/python jaxlib_build/check.py --pins $(PINS)
	@touch $@

jaxlib_build/%.txt:
	@echo "error: there are no pins in $@. Run \`make pins BASE=$(BASE)\`, or name another BACKEND." >&2; exit 1

.work/stock-%: | $(BIN)/python
	@rm -rf $@.partial
	$(PIP) install --no-deps --no-compile --target $@.partial "jax===$*"
	@mv $@.partial $@

wheel: | $(STOCK)  ## build the wheel into dist/; this and the other targets take [BASE=newest]
	@rm -f $(WHEEL)
	@$(BIN)/python build/assemble.py $(STOCK) dist

# The wheel is reproducible, so equal bytes mean that there is nothing to install.
install: wheel $(ENV)  ## install the wheel into the base's environment
	@cmp -s $(WHEEL) $(VENV)/installed.whl && test $(VENV)/installed.whl -nt $(ENV) || { \
	  $(PIP) install --no-deps --no-compile --force-reinstall $(WHEEL) && cp $(WHEEL) $(VENV)/installed.whl; }

demo: install  ## run the examples on stock and on the fork
	@$(BIN)/python examples/demo.py $(STOCK)

test: install  ## test the wheel, and check that each edit's test fails on stock: [AREA=checks]
	STOCK_JAX=$(abspath $(STOCK)) $(BIN)/pytest -q -n $(JOBS) \
	  $(if $(AREA),tests/$(AREA) tests/edits_test.py -k $(AREA)) $(ARGS)

test-edits: install  ## run only each edit's own test
	STOCK_JAX=$(abspath $(STOCK)) $(BIN)/pytest -q -n $(JOBS) --only-edits

test-install: install  ## install with pip and uv, by every route
	STOCK_JAX=$(abspath $(STOCK)) $(BIN)/pytest -q -n $(JOBS) -m install tests/assembly $(ARGS)

test-sweep: install  ## run many more random programs: [COUNT=500]
	RANDOM_PROGRAMS=$(or $(COUNT),500) $(BIN)/pytest -q tests/varying/random_programs_test.py tests/autodiff/random_programs_test.py
	$(BIN)/pytest -q -n $(JOBS) -m sweep tests/explain tests/checks

test-numerics: install  ## cross every numerical function and rule with every check
	$(BIN)/pytest -q -n $(JOBS) -m "" $(addprefix tests/,numerics linalg rules solvers) $(ARGS)

test-libraries: install  ## run other libraries' solvers in shard_map, against vmap: [ARGS="-k lineax"]
	$(BIN)/pytest -q -n $(JOBS) -m "" tests/varying/libraries_test.py $(ARGS)

test-differential: install  ## compare drawn programs with stock: [COUNT=2000] [SEED=0] [ONLY=regex] [FORK=folder]
	PYTHONPATH=tests $(BIN)/python -P -m differential.sweep $(STOCK) --cache .work/differential \
	  --count $(or $(COUNT),2000) --seed $(or $(SEED),0) --only '$(value ONLY)' \
	  $(if $(FORK),--fork '$(FORK)') $(if $(PROGRAM),--programs '$(PROGRAM)')

test-upstream: install  ## compare upstream's tests: CHECKOUT=path [FILES="checkify_test ..."]
	@test -n "$(CHECKOUT)" || { echo "error: name a checkout of upstream's repository: make test-upstream CHECKOUT=path" >&2; exit 1; }
	$(COMPARE) jax $(CHECKOUT) $(FILES)

.work/sdists/%: requirements-dev.txt | $(ENV)
	@rm -rf $@ $@.partial
	$(PIP) download --no-deps --no-binary $* --constraint $< --dest $@.partial $*
	@tar -xf $@.partial/*.tar.gz -C $@.partial --strip-components 1 && mv $@.partial $@

test-ecosystem: install $(SUITES:%=.work/sdists/%)  ## compare other libraries' tests: [SUITES=optax]
	$(PIP) install -r tests/upstream_suite/requirements.txt
	STOCK_JAX=$(abspath $(STOCK)) $(BIN)/pytest -q -s -m sweep tests/upstream_suite
	@failed=0; for suite in $(SUITES); do $(COMPARE) $$suite .work/sdists/$$suite || failed=1; done; exit $$failed

test-together: install  ## cross the fixes with each other, and lower them all for CUDA and TPU
	STOCK_JAX=$(abspath $(STOCK)) $(BIN)/pytest -q -n $(JOBS) -m "" tests/together tests/drop_in/interpreters_test.py $(ARGS)

test-distributed: install  ## run the shard_map and checkify fixes across two processes
	@$(BIN)/python tests/distributed/launch.py $(ARGS)

test-gpu: install  ## run the fixes' tests on a GPU, and refuse if there is none
	@$(BIN)/python -c 'import sys, jax; sys.exit(jax.default_backend() != "gpu")' || { \
	  echo "error: JAX finds no GPU with the $(BACKEND) pins. Check nvidia-smi and JAX_PLATFORMS, or name the pins: make test-gpu BACKEND=cuda13" >&2; exit 1; }
	STOCK_JAX=$(abspath $(STOCK)) $(BIN)/pytest -q -n $(JOBS) $(addprefix tests/,autodiff callbacks checks explain linalg numerics rules solvers varying strong_zeros together) $(ARGS)

benchmark: install  ## time the fork beside stock: [NAME=callback]
	@for script in benchmarks/$(or $(NAME),*)_benchmark.py; do $(BIN)/python $$script $(STOCK) || exit 1; done

figures: install  ## reproduce the README's figures; the suites too, with CHECKOUT=path
	@for name in overhead tail density function checkify loop; do $(MAKE) -s benchmark NAME=$$name || exit 1; done
	@test -z "$(CHECKOUT)" || $(MAKE) -s -k test-upstream test-ecosystem

lint: install  ## run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/mypy jax
	MYPYPATH=build:benchmarks:tests/upstream_suite $(BIN)/mypy setup.py build/*.py jaxlib_build/*.py benchmarks/*.py examples/*.py $(filter-out %_test.py,$(wildcard tests/upstream_suite/*.py))

lock: | .work/stock-$(FIRST) .work/stock-$(NEWEST) $(BIN)/python  ## record the text behind each edit on both bases, and write docs/edits.md
	$(BIN)/python build/lock.py .work/stock-$(FIRST) .work/stock-$(NEWEST)
	$(BIN)/python build/edits_page.py

rebase: | $(STOCK) $(VERSION:%=.work/stock-%) $(BIN)/python  ## report on another release: VERSION=0.12.0 [ONLY="numerics hypot"] [TRIAL=no]
	@test -n "$(VERSION)" || { echo "error: name the upstream release: make rebase VERSION=0.12.0" >&2; exit 1; }
	@$(BIN)/python build/rebase_reading.py $(STOCK) .work/stock-$(VERSION)
ifneq ($(TRIAL),no)
	@$(PIP) install --constraint requirements-dev.txt uv
	@$(BIN)/python build/rebase.py $(STOCK) $(VERSION) $(ONLY)
endif

pins: | $(BIN)/python  ## pin jaxlib and the GPU plugins at the base version
	$(PIP) install --constraint requirements-dev.txt uv
	$(BIN)/python jaxlib_build/pin.py $(BASE) $(PINS)

clean:  ## remove everything that make has made
	rm -rf .venv .work bases/*/.work .pytest_cache dist
