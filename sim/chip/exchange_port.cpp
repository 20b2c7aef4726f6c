#include "sim/chip/exchange_port.hpp"

#include <xxhash.h>

#include "sim/base/transaction.hpp"
#include "sim/base/trap.hpp"
#include "sim/blocks/pattern.hpp"

namespace ipusim::sim {
namespace {

/// Repeats let a list move more than the tile holds. This many times more is taken for a mistake.
constexpr int64_t max_list_traffic = 16;
/// What follows a list is usually what the tile reads next.
constexpr size_t command_bytes = 512;

/// The row numbers of a remote transfer.
isa::Pattern rows_of(const isa::Descriptor& descriptor) {
  return {descriptor.index, static_cast<uint32_t>(4 * descriptor.pattern.runs())};
}

}  // namespace

void ExchangePort::connect(tlm::tlm_fw_transport_if<>& tile, int64_t memory_bytes) {
  tile_ = &tile;
  memory_bytes_ = memory_bytes;
  tlm::tlm_generic_payload request;
  request.set_write();
  request.set_address(isa::memory_base);
  tlm::tlm_dmi dmi;
  const bool whole = tile.get_direct_mem_ptr(request, dmi) && dmi.is_read_write_allowed() &&
                     dmi.get_start_address() == isa::memory_base &&
                     dmi.get_end_address() + 1 >= static_cast<uint64_t>(isa::memory_base + memory_bytes);
  memory_ = whole ? reinterpret_cast<std::byte*>(dmi.get_dmi_ptr()) : nullptr;
}

template <bool into_memory>
void ExchangePort::copy(const isa::Pattern& pattern, std::byte* packed) {
  if (direct()) return copy_pattern<into_memory>(pattern, memory_, packed);
  for_each_run(pattern, [&](int64_t address) {
    if (!transact(*tile_, into_memory ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND, address,
                  {packed, pattern.run})) {
      throw Trap(into_memory ? FaultCause::bad_store : FaultCause::bad_load, address);
    }
    packed += pattern.run;
  });
}

void ExchangePort::check(const isa::Descriptor& descriptor, TileAddress place) const {
  if (!is_well_formed(descriptor, memory_bytes_)) throw Trap(FaultCause::bad_descriptor, place.value);
  const Extent extent = extent_of(descriptor.pattern);
  if (extent.begin < isa::memory_base || extent.end > isa::memory_base + memory_bytes_) {
    throw Trap(isa::writes_tile(descriptor.kind) ? FaultCause::bad_store : FaultCause::bad_load,
               static_cast<uint32_t>(extent.begin < isa::memory_base ? extent.begin : extent.end - 1));
  }
}

[[gnu::flatten]] uint64_t ExchangePort::collect(TileAddress list, uint32_t bytes, size_t bank, MessageArena& arena,
                                                MessageArena::Cursor& cursor) {
  outbound.clear();
  list_ = {};
  uses_gateway_ = false;
  if (rtl != nullptr) rtl->begin_list();
  if (bytes == 0) return 0;
  if (bytes % 4 != 0) throw Trap(FaultCause::bad_descriptor, list.value);
  const isa::Descriptor whole_list{.kind = isa::DescriptorKind::send, .pattern = {list.value, bytes}};
  check(whole_list, list);
  list_ = cursor.take(arena, bytes / 4);
  list_end_ = list.value - isa::memory_base + bytes;
  copy<false>(whole_list.pattern, reinterpret_cast<std::byte*>(list_.data()));

  isa::Descriptor descriptor;
  int64_t traffic = 0;
  size_t sends = 0, sent_bytes = 0;
  // Each with its number.
  thread_local std::vector<std::pair<size_t, const uint32_t*>> reused;
  auto& readers = reused;
  readers.clear();
  for (size_t word = 0, number = 0; word < list_.size(); ++number) {
    const TileAddress place = list + static_cast<int64_t>(word * 4);
    const size_t next = word + isa::descriptor_words(list_[word]);
    if (next > list_.size()) throw Trap(FaultCause::bad_descriptor, place.value);
    isa::decode(&list_[word], descriptor);
    check(descriptor, place);
    uses_gateway_ |= !isa::stays_on_chip(descriptor.kind) && !isa::is_link(descriptor.kind);
    traffic += descriptor.pattern.bytes();
    if (traffic > max_list_traffic * memory_bytes_) throw Trap(FaultCause::bad_descriptor, place.value);
    if (isa::is_remote(descriptor.kind))
      check({.kind = isa::DescriptorKind::send, .pattern = rows_of(descriptor)}, place);
    if (isa::is_remote(descriptor.kind) || !isa::writes_tile(descriptor.kind))
      readers.emplace_back(number, &list_[word]);
    if (descriptor.kind == isa::DescriptorKind::send) {
      ++sends;
      sent_bytes += descriptor.pattern.bytes();
    }
    word = next;
  }

  uint32_t* starts = sends_[bank] = cursor.take(arena, sends + ceil_div(sent_bytes, 4)).data();
  size_t used = 4 * sends;
  for (const auto& [number, words] : readers) {
    isa::decode(words, descriptor);
    if (isa::is_remote(descriptor.kind))
      copy<false>(rows_of(descriptor), outbound.append(rows_of(descriptor).run).data());
    if (isa::writes_tile(descriptor.kind)) continue;
    const size_t size = descriptor.pattern.bytes();
    std::span<std::byte> message;
    if (descriptor.kind == isa::DescriptorKind::send) {
      *starts++ = static_cast<uint32_t>(used);
      message = {reinterpret_cast<std::byte*>(sends_[bank]) + std::exchange(used, used + size), size};
    } else {
      message = outbound.append(size);
    }
    copy<false>(descriptor.pattern, message.data());
    if (rtl != nullptr) [[unlikely]]
      send_through_rtl(number, descriptor, message);
  }
  return XXH3_64bits(list_.data(), bytes);
}

[[gnu::noinline]] void ExchangePort::send_through_rtl(size_t number, const isa::Descriptor& descriptor,
                                                      std::span<std::byte> message) {
  rtl->send(number, descriptor, message, [this](uint32_t address, std::span<std::byte> data) {
    if (address < isa::memory_base || address + std::ssize(data) > isa::memory_base + memory_bytes_) return false;
    copy<false>({address, static_cast<uint32_t>(data.size())}, data.data());
    return true;
  });
}

std::vector<Cycles> ExchangePort::time_in_rtl(std::span<ExchangePort> ports, size_t bank) {
  std::vector<Cycles> durations;
  for_each_descriptor(list_, [&](const isa::Descriptor& descriptor) {
    const size_t number = durations.size();
    if (descriptor.kind == isa::DescriptorKind::receive) {
      rtl->receive(
          number, descriptor,
          {ports[descriptor.peer].sent(bank, descriptor.index), static_cast<size_t>(descriptor.pattern.bytes())});
    }
    durations.push_back(isa::stays_on_chip(descriptor.kind) ? rtl->duration(number) : Cycles{});
  });
  return durations;
}

[[gnu::noinline]] void ExchangePort::deliver_from_rtl() {
  size_t number = 0;
  for_each_descriptor(list_, [&](const isa::Descriptor& descriptor) {
    for (const uint32_t write : isa::writes_tile(descriptor.kind) ? rtl->writes(number) : std::span<const uint32_t>()) {
      auto byte = static_cast<std::byte>(write);
      copy<true>({write >> 8, 1}, &byte);
    }
    ++number;
  });
  list_ = {};
}

[[gnu::flatten]] void ExchangePort::deliver(std::span<ExchangePort> ports, size_t bank) {
  if (rtl != nullptr) [[unlikely]]
    return deliver_from_rtl();
  // Nearly every access here misses the host's caches. Finding all the messages first lets the misses overlap.
  thread_local std::vector<std::byte*> messages;
  messages.clear();
  if (direct() && !list_.empty()) prefetch(memory_ + list_end_, command_bytes);
  size_t next_inbound = 0;
  for_each_descriptor(list_, [&](const isa::Descriptor& descriptor) {
    if (!isa::writes_tile(descriptor.kind)) return;
    const bool on_chip = isa::stays_on_chip(descriptor.kind);
    prefetch(
        messages.emplace_back(on_chip ? ports[descriptor.peer].sent(bank, descriptor.index) : inbound[next_inbound++]),
        128);
    if (direct()) prefetch(memory_ + (descriptor.pattern.address - isa::memory_base), 128);
  });
  auto message = messages.begin();
  for_each_descriptor(list_, [&](const isa::Descriptor& descriptor) {
    if (isa::writes_tile(descriptor.kind)) copy<true>(descriptor.pattern, *message++);
  });
  list_ = {};
}

}  // namespace ipusim::sim
