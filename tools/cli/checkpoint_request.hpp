#pragma once

#include "runtime/device/checkpoint_options.hpp"
#include "support/error.hpp"
#include "tools/cli/commands.hpp"

namespace ipusim::cli {

/// What the command line asks of checkpoints, and whether that has been done.
class CheckpointRequest {
 public:
  explicit CheckpointRequest(const DiagnosisOptions& given) : given_(given) {}

  /// They refer to this object.
  CheckpointOptions options() {
    return {given_.checkpoint, Cycles{given_.checkpoint_at}, given_.restore, [this] { is_saved_ = true; }};
  }

  /// For after a run of so many cycles.
  void require_saved(Cycles cycles) const {
    if (given_.checkpoint.empty() || is_saved_) return;
    throw ApplicationError("no checkpoint was saved: the run takes {} cycles, and has no sync from cycle {}",
                           cycles.value, given_.checkpoint_at);
  }

 private:
  const DiagnosisOptions& given_;
  bool is_saved_ = false;
};

}  // namespace ipusim::cli
