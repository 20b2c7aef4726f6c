#pragma once

/// @file
/// The descriptors with which a tile moves data in an exchange, and their encoding in tile memory.

#include <stdint.h>

namespace ipusim::isa {

/// What a descriptor transfers, and what its `peer` and `index` mean.
enum class DescriptorKind : uint32_t {
  send,          ///< Puts a message on the fabric. A tile's sends are numbered from 0, in list order.
  receive,       ///< Takes send number `index` of tile `peer`, whole.
  stream_read,   ///< Reads from offset `index` of the next item of stream `peer`.
  stream_write,  ///< Writes to offset `index` of the next item of stream `peer`.
  link_send,     ///< Sends to tile `peer`, which is `chip << 16 | tile`, under the tag `index`. For syncs of several
                 ///< chips.
  link_receive,  ///< Takes, whole, what tile `peer` sends to this one under the tag `index`.
  remote_read,   ///< Each run is at `offset` of a row of remote buffer `peer`. The int32 row numbers are at address
                 ///< `index`.
  remote_write,
  /// Sends one message under the tag `index` to all the chips from `peer >> 16` to `peer & 0xffff`, which may include
  /// the sender's. Any of their tiles may take it with a link_receive.
  link_broadcast,
  /// Sends run i to tile `peer + i` under the tag `index`. The runs share packets, and each tile takes its own run with
  /// a link_receive.
  link_scatter,
  /// Takes as run i what tile `peer + i` sends to this one under the tag `index`.
  link_gather,
};
constexpr uint32_t descriptor_kind_count = 11;
/// As the tile of a link_send's peer: any tiles of that chip may take the message.
constexpr uint32_t every_tile = 0xffff;

/// Returns whether a descriptor of this kind writes the tile's memory. The other kinds read it.
constexpr bool writes_tile(DescriptorKind kind) {
  return kind == DescriptorKind::receive || kind == DescriptorKind::stream_read ||
         kind == DescriptorKind::link_receive || kind == DescriptorKind::remote_read ||
         kind == DescriptorKind::link_gather;
}
constexpr bool is_stream(DescriptorKind kind) {
  return kind == DescriptorKind::stream_read || kind == DescriptorKind::stream_write;
}
/// Whether one descriptor of this kind stands for link messages to or from many tiles.
constexpr bool is_link_collective(DescriptorKind kind) { return kind >= DescriptorKind::link_broadcast; }
constexpr bool is_link(DescriptorKind kind) {
  return kind == DescriptorKind::link_send || kind == DescriptorKind::link_receive || is_link_collective(kind);
}
constexpr bool is_remote(DescriptorKind kind) {
  return kind == DescriptorKind::remote_read || kind == DescriptorKind::remote_write;
}

constexpr uint32_t max_loops = 3;

/// A set of bytes in tile memory: a contiguous run of `run` bytes, repeated by `depth` nested loops. Loop 0 is the
/// innermost.
struct Pattern {
  struct Loop {
    uint32_t count;
    int32_t stride;
  };

  uint32_t address;
  uint32_t run;
  uint32_t depth;
  Loop loops[max_loops];

  [[nodiscard]] constexpr int64_t runs() const {
    int64_t total = 1;
    for (uint32_t i = 0; i < depth; ++i) total *= loops[i].count;
    return total;
  }
  [[nodiscard]] constexpr int64_t bytes() const { return runs() * run; }
};

/// One entry of an exchange list. In memory it is these 32-bit words:
/// - address (bits 0-23), kind (24-27), depth (28-29), rest point (30), broadcast (31)
/// - run
/// - a send or receive: peer (0-15), index (16-31); other kinds: peer, and index in a word of its own
/// - a remote transfer: offset
/// - count and stride of each loop
struct Descriptor {
  DescriptorKind kind;
  uint32_t peer;
  uint32_t index;
  Pattern pattern;
  uint32_t offset;
  /// Marks a stream transfer that begins an iteration of a loop. A drain stops the chip before it.
  bool rest_point;
  /// A send or receive that moves at the broadcast rate, if the message has enough receivers. Other kinds ignore it.
  bool broadcast = false;
};

constexpr uint32_t max_descriptor_words = 5 + 2 * max_loops;
constexpr uint32_t peer_word = 2;
constexpr uint32_t max_sends = 1U << 16;

constexpr bool stays_on_chip(DescriptorKind kind) { return kind <= DescriptorKind::receive; }

/// The length of the descriptor that starts with this word.
constexpr uint32_t descriptor_words(uint32_t first) {
  const auto kind = static_cast<DescriptorKind>(first >> 24 & 0xf);
  return (stays_on_chip(kind) ? 3 : is_remote(kind) ? 5 : 4) + 2 * (first >> 28 & 3);
}

/// Writes a descriptor as at most `max_descriptor_words` words, and returns the end of what it wrote.
constexpr uint32_t* encode(const Descriptor& descriptor, uint32_t* words) {
  const Pattern& pattern = descriptor.pattern;
  *words++ = pattern.address | static_cast<uint32_t>(descriptor.kind) << 24 | pattern.depth << 28 |
             (descriptor.rest_point ? 1U << 30 : 0) | (descriptor.broadcast ? 1U << 31 : 0);
  *words++ = pattern.run;
  if (stays_on_chip(descriptor.kind)) {
    *words++ = descriptor.peer | descriptor.index << 16;
  } else {
    *words++ = descriptor.peer;
    *words++ = descriptor.index;
    if (is_remote(descriptor.kind)) *words++ = descriptor.offset;
  }
  for (uint32_t i = 0; i < pattern.depth; ++i) {
    *words++ = pattern.loops[i].count;
    *words++ = static_cast<uint32_t>(pattern.loops[i].stride);
  }
  return words;
}

/// Reads one descriptor, and returns the end of what it read.
constexpr const uint32_t* decode(const uint32_t* words, Descriptor& descriptor) {
  Pattern& pattern = descriptor.pattern;
  descriptor.kind = static_cast<DescriptorKind>(*words >> 24 & 0xf);
  pattern.depth = *words >> 28 & 3;
  descriptor.rest_point = (*words >> 30 & 1) != 0;
  descriptor.broadcast = *words >> 31 != 0 && stays_on_chip(descriptor.kind);
  pattern.address = *words++ & 0xffffff;
  pattern.run = *words++;
  if (stays_on_chip(descriptor.kind)) {
    descriptor.peer = *words & 0xffff;
    descriptor.index = *words++ >> 16;
  } else {
    descriptor.peer = *words++;
    descriptor.index = *words++;
    descriptor.offset = is_remote(descriptor.kind) ? *words++ : 0;
  }
  for (uint32_t i = 0; i < pattern.depth; ++i, words += 2) {
    pattern.loops[i] = {words[0], static_cast<int32_t>(words[1])};
  }
  return words;
}

}  // namespace ipusim::isa
