#include "posta/csv/table_layout.hpp"  // This path is from release 1.0.
