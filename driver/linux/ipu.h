/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef IPU_H
#define IPU_H

#include <linux/cdev.h>
#include <linux/io.h>
#include <linux/mutex.h>
#include <linux/pci.h>
#include <linux/wait.h>
#include <linux/xarray.h>

#include "ipu_ioctl.h"

/* The owner has no way to flush caches, and DMA is always coherent on x86. */
#ifndef CONFIG_X86_64
#error "This driver is for x86-64"
#endif

#define IPU_BAR_REGISTERS 0
#define IPU_BAR_DESCRIPTION 2

/* These are from docs/registers.md. */
#define IPU_REG_ID 0x000
#define IPU_REG_VERSION 0x008
#define IPU_REG_CLOCK 0x018
#define IPU_REG_CONTROL 0x080
#define IPU_REG_STATE 0x088
#define IPU_REG_RUN_CYCLES 0x200
#define IPU_REG_FAULT_CAUSE 0x280
#define IPU_ID 0x4d4953555049ULL
#define IPU_VERSION 2
#define IPU_CONTROL_STOP BIT(2)

/**
 * struct ipu - One device. It lasts until it is removed and no longer open.
 * @dev: The class device, whose references count for the whole.
 * @cdev: /dev/ipuN.
 * @lock: Guards all that follows, apart from the interrupt's members. It is
 *        taken in page faults, so its holder never touches user memory.
 * @pdev: The PCI function, or NULL once that has been removed.
 * @registers: BAR 0.
 * @description: BAR 2.
 * @owner: The open file, or NULL.
 * @is_enabled: DMA and the interrupt are on, as they are only for an owner.
 * @buffers: The owner's DMA buffers.
 * @opens: How often it has been opened.
 * @resets: How often it has been reset.
 * @dma_bytes: The size of all of @buffers.
 * @interrupts: How many messages have come.
 * @has_news: One has come, or the device has gone, since the last wait.
 * @news: The owner waits here for that.
 */
struct ipu {
	struct device dev;
	struct cdev cdev;
	struct mutex lock;
	struct pci_dev *pdev;
	void __iomem *registers;
	void __iomem *description;
	struct file *owner;
	bool is_enabled;
	struct xarray buffers;
	u64 opens;
	u64 resets;
	u64 dma_bytes;
	atomic64_t interrupts;
	atomic_t has_news;
	wait_queue_head_t news;
};

extern const struct file_operations ipu_file_operations;
extern const struct attribute_group *ipu_groups[];

/* The callers of all these hold the lock. */
int ipu_reset(struct ipu *ipu);
void ipu_disable(struct ipu *ipu);
int ipu_allocate(struct ipu *ipu, struct ipu_buffer *request);
int ipu_free(struct ipu *ipu, u64 mmap_offset);
void ipu_free_all(struct ipu *ipu);
void ipu_orphan_buffers(struct ipu *ipu);

int ipu_mmap(struct file *file, struct vm_area_struct *vma);

#endif
