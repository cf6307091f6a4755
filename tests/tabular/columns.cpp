// How a table's columns become a network's inputs.

#include <functional>
#include <sstream>

#include "posta/tabular/new_rows.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

namespace {

using posta::Index, posta::TableFitOptions, posta::detail::TrainingTable;
using Cells = std::vector<std::string>;
using Numbers = std::vector<double>;

posta::Table table_of(const std::string& bytes, const posta::TableOptions& options = {}) {
  const test::Scratch scratch;
  return posta::read_table(scratch.write("data.csv", bytes), options);
}

/// Twelve rows of the column `name`, which repeats `cells`, beside a plain input x and the target y.
std::string with_column(const std::string& name, const Cells& cells) {
  std::string bytes = name + ",x,y\n";
  for (std::size_t row = 0; row < std::max<std::size_t>(cells.size(), 12); ++row)
    bytes += posta::detail::text(cells[row % cells.size()], ',', row % 5, ".5,", row, '\n');
  return bytes;
}

Cells numbered(const std::string& prefix, int count) {
  Cells cells(count);
  for (int i = 0; std::string & cell : cells) cell = prefix + std::to_string(++i);
  return cells;
}

struct Reading {
  std::string account;
  /// Of the first three rows, without x.
  Numbers inputs;

  bool says(const std::string& words) const { return account.find(words) != std::string::npos; }
};

Reading read(const std::string& bytes, TableFitOptions options = {}, const posta::TableOptions& form = {}) {
  std::ostringstream log;
  options.log = &log;
  const TrainingTable data(table_of(bytes, form), options);
  Numbers inputs;
  for (posta::Random random; const Index row : {0, 1, 2}) {
    const Numbers own = test::to_vector(data.sample(row, random).input);
    inputs.insert(inputs.end(), own.begin(), own.end() - 1);
  }
  return {log.str(), inputs};
}

bool refused(const std::string& bytes, std::initializer_list<std::string> words,
             const TableFitOptions& options = {}) {
  return test::throws<posta::FileError>([&] { read(bytes, options); }, words);
}

}  // namespace

TEST_CASE("text becomes categories, in any case, with a gap as one more") {
  const Reading reading = read(with_column("town", {"Salem", "NA", "lynn", "SALEM"}));
  CHECK(reading.inputs == Numbers{0, 0, 1, 1, 0, 0, 0, 1, 0});
  CHECK(reading.says("town  2 categories (lynn, salem); 3 missing"));
  CHECK(read(with_column("rooms", {"1", "2", "3+"})).says("3 categories"));
}

TEST_CASE("a missing number is the median, and is flagged") {
  for (const char* gap : {"", "NA", "n/a", "NaN", "null", "?", "-", "#N/A", "#DIV/0!"}) {
    CAPTURE(gap);
    CHECK(read(with_column("age", {"10", gap, "70", "20"})).inputs == Numbers{10, 0, 20, 1, 70, 0});
  }
}

TEST_CASE("dates become days, in the order that the column shows") {
  CHECK(read(with_column("sold", {"1970-01-02", "1970-02-01"})).inputs == Numbers{1, 31, 1});
  CHECK(read(with_column("sold", {"01/02/1970", "13/01/1970"})).inputs == Numbers{31, 12, 31});
  CHECK(read(with_column("sold", {"01/02/1970", "01/13/1970"})).inputs == Numbers{1, 12, 1});

  const std::string doubtful = with_column("sold", {"01/01/1970", "01/02/1970"});
  CHECK(refused(doubtful,
                {"data.csv: line 3, column 'sold': '01/02/1970' could have the day or the month first"}));
  CHECK(read(doubtful, {}, {.day_first = true}).inputs == Numbers{0, 31, 0});
  CHECK(refused(with_column("sold", {"13/01/1970", "01/14/1970"}),
                {"line 3", "not a date with the day first"}));
}

TEST_CASE("row labels, empty columns and constants are no inputs") {
  for (const std::string& bytes :
       {with_column("Id", numbered("", 12)), with_column("houseID", numbered("70", 12)),
        with_column("", numbered("", 12)), with_column("name", numbered("house ", 12)),
        with_column("note", {""}), with_column("year", {"2020"})}) {
    CAPTURE(bytes);
    CHECK(read(bytes).inputs.empty());
  }
  CHECK(read(with_column("acid", numbered("", 12))).inputs == Numbers{1, 2, 3});
}

TEST_CASE("options overrule how a column is read") {
  const std::string regions = with_column("region", {"10", "20", "10.0"});
  CHECK(read(regions).inputs == Numbers{10, 20, 10});
  CHECK(read(regions, {.categorical = "Region"}).inputs == Numbers{1, 0, 0, 1, 1, 0});
  CHECK(read(regions, {.ignore = "region"}).inputs.empty());
  CHECK(read(with_column("id", numbered("", 12)), {.numeric = "id"}).inputs == Numbers{1, 2, 3});
  CHECK(refused(regions, {"'y' is named twice"}, {.ignore = "y"}));
}

TEST_CASE("a typing error among numbers does not turn them into categories") {
  Cells cells = numbered("", 12);
  cells[4] = "5O";
  CHECK(refused(with_column("area", cells),
                {"line 6, column 'area': '5O' is not a finite number", "categorical"}));
}

TEST_CASE("rows with no target are counted and left out") {
  const std::string bytes = with_column("a", {"1", "2"}) + "3,4,\n5,6,NA\n";
  CHECK(TrainingTable(table_of(bytes), {}).size() == 12);
  CHECK(read(bytes).says("12 rows, and 2 with no target left out"));
}

TEST_CASE("a table that cannot be learnt from is refused with the cause") {
  const std::string towns = with_column("town", {"Salem", "Lynn"});
  CHECK(refused(towns, {"line 2, column 'town': 'Salem' is not a finite number"}, {.targets = "town"}));
  CHECK(refused(towns, {"did you mean 'town'?"}, {.targets = "twon"}));
  CHECK(refused(towns, {"no column is left to be an input"}, {.ignore = {"town", "x"}}));
  CHECK(refused(with_column("year", {"2020"}), {"'year' is 2020 in every row"}, {.targets = "year"}));
  CHECK(refused("x,y\n1,2\n3,4\n", {"'y' has 2 values, and a target needs at least 10"}));
  CHECK(refused(with_column("x", {"1", "2"}), {"2 columns are named 'x'"}));
  CHECK(refused(with_column("code", numbered("c", 200'001)),
                {"'code' has more than the limit of 200000 categories"}, {.categorical = "code"}));
}

TEST_CASE("new rows are matched by name, and those unlike the training rows are counted") {
  const TrainingTable data(table_of(with_column("town", {"Salem", "Lynn"})), {});
  std::vector<posta::TableWarning> warnings;
  const auto cells_of = [&](const std::string& bytes) {
    return test::to_vector(posta::detail::read_cells(data.schema(), {table_of(bytes)}, warnings));
  };
  CHECK(cells_of("X,extra,Town\n2.5,7,LYNN\n") == Numbers{0, 2.5});
  CHECK(cells_of("salem,2.5\nlynn,1\n") == Numbers{1, 2.5, 0, 1});
  CHECK(warnings.empty());

  cells_of("town,x\nSalem,5\nQuincy,90\nSalem,-90\nLynn,\n");
  REQUIRE(warnings.size() == 3);
  CHECK(warnings[0].message() ==
        "column 'town': 1 row has a category that no training row had (line 3: 'Quincy')");
  CHECK(warnings[1].message() ==
        "column 'x': 2 rows have a value far outside the training data (line 3: '90')");
  CHECK(warnings[2].cause.starts_with("no value"));
  CHECK(test::throws([&] { cells_of("town,z\nSalem,1\n"); }, {"no column is named 'x'"}));
  CHECK(test::throws([&] { cells_of("town,x\nSalem,1\nLynn,big\n"); }, {"line 3, column 'x': 'big'"}));
}

TEST_CASE("codes and seasons are not spoilt numbers and dates") {
  Cells tickets = numbered("3101", 14);
  for (const std::string& ticket : numbered("PC ", 6)) tickets.push_back(ticket);
  CHECK(read(with_column("ticket", tickets))
            .says("left out: labels or other text that seldom repeats, such as 'PC 1'"));
  CHECK(read(with_column("season", {"2010-11", "2011-12", "2012-13"})).says("3 categories"));
}

TEST_CASE("a long tail is compressed, and other columns are left alone") {
  Cells cells = numbered("", 40);
  CHECK(read(with_column("area", cells)).inputs == Numbers{1, 2, 3});
  cells.back() = "98765";
  // The median is 21, and the middle 80% span 32.
  CHECK(read(with_column("area", cells)).inputs[0] == doctest::Approx(std::asinh((1 - 21) / 32.0)));
}

TEST_CASE("the account gives ranges, and names a target that outweighs the rest") {
  CHECK(read(with_column("born", {"13/01/68", "13/01/69"})).says("1969-01-13 to 2068-01-13"));
  const std::string bytes = with_column("a", numbered("", 30));
  CHECK(read(bytes).says("target, 0 to 29"));
  CHECK_FALSE(read(bytes).says("warning"));
  CHECK(read(bytes + "1,2,90\n").says("warning: line 32, column 'y': 90 outweighs"));
}
