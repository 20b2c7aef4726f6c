#include <fmt/format.h>

#include "sim/rtl/block_instance.hpp"
#include "sim/rtl/shipped_transactors.hpp"
#include "spec/float_bits.hpp"

namespace ipusim::rtl {

extern "C" const Plugin* ipusim_shipped_amp();

namespace {

std::string name_of(const isa::MatrixForm& form) {
  const char* operands = format_of(form.operands).short_name;
  return form.sums == form.operands ? operands
                                    : fmt::format("{} with {} sums", operands, format_of(form.sums).short_name);
}

class AmpKind final : public Kind<AmpRequest> {
 public:
  [[nodiscard]] const Plugin& shipped() const override { return *ipusim_shipped_amp(); }

  [[nodiscard]] std::unique_ptr<Transactor<AmpRequest>> transactor(const Plugin& plugin, Bench& bench) const override {
    return plugin.transactors.amp != nullptr ? plugin.transactors.amp(bench)
                                             : make_amp_transactor(bench, plugin.version);
  }

  [[nodiscard]] bool knows(const Plugin& plugin, const Transactor<AmpRequest>& /*pins*/,
                           const AmpRequest& request) const override {
    return plugin.version >= 2 || request.method == isa::MatrixMethod::whole;
  }

  std::string flaw(const AmpRequest& request, const Response& response) override {
    if (response.data.size() == request.c.size()) return "";
    return fmt::format("it gives {} results of {}", response.data.size(), request.c.size());
  }

  void write(const AmpRequest& request, RecordWriter& record) const override {
    record.number("precision", static_cast<int64_t>(request.precision));
    record.flag("accumulate", request.accumulate);
    record.number("rows", request.rows);
    record.number("columns", request.columns);
    record.number("depth", request.depth);
    record.number("weight_columns", request.weight_columns);
    record.words("a", request.a);
    record.words("b", request.b);
    record.words("c", request.c);
    if (request.method == isa::MatrixMethod::whole) return;
    record.number("method", request.method);
    record.number("groups", request.groups);
    record.number("taps", request.taps);
    record.number("channels", request.channels);
    record.number("line_rows", request.line_rows);
    record.number("row_taps", request.row_taps);
  }

  AmpRequest read(const RecordReader& record) override {
    constexpr int64_t largest_extent = 1 << 23;
    const auto extent = [&](const char* name) { return static_cast<uint32_t>(record.number(name, largest_extent)); };
    AmpRequest request{static_cast<isa::MatrixPrecision>(record.number("precision", isa::basic_matrix_form_count - 1)),
                       record.flag("accumulate"),
                       extent("rows"),
                       extent("columns"),
                       extent("depth"),
                       extent("weight_columns"),
                       record.words("a"),
                       record.words("b"),
                       record.words("c")};
    if (record.has("method"))
      request.method = static_cast<isa::MatrixMethod>(record.number("method", isa::matrix_method_count - 1));
    if (request.method != isa::MatrixMethod::whole) {
      request.groups = extent("groups");
      request.taps = extent("taps");
      request.channels = extent("channels");
      request.line_rows = extent("line_rows");
      request.row_taps = static_cast<uint32_t>(record.number("row_taps"));
      const uint64_t segment = uint64_t{request.taps} * request.channels;
      RecordReader::require(segment > 0 && request.depth % segment == 0, "the depth is no multiple of taps * channels");
      RecordReader::require(request.groups > 0 && request.line_rows > 0, "groups and line_rows must be at least 1");
    }
    const size_t rows = request.rows, columns = request.columns, depth = request.depth;
    const auto holds = [&](const std::vector<uint32_t>& matrices, size_t elements) {
      return matrices.size() % request.groups == 0 && matrices.size() / request.groups == elements;
    };
    RecordReader::require(rows > 0 && columns > 0 && depth > 0 && request.weight_columns >= columns &&
                              holds(request.a, rows * depth) && holds(request.b, depth * columns) &&
                              holds(request.c, rows * columns),
                          "the matrices have not the sizes given");
    return request;
  }

  [[nodiscard]] std::string describe(const AmpRequest& request) const override {
    return fmt::format("a {}x{} by {}x{} product in {}{}{}", request.rows, request.depth, request.depth,
                       request.columns, name_of(isa::form_of(request.precision)),
                       request.method == isa::MatrixMethod::few_channels ? ", for few channels" : "",
                       request.groups > 1 ? fmt::format(", in each of {} groups", request.groups) : "");
  }

  [[nodiscard]] std::string name_of_time() const override { return "the number of issue slots"; }

  [[nodiscard]] std::string name_of_word(const AmpRequest& request, size_t index) const override {
    const size_t row = index / request.columns;
    return fmt::format("C[{}][{}]{}", row % request.rows, index % request.columns,
                       request.groups > 1 ? fmt::format(" of group {}", row / request.rows) : "");
  }

  [[nodiscard]] std::string show_word(const AmpRequest& request, size_t /*index*/, uint32_t word) const override {
    return fmt::format("{:#x} ({})", word, decode_float(format_of(isa::form_of(request.precision).sums), word));
  }
};

}  // namespace

template <>
std::unique_ptr<Kind<AmpRequest>> make_kind(const Machine& /*machine*/) {
  return std::make_unique<AmpKind>();
}

template <>
NewBlock new_block<block_number("amp")>(const Machine& machine, const Site& site, const BenchOptions& options,
                                        const std::any& model) {
  return new_block_of<AmpRequest>(machine, site, options, model);
}

}  // namespace ipusim::rtl
