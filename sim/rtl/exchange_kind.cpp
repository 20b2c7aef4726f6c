#include <fmt/format.h>

#include <algorithm>

#include "sim/blocks/pattern.hpp"
#include "sim/rtl/block_instance.hpp"
#include "sim/rtl/shipped_transactors.hpp"

namespace ipusim::rtl {

extern "C" const Plugin* ipusim_shipped_exchange();

namespace {

class ExchangeKind final : public Kind<ExchangeRequest> {
 public:
  explicit ExchangeKind(const Machine& machine) : machine_(machine) {}

  [[nodiscard]] const Plugin& shipped() const override { return *ipusim_shipped_exchange(); }

  [[nodiscard]] std::unique_ptr<Transactor<ExchangeRequest>> transactor(const Plugin& plugin,
                                                                        Bench& bench) const override {
    return plugin.transactors.exchange != nullptr ? plugin.transactors.exchange(bench)
                                                  : make_exchange_transactor(bench, plugin.version);
  }

  [[nodiscard]] bool knows(const Plugin& plugin, const Transactor<ExchangeRequest>& /*pins*/,
                           const ExchangeRequest& request) const override {
    const isa::Descriptor descriptor = request.decoded();
    if (plugin.version < 2) return !descriptor.broadcast && !isa::is_link_collective(descriptor.kind);
    const bool has_shipped_pins = plugin.transactors.exchange == nullptr;
    return !descriptor.broadcast || !has_shipped_pins ||
           machine_.exchange.bytes_per_cycle * machine_.exchange.broadcast_factor <= exchange_beat_bytes;
  }

  std::string flaw(const ExchangeRequest& request, const Response& response) override {
    if (response.data.size() != request.message.size())
      return fmt::format("it moves {} of the descriptor's {} bytes", response.data.size(), request.message.size());
    if (!isa::writes_tile(request.decoded().kind)) return "";
    const auto stray = std::ranges::find_if(response.data, [&](uint32_t word) {
      return word >> 8 < isa::memory_base || word >> 8 >= isa::memory_base + machine_.tile.memory;
    });
    return stray == response.data.end() ? "" : fmt::format("it writes outside tile memory, at {:#x}", *stray >> 8);
  }

  void write(const ExchangeRequest& request, RecordWriter& record) const override {
    record.words("descriptor", request.descriptor);
    record.bytes("message", request.message);
  }

  ExchangeRequest read(const RecordReader& record) override {
    const auto require = RecordReader::require;
    ExchangeRequest request{record.words("descriptor"), record.bytes("message")};
    require(!request.descriptor.empty() && request.descriptor.size() == isa::descriptor_words(request.descriptor[0]),
            "the descriptor has the wrong number of words");
    const isa::Descriptor descriptor = request.decoded();
    require(sim::is_well_formed(descriptor, machine_.tile.memory), "the descriptor is malformed");
    const sim::Extent extent = sim::extent_of(descriptor.pattern);
    require(extent.begin >= isa::memory_base && extent.end <= isa::memory_base + machine_.tile.memory,
            "the descriptor leaves tile memory");
    require(descriptor.pattern.bytes() == std::ssize(request.message), "the message has not the descriptor's size");
    return request;
  }

  [[nodiscard]] std::string describe(const ExchangeRequest& request) const override {
    const isa::Descriptor descriptor = request.decoded();
    return fmt::format("a {} of {} bytes at {:#x}", isa::writes_tile(descriptor.kind) ? "receive" : "send",
                       request.message.size(), descriptor.pattern.address);
  }

  [[nodiscard]] std::string name_of_time() const override { return "the number of cycles"; }

  [[nodiscard]] std::string name_of_word(const ExchangeRequest& /*request*/, size_t index) const override {
    return fmt::format("byte {}", index);
  }

  [[nodiscard]] std::string show_word(const ExchangeRequest& request, size_t /*index*/, uint32_t word) const override {
    const bool receives = isa::writes_tile(request.decoded().kind);
    return fmt::format("{:#04x}{}", word & 0xff, receives ? fmt::format(" to {:#x}", word >> 8) : "");
  }

 private:
  const Machine& machine_;
};

}  // namespace

template <>
std::unique_ptr<Kind<ExchangeRequest>> make_kind(const Machine& machine) {
  return std::make_unique<ExchangeKind>(machine);
}

template <>
NewBlock new_block<block_number("exchange")>(const Machine& machine, const Site& site, const BenchOptions& options,
                                             const std::any& model) {
  return new_block_of<ExchangeRequest>(machine, site, options, model);
}

}  // namespace ipusim::rtl
