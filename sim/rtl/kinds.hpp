#pragma once

#include "sim/rtl/plugin.hpp"
#include "sim/rtl/recording.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::rtl {

/// All that running a block as RTL needs to know about that block. Each block has one, in a file of its name. An object
/// serves one instance or one recording, so it may remember earlier requests.
template <typename Request>
class Kind {
 public:
  virtual ~Kind() = default;

  [[nodiscard]] virtual const Plugin& shipped() const = 0;
  /// Makes the plug-in's own transactor, or else the one for the shipped design's pins.
  [[nodiscard]] virtual std::unique_ptr<Transactor<Request>> transactor(const Plugin& plugin, Bench& bench) const = 0;
  /// Whether the plug-in's design, which `pins` drives, can be given this request. If not, it is left to the model.
  [[nodiscard]] virtual bool knows(const Plugin& /*plugin*/, const Transactor<Request>& /*pins*/,
                                   const Request& /*request*/) const {
    return true;
  }
  /// Says why the simulator could not go on with this response. It is empty if it could.
  virtual std::string flaw(const Request& request, const Response& response) = 0;

  virtual void write(const Request& request, RecordWriter& record) const = 0;
  /// Throws InputError unless the record is a request that the block can be given.
  virtual Request read(const RecordReader& record) = 0;

  // These give the words for the report of a failure or a mismatch.
  [[nodiscard]] virtual std::string describe(const Request& request) const = 0;
  [[nodiscard]] virtual std::string name_of_time() const = 0;
  [[nodiscard]] virtual std::string name_of_word(const Request& request, size_t index) const = 0;
  [[nodiscard]] virtual std::string show_word(const Request& request, size_t index, uint32_t word) const = 0;
};

/// The block's file defines this for its request. The machine must outlive the result.
template <typename Request>
std::unique_ptr<Kind<Request>> make_kind(const Machine& machine);

}  // namespace ipusim::rtl
