#include "posta/csv/cell.hpp"  // This path is from release 1.0.
