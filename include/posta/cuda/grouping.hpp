#include "posta/cuda/groupings.hpp"  // This path is from release 1.0.
