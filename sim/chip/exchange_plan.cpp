#include "sim/chip/exchange_plan.hpp"

#include <tbb/parallel_for.h>
#include <xxhash.h>

#include <bit>

#include "sim/blocks/pattern.hpp"

namespace ipusim::sim {
namespace {

/// A shorter region is quicker to copy than to share.
constexpr uint32_t least_shared_bytes = 256;
/// The tiles of one word of a set of receivers are planned on one thread.
constexpr size_t word_bits = 64;
constexpr uint32_t no_set = ~0U;

/// Where each send of an exchange is in its tile's block, and which tiles receive it.
class Sends {
 public:
  struct Send {
    uint32_t offset;
    /// It has a set of receivers if there are several.
    uint32_t set = no_set;
  };

  Sends(const Machine& machine, std::span<const ExchangeList> lists, std::span<const uint32_t> receivers)
      : first_of_tile_(machine.chip.tiles),
        set_words_(ceil_div(std::ssize(lists), word_bits)),
        sends_(receivers.size()) {
    constexpr size_t most_words = 1 << 22;
    uint32_t number = 0, sets = 0;
    for (const ExchangeList& list : lists) {
      first_of_tile_[list.tile.value] = number;
      uint32_t end = 0;
      for_each_descriptor(list.words, [&](const isa::Descriptor& descriptor) {
        if (descriptor.kind != isa::DescriptorKind::send) return;
        Send& send = sends_[number];
        send.offset = descriptor.pattern.address == follows_last_send ? end : descriptor.pattern.address;
        end = send.offset + static_cast<uint32_t>(descriptor.pattern.bytes());
        if (receivers[number++] > 1 && sets * set_words_ < most_words) send.set = sets++;
      });
    }
    sets_.resize(sets * set_words_);
  }

  [[nodiscard]] bool has_sets() const { return !sets_.empty(); }
  [[nodiscard]] const Send& taken_by(const isa::Descriptor& receive) const {
    return sends_[first_of_tile_[receive.peer] + receive.index];
  }
  void add_receiver(uint32_t set, size_t list) {
    sets_[set * set_words_ + list / word_bits] |= uint64_t{1} << list % word_bits;
  }

  /// For two messages that one tile takes: whether some other tile takes both too, or no other takes either.
  [[nodiscard]] bool belong_together(uint32_t one, uint32_t other) const {
    if (one == other || one == no_set || other == no_set) return one == other;
    bool found_one = false;
    for (size_t word = 0; word < set_words_; ++word) {
      const uint64_t both = sets_[one * set_words_ + word] & sets_[other * set_words_ + word];
      if (both != 0 && (std::exchange(found_one, true) || (both & (both - 1)) != 0)) return true;
    }
    return false;
  }

 private:
  std::vector<uint32_t> first_of_tile_;
  size_t set_words_;
  std::vector<Send> sends_;
  std::vector<uint64_t> sets_;
};

/// The regions of some consecutive tiles, before it is known which of them are shared.
struct Draft {
  std::vector<uint32_t> words;
  /// For each region, a hash of its receipts if it could be shared, and otherwise 0.
  std::vector<uint64_t> identities;
  /// Where each tile's words end.
  std::vector<size_t> ends;
};

/// Divides what tiles receive into regions.
class RegionMaker {
 public:
  RegionMaker(const Sends& sends, ExchangePlan::Delivery delivery, Draft& draft)
      : sends_(sends), in_order_(delivery == ExchangePlan::Delivery::in_order), draft_(draft) {}

  void add_tile(std::span<const uint32_t> list) {
    read(list);
    if (!in_order_)
      std::ranges::sort(entries_, {}, [](const Entry& one) { return std::pair(one.range.begin, one.receipt); });
    for (auto first = entries_.begin(); first != entries_.end();) {
      AddressRange range = first->range;
      auto last = first + 1;
      const auto joins = [&] {
        return in_order_ || last->range.begin < range.end ||
               (last->range.begin == range.end && sends_.belong_together(last[-1].set, last->set));
      };
      for (; last != entries_.end() && joins(); ++last) range = range.joined(last->range);
      add_region(range, {std::exchange(first, last), last});
    }
    draft_.ends.push_back(draft_.words.size());
  }

 private:
  struct Entry {
    AddressRange range;
    uint32_t set;
    /// Its place in the list, and in `receipts_`.
    uint32_t receipt;
  };

  void read(std::span<const uint32_t> list) {
    entries_.clear();
    receipts_.clear();
    uint32_t from_outside = 0;
    for_each_descriptor(list, [&](const isa::Descriptor& descriptor) {
      if (!isa::writes_tile(descriptor.kind)) return;
      const bool on_chip = isa::stays_on_chip(descriptor.kind);
      const Sends::Send send = on_chip ? sends_.taken_by(descriptor) : Sends::Send{from_outside++};
      entries_.push_back({extent_of(descriptor.pattern).range(), send.set, static_cast<uint32_t>(receipts_.size())});
      receipts_.push_back({on_chip ? descriptor.peer : Receipt::from_outside, on_chip ? descriptor.index : 0,
                           send.offset, descriptor.pattern});
    });
  }

  /// Whether the receipts, which are in order of address, write each byte of the range once.
  bool fill(AddressRange range, std::span<const Entry> entries) {
    int64_t bytes = 0;
    bool is_plain = true;
    for (const Entry& entry : entries) {
      const isa::Pattern& pattern = receipts_[entry.receipt].pattern;
      is_plain &= pattern.depth == 0 && entry.range.begin == range.begin + bytes;
      bytes += pattern.bytes();
    }
    if (bytes != range.bytes() || is_plain) return bytes == range.bytes();
    written_.assign(ceil_div(bytes, word_bits), 0);
    for (const Entry& entry : entries) {
      const isa::Pattern& pattern = receipts_[entry.receipt].pattern;
      for_each_run(pattern, [&](int64_t address) { mark(address - range.begin, pattern.run); });
    }
    mark(bytes, word_bits * written_.size() - bytes);
    return std::ranges::all_of(written_, [](uint64_t word) { return ~word == 0; });
  }

  void mark(size_t first, size_t count) {
    while (count > 0) {
      const size_t bits = std::min(count, word_bits - first % word_bits);
      written_[first / word_bits] |= ~uint64_t{0} >> (word_bits - bits) << first % word_bits;
      first += bits;
      count -= bits;
    }
  }

  void add_region(AddressRange range, std::span<Entry> entries) {
    const bool is_dense = !in_order_ && fill(range, entries);
    // Where receipts overlap, the later one in the list wins.
    if (!is_dense) std::ranges::sort(entries, {}, &Entry::receipt);
    std::vector<uint32_t>& words = draft_.words;
    const size_t header = words.size(), first = header + sizeof(Region) / 4;
    words.resize(first);
    bool may_share = is_dense && range.bytes() >= least_shared_bytes;
    for (const Entry& entry : entries) {
      Receipt& receipt = receipts_[entry.receipt];
      receipt.pattern.address -= range.begin - isa::memory_base;
      receipt.append_to(words);
      may_share &= entry.set != no_set;
    }
    const Region region{range, is_dense ? Region::dense : Region::sparse, static_cast<uint32_t>(words.size() - first)};
    std::memcpy(&words[header], &region, sizeof(region));
    // Tiles that share a block must find its elements equally aligned.
    draft_.identities.push_back(may_share ? XXH3_64bits(&words[first], 4 * (words.size() - first)) + range.begin % 4
                                          : 0);
  }

  const Sends& sends_;
  bool in_order_;
  Draft& draft_;
  std::vector<Entry> entries_;
  std::vector<Receipt> receipts_;
  std::vector<uint64_t> written_;
};

std::vector<Draft> draft_regions(Sends& sends, std::span<const ExchangeList> lists, ExchangePlan::Delivery delivery) {
  std::vector<Draft> drafts(ceil_div(std::ssize(lists), word_bits));
  const auto each_list = [&](size_t draft, auto visit) {
    for (size_t list = draft * word_bits; list < std::min(lists.size(), (draft + 1) * word_bits); ++list) visit(list);
  };
  tbb::parallel_for(size_t{0}, sends.has_sets() ? drafts.size() : 0, [&](size_t draft) {
    each_list(draft, [&](size_t list) {
      for_each_descriptor(lists[list].words, [&](const isa::Descriptor& descriptor) {
        if (descriptor.kind != isa::DescriptorKind::receive) return;
        if (const uint32_t set = sends.taken_by(descriptor).set; set != no_set) sends.add_receiver(set, list);
      });
    });
  });
  tbb::parallel_for(size_t{0}, drafts.size(), [&](size_t draft) {
    RegionMaker maker(sends, delivery, drafts[draft]);
    each_list(draft, [&](size_t list) { maker.add_tile(lists[list].words); });
  });
  return drafts;
}

}  // namespace

void Receipt::append_to(std::vector<uint32_t>& words) const {
  words.insert(words.end(), {peer | send << 16, offset, pattern.address | pattern.depth << 24, pattern.run});
  for (const isa::Pattern::Loop& loop : std::span(pattern.loops, pattern.depth))
    words.insert(words.end(), {loop.count, static_cast<uint32_t>(loop.stride)});
}

ExchangePlan::ExchangePlan(const Machine& machine, std::span<const ExchangeList> lists, Delivery delivery)
    : schedule(schedule_exchange(machine, lists)) {
  Sends sends(machine, lists, std::exchange(schedule.receivers, {}));
  const std::vector<Draft> drafts = draft_regions(sends, lists, delivery);

  struct Candidate {
    uint32_t tiles = 0;
    uint32_t block = Region::dense;
  };
  std::unordered_map<uint64_t, Candidate> candidates;
  for (const Draft& draft : drafts) {
    for (const uint64_t identity : draft.identities) {
      if (identity != 0) ++candidates[identity].tiles;
    }
  }
  const auto add_region = [&](Region region, std::span<const uint32_t> receipts, Candidate* candidate) {
    if (candidate != nullptr && candidate->tiles > 1) {
      if (candidate->block == Region::dense) {
        candidate->block = static_cast<uint32_t>(blocks());
        blocks_.insert(blocks_.end(), receipts.begin(), receipts.end());
        block_starts_.push_back(blocks_.size());
      }
      region = {region.range, candidate->block, 0};
    }
    regions_.insert(regions_.end(), {region.range.begin, region.range.end, region.block, region.receipt_words});
    regions_.insert(regions_.end(), receipts.begin(), receipts.begin() + region.receipt_words);
  };
  for (const Draft& draft : drafts) {
    auto identity = draft.identities.begin();
    size_t begin = 0;
    for (const size_t end : draft.ends) {
      for_each_region(std::span(draft.words).first(end).subspan(std::exchange(begin, end)),
                      [&](const Region& region, std::span<const uint32_t> receipts) {
                        add_region(region, receipts, *identity != 0 ? &candidates[*identity] : nullptr);
                        ++identity;
                      });
      region_starts_.push_back(regions_.size());
    }
  }
  regions_.shrink_to_fit();
}

size_t ExchangePlan::host_bytes() const {
  return sizeof(*this) + 4 * (regions_.capacity() + blocks_.capacity()) +
         8 * (region_starts_.capacity() + block_starts_.capacity() + schedule.ends.capacity());
}

std::shared_ptr<const ExchangePlan> ExchangePlans::find(uint64_t key) const {
  const std::lock_guard lock(mutex_);
  const auto found = plans_.find(key);
  return found != plans_.end() ? found->second : nullptr;
}

std::shared_ptr<const ExchangePlan> ExchangePlans::add(uint64_t key, ExchangePlan plan) {
  // A program that keeps rewriting its lists must not grow the cache for ever.
  constexpr size_t max_bytes = 1 << 30;
  auto shared = std::make_shared<const ExchangePlan>(std::move(plan));
  const std::lock_guard lock(mutex_);
  if (bytes_ > max_bytes) {
    plans_.clear();
    bytes_ = 0;
  }
  const auto [place, is_new] = plans_.emplace(key, shared);
  if (is_new) bytes_ += shared->host_bytes();
  return place->second;
}

}  // namespace ipusim::sim
