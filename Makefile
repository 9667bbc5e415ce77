# A thin front for CMake. Everything lands in build/, .venv/ and .cache/.

PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
BENCH_FLAGS ?=
FUZZ_FLAGS ?= -max_total_time=1200
VENV := .venv/bin
C_FILES = $(shell find bench cli examples include js ort providers python src tests tools \
	-name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
MAKEFLAGS += --no-print-directory

# $(call cmake_build,FOLDER,FLAGS,TARGETS)
cmake_build = cmake -S . -B $(1) --log-level=WARNING $(2) $(CMAKE_FLAGS) && \
	cmake --build $(1) --parallel $(JOBS) $(if $(3),--target $(3))

.NOTPARALLEL:
.PHONY: build demo test test-full test-gpu test-tools test-builds test-cross dist npm web fuzzers fuzz bench lint format clean

build:
	@tools/install.sh build
	@$(call cmake_build,build)

demo: build
	@tools/install.sh demo || true
	@tools/demo.sh

.venv/%.installed: requirements/%.txt requirements/test.txt
	@PYTHON=$(PYTHON) tools/install.sh test
	test -x $(VENV)/python || $(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet --requirement $<
	@touch $@

# The last release of onnx whose wheel holds its test cases as files.
.cache/onnx-1.21: | .venv/test.installed
	$(VENV)/pip install --quiet --no-deps --no-compile --target $@ onnx==1.21.0

# The NPU's test driver computes with it.
.cache/openvino: | .venv/test.installed
	$(VENV)/pip install --quiet --no-deps --no-compile --target $@ $$(grep openvino requirements/full.txt)

test-tools: .venv/test.installed .cache/onnx-1.21 .cache/openvino
	@tools/install.sh build
	@PYTHON=$(PYTHON) tools/install.sh test

# The sanitized builds borrow the device code and the stand-in driver, which are slow to compile.
BORROW := -DLINNET_CUDA_PREBUILT=$(CURDIR)/build
WITH_PYTHON := -DLINNET_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/python
FOR_ARM := -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake -DCMAKE_BUILD_TYPE=Quick -DLINNET_CUDA=OFF
FOR_FUZZING := -DCMAKE_C_COMPILER=clang-14 -DLINNET_CUDA=OFF \
	-DLINNET_SANITIZE=address,undefined,fuzzer-no-link

test-builds: test-tools
	@$(VENV)/python -m tests.models build/models
	@$(call cmake_build,build,-DLINNET_TESTS=ON $(WITH_PYTHON))
	@$(call cmake_build,build/asan,-DLINNET_TESTS=ON -DLINNET_SANITIZE=address$(,)undefined $(BORROW))
	@$(call cmake_build,build/tsan,-DLINNET_TESTS=ON -DLINNET_SANITIZE=thread $(BORROW))
	@$(call cmake_build,build/arm,$(FOR_ARM),linnet_command)

fuzzers: test-tools
	@$(call cmake_build,build/fuzz,$(FOR_FUZZING),fuzzers)

fuzz: fuzzers
	@test -d build/seeds/model || { echo "make test records the models to start from" >&2; exit 1; }
	$(VENV)/python -m tests.fuzz $(FUZZ_FLAGS)

, := ,
ASAN_PRELOAD = $(shell $(CC) -print-file-name=libasan.so) $(shell $(CC) -print-file-name=libstdc++.so)
# Python leaks by design; the unit tests and the command are checked for leaks.
PYTEST := $(VENV)/python -m pytest -n $(JOBS)
ASAN_PYTEST = LINNET_BUILD=build/asan LD_PRELOAD="$(ASAN_PRELOAD)" ASAN_OPTIONS=detect_leaks=0 \
	$(PYTEST) --capture=sys -m "not release_only"
ASAN_ONE_IN = 10
CTEST := ctest --output-on-failure --parallel $(JOBS) $(CTEST_FLAGS)

test: test-builds fuzzers
	cd build && $(CTEST)
	cd build/asan && $(CTEST)
	@# Older TSan runtimes cannot start under the address randomisation of newer kernels.
	cd build/tsan && $$(setarch -R true 2>/dev/null && echo setarch -R) $(CTEST)
	$(PYTEST) -p tests.fuzz.record tests/python tests/ort tests/package
	$(VENV)/python -m tests.fuzz --brief
	$(ASAN_PYTEST) -p tests.share --one-in $(ASAN_ONE_IN) tests/python tests/ort
	@# These load a stand-in for NVIDIA's driver, so they have processes of their own.
	$(PYTEST) --capture=sys tests/cuda
	$(ASAN_PYTEST) tests/cuda

# Without micromamba, the tests that need these skip.
CONDA = micromamba create --yes --quiet --prefix $(CURDIR)/$@ --override-channels --channel conda-forge
FROM_CONDA := $(if $(shell command -v micromamba),.cache/windows .cache/cuda-12 .cache/cuda-stubs .cache/lavapipe \
	$(addprefix .cache/python-,3.10 newest free-threaded))

# Without it, Emscripten and tsc are looked for on the path.
FOR_TYPES := $(if $(shell command -v micromamba),.cache/typescript)
FOR_WEB := $(FOR_TYPES) $(if $(FOR_TYPES),.cache/emscripten)

.cache/emscripten:
	$(CONDA) emscripten=4.0.9

.cache/typescript:
	$(CONDA) typescript=5.9

# Windows' Python, since only OpenVINO's wheel for Windows has Intel's NPU compiler.
.cache/windows: | .venv/test.installed
	$(CONDA) --platform win-64 python=3.12
	$(VENV)/pip install --quiet --no-deps --no-compile --platform win_amd64 --python-version 3.12 \
		--target $@/Lib/site-packages 'numpy<2' $$(grep openvino requirements/full.txt)

.cache/python-3.10:
	$(CONDA) python=3.10

.cache/python-newest:
	$(CONDA) python python-gil

.cache/python-free-threaded:
	$(CONDA) python-freethreading

.cache/lavapipe: | .cache/webgpu
	$(CONDA) mesa-lavapipe

.cache/webgpu: | .venv/test.installed
	$(VENV)/pip install --quiet --no-deps --target $@ onnxruntime-ep-webgpu==0.5.0

.cache/cuda-stubs:
	$(CONDA) --no-deps cuda-driver-dev_linux-64=13.1 cuda-nvml-dev=13.1

.cache/cuda-12:
	$(CONDA) --no-deps $(addsuffix =12.4,cuda-nvcc-tools cuda-nvcc-impl cuda-nvvm-tools \
		cuda-nvvm-impl cuda-crt-tools libcublas-dev \
		$(addsuffix _linux-64,cuda-nvcc-dev cuda-crt-dev cuda-cudart-dev cuda-cccl))

test-full: ASAN_ONE_IN = 1
test-full: test .venv/full.installed $(FROM_CONDA) $(FOR_WEB)
	@tools/install.sh full
	@tools/install.sh browser
	@cmake --build build --target probe
	LINNET_GRAPHS=21000 $(PYTEST) tests/python/test_tuned_against_plain.py -k networks
	$(VENV)/python -m pytest tests/full tests/web
	LINNET_FULL=1 $(VENV)/python -m pytest --capture=sys tests/cuda/test_full*.py

# The ports are only compiled here. test-full runs them.
test-cross: .venv/test.installed
	$(VENV)/python -m tools.dist --check

dist: build .venv/dist.installed $(FOR_WEB)
	$(VENV)/python -m tools.dist $(PLATFORMS)

npm: $(FOR_WEB)
	$(PYTHON) -m tools.web pack

web: $(FOR_WEB)
	@tools/install.sh build
	$(PYTHON) -m tools.web serve

test-gpu:
	PYTHON=$(PYTHON) tools/gpu.sh

# Built for this machine, since the published builds lack its kernels. That takes minutes.
.cache/llama-cpp: | .venv/test.installed
	CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_TOOLS=OFF" \
		$(VENV)/pip install --quiet --no-deps --no-binary llama-cpp-python --target $@ \
		llama-cpp-python==0.3.38 gguf==0.19.0 diskcache==5.6.3

bench: .venv/full.installed $(if $(findstring --quick,$(BENCH_FLAGS)),,.cache/llama-cpp $(FOR_WEB))
	@tools/install.sh build
	@$(if $(findstring --quick,$(BENCH_FLAGS)),true,tools/install.sh browser)
	@$(call cmake_build,build,$(WITH_PYTHON),all probe)
	$(VENV)/python -m bench $(BENCH_FLAGS)

lint: test-tools $(FOR_TYPES)
	@tools/install.sh lint
	@cmake -S . -B build --log-level=WARNING -DLINNET_TESTS=ON $(CMAKE_FLAGS)
	@clang-format-14 --dry-run --Werror $(C_FILES)
	@# The files that this machine builds, each once, and the programs for ONNX Runtime's headers.
	$(VENV)/python -m tools.tidy build $(JOBS)
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/python -m tools.web check & $(VENV)/mypy && wait $$!

format: .venv/test.installed
	@tools/install.sh lint
	@clang-format-14 -i $(C_FILES)
	$(VENV)/ruff format .

clean:
	rm -rf build
