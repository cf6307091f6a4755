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
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
