PREFERRED := python$(shell cat .python-version)
PYTHON ?= $(shell $(PREFERRED) -c '' 2>/dev/null && echo $(PREFERRED) || echo python3)
BIN := .venv/bin
SETUP := $(PYTHON) packaging/set_up.py

.PHONY: run test check bench screenshots bundle

run:
	@$(SETUP) --window
	$(BIN)/evidencelab $(if $(FILE),"$(FILE)")

test:
	@$(SETUP) --extra dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

check:
	@$(SETUP) --extra dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench:
	@$(SETUP) --extra bench --window --peers
	$(BIN)/python -m benchmarks $(ONLY)

screenshots:
	@$(SETUP) --extra dev --window
	$(BIN)/python packaging/make_screenshots.py

bundle:
	@$(SETUP) --extra bundle --window
	$(BIN)/pyinstaller --noconfirm packaging/evidencelab.spec
