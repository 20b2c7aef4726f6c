#ifndef IPUSIM_DRIVER_H
#define IPUSIM_DRIVER_H

/// @file
/// What a driver gives `ipusim conformance --driver` to be tested; docs/conformance.md is the manual. This file stands
/// alone, and a plug-in links nothing of ipusim. All calls come from one thread. Times are in the device's cycles.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define IPUSIM_DRIVER_INTERFACE 1

/// The result of a call of the bus or of the driver.
typedef enum {
  IPUSIM_DRIVER_OK,
  IPUSIM_DRIVER_LOST,           ///< The bus has failed for good. Pass this on.
  IPUSIM_DRIVER_BUSY,           ///< Another host owns the device.
  IPUSIM_DRIVER_REFUSED,        ///< The bus turned the request down.
  IPUSIM_DRIVER_WRONG_DEVICE,   ///< Its IDs, register map or mailbox protocol are not those of the manual.
  IPUSIM_DRIVER_TIMED_OUT,      ///< A DMA list passed its deadline.
  IPUSIM_DRIVER_FAULTED,        ///< A DMA list failed.
  IPUSIM_DRIVER_REMOVED,        ///< The device reads as all ones.
  IPUSIM_DRIVER_BOARD_SILENT,   ///< The board controller has not answered this command, or an earlier one, in time.
  IPUSIM_DRIVER_BOARD_REFUSED,  ///< It answered, but not with `done`.
} ipusim_driver_status;

/// The resets that `recover` can be asked for; docs/device.md gives their steps.
typedef enum { IPUSIM_IPU_RESET, IPUSIM_LINK_RESET, IPUSIM_PARTITION_RESET, IPUSIM_FULL_RESET } ipusim_reset;

/// The regions that the bus reads and writes: three BARs, and configuration space.
enum { IPUSIM_REGION_REGISTERS = 0, IPUSIM_REGION_DESCRIPTION = 2, IPUSIM_REGION_MSIX = 4, IPUSIM_REGION_CONFIG = 7 };

/// The platform's services, through which the driver reaches the device. Pass `context` to each function.
typedef struct {
  void* context;
  ipusim_driver_status (*read)(void* context, uint32_t region, uint64_t offset, void* data, size_t bytes);
  /// Writes are posted: they keep their order, and may return before the device has seen them.
  ipusim_driver_status (*write)(void* context, uint32_t region, uint64_t offset, const void* data, size_t bytes);
  /// Gives zeroed memory that the device reaches at `address`.
  ipusim_driver_status (*map)(void* context, size_t bytes, void** memory, uint64_t* address);
  void (*unmap)(void* context, uint64_t address);
  /// Waits briefly for an MSI-X message, and says if one has come since the last call. A driver that waits for anything
  /// must keep calling it: in one process, this is when the device runs.
  ipusim_driver_status (*wait)(void* context, int* interrupted);
} ipusim_bus;

/// The board controller's answer to a mailbox command.
typedef struct {
  uint64_t status;  ///< MAILBOX_STATUS.
  uint64_t results[4];
} ipusim_mailbox_reply;

/// The FAULT registers.
typedef struct {
  uint64_t cause, chip, tile, context, pc, value, detail;
} ipusim_fault;

/// The functions of the driver under test. `self` points to `state_bytes` bytes that the suite keeps for the driver,
/// and that start as zeros. Any function but `attach` may be null, and the requirements that need it are then skipped.
typedef struct {
  uint32_t interface_version;  ///< IPUSIM_DRIVER_INTERFACE.
  size_t state_bytes;

  /// Performs the start-up sequence of the manual, from any state. The bus outlives the driver.
  ipusim_driver_status (*attach)(void* self, const ipusim_bus* bus);
  ipusim_driver_status (*recover)(void* self, ipusim_reset reset);
  /// Stops the device. Afterwards it is idle, touches no host memory, and `wait` reports nothing from before.
  ipusim_driver_status (*stop)(void* self);

  /// Sends a command to the board controller, and waits for the reply. A time-out of 0 means none.
  ipusim_driver_status (*mailbox)(void* self, uint32_t command, uint32_t first, uint32_t second, uint64_t timeout,
                                  ipusim_mailbox_reply* reply);
  /// Runs a DMA list, and waits for it to end. A time-out of 0 means none. A list that times out leaves the device
  /// stopped.
  ipusim_driver_status (*transfer)(void* self, uint64_t list, uint32_t count, uint64_t timeout);

  /// Starts the tiles at `entry`, and returns at once.
  ipusim_driver_status (*start)(void* self, uint32_t chips, uint32_t tiles, uint32_t entry, uint32_t host_word,
                                uint64_t cycle_limit);
  /// Lets the tiles pass one host sync, and returns at once.
  ipusim_driver_status (*release)(void* self, uint32_t host_word, uint64_t cycle_limit);

  /// Gives the state, stream and console bits of INTERRUPTS that were raised since it last did, also during other
  /// calls. It waits only briefly, so there may be none.
  ipusim_driver_status (*wait)(void* self, uint64_t* events);
  /// Reads the device's state.
  ipusim_driver_status (*state)(void* self, uint64_t* state);
  /// Reads the FAULT registers.
  ipusim_driver_status (*fault)(void* self, ipusim_fault* fault);
} ipusim_driver;

/// The one function that a plug-in exports.
const ipusim_driver* ipusim_driver_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
