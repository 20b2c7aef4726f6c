// Drives the pins of designs/ipu_amp.sv.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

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

/// The design's block for few channels has so many taps, so many channels in each, and at most so many columns.
constexpr uint32_t few = 4;

/// Which element of a request's matrices each lane of the pins stands for.
class AmpLanes {
 public:
  /// The beat is at this group and column.
  AmpLanes(const AmpRequest& request, uint64_t group, uint64_t column)
      : request_(request),
        group_(group),
        column_(column),
        diagonal_(request.method == isa::MatrixMethod::few_channels),
        width_(diagonal_ ? std::min<uint32_t>(request.columns, 2 * few / isa::sum_size(request.precision)) : lanes),
        height_(std::min(request.channels, few)) {}

  /// The number of lanes of `in_c` and `out_c` that have a meaning.
  [[nodiscard]] size_t sums() const {
    if (!diagonal_) return lanes;
    return width_ * std::min<size_t>(few / height_, 2 * few / isa::sum_size(request_.precision) / width_);
  }
  /// The place in C of a lane of those pins, if it is inside.
  [[nodiscard]] std::optional<size_t> c_index(uint64_t row, size_t lane) const {
    if (lane >= sums()) return std::nullopt;
    return index(group_ + lane / width_, row, request_.rows, column_ + lane % width_, request_.columns);
  }
  /// A's element at step `k` of the `member`th group from the beat's.
  [[nodiscard]] uint32_t a(uint64_t member, uint64_t row, uint64_t k) const {
    return at(request_.a, index(group_ + member, row, request_.rows, k, request_.depth));
  }
  [[nodiscard]] uint32_t b(uint64_t k, size_t lane) const {
    return at(request_.b, index(group_ + lane / width_, k, request_.depth, column_ + lane % width_, request_.columns));
  }
  /// For lane `place` of a window, the group from the beat's, and the step from the block's first.
  [[nodiscard]] uint64_t window_member(size_t place) const { return place % few / height_; }
  [[nodiscard]] uint64_t window_step(size_t place) const {
    return place / few * request_.channels + place % few % height_;
  }

  static uint32_t at(const std::vector<uint32_t>& matrices, std::optional<size_t> place) {
    return place ? matrices[*place] : beyond;
  }

 private:
  [[nodiscard]] std::optional<size_t> index(uint64_t group, uint64_t i, uint64_t height, uint64_t j,
                                            uint64_t width) const {
    if (group >= request_.groups || i >= height || j >= width) return std::nullopt;
    return (group * height + i) * width + j;
  }

  const AmpRequest& request_;
  uint64_t group_, column_;
  bool diagonal_;
  /// The columns, and the channels of a tap, that one group takes.
  uint32_t width_, height_;
};

/// The pins that version 2 adds, for the methods other than `whole`.
struct MethodPins {
  Bench& bench;
  Pin method = bench.input("cmd_method", 2);
  Pin groups = bench.input("cmd_groups", 24);
  Pin taps = bench.input("cmd_taps", 24);
  Pin channels = bench.input("cmd_channels", 24);
  Pin line_rows = bench.input("cmd_line_rows", 24);
  Pin row_taps = bench.input("cmd_row_taps", 24);
  Pin in_group = bench.output("in_group", 24);
  Pin window = bench.input("in_window", 32 * few * few);
  Pin out_group = bench.output("out_group", 24);
};

class AmpTransactor : public Transactor<AmpRequest> {
 public:
  AmpTransactor(Bench& bench, uint32_t version) : bench_(bench) {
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
    if (version >= 2) configure_methods();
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
    if (method_pins_) set_method(request, *method_pins_);
    Response response{command_.send("cmd_ready"), request.c};

    int64_t beats_left = most_beats(request);
    bench_.progress("out_last");
    for (bool last = false; !last; ++response.time) {
      supply_operands(request, response.data);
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

  void configure_methods() {
    const int64_t launch = bench_.setting("matrix.launch_issues"), restart = bench_.setting("matrix.block_issues");
    const int64_t sum_bytes = bench_.setting("matrix.sum_bytes");
    require(restart >= 3, "matrix.block_issues of at least 3");
    require(launch + restart < 1024, "matrix.launch_issues and matrix.block_issues of under 1,024 together");
    require(sum_bytes % 32 == 0, "a multiple of 32 as matrix.sum_bytes");
    bench_.input("cfg_launch_issues", 10).set(launch);
    bench_.input("cfg_block_issues", 10).set(restart);
    bench_.input("cfg_line_issues", 10).set(bench_.setting("matrix.line_issues"));
    bench_.input("cfg_sum_bytes", 11).set(sum_bytes);
    most_block_columns_ = sum_bytes / 2;
    // Many programs never use this block, so a machine with another is refused only when one does.
    has_few_block_ = bench_.setting("matrix.few_taps") == few && bench_.setting("matrix.few_channels") == few &&
                     bench_.setting("matrix.few_sum_bytes") == 8 && bench_.setting("matrix.macs_f32") <= 32 &&
                     bench_.setting("matrix.macs_mixed") <= 32;
    method_pins_.emplace(MethodPins{bench_});
  }

  void set_method(const AmpRequest& request, const MethodPins& pins) const {
    require(has_few_block_ || request.method != isa::MatrixMethod::few_channels,
            "matrix.few_taps and few_channels of 4, few_sum_bytes of 8, and macs_f32 and macs_mixed of at most 32");
    pins.method.set(request.method);
    pins.groups.set(request.groups);
    pins.taps.set(request.taps);
    pins.channels.set(request.channels);
    pins.line_rows.set(request.line_rows);
    pins.row_taps.set(std::min(request.row_taps, few));
  }

  /// A design that asks for more than a beat for each step of k, with every run of channels padded, is going nowhere.
  [[nodiscard]] int64_t most_beats(const AmpRequest& request) const {
    const bool whole = request.method == isa::MatrixMethod::whole;
    const int64_t runs = whole ? 1 : request.depth / request.channels;
    const int64_t steps = request.depth + runs * (most_padding_ + int64_t{few} * few + 1);
    const int64_t columns = whole ? request.weight_columns : request.columns + most_block_columns_;
    return request.groups * steps * (request.rows + 4 * lanes) * ceil_div(columns, lanes);
  }

  /// `sums` is C as it now is, with the partial sums of the blocks so far.
  void supply_operands(const AmpRequest& request, const std::vector<uint32_t>& sums) const {
    const AmpLanes beat(request, method_pins_ ? method_pins_->in_group.get() : 0, in_column_.get());
    const uint64_t row = in_row_.get(), first_k = in_k_.get();
    for (size_t j = 0; j < lanes; ++j) c_.set_lane(j, AmpLanes::at(sums, beat.c_index(row, j)));
    if (method_pins_ && request.method == isa::MatrixMethod::few_channels) {
      constexpr size_t places = size_t{few} * few;
      for (size_t place = 0; place < places; ++place) {
        const uint64_t k = first_k + beat.window_step(place);
        method_pins_->window.set_lane(place, beat.a(beat.window_member(place), row, k));
        for (size_t j = 0; j < few; ++j) b_.set_lane(j * places + place, beat.b(k, j));
      }
      return;
    }
    for (size_t i = 0; i < lanes; ++i) {
      a_.set_lane(i, beat.a(0, row, first_k + i));
      for (size_t j = 0; j < lanes; ++j) b_.set_lane(j * lanes + i, beat.b(first_k + i, j));
    }
  }

  void take_results(const AmpRequest& request, std::vector<uint32_t>& c) const {
    const uint64_t group = method_pins_ ? method_pins_->out_group.get() : 0;
    const uint64_t row = out_row_.get(), column = out_column_.get();
    // A block that is partly empty gives beats for its empty columns too.
    const uint64_t padding = request.method == isa::MatrixMethod::blocked ? most_block_columns_ : 0;
    if (group >= request.groups || row >= request.rows || column >= request.columns + padding)
      bench_.fail(
          fmt::format("it gives a result for group {}, row {}, column {}, which is outside C", group, row, column));
    const AmpLanes beat(request, group, column);
    const uint32_t mask = ~0U >> (32 - format_of(isa::form_of(request.precision).sums).bits);
    for (size_t j = 0; j < lanes; ++j) {
      if (const auto place = beat.c_index(row, j)) c[*place] = results_.lane(j) & mask;
    }
  }

  Bench& bench_;
  int64_t most_padding_ = 0, most_block_columns_ = 0;
  bool has_few_block_ = false;
  std::optional<MethodPins> method_pins_;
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

std::unique_ptr<Transactor<AmpRequest>> make_amp_transactor(Bench& bench, uint32_t version) {
  return std::make_unique<AmpTransactor>(bench, version);
}

}  // namespace ipusim::rtl
