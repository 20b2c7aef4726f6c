// Classifies handwritten digits on a simulated IPU. Usage: digits FOLDER [MACHINE]

#include <algorithm>

#include "compiler/compile.hpp"
#include "compiler/onnx/model.hpp"
#include "runtime/model_session.hpp"
#include "runtime/run_summary.hpp"
#include "runtime/tensor/npy_file.hpp"
#include "spec/machine/reader.hpp"
#include "support/error.hpp"

namespace {

using namespace ipusim;

void print_predictions(const HostTensor& scores, const HostTensor& labels) {
  constexpr size_t per_line = 50;
  const int64_t classes = scores.shape()[1];
  const std::vector<double> all = scores.reals();
  std::string written;
  std::string predicted;
  size_t right = 0;
  for (int64_t image = 0; image < scores.shape()[0]; ++image) {
    const auto first = all.begin() + image * classes;
    written += std::to_string(labels.integer(image));
    predicted += std::to_string(std::max_element(first, first + classes) - first);
    right += written.back() == predicted.back() ? 1 : 0;
  }
  for (size_t at = 0; at < written.size(); at += per_line) {
    fmt::print("written         {}\npredicted       {}\n\n", written.substr(at, per_line),
               predicted.substr(at, per_line));
  }
  fmt::print("accuracy        {}% ({} of {})\n", 100 * right / written.size(), right, written.size());
}

void classify(const std::filesystem::path& folder, const Machine& machine) {
  const HostTensor images = load_npy(folder / "images.npy");
  compiler::Graph graph;
  compiler::OnnxModel(folder / "digits.onnx").import_into(graph, {{"images", images.shape()}});
  const auto executable = std::make_shared<Executable>(compiler::compile(graph, machine));

  ModelSession session(executable, Device::open(machine));
  const ModelSession::Result result = session.run({{"images", images}});

  print_predictions(result.outputs[0], load_npy(folder / "labels.npy"));
  fmt::print("tiles           {} of {}\n{}", executable->tiles_used, machine.chip.tiles,
             summarize(result.counters, machine));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2 || argc > 3) throw InputError("usage: digits FOLDER [MACHINE]");
    classify(argv[1], load_machine(argc > 2 ? argv[2] : "mk2"));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
