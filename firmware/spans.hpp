#pragma once

/// @file
/// The types of a vertex's fields, which are views of tile memory, and the worker that runs the vertex.

#include <stdint.h>

namespace ipusim::tile {

/// Which of the vertex's workers is running.
struct Worker {
  uint32_t index;
  uint32_t count;

  /// Returns the first index of this worker's share, when the workers divide `items` items into consecutive runs.
  [[nodiscard]] uint32_t first(uint32_t items) const { return items * index / count; }
  /// Returns the index after the last of this worker's share.
  [[nodiscard]] uint32_t end(uint32_t items) const { return items * (index + 1) / count; }
};

/// A field that is connected to elements of a variable on the vertex's own tile.
template <typename Element>
struct Span {
  Element* data;
  uint32_t size;

  Element& operator[](uint32_t index) const { return data[index]; }
  Element* begin() const { return data; }
  Element* end() const { return data + size; }

  /// Returns the worker's share of the elements.
  [[nodiscard]] Span part(Worker worker) const {
    return {data + worker.first(size), worker.end(size) - worker.first(size)};
  }
};

/// A field for an input that every part of an operation gets whole, such as a vector of weights.
template <typename Element>
struct Whole : Span<const Element> {};

}  // namespace ipusim::tile
