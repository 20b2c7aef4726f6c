#pragma once
// The descriptors that a private device's process inherits from its owner.

namespace ipusim::inherited {

/// The socket on which it serves vfio-user.
constexpr int client = 3;
/// A file in which it says why it cannot start, or why a share of a system cannot go on.
constexpr int complaint = 4;
/// For a share, the relay to the other ranks.
constexpr int relay = 5;

}  // namespace ipusim::inherited
