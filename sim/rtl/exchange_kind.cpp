#include <fmt/format.h>

#include <algorithm>

#include "sim/chip/pattern.hpp"
#include "sim/rtl/kinds.hpp"
#include "spec/timing.hpp"

namespace ipusim::rtl {
namespace {

class Model : public Transactor<ExchangeRequest> {
 public:
  explicit Model(const Machine& machine) : machine_(machine) {}

  Response transact(const ExchangeRequest& request) override {
    const isa::Descriptor descriptor = request.decoded();
    const bool receives = isa::writes_tile(descriptor.kind);
    Response response{port_cycles(machine_, descriptor.pattern).value};
    auto next = request.message.begin();
    sim::for_each_run(descriptor.pattern, [&](int64_t address) {
      for (uint32_t i = 0; i < descriptor.pattern.run; ++i)
        response.data.push_back(ExchangeRequest::written_byte(receives ? address + i : 0, *next++));
    });
    return response;
  }

 private:
  const Machine& machine_;
};

}  // namespace

extern "C" const Plugin* ipusim_shipped_exchange();

template <>
const RtlSetup::Block& Kind<ExchangeRequest>::setup(const RtlSetup& all) {
  return all.exchange;
}

template <>
const Plugin& Kind<ExchangeRequest>::shipped() {
  return *ipusim_shipped_exchange();
}

template <>
std::unique_ptr<Transactor<ExchangeRequest>> Kind<ExchangeRequest>::transactor(const Plugin& plugin, Bench& bench) {
  return plugin.transactors.exchange != nullptr ? plugin.transactors.exchange(bench) : make_exchange_transactor(bench);
}

template <>
std::unique_ptr<Transactor<ExchangeRequest>> Kind<ExchangeRequest>::model(const Machine& machine) {
  return std::make_unique<Model>(machine);
}

template <>
std::string Kind<ExchangeRequest>::flaw(const ExchangeRequest& request, const Response& response,
                                        const Machine& machine) {
  if (response.data.size() != request.message.size())
    return fmt::format("it moves {} of the descriptor's {} bytes", response.data.size(), request.message.size());
  if (!isa::writes_tile(request.decoded().kind)) return "";
  const auto stray = std::ranges::find_if(response.data, [&](uint32_t word) {
    return word >> 8 < isa::memory_base || word >> 8 >= isa::memory_base + machine.tile.memory;
  });
  return stray == response.data.end() ? "" : fmt::format("it writes outside tile memory, at {:#x}", *stray >> 8);
}

template <>
std::string Kind<ExchangeRequest>::describe(const ExchangeRequest& request) {
  const isa::Descriptor descriptor = request.decoded();
  return fmt::format("a {} of {} bytes at {:#x}", isa::writes_tile(descriptor.kind) ? "receive" : "send",
                     request.message.size(), descriptor.pattern.address);
}

template <>
std::string Kind<ExchangeRequest>::name_of_time() {
  return "the number of cycles";
}

template <>
std::string Kind<ExchangeRequest>::name_of_word(const ExchangeRequest& /*request*/, size_t index) {
  return fmt::format("byte {}", index);
}

template <>
std::string Kind<ExchangeRequest>::show_word(const ExchangeRequest& request, size_t /*index*/, uint32_t word) {
  const bool receives = isa::writes_tile(request.decoded().kind);
  return fmt::format("{:#04x}{}", word & 0xff, receives ? fmt::format(" to {:#x}", word >> 8) : "");
}

}  // namespace ipusim::rtl
