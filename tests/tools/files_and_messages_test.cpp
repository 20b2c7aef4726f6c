// What the command reads and writes, and what it says when it fails.

#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>
#include <sys/stat.h>

#include "runtime/tensor/npy_file.hpp"
#include "support/internal_error.hpp"
#include "tests/support/graphs.hpp"
#include "tests/tools/command.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view two_floats = "type { tensor_type { elem_type: 1 shape { dim { dim_value: 2 } } } }";
const std::string add_w = "node { op_type: 'Add' input: ['x', 'w'] output: 'y' }";
const std::string negate = "node { op_type: 'Neg' input: 'x' output: 'y' }";

/// A model from x, two floats, to y.
std::string model_of(const std::string& body, int opset = 17, const std::string& name = "model.onnx") {
  onnx::ModelProto model;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      fmt::format("ir_version: 8 opset_import {{ version: {2} }} graph {{ input {{ name: 'x' {0} }} "
                  "output {{ name: 'y' {0} }} {1} }}",
                  two_floats, body, opset),
      &model));
  return scratch_file(name, model.SerializeAsString());
}

std::string input(const std::string& name, const std::vector<double>& values) {
  save_npy(floats({std::ssize(values)}, values), scratch(name + ".npy"));
  return fmt::format("--input={}={}.npy", name, scratch(name));
}

Finished run(const std::string& model, const Words& more = {}) {
  Words words = {"run", model, "--config=small", input("x", {1, 2})};
  words.insert(words.end(), more.begin(), more.end());
  return ipusim(words);
}

std::string external_weight(const std::string& location) {
  return fmt::format(
      "initializer {{ name: 'w' data_type: 1 dims: 2 data_location: EXTERNAL "
      "external_data {{ key: 'location' value: '{}' }} }} {}",
      location, add_w);
}

constexpr std::string_view ten_and_twenty{"\0\0\x20\x41\0\0\xa0\x41", 8};

TEST(ExternalData, LinksMayNotLeadOutOfTheModelsFolder) {
  fs::create_directories(scratch("model"));
  fs::create_directories(scratch("model-secrets"));
  scratch_file("model-secrets/w.bin", ten_and_twenty);
  scratch_file("model/real.bin", ten_and_twenty);
  fs::create_symlink("../model-secrets/w.bin", scratch("model/w.bin"));
  fs::create_symlink("../model-secrets", scratch("model/folder"));
  fs::create_symlink("real.bin", scratch("model/inside.bin"));
  ASSERT_EQ(::mkfifo(scratch("model/pipe").c_str(), 0600), 0);
  const auto with = [](const std::string& location) {
    return run(model_of(external_weight(location), 17, "model/model.onnx"));
  };
  EXPECT_THAT(failure(2, with("w.bin")), Says("'w.bin'", "link", "outside the model's folder"));
  EXPECT_THAT(failure(2, with("folder/w.bin")), Says("outside the model's folder"));
  EXPECT_THAT(failure(2, with("pipe")), Says("not a regular file"));
  EXPECT_THAT(failure(2, with("real.bin\\000.txt")), Says("NUL"));
  EXPECT_THAT(with("inside.bin").out, Says(": 11 22\n"));
}

TEST(ExternalData, HuggingFacesCacheOfLinksOpens) {
  fs::create_directories(scratch("hub/blobs"));
  fs::create_directories(scratch("hub/snapshots/1/onnx"));
  model_of(external_weight("model.onnx_data"), 17, "hub/blobs/a");
  scratch_file("hub/blobs/b", ten_and_twenty);
  fs::create_symlink("../../../blobs/a", scratch("hub/snapshots/1/onnx/model.onnx"));
  fs::create_symlink("../../../blobs/b", scratch("hub/snapshots/1/onnx/model.onnx_data"));
  EXPECT_THAT(run(scratch("hub/snapshots/1/onnx/model.onnx")).out, Says(": 11 22\n"));
}

TEST(Opsets, OneThatTheRulesDoNotCoverIsNamed) {
  for (const int opset : {1, 5, 30, 99}) {
    const Finished finished = run(model_of(negate, opset));
    EXPECT_THAT(finished.err, Says("warning: ", fmt::format("uses opset {},", opset)));
    EXPECT_THAT(finished.out, Says(": -1 -2\n"));
  }
  for (const int opset : {6, 29}) EXPECT_EQ(run(model_of(negate, opset)).err, "");
  EXPECT_THAT(failure(2, run(model_of(negate, -3))), Says("opset -3"));
}

TEST(Opsets, OfTwoImportsTheHigherCounts) {
  onnx::ModelProto model;
  ASSERT_TRUE(model.ParseFromString(content_of(model_of(negate, 17))));
  onnx::OperatorSetIdProto& second = *model.add_opset_import();
  second.set_domain("ai.onnx");
  second.set_version(99);
  EXPECT_THAT(run(scratch_file("twice.onnx", model.SerializeAsString())).err, Says("uses opset 99,"));
}

TEST(Initializers, AreOverriddenByTheFilesOfADataFolderThatNameThem) {
  const std::string model = model_of(
      fmt::format("input {{ name: 'w' {} }} initializer {{ name: 'w' data_type: 1 dims: 2 float_data: [10, 20] }} "
                  "node {{ op_type: 'Sub' input: ['x', 'w'] output: 'y' }}",
                  two_floats));
  fs::create_directories(scratch("data"));
  const auto write = [](int number, const std::string& fields) {
    onnx::TensorProto tensor;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString("data_type: 1 dims: 2 " + fields, &tensor));
    scratch_file(fmt::format("data/input_{}.pb", number), tensor.SerializeAsString());
  };
  for (const int place : {0, 1}) {
    write(place, "name: 'w' float_data: [100, 200]");
    write(1 - place, "float_data: [1, 2]");
    EXPECT_THAT(ipusim({"run", model, "--config=small", "--data", scratch("data")}).out, Says(": -99 -198\n"));
  }
}

TEST(Initializers, AreOnlyTheDefaultsOfInputs) {
  const std::string weight = "initializer { name: 'w' data_type: 1 dims: 2 float_data: [10, 20] } " + add_w;
  const std::string model = model_of(fmt::format("input {{ name: 'w' {} }} {}", two_floats, weight));
  const std::string given = input("w", {100, 200});
  EXPECT_THAT(run(model).out, Says(": 11 22\n"));
  EXPECT_THAT(run(model, {given}).out, Says(": 101 202\n"));
  EXPECT_THAT(ipusim({"run", model, "--config=small", "--replicas=2", input("x", {1, 2, 3, 4}), given}).out,
              Says(": 101 202 103 204\n"));

  json_of({"compile", model, "--config=small", "--shape=w=2", "-o", scratch("open.ipux")});
  EXPECT_THAT(run(scratch("open.ipux"), {given}).out, Says(": 101 202\n"));
  json_of({"compile", model, "--config=small", "-o", scratch("closed.ipux")});
  EXPECT_THAT(failure(2, run(scratch("closed.ipux"), {given})), Says("'w' is a weight", "when compiling"));
  EXPECT_THAT(failure(2, run(model_of(weight), {given})), Says("no input named 'w'"));
}

TEST(ElfFiles, DataAndCodeAreLoadedAtTheirPhysicalAddresses) {
  // As start-up code does, this reads its data from where that was loaded.
  const std::string source = scratch_file("rom.s", R"(
    .globl _start
    _start: lui t0, %hi(stored); lw a0, %lo(stored)(t0); li a7, 93; ecall
    .data
    .word 42
  )");
  for (const char* code_at : {"0x10000", "0x12000"}) {
    const std::string script = scratch_file("rom.ld", fmt::format(R"(
      SECTIONS {{
        .text 0x10000 : AT({}) {{ *(.text) }}
        .data 0x20000 : AT(0x11000) {{ *(.data) }}
        stored = LOADADDR(.data);
      }})",
                                                                  code_at));
    const Finished built = Process({tile_compiler(), "--target=riscv32", "-march=rv32imf", "-mabi=ilp32f", "-mno-relax",
                                    "-nostdlib", "-fuse-ld=lld", "-Wl,-T," + script, source, "-o", scratch("rom.elf")})
                               .wait();
    ASSERT_EQ(built.status, 0) << built.err;
    EXPECT_EQ(json_of({"exec", scratch("rom.elf"), "--config=small"}, 1)["exit_codes"], json({42}));
  }
}

TEST(Outputs, ThoseOfAnEarlierModelAreRemovedAndOtherFilesStay) {
  fs::create_directories(scratch("out"));
  for (const char* name : {"output_1.npy", "output_12.npy", "output_01.npy", "output_1.pb", "input_1.npy"})
    scratch_file(fmt::format("out/{}", name), "old");
  EXPECT_EQ(run(model_of(negate), {"--outputs", scratch("out")}).status, 0);
  Words left;
  for (const fs::path& path : fs::directory_iterator(scratch("out"))) left.push_back(path.filename());
  EXPECT_THAT(left, testing::UnorderedElementsAre("output_0.npy", "output_01.npy", "output_1.pb", "input_1.npy"));
}

TEST(Outputs, ALinkStaysAndItsTargetIsWritten) {
  const auto compile_to = [](const std::string& path) {
    return ipusim({"compile", model_of(negate), "--config=small", "-o", path});
  };
  fs::create_directories(scratch("links"));
  scratch_file("old.ipux", "old");
  fs::create_symlink("../old.ipux", scratch("links/old"));
  fs::create_symlink("old", scratch("links/twice"));
  fs::create_symlink("../new.ipux", scratch("links/dangling"));
  fs::create_symlink("loop", scratch("links/loop"));
  for (const auto& [link, target] : {std::pair("links/twice", "old.ipux"), std::pair("links/dangling", "new.ipux")}) {
    EXPECT_EQ(compile_to(scratch(link)).status, 0);
    EXPECT_TRUE(fs::is_symlink(scratch(link)));
    EXPECT_THAT(run(scratch(target)).out, Says(": -1 -2\n"));
  }
  EXPECT_THAT(failure(2, compile_to(scratch("links/loop"))), Says("cannot write", "symbolic links"));
  EXPECT_TRUE(fs::is_symlink(scratch("links/loop")));
}

TEST(Outputs, AFileThatIsReplacedKeepsItsPermissionsAndMayHaveTheLongestName) {
  const std::string path = scratch_file(std::string(255, 'n'), "old");
  const fs::perms owners = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, owners);
  json_of({"compile", model_of(negate), "--config=small", "-o", path});
  EXPECT_EQ(fs::status(path).permissions(), owners);
  EXPECT_THAT(run(path).out, Says(": -1 -2\n"));
}

/// It loops for ever on the device.
std::string endless_model() {
  return model_of(R"(
    initializer { name: 'go' data_type: 9 int32_data: 1 }
    node { op_type: 'Loop' input: ['', 'go', 'x'] output: 'y' attribute { name: 'body' type: GRAPH g {
      input { name: 'i' } input { name: 'c' } input { name: 'v' }
      node { op_type: 'Neg' input: 'v' output: 'next' }
      node { op_type: 'ReduceSumSquare' input: 'v' output: 's' attribute { name: 'keepdims' type: INT i: 0 } }
      node { op_type: 'Equal' input: ['s', 's'] output: 'again' }
      output { name: 'again' } output { name: 'next' } } } })");
}

void expect_a_profile_in(const std::string& folder) {
  const int64_t total = json::parse(content_of(folder + "/profile.json"))["cycles"]["total"];
  const json trace = json::parse(content_of(folder + "/trace.json"));
  EXPECT_GT(total, 0);
  EXPECT_THAT(trace["traceEvents"].dump(), Says("next"));
  EXPECT_EQ(ipusim({"report", folder}).status, 0);
}

TEST(PartialProfiles, AreWrittenAtAnInterrupt) {
  const Served device("device");
  Process command({ipusim_program(), "run", endless_model(), input("x", {1, 2}), "--device", device.socket, "--json",
                   "--profile", scratch("interrupted")});
  wait_until([&] {
    const json status = device.info();
    return status["state"] == "running" && status["chips"][0]["tiles"][0]["cycle"] > 20'000;
  });
  ::kill(command.pid(), SIGINT);
  const Finished finished = command.wait();
  EXPECT_EQ(finished.status, 130);
  EXPECT_EQ(json::parse(finished.out), json({{"error", "interrupted"}}));
  expect_a_profile_in(scratch("interrupted"));
}

TEST(PartialProfiles, AreWrittenWhenTheProgramFails) {
  EXPECT_THAT(failure(1, run(endless_model(), {"--max-cycles=20000", "--profile", scratch("failed")})), Says("20000"));
  expect_a_profile_in(scratch("failed"));
}

TEST(PartialProfiles, AreWrittenWhenTheDeviceFails) {
  const Words options = {"--set", "faults={kind: hung_tile, cycle: 20000, tile: 0}", "--profile", scratch("faulted")};
  EXPECT_THAT(failure(3, run(endless_model(), options)), Says("IPU_RESET"));
  expect_a_profile_in(scratch("faulted"));
}

TEST(JsonOption, EveryFailureGivesOneObjectWithItsError) {
  const std::string nothing = scratch("nothing");
  const std::vector<std::pair<int, Words>> failures = {
      {1, {"exec", assemble(".word 0xffffffff")}},
      {1, {"exec", assemble("li a0, 3; li a7, 93; ecall")}},
      {2, {"run", nothing}},
      {2, {"run", "--no-such-option"}},
      {3, {"run", model_of(negate), "--random-inputs", "--set", "faults={kind: hung_tile, cycle: 1}"}},
      {2, {"compile", nothing, "-o", nothing + ".ipux"}},
      {2, {"bench", "nothing"}},
      {2, {"validate", "--device", nothing}},
      {2, {"report", nothing}},
      {2, {"sweep", nothing}},
      {2, {"generate", "transformer", "--layers=0", "-o", nothing}},
      {3, {"info", "--device", nothing}},
      {2, {"inject"}},
      {2, {"debug"}},
      {2, {"serve", "--socket", nothing}},
      {2, {"conformance", "--config=small", "--driver", nothing}},
      {2, {"replay", nothing}},
      {2, {"no-such-subcommand"}},
  };
  for (auto [status, words] : failures) {
    words.emplace_back("--json");
    const Finished finished = ipusim(words);
    EXPECT_EQ(failure(status, finished), fmt::format("error: {}\n", json::parse(finished.out).value("error", "")))
        << words[0];
  }
}

TEST(JsonOption, AnInterruptGivesAnObjectToo) {
  const Served device("device");
  Process command({ipusim_program(), "run", endless_model(), input("x", {1, 2}), "--device", device.socket, "--json"});
  wait_until([&] { return device.info()["state"] == "running"; });
  ::kill(command.pid(), SIGTERM);
  const Finished finished = command.wait();
  EXPECT_EQ(finished.status, 143);
  EXPECT_EQ(json::parse(finished.out), json({{"error", "interrupted"}}));
}

TEST(StrayExceptions, NameTheSubcommand) {
  const auto subcommand = [] { return std::vector<int>().at(0); };
  EXPECT_EXIT(std::_Exit(cli::run_to_the_end("running 'ipusim run'", false, subcommand)), testing::ExitedWithCode(3),
              "^error: internal error while running 'ipusim run': ");
}

/// The first plan has a buffer larger than a tile, inside a function that lowering has not yet seen called.
TEST(StrayExceptions, AFunctionThatDoesNotFitIsReportedAsSuch) {
  EXPECT_THAT(failure(2, ipusim({"bench", "matmul", "--m=880", "--k=880", "--n=880", "--config=small"})),
              testing::ContainsRegex("needs [0-9]+ KiB.*'repetition' [0-9]{3} KiB"));
}

TEST(StrayExceptionsLong, AFunctionThatDoesNotFitAtFirstIsPlannedAgain) {
  const json report = json_of({"bench", "matmul", "--m=4096", "--k=4096", "--n=4096", "--dtype=f32", "--config=bow"});
  EXPECT_GT(report["flops_per_second"], 1e13);
}

}  // namespace
}  // namespace ipusim::test
