// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The counters in /sys/class/ipu/ipuN. */

#include <linux/sysfs.h>

#include "ipu.h"

/* A removal waits for the readers of these files, so the BARs are mapped. */
#define IPU_COUNTER(name, value)                                               \
	static ssize_t name##_show(struct device *dev,                         \
				   struct device_attribute *attr, char *text)  \
	{                                                                      \
		struct ipu *ipu = container_of(dev, struct ipu, dev);          \
		u64 count;                                                     \
                                                                               \
		mutex_lock(&ipu->lock);                                        \
		count = (value);                                               \
		mutex_unlock(&ipu->lock);                                      \
		return sysfs_emit(text, "%llu\n", count);                      \
	}                                                                      \
	static DEVICE_ATTR_RO(name)

IPU_COUNTER(in_use, ipu->owner != NULL);
IPU_COUNTER(opens, ipu->opens);
IPU_COUNTER(resets, ipu->resets);
IPU_COUNTER(interrupts, atomic64_read(&ipu->interrupts));
IPU_COUNTER(dma_bytes, ipu->dma_bytes);
IPU_COUNTER(clock, readq(ipu->registers + IPU_REG_CLOCK));
IPU_COUNTER(state, readq(ipu->registers + IPU_REG_STATE));
IPU_COUNTER(run_cycles, readq(ipu->registers + IPU_REG_RUN_CYCLES));
IPU_COUNTER(fault_cause, readq(ipu->registers + IPU_REG_FAULT_CAUSE));

static struct attribute *ipu_attrs[] = {
	&dev_attr_in_use.attr,	    &dev_attr_opens.attr,
	&dev_attr_resets.attr,	    &dev_attr_interrupts.attr,
	&dev_attr_dma_bytes.attr,   &dev_attr_clock.attr,
	&dev_attr_state.attr,	    &dev_attr_run_cycles.attr,
	&dev_attr_fault_cause.attr, NULL,
};

static const struct attribute_group ipu_group = { .attrs = ipu_attrs };
const struct attribute_group *ipu_groups[] = { &ipu_group, NULL };
