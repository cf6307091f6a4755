#include "posta/csv/delimited.hpp"  // This path is from release 1.0.
