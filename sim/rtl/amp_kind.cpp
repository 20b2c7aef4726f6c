#include <fmt/format.h>

#include <algorithm>

#include "sim/core/tile_memory.hpp"
#include "sim/rtl/kinds.hpp"
#include "sim/units/kernels.hpp"
#include "spec/half.hpp"
#include "spec/timing.hpp"

namespace ipusim::rtl {
namespace {

float value_of(uint32_t word, int32_t size) { return size == 2 ? half_to_float(word) : std::bit_cast<float>(word); }

std::vector<float> widened(const std::vector<uint32_t>& words, int32_t size) {
  std::vector<float> values(words.size() + sim::TileMemory::slack_bytes);
  std::ranges::transform(words, values.begin(), [size](uint32_t word) { return value_of(word, size); });
  return values;
}

class Model : public Transactor<AmpRequest> {
 public:
  explicit Model(const Machine& machine) : machine_(machine) {}

  Response transact(const AmpRequest& request) override {
    const int32_t sum_size = isa::sum_size(request.precision);
    const std::vector<float> a = widened(request.a, isa::operand_size(request.precision));
    const std::vector<float> b = widened(request.b, isa::operand_size(request.precision));
    std::vector<float> c = widened(request.c, sum_size);
    std::vector<const float*> rows;
    for (size_t row = 0; row < request.rows; ++row) rows.push_back(&a[row * request.depth]);
    sim::multiply({.a_rows = rows.data(),
                   .b = b.data(),
                   .c = c.data(),
                   .rows = request.rows,
                   .columns = request.columns,
                   .segments = 1,
                   .segment_depth = request.depth,
                   .segment_stride = 0,
                   .b_stride = request.columns,
                   .c_stride = request.columns,
                   .accumulate = request.accumulate});
    Response response{matrix_issues(
        machine_, {request.precision, request.rows, request.columns, request.depth, request.weight_columns})};
    for (const float sum : std::span(c).first(request.c.size()))
      response.data.push_back(sum_size == 2 ? float_to_half(sum) : std::bit_cast<uint32_t>(sum));
    return response;
  }

 private:
  const Machine& machine_;
};

}  // namespace

extern "C" const Plugin* ipusim_shipped_amp();

template <>
const RtlSetup::Block& Kind<AmpRequest>::setup(const RtlSetup& all) {
  return all.amp;
}

template <>
const Plugin& Kind<AmpRequest>::shipped() {
  return *ipusim_shipped_amp();
}

template <>
std::unique_ptr<Transactor<AmpRequest>> Kind<AmpRequest>::transactor(const Plugin& plugin, Bench& bench) {
  return plugin.transactors.amp != nullptr ? plugin.transactors.amp(bench) : make_amp_transactor(bench);
}

template <>
std::unique_ptr<Transactor<AmpRequest>> Kind<AmpRequest>::model(const Machine& machine) {
  return std::make_unique<Model>(machine);
}

template <>
std::string Kind<AmpRequest>::flaw(const AmpRequest& request, const Response& response, const Machine& /*machine*/) {
  if (response.data.size() == request.c.size()) return "";
  return fmt::format("it gives {} results of {}", response.data.size(), request.c.size());
}

template <>
std::string Kind<AmpRequest>::describe(const AmpRequest& request) {
  return fmt::format("a {}x{} by {}x{} product in {}", request.rows, request.depth, request.depth, request.columns,
                     std::array{"fp32", "fp16 with fp32 sums", "fp16"}.at(static_cast<size_t>(request.precision)));
}

template <>
std::string Kind<AmpRequest>::name_of_time() {
  return "the number of issue slots";
}

template <>
std::string Kind<AmpRequest>::name_of_word(const AmpRequest& request, size_t index) {
  return fmt::format("C[{}][{}]", index / request.columns, index % request.columns);
}

template <>
std::string Kind<AmpRequest>::show_word(const AmpRequest& request, size_t /*index*/, uint32_t word) {
  return fmt::format("{:#x} ({})", word, value_of(word, isa::sum_size(request.precision)));
}

}  // namespace ipusim::rtl
