#include "posta/csv/table_footer.hpp"  // This path is from release 1.0.
