#include <posta/tabular/training_table.hpp>

#include "fuzz/fuzz.hpp"

const char* file_name() { return "table.csv"; }

void read(const std::filesystem::path& file) {
  const posta::Table table = posta::read_table(file);
  // This reads each column as numbers, dates or categories.
  posta::Random random;
  posta::detail::TrainingTable(table, {}).sample(0, random);
  table.dataset();
}
