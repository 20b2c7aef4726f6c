#pragma once

#include <algorithm>
#include <any>

#include "sim/blocks/replacements.hpp"
#include "sim/rtl/instance.hpp"
#include "sim/rtl/kinds.hpp"
#include "support/at_exit.hpp"

namespace ipusim::rtl {

/// A block as RTL, in its model's place or beside it.
template <typename Request>
class BlockInstance final : public Instance, public Block<Request> {
 public:
  /// Its mode, design and recording are those of the machine's setup. Throws InputError.
  BlockInstance(const Machine& machine, const Site& site, const BenchOptions& options, blocks::MakeModel<Request> model)
      : Instance(machine, source_for(machine, site), site, options),
        kind_(make_kind<Request>(machine)),
        model_(model(machine)) {
    if (const std::filesystem::path folder = machine.setup.rtl.record; !folder.empty())
      recorder_.emplace(folder / (site.stem() + ".jsonl"), Request::block, machine);
  }

  Response transact(const Request& request, Cycles cycle) override;
  void leave_to_model() override { ++counts_.left_to_model; }
  /// Throws sim::Trap unless the RTL agrees with `expected`. A request that the design does not know is only counted.
  void compare(const Request& request, Cycles cycle, const Response& expected);
  void finish() override;

 private:
  static const RtlSetup::Block& setup_in(const Machine& machine) {
    return machine.setup.rtl.*std::get<block_number(Request::block)>(replaceable_blocks).setup;
  }
  static DesignSource source_for(const Machine& machine, const Site& site) {
    const RtlSetup::Block& setup = setup_in(machine);
    if (setup.plugin.empty() && setup.bridge.empty()) return {&make_kind<Request>(machine)->shipped()};
    return site.source(setup.plugin, setup.bridge);
  }

  void connect(DesignBench& bench) override;
  /// Throws sim::Trap if the design cannot be asked.
  bool knows(const Request& request, Cycles cycle);
  /// Throws Mismatch.
  void require_same(const Request& request, const Response& found, const Response& expected) const;
  [[nodiscard]] Response answer(const Request& request);
  [[nodiscard]] Response checked_answer(const Request& request);

  std::unique_ptr<Kind<Request>> kind_;
  std::unique_ptr<Transactor<Request>> model_;
  std::unique_ptr<Transactor<Request>> pins_;
  std::optional<Recorder> recorder_;
};

/// A new instance, and the same object as a pointer to a Block of its own type of request.
struct NewBlock {
  std::unique_ptr<Instance> instance;
  std::any block;
};

/// Makes an instance of the block of this number in `replaceable_blocks`. `model` holds its MakeModel, if it has one.
/// The block's file defines it so a row of that list without such a file fails to link.
template <size_t number>
NewBlock new_block(const Machine& machine, const Site& site, const BenchOptions& options, const std::any& model);

template <typename Request>
NewBlock new_block_of(const Machine& machine, const Site& site, const BenchOptions& options, const std::any& model) {
  auto instance = std::make_unique<BlockInstance<Request>>(machine, site, options,
                                                           std::any_cast<blocks::MakeModel<Request>>(model));
  Block<Request>* const block = instance.get();
  return {std::move(instance), block};
}

template <typename Request>
void BlockInstance<Request>::connect(DesignBench& bench) {
  pins_ = kind_->transactor(bench.plugin(), bench);
}

template <typename Request>
bool BlockInstance<Request>::knows(const Request& request, Cycles cycle) {
  return with_design(
      cycle, [&] { return kind_->describe(request); }, [&] { return kind_->knows(bench().plugin(), *pins_, request); });
}

template <typename Request>
void BlockInstance<Request>::finish() {
  Instance::finish();
  if (recorder_) recorder_->flush();
}

template <typename Request>
Response BlockInstance<Request>::transact(const Request& request, Cycles cycle) {
  const bool model_answers = setup_in(machine_).mode == RtlSetup::lockstep || !knows(request, cycle);
  Response expected = model_answers || recorder_ ? model_->transact(request) : Response();
  if (recorder_) recorder_->add([&](RecordWriter& record) { kind_->write(request, record); }, cycle, expected);
  if (!model_answers)
    return attempt(
        cycle, [&] { return kind_->describe(request); }, [&] { return checked_answer(request); });
  compare(request, cycle, expected);
  return expected;
}

template <typename Request>
Response BlockInstance<Request>::answer(const Request& request) {
  if (counts_.transactions > 1) return pins_->transact(request);
  // A transactor may ask for pins as late as its first transaction, and an undriven one may be why that fails.
  const AtExit inspect([this] { warn_of_undriven_inputs(); });
  return pins_->transact(request);
}

template <typename Request>
Response BlockInstance<Request>::checked_answer(const Request& request) {
  Response response = answer(request);
  std::string flaw = kind_->flaw(request, response);
  if (response.time < 0) flaw = "it ends before it has begun";
  if (!flaw.empty()) throw BenchFailure("{}", flaw);
  return response;
}

template <typename Request>
void BlockInstance<Request>::compare(const Request& request, Cycles cycle, const Response& expected) {
  if (!knows(request, cycle)) return leave_to_model();
  attempt(
      cycle, [&] { return kind_->describe(request); }, [&] { require_same(request, answer(request), expected); });
}

template <typename Request>
void BlockInstance<Request>::require_same(const Request& request, const Response& found,
                                          const Response& expected) const {
  if (found.data != expected.data) {
    const size_t index = std::ranges::mismatch(found.data, expected.data).in1 - found.data.begin();
    const auto show = [&](const Response& response) {
      return index < response.data.size() ? kind_->show_word(request, index, response.data[index]) : "absent";
    };
    throw Mismatch::of(kind_->name_of_word(request, index), show(found), show(expected));
  }
  if (found.time != expected.time && machine_.setup.rtl.compare != RtlSetup::data)
    throw Mismatch::of(kind_->name_of_time(), found.time, expected.time);
}

}  // namespace ipusim::rtl
