#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "compiler/tile/emit.hpp"
#include "runtime/device/bare_program.hpp"
#include "support/embedded_file.hpp"
#include "support/sockets.hpp"
#include "tools/cli/bring_up_commands.hpp"
#include "tools/cli/running_devices.hpp"
#include "tools/cli/target.hpp"

namespace ipusim {
std::span<const EmbeddedFile> board_firmware_images();
}

namespace ipusim::cli {
namespace {

/// The descriptors on which GDB is read and written.
struct Debugger {
  FileDescriptor in;
  FileDescriptor out;
};

Debugger await_debugger(std::optional<uint16_t> port) {
  if (!port) {
    if (::isatty(STDIN_FILENO) != 0)
      throw InputError("start this from GDB, with 'target remote | ipusim debug ...', or give a --port");
    return {FileDescriptor(::dup(STDIN_FILENO)), FileDescriptor(::dup(STDOUT_FILENO))};
  }
  const auto listener = LoopbackListener::open(*port);
  fmt::print(stderr, "waiting for GDB's 'target remote 127.0.0.1:{}'\n", listener.port);
  FileDescriptor connection = listener.accept();
  return {FileDescriptor(::dup(connection.get())), std::move(connection)};
}

/// Copies bytes between GDB and the device until either leaves. The device then goes on, as after a detach.
void relay(const Debugger& debugger, FileDescriptor device) {
  std::signal(SIGPIPE, SIG_IGN);
  std::array sources = {pollfd{debugger.in.get(), POLLIN}, pollfd{device.get(), POLLIN}};
  while (::poll(sources.data(), sources.size(), -1) > 0 || errno == EINTR) {
    const bool from_device = sources[1].revents != 0;
    std::string text;
    if (!receive_text(sources[from_device ? 1 : 0].fd, text)) return;
    if (from_device ? ::write(debugger.out.get(), text.data(), text.size()) != std::ssize(text)
                    : !send_text(device.get(), text))
      return;
  }
}

void write_symbols(const DebugCommand& command, const DeviceOptions& options) {
  if (command.board) {
    const std::string own = load_machine(options.config, options.settings).setup.board_firmware;
    const Blob given = own.empty() ? Blob() : ElfFile::read(own).content;
    return write_file(
        command.symbols,
        std::array{own.empty() ? std::as_bytes(std::span(board_firmware_images().front().content)) : given.bytes()});
  }
  const Blob elf = command.program.empty()
                       ? compiler::TileCode::of(load_machine(options.config, options.settings)).file.content
                       : load_executable(command.program).elf;
  if (elf.size() == 0) throw InputError("{} has no debugging information; compile it again", command.program);
  write_file(command.symbols, std::array{elf.bytes()});
}

int run_under_debugger(const DebugCommand& command, const DeviceOptions& options) {
  const ElfFile program = ElfFile::read(command.program);
  BareRun run{command.tiles != 0 ? command.tiles : command.tile.tile.value + 1};
  if (command.tile.chip != ChipId{} || command.tile.tile.value >= run.tiles)
    throw InputError("the program does not run on tile {}:{}", command.tile.chip.value, command.tile.tile.value);
  run.output = [&](TileId tile, int /*file*/, std::string_view text) {
    if (tile == command.tile.tile) std::fwrite(text.data(), 1, text.size(), stderr);
  };
  // The relay ends when the device hangs up, so that must be destroyed first.
  std::jthread relaying;
  const std::shared_ptr<Device> device = Target(options).device(1);
  program.check_fits(device->machine().tile.memory, "tile memory");
  Debugger debugger = await_debugger(command.port);
  FileDescriptor connection =
      ManagementClient(device->management_name(), device->machine().name).debug(command.tile, true);
  relaying = std::jthread(
      [gdb = std::move(debugger), socket = std::move(connection)]() mutable { relay(gdb, std::move(socket)); });
  return run_bare_program(*device, program, run).exit_codes.at(command.tile.tile.value) == 0 ? 0 : 1;
}

}  // namespace

int execute(const DebugCommand& command, const DeviceOptions& options, bool json) {
  if (json) throw InputError("debug has no JSON to print");
  if (!command.symbols.empty()) {
    write_symbols(command, options);
  } else if (!command.program.empty()) {
    return run_under_debugger(command, options);
  } else {
    const ManagementClient device = the_running_device(options, command.pid);
    const Debugger debugger = await_debugger(command.port);
    relay(debugger, command.board ? device.debug_board() : device.debug(command.tile, false));
  }
  return 0;
}

}  // namespace ipusim::cli
