// The heat equation on a square plate with cold edges, as a tile program with a vertex of its own. Each tile has a band
// of rows, and gets its neighbours' nearest rows before every step. Usage: heat CODELETS [MACHINE]

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/tile_api/program.hpp"
#include "runtime/engine.hpp"
#include "spec/machine/reader.hpp"
#include "support/error.hpp"

namespace {

using namespace ipusim;

constexpr int64_t side = 256;
constexpr int32_t steps = 100;
constexpr float rate = 0.2F;

std::vector<double> hot_spot() {
  std::vector<double> plate(side * side);
  for (int64_t row = side / 2 - 8; row < side / 2 + 8; ++row) std::fill_n(&plate[row * side + side / 2 - 8], 16, 100);
  return plate;
}

/// Bands of equally many rows, on the first tiles of each chip.
class Plate {
 public:
  Plate(const Machine& machine, uint32_t chips, const std::string& codelets) : program(machine, chips) {
    program.use_codelets({tiles::CodeletSource::read(codelets)});
    const auto each =
        static_cast<uint32_t>(std::min<uint64_t>(std::bit_floor<uint64_t>(machine.chip.tiles), side / chips));
    for (uint32_t band = 0; band < chips * each; ++band) bands_.push_back({ChipId{band / each}, TileId{band % each}});

    const auto halo = [&](const char* name) {
      const auto count = std::ssize(bands_) * side;
      return program.variable(name, HostTensor::filled({DataType::float32, {count}}, 0), spread_over(bands_, count));
    };
    above_ = halo("rows above");
    below_ = halo("rows below");
    const auto mapping = spread_over(bands_, side * side);
    const tiles::Slice plate =
        program.variable("plate", HostTensor::from_reals({DataType::float32, {side, side}}, hot_spot()), mapping);
    const tiles::Slice spare = program.temporary(DataType::float32, mapping);

    program.program("main", [&] {
      program.repeat(steps / 2, [&] {
        step(plate, spare);
        step(spare, plate);
      });
      program.compute({{"Report", bands_[bands_.size() / 2], {plate.part(side * side / 2 + side / 2, 1)}, 1}});
    });
  }

  tiles::Program program;

 private:
  void step(tiles::Slice from, tiles::Slice to) {
    const int64_t size = from.size / std::ssize(bands_);
    std::vector<tiles::Copy> halos;
    std::vector<tiles::Vertex> vertices;
    for (int64_t band = 0; band < std::ssize(bands_); ++band) {
      const tiles::Slice above = above_.part(band * side, side);
      const tiles::Slice below = below_.part(band * side, side);
      if (band > 0) halos.push_back({from.part(band * size - side, side), above});
      if (band + 1 < std::ssize(bands_)) halos.push_back({from.part((band + 1) * size, side), below});
      vertices.push_back(
          {"Diffuse", bands_[band], {above, from.part(band * size, size), below, to.part(band * size, size), rate}});
    }
    program.copy(halos);
    program.compute(vertices);
  }

  std::vector<tiles::Location> bands_;
  tiles::Slice above_;
  tiles::Slice below_;
};

std::vector<double> on_the_host() {
  std::vector<double> plate = hot_spot();
  for (int32_t step = 0; step < steps; ++step) {
    const std::vector<double> old = plate;
    const auto at = [&](int64_t i) { return i >= 0 && i < side * side ? old[i] : 0; };
    for (int64_t i = 0; i < side * side; ++i) {
      if (i % side != 0 && i % side != side - 1)
        plate[i] += rate * (at(i - side) + at(i + side) + at(i - 1) + at(i + 1) - 4 * at(i));
    }
  }
  return plate;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2 || argc > 3) throw InputError("usage: heat CODELETS [MACHINE]");
    Machine machine = load_machine(argc > 2 ? argv[2] : "small");
    machine.chips = std::max<int64_t>(machine.chips, 4);
    const auto device = Device::open(machine);
    const std::vector<double> expected = on_the_host();
    for (const uint32_t chips : {1, 4}) {
      Engine engine(std::make_shared<Executable>(Plate(machine, chips, argv[1]).program.compile()), device);
      const RunCounters counters = engine.run();
      const std::vector<double> found = engine.read_tensor("plate").reals();
      double error = 0;
      for (size_t i = 0; i < found.size(); ++i) error = std::max(error, std::abs(found[i] - expected[i]));
      fmt::print("{} chips: {} cycles, within {:.1e} of the host's result\n", chips, counters.total().value, error);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
