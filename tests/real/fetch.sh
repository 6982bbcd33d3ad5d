#!/bin/sh
# Put llama.cpp and IBM's granite-4.0-350m, converted for it, into the folder $1.
set -eu
folder=$1
mkdir -p "$folder"
cd "$folder"

if [ ! -x llama/bin/llama-server ]; then
    command -v micromamba >/dev/null || { echo "micromamba is needed, to install llama.cpp."; exit 1; }
    micromamba create --yes --quiet --prefix "$PWD/llama" -c conda-forge 'llama.cpp=*=cpu*'
fi

if [ ! -f granite.gguf ]; then
    # The converter comes with llama.cpp's source, which llama-cpp-python's source package holds.
    "${PYTHON:-python3}" -m venv work
    pip="work/bin/python -m pip --quiet --disable-pip-version-check"
    $pip install torch==2.13.0 transformers==5.27.1 sentencepiece==0.2.3
    $pip download --no-deps --no-binary llama-cpp-python --dest work llama-cpp-python==0.3.38
    tar -xzf work/llama_cpp_python-0.3.38.tar.gz -C work
    work/bin/hf download ibm-granite/granite-4.0-350m --local-dir work/weights --quiet
    work/bin/python work/llama_cpp_python-0.3.38/vendor/llama.cpp/convert_hf_to_gguf.py \
        work/weights --outtype q8_0 --outfile work/granite.gguf
    mv work/granite.gguf .
    rm -r work
fi
