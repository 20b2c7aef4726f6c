#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "sim/blocks/replacements.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::rtl {

struct BenchOptions;
class Instance;
struct Site;

/// All the RTL of a device.
class Instances final : public blocks::Replacements {
 public:
  explicit Instances(const Machine& machine);
  Instances(const Instances&) = delete;
  Instances& operator=(const Instances&) = delete;
  ~Instances() override;

  blocks::Processor* processor(TilePlace place) override;
  blocks::Peripheral* peripheral(TilePlace place) override;
  blocks::MappedDevice* streaming_memory(ChipId chip) override;
  [[nodiscard]] std::vector<TileId> tiles_of(ChipId chip) const override;

  [[nodiscard]] bool empty() const { return all_.empty(); }
  /// The totals of each block's instances, by its name.
  [[nodiscard]] std::map<std::string, RtlCounts> counts() const;
  /// The message that goes with the value of a fault whose cause is `rtl_error`.
  [[nodiscard]] std::string error(uint64_t value) const;

  /// Completes the waves and the recordings. Throws InputError.
  void finish();
  /// Returns every instance to its state at power-on.
  void forget();

 private:
  std::any make_block(std::string_view name, ChipId chip, std::optional<TileId> tile, const std::any& model) override;
  blocks::Peripheral* make_attachment(const RtlSetup::Attachment& setup, const Site& site);
  [[nodiscard]] BenchOptions options_for(const Site& site) const;
  /// Checks the first instance of each block against its design, and keeps the instance.
  void keep(std::unique_ptr<Instance> instance);

  const Machine& machine_;
  std::vector<std::unique_ptr<Instance>> all_;
  /// The sockets that they use.
  std::set<std::string> bridges_;
};

}  // namespace ipusim::rtl
