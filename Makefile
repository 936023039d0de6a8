PYTHON ?= python3
BIN := .venv/bin

.PHONY: install serve test lint models bench pins clean

install: .venv/installed ## Set up .venv from pinned versions

serve: install ## Serve ./models, or the bundled models; pass options as ARGS="--port 9000"
	$(BIN)/wxb serve $(ARGS)

test: .venv/installed-dev ## Run every test, tests/curl/ included
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev ## Check style, types and the directions of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

DATA ?= cifar10
BUNDLE = $(BIN)/wxb train "$(DATA)" --force --out models/wxb_models/cifar10
models: install ## Rebuild the bundled models from DATA
	$(BUNDLE)-softmax.npz
	$(BUNDLE)-svm.npz --loss svm
	$(BUNDLE)-patches.npz --features patches --filters 512 --mirror

bench: .venv/installed-dev ## Measure wxb beside its peers; see docs/benchmarks.md
	$(BIN)/python -m bench $(ARGS)

PIN = uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate
pins: ## Renew the pinned versions (needs uv)
	$(PIN) --upgrade -o requirements.txt
	$(PIN) --upgrade --extra dev -c requirements.txt -o requirements-dev.txt

clean:
	rm -rf .venv .cache dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"wxb needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@
