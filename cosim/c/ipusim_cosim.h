/// @file
/// A tile as a reference model, and the far end of the bridge to another simulator. Link with libipusim_cosim.so.
/// ipusim_cosim.sv imports these functions into SystemVerilog, and docs/rtl-core.md and docs/rtl-bridge.md explain
/// them.
///
/// A function that fails returns NULL or -1, and ipusim_cosim_error() then says why. One thread at a time may use a
/// tile or a bridge.
#ifndef IPUSIM_COSIM_H
#define IPUSIM_COSIM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Returns the message of this thread's last failure. It is valid until the thread's next failure.
const char* ipusim_cosim_error(void);

/// What one instruction did. The members from `order` to `mem_wdata` are those of the RISC-V Formal Interface.
typedef struct ipusim_rvfi {
  uint64_t order;
  /// The time of the instruction's context when it issued.
  uint64_t cycle;
  uint32_t insn;
  /// It has faulted and changed nothing, and ipusim_cosim_error() describes the fault. The tile halts.
  uint32_t trap;
  /// It is the last, because it has faulted or has ended the program.
  uint32_t halt;
  uint32_t pc_rdata, pc_wdata;
  uint32_t rs1_addr, rs1_rdata, rs2_addr, rs2_rdata, rd_addr, rd_wdata;
  /// The address is that of the first byte, so the masks start at bit 0.
  uint32_t mem_addr, mem_rmask, mem_wmask, mem_rdata, mem_wdata;
  /// The floating-point register that it wrote, if `frd_wvalid` is 1.
  uint32_t frd_wvalid, frd_addr, frd_wdata;
  /// 0 is the supervisor, and i + 1 is worker i.
  uint32_t context;
  /// It is a sync, an exchange or a skip. A lone tile passes those at once, and nothing is exchanged.
  uint32_t sync;
  /// The program's status, if it has ended.
  uint32_t exit_code;
} ipusim_rvfi;

/// A lone tile that executes one instruction at a time, as a reference model for a core.
typedef struct ipusim_tile ipusim_tile;

/// Creates a tile, which the caller frees with `ipusim_tile_close`. `machine` is a shipped machine's name or a YAML
/// file. The tile's memory is zeros, and its pc is the first address.
ipusim_tile* ipusim_tile_open(const char* machine);
void ipusim_tile_close(ipusim_tile* tile);
/// Zeroes the memory, loads an ELF file, and starts at its entry.
int ipusim_tile_load(ipusim_tile* tile, const char* path);
/// Clears the registers, points sp to the top of memory, and goes to `pc`.
int ipusim_tile_start(ipusim_tile* tile, uint32_t pc);
/// Executes one instruction. It fails if the tile has halted.
int ipusim_tile_step(ipusim_tile* tile, ipusim_rvfi* record);
/// Copies bytes out of the tile's memory.
int ipusim_tile_read(ipusim_tile* tile, uint32_t address, void* data, uint32_t bytes);
/// Copies bytes into the tile's memory.
int ipusim_tile_write(ipusim_tile* tile, uint32_t address, const void* data, uint32_t bytes);
/// Reads a register of the context that executes next. x0 to x31 are numbers 0 to 31, the pc is 32, and f0 to f31
/// follow.
int ipusim_tile_get_register(ipusim_tile* tile, uint32_t number, uint32_t* value);
/// Writes a register, numbered as for `ipusim_tile_get_register`.
int ipusim_tile_set_register(ipusim_tile* tile, uint32_t number, uint32_t value);
/// What the program has written to its standard output and error since the last call. It is valid until the next.
const char* ipusim_tile_console(ipusim_tile* tile);
/// Returns the length of the text that `ipusim_tile_console` last gave, which may hold zero bytes.
int ipusim_tile_console_bytes(ipusim_tile* tile);

/// The end of the bridge in another simulator, through which a device drives the pins of a design there.
typedef struct ipusim_bridge ipusim_bridge;

/// Listens at the socket `path` for a design named `top`. `version` is as a plug-in's VERSION.
ipusim_bridge* ipusim_bridge_open(const char* path, const char* top, int version);
void ipusim_bridge_close(ipusim_bridge* bridge);
/// Declares a pin, before the first wait, and returns its number.
int ipusim_bridge_pin(ipusim_bridge* bridge, const char* name, int width, int is_input);
/// Reports the outputs of the last step, and waits for the next, or first for a device. It returns 1 when the inputs
/// have new values, and 0 when the device has gone. A further call then waits for another device.
int ipusim_bridge_wait(ipusim_bridge* bridge);
/// Fills `count` words with an input's value, the least significant first.
int ipusim_bridge_get(ipusim_bridge* bridge, int pin, uint32_t* words, int count);
/// Sets an output's value from `count` words. `is_unknown` says that it has X or Z bits, which are zeros here.
int ipusim_bridge_put(ipusim_bridge* bridge, int pin, const uint32_t* words, int count, int is_unknown);
/// In place of a step's outputs, tells the device that the design has failed.
int ipusim_bridge_stop(ipusim_bridge* bridge, const char* reason);

#ifdef __cplusplus
}
#endif

#endif
