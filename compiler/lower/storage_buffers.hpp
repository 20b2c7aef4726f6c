#pragma once

#include "compiler/lower/program_builder.hpp"

namespace ipusim::compiler {

/// The buffers of a plan's storages. Those of a storage are made when it is first used, and take that node's label.
class StorageBuffers {
 public:
  /// Declares the module's variables as tensors that the host can load.
  StorageBuffers(const Module& module, const std::deque<Storage>& storages, ProgramBuilder& builder);

  /// Declares a Constant node as a tensor that the host loads into the storage. Throws InputError if it has an integer
  /// that the device cannot hold.
  void declare_constant(StorageId id, const Node& node);

  /// The start of each cell. Once a storage's buffers are made, several threads may ask at once.
  const std::vector<Place>& places(StorageId id);
  /// Makes a storage of memory that is already in the program.
  void adopt(StorageId id, std::vector<Place> places) { places_[id] = std::move(places); }

 private:
  void declare(StorageId id, StoredTensor tensor);
  void add_buffers(const Storage& storage, std::vector<Place>& places);
  void add_loaded_buffers(const Storage& storage, TensorBuffers& loaded, std::vector<Place>& places);

  const std::deque<Storage>& storages_;
  ProgramBuilder& builder_;
  std::vector<std::vector<Place>> places_;
  /// For each loaded storage, its index in `TileProgram::tensors`.
  std::map<StorageId, size_t> tensors_;
};

}  // namespace ipusim::compiler
