#include "support/sockets.hpp"

#include <unistd.h>

#include <thread>

#include "tests/support/errors.hpp"

namespace ipusim::test {
namespace {

bool fill(const FileDescriptor& socket, std::string& text, std::vector<FileDescriptor>* descriptors = nullptr) {
  return receive_bytes(socket.get(), std::as_writable_bytes(std::span(text)), descriptors);
}

TEST(Sockets, CarryMoreThanTheirBufferWithOneDescriptor) {
  const auto ends = socket_pair("a test");
  const auto carried = socket_pair("a test");
  std::string sent(4 << 20, '\0');
  for (size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<char>(i % 251);
  const std::jthread sender(
      [&] { EXPECT_TRUE(send_bytes(ends.first.get(), std::as_bytes(std::span(sent)), carried.first.get())); });
  std::string received(sent.size(), '\0');
  std::vector<FileDescriptor> descriptors;
  ASSERT_TRUE(fill(ends.second, received, &descriptors));
  EXPECT_TRUE(received == sent);
  ASSERT_EQ(descriptors.size(), 1);
  std::string text;
  EXPECT_TRUE(send_text(descriptors[0].get(), "through") && receive_text(carried.second.get(), text));
  EXPECT_EQ(text, "through");
}

TEST(Sockets, APeerThatHasGoneIsAFailureAndNoSignal) {
  auto [ours, theirs] = socket_pair("a test");
  EXPECT_TRUE(send_text(theirs.get(), "cut"));
  theirs = {};
  std::string text = "longer";
  EXPECT_FALSE(fill(ours, text));
  EXPECT_FALSE(receive_text(ours.get(), text));
  EXPECT_FALSE(send_text(ours.get(), "anyone?"));
}

TEST(Sockets, AnAbstractNameIsListedForAsLongAsItsSocketLasts) {
  const std::string prefix = fmt::format("ipusim-test-{}/", ::getpid());
  const SocketAddress address = SocketAddress::abstract(prefix + "one");
  {
    const FileDescriptor listener = unix_socket();
    ASSERT_TRUE(bind_socket(listener.get(), address) && ::listen(listener.get(), 1) == 0);
    EXPECT_FALSE(bind_socket(unix_socket().get(), address));
    const FileDescriptor client = unix_socket();
    ASSERT_TRUE(connect_socket(client.get(), address));
    const FileDescriptor connection = accept_connection(listener.get());
    EXPECT_EQ(peer_of(connection.get()).pid, ::getpid());
    EXPECT_THAT(abstract_socket_names(prefix), testing::ElementsAre("one"));
  }
  EXPECT_THAT(abstract_socket_names(prefix), testing::IsEmpty());
}

TEST(Sockets, AnUnknownPeerIsNotThisUser) { EXPECT_NE(peer_of(-1).uid, ::geteuid()); }

TEST(Sockets, RefuseAnAddressThatCannotBeUsed) {
  EXPECT_THAT(error_of([] { SocketAddress::of_path(""); }), Says("1 to 107 bytes"));
  EXPECT_THAT(error_of([] { SocketAddress::of_path(std::string(108, 'x')); }), Says("1 to 107 bytes"));
  const auto taken = LoopbackListener::open(0);
  EXPECT_THAT(error_of([&] { LoopbackListener::open(taken.port); }),
              Says(fmt::format("cannot listen on port {}", taken.port)));
}

}  // namespace
}  // namespace ipusim::test
