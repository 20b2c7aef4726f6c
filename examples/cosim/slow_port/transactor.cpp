// Turns the simulator's requests into the pins of slow_port.sv.

#include "sim/rtl/plugin.hpp"

using namespace ipusim;
using namespace ipusim::rtl;

namespace {

class SlowPort : public Transactor<ExchangeRequest> {
 public:
  explicit SlowPort(Bench& bench) : bench_(bench) { bench.reset("clock", "reset", true); }

  Response transact(const ExchangeRequest& request) override {
    start(request.decoded());
    Response response;
    for (; busy_.high(); ++response.time) {
      if (response.data.size() == request.message.size()) bench_.fail("it stays busy after the last byte");
      const auto address = static_cast<uint32_t>(address_.get());
      if (write_.high()) {
        fabric_in_.bytes[0] = request.message[response.data.size()];
        bench_.settle();
        response.data.push_back(ExchangeRequest::written_byte(address, sram_out_.bytes[0]));
      } else {
        if (!request.read(address, sram_in_.bytes)) bench_.fail("it reads outside tile memory");
        bench_.settle();
        response.data.push_back(fabric_out_.get());
      }
      bench_.progress("the end of busy");
      bench_.tick();
    }
    return response;
  }

 private:
  void start(const isa::Descriptor& descriptor) {
    const isa::Pattern& pattern = descriptor.pattern;
    inward_.set(isa::writes_tile(descriptor.kind) ? 1 : 0);
    first_.set(pattern.address);
    run_.set(pattern.run);
    for (uint32_t i = 0; i < isa::max_loops; ++i) {
      counts_.set_lane(i, i < pattern.depth ? pattern.loops[i].count : 1);
      strides_.set_lane(i, pattern.loops[i].stride);
    }
    go_.set(1);
    bench_.tick();
    go_.set(0);
  }

  Bench& bench_;
  Pin go_ = bench_.input("go");
  Pin inward_ = bench_.input("inward");
  Pin first_ = bench_.input("first");
  Pin run_ = bench_.input("run");
  Pin counts_ = bench_.input("counts", 96);
  Pin strides_ = bench_.input("strides", 96);
  Pin busy_ = bench_.output("busy");
  Pin address_ = bench_.output("sram_address");
  Pin write_ = bench_.output("sram_write");
  Pin sram_out_ = bench_.output("sram_out", 8);
  Pin sram_in_ = bench_.input("sram_in", 8);
  Pin fabric_out_ = bench_.output("fabric_out", 8);
  Pin fabric_in_ = bench_.input("fabric_in", 8);
};

}  // namespace

Transactors ipusim::rtl::transactors() { return {.exchange = make_transactor<SlowPort, ExchangeRequest>}; }
