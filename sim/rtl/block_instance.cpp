#include "sim/rtl/block_instance.hpp"

#include <algorithm>

#include "sim/rtl/kinds.hpp"
#include "sim/rtl/plugin_loader.hpp"

namespace ipusim::rtl {
namespace {

template <typename Request>
const Plugin& plugin_for(const Machine& machine) {
  const std::string& path = Kind<Request>::setup(machine.setup.rtl).plugin;
  return path.empty() ? Kind<Request>::shipped() : load_plugin(path);
}

}  // namespace

template <typename Request>
BlockInstance<Request>::BlockInstance(const Machine& machine, const Site& site, const BenchOptions& options)
    : Instance(machine, plugin_for<Request>(machine), site, options), model_(Kind<Request>::model(machine)) {
  if (const std::filesystem::path folder = machine.setup.rtl.record; !folder.empty())
    recorder_.emplace(folder / (site.stem() + ".jsonl"), Request::block, machine);
}

template <typename Request>
void BlockInstance<Request>::connect(Bench& bench) {
  pins_ = Kind<Request>::transactor(plugin_, bench);
}

template <typename Request>
void BlockInstance<Request>::finish() {
  Instance::finish();
  if (recorder_) recorder_->flush();
}

template <typename Request>
Response BlockInstance<Request>::transact(const Request& request, Cycles cycle) {
  const bool lockstep = Kind<Request>::setup(machine_.setup.rtl).mode == RtlSetup::lockstep;
  Response expected = lockstep || recorder_ ? model_->transact(request) : Response();
  if (recorder_) recorder_->add(request, cycle, expected);
  if (!lockstep)
    return attempt(
        cycle, [&] { return Kind<Request>::describe(request); }, [&] { return checked_answer(request); });
  compare(request, cycle, expected);
  return expected;
}

template <typename Request>
Response BlockInstance<Request>::checked_answer(const Request& request) {
  Response response = pins_->transact(request);
  std::string flaw = Kind<Request>::flaw(request, response, machine_);
  if (response.time < 0) flaw = "it ends before it has begun";
  if constexpr (std::is_same_v<Request, SyncRequest>) {
    if (request.starts_tiles != 0) active_tiles_ = request.starts_tiles;
    if (flaw.empty() && response.data.size() > 1 && response.data.back() >= active_tiles_)
      flaw = fmt::format("it wakes tile {}, which is not active", response.data.back());
  }
  if (!flaw.empty()) throw BenchFailure("{}", flaw);
  return response;
}

template <typename Request>
void BlockInstance<Request>::compare(const Request& request, Cycles cycle, const Response& expected) {
  attempt(
      cycle, [&] { return Kind<Request>::describe(request); },
      [&] {
        const std::string how = difference(request, pins_->transact(request), expected);
        if (how.empty()) return;
        ++counts_.mismatches;
        throw BenchFailure("{}", how);
      });
}

template <typename Request>
std::string BlockInstance<Request>::difference(const Request& request, const Response& found,
                                               const Response& expected) const {
  const auto both = [](const std::string& name, const auto& in_rtl, const auto& in_model) {
    return fmt::format("mismatch: {} is {} in the RTL and {} in the model", name, in_rtl, in_model);
  };
  if (found.data != expected.data) {
    const size_t index = std::ranges::mismatch(found.data, expected.data).in1 - found.data.begin();
    const auto show = [&](const Response& response) {
      return index < response.data.size() ? Kind<Request>::show_word(request, index, response.data[index]) : "absent";
    };
    return both(Kind<Request>::name_of_word(request, index), show(found), show(expected));
  }
  if (found.time == expected.time || machine_.setup.rtl.compare == RtlSetup::data) return "";
  return both(Kind<Request>::name_of_time(), found.time, expected.time);
}

template class BlockInstance<SyncRequest>;
template class BlockInstance<ExchangeRequest>;
template class BlockInstance<AmpRequest>;

}  // namespace ipusim::rtl
