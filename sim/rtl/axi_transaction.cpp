#include "sim/rtl/axi_transaction.hpp"

namespace ipusim::rtl {
namespace {

AxiTransaction::Accesses read_accesses(const RecordReader& record, const char* places, const char* bytes) {
  constexpr int64_t last_address = int64_t{1} << 60, most_bytes = 1 << 30;
  AxiTransaction::Accesses accesses{record.table(places, {last_address, most_bytes, 1}), record.bytes(bytes)};
  int64_t total = 0;
  for (const std::vector<int64_t>& place : accesses.places) total += place[1];
  RecordReader::require(total == std::ssize(accesses.bytes), "the accesses have not the sizes given");
  return accesses;
}

}  // namespace

void AxiTransaction::Accesses::add(const blocks::Access& access) {
  places.push_back({static_cast<int64_t>(access.address), std::ssize(access.data), access.write ? 1 : 0});
  bytes.insert(bytes.end(), access.data.begin(), access.data.end());
}

std::vector<blocks::Access> AxiTransaction::Accesses::views() {
  std::vector<blocks::Access> all;
  std::span<std::byte> rest = bytes;
  for (const std::vector<int64_t>& place : places) {
    all.push_back({static_cast<uint64_t>(place[0]), rest.first(place[1]), place[2] != 0});
    rest = rest.subspan(place[1]);
  }
  return all;
}

void AxiTransaction::write(Recorder& recorder, Cycles cycle) const {
  const auto write_members = [&](RecordWriter& record) {
    record.flag("follows_reset", follows_reset);
    record.number("idle_clocks", idle_clocks);
    record.table("accesses", accesses.places);
    record.bytes("bytes", accesses.bytes);
    record.flag("has_failed", has_failed);
    record.table("mastered", mastered.places);
    record.bytes("mastered_bytes", mastered.bytes);
    record.table("interrupt_changes", interrupt_changes);
  };
  recorder.add(write_members, cycle, {clocks});
}

bool AxiTransaction::read(Recording& recording, Cycles& cycle) {
  const auto read_members = [&](const RecordReader& record) {
    follows_reset = record.flag("follows_reset");
    idle_clocks = record.number("idle_clocks");
    accesses = read_accesses(record, "accesses", "bytes");
    has_failed = record.flag("has_failed");
    mastered = read_accesses(record, "mastered", "mastered_bytes");
    interrupt_changes = record.table("interrupt_changes", {last_recorded_cycle});
  };
  blocks::Response response;
  const bool found = recording.next(read_members, cycle, response);
  clocks = response.time;
  return found;
}

}  // namespace ipusim::rtl
