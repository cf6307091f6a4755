#include "posta/cuda/patches.hpp"  // This path is from release 1.0.
