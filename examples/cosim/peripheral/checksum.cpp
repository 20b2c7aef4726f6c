// Has two tiles each find the CRC-32 of their own text. Usage: checksum MACHINE CODELET

#include "compiler/tile_api/program.hpp"
#include "runtime/engine.hpp"
#include "spec/machine/reader.hpp"

using namespace ipusim;

namespace {

void run(const Machine& machine, const char* codelet) {
  constexpr std::string_view texts = "Tile zero's textThe other tile's";
  constexpr int64_t words = texts.size() / 8;
  const HostTensor data({DataType::int32, {2 * words}}, Blob::owning(std::string(texts)));

  tiles::Program program(machine);
  program.use_codelets({tiles::CodeletSource::read(codelet)});
  const tiles::Location first{ChipId{0}, TileId{0}}, second{ChipId{0}, TileId{1}};
  const tiles::Slice text = program.variable("text", data, {{first, words}, {second, words}});
  const tiles::Slice crc =
      program.variable("crc", HostTensor::filled({DataType::int32, {2}}, 0), {{first, 1}, {second, 1}});
  program.program("main", [&] {
    program.compute({{"Checksum", first, {text.part(0, words), crc.part(0, 1)}},
                     {"Checksum", second, {text.part(words, words), crc.part(1, 1)}}});
  });

  Engine engine(std::make_shared<Executable>(program.compile()), Device::open(machine));
  const RunCounters counters = engine.run();
  const HostTensor results = engine.read_tensor("crc");
  for (int64_t tile = 0; tile < 2; ++tile)
    fmt::print("{:08x}  {}\n", static_cast<uint32_t>(results.integer(tile)), texts.substr(4 * words * tile, 4 * words));
  fmt::print("{} cycles\n", counters.total().value);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw InputError("usage: checksum MACHINE CODELET");
    run(load_machine(argv[1]), argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
