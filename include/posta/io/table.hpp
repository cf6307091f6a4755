#include "posta/csv/table.hpp"  // This path is from release 1.0.
