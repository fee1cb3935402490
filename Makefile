PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test bench

run: $(VENV)/.product
	$(BIN)/gradcheck

test: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2
	TEST_DEVICE=simulated $(BIN)/pytest -q -n 2 -m cuda

# make bench DATA=folder adds the rows that need IMDB and GloVe.
bench: $(VENV)/.tools
	$(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA))

$(VENV)/.product: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.tools: $(VENV)/.product requirements-dev.txt
	$(BIN)/python -m pip install -q -c constraints.txt -r requirements-dev.txt
	touch $@
