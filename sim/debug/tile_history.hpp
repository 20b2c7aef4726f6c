#pragma once

#include <deque>
#include <functional>

#include "sim/core/debuggable_core.hpp"

namespace ipusim::sim {

/// What one tile has done, so that a debugger can go back in it.
///
/// Between two turns, a tile depends on the rest of the world only through its release and the bytes that are written
/// to it. Those are recorded, with a checkpoint of the tile now and then. A *twin* of the core replays them, and the
/// device itself stays where it is. A *position* is a number of retired instructions, and stands for the state just
/// before the next one.
class TileHistory : TileObserver {
 public:
  /// The oldest part is dropped when the rest takes more than this.
  static constexpr size_t max_bytes = 512 << 20;

  /// The core must be repeatable.
  TileHistory(DebuggableCore& core, TileId tile);
  TileHistory(const TileHistory&) = delete;
  TileHistory& operator=(const TileHistory&) = delete;
  ~TileHistory() override { core_.remove(*this); }

  [[nodiscard]] int64_t begin() const { return checkpoints_.empty() ? present() : checkpoints_.front().position; }
  [[nodiscard]] int64_t present() const { return core_.retired(); }
  /// The position of the last checkpoint before this one, which must be after the beginning.
  [[nodiscard]] int64_t checkpoint_before(int64_t position) const { return checkpoint_for(position - 1).position; }

  /// A debugger has changed the core's registers.
  void note_edit() { is_edited_ = true; }

  DebuggableCore& twin() { return twin_; }
  /// Puts the twin at a position, from the beginning to the present. No observer may stop it meanwhile.
  void seek(int64_t position);
  /// Runs the twin on to a position, or until one of its observers has stopped it.
  void play(int64_t end, const std::function<bool()>& is_stopped);

 private:
  using Page = std::shared_ptr<const std::vector<std::byte>>;

  /// What has come from outside before a turn.
  struct Input {
    int64_t position;
    std::optional<Cycles> release;
    uint32_t host_word;
    std::vector<AddressRange> ranges;
    std::vector<std::byte> bytes;
    /// The core's state, if a debugger has changed it.
    std::vector<std::byte> state;

    [[nodiscard]] size_t size() const {
      return sizeof(*this) + ranges.size() * sizeof(AddressRange) + bytes.size() + state.size();
    }
  };

  struct Checkpoint {
    int64_t position;
    /// The number of the next input, counted from the first that was ever recorded.
    size_t next_input;
    uint32_t host_word;
    std::vector<std::byte> state;
    /// A page that has not changed is shared with the checkpoint before.
    std::vector<Page> pages;
    /// What dropping the checkpoint before this one frees.
    size_t own_bytes = 0;
  };

  /// Stops the twin at a position.
  struct Limit : TileObserver {
    DebuggableCore* core = nullptr;
    int64_t position = 0;
    bool is_near = false;

    [[nodiscard]] Cycles next_interest(Cycles now) const override { return is_near ? now : no_deadline; }
    bool allows(const Step& /*step*/) override { return core->retired() < position; }
    void executed(const Step& /*step*/, const Context& /*state*/) override {}
  };

  [[nodiscard]] Cycles next_interest(Cycles /*now*/) const override { return no_deadline; }
  void started() override;
  void turn_begins(const Core::Turn& turn, std::span<const AddressRange> written) override;
  void executed(const Step& /*step*/, const Context& /*state*/) override {}

  [[nodiscard]] static Checkpoint checkpoint_of(DebuggableCore& core, size_t next_input, const Checkpoint* before);
  [[nodiscard]] const Checkpoint& checkpoint_for(int64_t position) const;
  void drop_oldest();
  void load(const Checkpoint& checkpoint);
  void apply(const Input& input);
  [[nodiscard]] const Input* next_input() const;

  DebuggableCore& core_;
  std::deque<Checkpoint> checkpoints_;
  std::deque<Input> inputs_;
  size_t dropped_inputs_ = 0;
  size_t bytes_ = 0;
  bool is_edited_ = false;

  TileEnvironment environment_;
  std::vector<std::byte> memory_;
  std::unique_ptr<Core> own_twin_;
  DebuggableCore& twin_ = DebuggableCore::of(*own_twin_);
  Limit limit_;
  size_t next_input_ = 0;
  /// This lies a little before the last position that was sought, which makes single steps backwards quick.
  std::optional<Checkpoint> nearby_;
};

}  // namespace ipusim::sim
