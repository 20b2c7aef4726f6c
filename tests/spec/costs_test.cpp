#include "spec/costs/costs.hpp"

#include <algorithm>

#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "spec/registers/registers.hpp"
#include "tests/support/errors.hpp"

namespace ipusim::test {
namespace {

Machine mk2_with(const std::vector<std::string>& settings) { return load_machine("mk2", settings); }

double joules_of(Count count, const std::vector<std::string>& settings = {}) {
  return EnergyModel(mk2_with(settings)).joules(count, 1);
}

TEST(Area, Mk2HasThePublishedDieAndShares) {
  const ChipArea area = area_of(mk2_with({}));
  EXPECT_NEAR(area.total(), 823, 0.01);
  EXPECT_LE(area.total(), 823) << "so that it is within a limit of its own size";
  EXPECT_NEAR(area.memory / 823, 0.49, 0.001);
  EXPECT_NEAR(area.logic / 823, 0.26, 0.001);
  EXPECT_NEAR(area.exchange / 823, 0.09, 0.001);
  EXPECT_NEAR(area.rest / 823, 0.16, 0.001);
  for (const char* same : {"bow", "c600", "pod64"}) EXPECT_NEAR(area_of(load_machine(same)).total(), 823, 0.01) << same;
}

TEST(Area, NoSizeOrWidthIsFree) {
  for (const char* more :
       {"chip.tiles=1473", "tile.memory=625 KiB", "tile.workers=7", "vector.bytes_per_issue=16", "matrix.macs_f32=17",
        "matrix.macs_f16=65", "matrix.macs_mixed=33", "matrix.macs_bf16=1", "matrix.macs_fp8=1", "matrix.macs_int8=1",
        "matrix.macs_int4=1", "matrix.depth_bytes=64", "matrix.sum_bytes=64", "matrix.weight_bytes_per_cycle=32",
        "exchange.bytes_per_cycle=5", "link.board_rate=33 GB/s", "link.rail_rate=33 GB/s"}) {
    EXPECT_GT(area_of(mk2_with({more})).total(), area_of(mk2_with({})).total()) << more;
  }
  EXPECT_DOUBLE_EQ(area_of(mk2_with({"exchange.bytes_per_cycle=8"})).exchange, 2 * area_of(mk2_with({})).exchange);
}

TEST(Energy, ScalesAsTheManualSays) {
  const auto ratio = [](Count count, const std::string& setting) {
    return joules_of(count, {setting}) / joules_of(count);
  };
  EXPECT_DOUBLE_EQ(joules_of(Count::macs_f16, {"energy.activity=1", "energy.mac_f16=1500 fJ"}), 1.5e-12);
  EXPECT_DOUBLE_EQ(ratio(Count::macs_f16, "energy.activity=0.3"), 0.5);
  EXPECT_DOUBLE_EQ(ratio(Count::tile_cycles, "energy.activity=0.3"), 1);
  EXPECT_DOUBLE_EQ(ratio(Count::sram_bytes, "tile.memory=2496 KiB"), 2);
  EXPECT_DOUBLE_EQ(ratio(Count::macs_f16, "chip.clock=2.65 GHz"), 1.4 * 1.4);
  EXPECT_DOUBLE_EQ(ratio(Count::link_byte_hops, "chip.clock=2.65 GHz"), 1);
  EXPECT_DOUBLE_EQ(ratio(Count::macs_f16, "matrix.macs_f16=128"), 1);
  EXPECT_GT(ratio(Count::tile_cycles, "matrix.macs_f16=128"), 1.2);
  EXPECT_GT(ratio(Count::fabric_byte_columns, "tile.memory=1 MiB"), 1.1);
  EXPECT_DOUBLE_EQ(joules_of(Count::chip_cycles) * 1.325e9, 23.5);
  EXPECT_NEAR(ratio(Count::chip_cycles, "chip.tiles=736"), area_of(mk2_with({"chip.tiles=736"})).total() / 823, 1e-5);
}

TEST(Energy, EveryCountHasItsRegister) {
  for (size_t count = 0; count < count_names.size(); ++count) {
    std::string name = fmt::format("activity_{}", count_names[count]);
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    const auto found = std::ranges::find(reg::all, reg::activity_macs_f32.offset + 8 * count, &Register::offset);
    ASSERT_NE(found, std::end(reg::all));
    EXPECT_EQ(found->name, name);
  }
}

TEST(Costs, TheHottestChipDecidesTheWarning) {
  // Two chips run for a second, and one of them does 100 J of work.
  const Machine machine = mk2_with({"chip.clock=1.325 GHz", "energy.host_byte=1 nJ", "power.limit=120 W"});
  RunCounters counters{.compute = Cycles{machine.chip.clock}, .chip_picojoules = 123'500'000'000'000};
  counters.activity[Count::chip_cycles] = 2 * machine.chip.clock;
  counters.activity[Count::host_bytes] = 100'000'000'000;
  const Costs whole = costs_of(machine, counters);
  EXPECT_DOUBLE_EQ(whole.watts, 147);
  EXPECT_DOUBLE_EQ(whole.chip_watts, 123.5);
  EXPECT_THAT(whole.warning.value_or(""), Says("123.5 W", "120 W"));
  // If those were ten batches, 50 ms apart, then half the second went to filling and draining.
  const Costs steady = steady_costs_of(machine, counters, 10, 0.05 * 1.325e9);
  EXPECT_DOUBLE_EQ(steady.energy.total(), 10 + 0.05 * 47);
  EXPECT_DOUBLE_EQ(steady.chip_watts, 223.5);
  EXPECT_EQ(costs_of(machine, {}).watts, 0);
}

TEST(Costs, KeysAreReadAsPeopleTypeThem) {
  for (const char* same : {"2 mm2", "2mm^2", "2 mm\u00b2", "2000000 um2"})
    EXPECT_EQ(mk2_with({std::string("area.fixed=") + same}).area.fixed, 2'000'000'000'000) << same;
  const auto refusal = [](const std::string& setting) { return error_of([&] { mk2_with({setting}); }); };
  EXPECT_THAT(refusal("energy.activity=60%"), Says("not a plain number such as 0.6"));
  EXPECT_THAT(refusal("energy.activity=60"), Says("from 0 to 1"));
  EXPECT_THAT(refusal("energy.mac_f16=1.5"), Says("has no unit", "1.5 pJ"));
  EXPECT_THAT(refusal("power.limit=300 w"), Says("unknown unit 'w'"));
}

TEST(Costs, OnlyTimingCanBePlannedOtherwise) {
  const auto planned = [](const std::string& setting) { return planned_machine(mk2_with({}), std::array{setting}); };
  EXPECT_EQ(planned("exchange.bytes_per_cycle=8").exchange.bytes_per_cycle, 8);
  for (const char* setting : {"chip.tiles=4", "chips=2", "matrix.macs_fp8=128", "log.traffic=x"})
    EXPECT_THAT(error_of([&] { planned(setting); }), Says("cannot plan for", "more than the timing")) << setting;
  EXPECT_EQ(to_yaml_without_costs(mk2_with({"power.idle=1 W"})), to_yaml_without_costs(mk2_with({})));
}

}  // namespace
}  // namespace ipusim::test
