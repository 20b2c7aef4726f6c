// ONNX's own test data, and the demo against PyTorch's outputs.

#include <cstdlib>
#include <fstream>

#include "compiler/onnx/model.hpp"
#include "runtime/comparison.hpp"
#include "runtime/npy_file.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

HostTensors run_model(const OnnxModel& model, const NamedTensors& inputs, const Machine& machine) {
  Graph graph;
  model.import_into(graph, {}, inputs);
  return ModelSession(std::make_shared<Executable>(compile(graph, machine)), device_for(machine)).run(inputs).outputs;
}

/// Their expected outputs are one generator's draws.
bool is_random(const std::string& name) {
  return name.starts_with("test_bernoulli") ||
         (name.starts_with("test_training_dropout") && name.find("zero_ratio") == std::string::npos);
}

/// A case is either refused or right. Returns how many were right.
int run_cases(const std::string& group, const Machine& machine) {
  int passed = 0;
  for (const auto& entry : std::filesystem::directory_iterator(onnx_test_data() / group)) {
    if (is_random(entry.path().filename())) continue;
    const auto tensor = [&](std::string_view kind, size_t index) {
      return load_onnx_tensor(entry.path() / fmt::format("test_data_set_0/{}_{}.pb", kind, index));
    };
    HostTensors outputs;
    try {
      const OnnxModel model(entry.path() / "model.onnx");
      NamedTensors inputs;
      for (const std::string& name : model.input_names()) inputs.emplace(name, tensor("input", inputs.size()));
      outputs = run_model(model, inputs, machine);
    } catch (const InputError&) {
      continue;
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      EXPECT_EQ(compare(outputs[i], tensor("output", i), {1e-3, 1e-6}).mismatch, "") << entry.path();
    ++passed;
  }
  return passed;
}

TEST(Onnx, NodeCasesOnSmall) { EXPECT_GE(run_cases("node", load_machine("small")), 836); }
TEST(OnnxLong, NodeCasesOnMk2) { EXPECT_GE(run_cases("node", load_machine("mk2")), 836); }
TEST(OnnxLong, CasesConvertedFromPyTorch) {
  for (const char* machine : {"small", "mk2"}) EXPECT_EQ(run_cases("pytorch-converted", load_machine(machine)), 82);
}
TEST(Onnx, PyTorchOperatorCases) { EXPECT_GE(run_cases("pytorch-operator", load_machine("small")), 30); }

TEST(Onnx, TheDemoGivesPyTorchsScoresOnEveryShippedChip) {
  const auto folder = source_folder() / "examples/digits";
  for (const char* machine : {"small", "mk1", "mk2"}) {
    const HostTensors scores = run_model(OnnxModel(folder / "digits.onnx"),
                                         {{"images", load_npy(folder / "images.npy")}}, load_machine(machine));
    EXPECT_TRUE(matches(scores[0], load_npy(folder / "scores.npy"), 1e-4)) << machine;
  }
}

TEST(Onnx, TheManualsOperatorTableIsFresh) {
  const auto path = source_folder() / "docs/onnx.md";
  std::string manual = content_of(path);
  const size_t start = manual.find("| Group | Operators |");
  ASSERT_NE(start, std::string::npos);
  const size_t length = manual.find("\n\n", start) + 1 - start;
  if (std::getenv("IPUSIM_UPDATE_DOCS") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
    std::ofstream(path) << manual.replace(start, length, onnx_operator_table());
  } else {
    EXPECT_EQ(manual.substr(start, length), onnx_operator_table()) << "run this test with IPUSIM_UPDATE_DOCS=1";
  }
}

}  // namespace
}  // namespace ipusim::test
