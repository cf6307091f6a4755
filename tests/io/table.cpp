#include "posta/csv/table.hpp"

#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/files.hpp"

namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;
using Numbers = std::vector<double>;
using posta::TableOptions;

posta::Table table_of(const std::string& bytes, const TableOptions& options = {}) {
  const test::Scratch scratch;
  return posta::read_table(scratch.write("data.csv", bytes), options);
}

void check_reads(const std::string& bytes, const Names& names, const Numbers& values,
                 const TableOptions& options = {}) {
  INFO(bytes);
  const posta::Table table = table_of(bytes, options);
  REQUIRE(table.names() == names);
  CHECK(test::to_vector(table.values(names)) == values);
}

void check_xy(const std::string& bytes) { check_reads(bytes, {"x", "y"}, {1.5, -2, 30, 0.25}); }

void check_unnamed(const std::string& bytes) { check_reads(bytes, {"1", "2"}, {1.5, -2, 30, 0.25}); }

void check_refused(const std::string& bytes, const std::string& message) {
  INFO(bytes);
  const auto use_every_column = [&] {
    const posta::Table table = table_of(bytes);
    table.values(table.names());
  };
  CHECK(test::throws<posta::FileError>(use_every_column, {"data.csv: " + message}));
}

}  // namespace

TEST_CASE("a table may have any delimiter and line end") {
  check_xy("x,y\n1.5,-2\n30,0.25\n");
  check_xy("x,y\r\n1.5,-2\r\n30,0.25");
  check_xy("x,y\r1.5,-2\r30,0.25\r");
  check_xy("x;y\n1.5;-2\n30;0.25\n");
  check_xy("x\ty\n1.5\t-2\n30\t0.25\n");
  check_xy("x , y \n1.5, -2\n  \n30, 0.25\n\n");
  check_xy("  x     y\n 1.5 \t-2 \n  30  0.25\n");
  check_xy("| x | y |\n|---|---|\n| 1.5 | -2 |\n| 30 | 0.25 |\n");
  check_unnamed("1.5 -2\n30 0.25\n");
  check_reads("price in euros\n1.5\n2\n", {"price in euros"}, {1.5, 2});
}

TEST_CASE("tables as spreadsheets save them") {
  check_xy("sep=;\nx;y\n1,5;-2\n30;0,25\n");
  check_xy("\"x\",\"y\"\n\"1,5\",\"-2\"\n\"30\",\"0,25\"\n");
  check_xy(",x,y,\n,1.5,-2,\n,,,\n,30,0.25,\n,,,\n");
  check_xy("x,y\n1.5,-2,\n30,0.25,\n");
  check_reads("\"a, \"\"b\"\"\",\"c\nd\"\n1,2\n", {"a, \"b\"", "c\nd"}, {1, 2});
}

TEST_CASE("titles and units are not taken for the header") {
  check_xy("Results,\n,\nx,y\n1.5,-2\n30,0.25\n");
  check_xy("Results, by day, in full\n\nx,y\n1.5,-2\n30,0.25\n");
  check_xy("Exported,2024-01-31\n\nx,y\n1.5,-2\n30,0.25\n");
  check_xy("Size,Size\nx,y\n1.5,-2\n30,0.25\n");
  check_xy("x,y\n-,-\n1.5,-2\n30,0.25\n");
  check_xy("x,y\nkg,m2\n1.5,-2\n30,0.25\n");
}

TEST_CASE("tables as pandas saves them") {
  check_xy(",x,y\n0,1.5,-2.0\n1,30.0,0.25\n");
  check_xy(",Unnamed: 0,x,y\n0,0,1.5,-2.0\n1,1,30.0,0.25\n");
  check_reads(",0,1\n0,1.5,2.5\n1,3.5,4.5\n", {"0", "1"}, {1.5, 2.5, 3.5, 4.5});
  check_reads(",0\n0,1.5\n1,3.5\n", {"0"}, {1.5, 3.5});
}

TEST_CASE("tables as R saves them") {
  check_xy("\"\",\"x\",\"y\"\n\"1\",1.5,-2\n\"2\",30,0.25\n");
  check_xy("\"\";\"x\";\"y\"\n\"1\";1,5;-2\n\"2\";30;0,25\n");
  check_xy("\"x\" \"y\"\n\"Mazda RX4\" 1.5 -2\n\"Valiant\" 30 0.25\n");
  check_xy("\"x\" \"y\"\n\"17\" 1.5 -2\n\"4\" 30 0.25\n");
  check_xy("x\ty\n1\t1.5\t-2\n2\t30\t0.25\n");
}

TEST_CASE("tables as NumPy saves them") {
  check_unnamed("1.500000000000000000e+00 -2.000000000000000000e+00\n3.0e+01 2.5e-01\n");
  check_xy("# x y\n1.5 -2\n30 0.25\n");
  check_xy("# x,y\n1.5,-2\n# a remark\n30,0.25\n");
  check_xy("# measured at the north station\n# x y\n1.5 -2\n30 0.25\n");
  check_unnamed("# results\n1.5 -2\n30 0.25\n");
  check_unnamed("#\n1.5 -2\n30 0.25\n");
}

TEST_CASE("names come back as UTF-8 from any encoding") {
  check_xy("\xef\xbb\xbfx,y\n1.5,-2\n30,0.25\n");
  check_reads("größe,€\n1,2\n", {"größe", "€"}, {1, 2});
  check_reads(
      "gr\xf6\xdf"
      "e,\x80\n1,2\n",
      {"größe", "€"}, {1, 2});
  check_reads(
      "\xff\xfe\xe9\0\t\0\x3d\xd8\0\xde\n\0"
      "1\0\t\0"
      "2\0"s,
      {"é", "😀"}, {1, 2});
  check_reads(
      "\xfe\xff\x20\xac\0\n\0"
      "7"s,
      {"€"}, {7});
}

TEST_CASE("numbers are read exactly, with signs, exponents and grouping") {
  check_reads("x\n+3\n\u22124\n.5\n1E-3\n0.30000000000000004\n", {"x"}, {3, -4, 0.5, 1e-3, 0.1 + 0.2});
  check_reads("x,y\n\"1,234\",0.5\n\"-1,234,567.5\",1\n", {"x", "y"}, {1234, 0.5, -1234567.5, 1});
  check_reads("x;y\n1.234;0,5\n1\u00a0234,5;2'000\n", {"x", "y"}, {1234, 0.5, 1234.5, 2000});
  check_reads("x,y\n1.234,5\n", {"x", "y"}, {1.234, 5});
  check_reads("x;y\n1.2e3;5\n", {"x", "y"}, {1200, 5});
  check_refused("x,y\n1,2\n+-3,4\n", "line 3, column 'x': '+-3' is not a finite number");
}

TEST_CASE("a mark that could be decimal or group thousands needs an option") {
  const std::string bytes = "x;y\n1,234;5\n";
  check_refused(bytes, "line 2, column 'x': the mark in '1,234' could be decimal or group thousands");
  check_reads(bytes, {"x", "y"}, {1.234, 5}, {.decimal = ','});
  check_reads(bytes, {"x", "y"}, {1234, 5}, {.decimal = '.'});
  CHECK(test::throws([&] { table_of(bytes, {.decimal = ';'}); }, {"must be '.' or ','"}));
}

TEST_CASE("one column with decimal commas is not taken for row labels and values") {
  const std::string bytes = "x\n1,5\n2,25\n";
  check_refused(bytes, "line 1 names 1 column but the rows below have 2; if the commas are decimal marks");
  check_reads(bytes, {"x"}, {1.5, 2.25}, {.decimal = ','});
}

TEST_CASE("a first row that could be names or data needs an option") {
  const std::string counting = "0,1,2\n4,5,6\n";
  check_refused(counting, "line 1 (0, 1, 2...) could be column names or data");
  check_reads(counting, {"0", "1", "2"}, {4, 5, 6}, {.header = true});
  check_reads(counting, {"1", "2", "3"}, {0, 1, 2, 4, 5, 6}, {.header = false});
  check_refused("0,1\n0.5,2.0\n", "line 1 (0, 1, 2...) could be column names or data");
  check_reads("0,1\n1,2.5\n", {"1", "2"}, {0, 1, 1, 2.5});

  const std::string spectra = "fat,400,410\n1,2,3\n";
  check_refused(spectra, "line 1, column '1': 'fat' is not a finite number; if that line names the columns");
  check_reads(spectra, {"fat", "400", "410"}, {1, 2, 3}, {.header = true});
}

TEST_CASE("a bad cell is named by its line and column") {
  check_refused("x,y\n1,2\n\n3,\n", "line 4, column 'y': the value is missing");
  check_refused("x,y\r\n1,2\r\nNaN,4\r\n", "line 3, column 'x': the value is missing ('NaN')");
  check_refused("x,y\n1,2\n3,inf\n", "line 3, column 'y': 'inf' is not a finite number");
  check_refused("x,y\n1,2\n#DIV/0!,4\n", "line 3, column 'x': '#DIV/0!' is not a finite number");
  check_refused("\"x\rin m\",y\r1,2\r3,4 kg\r", "line 4, column 'y': '4 kg' is not a finite number");
}

TEST_CASE("a bad first row is an error, and is not passed over as a title") {
  check_refused("x,y\nNA,NA\n1,2\n3,4\n", "line 2, column 'x': the value is missing ('NA')");
  check_refused("x,y\n<0.1,#VALUE!\n1,2\n3,4\n", "line 2, column 'x': '<0.1' is not a finite number");
  check_refused("x,y,z\n1,,\n1,2,3\n4,5,6\n", "line 2, column 'y': the value is missing");
  check_refused("x,y,z\n1,low,low\n1,2,3\n4,5,6\n", "line 2, column 'y': 'low' is not a finite number");
  check_refused(",x,y\n0,low,high\n1,2,3\n2,5,6\n", "line 2, column 'x': 'low' is not a finite number");
  check_refused("7,,\n1,2,3\n4,5,6\n", "line 1, column '2': the value is missing");
}

TEST_CASE("a file that is not a table is refused with the cause") {
  check_refused("", "the file is empty");
  check_refused("x,y\n", "the table has no rows");
  check_refused("# x y\n", "the table has no rows");
  check_refused("PK\3\4\0\0"s, "this is not a text file");
  check_refused("x,y\n1,2\n3\n5,6\n", "line 3 has 1 cell where the table has 2 columns");
  check_refused("x,y\n1,2\n3,4,5\n5,6\n", "line 3 has 3 cells where the table has 2 columns");
  check_refused("x,y,z\n1,2\n3,4\n", "line 1 names 3 columns but the rows below have 2");
  check_refused("x,y\n1.5,2,3\n4.5,5,6\n", "line 1 names 2 columns but the rows below have 3");
  check_refused("x,y\n1,2\n3,\"4\n5,6\n", "line 3: a quote is never closed");
  check_refused("x,note\n1,\"a\n2,b\n3,\"c\"\n4,d\n", "line 2: a quote is never closed");
}

TEST_CASE("a data set takes the columns that are asked for") {
  const posta::Table table = table_of("a,b,c\n1,2,3\n4,5,6\n");
  CHECK(table.rows() == 2);
  CHECK(table.dataset().inputs().shape() == posta::Shape{2, 2});
  CHECK(test::to_vector(table.dataset().inputs()) == Numbers{1, 2, 4, 5});
  CHECK(test::to_vector(table.dataset().targets()) == Numbers{3, 6});
  CHECK(test::to_vector(table.dataset("A").inputs()) == Numbers{2, 3, 5, 6});
  CHECK(test::to_vector(table.dataset("b", {"c", "a"}).inputs()) == Numbers{3, 1, 6, 4});
  CHECK(table.names_except("b") == Names{"a", "c"});
  CHECK(table.contains("C"));
  CHECK_FALSE(table.contains("d"));
  CHECK(test::throws([&] { table.values("d"); }, {"data.csv: no column is named 'd'", "are a, b, c"}));
  CHECK(test::throws([&] { table.dataset({"a", "b", "c"}); }, {"no column is left to be an input"}));
}

TEST_CASE("text and repeated names matter only in the columns that are used") {
  const posta::Table table = table_of("town,x,X,n,n\nSalem,1,2,0,0\nLynn,3,4,0,0\n");
  CHECK(test::to_vector(table.values({"X", "x"})) == Numbers{2, 1, 4, 3});
  CHECK(test::throws([&] { table.dataset("x"); }, {"line 2, column 'town': 'Salem' is not a finite number"}));
  CHECK(test::throws([&] { table.values("n"); }, {"2 columns are named 'n'"}));
}

TEST_CASE("currencies, percentages and accountants' brackets are numbers") {
  check_reads("x\n\"$1,200.50\"\n12.5%\n(3)\n-€4\n5 £\n", {"x"}, {1200.5, 0.125, -3, -4, 5});
}

TEST_CASE("totals and notes are left out only at the foot of a table") {
  check_xy("x,y\n1.5,-2\n30,0.25\nTotal,-1.75\n");
  check_xy("x,y\n1.5,-2\n30,0.25\n\nSource: the census,\n");
  check_refused("x,y\n1.5,-2\nTotal,-2\n30,0.25\n", "line 3, column 'x': 'Total' is not a finite number");
}

TEST_CASE("files joined end to end may repeat their header") { check_xy("x,y\n1.5,-2\nx,y\n30,0.25\n"); }

TEST_CASE("a name is found in any case, form and punctuation, or the nearest is suggested") {
  const posta::Table table = table_of("Sale Price,GRÖSSE,n\n1,2,3\n");
  CHECK(test::to_vector(table.values({"sale.price", "SALE_PRICE", "gro\u0308sse"})) == Numbers{1, 1, 2});
  CHECK(test::throws([&] { table.values("sale prise"); }, {"did you mean 'Sale Price'?"}));
  CHECK(test::throws([&] { table.values("price"); }, {"did you mean 'Sale Price'?"}));
  CHECK(test::throws([&] { table.values("rooms"); }, {"'rooms'; the columns are"}));
}

TEST_CASE("a table longer than the reader's buffer comes whole, in UTF-8 and UTF-16") {
  std::string bytes = "n,note\r\n";
  Numbers expected;
  for (int row = 0; row < 40'000; ++row) {
    bytes += std::to_string(row) + ",\"two\r\nlines" + std::string(30 + (row % 41), 'a') + "\"\r\n";
    expected.push_back(row);
  }
  std::string wide = "\xff\xfe";
  for (const char letter : bytes) wide += {letter, '\0'};
  for (const std::string& file : {bytes, wide})
    CHECK(test::to_vector(table_of(file).values("n")) == expected);
  CHECK(test::throws([&] { table_of(bytes + "7\r\n"); }, {"line 80002 has 1 cell "}));
}

TEST_CASE("a file past a limit is refused without being read to its end") {
  const auto refused = [](const std::string& pattern, const std::string& cause) {
    std::size_t taken = 0;
    const auto endless = [&](std::size_t count) {
      std::string bytes;
      while (bytes.size() < count) bytes += pattern[taken++ % pattern.size()];
      return bytes;
    };
    return test::throws<posta::FileError>(
        [&] {
          posta::detail::TableReader("endless", endless, {}).read(1'000'000, [](const auto& /*row*/) {});
        },
        {cause});
  };
  std::string wide;
  for (int column = 0; column < 10'000; ++column) wide += "1,";
  CHECK(refused("a", "line 1 is longer than the limit of 1 MiB"));
  CHECK(refused(wide + "1\n", "line 1 has 10001 columns, and the limit is 10000"));
}

TEST_CASE("a table can be made of numbers in memory") {
  const posta::Tensor<double> numbers({2, 2}, {1, 2, test::nan, 4});
  const posta::Table table(numbers, {"a", "b"});
  CHECK(test::to_vector(table.values("b")) == Numbers{2, 4});
  CHECK(test::throws([&] { table.values("a"); }, {"row 2, column 'a': the value is missing"}));
  CHECK(test::throws<posta::ShapeError>([&] { posta::Table(numbers, {"a"}).rows(); }, {"is not [rows, 1]"}));
}

TEST_CASE("money as accountants and India write it") {
  check_reads("x\n$-\n- €\n\"₹12,34,567.5\"\nR$ 55.10\n", {"x"}, {0, 0, 1234567.5, 55.1});
  check_refused("x\n1.5\n\"1,23,45\"\n", "line 3, column 'x': '1,23,45' is not a finite number");
}

TEST_CASE("between tabs too, points that may group thousands need an option") {
  check_refused("x\ty\n1.145\t3\n40\t4\n", "line 2, column 'x': the mark in '1.145' could be decimal");
  check_refused("x\ty\n843.000 €\t3\n", "line 2, column 'x': the mark in '843.000 €' could be decimal");
  check_reads("x\ty\n1.145\t3\n40.250\t4\n", {"x", "y"}, {1.145, 3, 40.25, 4});
}

TEST_CASE("years and wavelengths name columns") {
  CHECK(table_of("country,2019,2020\nPeru,1,2.5\nChad,3,4\n").names() == Names{"country", "2019", "2020"});
  check_reads("Output\n,2019,2020\nPeru,1,2.5\n", {"2019", "2020"}, {1, 2.5});
  CHECK(table_of("sample,400,410,420,430\na,1,5,2,7\n").names().back() == "430");
  check_reads("1990,1995\n1980,1982\n", {"1", "2"}, {1990, 1995, 1980, 1982});
  check_reads("from,to\n1990,1995\n3,4\n", {"from", "to"}, {1990, 1995, 3, 4});
}

TEST_CASE("rows that only resemble units, comments or totals are kept") {
  for (const char* bytes :
       {"sex,town,age\nm,Lynn,\nf,Ayer,30\nm,Salem,40\n", "sex,town,age\nNA,Lynn,-\nf,Ayer,30\nm,Salem,40\n",
        "flat,age\n# 4,20\nB,30\nC,40\n", "flat,age\n# 4,20\n# 5,30\n# 6,40\n",
        "Flats\n# of rooms,age\n1,20\n2,30\n3,40\n", "Flats\n#,age\n1,20\n2,30\n3,40\n",
        "state,age\nPoor,20\nAverage,20\nAverage,20\n", "firm,age\nShell,20\nEni,30\nTotal,41\n",
        "area,town,age\n1,Lynn,3\n2,Ayer,3\n,,\n,Ayer,\n", "age\n20\n\"\"\n40\n"}) {
    CAPTURE(bytes);
    const posta::Table table = table_of(bytes);
    CHECK(table.names().back() == "age");
    CHECK(table.rows() == 3);
  }
}

TEST_CASE("a last row of sums is left out under any label or none, and that is recorded") {
  std::string bytes = "town;x;y\n-;m;kg\n# checked\n";
  for (int row = 1; row <= 10; ++row) bytes += posta::detail::text("Lynn;", row, ",5;", row * row, '\n');
  for (const char* last : {";60;385", ";;385", "Yhteensä;6;385", "All;6;38,5"}) {
    CAPTURE(last);
    const posta::Table table = table_of(bytes + last);
    Names told;
    for (const auto& some : posta::detail::TableAccess{table}.content().passed_over)
      told.push_back(some.message());
    CHECK(told == Names{"left out as units: line 2", "left out as a comment: line 3",
                        "left out as totals or notes: line 14"});
    CHECK(table.rows() == 10);
  }
  CHECK(table_of(bytes + "Lynn;7;385").rows() == 11);
}

TEST_CASE("a cell too many is not taken for a row label") {
  check_refused("x,y\n1,200,2\n", "line 1 names 2 columns but the rows below have 3");
  check_refused("x,y\n5,6\n1,200,2\n", "line 3 has 3 cells where the table has 2 columns");
}

TEST_CASE("a table read in chunks has the rows of the whole") {
  const char* path = POSTA_DATA_DIR "/boston.csv";
  std::vector<posta::Tensor<double>> parts;
  posta::read_table_chunks(path, 200,
                           [&](const posta::Table& chunk) { parts.push_back(chunk.values({"rm", "medv"})); });
  CHECK(parts.size() == 3);
  CHECK(test::gap(posta::concat(parts, 0), posta::read_table(path).values({"rm", "medv"})) == 0);
}

TEST_CASE("columns in memory are read as a file's are") {
  const auto table = posta::Table::of_columns(
      {{"x", Numbers{1.5, -2}}, {"y", Names{" 30", "25e-2"}}, {"z", Names{"a", ""}}});
  CHECK(test::to_vector(table.values({"x", "y"})) == Numbers{1.5, 30, -2, 0.25});
  CHECK(test::throws([&] { table.values("z"); }, {"'z'"}));
  CHECK(posta::Table::of_columns({{.cells = Numbers{1}}, {.cells = Numbers{2}}}).names() == Names{"1", "2"});
  CHECK(test::throws<posta::ShapeError>(
      [] { posta::Table::of_columns({{"x", Numbers{1, 2}}, {"y", Numbers{1}}}); },
      {"'y' has 1 row", "has 2"}));
}

TEST_CASE("text in memory may have decimal commas, and is refused where that is in doubt") {
  const posta::TableColumn prices{"price", Names{"248.400 €", "99.000 €"}};
  const auto german =
      posta::Table::of_columns({prices, {"area", Names{"59,9", "120"}}, {"x", Numbers{1.25, 2}}});
  CHECK(test::to_vector(german.values({"price", "area", "x"})) ==
        Numbers{248'400, 59.9, 1.25, 99'000, 120, 2});
  CHECK(test::throws([&] { posta::Table::of_columns({prices}).values("price"); }, {"'price'", "as numbers"}));
  const auto english = posta::Table::of_columns({{"a", Names{"1,234", "1.125"}}});
  CHECK(test::to_vector(english.values("a")) == Numbers{1234, 1.125});
}

TEST_CASE("a spreadsheet's subtotals are left out, and a category that ends in Total is not") {
  const test::Scratch scratch;
  const auto prices = [&](const std::string& rows) {
    return test::to_vector(
        posta::read_table(scratch.write("a.csv", "id,area,town,price\n" + rows)).values("price"));
  };
  CHECK(
      prices(
          "1,5,Lynn,10\n2,6,Lynn,20\n,,Lynn Total,30\n3,7,Salem,40\n,,Salem Total,40\n,,Grand Total,70\n") ==
      Numbers{10, 20, 40});
  CHECK(prices("1,5,Fat,10\n2,6,Fat Total,20\n3,7,Salt,40\n") == Numbers{10, 20, 40});
}

TEST_CASE("where from_chars lacks doubles, a stream takes the same numbers") {
  for (const char* digits :
       {"1", "-1.5", ".5", "5.", "1e3", "1E-3", "0.1",  "4.9e-324", "1e999", "-inf", "Infinity", "",
        "-", "+1",   " 1", "1 ", "1e",  "1,5",  "0x10", "--1",      "1.2.3", "e5",   "1-2"}) {
    INFO(std::string(digits));
    CHECK(posta::detail::parse_by_stream<double>(digits) == posta::detail::parse_number<double>(digits));
  }
}
