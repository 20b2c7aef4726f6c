// Drives the pins of designs/ipu_vector.sv.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "sim/rtl/handshake.hpp"
#include "sim/rtl/shipped_transactors.hpp"

namespace ipusim::rtl {
namespace {

class VectorTransactor : public Transactor<VectorRequest> {
 public:
  explicit VectorTransactor(Bench& bench) : bench_(bench) {
    const int64_t start = bench.setting("vector.start_issues");
    if (start < 2) bench.fail("its pins need a machine with vector.start_issues of at least 2");
    bench.input("cfg_start_issues", 10).set(start);
    bench.input("cfg_function_issues", 10).set(bench.setting("vector.function_issues"));
    bench.input("cfg_half_function_issues", 10).set(bench.setting("vector.half_function_issues"));
    bench.reset("clk", "rst_n", false);
  }

  [[nodiscard]] bool does(const VectorRequest& request) const override {
    const uint32_t lanes = bytes_per_issue_ / request.lane_bytes;
    return (does_.at(static_cast<size_t>(request.form)).get() >> static_cast<int>(request.op) & 1) != 0 &&
           lanes * request.lane_bytes == bytes_per_issue_ && lanes <= most_lanes && std::has_single_bit(lanes);
  }

  Response transact(const VectorRequest& request) override {
    const uint32_t lanes = bytes_per_issue_ / request.lane_bytes;
    op_.set(static_cast<uint64_t>(request.op));
    form_.set(static_cast<uint64_t>(request.form));
    halves_.set(request.halves ? 1 : 0);
    rows_.set(request.rows);
    columns_.set(request.columns);
    lanes_.set(lanes);
    Response response{command_.send("cmd_ready"), std::vector<uint32_t>(request.results())};

    // A design that takes more beats than this is going nowhere.
    int64_t beats_left = 4 * std::ssize(request.a);
    std::vector<bool> is_given(response.data.size());
    bench_.progress("out_last");
    for (bool last = false; !last; ++response.time) {
      supply_operands(request, lanes);
      in_.offer(true);
      out_.offer(true);
      bench_.settle();
      const bool takes = in_.passes(), gives = out_.passes();
      if (gives) take_results(request, lanes, response.data, is_given);
      last = gives && last_.high();
      if ((takes || gives) && beats_left-- > 0) bench_.progress("out_last");
      bench_.tick();
    }
    in_.offer(false);
    out_.offer(false);
    if (const auto missing = std::ranges::count(is_given, false); missing > 0)
      bench_.fail(fmt::format("it raises out_last with {} of its {} results missing", missing, is_given.size()));
    return response;
  }

 private:
  static constexpr uint32_t most_lanes = 8;

  void supply_operands(const VectorRequest& request, uint32_t lanes) const {
    // What lies beyond the beat reads as a NaN, which shows if it is used.
    constexpr uint32_t beyond = ~0U;
    const uint64_t row = in_row_.get(), column = in_column_.get();
    for (const auto& [pin, source] : {std::pair(&a_, &request.a), {&b_, &request.b}, {&c_, &request.c}}) {
      for (size_t lane = 0; lane < most_lanes; ++lane) {
        const bool exists = !source->empty() && lane < lanes && row < request.rows && column + lane < request.columns;
        pin->set_lane(lane, exists ? (*source)[row * request.columns + column + lane] : beyond);
      }
    }
  }

  void take_results(const VectorRequest& request, uint32_t lanes, std::vector<uint32_t>& results,
                    std::vector<bool>& is_given) const {
    const uint64_t width = request.form == isa::VectorForm::reduce_rows ? 1 : request.columns;
    const uint64_t row = out_row_.get(), column = out_column_.get();
    if (row >= results.size() / width || column >= width)
      bench_.fail(fmt::format("it gives a result for row {}, column {}, which does not exist", row, column));
    for (size_t lane = 0; lane < std::min<uint64_t>(lanes, width - column); ++lane) {
      results[row * width + column + lane] = results_.lane(lane);
      is_given[row * width + column + lane] = true;
    }
  }

  Bench& bench_;
  uint32_t bytes_per_issue_ = static_cast<uint32_t>(bench_.setting("vector.bytes_per_issue"));
  /// These are in the order of the forms.
  std::array<Pin, 3> does_ = {bench_.output("does_map", 64), bench_.output("does_reduce_rows", 64),
                              bench_.output("does_reduce_columns", 64)};
  Handshake command_{bench_, "cmd", Handshake::into_design};
  Pin op_ = bench_.input("cmd_op", 6);
  Pin form_ = bench_.input("cmd_form", 2);
  Pin halves_ = bench_.input("cmd_halves", 1);
  Pin rows_ = bench_.input("cmd_rows", 25);
  Pin columns_ = bench_.input("cmd_columns", 25);
  Pin lanes_ = bench_.input("cmd_lanes", 4);
  Handshake in_{bench_, "in", Handshake::into_design};
  Pin in_row_ = bench_.output("in_row", 25);
  Pin in_column_ = bench_.output("in_column", 25);
  Pin a_ = bench_.input("in_a", 32 * most_lanes);
  Pin b_ = bench_.input("in_b", 32 * most_lanes);
  Pin c_ = bench_.input("in_c", 32 * most_lanes);
  Handshake out_{bench_, "out", Handshake::out_of_design};
  Pin out_row_ = bench_.output("out_row", 25);
  Pin out_column_ = bench_.output("out_column", 25);
  Pin results_ = bench_.output("out_result", 32 * most_lanes);
  Pin last_ = bench_.output("out_last", 1);
};

}  // namespace

std::unique_ptr<Transactor<VectorRequest>> make_vector_transactor(Bench& bench) {
  return std::make_unique<VectorTransactor>(bench);
}

}  // namespace ipusim::rtl
