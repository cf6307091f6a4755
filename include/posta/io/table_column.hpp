#include "posta/csv/table_column.hpp"  // This path is from release 1.0.
