// The port's connection to its tile, and its sending side. exchange_delivery.cpp has its receiving side.

#include "sim/chip/exchange_port.hpp"

#include <xxhash.h>

#include "sim/base/transaction.hpp"
#include "sim/blocks/pattern.hpp"

namespace ipusim::sim {
namespace {

/// Repeats let a list move more than the tile holds. This many times more is taken for a mistake.
constexpr int64_t max_list_traffic = 16;
/// The bits of a descriptor's first word that hold its address.
constexpr uint32_t address_bits = 0xffffff;

/// The row numbers of a remote transfer.
isa::Pattern rows_of(const isa::Descriptor& descriptor) {
  return {descriptor.index, static_cast<uint32_t>(4 * descriptor.pattern.runs())};
}

isa::DescriptorKind kind_of(uint32_t first_word) { return static_cast<isa::DescriptorKind>(first_word >> 24 & 0xf); }

}  // namespace

void ExchangePort::connect(tlm::tlm_fw_transport_if<>& tile, TileMemory& memory) {
  tile_ = &tile;
  memory_ = &memory;
  tlm::tlm_generic_payload request;
  request.set_write();
  request.set_address(isa::memory_base);
  tlm::tlm_dmi dmi;
  is_direct_ = tile.get_direct_mem_ptr(request, dmi) && dmi.is_read_write_allowed() &&
               dmi.get_start_address() == isa::memory_base &&
               dmi.get_end_address() + 1 >= uint64_t{isa::memory_base} + memory.size() &&
               reinterpret_cast<std::byte*>(dmi.get_dmi_ptr()) == memory.storage();
}

template <bool into_memory>
void ExchangePort::transact_runs(const isa::Pattern& pattern, std::byte* packed) {
  for_each_run(pattern, [&](int64_t address) {
    if (!transact(*tile_, into_memory ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND, address,
                  {packed, pattern.run})) {
      throw Trap(into_memory ? FaultCause::bad_store : FaultCause::bad_load, address);
    }
    packed += pattern.run;
  });
}
template void ExchangePort::transact_runs<true>(const isa::Pattern&, std::byte*);

bool ExchangePort::knows(const isa::Pattern& pattern) const {
  const AddressRange range = extent_of(pattern).range();
  if (memory_->knows(range)) return true;
  bool is_known = pattern.depth != 0 && memory_->knows({pattern.address, pattern.address + pattern.run});
  if (is_known)
    for_each_run(pattern, [&](int64_t first) {
      is_known &= memory_->knows(Extent{first, first + pattern.run}.range());
    });
  return is_known;
}

void ExchangePort::read(const isa::Pattern& pattern, std::byte* packed) {
  if (!is_direct_) [[unlikely]]
    return transact_runs<false>(pattern, packed);
  const AddressRange range = extent_of(pattern).range();
  isa::Pattern within = pattern;
  within.address -= range.begin - isa::memory_base;
  copy_pattern<false>(within, const_cast<std::byte*>(memory_->readable(range)), packed);
}

void ExchangePort::check(const isa::Descriptor& descriptor, TileAddress place) const {
  if (!is_well_formed(descriptor, memory_->size())) throw Trap(FaultCause::bad_descriptor, place.value);
  const Extent extent = extent_of(descriptor.pattern);
  if (!memory_->contains(extent.begin, extent.bytes())) {
    throw Trap(isa::writes_tile(descriptor.kind) ? FaultCause::bad_store : FaultCause::bad_load,
               static_cast<uint32_t>(extent.begin < isa::memory_base ? extent.begin : extent.end - 1));
  }
}

[[gnu::flatten]] ExchangePort::Examined ExchangePort::examine(Arena::Cursor& arena) {
  const TileAddress start{list_place_.begin};
  if (list_place_.bytes() % 4 != 0) throw Trap(FaultCause::bad_descriptor, start.value);
  const isa::Descriptor whole_list{.kind = isa::DescriptorKind::send, .pattern = {start.value, list_place_.bytes()}};
  check(whole_list, start);
  if (!memory_->knows(list_place_)) throw Trap(FaultCause::unknown_value, start.value);
  list_ = arena.take(list_place_.bytes() / 4);
  read(whole_list.pattern, reinterpret_cast<std::byte*>(list_.data()));

  Examined found;
  ListSummary& summary = found.summary;
  isa::Descriptor descriptor;
  int64_t traffic = 0;
  bool are_runs = true;
  for (size_t word = 0, next = 0; word < list_.size(); word = next) {
    const TileAddress place = start + static_cast<int64_t>(word * 4);
    next = word + isa::descriptor_words(list_[word]);
    if (next > list_.size()) throw Trap(FaultCause::bad_descriptor, place.value);
    isa::decode(&list_[word], descriptor);
    check(descriptor, place);
    found.leaves_chip |= !isa::stays_on_chip(descriptor.kind);
    found.uses_gateway |= !isa::stays_on_chip(descriptor.kind) && !isa::is_link(descriptor.kind);
    traffic += descriptor.pattern.bytes();
    if (traffic > max_list_traffic * memory_->size()) throw Trap(FaultCause::bad_descriptor, place.value);
    if (isa::is_remote(descriptor.kind))
      check({.kind = isa::DescriptorKind::send, .pattern = rows_of(descriptor)}, place);
    if (descriptor.kind != isa::DescriptorKind::send) continue;

    const AddressRange range = extent_of(descriptor.pattern).range();
    const bool is_first = summary.end_word == 0;
    summary.sent = is_first ? range : summary.sent.joined(range);
    summary.block_bytes += static_cast<uint32_t>(descriptor.pattern.bytes());
    if (is_first) summary.first_word = static_cast<uint32_t>(word);
    summary.end_word = static_cast<uint32_t>(next);
    are_runs &= descriptor.pattern.depth == 0;
  }
  // Sends that lie close together are quickest to copy as one, with whatever is between them.
  if (are_runs && is_direct_ && rtl == nullptr && !memory_->is_timing_only() &&
      summary.sent.bytes() <= summary.block_bytes + summary.block_bytes / 4) {
    summary.block_bytes = summary.sent.bytes();
    summary.first_word = summary.end_word = 0;
  }
  return found;
}

uint64_t ExchangePort::make_canonical(const Examined& list) {
  for (size_t word = 0; word < list_.size(); word += isa::descriptor_words(list_[word])) {
    if (kind_of(list_[word]) != isa::DescriptorKind::send) continue;
    list_[word] = list.summary.end_word == 0 ? list_[word] - list.summary.sent.begin
                                             : (list_[word] & ~address_bits) | follows_last_send;
  }
  if (!list.leaves_chip) return XXH3_64bits(list_.data(), list_.size_bytes()) | 1;
  // The plan does not depend on whom the other descriptors reach, which is what replicas differ in.
  std::vector<uint32_t> words(list_.begin(), list_.end());
  for (size_t word = 0; word < words.size(); word += isa::descriptor_words(words[word])) {
    if (!isa::stays_on_chip(kind_of(words[word]))) words[word + isa::peer_word] = 0;
  }
  return XXH3_64bits(words.data(), list_.size_bytes()) | 1;
}

[[gnu::flatten]] void ExchangePort::pack(const ListSummary& summary, std::span<const uint32_t> list,
                                         Arena::Cursor& arena, SentBlock& sent) {
  if (summary.block_bytes == 0 || !memory_->knows_any(summary.sent)) return;
  sent.bytes = reinterpret_cast<std::byte*>(arena.take(ceil_div(summary.block_bytes, 4)).data());
  if (summary.end_word == 0) {
    std::memcpy(sent.bytes, memory_->readable(summary.sent), summary.block_bytes);
    return;
  }
  std::byte* next = sent.bytes;
  const auto sends = list.first(summary.end_word).subspan(summary.first_word);
  if (is_direct_ && rtl == nullptr && memory_->knows(summary.sent) && !memory_->shares_any(summary.sent)) {
    for_each_descriptor(sends, [&](const isa::Descriptor& descriptor) {
      if (descriptor.kind != isa::DescriptorKind::send) return;
      copy_pattern<false>(descriptor.pattern, memory_->storage(), next);
      next += descriptor.pattern.bytes();
    });
    return;
  }

  uint32_t* known = memory_->is_timing_only() ? arena.take(sends.size()).data() : nullptr;
  sent.known = known;
  size_t number = 0;
  for_each_descriptor(list, [&](const isa::Descriptor& descriptor) {
    if (++number; descriptor.kind != isa::DescriptorKind::send) return;
    const std::span message(next, descriptor.pattern.bytes());
    next += message.size();
    if (known != nullptr && (*known++ = knows(descriptor.pattern) ? 1 : 0) == 0) return;
    read(descriptor.pattern, message.data());
    if (rtl != nullptr) send_through_rtl(number - 1, descriptor, message);
  });
}

void ExchangePort::pack_outbound() {
  outbound.clear();
  size_t number = 0;
  for_each_descriptor(list_, [&](const isa::Descriptor& descriptor) {
    if (++number; isa::stays_on_chip(descriptor.kind)) return;
    if (isa::is_remote(descriptor.kind)) {
      const isa::Pattern rows = rows_of(descriptor);
      knows(rows) ? read(rows, outbound.append(rows.run).data()) : outbound.append_unknown();
    }
    if (isa::writes_tile(descriptor.kind)) return;
    if (!knows(descriptor.pattern)) return outbound.append_unknown();
    const std::span<std::byte> message = outbound.append(descriptor.pattern.bytes());
    read(descriptor.pattern, message.data());
    if (rtl != nullptr) send_through_rtl(number - 1, descriptor, message);
  });
}

ExchangePort::Collected ExchangePort::collect(const SyncOperands& sync, ListSummary* summary, Arena::Cursor& arena,
                                              SentBlock& sent) {
  list_place_ = {sync.list.value, sync.list.value + sync.list_bytes};
  list_ = {};
  list_hash_ = 0;
  sent = {};
  if (rtl != nullptr) rtl->begin_list();
  if (sync.list_bytes == 0) return {};
  if (!is_direct_ || rtl != nullptr || sync.list.value % 4 != 0) summary = nullptr;
  if (summary != nullptr && summary->hash != 0) {
    pack(*summary, {reinterpret_cast<const uint32_t*>(memory_->readable(list_place_)), sync.list_bytes / 4}, arena,
         sent);
    return {list_hash_ = summary->hash};
  }

  Examined found = examine(arena);
  pack(found.summary, list_, arena, sent);
  if (found.leaves_chip) pack_outbound();
  found.summary.hash = list_hash_ = make_canonical(found);
  if (summary != nullptr && !found.leaves_chip) *summary = found.summary;
  return {list_hash_, found.uses_gateway};
}

std::span<const uint32_t> ExchangePort::list(Arena::Cursor& arena) {
  if (list_.empty() && list_hash_ != 0 && make_canonical(examine(arena)) != list_hash_)
    throw Trap(FaultCause::bad_descriptor, list_place_.begin);
  return list_;
}

[[gnu::noinline]] void ExchangePort::send_through_rtl(size_t number, const isa::Descriptor& descriptor,
                                                      std::span<std::byte> message) {
  rtl->send(number, descriptor, message, [this](uint32_t address, std::span<std::byte> data) {
    if (!memory_->contains(address, std::ssize(data))) return false;
    read({address, static_cast<uint32_t>(data.size())}, data.data());
    return true;
  });
}

}  // namespace ipusim::sim
