PYTHON ?= python3
BIN = .venv/bin
PIP = $(BIN)/python -m pip
INSTALL = $(PIP) install --quiet --constraint constraints.txt --editable

# The tests start hundreds of commands, and each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: live docs kills sequences demo test test-airflow check pins

demo: .venv/demo.stamp
	$(BIN)/strandline demo

test: .venv/test.stamp
	$(BIN)/pytest --numprocesses auto --dist loadfile --no-loadscope-reorder

# Airflow pins many libraries, so it gets an environment of its own.
AIRFLOW_ENV ?= .venv/airflow
test-airflow: .venv/test.stamp | $(AIRFLOW_ENV)/bin/airflow
	STRANDLINE_TEST_AIRFLOW=$(abspath $(AIRFLOW_ENV)) $(BIN)/pytest tests/remote/test_airflow.py

$(AIRFLOW_ENV)/bin/airflow:
	$(PYTHON) -m venv $(AIRFLOW_ENV)
	$(AIRFLOW_ENV)/bin/python -m pip install --quiet 'apache-airflow>=3,<4' --editable '.[s3]'

check: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/test.stamp
	$(BIN)/python -m tools.reference

kills: .venv/test.stamp
	STRANDLINE_KILLS=100 $(BIN)/pytest --numprocesses 2 tests/system/test_faults.py -k kill -rP

sequences: .venv/test.stamp
	STRANDLINE_STEPS=5000 $(BIN)/pytest --numprocesses 2 tests/system/ordinary_days

# Contacts the public services, so neither `test` nor CI runs it.
live: .venv/test.stamp
	$(BIN)/python -m tools.live $(PROJECTS)

# Add UPGRADE=--upgrade to move to newer versions.
pins: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 $(UPGRADE) \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(PIP) install --quiet --constraint constraints.txt uv

.venv/demo.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[serve]'
	touch $@

.venv/test.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[all,dev]'
	touch $@ .venv/demo.stamp
