#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

Machine read(std::string_view yaml) { return load_machine(scratch_file("mine.yaml", yaml)); }
std::string refusal(const std::string& yaml) {
  return error_of([&] { read(yaml); });
}

TEST(Machine, ShippedOnesHaveThePublishedFigures) {
  const Machine mk1 = load_machine("mk1");
  EXPECT_EQ(std::tuple(mk1.chip.tiles, mk1.tile.memory, mk1.chip.clock), std::tuple(1216, 256 << 10, 1'600'000'000));
  const Machine mk2 = load_machine("mk2");
  EXPECT_EQ(std::tuple(mk2.chip.tiles, mk2.tile.memory, mk2.chip.clock), std::tuple(1472, 624 << 10, 1'325'000'000));
  EXPECT_EQ(load_machine("bow").chip.clock, 1'850'000'000);
  const Machine c600 = load_machine("c600");
  EXPECT_EQ(std::tuple(c600.chip.clock, c600.host.rate_out, c600.host.chips_per_link),
            std::tuple(1'500'000'000, 11'700'000'000, 1));
  EXPECT_EQ(load_machine("small").chip.tiles, 16);
  EXPECT_EQ(std::pair(load_machine("pod4").chips, load_machine("pod16").chips), std::pair(4L, 16L));
}

TEST(Machine, SurvivesBeingWrittenOut) {
  for (const EmbeddedFile& file : shipped_machines()) {
    const Machine machine = load_machine(std::string(file.name));
    const Machine copy = parse_machine(to_yaml(machine), "copy");
    for (const MachineKey& key : machine_keys()) EXPECT_EQ(key.get(copy), key.get(machine)) << key.path;
  }
}

TEST(Machine, FilesExtendEachOtherAndSettingsComeLast) {
  scratch_file("base.yaml", "extends: mk1\nchip: {tiles: 8}\ntile: {workers: 2}\n");
  const std::string path = scratch_file("top.yaml", "tile:\n  workers: 3\n  memory: 0.5 MiB\nextends: base.yaml\n");
  const Machine machine = load_machine(path, std::vector<std::string>{"chip.clock=900MHz"});
  EXPECT_EQ(std::tuple(machine.chip.tiles, machine.tile.workers, machine.tile.memory), std::tuple(8, 3, 512 << 10));
  EXPECT_EQ(machine.chip.clock, 900'000'000);
  EXPECT_EQ(machine.matrix.macs_f32, 8);
}

TEST(Machine, ReadsFilesAsEditorsSaveThem) {
  EXPECT_EQ(read("\xef\xbb\xbf"
                 "extends: small\r\nchip:\r\n  tiles: 12  \r\n")
                .chip.tiles,
            12);
  EXPECT_EQ(read("# mine\rchip:\r  tiles: 12\r").chip.tiles, 12);
  EXPECT_EQ(read("chip: {clock: 2\u00a0GHz}").chip.clock, 2'000'000'000);
  EXPECT_EQ(read("---\nchip.tiles: '12' # a comment").chip.tiles, 12);
}

TEST(Machine, MistakesAreNamedWithTheirPlaceAndAHint) {
  EXPECT_THAT(refusal("extends: mk2\ntile:\n  memroy: 64 KiB\n"),
              Says("mine.yaml:3:3", "tile.memroy", "did you mean 'tile.memory'"));
  EXPECT_THAT(refusal("chip:\n  tiles: 4\n  tiles: 8\n"), Says("mine.yaml:3:3", "chip.tiles", "line 2"));
  EXPECT_THAT(refusal("chip:\n  tiles: 0\n"), Says("mine.yaml:2:", "out of range", "from 1 to"));
  EXPECT_THAT(refusal("tile:\n  memory: 624\n"), Says("mine.yaml:2:", "unit", "624 KiB"));
  EXPECT_THAT(refusal("chip: {clock: 1 KiB}\n"), Says("mine.yaml:1:", "unknown unit 'KiB'"));
  EXPECT_THAT(refusal("chip: {tiles: 1.5}\n"), Says("mine.yaml:1:", "1.5"));
  EXPECT_THAT(refusal("topology: tours\n"), Says("mine.yaml:1:", "did you mean 'torus'"));
  EXPECT_THAT(refusal("chip:\n\ttiles: 4\n"), Says("mine.yaml:2:", "line 2 has a tab"));
  EXPECT_THAT(refusal("extends: mk3\n"), Says("mine.yaml:1:", "mk3"));
  EXPECT_THAT(error_of([] { load_machine("mk2", std::vector<std::string>{"chip.tile=3"}); }), Says("chip.tiles"));
}

TEST(Machine, MalformedDocumentsAreRefused) {
  for (const std::string& yaml :
       std::vector<std::string>{",", "{chips: 2},", "[1, 2]", "chip: [", "chip: &a {tiles: *a}", "extends: mine.yaml",
                                "chip: {tiles: 4}\n---\nchips: 2", "chip: {tiles: }", "chip: 3",
                                std::string(100'000, '['), "chips: 1e999"}) {
    EXPECT_THAT(refusal(yaml), Says("mine.yaml")) << yaml.substr(0, 40);
  }
}

TEST(Machine, ASetupSurvivesItsOwnYaml) {
  const Machine machine = read(
      "chips: 4\nfirmware: {board: 'a \"b\": #c.elf'}\nlog: {instructions: logs, tiles: [0:3, '1:4']}\nfaults:\n"
      "- {kind: bit_flip, cycle: 5, chip: 3, address: 0x1000f, bit: 0}\n- kind: any\n  event: dma\n  one_in: 9\n");
  const Machine::Setup copy = parse_machine(to_yaml(machine.setup), "copy").setup;
  EXPECT_EQ(copy.board_firmware, scratch("a \"b\": #c.elf"));
  EXPECT_EQ(copy.logged_tiles, (std::vector<TilePlace>{{ChipId{0}, TileId{3}}, {ChipId{1}, TileId{4}}}));
  ASSERT_EQ(copy.faults.size(), 2);
  EXPECT_EQ(to_yaml(copy.faults[0]), "{kind: bit_flip, event: sync, cycle: 5, chip: 3, address: 65551, bit: 0}");
  EXPECT_EQ(to_yaml(copy.faults[1]), "{kind: any, event: dma, one_in: 9}");
}

TEST(Machine, MistakesInFaultsAreNamedWithTheirPlace) {
  const auto fault = [](const std::string& text) { return refusal("chips: 4\nfaults:\n- {" + text + "}"); };
  EXPECT_THAT(fault("kind: hung_tiles"), Says("mine.yaml:3:4", "did you mean 'hung_tile'"));
  EXPECT_THAT(fault("kind: hung_tile, cylce: 3"), Says("mine.yaml:3:21", "did you mean 'cycle'"));
  EXPECT_THAT(fault("cycle: 3"), Says("mine.yaml:3:3", "needs a 'kind'"));
  EXPECT_THAT(fault("kind: hung_tile, tile: 1, tile: 2"), Says("'tile' is repeated"));
  EXPECT_THAT(fault("kind: hung_tile, tile: 1472"), Says("mine.yaml:3:3", "no tile 1472"));
  EXPECT_THAT(fault("kind: hung_tile, tile: -1"), Says("negative"));
  EXPECT_THAT(fault("kind: hung_tile, tile: '0:7'"), Says("apart"));
  EXPECT_THAT(fault("kind: hung_tile, chip: 4"), Says("no chip 4"));
  EXPECT_THAT(fault("kind: dma_error, tile: 1"), Says("dma_error takes no 'tile'"));
  EXPECT_THAT(fault("kind: dma_error, event: dma, cycle: 1"), Says("'dma' takes no 'cycle'"));
  EXPECT_THAT(fault("kind: bit_flip, address: 0x10"), Says("no address 0x10"));
  EXPECT_THAT(fault("kind: link_down, chip: 0, peer: 3"), Says("no link joins chips 0 and 3"));
  EXPECT_THAT(refusal("log: {tiles: [7]}"), Says("mine.yaml:1:15", "CHIP:TILE"));
  EXPECT_THAT(refusal("firmware: {bord: x}"), Says("did you mean 'firmware.board'"));
}

TEST(Machine, TheManualListsEveryKey) {
  const std::string manual = content_of(source_folder() / "docs/machines.md");
  const std::string costs = content_of(source_folder() / "docs/energy.md");
  for (const MachineKey& key : machine_keys())
    EXPECT_THAT(key.role == MachineKey::Role::cost ? costs : manual, Says(fmt::format("`{}`", key.path)));
}

}  // namespace
}  // namespace ipusim::test
