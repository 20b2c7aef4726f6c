#include "tests/fuzz/yaml_text.hpp"
#include "tools/sweep/sweep_file.hpp"

namespace ipusim::fuzz {
namespace {

const std::string model = content_of(SOURCE_FOLDER "/examples/digits/digits.onnx");

void run(const std::string& input) {
  static const std::array neighbours = {scratch_file("model.onnx", model),
                                        scratch_file("machine.yaml", "chip.tiles: 4\n")};
  sweep::Overrides overrides;
  if (input.starts_with("#overridden\n")) overrides = {neighbours[0], "small", {"chip.tiles=8"}};
  const sweep::Sweep sweep = sweep::read_sweep(scratch_file("input", input), overrides);
  if (sweep.search) return;
  const std::vector<sweep::Point> points = sweep::list_points(sweep);
  require(!points.empty() && points.size() <= sweep::max_points, "the number of points is within its limit");
  std::ignore = sweep::describe(sweep, points.back());
}

std::vector<std::string> seeds() {
  const std::string sweep =
      "model: model.onnx\nconfig: [small, machine.yaml]\nshapes:\n  images: [batch, 1, 8, 8]\n"
      "machine:\n  chip: {tiles: [2, 4]}\n  tile.memory: 64 KiB\nparameters:\n  batch: [1, 2]\n  replicas: 2\n";
  return {sweep,
          "#overridden\n" + sweep,
          "generator: transformer\n",
          sweep +
              "tie: [[chip.tiles, batch]]\nlimits: {area: 9 mm2, power: 1 W}\nobjectives: [energy]\nreuse_executables: "
              "true\n",
          sweep + "search: {points: 3, seed: 1}\n",
          "bench: sync\nparameters: {tiles: &a [1, 2], b: *a}\n"};
}

}  // namespace

const Target target{.run = run, .seeds = seeds, .mutate = mutate_yaml, .names_files = true};

}  // namespace ipusim::fuzz
