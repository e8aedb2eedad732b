PYTHON ?= python3
BIN := .venv/bin
SERVERS := .venv/servers
FUZZ_SECONDS ?= 600
BASE ?= HEAD
# The folder of a public data set, for `make bench`: see bench/banking77.py.
BANKING77 ?=
WINDOWS_TESTS ?= $(addprefix tests/,conformance records batch evals tuning deferred stored api windows)

.PHONY: demo test lint docs bench bench-against fuzz live live-editor live-litellm live-mcp live-temporal live-windows

demo: .venv/installed-local
	$(BIN)/promptforge run examples/extract.md -m local:tiny --input examples/data/messages.txt

# The tests start the program hundreds of times, which is slow where Python is told not to write bytecode.
test: lint
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python tests/docs/command_reference.py > docs/commands.md

bench: .venv/installed-dev .venv-bench/installed
	$(BIN)/python bench/jobs.py --peers .venv-bench
	$(BIN)/python bench/rough.py --peers .venv-bench
	$(BIN)/python bench/simulation.py
	$(BIN)/python bench/deferring.py
	$(BIN)/python bench/compare.py .venv-bench docs/images/speed.svg
	$(BIN)/python bench/evals.py --peers .venv-bench
	$(BIN)/python bench/scale.py
	$(BIN)/python bench/viewer.py
	$(BIN)/python bench/comparing.py
	$(BIN)/python bench/children.py
	$(BIN)/python bench/editor.py
	$(BIN)/python bench/search.py
	$(BIN)/python bench/meaning.py $(BANKING77)
	$(BIN)/python bench/service.py
	$(BIN)/python bench/shared_records.py --peers .venv-bench

bench-against: .venv/installed-dev
	$(BIN)/python bench/against.py $(BASE)

fuzz: .venv/installed-dev
	$(BIN)/python -m pip install -q atheris
	for target in prompts placeholders pipes streams; do \
	  PYTHONPATH=tests $(BIN)/python tests/fuzz/run.py $$target $(FUZZ_SECONDS) || exit; \
	done

live: .venv/installed-dev $(SERVERS)/llama.cpp $(SERVERS)/ollama $(SERVERS)/jaeger live-mcp live-litellm
	LIVE_JAEGER=$(SERVERS)/jaeger/bin/jaeger-all-in-one $(BIN)/pytest -q tests/live/test_collector.py
	LIVE_TOOL_CALL=1 LIVE_SERVERS_PATH=$(SERVERS)/llama.cpp/bin:$(SERVERS)/ollama/bin \
	  $(BIN)/pytest -q tests/live/test_real_servers.py tests/live/test_real_tool_call.py

live-editor: .venv/installed-dev $(SERVERS)/nvim
	PROMPTFORGE_NVIM=$(SERVERS)/nvim/bin/nvim $(BIN)/pytest -q tests/live/test_neovim.py

live-mcp: .venv/installed-dev $(SERVERS)/node/bin/conformance
	PATH="$(CURDIR)/$(SERVERS)/node/bin:$$PATH" LIVE_MCP_CONFORMANCE=$(SERVERS)/node/bin/conformance \
	  $(BIN)/pytest -q tests/live/test_mcp_conformance.py

live-litellm: .venv/installed-dev $(SERVERS)/litellm
	LIVE_LITELLM=$(CURDIR)/$(SERVERS)/litellm/bin/litellm $(BIN)/pytest -q tests/live/test_litellm.py

live-temporal: .venv/installed-dev $(SERVERS)/temporalio-cli
	PROMPTFORGE_TEMPORAL=$(SERVERS)/temporalio-cli/bin/temporal $(BIN)/pytest -q tests/live/test_temporal.py

# UTF-8 mode is for the tests' own files. The programs that they start get the system's code page, as a user's do.
live-windows: $(SERVERS)/windows/python $(SERVERS)/uv
	$(SERVERS)/uv/bin/uv pip install -q --python $(SERVERS)/uv/bin/python --python-platform windows --compile-bytecode \
	  --target $(SERVERS)/windows/cpython/Lib/site-packages --reinstall-package promptforge-py ".[dev]"
	PYTHONUTF8=1 $(SERVERS)/windows/python -m pytest -q -n auto $(WINDOWS_TESTS)

$(SERVERS)/windows/python: tests/windows/setup | $(BIN)/python
	$< $(@D)

# pip would choose the dependencies for this system. The Python is of the same version, so that its bytecode fits.
$(SERVERS)/uv: | $(BIN)/python
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge uv python=3.11

# One environment each: Ollama crashes when it finds llama.cpp's libraries beside its own.
$(SERVERS)/llama.cpp $(SERVERS)/ollama: | $(BIN)/python
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge "$(@F)=*=cpu*"

$(SERVERS)/nvim $(SERVERS)/temporalio-cli $(SERVERS)/jaeger: | $(BIN)/python
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge $(@F)

$(SERVERS)/node/bin/conformance: | $(BIN)/python
	micromamba create -q -y -p $(CURDIR)/$(SERVERS)/node -c conda-forge nodejs=22
	PATH="$(CURDIR)/$(@D):$$PATH" npm install -g --prefix $(SERVERS)/node @modelcontextprotocol/conformance@0.1.16

$(SERVERS)/litellm: | $(BIN)/python
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install -q "litellm[proxy]"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

.venv-bench/installed: bench/peers/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -r $<
	touch $@
