#include "runtime/device/board.hpp"

#include "support/error.hpp"

namespace ipusim {

Board::Identity Board::identity() {
  const Results version = ask({MailboxCommand::version});
  const Results clocks = ask({MailboxCommand::clocks});
  return {static_cast<uint32_t>(version[1]), static_cast<int64_t>(clocks[0]), static_cast<int64_t>(clocks[1])};
}

Board::Errors Board::errors(ChipId chip) {
  const Results counts = ask({MailboxCommand::chip_errors, chip.value});
  return {counts[0], counts[1], counts[2]};
}

Board::LinkStatus Board::link(uint32_t index) {
  const Results status = ask({MailboxCommand::link_status, index});
  return {
      {ChipId{status[0] >> 16}, ChipId{status[0] & 0xffff}}, static_cast<LinkState>(status[1]), status[2], status[3]};
}

std::vector<Board::BadCell> Board::test_memory(ChipId chip) {
  const Machine& machine = device_.machine();
  std::vector<BadCell> cells;
  for (TileId tile; tile.value < machine.chip.tiles; ++tile.value) {
    const Results found = test({MailboxCommand::test_memory, static_cast<uint32_t>(pci::tile_selector(chip, tile)), 1},
                               Cycles{2 * machine.tile.memory});
    if (found[0] != 0) cells.push_back({tile, TileAddress{found[2]}});
  }
  return cells;
}

Board::LinkTest Board::test_link(uint32_t index, uint32_t packets) {
  const Machine& machine = device_.machine();
  const int64_t bytes = packets * (machine.link.packet_bytes + machine.link.header_bytes);
  const Results found =
      test({MailboxCommand::test_link, index, packets},
           machine.cycles_for(bytes,
                              std::min({machine.link.board_rate, machine.link.rail_rate, machine.link.gateway_rate})) +
               Cycles{bytes});
  return {Cycles{found[0]}, found[2]};
}

Board::Results Board::ask(const driver::MailboxRequest& request) {
  const Device::Lease lease(device_);
  return send(request);
}

Board::Results Board::test(driver::MailboxRequest request, Cycles cycles) {
  Device::Lease lease(device_);
  lease.move_in(nullptr);
  device_.check(device_.driver().stop());
  request.timeout += Cycles{10 * cycles.value};
  return send(request);
}

Board::Results Board::send(const driver::MailboxRequest& request) {
  driver::MailboxReply reply;
  const driver::Status status = device_.driver().mailbox(request, reply);
  if (status == driver::Status::board_refused && reply.status != MailboxStatus::failed) {
    throw InputError("the board controller refuses command {} with the arguments {} and {}: {}",
                     static_cast<uint32_t>(request.command), request.first, request.second,
                     describe(reply.status).meaning);
  }
  device_.check(status);
  return reply.results;
}

}  // namespace ipusim
