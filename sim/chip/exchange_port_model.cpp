#include "sim/chip/exchange_port_model.hpp"

#include "sim/blocks/pattern.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {
namespace {

class ExchangePortModel : public blocks::Transactor<blocks::ExchangeRequest> {
 public:
  explicit ExchangePortModel(const Machine& machine) : machine_(machine) {}

  blocks::Response transact(const blocks::ExchangeRequest& request) override {
    const isa::Descriptor descriptor = request.decoded();
    const bool receives = isa::writes_tile(descriptor.kind);
    blocks::Response response{descriptor_cycles(machine_, descriptor).value};
    auto next = request.message.begin();
    for_each_run(descriptor.pattern, [&](int64_t address) {
      for (uint32_t i = 0; i < descriptor.pattern.run; ++i)
        response.data.push_back(blocks::ExchangeRequest::written_byte(receives ? address + i : 0, *next++));
    });
    return response;
  }

 private:
  const Machine& machine_;
};

}  // namespace

std::unique_ptr<blocks::Transactor<blocks::ExchangeRequest>> make_exchange_port_model(const Machine& machine) {
  return std::make_unique<ExchangePortModel>(machine);
}

}  // namespace ipusim::sim
