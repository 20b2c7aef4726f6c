#pragma once

#include <map>

#include "compiler/plan/plan.hpp"
#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

/// Appends buffers and steps to a tile program. A task says which step its messages and transfers go in.
class ProgramBuilder {
 public:
  [[nodiscard]] TileProgram& program() { return program_; }

  LabelId add_label(const std::string& text);
  /// Names the buffers and steps added from now on. In a shared layer, the steps also have a name for each call.
  /// `kind` is that of Origin.
  void name_after(const Node& node, std::string_view kind);

  BufferId buffer(TileId tile, int64_t bytes) { return add_buffer({tile, label_, bytes}); }
  BufferId persistent_buffer(TileId tile, int64_t bytes, LabelId label) {
    return add_buffer({tile, label, bytes, true});
  }
  /// A buffer of `literal_bytes`, in which every word holds `bits` from the start.
  BufferId literal(TileId tile, uint32_t bits);

  /// `values` has one for each replica.
  ReplicaWord replica_word(std::vector<uint32_t> values);
  /// The same for the chips that meet at a sync. It returns the `group` of an Exchange.
  uint32_t sync_group(std::vector<ChipSet> chips) { return program_.sync_group(std::move(chips)); }

  /// Keeps a multicast for the next on-chip exchange.
  void queue(Multicast multicast) { queued_.push_back(std::move(multicast)); }
  /// Puts the queued multicasts, if there are any, in an exchange. Each function below that adds a step does so first.
  void exchange(const Task& task);
  /// The same for a task that only copies. If all its data was in place, the exchange that the plan has for it is made
  /// only when a later task joins that.
  void copy(const Task& task);
  /// The step of the latest on-chip exchange, and the index of its last multicast.
  [[nodiscard]] std::pair<size_t, size_t> last_multicast() const;

  void compute(const Task& task, std::vector<Vertex> vertices, int64_t flops = 0);
  /// Transfers over links give the `group` of chips that share the sync.
  void transfer(const Task& task, std::vector<ExternalTransfer> transfers, std::optional<uint32_t> group = {});
  void control(const Task& task, Control control);

 private:
  /// A step that several tasks share is named after the one that moves the most in it.
  struct Owner {
    int64_t bytes = -1;
    LabelId label = 0;
    LabelId call_labels = 0;

    void consider(const Owner& other) { *this = other.bytes > bytes ? other : *this; }
    void name(Step& step) const {
      step.label = label;
      step.call_labels = call_labels;
    }
  };

  LabelId append_label(const std::string& text, Origin origin);
  BufferId add_buffer(const Buffer& buffer);
  void add_step(decltype(Step::action) action) { program_.steps.push_back({label_, std::move(action), call_labels_}); }

  TileProgram program_;
  LabelId label_ = 0;
  LabelId call_labels_ = 0;
  /// For each literal, its index in `TileProgram::tensors`.
  std::map<uint32_t, size_t> literal_tensors_;
  std::map<std::pair<TileId, uint32_t>, BufferId> literals_;
  std::map<std::vector<uint32_t>, ReplicaWord> replica_words_;

  std::vector<Multicast> queued_;
  /// The transfers that wait for a later task's step.
  std::vector<ExternalTransfer> waiting_;
  /// The step of the latest on-chip exchange.
  std::optional<size_t> last_exchange_;
  /// Those of that exchange, of the latest step of transfers, and of the transfers that wait.
  Owner exchange_owner_, transfer_owner_, waiting_owner_;
};

}  // namespace ipusim::compiler
