// The back end's own source, for an ordinary compiler.
#include <posta/cuda.hpp>

#include "cuda/emulator/device.hpp"

/// As nvcc does: with the file's statics, and so after those of files that are linked before it.
[[gnu::constructor]] static void register_kernels() { emulator::knows_kernels = true; }
