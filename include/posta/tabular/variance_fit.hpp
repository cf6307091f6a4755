#include "posta/uncertainty/variance_fit.hpp"  // This path is from release 1.0.
