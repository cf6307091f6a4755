#include "posta/chemistry/xyz.hpp"

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/told.hpp"

namespace {

using namespace posta;
using Positions = std::vector<std::array<double, 3>>;
using Properties = std::map<std::string, double>;

constexpr std::string_view qm9_record =
    "2\ngdb 7\t0.\t2\t3\t1.85\t5\t-6\t7\t8\t9\t1*^1\t-11\t-12\t-13\t-14\t15\t\n"
    "F\t 2.5*^-6\t 1.5\t-0.25\t-0.4\nH\t0.\t0.5\t1\t 0.4\n"
    "4138.3\nF\tF\t\nInChI=1S/FH/h1H\tInChI=1S/FH/h1H\n";

std::vector<Molecule> parse(std::string_view bytes, const std::string& name = "input.xyz") {
  return read_xyz(test::Scratch().write(name, bytes));
}

Molecule with_comment(const std::string& comment) { return parse("1\n" + comment + "\nH 0 0 0\n").at(0); }

bool refused(std::string_view bytes, const std::string& cause) {
  return test::throws<FileError>([&] { parse(bytes); }, {"input.xyz: ", cause});
}

std::string gzipped(std::string_view bytes) {
  const test::Scratch scratch;
  gzFile file = gzopen((scratch / "packed").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return detail::read_file(scratch / "packed");
}

}  // namespace

TEST_CASE("plain XYZ is read, and named after its file") {
  const auto one = parse("2\nit's \"hydrogen chloride\n Cl 0 +1.5 -2D-1\nH\t1e1 .5 3 extra", "acid.xyz");
  REQUIRE(one.size() == 1);
  CHECK(one[0].name == "acid");
  CHECK(one[0].elements == std::vector{17, 1});
  CHECK(one[0].positions == Positions{{0, 1.5, -0.2}, {10, 0.5, 3}});
  CHECK(one[0].properties.empty());
  CHECK(parse(gzipped("1\n\nH 0 0 0\n1\n\nO 0 0 0\n"), "two.xyz.gz").at(1).name == "two:2");
}

TEST_CASE("elements may be numbers, labels or symbols in any case") {
  CHECK(parse("6\n\n8 0 0 0\nCL 0 0 0\nbr 0 0 0\nC12 0 0 0\nD 0 0 0\nOg 0 0 0\n").at(0).elements ==
        std::vector{8, 17, 35, 6, 1, 118});
}

TEST_CASE("byte-order marks, CRLF and blank lines between records change nothing") {
  const std::string lines = "\r\n1\r\n\r\nO 1 2 3\r\n\r\n \r\n 1 \r\nmu=2\r\nH 4 5 6\r\n\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : lines) utf16 += {letter, '\0'};
  for (const std::string& bytes : {lines, "\xef\xbb\xbf" + lines, utf16}) {
    const auto molecules = parse(bytes);
    REQUIRE(molecules.size() == 2);
    CHECK(molecules[0].positions == Positions{{1, 2, 3}});
    CHECK(molecules[1].properties == Properties{{"mu", 2}});
  }
}

TEST_CASE("QM9 records give their id and properties, however many are concatenated") {
  std::string records;
  for (int i = 0; i < 1500; ++i) records += qm9_record;
  const auto molecules = parse(gzipped(records));
  REQUIRE(molecules.size() == 1500);
  const Positions positions{{2.5e-6, 1.5, -0.25}, {0, 0.5, 1}};
  CHECK(std::ranges::count(molecules, positions, &Molecule::positions) == 1500);
  CHECK(molecules.back().name == "gdb_7");
  CHECK(molecules.back().elements == std::vector{9, 1});
  const Properties expected{{"A", 0},     {"B", 2},    {"C", 3},   {"mu", 1.85}, {"alpha", 5},
                            {"homo", -6}, {"lumo", 7}, {"gap", 8}, {"r2", 9},    {"zpve", 10},
                            {"U0", -11},  {"U", -12},  {"H", -13}, {"G", -14},   {"Cv", 15}};
  CHECK(molecules.back().properties == expected);
}

TEST_CASE("a QM9 record that a converter stripped to its atoms is read") {
  const std::string record = "1\ngdb 9 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15\nH 0 0 0\n";
  CHECK(parse(record + record).at(1).properties.at("mu") == 4);
}

TEST_CASE("extended XYZ gives its name and numbers") {
  const Molecule molecule = with_comment(
      R"(Lattice="9 0 0 0 9 0 0 0 9" note="x=1 \" y=2" name="ice Ih" flag energy = -7.5 "band gap"='2' a= b=1,)");
  CHECK(molecule.name == "ice Ih");
  CHECK(molecule.properties == Properties{{"energy", -7.5}, {"band gap", 2}, {"b", 1}});
}

TEST_CASE("a dipole vector gives mu, unless the file does") {
  for (const char* comment : {"dipole=\"3 0 -4\"", "Dipole=[3, 0, -4]", "dipole={3 0 -4}"})
    CHECK(with_comment(comment).properties.at("mu") == doctest::Approx(5));
  for (const char* comment : {"mu=1 dipole=\"3 0 4\"", "dipole=\"3 0 4\" mu=1"})
    CHECK(with_comment(comment).properties.at("mu") == 1);
}

TEST_CASE("Properties orders the columns") {
  const auto molecules = parse(
      "1\nProperties=forces:R:3:pos:R:3:q:R:1:species:S:1\n9 9 9 1 2 3 9 N\n"
      "1\nproperties=\"Z:I:1:species:S:1:pos:R:3\"\n8 OW 4 5 6\n");
  CHECK(molecules.at(0).elements == std::vector{7});
  CHECK(molecules.at(0).positions == Positions{{1, 2, 3}});
  CHECK(molecules.at(1).elements == std::vector{8});
  CHECK(molecules.at(1).positions == Positions{{4, 5, 6}});
}

TEST_CASE("a bad XYZ file is refused with its line and cause") {
  CHECK(refused(" \n", "the file is empty"));
  CHECK(refused("\x89PNG\n", "line 1: expected the number of atoms, not '?PNG'"));
  for (const std::string count : {"0", "-1", "4000000000"})
    CHECK(refused(count + "\n\n", "line 1: the number of atoms must be from 1 to"));
  CHECK(refused("1\n", "line 1: the file ends before the comment line"));
  CHECK(refused("9000000\n\nH 0 0 0\n", "line 3: the file ends after 1 of 9000000 atoms"));
  CHECK(refused("2\n\nH 0 0 0\n1\n", "line 4: atom 2 of 2 needs 4 columns"));
  CHECK(refused("1\n\nH 0 0 0\nH 1 1 1\n", "line 4: expected the number of atoms"));
  for (const std::string element : {"Xx", "0", "119", "1.5"})
    CHECK(refused("1\n\n" + element + " 0 0 0\n", "line 3: unknown element '" + element));
  for (const std::string number : {"nan", "-inf", "1e999", "1,5"})
    CHECK(refused("1\n\nH 0 0 " + number, "line 3: the coordinate '" + number));
  CHECK(refused("1\nProperties=species:S:1\nH\n", "line 2: Properties has no pos"));
  CHECK(refused("1\nProperties=pos:R:3\n0 0 0\n", "line 2: Properties has neither species"));
  CHECK(refused("1\nProperties=species:S:1:pos:R\nH 0 0 0\n", "line 2: Properties must list"));
  CHECK(refused("1\ngdb 1 2 3\nH 0 0 0\n", "line 2: a QM9 record has 15 properties, not 2"));
  std::string endless;
  endless.resize(17'000'000);
  CHECK(refused(endless, "line 1: too long"));
}

TEST_CASE("a truncated QM9 file is refused") {
  const std::string cut(qm9_record.substr(0, qm9_record.find("InChI")));
  CHECK(refused(cut, "line 6: the file ends before the QM9 record's InChI"));
  CHECK(refused(cut + cut, "line 7: expected the QM9 record's InChI"));
  CHECK(refused(gzipped(qm9_record).substr(0, 60), "truncated"));
}

TEST_CASE("the periodic table agrees with itself") {
  for (int number = 1; number <= 118; ++number)
    CHECK(detail::atomic_number(detail::element_symbol(number)) == number);
  CHECK(detail::element_symbol(79) == "Au");
  const std::map<int, double> pauling{{0, 2},     {1, 2.2},   {2, 2},     {9, 3.98}, {35, 2.96},
                                      {53, 2.66}, {79, 2.54}, {92, 1.38}, {118, 2}};
  for (const auto& [number, value] : pauling) CHECK(detail::electronegativity(number) == value);
}

TEST_CASE("molecules become centred, padded rows") {
  const MoleculeDataset data(parse("1\nmu=0.5\nHe 7 8 9\n2\nmu=1.5\nO 1 2 3\nH 3 2 -1\n"), "mu");
  CHECK(test::gap(to_tensor(data.molecules()),
                  Tensor<double>({2, 2, 4}, {2, 0, 0, 0, 0, 0, 0, 0, 8, -1, 0, 2, 1, 1, 0, -2})) == 0);
  CHECK(test::gap(data.targets(), Tensor<double>({2, 1}, {0.5, 1.5})) == 0);

  Random random;
  const Sample sample = data.sample(1, random);
  CHECK(test::gap(sample.input, Tensor<double>({2, 4}, {8, -1, 0, 2, 1, 1, 0, -2})) == 0);
  CHECK(test::gap(sample.target, Tensor<double>({1}, {1.5})) == 0);

  const Batch reversed = data.batch(std::vector<Index>{1, 0}, random);
  CHECK(test::gap(reversed.inputs,
                  Tensor<double>({2, 2, 4}, {8, -1, 0, 2, 1, 1, 0, -2, 2, 0, 0, 0, 0, 0, 0, 0})) == 0);
  CHECK(test::gap(reversed.targets, Tensor<double>({2, 1}, {1.5, 0.5})) == 0);
  CHECK(data.batch(std::vector<Index>{0}, random).inputs.shape() == Shape{1, 1, 4});
  CHECK(test::throws<ShapeError>([&] { data.sample(2, random); }, {"no row 2 among 2"}));
  CHECK(MoleculeDataset({}, "mu").size() == 0);
}

TEST_CASE("an unusable molecule is named") {
  const auto unusable = [](const Molecule& molecule, const std::string& cause) {
    return test::throws<DataError>([&] { const MoleculeDataset data({molecule}, "mu"); }, {cause});
  };
  CHECK(unusable(with_comment("name=a gap=1 r2=2"), "'a': the property 'mu' is missing; it has gap, r2"));
  CHECK(unusable(with_comment("name=a mu=nan"), "'a': the property 'mu' is nan"));
  CHECK(unusable({}, "molecule 0: it has no atoms"));
  CHECK(unusable({.elements = {1, 1}, .positions = Positions(1)}, "2 elements but 1 positions"));
  CHECK(unusable({.elements = {0}, .positions = Positions(1)}, "atomic number 0"));
  CHECK(unusable({.elements = {1}, .positions = {{0, test::nan, 0}}}, "not finite"));
}

TEST_CASE("a cell counts only where the atoms meet their images") {
  const auto is_periodic = [](const std::string& comment) {
    return parse("2\n" + comment + "\nH 0 0 0\nH 0 0 6\n").at(0).properties.contains("periodic");
  };
  CHECK(is_periodic(R"(Lattice="4 0 0 0 30 0 0 0 30")"));
  CHECK(is_periodic(R"(Lattice="30 0 0 0 30 0 0 0 10" pbc="F F T")"));
  CHECK(is_periodic(R"(Lattice="30 0 0 29 2 0 0 0 30")"));
  CHECK_FALSE(is_periodic(R"(Lattice="4 0 0 0 30 0 0 0 30" pbc="F T T")"));
  CHECK_FALSE(is_periodic(R"(Lattice="4 0 0 0 4 0 0 0 4" pbc=False)"));
  CHECK_FALSE(is_periodic(R"(Lattice="20 0 0 0 20 0 0 0 20" pbc="T T T")"));
}

TEST_CASE("positions in bohr become ångström") {
  for (const char* comment : {"units=Bohr", "length_unit=au"})
    CHECK(parse(detail::text("1\n", comment, "\nH 0 2 0\n")).at(0).positions[0][1] ==
          doctest::Approx(1.058354));
}

TEST_CASE("a charge that a network cannot see is warned of, unless it is the target") {
  const test::Told told;
  to_tensor(std::vector{with_comment("charge=0 multiplicity=1")});
  CHECK(MoleculeDataset({with_comment("charge=3")}, "charge").size() == 1);
  CHECK(told.all().empty());
  to_tensor(std::vector{with_comment("Charge=-2 mult=3")});
  CHECK(told.says("charge=-2 and spin multiplicity=3"));
}

TEST_CASE("free text converts nothing, and is doubted only where the bonds are too long") {
  const test::Told told;
  for (const char* comment : {"converted from bohr", "lambda_max=280 unit=nm"})
    CHECK(parse(detail::text("2\n", comment, "\nO 0 0 0\nH 0 1 0\n")).at(0).positions[1][1] == 1);
  CHECK(told.all().empty());
  CHECK(parse("2\ncoordinates in Bohr.\nO 0 0 0\nH 0 1.8 0\n").at(0).positions[1][1] == 1.8);
  CHECK(told.says("may be in bohr"));
}

TEST_CASE("ASE's initial charges add up to the charge, and a dipole may state its unit") {
  CHECK(parse("2\nProperties=species:S:1:pos:R:3:initial_charges:R:1\nO 0 0 0 -1\nH 0 1 0 0\n")
            .at(0)
            .properties == Properties{{"charge", -1}});
  CHECK(with_comment(R"(dipole="3 0 4" dipole_unit=Debye)").properties == Properties{{"mu", 5}});
}
