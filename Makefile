# `make demo` and `make test` need only Python 3.11+; they set up .venv themselves.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint test-servers test-browser test-office test-deploy test-image soak reactor constraints \
	bench-quality bench-training bench-serving bench-faults bench-reading bench-speed bench-commands bench-growth

demo: .venv/.run
	$(BIN)/covary demo

test: .venv/.test
	$(BIN)/python -m tests.warm
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These need programs from outside Python; .ci/run shows how to install them.
test-servers: .venv/.servers
	$(BIN)/pytest -q -m servers
test-browser: .venv/.servers
	$(BIN)/pytest -q -m browser
test-office: .venv/.servers
	$(BIN)/pytest -q -m office
test-deploy: .venv/.servers
	$(BIN)/pytest -q -m deploy
test-image: .venv/.servers
	$(BIN)/pytest -q -m image
soak: .venv/.servers
	$(BIN)/pytest -q -s -m soak

# docs/benchmarks.md says what goes in DATA, and which peers each one needs.
bench-quality: .venv/.test
	$(BIN)/python -m benchmarks.quality --data $(DATA)
bench-training: .venv/.test
	status=0; $(BIN)/python -m benchmarks.mars $(if $(DATA),--data $(DATA)) || status=1; \
	$(BIN)/python -m benchmarks.nlfa || status=1; exit $$status
bench-serving: .venv/.servers
	$(BIN)/python -m benchmarks.serving --data $(DATA)
bench-faults: .venv/.test
	$(BIN)/python -m benchmarks.known_faults $(if $(DATA),--data $(DATA))
bench-reading: .venv/.test
	$(BIN)/python -m benchmarks.reading
bench-speed: .venv/.test
	$(BIN)/python -m benchmarks.speed
bench-commands: .venv/.test
	$(BIN)/python -m benchmarks.commands $(OTHER)
bench-growth: .venv/.test
	$(BIN)/python -m benchmarks.growth

# The committed bundle. Its lags are short, so that a first try soon gets `good` answers.
reactor: .venv/.run
	$(BIN)/python -c "from covary_training.reactor import simulate; simulate(4000).to_csv('.venv/reactor.csv')"
	printf '[model]\nmax_lag = 10\n' > .venv/reactor.toml
	$(BIN)/covary train .venv/reactor.csv --config .venv/reactor.toml --target concentration -o models/reactor

# Pin what is installed now.
constraints: .venv/.servers .venv/.lint
	$(BIN)/pip freeze --exclude-editable --exclude torch > constraints.txt

$(BIN)/python:
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'covary needs Python 3.11 or later')"
	$(PYTHON) -m venv .venv

# .venv/.EXTRA records that the package is installed with that extra.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".$(if $(filter run,$*),,[$*])"
	touch $@
