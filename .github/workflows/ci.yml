name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # It has nvcc, cuBLAS, cuDNN and NCCL. The tests need no GPU.
    container: nvidia/cuda:13.0.1-cudnn-devel-ubuntu24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Offer clang-tidy 22, which Debian 12 has and Ubuntu 24.04 lacks
        run: |
          apt-get update -qq && apt-get install -y -qq ca-certificates curl
          curl -fsSL https://apt.llvm.org/llvm-snapshot.gpg.key -o /etc/apt/trusted.gpg.d/llvm.asc
          echo "deb https://apt.llvm.org/noble/ llvm-toolchain-noble-22 main" >/etc/apt/sources.list.d/llvm.list
      - run: .ci/run
