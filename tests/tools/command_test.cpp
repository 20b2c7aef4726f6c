// The `ipusim` command, as a user or a script meets it.

#include "tests/tools/command.hpp"

#include <google/protobuf/text_format.h>
#include <nlohmann/json.hpp>
#include <onnx/onnx_pb.h>
#include <sys/prctl.h>

#include <csignal>

#include "runtime/tensor/npy_file.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;

std::string digits(const std::string& name) { return source_folder() / "examples/digits" / name; }

/// A model from x, two floats, to y.
std::string model_of(const std::string& body) {
  const std::string type = "type { tensor_type { elem_type: 1 shape { dim { dim_value: 2 } } } }";
  onnx::ModelProto model;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      fmt::format("ir_version: 8 opset_import {{ version: 17 }} graph {{ input {{ name: 'x' {0} }} output {{ name: 'y' "
                  "{0} }} {1} }}",
                  type, body),
      &model));
  return scratch_file("model.onnx", model.SerializeAsString());
}

std::string saved(const HostTensor& tensor) {
  save_npy(tensor, scratch("tensor.npy"));
  return scratch("tensor.npy");
}

std::string refusal(const Words& arguments) { return failure(2, ipusim(arguments)); }

/// Orphans become this process's children, so none can go unnoticed.
class Command : public testing::Test {
  void SetUp() override { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }
  void TearDown() override { EXPECT_THAT(children_of(::getpid()), testing::IsEmpty()); }

 protected:
  const std::string images_ = "--input=images=" + digits("images.npy");
  /// Prints, so that a test knows that it has begun, and never ends.
  const std::string endless_ =
      "li a0, 1; la a1, _start; li a2, 1; li a7, 64; 1: ecall; li a0, 1; addi t0, t0, 1; li t1, 9999; blt t0, t1, 1b; "
      "2: addi t0, t0, 1; j 2b";
};

TEST_F(Command, RunReportsCyclesAndWritesOutputs) {
  const json report =
      json_of({"run", digits("digits.onnx"), images_, "--outputs", scratch("out"), "--iterations", "2"});
  const json& cycles = report["cycles"];
  EXPECT_EQ(cycles["total"], cycles["compute"].get<int>() + cycles["exchange"].get<int>() + cycles["sync"].get<int>() +
                                 cycles["host"].get<int>());
  EXPECT_DOUBLE_EQ(report["simulated_seconds"], cycles["total"].get<double>() / 1.325e9);
  for (const char* key : {"/instructions", "/tiles_used", "/max_tile_bytes", "/wall_seconds/compile",
                          "/wall_seconds/load", "/wall_seconds/run"}) {
    EXPECT_GT(report.at(json::json_pointer(key)).get<double>(), 0) << key;
  }
  EXPECT_TRUE(matches(load_npy(scratch("out/output_0.npy")), load_npy(digits("scores.npy")), 1e-4));
}

TEST_F(Command, ACompiledProgramRunsAlikeOnAServedDevice) {
  json_of({"compile", digits("digits.onnx"), "--shape", "images=100x1x8x8", "--config", "small", "-o",
           scratch("digits.ipux")});
  const json direct = json_of({"run", digits("digits.onnx"), images_, "--config", "small"});
  Process server({ipusim_program(), "serve", "--socket", scratch("socket"), "--config", "small"});
  wait_until([] { return std::filesystem::exists(scratch("socket")); });
  EXPECT_THAT(failure(1, ipusim({"exec", assemble("ebreak"), "--device", scratch("socket")})), Says("breakpoint"));
  EXPECT_EQ(json_of({"run", scratch("digits.ipux"), images_, "--device", scratch("socket")})["cycles"],
            direct["cycles"]);
  ::kill(server.pid(), SIGTERM);
  server.wait();
  EXPECT_FALSE(std::filesystem::exists(scratch("socket")));
  EXPECT_THAT(failure(3, ipusim({"run", scratch("digits.ipux"), images_, "--device", scratch("socket")})),
              Says("cannot reach"));
  EXPECT_THAT(refusal({"run", scratch("digits.ipux"), images_}), Says("chip.tiles", "16", "1472"));
}

TEST_F(Command, TurningAnOptimisationOffChangesTheCyclesButNotTheOutputs) {
  const auto cycles_with = [&](Words options) {
    options.insert(options.begin(),
                   {"run", digits("digits.onnx"), images_, "--config=small", "--outputs", scratch("out")});
    const int64_t cycles = json_of(options)["cycles"]["total"];
    EXPECT_TRUE(matches(load_npy(scratch("out/output_0.npy")), load_npy(digits("scores.npy")), 1e-4));
    return cycles;
  };
  const int64_t optimised = cycles_with({});
  EXPECT_GT(cycles_with({"--without=fuse_elementwise"}), optimised);
  Words without_any;
  for (const char* pass : {"outline_calls", "simplify", "fold_constants", "pipeline_loops", "overlap_transfers",
                           "fuse_elementwise", "merge_exchanges", "share_layers"})
    without_any.push_back(fmt::format("--without={}", pass));
  EXPECT_GT(cycles_with(without_any), optimised);
  EXPECT_THAT(refusal({"run", digits("digits.onnx"), images_, "--without=fold_constant"}),
              Says("'fold_constant'", "did you mean 'fold_constants'"));
}

TEST_F(Command, ThePlanOfAModelThatDoesNotFitIsListed) {
  const Finished run = ipusim({"compile", digits("digits.onnx"), "--shape=images=100x1x8x8", "--config=small",
                               "--set=tile.memory=24KiB", "--print=plan", "-o", scratch("large.ipux")});
  EXPECT_THAT(failure(2, run), Says("tile", "needs"));
  EXPECT_THAT(run.out, Says("in blocks of", "writes s"));
  EXPECT_FALSE(std::filesystem::exists(scratch("large.ipux")));
}

TEST_F(Command, ReplicasShareTheBatch) {
  const Words run = {"run",   digits("digits.onnx"), images_,        "--config",
                     "small", "--outputs",           scratch("out"), "--replicas"};
  const auto with = [&](const char* replicas) {
    Words words = run;
    words.emplace_back(replicas);
    return words;
  };
  const json alone = json_of(with("1"));
  const json four = json_of(with("4"));
  EXPECT_TRUE(matches(load_npy(scratch("out/output_0.npy")), load_npy(digits("scores.npy")), 1e-4));
  EXPECT_LT(four["cycles"]["compute"], alone["cycles"]["compute"].get<int>() / 2);
  EXPECT_THAT(refusal(with("3")), Says("does not divide between 3 replicas"));
  EXPECT_THAT(refusal({"run", digits("digits.onnx"), images_, "--config", "pod4", "--replicas", "5"}),
              Says("5 replicas", "has 4"));
}

TEST_F(Command, DataIsCheckedAgainstExpectedOutputs) {
  const auto run = [](const char* model) {
    return ipusim({"run", onnx_test_data() / "node" / model / "model.onnx", "--data",
                   onnx_test_data() / "node/test_add/test_data_set_0"});
  };
  EXPECT_THAT(run("test_add").out, Says("matches output_0.pb"));
  EXPECT_THAT(failure(1, run("test_mul")), Says("output 'z' is wrong", "was expected"));
}

TEST_F(Command, TheEnvironmentNamesTheDefaultMachine) {
  ::setenv("IPUSIM_CONFIG", "small", 1);
  EXPECT_LE(json_of({"run", digits("digits.onnx"), images_})["tiles_used"], 16);
  EXPECT_GT(json_of({"run", digits("digits.onnx"), images_, "--config", "mk1"})["tiles_used"], 16);
  ::unsetenv("IPUSIM_CONFIG");
}

TEST_F(Command, BadUsageAndMachinesAreRefused) {
  EXPECT_THAT(refusal({"run"}), Says("model"));
  EXPECT_THAT(refusal({"run", digits("digits.onnx"), "--rtol", "nan"}), Says("--rtol"));
  EXPECT_THAT(refusal({"run", digits("digits.onnx"), "--device", ""}), Says("--device"));
  EXPECT_THAT(refusal({"run", digits("digits.onnx"), "--iterations", "0"}), Says("--iterations"));
  EXPECT_THAT(refusal({"run", digits("digits.onnx"), "--config", scratch_file("m.yaml", "tile: {memroy: 1 MiB}")}),
              Says("m.yaml:1:8", "tile.memory"));
}

TEST_F(Command, BadModelsAreRefused) {
  const std::string whole = content_of(digits("digits.onnx"));
  for (const size_t length : {size_t{20}, whole.size() / 2, whole.size() - 1}) {
    EXPECT_THAT(refusal({"run", scratch_file("cut.onnx", whole.substr(0, length)), images_}),
                Says("cut.onnx", "truncated"));
  }
  EXPECT_THAT(refusal({"run", digits("images.npy")}), Says("not an ONNX model"));
  EXPECT_THAT(refusal({"run", scratch_file("empty.onnx", "")}), Says("not an ONNX model"));
  EXPECT_THAT(refusal({"run", scratch("absent.onnx")}), Says("absent.onnx"));
  EXPECT_THAT(
      refusal(
          {"run",
           model_of("node { op_type: 'NonZero' } node { op_type: 'Relu' domain: 'my' } node { op_type: 'NonZero' }")}),
      Says("NonZero (2 nodes), my.Relu"));
  EXPECT_THAT(refusal({"run", model_of("node { op_type: 'Relu' input: 'q' output: 'y' }")}), Says("Relu 'y'", "'q'"));
  EXPECT_THAT(
      refusal(
          {"run", model_of("node { op_type: 'Relu' input: 'x' output: 'y' attribute { name: 'novel' type: INT } }")}),
      Says("'novel' is not supported"));
  EXPECT_THAT(refusal({"run", digits("digits.onnx"), images_, "--config", "small", "--set", "tile.memory=32KiB"}),
              Says("tile 0:", "bytes", "Largest"));
}

TEST_F(Command, NodesMayComeInAnyOrderButNotInACycle) {
  const auto run = [](const std::string& first_input) {
    const std::string nodes =
        "node { op_type: 'Add' input: ['t', 't'] output: 'y' } node { op_type: 'Neg' output: 't' input: '" +
        first_input + "' }";
    return ipusim({"run", model_of(nodes), "--input", "x=" + saved(floats({2}, {1, 2}))});
  };
  EXPECT_THAT(run("x").out, Says(": -2 -4\n"));
  EXPECT_THAT(failure(2, run("y")), Says("'y' is not"));
}

TEST_F(Command, WeightsMayBeInAFileBesideTheModel) {
  const auto run = [](const std::string& location) {
    const std::string weight = fmt::format(
        "initializer {{ name: 'w' data_type: 1 dims: 2 data_location: EXTERNAL external_data {{ key: 'location' value: "
        "'{}' }} }}",
        location);
    return ipusim({"run", model_of(weight + "node { op_type: 'Add' input: ['x', 'w'] output: 'y' }"), "--input",
                   "x=" + saved(floats({2}, {1, 2}))});
  };
  scratch_file("w.bin", {"\0\0\x20\x41\0\0\xa0\x41", 8});
  EXPECT_THAT(run("w.bin").out, Says(": 11 22\n"));
  EXPECT_THAT(failure(2, run("../w.bin")), Says("not inside"));
}

TEST_F(Command, BadInputsAreRefused) {
  const std::string model = digits("digits.onnx");
  EXPECT_THAT(refusal({"run", model, "--input", "image=" + digits("images.npy")}),
              Says("'image'", "did you mean 'images'"));
  EXPECT_THAT(refusal({"run", model, "--input", "images=" + saved(floats({2}, {1, 2}))}),
              Says("'images'", "shape 2", "<batch>x1x8x8"));
  EXPECT_THAT(
      refusal({"run", model, "--input", "images=" + saved(HostTensor::filled({DataType::int32, {1, 1, 8, 8}}, 0))}),
      Says("int32", "float32"));
  EXPECT_THAT(refusal({"run", model}), Says("'images'", "open shape"));
  EXPECT_THAT(refusal({"run", model, "--shape", "images=1x1x8x8"}), Says("'images'", "missing", "--random-inputs"));
}

TEST_F(Command, EmptyAndPrimeBatchesRun) {
  for (const char* machine : {"small", "mk2"}) {
    for (const int batch : {0, 1, 37}) {
      const json report = json_of({"run", digits("digits.onnx"), "--config", machine, "--shape",
                                   fmt::format("images={}x1x8x8", batch), "--random-inputs"});
      EXPECT_EQ(report["outputs"][0]["shape"], json({batch, 10}));
    }
  }
}

TEST_F(Command, ExecGivesOutputAndExitCodes) {
  const std::string elf = assemble(
      "li a0, 1; la a1, 1f; li a2, 3; li a7, 64; ecall; csrr a0, 0xcc0; li a7, 93; ecall; 1: .ascii \"hi\\n\"");
  EXPECT_EQ(ipusim({"exec", elf}).out, "hi\n");
  const Finished three = ipusim({"exec", elf, "--tiles", "3", "--json"});
  EXPECT_THAT(failure(1, three), Says("tile 0:1 exited with status 1"));
  EXPECT_EQ(json::parse(three.out)["exit_codes"], json({0, 1, 2}));
  EXPECT_EQ(json::parse(three.out)["output"], "hi\n");
  EXPECT_THAT(refusal({"exec", ipusim_program()}), Says("ipusim"));
  EXPECT_THAT(refusal({"exec", elf, "--tiles", "17", "--config", "small"}), Says("17 tiles"));
}

TEST_F(Command, FaultsInTileCodeAreLocated) {
  const auto fault = [](const std::string& source) {
    return failure(1, ipusim({"exec", assemble(source), "--max-cycles", "100000"}));
  };
  EXPECT_THAT(fault(".word 0xffffffff"), Says("tile 0:0, supervisor, pc 0x", "illegal instruction 0xffffffff"));
  EXPECT_THAT(fault("lw a0, 16(x0)"), Says("load from the bad address 0x10"));
  EXPECT_THAT(fault("sw a0, 0(sp)"), Says("store to the bad address 0xac000"));
  EXPECT_THAT(fault("jr x0"), Says("jump to"));
  EXPECT_THAT(fault("1: addi a0, a0, 1; j 1b"), Says("100000 cycles", "endless loop"));
  EXPECT_THAT(failure(1, ipusim({"exec", assemble("j _start")})), Says("endless loop"));
}

TEST_F(Command, AKilledDeviceIsADeviceError) {
  Process command({ipusim_program(), "exec", assemble(endless_), "--max-cycles", "0"});
  wait_until([&] { return !command.out().empty(); });
  ::kill(children_of(command.pid()).at(0), SIGKILL);
  EXPECT_THAT(failure(3, command.wait()), Says("device process was killed"));
}

TEST_F(Command, AnInterruptStopsEverything) {
  Process command({ipusim_program(), "exec", assemble(endless_), "--max-cycles", "0", "--tiles", "100"});
  wait_until([&] { return !command.out().empty(); });
  ::kill(command.pid(), SIGINT);
  EXPECT_EQ(command.wait().status, 130);
}

}  // namespace
}  // namespace ipusim::test
