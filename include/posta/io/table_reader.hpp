#include "posta/csv/table_reader.hpp"  // This path is from release 1.0.
