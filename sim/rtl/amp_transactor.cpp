// Drives the pins of designs/ipu_amp.sv.

#include <fmt/format.h>

#include <array>
#include <bit>

#include "sim/rtl/handshake.hpp"
#include "sim/rtl/shipped_transactors.hpp"

namespace ipusim::rtl {
namespace {

/// The design works on this many columns at once, and on at most this many steps of k in a clock.
constexpr uint32_t lanes = 8;
/// What lies beyond a matrix's edge reads as a NaN, which shows if it is used.
constexpr uint32_t beyond = ~0U;
/// The forms that the design has, by the names that end their pins and their rates, in the order of their codes.
constexpr std::array<const char*, 3> design_forms = {"f32", "mixed", "f16"};

class AmpTransactor : public Transactor<AmpRequest> {
 public:
  explicit AmpTransactor(Bench& bench) : bench_(bench) {
    const int64_t depth_bytes = bench.setting("matrix.depth_bytes");
    require(bench.setting("matrix.columns") == lanes, "matrix.columns of 8");
    require(bench.setting("matrix.start_issues") >= 4, "matrix.start_issues of at least 4");
    require(std::has_single_bit(static_cast<uint64_t>(depth_bytes)), "a power of two as matrix.depth_bytes");
    for (size_t code = 0; code < design_forms.size(); ++code) {
      const std::string type = design_forms.at(code);
      const int64_t size = size_of(isa::matrix_forms[code].operands);
      const int64_t macs = bench.setting("matrix.macs_" + type);
      const int64_t most = lanes * std::min<int64_t>(lanes, depth_bytes / size);
      require(macs >= lanes && macs <= most && std::has_single_bit(static_cast<uint64_t>(macs)),
              fmt::format("a power of two from 8 to {} as matrix.macs_{}", most, type));
      bench.input("cfg_lanes_" + type, 4).set(macs / lanes);
    }
    bench.input("cfg_start_issues", 10).set(bench.setting("matrix.start_issues"));
    bench.input("cfg_fill_bytes", 21)
        .set(bench.setting("matrix.weight_bytes_per_cycle") * bench.setting("tile.workers"));
    bench.input("cfg_depth_bytes", 11).set(depth_bytes);
    most_padding_ = depth_bytes / 2;
    bench.reset("clk", "rst_n", false);
  }

  Response transact(const AmpRequest& request) override {
    if (static_cast<size_t>(request.precision) >= design_forms.size())
      bench_.fail(fmt::format("its pins have no matrix form {}", static_cast<int>(request.precision)));
    precision_.set(static_cast<uint64_t>(request.precision));
    accumulate_.set(request.accumulate ? 1 : 0);
    rows_.set(request.rows);
    columns_.set(request.columns);
    depth_.set(request.depth);
    weight_columns_.set(request.weight_columns);
    Response response{command_.send("cmd_ready"), request.c};

    // A design that asks for more than a beat for each step of k is going nowhere.
    int64_t beats_left =
        (request.depth + most_padding_ + 1) * (request.rows + 2 * lanes) * ceil_div(request.weight_columns, lanes);
    bench_.progress("out_last");
    for (bool last = false; !last; ++response.time) {
      supply_operands(request);
      for (Handshake* channel : {&fill_, &in_, &out_}) channel->offer(true);
      bench_.settle();
      const bool fills = fill_.passes(), takes = in_.passes(), gives = out_.passes();
      if (gives) take_results(request, response.data);
      last = gives && last_.high();
      if ((fills || takes || gives) && beats_left-- > 0) bench_.progress("out_last");
      bench_.tick();
    }
    for (Handshake* channel : {&fill_, &in_, &out_}) channel->offer(false);
    return response;
  }

 private:
  void require(bool holds, std::string_view what) const {
    if (!holds) bench_.fail(fmt::format("its pins need a machine with {}", what));
  }

  void supply_operands(const AmpRequest& request) const {
    const uint64_t row = in_row_.get(), first_column = in_column_.get(), first_k = in_k_.get();
    const auto at = [](const std::vector<uint32_t>& matrix, uint64_t i, uint64_t height, uint64_t j, uint64_t width) {
      return i < height && j < width ? matrix[i * width + j] : beyond;
    };
    for (size_t i = 0; i < lanes; ++i) {
      a_.set_lane(i, at(request.a, row, request.rows, first_k + i, request.depth));
      c_.set_lane(i, at(request.c, row, request.rows, first_column + i, request.columns));
      for (size_t k = 0; k < lanes; ++k)
        b_.set_lane(i * lanes + k, at(request.b, first_k + k, request.depth, first_column + i, request.columns));
    }
  }

  void take_results(const AmpRequest& request, std::vector<uint32_t>& c) const {
    const uint64_t row = out_row_.get(), first_column = out_column_.get();
    if (row >= request.rows || first_column >= request.columns)
      bench_.fail(fmt::format("it gives a result for row {}, column {}, which is outside C", row, first_column));
    const uint32_t mask = ~0U >> (32 - format_of(isa::form_of(request.precision).sums).bits);
    for (size_t i = 0; i < lanes && first_column + i < request.columns; ++i)
      c[row * request.columns + first_column + i] = results_.lane(i) & mask;
  }

  Bench& bench_;
  int64_t most_padding_ = 0;
  Handshake command_{bench_, "cmd", Handshake::into_design};
  Pin precision_ = bench_.input("cmd_precision", 2);
  Pin accumulate_ = bench_.input("cmd_accumulate", 1);
  Pin rows_ = bench_.input("cmd_rows", 24);
  Pin columns_ = bench_.input("cmd_columns", 24);
  Pin depth_ = bench_.input("cmd_depth", 24);
  Pin weight_columns_ = bench_.input("cmd_weight_columns", 24);
  Handshake fill_{bench_, "fill", Handshake::out_of_design};
  Handshake in_{bench_, "in", Handshake::into_design};
  Pin in_row_ = bench_.output("in_row", 24);
  Pin in_column_ = bench_.output("in_column", 24);
  Pin in_k_ = bench_.output("in_k", 24);
  Pin a_ = bench_.input("in_a", 32 * lanes);
  Pin b_ = bench_.input("in_b", 32 * lanes * lanes);
  Pin c_ = bench_.input("in_c", 32 * lanes);
  Handshake out_{bench_, "out", Handshake::out_of_design};
  Pin out_row_ = bench_.output("out_row", 24);
  Pin out_column_ = bench_.output("out_column", 24);
  Pin results_ = bench_.output("out_c", 32 * lanes);
  Pin last_ = bench_.output("out_last", 1);
};

}  // namespace

std::unique_ptr<Transactor<AmpRequest>> make_amp_transactor(Bench& bench) {
  return std::make_unique<AmpTransactor>(bench);
}

}  // namespace ipusim::rtl
