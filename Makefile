PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && { echo $$p; break; }; done)
BIN := .venv/bin
# Stubs do not load on an older protobuf or grpcio than their generator's, so this version sets the client's lower bounds.
STUB_GENERATOR := grpcio-tools==1.69.0
GENERATOR := build/$(subst ==,-,$(STUB_GENERATOR))
# The environment of the agent frameworks that the adapters are for. tests/adapters/requirements.in says why it is apart.
FRAMEWORKS := build/frameworks
# Each job has servers and a platform of its own. Give each a core.
JOBS ?= 2
# Nothing is compiled at install, so without this each Python process would compile all that it imports.
export PYTHONDONTWRITEBYTECODE =
SHELL := bash
.SHELLFLAGS := -o pipefail -c
.DEFAULT_GOAL := help
.PHONY: help install demo test slow-test acp-test latest-test model-test screenshots check format stubs references baseline dump pins wheel image deploy-test chaos bench review-eval clean

help: ## List these targets
	@grep -E '^[a-z-]+:.*## ' Makefile | sed -e 's/:.*## /\t/' | expand -t 13

install: .venv/installed-dev $(FRAMEWORKS)/installed ## Install Wakeline and its development tools into .venv

demo: .venv/installed ## Review a sample pull request, end to end
	@$(BIN)/wakeline demo

PYTEST = $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder
test: .venv/installed-dev $(FRAMEWORKS)/installed ## Run the tests, but for the slow ones. ARGS goes to pytest
	$(PYTEST) -m "not slow" $(ARGS)

slow-test: .venv/installed-dev ## Run the tests that start platforms of their own or walk a matrix of faults
	$(PYTEST) -m slow $(ARGS)

chaos: .venv/installed-dev ## Run two replicas of each service under faults, and count what broke. Takes SEED, FAULTS, KINDS and OFF
	@$(BIN)/python -m tests.chaos $(SEED:%=--seed %) $(FAULTS:%=--faults %) --kinds '$(KINDS)' --off $(OFF)

bench: .venv/installed-dev $(FRAMEWORKS)/installed ## Measure Wakeline beside its peers, into build/bench.json. ONLY picks rows
	@$(BIN)/python -m tests.bench $(ONLY)

CASES ?= $(wildcard ../shared/reviews/real-bugs.json)
review-eval: .venv/installed ## Review commits with known faults, and count what is found. Takes CASES, MODEL and REPOSITORIES
	@test -n "$(CASES)" || { echo "Name a cases file with CASES=. docs/review-eval.md gives its format."; exit 2; }
	@$(BIN)/python -m tools.review_eval "$(CASES)" $(MODEL:%=--model %) \
		$(if $(REPOSITORIES),--repositories "$(REPOSITORIES)") $(ARGS)

screenshots: .venv/installed-dev ## Retake the pictures of the console in docs/. ARGS="--all FOLDER" takes every page
	$(BIN)/python -m tests.console.screenshots $(ARGS)

acp-test: .venv/installed-dev build/opencode/installed ## Have the real opencode review a sandbox pull request
	@# The servers are fetched first, because the test runs in a network that has only loopback.
	$(BIN)/python -m tests.support.fetch_servers
	bwrap --dev-bind / / --unshare-net --die-with-parent $(BIN)/pytest tests/runtime/real_opencode.py $(ARGS)

latest-test: .venv/installed-dev ## Install the wheels without our pins, and test them. ONLY picks from newest oldest unbounded client
	$(BIN)/python -m tests.dependency_versions $(ARGS) $(if $(ONLY),--only $(ONLY))

model-test: .venv/installed-dev ## Review through llama.cpp with real weights, and through the LiteLLM proxy
	@# Everything is fetched first, because the tests run in a network that has only loopback.
	$(BIN)/python -m tests.support.fetch_servers
	$(BIN)/python -m tests.real_models.fetch_programs
	bwrap --dev-bind / / --unshare-net --die-with-parent \
		$(BIN)/pytest tests/real_models/llama_cpp.py tests/real_models/litellm_proxy.py $(ARGS)

check: .venv/installed-dev $(FRAMEWORKS)/installed $(GENERATOR) ## Lint, type-check, and check the architecture, the contracts and what is generated
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --python-executable $(FRAMEWORKS)/bin/python --cache-dir $(FRAMEWORKS)/mypy-cache \
		$(addprefix libs/wakeline/adapters/,adk.py langgraph.py pydantic_ai.py)
	$(BIN)/buf lint protos
	$(BIN)/lint-imports
	@$(call generate,build/stubs)
	@diff <(cd build/stubs && $(LIST_STUBS)) <(cd libs && $(LIST_STUBS)) \
		|| { echo "The stubs do not match the protos. Run 'make stubs'."; exit 1; }
	@$(BIN)/buf breaking protos --against $(BASELINE) \
		|| { echo "The protos would break their clients. If you mean that, run 'make baseline'."; exit 1; }
	@$(call document,build/reference)
	@diff -r -q build/reference docs/reference \
		|| { echo "The reference is out of date. Run 'make references'."; exit 1; }

format: .venv/installed-dev ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

stubs: .venv/installed-dev $(GENERATOR) ## Generate the stubs from the protos
	@$(call generate,build/stubs)
	@find libs/wakeline -name '*_pb2*.py*' -delete
	@cp -R build/stubs/wakeline libs/

references: .venv/installed-dev ## Generate docs/reference from the protos, the settings and the limits
	@$(call document,build/reference)
	@rm -rf docs/reference && cp -R build/reference docs/

baseline: .venv/installed-dev ## Accept the protos as they are, as what later changes must not break
	$(BIN)/buf build protos --exclude-source-info --output $(BASELINE)

dump: .venv/installed-dev ## Store data with this version, in tests/releases, for every later version to open
	@$(BIN)/python -m tests.releases $(VERSION)

pins: ## Pin every dependency at its newest allowed version
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/python -m pip install --quiet --editable '.[dev]'
	{ echo "# The versions that development and CI use. 'make pins' writes this file."; \
		build/pins/bin/python -m pip freeze --exclude-editable; } > constraints.txt
	{ echo "# 'make pins' writes this file from requirements.in."; \
		build/pins/bin/uv pip compile --quiet --no-header --no-annotate --python build/pins/bin/python \
		tests/adapters/requirements.in; } > tests/adapters/requirements.txt

wheel: .venv/installed-dev ## Build the product's wheel and the client's wheel into dist/
	$(BIN)/python -m hatchling build --target wheel
	cd libs/wakeline && "$(CURDIR)/$(BIN)/hatchling" build --target wheel --directory "$(CURDIR)/dist"

IMAGE ?= wakeline:0.1.0
ENGINE ?= docker
image: build/image ## Build the image. Set IMAGE=REGISTRY/wakeline:TAG, and ENGINE=podman or BUILD_ARGS if need be
	$(ENGINE) build --file deploy/image/Dockerfile --tag $(IMAGE) $(BUILD_ARGS) build/image

STAGES ?= image chart rules cluster gateway
deploy-test: export PYTHONDONTWRITEBYTECODE =
deploy-test: build/image ## Install the chart and run it, with no container engine. STAGES picks from image chart rules cluster gateway
	$(BIN)/pytest --timeout 900 $(STAGES:%=tests/deploy/stages/test_%.py) $(ARGS)

.PHONY: build/image
build/image: .venv/installed-dev
	@rm -rf $@
	$(BIN)/python -m hatchling build --target wheel --directory $@
	@cp constraints.txt deploy/image/install.sh $@

clean: ## Remove the virtual environment and what was built
	rm -rf .venv build dist

LIST_STUBS = find wakeline -name '*_pb2*' ! -name '*.pyc' | sort | xargs cksum
PROTOS := $(shell find protos -name '*.proto' | sort)
SERVICE_PROTOS := $(shell grep -l '^service ' $(PROTOS))
PROTOC := PATH="$(CURDIR)/$(BIN):$$PATH" PYTHONPATH=$(GENERATOR) \
	$(BIN)/python -m grpc_tools.protoc --proto_path=protos --proto_path=libs
generate = rm -rf $(1) && mkdir -p $(1) \
	&& $(PROTOC) --python_out=$(1) --mypy_out=quiet:$(1) $(PROTOS) wakeline/_rpc_status.proto \
	&& $(PROTOC) --grpc_python_out=$(1) --mypy_grpc_out=quiet:$(1) $(SERVICE_PROTOS)
BASELINE := protos/baseline.binpb
document = rm -rf $(1) && mkdir -p $(1) \
	&& $(BIN)/buf build protos --as-file-descriptor-set --output build/protos.binpb \
	&& $(BIN)/python -m tools.references build/protos.binpb $(1)

PIP := $(BIN)/python -m pip --disable-pip-version-check
PINNED := --quiet --constraint constraints.txt
# uv is several times quicker than pip, but reads none of pip's settings. It is told pip's index, and pip takes over
# wherever it fails.
PIP_INDEX = $$($(PIP) config list | sed -n "s/^[^=]*\.index-url='\(.*\)'$$/\1/p" | head -n 1)
install_into = $(PIP) install $(PINNED) uv \
	&& index="$${UV_DEFAULT_INDEX:-$(PIP_INDEX)}" \
	&& env $${index:+"UV_DEFAULT_INDEX=$$index"} $(BIN)/uv pip install --python $(1) $(2) \
	|| { echo "Installing with pip instead"; $(PIP) --python $(1) install $(2); }
install = $(call install_into,$(BIN)/python,$(PINNED) --editable $(1))

$(FRAMEWORKS)/installed: tests/adapters/requirements.txt | .venv/installed-dev
	@echo "Installing the agent frameworks into $(@D)"
	@$(BIN)/python -m venv --clear --without-pip $(@D)
	@$(call install_into,$(@D)/bin/python,--quiet --requirement $<)
	@touch $@

# Kept out of .venv, because it declares a need for protobuf 5, although the compiler itself uses no Python package.
$(GENERATOR): | $(BIN)/pip
	$(PIP) install --quiet --no-deps --no-compile --target $@ $(STUB_GENERATOR)

build/opencode/installed:
	npm install --prefix $(@D) --no-package-lock --no-save --no-audit --no-fund opencode-ai@1.19.5
	@touch $@

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Wakeline needs Python 3.11 or newer. Name yours with PYTHON=."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Wakeline and its Python packages into .venv"
	@$(call install,.)
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Wakeline and its development tools into .venv"
	@$(call install,'.[dev]')
	@touch $@ .venv/installed
