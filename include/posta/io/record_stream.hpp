#include "posta/csv/record_stream.hpp"  // This path is from release 1.0.
