#!/bin/sh
# Builds the CUDA provider for this machine's GPU, and tests and times it. It needs CMake, nvcc and a
# Python with the packages of requirements/full.txt that it imports, and no network.
# Usage: gpu.sh [STAGE...]     The stages are below, the most telling first. With none it does all,
# for as long as GPU_SECONDS (default 570) last.
set -u
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
build=build/gpu
names="mobilenet_v2 resnet50 minilm bert_base"
end=$(($(date +%s) + ${GPU_SECONDS:-570}))
export LINNET_GPU=1 LINNET_BUILD=$build PYTHONUNBUFFERED=1
[ $# -gt 0 ] || set -- test models bench decoding sanitize cases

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
# The tests beside PyTorch need the Python package, and skip without it.
package=OFF
! "$python" -c "import sysconfig; open(sysconfig.get_path('include') + '/Python.h')" 2>/dev/null ||
    package=ON
cmake -S . -B $build --log-level=WARNING -DLINNET_CUDA_ARCHITECTURES="$architecture" \
    -DLINNET_PYTHON=$package -DPython_EXECUTABLE="$(command -v "$python")" &&
    cmake --build $build --parallel "$(nproc)" >$build/build.log &&
    $build/linnet devices || exit 1

failed=
unfinished=
check() {
    label=$1
    shift
    echo "== $label"
    left=$((end - $(date +%s)))
    status=124
    [ $left -le 0 ] || { timeout $left "$@"; status=$?; }
    case $status in
    0) ;;
    124) unfinished="$unfinished '$label'" ;;
    *) failed="$failed '$label'" ;;
    esac
}

pytest="$python -m pytest -p no:cacheprovider --tb=short"
sanitizer="compute-sanitizer --error-exitcode 1 --report-api-errors no --print-limit 5"
for stage in "$@"; do
    [ "$stage" = test ] || wait
    # shellcheck disable=SC2086
    case $stage in
    test) check tests $pytest --maxfail=15 tests/cuda --ignore-glob='*/test_full*' ;;
    models) check models $pytest -s tests/cuda/test_full.py -k benchmark_model ;;
    bench) check benchmark "$python" -m bench.cuda --build $build ;;
    decoding) check decoding "$python" -m bench.cuda_decoding ;;
    sanitize)
        for name in resnet50 minilm; do
            case $name in *net*) sizes= ;; *) sizes="--dim sequence=77" ;; esac
            check "memcheck $name" $sanitizer $build/linnet bench --runs 3 --dim batch=2 $sizes \
                --device cuda --option cuda.fp16=1 ".cache/models/$name-torchscript/model.onnx"
        done
        for tool in memcheck racecheck; do
            check "$tool of our kernels" $sanitizer --tool $tool --kernel-name kns=linnet_ $pytest \
                tests/cuda/test_gemm.py tests/cuda/test_generation.py tests/cuda/test_operators.py
        done
        ;;
    cases) check "ONNX's cases" $pytest -s tests/cuda/test_full.py -k every_case ;;
    *) check "$stage, which is not a stage" false ;;
    esac
done
[ -z "$unfinished" ] || echo "Out of time for:$unfinished"
[ -z "$failed" ] || echo "Failed:$failed"
[ -z "$failed$unfinished" ] && echo "All passed"
