#include "posta/csv/csv.hpp"  // This path is from release 1.0.
