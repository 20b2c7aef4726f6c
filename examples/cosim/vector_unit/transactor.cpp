// Says which requests adder.sv does, and drives its pins.

#include "sim/rtl/plugin.hpp"

namespace ipusim::rtl {
namespace {

class Adder : public Transactor<VectorRequest> {
 public:
  explicit Adder(Bench& bench) : bench_(bench) { bench.reset("clk", "rst", true); }

  [[nodiscard]] bool does(const VectorRequest& request) const override {
    return request.op == isa::VectorOp::fadd && request.form == isa::VectorForm::map;
  }

  Response transact(const VectorRequest& request) override {
    Response response;
    for (size_t i = 0; i < request.a.size(); ++i, ++response.time) {
      a_.set(request.a[i]);
      b_.set(request.b[i]);
      bench_.progress("a sum");
      bench_.tick();
      response.data.push_back(static_cast<uint32_t>(sum_.get()));
    }
    return response;
  }

 private:
  Bench& bench_;
  Pin a_ = bench_.input("a", 32);
  Pin b_ = bench_.input("b", 32);
  Pin sum_ = bench_.output("sum", 32);
};

}  // namespace

Transactors transactors() { return {.vector = make_transactor<Adder, VectorRequest>}; }

}  // namespace ipusim::rtl
