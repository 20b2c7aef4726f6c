// ONNX's own test data, and the demo against PyTorch's outputs.

#include <cstdlib>
#include <fstream>
#include <map>

#include "compiler/onnx/model.hpp"
#include "runtime/tensor/comparison.hpp"
#include "runtime/tensor/npy_file.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

HostTensors run_model(const OnnxModel& model, const NamedTensors& inputs, const Machine& machine) {
  Graph graph;
  model.import_into(graph, {}, inputs);
  return ModelSession(std::make_shared<Executable>(compile(graph, machine)), device_for(machine)).run(inputs).outputs;
}

/// From onnx_refusals.txt: for each listed case of a group, the phrase that its error must have. That is empty for a
/// case whose outputs cannot be compared.
std::map<std::string, std::string> expected_refusals(const std::string& group) {
  std::ifstream file(source_folder() / "tests/compiler/onnx_refusals.txt");
  EXPECT_TRUE(file.is_open());
  std::map<std::string, std::string> refusals;
  // Opset 18 brought BitwiseAnd.
  const char* release = std::filesystem::exists(onnx_test_data() / "node/test_bitwise_and_i32_2d") ? " 1.17" : " 1.12";
  std::string phrase;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('[') && line.ends_with(']')) phrase = line.substr(1, line.size() - 2);
    if (!line.starts_with(group + '/')) continue;
    const std::string path = line.substr(0, line.find(' '));
    if (line == path || line.ends_with(release)) refusals.emplace(path.substr(group.size() + 1), phrase);
  }
  return refusals;
}

HostTensor case_tensor(const std::filesystem::path& folder, std::string_view kind, size_t index) {
  return load_onnx_tensor(folder / fmt::format("test_data_set_0/{}_{}.pb", kind, index));
}

HostTensors run_case(const std::filesystem::path& folder, const Machine& machine) {
  const OnnxModel model(folder / "model.onnx");
  NamedTensors inputs;
  for (const std::string& name : model.input_names()) inputs.emplace(name, case_tensor(folder, "input", inputs.size()));
  return run_model(model, inputs, machine);
}

/// Each case must be right, unless it is listed, and then it must be refused for the listed reason.
void run_cases(const std::string& group, const Machine& machine) {
  auto refusals = expected_refusals(group);
  int right = 0;
  for (const auto& entry : std::filesystem::directory_iterator(onnx_test_data() / group)) {
    const std::string name = entry.path().filename();
    const auto listed = refusals.extract(name);
    SCOPED_TRACE(name);
    if (listed && !listed.mapped().empty()) {
      const auto attempt = [&] {
        run_case(entry.path(), machine);
        case_tensor(entry.path(), "output", 0);
      };
      EXPECT_THAT(error_of(attempt), HasSubstr(listed.mapped()));
      continue;
    }
    try {
      const HostTensors outputs = run_case(entry.path(), machine);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const HostTensor expected = case_tensor(entry.path(), "output", i);
        EXPECT_EQ(outputs[i].type(), expected.type());
        EXPECT_EQ(listed ? "" : compare(outputs[i], expected, {1e-3, 1e-6}).mismatch, "");
      }
      ++right;
    } catch (const InputError& error) {
      ADD_FAILURE() << group << '/' << name << " is refused, and is not listed: " << error.what();
    }
  }
  EXPECT_GT(right, 0);
  EXPECT_THAT(refusals, testing::IsEmpty()) << "these are listed, but are no cases";
}

TEST(Onnx, NodeCasesOnSmall) { run_cases("node", load_machine("small")); }
TEST(OnnxLong, NodeCasesOnMk2) { run_cases("node", load_machine("mk2")); }
TEST(OnnxLong, CasesConvertedFromPyTorch) {
  for (const char* machine : {"small", "mk2"}) run_cases("pytorch-converted", load_machine(machine));
}
TEST(Onnx, PyTorchOperatorCases) { run_cases("pytorch-operator", load_machine("small")); }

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
