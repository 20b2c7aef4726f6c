#include "sim/units/vector_model.hpp"

#include "sim/units/vector_unit.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {
namespace {

/// It lays a request out in a memory of its own, and has the unit do it there.
class VectorModel : public blocks::Transactor<blocks::VectorRequest> {
 public:
  explicit VectorModel(const Machine& machine) : machine_(machine) {}

  blocks::Response transact(const blocks::VectorRequest& request) override {
    const isa::VectorOpTraits& traits = traits_of(request.op);
    std::vector<uint32_t> words(request.results());
    const auto operand_at = [](size_t word, uint32_t row_stride, bool is_float) {
      return isa::VectorOperand{static_cast<uint32_t>(isa::memory_base + word * sizeof(uint32_t)),
                                static_cast<int32_t>(row_stride), 1,
                                is_float ? isa::ElementType::f32 : isa::ElementType::i32};
    };
    isa::VectorOperation operation{
        .op = request.op,
        .form = request.form,
        .rows = request.rows,
        .columns = request.columns,
        .result =
            operand_at(0, request.form == isa::VectorForm::reduce_rows ? 1 : request.columns, traits.float_result())};
    isa::VectorOperand* operand = operation.sources;
    for (const std::vector<uint32_t>* source : {&request.a, &request.b, &request.c}) {
      *operand++ = operand_at(words.size(), request.columns, traits.float_sources());
      words.insert(words.end(), source->begin(), source->end());
    }
    const size_t used = words.size();
    words.resize(used + TileMemory::slack_bytes / sizeof(uint32_t));
    TileMemory memory(std::as_writable_bytes(std::span(words).first(used)));
    repeat_vector(memory, random_, {operation, {0, request.rows}});
    words.resize(request.results());
    return {vector_issues(machine_, request.op, request.rows, request.columns, request.lane_bytes, request.halves),
            std::move(words)};
  }

 private:
  const Machine& machine_;
  /// No request draws from it.
  RandomGenerator random_;
};

}  // namespace

std::unique_ptr<blocks::Transactor<blocks::VectorRequest>> make_vector_model(const Machine& machine) {
  return std::make_unique<VectorModel>(machine);
}

}  // namespace ipusim::sim
