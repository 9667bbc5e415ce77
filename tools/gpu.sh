#!/bin/sh
# Builds the CUDA provider for this machine's GPU, and tests and times it. It needs CMake, nvcc and a
# Python with the packages of requirements/full.txt that it imports, and no network.
# Usage: gpu.sh [test] [models] [bench] [sanitize]     With none, it does all four.
set -u
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
build=build/gpu
names="mobilenet_v2 resnet50 minilm bert_base"
export LINNET_GPU=1 LINNET_BUILD=$build PYTHONUNBUFFERED=1
[ $# -gt 0 ] || set -- test models bench sanitize

architecture=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -n 1 | tr -d '. ')
if [ -z "$architecture" ]; then
    echo "nvidia-smi shows no GPU" >&2
    exit 1
fi

mkdir -p $build
if [ "$*" != test ]; then
    for name in $names; do
        "$python" -m bench.models "$name" >"$build/export-$name.log" 2>&1 &
    done
fi
cmake -S . -B $build --log-level=WARNING -DLINNET_CUDA_ARCHITECTURES="$architecture" &&
    cmake --build $build --parallel "$(nproc)" --target linnet_command linnet_cuda >$build/build.log &&
    $build/linnet devices || exit 1

failed=
check() {
    label=$1
    shift
    echo "== $label"
    "$@" || failed="$failed '$label'"
}

sanitize() {
    timeout 150 compute-sanitizer --error-exitcode 1 --report-api-errors no --print-limit 5 "$@"
}

pytest="-m pytest -p no:cacheprovider --tb=short"
for stage in "$@"; do
    [ "$stage" = test ] || wait
    # shellcheck disable=SC2086
    case $stage in
    test) check tests "$python" $pytest --maxfail=15 tests/cuda --ignore=tests/cuda/test_full.py ;;
    models) check models "$python" $pytest -s tests/cuda/test_full.py ;;
    bench) check benchmark "$python" -m bench.cuda --build $build ;;
    sanitize)
        for name in $names; do
            case $name in *net*) sizes= ;; *) sizes="--dim sequence=77" ;; esac
            check "memcheck $name" sanitize $build/linnet bench --runs 3 --dim batch=2 $sizes \
                --device cuda --option cuda.fp16=1 ".cache/models/$name-torchscript/model.onnx"
        done
        for tool in memcheck racecheck; do
            check "$tool of our kernels" sanitize --tool $tool --kernel-name kns=linnet_ \
                "$python" $pytest tests/cuda/test_operators.py
        done
        ;;
    *) check "$stage, which is not a stage" false ;;
    esac
done
echo "${failed:+Failed:}${failed:-All passed}"
[ -z "$failed" ]
