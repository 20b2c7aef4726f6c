#include <fmt/format.h>

#include <bit>

#include "sim/rtl/block_instance.hpp"
#include "sim/rtl/shipped_transactors.hpp"

namespace ipusim::rtl {

extern "C" const Plugin* ipusim_shipped_vector();

namespace {

class VectorKind final : public Kind<VectorRequest> {
 public:
  [[nodiscard]] const Plugin& shipped() const override { return *ipusim_shipped_vector(); }

  [[nodiscard]] std::unique_ptr<Transactor<VectorRequest>> transactor(const Plugin& plugin,
                                                                      Bench& bench) const override {
    if (plugin.version < 3)
      bench.fail(fmt::format("{} has version {}, and a vector unit needs VERSION 3", plugin.top, plugin.version));
    return plugin.transactors.vector != nullptr ? plugin.transactors.vector(bench) : make_vector_transactor(bench);
  }

  [[nodiscard]] bool knows(const Plugin& /*plugin*/, const Transactor<VectorRequest>& pins,
                           const VectorRequest& request) const override {
    return pins.does(request);
  }

  std::string flaw(const VectorRequest& request, const Response& response) override {
    if (response.data.size() == request.results()) return "";
    return fmt::format("it gives {} results of {}", response.data.size(), request.results());
  }

  void write(const VectorRequest& request, RecordWriter& record) const override {
    record.number("op", static_cast<int64_t>(request.op));
    record.number("form", static_cast<int64_t>(request.form));
    record.number("rows", request.rows);
    record.number("columns", request.columns);
    record.number("lane_bytes", request.lane_bytes);
    record.flag("halves", request.halves);
    record.words("a", request.a);
    record.words("b", request.b);
    record.words("c", request.c);
  }

  VectorRequest read(const RecordReader& record) override {
    const auto extent = [&](const char* name) {
      return static_cast<uint32_t>(record.number(name, isa::max_vector_elements));
    };
    VectorRequest request{
        static_cast<isa::VectorOp>(record.number("op", isa::vector_op_count - 1)),
        static_cast<isa::VectorForm>(record.number("form", static_cast<int64_t>(isa::VectorForm::reduce_columns))),
        extent("rows"),
        extent("columns"),
        extent("lane_bytes"),
        record.flag("halves"),
        record.words("a"),
        record.words("b"),
        record.words("c")};
    RecordReader::require(
        request.op != isa::VectorOp::random && (request.form == isa::VectorForm::map || traits_of(request.op).reduces),
        "the vector unit's block has no such operation in this form");
    const size_t elements = size_t{request.rows} * request.columns, sources = request.sources();
    RecordReader::require(elements > 0 && elements <= isa::max_vector_elements && request.lane_bytes > 0 &&
                              request.a.size() == elements && request.b.size() == (sources > 1 ? elements : 0) &&
                              request.c.size() == (sources > 2 ? elements : 0),
                          "the sources have not the sizes given");
    return request;
  }

  [[nodiscard]] std::string describe(const VectorRequest& request) const override {
    constexpr std::array forms = {"", ", reducing each row", ", reducing each column"};
    return fmt::format("{} of {}x{} elements{}", traits_of(request.op).name, request.rows, request.columns,
                       forms.at(static_cast<size_t>(request.form)));
  }

  [[nodiscard]] std::string name_of_time() const override { return "the number of issue slots"; }

  [[nodiscard]] std::string name_of_word(const VectorRequest& request, size_t index) const override {
    if (request.form != isa::VectorForm::map) return fmt::format("result[{}]", index);
    return fmt::format("result[{}][{}]", index / request.columns, index % request.columns);
  }

  [[nodiscard]] std::string show_word(const VectorRequest& request, size_t /*index*/, uint32_t word) const override {
    if (traits_of(request.op).float_result()) return fmt::format("{:#x} ({})", word, std::bit_cast<float>(word));
    return fmt::format("{:#x} ({})", word, static_cast<int32_t>(word));
  }
};

}  // namespace

template <>
std::unique_ptr<Kind<VectorRequest>> make_kind(const Machine& /*machine*/) {
  return std::make_unique<VectorKind>();
}

template <>
NewBlock new_block<block_number("vector")>(const Machine& machine, const Site& site, const BenchOptions& options,
                                           const std::any& model) {
  return new_block_of<VectorRequest>(machine, site, options, model);
}

}  // namespace ipusim::rtl
