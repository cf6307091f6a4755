#include "posta/csv/date.hpp"  // This path is from release 1.0.
