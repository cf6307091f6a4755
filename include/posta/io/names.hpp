#include "posta/csv/names.hpp"  // This path is from release 1.0.
