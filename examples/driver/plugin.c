// A driver for `ipusim conformance --driver`, for a little-endian host. Its parts follow docs/device.md.
//
//   cc -shared -fPIC -I "$(ipusim locate include)" examples/driver/plugin.c -o plugin.so
//   ipusim conformance --config small --driver plugin.so

#include <stdint.h>

#include "ipusim_driver.h"

// The configuration space and the MSI-X table.
enum { PCI_IDS = 0x00, PCI_COMMAND = 0x04, PCI_MSIX_CONTROL = 0x42, MSIX_VECTOR_CONTROL = 12 };
enum { PCI_MEMORY = 1 << 1, PCI_BUS_MASTER = 1 << 2, PCI_MSIX_ENABLE = 1 << 15 };

// BAR 0, from docs/registers.md.
enum {
  ID = 0x000,
  VERSION = 0x008,
  INTERRUPTS = 0x040,
  INTERRUPT_ENABLE = 0x048,
  CONTROL = 0x080,
  STATE = 0x088,
  ACTIVE_CHIPS = 0x090,
  ACTIVE_TILES = 0x098,
  ENTRY = 0x0a0,
  HOST_WORD = 0x0a8,
  CYCLE_LIMIT = 0x0b0,
  SYNC_RELEASE = 0x0b8,
  DMA_LIST = 0x100,
  DMA_START = 0x108,
  DMA_TIMEOUT = 0x110,
  FAULT_CAUSE = 0x280,
  MAILBOX_ARGUMENT_0 = 0x300,
  MAILBOX_ARGUMENT_1 = 0x308,
  MAILBOX_TIMEOUT = 0x310,
  MAILBOX_COMMAND = 0x318,
  MAILBOX_STATUS = 0x320,
  MAILBOX_RESULT_0 = 0x328,
};

enum {
  IRQ_STATE = 1 << 0,
  IRQ_DMA = 1 << 1,
  IRQ_STREAM = 1 << 2,
  IRQ_CONSOLE = 1 << 3,
  IRQ_ALARM = 1 << 4,
  IRQ_DMA_ERROR = 1 << 5,
  IRQ_MAILBOX = 1 << 6,
  IRQ_ALL = (1 << 7) - 1,
};

enum {
  CONTROL_CLEAR = 1 << 0,
  CONTROL_START = 1 << 1,
  CONTROL_STOP = 1 << 2,
  CONTROL_DISCARD = 1 << 3,
  CONTROL_RESTART_BOARD = 1 << 6,
};

enum { MAILBOX_BUSY = 1, MAILBOX_DONE = 2 };
enum { BOARD_VERSION = 1, BOARD_RESET_CHIPS = 2, BOARD_TRAIN_LINKS = 3 };

static const uint32_t EXPECTED_PCI_IDS = 0x14721234;
static const uint64_t EXPECTED_ID = 0x4d4953555049;
static const uint64_t EXPECTED_VERSION = 2;
static const uint64_t EXPECTED_PROTOCOL = 1;
static const uint64_t RECOVERY_TIMEOUT = 10000000000;

typedef ipusim_driver_status Status;

typedef struct {
  const ipusim_bus* bus;
  uint64_t kept;  // Bits of INTERRUPTS that were acknowledged, and that nobody has taken yet.
} Driver;

#define TRY(call)                                  \
  do {                                             \
    const Status result = (call);                  \
    if (result != IPUSIM_DRIVER_OK) return result; \
  } while (0)

// Registers

static Status read_registers(Driver* driver, uint64_t offset, uint64_t* values, size_t count) {
  TRY(driver->bus->read(driver->bus->context, IPUSIM_REGION_REGISTERS, offset, values, count * sizeof *values));
  return values[0] == UINT64_MAX ? IPUSIM_DRIVER_REMOVED : IPUSIM_DRIVER_OK;
}

static Status read_register(Driver* driver, uint64_t offset, uint64_t* value) {
  return read_registers(driver, offset, value, 1);
}

static Status write_region(Driver* driver, uint32_t region, uint64_t offset, uint64_t value, size_t bytes) {
  return driver->bus->write(driver->bus->context, region, offset, &value, bytes);
}

static Status write_register(Driver* driver, uint64_t offset, uint64_t value) {
  return write_region(driver, IPUSIM_REGION_REGISTERS, offset, value, sizeof value);
}

// Interrupts

static Status serve_interrupts(Driver* driver) {
  uint64_t raised;
  TRY(read_register(driver, INTERRUPTS, &raised));
  driver->kept |= raised;
  return raised ? write_register(driver, INTERRUPTS, raised) : IPUSIM_DRIVER_OK;
}

// Messages may be lost or spurious, so only INTERRUPTS is believed.
static Status wait_briefly(Driver* driver) {
  int interrupted;
  TRY(driver->bus->wait(driver->bus->context, &interrupted));
  return serve_interrupts(driver);
}

static uint64_t take(Driver* driver, uint64_t bits) {
  const uint64_t taken = driver->kept & bits;
  driver->kept &= ~bits;
  return taken;
}

// Rings `doorbell`, and waits for one of the interrupts in `endings`. Those already raised belong to earlier work.
static Status submit(Driver* driver, uint64_t doorbell, uint64_t value, uint64_t endings, uint64_t* ending) {
  TRY(serve_interrupts(driver));
  take(driver, endings);
  TRY(write_register(driver, doorbell, value));
  while (!(*ending = take(driver, endings))) TRY(wait_briefly(driver));
  return IPUSIM_DRIVER_OK;
}

static Status wait_for_events(void* self, uint64_t* events) {
  Driver* driver = self;
  const uint64_t reported = IRQ_STATE | IRQ_STREAM | IRQ_CONSOLE;
  TRY(driver->kept & reported ? serve_interrupts(driver) : wait_briefly(driver));
  *events = take(driver, reported);
  return IPUSIM_DRIVER_OK;
}

// The mailbox, from docs/board.md

static Status mailbox(void* self, uint32_t command, uint32_t first, uint32_t second, uint64_t timeout,
                      ipusim_mailbox_reply* reply) {
  uint64_t status;
  TRY(read_register(self, MAILBOX_STATUS, &status));
  if (status == MAILBOX_BUSY) return IPUSIM_DRIVER_BOARD_SILENT;

  TRY(write_register(self, MAILBOX_ARGUMENT_0, first));
  TRY(write_register(self, MAILBOX_ARGUMENT_1, second));
  TRY(write_register(self, MAILBOX_TIMEOUT, timeout));
  uint64_t ending;
  TRY(submit(self, MAILBOX_COMMAND, command, IRQ_MAILBOX | IRQ_ALARM, &ending));
  if (ending & IRQ_ALARM) return IPUSIM_DRIVER_BOARD_SILENT;

  TRY(read_register(self, MAILBOX_STATUS, &reply->status));
  TRY(read_registers(self, MAILBOX_RESULT_0, reply->results, 4));
  return reply->status == MAILBOX_DONE ? IPUSIM_DRIVER_OK : IPUSIM_DRIVER_BOARD_REFUSED;
}

// Runs and syncs

static Status start(void* self, uint32_t chips, uint32_t tiles, uint32_t entry, uint32_t host_word,
                    uint64_t cycle_limit) {
  TRY(write_register(self, ACTIVE_CHIPS, chips));
  TRY(write_register(self, ACTIVE_TILES, tiles));
  TRY(write_register(self, ENTRY, entry));
  TRY(write_register(self, HOST_WORD, host_word));
  TRY(write_register(self, CYCLE_LIMIT, cycle_limit));
  return write_register(self, CONTROL, CONTROL_START);
}

static Status release(void* self, uint32_t host_word, uint64_t cycle_limit) {
  TRY(write_register(self, HOST_WORD, host_word));
  TRY(write_register(self, CYCLE_LIMIT, cycle_limit));
  return write_register(self, SYNC_RELEASE, 1);
}

static Status read_state(void* self, uint64_t* state) { return read_register(self, STATE, state); }

static Status read_fault(void* self, ipusim_fault* fault) {
  uint64_t registers[6];
  TRY(read_registers(self, FAULT_CAUSE, registers, 6));
  *fault = (ipusim_fault){.cause = registers[0],
                          .chip = registers[1] >> 16,
                          .tile = registers[1] & 0xffff,
                          .context = registers[2],
                          .pc = registers[3],
                          .value = registers[4],
                          .detail = registers[5]};
  return IPUSIM_DRIVER_OK;
}

// Resets

static Status stop(void* self) {
  Driver* driver = self;
  TRY(write_register(driver, CONTROL, CONTROL_STOP));
  TRY(write_register(driver, INTERRUPTS, IRQ_ALL));
  driver->kept = 0;
  // Writes are posted: until a read has returned, the device may still use host memory.
  uint64_t state;
  return read_register(driver, STATE, &state);
}

// DMA

static Status transfer(void* self, uint64_t list, uint32_t count, uint64_t timeout) {
  if (count == 0) return IPUSIM_DRIVER_OK;  // The device ignores a DMA_START of 0, so no interrupt would come.
  TRY(write_register(self, DMA_LIST, list));
  TRY(write_register(self, DMA_TIMEOUT, timeout));
  uint64_t ending;
  TRY(submit(self, DMA_START, count, IRQ_DMA | IRQ_DMA_ERROR | IRQ_ALARM, &ending));
  if (ending & IRQ_ALARM) {
    TRY(stop(self));
    return IPUSIM_DRIVER_TIMED_OUT;
  }
  return ending & IRQ_DMA_ERROR ? IPUSIM_DRIVER_FAULTED : IPUSIM_DRIVER_OK;
}

// Recovery

static Status recover(void* self, ipusim_reset reset) {
  Driver* driver = self;
  ipusim_mailbox_reply reply;
  if (reset == IPUSIM_LINK_RESET) {
    TRY(stop(driver));
  } else {
    TRY(write_register(driver, CONTROL, CONTROL_CLEAR));
    driver->kept = 0;
    TRY(write_register(driver, INTERRUPT_ENABLE, IRQ_ALL));
    if (reset == IPUSIM_FULL_RESET) {
      TRY(write_register(driver, CONTROL, CONTROL_RESTART_BOARD));
      TRY(mailbox(driver, BOARD_VERSION, 0, 0, RECOVERY_TIMEOUT, &reply));
      if (reply.results[0] != EXPECTED_PROTOCOL) return IPUSIM_DRIVER_WRONG_DEVICE;
    }
    TRY(mailbox(driver, BOARD_RESET_CHIPS, 0, 0, RECOVERY_TIMEOUT, &reply));
  }
  if (reset == IPUSIM_IPU_RESET) return IPUSIM_DRIVER_OK;
  return mailbox(driver, BOARD_TRAIN_LINKS, 0, 0, RECOVERY_TIMEOUT, &reply);
}

// Start-up

static Status attach(void* self, const ipusim_bus* bus) {
  Driver* driver = self;
  driver->bus = bus;

  uint32_t ids;
  TRY(bus->read(bus->context, IPUSIM_REGION_CONFIG, PCI_IDS, &ids, sizeof ids));
  if (ids == UINT32_MAX) return IPUSIM_DRIVER_REMOVED;
  if (ids != EXPECTED_PCI_IDS) return IPUSIM_DRIVER_WRONG_DEVICE;
  TRY(write_region(driver, IPUSIM_REGION_CONFIG, PCI_COMMAND, PCI_MEMORY | PCI_BUS_MASTER, 2));

  TRY(write_region(driver, IPUSIM_REGION_CONFIG, PCI_MSIX_CONTROL, PCI_MSIX_ENABLE, 2));
  TRY(write_region(driver, IPUSIM_REGION_MSIX, MSIX_VECTOR_CONTROL, 0, 4));

  uint64_t id, version;
  TRY(read_register(driver, ID, &id));
  TRY(read_register(driver, VERSION, &version));
  if (id != EXPECTED_ID || version != EXPECTED_VERSION) return IPUSIM_DRIVER_WRONG_DEVICE;

  TRY(write_register(driver, CONTROL, CONTROL_DISCARD));
  return recover(driver, IPUSIM_FULL_RESET);
}

const ipusim_driver* ipusim_driver_plugin(void) {
  static const ipusim_driver table = {
      .interface_version = IPUSIM_DRIVER_INTERFACE,
      .state_bytes = sizeof(Driver),
      .attach = attach,
      .recover = recover,
      .stop = stop,
      .mailbox = mailbox,
      .transfer = transfer,
      .start = start,
      .release = release,
      .wait = wait_for_events,
      .state = read_state,
      .fault = read_fault,
  };
  return &table;
}
