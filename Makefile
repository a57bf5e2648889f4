# Each target sets up its own virtual environment; it needs only Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FSOPT := $(BIN)/fsopt

.PHONY: reproduce reproduce-full compare regression test portability compatibility lint benchmark

# The sources' tables and figures, quick experiments first. Finished jobs are reused.
reproduce: $(VENV)/installed
	$(FSOPT) run configs/nrs_aco.yaml
	$(FSOPT) run configs/adaptive_pso.yaml
	$(FSOPT) run configs/confidence_pso.yaml
	$(FSOPT) run configs/pso_svm.yaml
	$(FSOPT) run configs/ga_svm.yaml
	$(FSOPT) report results/pso_svm results/ga_svm --out results/three_methods
	$(FSOPT) check results/nrs_aco results/pso_svm results/ga_svm

# GA-SVM at its published size, and PSO-SVM under nested cross-validation.
reproduce-full: $(VENV)/installed
	$(FSOPT) run configs/ga_svm_full.yaml
	$(FSOPT) run configs/pso_svm.yaml --set protocol=nested --out results/pso_svm_nested
	$(FSOPT) check results/ga_svm_full

compare: $(VENV)/installed
	$(FSOPT) run configs/compare.yaml

# Recomputes the published tables from nothing. `make regression SET="--set iterations=1"` must fail.
regression: $(VENV)/installed
	rm -rf build/regression
	$(FSOPT) run configs/nrs_aco.yaml --out build/regression/nrs_aco $(SET)
	$(FSOPT) run configs/pso_svm.yaml --out build/regression/pso_svm --set protocol=paper $(SET)
	$(FSOPT) check build/regression/nrs_aco build/regression/pso_svm

test: $(VENV)/installed-test
	$(BIN)/pytest -n auto --dist loadgroup

# Workers started as on macOS and Windows, and kernels that use none of this processor's vector instructions.
portability: $(VENV)/installed
	NUMBA_CPU_NAME=generic $(BIN)/python tests/portability.py

compatibility: $(VENV)/installed-compatibility
	PATH="$(abspath $(BIN)):$$PATH" bash .ci/compatibility

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/installed-benchmark
	$(BIN)/python -m benchmarks $(PARTS)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
