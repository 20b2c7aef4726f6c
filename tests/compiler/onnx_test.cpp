// ONNX's own test data, and the demo against PyTorch's outputs.

#include "compiler/onnx/model.hpp"
#include "runtime/comparison.hpp"
#include "runtime/npy_file.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

HostTensors run_model(const OnnxModel& model, const NamedTensors& inputs, const Machine& machine) {
  NamedShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  Graph graph;
  model.import_into(graph, shapes);
  return ModelSession(std::make_shared<Executable>(compile(graph, machine)), device_for(machine)).run(inputs).outputs;
}

/// A case is either refused or right. Returns how many were right.
int run_cases(const std::string& group, const Machine& machine) {
  int passed = 0;
  for (const auto& entry : std::filesystem::directory_iterator(onnx_test_data() / group)) {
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

TEST(Onnx, NodeCasesOnSmall) { EXPECT_GE(run_cases("node", load_machine("small")), 550); }
TEST(OnnxLong, NodeCasesOnMk2) { EXPECT_GE(run_cases("node", load_machine("mk2")), 550); }
TEST(OnnxLong, CasesConvertedFromPyTorch) { EXPECT_EQ(run_cases("pytorch-converted", load_machine("mk2")), 82); }
TEST(Onnx, PyTorchOperatorCases) { EXPECT_GE(run_cases("pytorch-operator", load_machine("small")), 30); }

TEST(Onnx, TheDemoGivesPyTorchsScoresOnEveryShippedChip) {
  const auto folder = source_folder() / "examples/digits";
  for (const char* machine : {"small", "mk1", "mk2"}) {
    const HostTensors scores = run_model(OnnxModel(folder / "digits.onnx"),
                                         {{"images", load_npy(folder / "images.npy")}}, load_machine(machine));
    EXPECT_TRUE(matches(scores[0], load_npy(folder / "scores.npy"), 1e-4)) << machine;
  }
}

TEST(Onnx, TheManualListsEveryOperator) {
  const std::string manual = content_of(source_folder() / "docs/onnx.md");
  for (const std::string_view name : supported_onnx_operators()) EXPECT_THAT(manual, Says(fmt::format("`{}`", name)));
}

}  // namespace
}  // namespace ipusim::test
