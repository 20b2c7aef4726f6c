#pragma once
// The descriptors that a private device's process inherits from its owner.

namespace ipusim::inherited {

/// The socket on which it serves vfio-user.
constexpr int client = 3;
/// A file in which it says why it cannot start, or why a share of a system cannot go on.
constexpr int complaint = 4;
/// The socket to the other ranks, which only a device that simulates a share of a system has.
constexpr int relay = 5;

}  // namespace ipusim::inherited
