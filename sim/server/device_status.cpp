#include "sim/server/device_status.hpp"

#include <nlohmann/json.hpp>

#include "sim/server/tile_state.hpp"

namespace ipusim::sim {
namespace {

using nlohmann::json;

json status_of(const Fault& fault) {
  if (fault.cause == FaultCause::none) return nullptr;
  return {{"cause", describe(fault.cause).name},
          {"chip", fault.chip.value},
          {"tile", fault.tile.value},
          {"context", fault.context},
          {"pc", fault.pc.value},
          {"value", fault.value},
          {"detail", fault.detail}};
}

json status_of(Ipu& ipu, ChipId id, bool each_tile) {
  const ChipHealth& health = ipu.health(id);
  std::map<std::string, int> counts;
  json tiles = json::array();
  for (TileId tile; tile.value < ipu.machine().chip.tiles; ++tile.value) {
    const std::string state(state_of(ipu, {id, tile}));
    ++counts[state];
    if (!each_tile) continue;
    const Core* core = ipu.holds(id) ? &ipu.chip(id).core(tile) : nullptr;
    const Fault place = core != nullptr ? core->locate({}) : Fault{};
    tiles.push_back({{"state", state},
                     {"context", place.context},
                     {"pc", place.pc.value},
                     {"cycle", core != nullptr ? core->clock().value : 0}});
  }
  json status = {{"tile_states", counts}, {"parity_errors", health.parity_errors}, {"hung_tiles", health.hangs}};
  if (each_tile) status["tiles"] = std::move(tiles);
  return status;
}

}  // namespace

json status_of(Ipu& ipu, bool each_tile) {
  const Machine& machine = ipu.machine();
  json chips = json::array();
  for (ChipId chip; chip.value < machine.chips; ++chip.value) chips.push_back(status_of(ipu, chip, each_tile));
  json links = json::array();
  for (const LinkHealth& link : ipu.links().health()) {
    links.push_back({{"chips", {link.chips.low.value, link.chips.high.value}},
                     {"state", describe(link.state).name},
                     {"retries", link.retries},
                     {"failures", link.failures}});
  }
  json rules = json::array();
  for (size_t rule = 0; rule < std::size(protocol_rule_values); ++rule) {
    if ((ipu.host_link().monitor.all_broken() >> rule & 1) != 0) rules.push_back(protocol_rule_values[rule].name);
  }
  return {{"machine", machine.name},
          {"tiles_per_chip", machine.chip.tiles},
          {"state", ipu.host_link().removed() ? "removed" : describe(ipu.scheduler().state()).name},
          {"fault", status_of(ipu.scheduler().last_fault())},
          {"broken_rules", rules},
          {"host_link_errors", ipu.host_link().host_memory.errors},
          {"faults_to_come", ipu.faults().armed()},
          {"faults_injected", ipu.faults().happened()},
          {"chips", chips},
          {"links", links}};
}

}  // namespace ipusim::sim
