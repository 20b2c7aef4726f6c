// A collective's columns are shared out between tiles, and each tile only talks to the same tile of other chips.
// Which chip that is, and which row it sends, are replica words, so that one program serves all replicas.

#include <algorithm>
#include <utility>

#include "compiler/lower/checks.hpp"
#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

using isa::DescriptorKind;
/// Maps a member's own rank to the rank of its peer, or to the number of a row.
using RankMap = std::function<uint32_t(uint32_t)>;

class CollectiveLowering {
 public:
  CollectiveLowering(const Lowering& lowering, const Node& node, const Collective& op, const Task& task)
      : lowering_(lowering),
        op_(op),
        task_(task),
        type_(node.type.type),
        size_(op.group.size),
        checks_(checks_of(lowering, node, op.op)),
        inputs_(fetch(lowering, task, 0)),
        results_(lowering.result(task)) {
    // The ring goes up through the even ranks and back through the odd ones. On a ladder, a link joins each two
    // neighbours in this order.
    for (uint32_t rank = 0; rank < size_; rank += 2) ring_.push_back(rank);
    for (uint32_t rank = size_ / 2 * 2; rank > 0; rank -= 2) ring_.push_back(rank - 1);
    places_.resize(size_);
    for (uint32_t place = 0; place < size_; ++place) places_[ring_[place]] = place;

    std::vector<ChipSet> groups(lowering.module.replicas);
    for (uint32_t replica = 0; replica < groups.size(); ++replica) {
      for (uint32_t rank = 0; rank < size_; ++rank) groups[replica].set(chip_of(replica, rank));
    }
    sync_group_ = lowering.builder.sync_group(std::move(groups));
  }

  void run() {
    switch (op_.kind) {
      case Collective::Kind::all_gather:
      case Collective::Kind::all_to_all: direct(); break;
      case Collective::Kind::ring_all_gather: ring_all_gather(); break;
      case Collective::Kind::ring_reduce_scatter: ring_reduce_scatter(); break;
      case Collective::Kind::permute: permute(); break;
    }
  }

 private:
  static uint32_t first_row(uint32_t /*rank*/) { return 0; }
  static uint32_t own(uint32_t rank) { return rank; }

  [[nodiscard]] int64_t columns(size_t cell) const { return task_.work.cuts[1][cell + 1] - task_.work.cuts[1][cell]; }
  [[nodiscard]] uint32_t row_bytes(size_t cell) const { return columns(cell) * size_of(type_); }

  /// The member so many steps further round the ring. Odd tiles go the other way, to use both directions of the links.
  [[nodiscard]] RankMap ahead(size_t cell, int64_t steps) const {
    // Adding two whole turns keeps the remainder below from being negative.
    const int64_t turn = (cell % 2 == 0 ? steps : -steps) + 2 * int64_t{size_};
    return [this, turn](uint32_t rank) { return ring_[(places_[rank] + turn) % size_]; };
  }

  [[nodiscard]] ReplicaWord word(const std::function<uint32_t(uint32_t replica, uint32_t rank)>& value) const {
    std::vector<uint32_t> values(lowering_.module.replicas);
    for (uint32_t replica = 0; replica < values.size(); ++replica)
      values[replica] = value(replica, op_.group.rank_of(replica));
    return lowering_.builder.replica_word(std::move(values));
  }

  /// This chip's counterpart in the member of a replica's group.
  [[nodiscard]] uint32_t chip_of(uint32_t replica, uint32_t rank) const {
    return op_.group.member(replica, rank) * lowering_.module.chips + lowering_.module.chip;
  }

  [[nodiscard]] ReplicaWord row_offset(size_t cell, const RankMap& row) const {
    return word([&](uint32_t, uint32_t rank) { return row(rank) * row_bytes(cell); });
  }

  void add(DescriptorKind kind, size_t cell, Place rows, const RankMap& row, const RankMap& peer) {
    transfers_.push_back(
        {.buffer = rows.buffer,
         .descriptor = {kind, task_.work.tiles[cell].value, 0, {static_cast<uint32_t>(rows.offset), row_bytes(cell)}},
         .address_word = row_offset(cell, row),
         .peer_word = word([&](uint32_t replica, uint32_t rank) { return chip_of(replica, peer(rank)) << 16; })});
  }

  void exchange() { lowering_.builder.transfer(task_, std::exchange(transfers_, {}), sync_group_); }

  void direct() {
    for (size_t cell = 0; cell < task_.work.cells(); ++cell) {
      // Neighbouring tiles start with different members, and the copy to itself comes last.
      for (uint32_t i = 0; i < size_; ++i) {
        const int64_t steps = i + 1 == size_ ? 0 : 1 + static_cast<int64_t>((i + cell) % (size_ - 1));
        add(DescriptorKind::link_send, cell, inputs_[cell],
            op_.kind == Collective::Kind::all_to_all ? ahead(cell, steps) : first_row, ahead(cell, steps));
        add(DescriptorKind::link_receive, cell, results_[cell], ahead(cell, -steps), ahead(cell, -steps));
      }
    }
    exchange();
  }

  void permute() {
    const auto destination = [&](uint32_t rank) { return std::ranges::find(op_.sources, rank) - op_.sources.begin(); };
    for (size_t cell = 0; cell < task_.work.cells(); ++cell) {
      add(DescriptorKind::link_send, cell, inputs_[cell], first_row, destination);
      add(DescriptorKind::link_receive, cell, results_[cell], first_row,
          [&](uint32_t rank) { return op_.sources[rank]; });
    }
    exchange();
  }

  /// Each step passes on the row that the step before brought.
  void ring_all_gather() {
    for (int64_t step = 0; step + 1 < size_; ++step) {
      for (size_t cell = 0; cell < task_.work.cells(); ++cell) {
        const Place rows = results_[cell];
        add(DescriptorKind::link_send, cell, step == 0 ? inputs_[cell] : rows,
            step == 0 ? first_row : ahead(cell, -step), ahead(cell, 1));
        add(DescriptorKind::link_receive, cell, rows, ahead(cell, -step - 1), ahead(cell, -1));
        if (step > 0) continue;
        add(DescriptorKind::link_send, cell, inputs_[cell], first_row, own);
        add(DescriptorKind::link_receive, cell, rows, own, own);
      }
      exchange();
    }
  }

  /// A row starts just after its owner and goes once round, taking in each member's part.
  void ring_reduce_scatter() {
    const isa::ElementType type = element_type(type_);
    for (int64_t step = 0; step + 1 < size_; ++step) {
      std::vector<Vertex> vertices;
      for (size_t cell = 0; cell < task_.work.cells(); ++cell) {
        const Place total = results_[cell];
        add(DescriptorKind::link_send, cell, step == 0 ? inputs_[cell] : total, step == 0 ? ahead(cell, -1) : first_row,
            ahead(cell, 1));
        add(DescriptorKind::link_receive, cell, total, first_row, ahead(cell, -1));

        const auto sum = VectorArgument::dense(total, type, columns(cell));
        auto part = VectorArgument::dense(inputs_[cell], type, columns(cell));
        part.replica_word = row_offset(cell, ahead(cell, -step - 2));
        VectorChain chain(lowering_.machine, task_.work.tiles[cell], 1, columns(cell));
        chain.add(info_of(op_.op).instruction(is_float(type_)), sum, std::array{sum, part}, checks_);
        vertices.push_back(chain.finish());
      }
      exchange();
      lowering_.builder.compute(task_, std::move(vertices));
    }
  }

  const Lowering& lowering_;
  const Collective& op_;
  const Task& task_;
  DataType type_;
  uint32_t size_;
  Checks checks_;
  /// The ranks in the order of the ring, and each rank's place in that.
  std::vector<uint32_t> ring_, places_;
  uint32_t sync_group_ = 0;
  std::vector<Place> inputs_;
  const std::vector<Place>& results_;
  std::vector<ExternalTransfer> transfers_;
};

}  // namespace

void lower(const Lowering& lowering, const Node& node, const Collective& collective, const NodePlan& plan) {
  CollectiveLowering(lowering, node, collective, plan.tasks[0]).run();
}

void lower(const Lowering& lowering, const Node& /*node*/, const ReplicaConstant& constant, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Place result = lowering.result(task)[0];
  VectorArgument value = VectorArgument::immediate(0);
  value.replica_word = lowering.builder.replica_word(constant.values);
  VectorChain chain(lowering.machine, task.work.tiles[0], 1, 1);
  chain.add(isa::VectorOp::imove, VectorArgument::dense(result, isa::ElementType::i32, 1), std::array{value});
  lowering.builder.compute(task, {chain.finish()});
}

}  // namespace ipusim::compiler
