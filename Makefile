PYTHON ?= python3
VENV := .venv
PIP := $(VENV)/bin/python -m pip install --quiet --constraint requirements.lock
DEPLOY := $(VENV)/bin/python -m deploy

# The settings of each target, and those of all.
demo_TAKES := FILE LINK NODES SECURE PFS
up_TAKES := LINK NODES SECURE SLURM PFS
logs_TAKES := NODE
stage_TAKES := SRC DEST REPLICATION BLOCK INVENTORY
get_TAKES := SRC DEST INVENTORY
run_TAKES := CMD INVENTORY
ssh_TAKES := NODE
install_TAKES := INVENTORY WHEELS
chaos_TAKES := ROUNDS SEED HEARTBEAT
bench_TAKES := ONLY PLACEMENT PROFILE RUNS SCALE INVENTORY
bench-peers_TAKES := ONLY PROFILE RUNS SCALE INVENTORY
test_TAKES := TESTS
test-integration_TAKES := TESTS KEEP_TESTBED
ALL_TAKE := SSH_PORT WEB_PORT WORK_DIR BASE_IMAGE PYTHON CC CXX CFLAGS CXXFLAGS PATH TMPDIR
ALL_TAKE += CMAKE_% COMPOSE_% DOCKER_% MPILOC_% PIP_% PYTEST_% %_proxy %_PROXY

# A setting that nothing reads would let its user record a condition that never held.
TAKEN := $(strip $(foreach goal,$(MAKECMDGOALS),$($(goal)_TAKES)))
UNKNOWN := $(filter-out $(TAKEN) $(ALL_TAKE),$(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name))))
ifneq ($(UNKNOWN),)
$(error `make $(MAKECMDGOALS)` has no setting $(firstword $(UNKNOWN))$(if $(TAKEN),; it takes $(TAKEN)))
endif

# Users' text reaches the tasks through the environment, so that neither make nor a shell reads it as code.
ARGUMENTS := $(filter-out KEEP_TESTBED,$(sort $(foreach name,$(filter %_TAKES,$(.VARIABLES)),$($(name)))))
$(foreach name,$(ARGUMENTS),$(eval export ARG_$(name) := $$(value $(name))))
unexport $(ARGUMENTS)
MAKEOVERRIDES :=
LIST_DEPENDENCIES := import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"])
ON_CLUSTER := --inventory="$$ARG_INVENTORY"

.PHONY: help demo up down clean status logs stage get run ssh install bench bench-peers chaos test test-sanitized test-integration lint docs
.SILENT:

help: ## list the targets
	awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-17s %s\n", $$1, $$2}' Makefile

demo: $(VENV)/.deploy ## count words with and without locality, from nothing: [FILE=book.txt] [LINK=100mbit] [SECURE=1] [PFS=1]
	$(DEPLOY) demo --file="$$ARG_FILE" --link="$$ARG_LINK" --nodes="$$ARG_NODES" --secure="$$ARG_SECURE" --pfs="$$ARG_PFS"

up: $(VENV)/.deploy ## start the testbed, and set or lift the links' rate: [LINK=100mbit] [NODES=3] [SECURE=1] [SLURM=1] [PFS=1]
	$(DEPLOY) up --link="$$ARG_LINK" --nodes="$$ARG_NODES" --secure="$$ARG_SECURE" --slurm="$$ARG_SLURM" --pfs="$$ARG_PFS"

down: $(VENV)/.deploy ## stop the testbed, and keep HDFS's data
	$(DEPLOY) down

clean: $(VENV)/.deploy ## stop the testbed, and drop HDFS's data
	$(DEPLOY) clean

status: $(VENV)/.deploy ## show the containers, DataNodes and links
	$(DEPLOY) status

logs: $(VENV)/.deploy ## print the containers' logs: [NODE=3]
	$(DEPLOY) logs --node="$$ARG_NODE"

stage: $(VENV)/.deploy ## copy into HDFS: SRC=local DEST=/hdfs/path [REPLICATION=3] [BLOCK=64MiB]
	$(DEPLOY) stage --src="$$ARG_SRC" --dest="$$ARG_DEST" --replication="$${ARG_REPLICATION:-3}" --block="$${ARG_BLOCK:-64MiB}" $(ON_CLUSTER)

get: $(VENV)/.deploy ## copy out of HDFS: SRC=/hdfs/path DEST=local
	$(DEPLOY) get --src="$$ARG_SRC" --dest="$$ARG_DEST" $(ON_CLUSTER)

run: $(VENV)/.deploy ## run a command line on the launcher: CMD='mpiloc --help'
	$(DEPLOY) run --cmd="$$ARG_CMD" $(ON_CLUSTER)

ssh: $(VENV)/.deploy ## log in on a compute node: [NODE=3]
	$(DEPLOY) ssh --node="$${ARG_NODE:-1}"

install: $(VENV)/.deploy ## install on your own cluster, where stage, get, run and bench then work too: INVENTORY=cluster.toml
	$(DEPLOY) install --wheels="$$ARG_WHEELS" $(ON_CLUSTER)

chaos: $(VENV)/.deploy ## run random jobs under random faults, on a testbed of its own: [ROUNDS=20] [SEED=1] [HEARTBEAT=default]
	$(DEPLOY) chaos --rounds="$$ARG_ROUNDS" --seed="$$ARG_SEED" --heartbeat="$$ARG_HEARTBEAT"

BENCH := $(DEPLOY) bench --profile="$$ARG_PROFILE" --runs="$$ARG_RUNS" --scale="$$ARG_SCALE" $(ON_CLUSTER)

bench: $(VENV)/.report ## run the experiments, and write work/bench: [ONLY=name,name|all] [PLACEMENT=module:function] [PROFILE=paper] [SCALE=0.1] [RUNS=5]
	$(BENCH) --only="$$ARG_ONLY" --placement="$$ARG_PLACEMENT"

bench-peers: $(VENV)/.report ## race DuckDB, ClickHouse, seqkit, KMC, Jellyfish, Sail, Spark and Hadoop, into the same report
	$(BENCH) --only="$${ARG_ONLY:-peers-files,peers-wordcount,peers-terasort,peers-tables,peers-tpch,peers-scan,peers-kmers}"

# The tests wait much of their time.
TEST_PROCESSES := 3
# Under PYTHONDONTWRITEBYTECODE, which CI images often set, every rank of every test would compile the package anew.
COMPILE := $(VENV)/bin/python -m compileall -q app deploy tests/programs

ifeq ($(shell command -v $(CXX)),)
test: $(VENV)/.deploy
	$(DEPLOY) test-in-image --select="$$ARG_TESTS"
else
test: $(VENV)/.native ## run the tests that need no Docker: [TESTS='a pytest -k expression']
	$(COMPILE)
	$(VENV)/bin/python -m pytest -k "$$ARG_TESTS" --numprocesses $(TEST_PROCESSES) --dist worksteal
endif

test-sanitized: $(VENV)/.native ## run the kernels' tests under AddressSanitizer and UBSan, on Linux with GCC
	$(VENV)/bin/python tests/sanitized.py

test-integration: $(VENV)/.libraries ## test containers and jobs, on testbeds of its own: [TESTS=...]
	$(COMPILE)
	$(VENV)/bin/python -m pytest tests/integration -k "$$ARG_TESTS"

# Ruff's cache misses that a new file can change how other files' imports are sorted.
lint: $(VENV)/.libraries ## run ruff, mypy and import-linter
	$(VENV)/bin/ruff check --no-cache && $(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	PYTHONPATH=app $(VENV)/bin/lint-imports --no-cache

docs: $(VENV)/.native ## write docs/api.md from the docstrings
	$(VENV)/bin/python -m deploy.reference >build/api.md && mv build/api.md docs/api.md

$(VENV)/.deploy: requirements.lock
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo 'mpiloc needs Python 3.11 or later: install it, or name it with PYTHON=python3.12' >&2; exit 1; }
	echo 'Installing the tools in $(VENV)' >&2
	$(PYTHON) -m venv $(VENV) && $(PIP) --upgrade pip && $(PIP) --only-binary :all: --group deploy
	touch $@

$(VENV)/.report: $(VENV)/.deploy
	$(PIP) --only-binary :all: --group report
	touch $@

$(VENV)/.libraries: $(VENV)/.deploy pyproject.toml
	echo 'Installing the libraries in $(VENV)' >&2
	$(PIP) --group compile --group test --group lint --group report
	$(PIP) $$($(VENV)/bin/python -c '$(LIST_DEPENDENCIES)') mpich
	touch $@

# Without isolation the build's paths stay the same, so the tests' wheel reuses what is compiled here.
$(VENV)/.native: $(VENV)/.libraries CMakeLists.txt pyproject.toml $(wildcard app/mpiloc/kernels/src/* app/mpiloc/file/pmpi/src/* app/mpiloc/file/pmpi/src/posix/*)
	echo 'Compiling the kernels' >&2
	$(PIP) --no-deps --no-build-isolation --editable .
	touch $@
