#!/bin/sh
# Ranks sentences with MiniLM, or reads digits if the model cannot be downloaded.
set -eu
cd "$(dirname "$0")/.."

model=Xenova/all-MiniLM-L6-v2
hub=${HF_ENDPOINT:-https://huggingface.co}
folder=${LINNET_DOWNLOADS:-.cache/downloads}/all-MiniLM-L6-v2

# A file gets its name only once it is whole.
download() {
    target=$folder/$(basename "$1")
    [ -s "$target" ] && return 0
    echo "Downloading $1 of $model from Hugging Face"
    mkdir -p "$folder"
    if curl --fail --location --progress-bar --connect-timeout 10 --speed-time 300 \
        --output "$target.partial" "$hub/$model/resolve/main/$1"; then
        mv "$target.partial" "$target"
    else
        rm -f "$target.partial"
        return 1
    fi
}

if download vocab.txt && download onnx/model.onnx; then
    build/examples/rank "$folder/model.onnx" "$folder/vocab.txt" && exit 0
    echo "If the download is damaged, remove $folder and try again." >&2
    exit 1
fi
echo "There is no network, or Hugging Face cannot be reached. Running the digit classifier instead."
exec build/examples/digits examples/digits.onnx
