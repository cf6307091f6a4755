// Extended XYZ files and periodic neighbours, against ASE.
#include <posta/potential.hpp>
#include <set>

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/scratch.hpp"
#include "vectors.hpp"

using namespace posta;
using detail::text;

namespace {

std::vector<Structure> read_text(const std::string& bytes, const LabelKeys& keys = {}) {
  const test::Scratch scratch;
  return read_structures(scratch.write("a.xyz", bytes), keys);
}

std::string frame(const std::string& comment, const std::string& columns = "",
                  const std::string& values = "") {
  return text("1\n", comment, " Properties=species:S:1:pos:R:3", columns, "\nH 0 0 0 ", values, '\n');
}

const char* const cube = "Lattice=\"2 0 0 0 2 0 0 0 2\" ";

}  // namespace

TEST_CASE("a file that ASE wrote gives its labels and its neighbours") {
  const auto expected = SafeTensors::load(test::fixture("structures/expected.safetensors"));
  const std::vector<Structure> structures = read_structures(test::fixture("structures/ase.xyz"));
  REQUIRE(structures.size() == 6);
  for (std::size_t i = 0; i < structures.size(); ++i) {
    CAPTURE(i);
    const Structure& structure = structures[i];
    CHECK(structure.energy == expected.get<double>(text(i, ".energy")).item());
    CHECK(test::gap(test::tensor_of(structure.forces), expected.get<double>(text(i, ".forces"))) < 1e-8);
    CHECK(structure.stress.has_value() == expected.contains(text(i, ".stress")));
    if (structure.stress)
      CHECK(test::gap(test::tensor_of(*structure.stress), expected.get<double>(text(i, ".stress"))) < 1e-12);
    CHECK(structure.info.at("note") == "a \"quoted\" word");

    std::multiset<std::array<Index, 5>> ours;
    const auto [graph, shifts] =
        periodic_radius_graph(test::tensor_of(structure.positions), 4.5, structure.cell);
    for (Index edge = 0; edge < graph.edges(); ++edge) {
      ours.insert(
          {graph.sources(edge), graph.destinations(edge), shifts(edge, 0), shifts(edge, 1), shifts(edge, 2)});
      ours.insert({graph.destinations(edge), graph.sources(edge), -shifts(edge, 0), -shifts(edge, 1),
                   -shifts(edge, 2)});
    }
    std::multiset<std::array<Index, 5>> theirs;
    const auto rows = expected.get<Index>(text(i, ".neighbours"));
    for (Index row = 0; row < rows.shape(0); ++row)
      theirs.insert({rows(row, 0), rows(row, 1), rows(row, 2), rows(row, 3), rows(row, 4)});
    CHECK(theirs.size() > 10);
    CHECK((ours == theirs));
  }
}

TEST_CASE("what is written is read back whole") {
  const test::Scratch scratch;
  std::vector<Structure> structures = read_structures(test::fixture("structures/ase.xyz"));
  structures[0].info["odd key"] = "x=1 \\ \" energy=5";
  write_structures(scratch / "copy.xyz", structures);
  const std::vector<Structure> again = read_structures(scratch / "copy.xyz");
  const auto fields = [](const Structure& s) {
    return std::tie(s.elements, s.positions, s.cell.vectors, s.cell.periodic, s.energy, s.forces, s.stress,
                    s.info);
  };
  CHECK(std::ranges::equal(structures, again, {}, fields, fields));
  structures[0].forces.resize(2);
  CHECK(test::throws<ShapeError>([&] { write_structures(scratch / "copy.xyz", structures); },
                                 {"2 of forces", "1 atoms"}));
}

TEST_CASE("labels have the names that MACE, NequIP and QUIP give them") {
  const Structure mace =
      read_text(frame("energy=1 REF_energy=-2", ":forces:R:3:REF_forces:R:3", "1 1 1 4 5 6")).front();
  CHECK(mace.energy == -2);
  CHECK((mace.forces[0] == Vector3{4, 5, 6}));
  CHECK(read_text(frame("total_energy=3", ":force:R:3", "7 8 9")).front().forces[0][2] == 9);
  CHECK(read_text(frame("energy=1 E_xtb=4"), {.energy = "e_xtb"}).front().energy == 4);

  const Matrix3 stress{{{1, 6, 5}, {6, 2, 4}, {5, 4, 3}}};
  for (const char* pair : {"stress=\"1 2 3 4 5 6\"", "REF_stress=[[1, 6, 5], [6, 2, 4], [5, 4, 3]]",
                           "virial=\"-8 -48 -40 -48 -16 -32 -40 -32 -24\""})
    CHECK((read_text(frame(text(cube, pair))).front().stress == stress));
  CHECK_FALSE(
      read_text(frame(text(cube, "pbc=\"F F F\" stress=\"0 0 0 0 0 0\""))).front().stress.has_value());
}

TEST_CASE("a file's label has one name, and a weight of 0 leaves it out") {
  const auto mixed = read_text(frame("energy=1 REF_energy=-2") + frame("energy=3") +
                               frame("REF_energy=0 config_energy_weight=0.0"));
  CHECK(mixed[0].energy == -2);
  CHECK_FALSE(mixed[1].energy.has_value());
  CHECK_FALSE(mixed[2].energy.has_value());
  CHECK(read_text(frame("E=1") + frame(""), {.energy = "E"}).size() == 2);
  CHECK(test::throws<FileError>([] { read_text(frame("energy=1"), {.stress = "typo"}); },
                                {"no frame has 'typo'", "energy"}));
  CHECK(read_text(frame("", ":momenta:R:3", "1 2 3")).front().arrays.at("momenta")[0][2] == 3);
}

TEST_CASE("a label or a cell that cannot be used is refused, with its frame") {
  const auto refuses = [](const std::string& bytes, const std::string& cause) {
    return test::throws<FileError>([&] { read_text(bytes); }, {"frame 1", cause});
  };
  CHECK(refuses(frame("energy=nan"), "'energy' must be 1 finite number"));
  CHECK(refuses(frame("energy=1", ":forces:R:3", "0 inf 0"), "the force on atom 1"));
  CHECK(refuses(frame(text(cube, "stress=\"1 2 3\"")), "6 or 9"));
  CHECK(refuses(frame("pbc=\"T T T\""), "no Lattice"));
  CHECK(refuses(frame("units=bohr", ":forces:R:3", "0 0 0"), "the unit of 'forces'"));

  const auto point = Tensor<double>::zeros({1, 3});
  CHECK(test::throws<DataError>([&] { periodic_radius_graph(point, 5, {.periodic = {true, false, false}}); },
                                {"none 0"}));
  const Cell tiny{{{{0.1, 0, 0}, {0, 0.1, 0}, {0, 0, 0.1}}}, {true, true, true}};
  CHECK(test::throws<DataError>([&] { periodic_radius_graph(point, 5, tiny); }, {"too thin"}));
}
