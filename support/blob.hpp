#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace ipusim {

/// Immutable bytes with shared ownership.
class Blob {
 public:
  Blob() = default;
  /// `owner` keeps the bytes alive.
  Blob(std::shared_ptr<const void> owner, std::span<const std::byte> bytes) : owner_(std::move(owner)), bytes_(bytes) {}
  template <typename Container>
  static Blob owning(Container container) {
    const auto owner = std::make_shared<const Container>(std::move(container));
    return {owner, std::as_bytes(std::span(*owner))};
  }

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  /// The range must lie within this blob.
  [[nodiscard]] Blob part(size_t offset, size_t size) const { return {owner_, bytes_.subspan(offset, size)}; }

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> bytes_;
};

}  // namespace ipusim
